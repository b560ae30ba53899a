"""The report, driven in Chromium as a user would."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import rootward as rw
from rootward.cli import main
from rootward.estimators.explanation import Explanation
from rootward.report import write_report

SCRIPT = "</script><script>window.ran = 1</script>"
IMAGE = '"><img src=x onerror="window.ran = 1">'
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page has an error, or asks for anything else."""
    page, trouble = browser.new_page(viewport={"width": 1240, "height": 1000}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type != "error" or trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert not trouble


def forest(count):
    """The class is the label of the second leaf, but for the last tree. Every name is markup."""
    classes = [SCRIPT, IMAGE] * (count // 2)
    nodes = {"label": [label for name in classes for label in ("top", "pair", "x", name)], IMAGE: ["<b>"] * 4 * count}
    globals = {SCRIPT: [*classes[:-1], SCRIPT], "id": [f"{IMAGE}{number}" for number in range(count)]}
    return rw.Structures.from_parents([[-1, 0, 1, 1]] * count, nodes=nodes, globals=globals)


@pytest.fixture(scope="module")
def model():
    return rw.Classifier(epochs=15, use=["label", IMAGE]).fit(forest(60)[:-1], SCRIPT, baseline=True)


def point_at(page, row):
    box = page.locator("canvas").bounding_box()
    x, y = page.evaluate(f"[xOf({row}), yOf({row})]")
    page.mouse.move(box["x"] + x, box["y"] + y)


def click(page, row):
    point_at(page, row)
    page.mouse.down()
    page.mouse.up()


def redness(page, row):
    """Red less blue, just inside the node's top edge."""
    page.evaluate("new Promise(requestAnimationFrame)")
    red, _, blue, _ = page.evaluate(f"[...pen.getImageData(xOf({row}), yOf({row}) - 16 * view.scale, 1, 1).data]")
    return red - blue


def test_shows_scores_errors_and_contributions_with_markup_as_text(model, visit, tmp_path):
    trees = forest(10)
    write_report(tmp_path / "report.html", model, trees)
    page = visit(tmp_path / "report.html")
    assert page.locator("h1").inner_text() == f"Predicting {SCRIPT}"
    assert page.locator(".tiles dd").first.inner_text() == "90.0%"
    assert page.locator(".scores tbody th").all_inner_texts()[:2] == ["This model", "A constant"]
    assert page.locator(".matrix tbody td").all_inner_texts() == ["4", "", "1", "5"]
    assert page.locator(".cases h2").all_inner_texts() == ["Worst errors", "Others"]
    assert page.locator(".case").first.inner_text().split("\n") == [f"{IMAGE}9", f"predicted {IMAGE}, actual {SCRIPT}"]
    assert "validation error" in page.locator(".chart").first.text_content()

    assert page.locator(".places circle").count() == 10
    assert redness(page, 3) > 100 > redness(page, 2)
    point_at(page, 3)
    tooltip = page.locator(".tooltip").inner_text()
    assert IMAGE in tooltip and f"{model.explain(trees[9]).contributions[3]:+.1%}" in tooltip
    page.locator(".case").nth(1).click()
    assert SCRIPT in page.locator("#value").inner_text()
    assert page.evaluate("window.ran") is None and not page.locator("img").count()


def test_folds_zooms_and_moves(model, visit, tmp_path):
    write_report(tmp_path / "report.html", model, forest(2))
    page = visit(tmp_path / "report.html")
    for expected in "2 of 4 nodes.", "4 of 4 nodes.":
        click(page, 1)
        assert page.locator("#count").inner_text() == expected
    scale, x = page.evaluate("[view.scale, xOf(1)]")
    page.mouse.down()
    page.mouse.move(page.locator("canvas").bounding_box()["x"] + x + 50, 400)
    page.mouse.up()
    assert page.evaluate("xOf(1)") == pytest.approx(x + 50, abs=1)
    page.click("#in")
    assert page.evaluate("view.scale") == pytest.approx(1.5 * scale)
    page.click("#subtrees")
    assert page.evaluate("caption(3)") == IMAGE


@pytest.mark.parametrize("shape", ["bush", "chain"])
def test_the_strongest_of_50_000_nodes_can_be_found(model, visit, tmp_path, monkeypatch, shape):
    count, needle = 50_000, 31_415
    parents = np.arange(-1, count - 1) // (3 if shape == "bush" else 1)
    labels = np.where(np.arange(count) == needle, "needle", "hay")
    tree = rw.Structures.from_parents([parents], nodes={"label": labels, IMAGE: labels})
    shares = (labels == "needle") + 1e-6
    made = Explanation(tree, np.ones(1), np.zeros(1), shares, shares, np.array(["a"]), labels, None)
    monkeypatch.setattr(model, "explain", lambda *_, **__: made)  # only the page is under test
    write_report(tmp_path / "report.html", model, tree)

    page = visit(tmp_path / "report.html")
    page.click("#unfold")
    assert page.locator("#count").inner_text() == "50,000 of 50,000 nodes."
    row = page.evaluate("tree.labels.indexOf('needle')")
    click(page, row)  # from afar, that zooms in
    point_at(page, row)
    assert page.locator(".tooltip b").inner_text() == "needle"
    assert page.evaluate("view.scale") == 1 and redness(page, row) > 100


def test_the_command(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    leaves = [{"label": "x", IMAGE: "<b>"}, {"label": "=1+1", IMAGE: "<b>"}]
    (tmp_path / "new.jsonl").write_text(json.dumps({"label": "top", IMAGE: "<b>", "below": leaves}))
    model.save("model")

    def run(*words):
        return CliRunner().invoke(main, ["explain", "model", "new.jsonl", "--children", "below", *words])

    rows = list(csv.DictReader(io.StringIO(run().stdout)))
    assert [row["label"] for row in rows] == ["top", "x", "'=1+1"]
    contributions = [float(row["contribution"]) for row in rows]
    assert float(rows[0]["baseline"]) + sum(contributions) == pytest.approx(float(rows[0]["value"]), abs=0.01)
    assert list(csv.DictReader(io.StringIO(run("--top", "1").stdout))) == [rows[np.abs(contributions).argmax()]]
    assert run("--report", "page.html").stdout == "" and "Predictions" in (tmp_path / "page.html").read_text()
    assert "is one of the inputs" in run("--report", "new.jsonl").stderr
    assert "no class 'other'" in run("--of", "other").stderr
