import csv
import io
import json

import pytest
from click.testing import CliRunner

from rootward.cli import main

WORDS = ["<script>", "b", "c", "d"]


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(line):
    return list(csv.DictReader(io.StringIO(run(line).stdout)))


@pytest.fixture(autouse=True)
def documents(tmp_path, monkeypatch):
    """Document n + 16 is a copy of document n."""
    monkeypatch.chdir(tmp_path)
    records = [{"left": {"word": a}, "right": {"word": b}, "kind": a} for a in WORDS for b in WORDS] * 2
    lines = [json.dumps(record) + "\n" for record in records]
    for name, chosen in {"all": lines, "first": lines[:16], "query": lines[6:7]}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(chosen))


def test_a_map_is_drawn_saved_and_used(tmp_path):
    figures = json.loads(
        run("map all.jsonl --target kind --shape 5 6 -o map.html --save map.safetensors --json").stdout
    )
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert figures["units"] == page.count("<template>") == 30 and page.count('class="lattice"') == 3
    assert "Label: <b>&lt;script&gt;</b>" in page and page.count("<script>") == 1

    run("map all.jsonl --load map.safetensors -o again.html")
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == page
    predicted = rows("predict map.safetensors first.jsonl")
    right = sum(row["prediction"] == WORDS[number // 4] for number, row in enumerate(predicted))
    assert json.loads(run("evaluate map.safetensors first.jsonl --json").stdout)["accuracy"] == right / 16 > 0.25
    assert "--load trains nothing" in run("map all.jsonl --load map.safetensors --gas -o x.html", 2).output
    assert "one of the inputs" in run("map all.jsonl -o all.jsonl", 2).output


def test_similar_finds_the_copies_exactly_and_in_an_index():
    train = "train all.jsonl --target kind --model tree-esn --hidden 32 --no-baseline"
    run(f"{train} -o model")
    within = rows("similar model all.jsonl -n 2")
    assert [row["similar"] for row in within[:32:2]] == [f"all.jsonl:{line}" for line in range(17, 33)]
    assert float(within[0]["distance"]) < 1e-5 < float(within[1]["distance"])

    run("similar model first.jsonl --save index --code-size 4")
    for place in "--among first.jsonl", "--index index":
        [match] = rows(f"similar model query.jsonl {place} -n 1")
        assert (match["id"], match["rank"], match["similar"]) == ("query.jsonl:1", "1", "first.jsonl:7")
    run(f"{train} --seed 1 -o other")
    assert "no index made with other" in run("similar other query.jsonl --index index", 1).output
    assert "holds a" in run("similar index query.jsonl", 1).output
