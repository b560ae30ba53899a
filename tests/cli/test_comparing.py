"""`--pairs` and `--rank-by`, from files to files."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from rootward.cli import main

SMALL = "--epochs 25 --hidden 16 --learning-rate 0.01 --no-baseline"


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pairs(tmp_path):
    (tmp_path / "code").mkdir()
    for number in range(12):
        (tmp_path / f"code/f{number}.py").write_text(["x = y + 1", "while x: x = f(x)"][number % 2])
    lines = [f"f{a}.py,f{b}.py,{'clone' if a % 2 == b % 2 else 'other'}" for a in range(12) for b in range(a)]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b,verdict", *lines]))
    (tmp_path / "new.csv").write_text("a,b\nf0,f2\nf3,f2")

    assert "verdict (classification, per pair)" in run(f"train code --pairs pairs.csv -o model {SMALL}")
    assert json.loads(run("evaluate model code --pairs pairs.csv --json"))["accuracy"] == 1
    found = rows(run("predict model code --pairs new.csv --probabilities"))
    assert [(row["first"][-5:], row["prediction"]) for row in found] == [("f0.py", "clone"), ("f3.py", "other")]
    assert float(found[0]["probability_clone"]) > 0.5
    run("train code --pairs pairs.csv --from model -o again --epochs 1")
    assert "needs --pairs" in run("predict model code", 2)
    assert "holds a Matcher" in run("explain model code", 1)
    assert "is one of the inputs" in run("predict model code --pairs new.csv -o new.csv", 2)
    assert "--folds cannot be used" in run("train code --pairs pairs.csv --folds 2", 2)


def test_ranking(tmp_path):
    costs = {"seek": 1, "scan": 3, "sort": 2}
    plans = [{"query": f"q{n}", "op": op, "ms": 10 * n + cost} for op, cost in costs.items() for n in range(20)]
    (tmp_path / "plans.jsonl").write_text("\n".join(map(json.dumps, plans)))
    (tmp_path / "new.jsonl").write_text("\n".join(json.dumps({"query": "new", "op": op}) for op in costs))

    assert "ranking within each query" in run(f"train plans.jsonl --target ms --rank-by query -o model {SMALL}")
    assert json.loads(run("evaluate model plans.jsonl --json"))["pair_accuracy"] == 1
    assert [(row["group"], int(row["rank"])) for row in rows(run("predict model new.jsonl"))] == [
        ("new", cost) for cost in costs.values()
    ]
    again = json.loads(run("train plans.jsonl --from model --epochs 1 --folds 2 --json"))
    assert [fold["scores"]["pair_accuracy"] for fold in again["folds"]] == [1, 1]
    assert "not trained on pairs" in run("predict model new.jsonl --pairs pairs.csv", 2)
