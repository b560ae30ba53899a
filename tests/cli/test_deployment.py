import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import rootward as rw
from rootward import formats, storage
from rootward.cli import main
from rootward.training import batches
from tests.cli.test_commands import ORDERS, PLANS, SENTENCES, rows, run
from tests.estimators.test_interruptions import at_step

TRAIN = ("train", PLANS, "--target", "Execution Time", "--epochs", 2, "--hidden", 16, "--no-baseline")
LINES = gzip.decompress(PLANS.read_bytes()).splitlines()


@pytest.fixture(scope="module")
def latency(tmp_path_factory):
    run(*TRAIN, "-o", path := tmp_path_factory.mktemp("models") / "latency.safetensors")
    return path


def served(model, lines, *options):
    result = CliRunner().invoke(main, ["predict", str(model), "-", *options], b"\n".join(lines), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(map(json.loads, result.stdout.splitlines()))


def test_a_line_is_answered_before_the_next_is_sent(latency):
    command = [sys.executable, "-m", "rootward", "predict", latency, "-", "--interval", "0.9"]
    expected = rows(run("predict", latency, PLANS, "--interval", 0.9))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        for line, want in zip(LINES[:3], expected, strict=False):
            server.stdin.write(line + b"\n")
            server.stdin.flush()
            answer = json.loads(server.stdout.readline())
            assert answer["lower"] < answer["prediction"] < answer["upper"]
            for name in ("prediction", "lower", "upper"):
                assert answer[name] == pytest.approx(float(want[name]), rel=1e-4)
    assert server.returncode == 0


def test_a_bad_line_gets_an_error_and_the_next_its_answer(latency):
    bad = [b"{", b"", b"[]", b"\xff\xfe", b'{"Plan": {"Node Type": 3}}', b"[" * 50_000, b"x" * 100_001]
    novel = b'{"Plan": {"Node Type": "Teleport"}}'
    answers = served(latency, [*bad, LINES[0], novel], "--option", "max_record_size=100000")
    assert [answer["line"] for answer in answers] == list(range(1, 10))
    assert ["error" in answer for answer in answers] == [True] * 7 + [False] * 2
    assert not any("Error:" in answer.get("error", "") for answer in answers)
    assert "Node Type 'Teleport' is new" in answers[-1]["unfamiliar"]


@pytest.mark.parametrize(("data", "target"), [(ORDERS, "review.flagged"), (SENTENCES, "label")])
def test_served_classes_are_those_of_a_file(data, target, tmp_path):
    run("train", data, "--target", target, "--epochs", 1, "--hidden", 16, "--no-baseline", "-o", path := tmp_path / "m")
    answers = served(path, gzip.decompress(data.read_bytes()).splitlines()[:20], "--probabilities")
    last = list(answers[0])[-2]
    chances = np.hstack([answer[last] for answer in answers])
    expected = [float(row[last]) for row in rows(run("predict", path, data, "--probabilities"))]
    np.testing.assert_allclose(chances, expected[: len(chances)], atol=1e-5)


def test_resume_gives_the_file_of_an_unbroken_run(latency, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    at_step(monkeypatch, 17, interrupt)
    arguments = *TRAIN, "-o", (path := tmp_path / "m"), "--checkpoint-every", 0, "--resume"
    assert "Add --resume" in run(*arguments, status=130).stderr
    assert "differs in: learning_rate" in run(*arguments, "--learning-rate", 0.1, status=1).stderr
    assert "Resuming" in run(*arguments).stderr
    np.testing.assert_equal(storage.load(path), storage.load(latency))
    assert os.listdir(tmp_path) == ["m"]


def test_retraining_takes_the_target_from_the_model_and_evaluate_counts_what_it_saw(latency, tmp_path):
    run("train", PLANS, "--from", latency, "--freeze", "--epochs", 1, "--no-baseline", "-o", path := tmp_path / "m")
    plans = rw.read(PLANS)
    np.testing.assert_array_equal(rw.load(path).embed(plans), rw.load(latency).embed(plans))
    assert 360 <= json.loads(run("evaluate", path, PLANS, "--json").stdout)["seen_in_training"] < 400


def test_folds_and_the_overlap_are_reported():
    printed = run(*TRAIN, "--folds", 2, "--metric", "p90-q-error", "--loss", "q-error").stdout
    assert "also stand in the training data" in printed
    assert "over 2 folds" in printed and " ± " in printed and "Of the 400 structures tested" in printed


def test_vectors_written_in_chunks_are_one_array(latency, tmp_path, monkeypatch):
    monkeypatch.setitem(formats.stream.__kwdefaults__, "chunk_nodes", 300)
    monkeypatch.setattr(batches, "PART_NODES", 100)
    run("embed", latency, PLANS, "--per", "node", "-o", tmp_path / "v.npy")
    monkeypatch.undo()
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), rw.load(latency).embed(rw.read(PLANS), "node"), atol=1e-5)
