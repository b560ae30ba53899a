import csv
import gzip
import io
import json
import re
import subprocess
import sys

import click
import numpy as np
import pytest
from click.testing import CliRunner

import rootward as rw
from rootward.cli import main, overwriting, structural
from rootward.estimators.registry import MODELS
from rootward.training.loop import Descent
from tests.training.samples import DATA

PLANS, SENTENCES, ORDERS = (DATA / name for name in ("plans.jsonl.gz", "sentences.txt.gz", "orders.jsonl.gz"))
QUICK = ("--epochs", 2, "--hidden", 16, "--no-baseline")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def latency(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "latency.safetensors"
    run("train", PLANS, "--target", "Execution Time", "-o", path, *QUICK)
    return path


def imported_by(*arguments):
    code = "import sys; from rootward.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(printed.stdout.split())


def test_commands_import_only_what_they_need(tmp_path, latency):
    assert not imported_by("train", "--help") & {"numpy", "torch"}
    slow = {"sklearn", "pandas", "torch._dynamo"}
    assert not imported_by("train", PLANS, "--target", "Execution Time", *QUICK) & slow
    assert not imported_by("predict", latency, PLANS, "-o", tmp_path / "out.csv") & slow


def test_help_names_only_real_models_and_models_lists_all():
    named = re.search(r"auto \(the default\),(.*?), \.\.\.", " ".join(run("train", "--help").stdout.split()))[1]
    assert set(named.replace(" ", "").split(",")) <= set(MODELS)
    assert [line.split()[0] for line in run("models").stdout.splitlines()] == ["auto", *MODELS, *structural.MODELS]


def test_inspect(tmp_path):
    (path := tmp_path / "trees.txt").write_text("(1 (2 a) (3 (4 b) (4 c)))\n(0 d)\n")
    facts = json.loads(run("inspect", path, "--json").stdout)
    assert [facts[name] for name in ("format", "structures", "nodes", "edges", "depth")] == ["brackets", 2, 6, 4, 2]
    assert re.search(r"word +nodes +text +2 +4 distinct", run("inspect", path).stdout)


def test_inspect_reads_an_arrow_file_in_parts(tmp_path, monkeypatch):
    run("convert", PLANS, "-o", path := tmp_path / "plans.arrow")
    monkeypatch.setattr("rootward.cli.inspect._PART", 500)
    whole, in_parts = (json.loads(run("inspect", each, "--json").stdout) for each in (PLANS, path))
    assert in_parts == whole


@pytest.mark.parametrize("source", ["data", "data/*.jsonl"])
def test_a_file_that_a_folder_or_glob_brings_in_is_not_written_over(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in "ab":
        (tmp_path / f"data/{name}.jsonl").write_text('{"x": 1}\n')
    assert "one of the inputs" in run("convert", source, "-o", "data/b.jsonl", status=2).stderr
    assert (tmp_path / "data/b.jsonl").read_text() == '{"x": 1}\n'
    for _ in range(2):
        run("convert", source, "-o", "data/all.arrow")


def test_every_path_that_a_command_takes_is_known_as_an_input_or_output():
    paths = [
        param.name
        for command in main.commands.values()
        for param in command.params
        if isinstance(param, click.Argument)
        or isinstance(param.type, click.Path)
        or param.metavar in ("FILE", "DATA", "MAP", "MODEL", "SOURCE")
    ]
    assert set(paths) - {"source"} == {*overwriting.INPUTS, *overwriting.OUTPUTS}  # the demo writes nothing


def test_evaluate_predict_and_embed_agree_with_python(latency, tmp_path):
    model, plans = rw.load(latency), rw.read(PLANS)
    figures = json.loads(run("evaluate", latency, PLANS, "--json").stdout)
    assert figures == pytest.approx(
        {"structures": 400, "seen_in_training": model.count_seen(plans), **model.evaluate(plans)}
    )
    assert {"rmse", "mae", "median_q_error"} <= set(figures)
    predicted = rows(run("predict", latency, PLANS))
    assert [row["id"] for row in predicted] == plans.globals["id"].tolist()
    np.testing.assert_allclose([float(row["prediction"]) for row in predicted], model.predict(plans), rtol=1e-6)
    run("embed", latency, PLANS, "-o", tmp_path / "vectors.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "vectors.npy"), model.embed(plans))
    assert len(rows(run("embed", latency, PLANS, "--per", "node"))) == plans.num_nodes


def test_a_target_on_nodes(tmp_path):
    path = tmp_path / "m.safetensors"
    options = "--target", "label", "--model", "nary-lstm", "--hidden", 16, "--epochs", 8
    printed = run("train", SENTENCES, "--valid", SENTENCES, "-o", path, *options).stdout
    assert re.search(r"Inputs +word \(category\)", printed)
    assert re.search(r"root accuracy.*\n.*nary-lstm.*\n.*constant.*\n.*boosting", printed)
    figures = json.loads(run("evaluate", path, SENTENCES, "--json").stdout)
    assert figures["accuracy"] > 0.85 and figures["root_accuracy"] > 0.6
    first = rows(run("predict", path, SENTENCES, "--probabilities"))[0]
    assert list(first) == ["id", "node", "prediction", *(f"probability_{label}" for label in range(5)), "unfamiliar"]


def test_train_says_when_it_loses():
    printed = run("train", PLANS, "--target", "Execution Time", "--epochs", 1, "--hidden", 16, "--learning-rate", 0)
    assert "The model loses to gradient boosting" in printed.stdout


def test_a_model_remembers_how_to_read_and_skipped_records_keep_ids_aligned(tmp_path):
    path, labelled, new = tmp_path / "m.safetensors", tmp_path / "orders.jsonl", tmp_path / "new.jsonl"
    orders = [json.loads(line) for line in gzip.decompress(ORDERS.read_bytes()).splitlines()[:60]]
    labelled.write_text("\n".join(map(json.dumps, orders)))
    run("train", labelled, "--target", "review.flagged", "-o", path, *QUICK)
    expected = rows(run("predict", path, labelled, "--probabilities"))

    # Without the target, with keys in another order, and with a bad second line.
    lines = [json.dumps({key: order[key] for key in reversed(order) if key != "review"}) for order in orders]
    new.write_text("\n".join([lines[0], '{"items": [}', *lines[2:]]))
    assert "new.jsonl, line 2" in run("predict", path, new, status=1).stderr
    result = run("predict", path, new, "--probabilities", "--on-error", "skip")
    assert "Skipped 1 bad record" in result.stderr
    for row, want in zip(rows(result), expected[:1] + expected[2:], strict=True):
        assert row["id"] == want["id"]
        assert float(list(row.values())[-2]) == pytest.approx(float(list(want.values())[-2]), abs=1e-5)


def test_labels_stay_text_in_csv(tmp_path):
    data, path = tmp_path / "data.jsonl", tmp_path / "m.safetensors"
    labels = ["=1+1", "@SUM(A1)", "-2+3", "-2", 'a,"b"\rc']
    data.write_text("\n".join(json.dumps({"id": f"+{n}x", "k" * (n + 1): 1, "y": y}) for n, y in enumerate(labels)))
    run("train", data, "--target", "y", "-o", path, "--hidden", 16, "--epochs", 60, "--learning-rate", 0.02)
    run("predict", path, data, "-o", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        written = list(csv.DictReader(file))
    assert [row["prediction"] for row in written] == ["'=1+1", "'@SUM(A1)", "'-2+3", "-2", 'a,"b"\rc']
    assert written[0]["id"] == "'+0x"


@pytest.mark.parametrize(("trouble", "status"), [(KeyboardInterrupt, 130), (rw.DataError("the loss is nan"), 1)])
def test_a_run_that_is_cut_short_saves_its_best_model(trouble, status, tmp_path, monkeypatch):
    def descend(self, *arguments, original=Descent._descend):
        if self.progress.epoch == 2:
            raise trouble
        return original(self, *arguments)

    monkeypatch.setattr(Descent, "_descend", descend)
    run("train", PLANS, "--target", "Execution Time", "-o", tmp_path / "m.safetensors", *QUICK, status=status)
    assert len(rw.load(tmp_path / "m.safetensors").history_) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", SENTENCES], "--target.*of nodes: 'label', 'word'"),
        (["train", SENTENCES, "--target", "lable"], "'lable' is no structure or node column.*'label'"),
        (["train", SENTENCES, "--target", "label", "--ignore", "wrod"], "no column 'wrod'"),
        (["train", SENTENCES, "--target", "label", "--model", "best"], "no model 'best'"),
        (["train", SENTENCES, "--target", "label", "-o", "nowhere/m"], "no folder that can be written to"),
        (["train", "broken.txt", "--target", "label", "-o", "broken.txt"], "one of the inputs"),
        (["train", "broken.txt", "--target", "label"], "broken.txt, line 2"),
        (["inspect", "absent.jsonl"], "absent.jsonl"),
        (["inspect", PLANS, "--option", "colour=red"], "colour"),
        (["inspect", PLANS, "--option", "source=a"], "source"),
        (["predict", "absent.safetensors", PLANS], "absent.safetensors: No such file"),
        (["predict", "broken.txt", PLANS], "not a model file"),
        (["predict", "MODEL", PLANS, "--probabilities"], "no probabilities"),
        (["predict", "MODEL", SENTENCES, "--format", "brackets"], "no node column 'Node Type'"),
        (["evaluate", "MODEL", PLANS, "--target", "Time"], "'Time' is no structure column"),
    ],
)
def test_mistakes_give_one_message_and_no_traceback(arguments, message, latency, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.txt").write_text(text := "(1 (2 a) (3 b))\n(1 (2 a) (3 b)))\n")
    result = CliRunner().invoke(
        main, [str(latency if word == "MODEL" else word) for word in arguments], catch_exceptions=False
    )
    assert result.exit_code in (1, 2)
    assert re.search(f"Error: .*{message}", result.stderr, re.DOTALL)
    assert not result.stdout
    assert (tmp_path / "broken.txt").read_text() == text


def test_the_demo_hides_names_and_splits_by_module(tmp_path):
    for module in range(12):
        bodies = {"get": "return self.value", "set": "self.value = value", "is": "return self.value is None"}
        functions = [f"def {verb}_{n}(self, value):\n    {body}\n" for verb, body in bodies.items() for n in range(9)]
        functions += [f"def {verb}_{n}(self):\n    pass\n" for verb in ("read", "write") for n in range(3)]
        (tmp_path / f"module{module}.py").write_text("".join(functions))
    printed = run("demo", "--source", tmp_path).stdout
    assert int(re.search(r"tested on (\d+)", printed)[1]) % 33 == 0
    assert re.search(r"recursive network +90.9%", printed)  # all but half of those that differ only in name
