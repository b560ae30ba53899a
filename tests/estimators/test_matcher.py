import numpy as np
import pandas as pd
import pytest

import rootward as rw
from rootward.estimators.matcher import Matcher
from rootward.formats.pairs import read_pairs
from rootward.training.pairs import PairNetwork, held_pairs


def shapes(count, seed=0):
    """A root of one of four kinds, over leaves that mean nothing."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(4, size=count)
    labels = np.column_stack([np.array(list("abcd"))[kinds], rng.choice(list("xyz"), (count, 2))]).ravel()
    ids = {"id": [f"s{number}" for number in range(count)]}
    return rw.Structures.from_parents([[-1, 0, 0]] * count, nodes={"label": labels}, globals=ids), kinds


def labelled(kinds, count, label, seed=0):
    ends = np.random.default_rng(seed).integers(len(kinds), size=(count, 2))
    return [(first, second, label(kinds[first], kinds[second])) for first, second in ends.tolist()]


def same(first, second):
    return "clone" if first == second else "other"


@pytest.fixture(scope="module")
def model():
    trees, kinds = shapes(200)
    return Matcher(epochs=8, hidden_size=16).fit(trees, labelled(kinds, 600, same), baseline=True)


def test_tells_new_pairs_apart_in_either_order(model, tmp_path):
    trees, kinds = shapes(50, seed=1)
    pairs = labelled(kinds, 200, same)
    assert model.evaluate(trees, pairs)["accuracy"] > 0.98
    assert model.validation_["accuracy"] > model.baselines_["overlap"]["accuracy"]
    model.save(tmp_path / "model")
    turned = [(f"s{second}", f"s{first}") for first, second, _ in pairs]
    chances = rw.load(tmp_path / "model").predict_table(trees, turned, probabilities=True)["probability_clone"]
    np.testing.assert_allclose(chances, model.predict_table(trees, pairs, probabilities=True)["probability_clone"])


def test_vectors_of_clones_are_near(model):
    trees, kinds = shapes(50, seed=1)
    vectors = model.embed(trees)
    cosines, clones = vectors @ vectors.T, kinds[:, None] == kinds
    np.testing.assert_allclose(cosines.diagonal(), 1, rtol=1e-5)
    assert cosines[clones].min() > cosines[~clones].max()


def test_learns_amounts_that_depend_on_the_order_as_an_ensemble():
    trees, kinds = shapes(200)
    pairs = labelled(kinds, 600, lambda first, second: first - second + 0.5)
    model = Matcher(epochs=8, symmetric=False, ensemble=2).fit(trees, pairs)
    assert model.evaluate(trees, pairs)["mae"] < 0.3


def test_a_structure_is_encoded_once_in_a_batch(monkeypatch):
    trees, _ = shapes(4)
    encoded, summary = [], PairNetwork.summary
    monkeypatch.setattr(PairNetwork, "summary", lambda self, batch: encoded.append(len(batch)) or summary(self, batch))
    Matcher(epochs=1, hidden_size=16).fit(trees, [(a, b, a == b) for a in range(4) for b in range(4)])
    assert set(encoded) == {4}


@pytest.mark.parametrize("family", [1, 5])
def test_no_structure_or_group_is_on_both_sides(family):
    ends, units = np.random.default_rng(0).integers(1000, size=(2000, 2)), np.arange(1000) // family
    train, held = held_pairs(ends, units, 0.1, seed=0)
    assert not set(units[ends[train]].ravel()) & set(units[ends[held]].ravel())
    assert held.mean() >= 0.1 and train.mean() > 0.4


def test_separate_families_lose_no_pairs():
    ends = np.array([(first, first + step) for first in range(0, 300, 3) for step in (1, 2)])
    train, held = held_pairs(ends, np.arange(300), 0.1, seed=0)
    assert (train.sum(), held.sum()) == (180, 20)


def test_fit_holds_out_whole_groups():
    trees, kinds = shapes(100)
    trees.globals["module"] = np.arange(100) // 10
    pairs = [(first, first ^ 1, same(kinds[first], kinds[first ^ 1])) for first in range(100)]
    model = Matcher(epochs=1, hidden_size=16).fit(trees, pairs, groups="module")
    assert len(set(model.held_out_.structures.globals["module"])) == 1
    assert (model.counts_["train"], model.counts_["valid"], list(model.encoder_.inputs_)) == (90, 10, ["label"])


@pytest.mark.parametrize(
    "text",
    [
        "a,b,label\ns0,s2,0.5\ns1,s0,2\n",
        "Pairs\n\nLabel;First;Second\r\n0,5;s0;s2\r\n\r\n2;s1;s0\r\n",
        "pair,a,b,note,score\n1,s0,s2,,0.5\n2,s1,s0,checked,2\n",
        ",left,right,relatedness\n0,s0,s2,0.5\n1,s1,s0,2\n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "pairs.csv").write_text(text)
    pairs = read_pairs(tmp_path / "pairs.csv", shapes(3)[0])
    assert (pairs.ends.tolist(), pairs.labels.tolist()) == ([[0, 2], [1, 0]], [0.5, 2])


def test_a_frames_numbers_are_ids():
    trees = rw.Structures.from_parents([[-1]] * 3, globals={"id": [2, 1, 0]})
    assert read_pairs(pd.DataFrame({"a": [2], "b": [1], "y": [0.5]}), trees).ends.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s0,s1,yes\ns1,s2,no\n", "Put a header"),
        ("a,b,label\ns0,s1,1\ns0,s7,0\n", "line 3: 's7' matches none"),
        ("n,a,b,label\ns2,s0,s1,1\n", "two columns that hold only ids"),
    ],
)
def test_bad_tables(text, message, tmp_path):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(rw.DataError, match=message):
        read_pairs(tmp_path / "pairs.csv", shapes(3)[0])


def test_a_file_name_that_two_structures_share_is_refused():
    files = ["a/f.py", "b/f.py"]
    trees = rw.Structures.from_parents([[-1]] * 2, globals={"id": files, "file": files})
    assert read_pairs([("b/f", "a/f.py")], trees).ends.tolist() == [[1, 0]]
    with pytest.raises(rw.DataError, match="matches 2 of"):
        read_pairs([("f.py", "a/f.py")], trees)


@pytest.mark.parametrize(
    ("params", "pairs", "message"),
    [
        ({}, [(0, 1)], "no labels"),
        ({}, [(0, -1, True)], "positions are 0 to 5"),
        ({}, "missing.csv", "missing.csv"),
        ({}, [(a, b, a < b) for a in range(6) for b in range(6)], "symmetric=False"),
        ({"model": "tree-esn"}, [(0, 1, True), (1, 2, False)], "cannot learn from pairs"),
    ],
)
def test_refusals(params, pairs, message):
    with pytest.raises((rw.RootwardError, FileNotFoundError), match=message):
        Matcher(**params).fit(shapes(6)[0], pairs)
