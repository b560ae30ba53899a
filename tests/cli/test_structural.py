import json

import pytest
from click.testing import CliRunner

import rootward as rw
from rootward.cli import main

TREEBANK = "(3 (2 it) (3 (2 is) (4 good)))\n(1 (1 (2 is) (0 dull)) (2 !))\n" * 15


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.stderr


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trees.ptb").write_text(TREEBANK)
    return tmp_path


def test_a_parser_trains_parses_and_is_scored(folder):
    assert "Saved parser" in run(
        "train trees.ptb --model parser --hidden 16 --epochs 25 --learning-rate 0.02 -o parser"
    )
    (folder / "text.txt").write_bytes(b"\xef\xbb\xbfit is good\r\n\r\nis dull!\r\n")
    assert run("parse parser text.txt --tokenise").splitlines() == TREEBANK.splitlines()[:2]
    run("parse parser text.txt --search chart -o found.ptb")
    assert rw.read("found.ptb").nodes["word"][-1] == "dull!"
    assert json.loads(run("evaluate parser trees.ptb --json"))["labelled_f1"] == 1
    assert "holds a Parser" in run("sample parser", 1) and "one of the inputs" in run(
        "parse parser text.txt -o text.txt", 2
    )


def test_an_autoencoder_needs_no_target(folder):
    options = "--model autoencoder --latent variational --code-size 4 --hidden 16 --epochs 2 --json -o model"
    assert json.loads(run(f"train trees.ptb {options}"))["inputs"].keys() == {"label", "word"}
    assert run("embed model trees.ptb").splitlines()[0] == "id,v0,v1,v2,v3"
    assert len(run("anomalies model trees.ptb --per node").splitlines()) == 1 + 30 * 5
    assert run("sample model -n 3") == run("sample model -n 3")
    run("sample model -n 7 --max-nodes 4 -o new.ptb")
    assert len(made := rw.read("new.ptb")) == 7 and made.sizes.max() <= 4


def test_an_autoencoder_predicts_a_target_that_it_was_given(folder):
    (folder / "rows.csv").write_text("tree,mood\n" + "(a (b) (c)),up\n(a (d)),down\n(a (d)),\n" * 10)
    run("train rows.csv --model autoencoder --target mood --hidden 16 --epochs 30 --learning-rate 0.02 -o model")
    assert [line.split(",")[1] for line in run("predict model rows.csv").splitlines()[1:4]] == ["up", "down", "down"]


@pytest.mark.parametrize(
    ("options", "refused"),
    [("--model parser --use word", "--use"), ("--model autoencoder --folds 2", "--folds"), ("--form raam", "--form")],
)
def test_options_of_other_models_are_refused(options, refused):
    assert f"{refused} does not apply" in run(f"train trees.ptb {options}", 2)
