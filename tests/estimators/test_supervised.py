import copy
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from torch import nn

import rootward as rw
from rootward.estimators import registry
from rootward.training import supervision
from rootward.training.loop import Descent
from tests.training.samples import DATA, SMALL, leaves, pairs

TRAIN, TEST = pairs(300), pairs(100, seed=1)


@pytest.fixture(scope="module")
def classifier():
    return rw.Classifier(use="letter", **SMALL).fit(TRAIN, "sorted", baseline=True)


def test_the_default_model_sees_order_and_the_flat_baseline_does_not(classifier):
    assert classifier.evaluate(TEST) == pytest.approx({"accuracy": 1, "macro_f1": 1, "roc_auc": 1, "pr_auc": 1})
    assert classifier.baselines_["boosting"]["accuracy"] < 0.75
    assert classifier.beaten_by() is None


def test_probabilities_agree_with_predictions(classifier):
    chances = classifier.predict_proba(TEST)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert classifier.classes_[chances.argmax(1)].tolist() == classifier.predict(TEST).tolist()


def test_predictions_do_not_depend_on_the_batch(classifier, monkeypatch):
    whole = classifier.predict_proba(TEST[:9])
    np.testing.assert_allclose(np.vstack([classifier.predict_proba(tree) for tree in TEST[:9]]), whole, atol=1e-5)
    monkeypatch.setattr(supervision, "INFERENCE_NODES", 7)
    np.testing.assert_allclose(classifier.predict_proba(TEST[:9]), whole, atol=1e-5)
    assert classifier.predict(TEST[:0]).shape == (0,)


def test_lookups_inside_the_cell_equal_features_from_outside(classifier):
    network, batch = classifier.network_, classifier.encoder_.transform(TEST)
    assert network.lookup is not None
    torch.testing.assert_close(network(batch), network(batch, x=network.nodes(batch.nodes)), atol=1e-4, rtol=1e-4)


def test_copies_predict_the_same(classifier):
    for other in (pickle.loads(pickle.dumps(classifier)), copy.deepcopy(classifier)):
        np.testing.assert_array_equal(other.predict_proba(TEST), classifier.predict_proba(TEST))


def test_the_seed_decides_and_the_callers_generator_is_untouched():
    before = torch.get_rng_state()
    first, again, other = (
        rw.Regressor(**SMALL | {"epochs": 1}, random_state=seed).fit(TEST, "total").predict(TEST) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()
    assert torch.equal(before, torch.get_rng_state())


def test_several_amounts_with_missing_labels():
    def targets(trees):
        return np.column_stack([trees.globals["total"], 100 + trees.nodes["amount"][1::3]])

    known = targets(TRAIN)
    known[::3, 0] = known[1::3, 1] = np.nan
    model = rw.Regressor(use="amount", **SMALL).fit(TRAIN, known)
    assert model.predict(TEST).shape == (100, 2)
    assert model.score(TEST, targets(TEST)) > 0.9


def test_multi_label():
    def tags(trees):
        return np.column_stack([(trees.nodes["letter"] == letter).reshape(-1, 3).any(1) for letter in "abc"]) * 1

    model = rw.Classifier(use="letter", **SMALL).fit(TRAIN, tags(TRAIN))
    np.testing.assert_array_equal(model.predict(TEST), tags(TEST))
    assert [chances.shape for chances in model.predict_proba(TEST)] == [(100, 2)] * 3


def test_a_node_label_can_depend_on_what_is_beside_it():
    def sibling(trees):
        return trees.nodes["letter"].reshape(-1, 3)[:, [0, 2, 1]].ravel()

    model = rw.Classifier(use="letter", **SMALL).fit(TRAIN, sibling(TRAIN))
    assert model.evaluate(TEST, sibling(TEST))["accuracy"] > 0.95


def test_edge_columns_and_columns_of_the_structure_are_inputs():
    rng = np.random.default_rng(0)
    sign, flip = rng.choice(["plus", "minus"], 200), rng.random(200) < 0.5
    trees = rw.Structures.from_parents([[-1, 0]] * 200, edges={"sign": sign}, globals={"flip": flip})
    labels = (sign == "plus") ^ flip
    assert rw.Classifier(**SMALL).fit(trees, labels).score(trees, labels) == 1


@pytest.mark.parametrize(
    ("params", "weights", "share"),
    [
        ({}, None, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
        ({"class_weight": {"b": 9}}, None, 0.75),
        ({}, "weight", 0.75),
    ],
)
def test_weights_shift_the_odds(params, weights, share):
    data = leaves(64, label=["a", "a", "a", "b"] * 16, weight=[1.0, 1.0, 1.0, 9.0] * 16)
    model = rw.Classifier(**SMALL, **params, batch_size=64, validation_fraction=0, ignore=None if weights else "weight")
    assert model.set_params(epochs=60).fit(data, "label", weights).predict_proba(data[0])[0, 1] == pytest.approx(
        share, abs=0.05
    )


def test_plans_beat_a_constant_and_ignore_measurements():
    plans = rw.read(DATA / "plans.jsonl.gz")
    model = rw.Regressor(epochs=12).fit(plans, "Execution Time", baseline=True)
    assert model.validation_["median_q_error"] < 2 < model.baselines_["constant"]["median_q_error"]
    expected = model.predict(plans)
    for name in plans.reading["not_inputs"]["nodes"]:
        del plans.nodes[name]
    plans.globals.clear()
    np.testing.assert_array_equal(model.predict(plans), expected)


def test_auto_picks_the_tree_lstm_only_for_binary_trees_over_words():
    words = [value for number in range(600) for value in (None, f"a{number}", f"b{number}")]
    trees = rw.Structures.from_parents([[-1, 0, 0]] * 600, nodes={"word": words, "tag": ["S", "N", "V"] * 600})
    assert registry.choose(trees, {"nodes": ["word"], "edges": []}) == "nary-lstm"
    assert registry.choose(trees, {"nodes": ["word", "tag"], "edges": []}) == "ordered"
    assert registry.choose(trees[:9], {"nodes": ["word"], "edges": []}) == "ordered"


def test_ctrl_c_leaves_the_best_model_so_far(monkeypatch):
    def descend(self, *arguments, original=Descent._descend):
        if self.progress.epoch == 3:
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(Descent, "_descend", descend)
    model = rw.Regressor(**SMALL)
    with pytest.raises(KeyboardInterrupt):
        model.fit(TRAIN, "total")
    assert len(model.history_) == 2
    assert model.score(TEST, "total") > 0.3


def test_scikit_learn_can_drive_them():
    model, labels = rw.Classifier(use="letter", **SMALL), TRAIN.globals["sorted"]
    assert is_classifier(model) and is_regressor(rw.Regressor())
    assert clone(model).get_params() == model.get_params()
    assert repr(rw.Regressor("basic", epochs=3)) == "Regressor(model='basic', epochs=3)"
    assert cross_val_score(model, TRAIN, labels, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(model, {"learning_rate": [0.0, 0.02]}, cv=2).fit(TRAIN, labels)
    assert search.best_params_ == {"learning_rate": 0.02}


def test_an_embedder_feeds_a_pipeline():
    pipeline = make_pipeline(rw.Embedder(use="letter", **SMALL), LogisticRegression())
    assert pipeline.fit(TRAIN, TRAIN.globals["sorted"]).score(TEST, TEST.globals["sorted"]) == 1
    assert pipeline[0].set_params(per="node").transform(TEST).shape == (300, 16)


def test_without_labels_alike_structures_lie_close():
    rng = np.random.default_rng(0)
    words = [str(word) for topic in ["abcdef", "uvwxyz"] * 60 for word in rng.choice(list(topic), 3)]
    trees = rw.Structures.from_parents([[-1, 0, 0]] * 120, nodes={"word": words})
    vectors = rw.Embedder(**SMALL).fit_transform(trees)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    nearest = distances.argsort(1)[:, :20]
    assert (nearest % 2 == np.arange(120)[:, None] % 2).all()
    assert distances[::2, ::2].mean() < distances[::2, 1::2].mean() / 1.5


class Mine(rw.Cell):
    def __init__(self, input_size, hidden_size):
        super().__init__(state=hidden_size)
        self.own = nn.Linear(input_size, hidden_size)

    def forward(self, node, children):
        return torch.tanh(self.own(node.x)) + children.state.sum(0)


@pytest.mark.parametrize("cell", [Mine, Mine(5, 7)], ids=["class", "instance"])
def test_a_users_cell_trains_and_loads_only_when_passed_in(cell, tmp_path):
    before = copy.deepcopy(cell.state_dict()) if isinstance(cell, Mine) else None
    model = clone(rw.Regressor(cell, use="amount", learning_rate=0.02, epochs=10)).fit(TRAIN, "total")
    assert model.score(TEST, "total") > 0.9
    if before:
        torch.testing.assert_close(cell.state_dict(), before)
    model.save(path := tmp_path / "mine.safetensors")
    with pytest.raises(rw.ModelFileError, match=r"rw.load\(path, model=Mine\)"):
        rw.load(path)
    with pytest.raises(rw.ModelFileError, match=r"the weight body\.own\.bias is"):
        rw.load(path, model=Mine(5, 3))
    np.testing.assert_array_equal(rw.load(path, model=cell).predict(TEST), model.predict(TEST))


CYCLES = rw.Structures.from_edges([[(0, 1), (1, 0), (1, 2)]] * 2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: rw.Classifier().fit(TEST), "name the target.*of structures: 'sorted', 'total'"),
        (lambda: rw.Classifier().fit(TEST, "sortd"), "'sortd' is no structure or node column.*'sorted'"),
        (lambda: rw.Classifier().fit(TEST, [0, 1]), "needs 100 or 300 rows"),
        (lambda: rw.Classifier().fit(TEST, "total"), "Use regression"),
        (lambda: rw.Classifier().fit(TEST, ["a"] * 100), "only the class 'a'"),
        (lambda: rw.Regressor().fit(TEST, "sorted"), "must hold numbers"),
        (lambda: rw.Regressor().fit(TEST, [np.nan] * 100), "no structure has a value"),
        (lambda: rw.Regressor().fit(TEST, [np.inf] * 100), "infinite"),
        (lambda: rw.Regressor().fit(TEST, "total", -np.ones(100)), "weights must be"),
        (lambda: rw.Regressor().fit(TEST, np.arange(100.0), valid=TEST), r"valid=\(structures, labels\)"),
        (lambda: rw.Regressor().fit(TEST[:0], "total"), "no structures"),
        (lambda: rw.Regressor().fit(np.zeros((3, 2)), [1, 2, 3]), "expected Structures"),
        (lambda: rw.Regressor("lstn").fit(TEST, "total"), "no model 'lstn'.*nary-lstm"),
        (lambda: rw.Regressor(hidden_size=0).fit(TEST, "total"), "hidden_size must be"),
        (lambda: rw.Regressor(device="toaster").fit(TEST, "total"), "device 'toaster'"),
        (lambda: rw.Regressor().set_params(hiden=3), "no parameter 'hiden'"),
        (lambda: rw.Regressor().predict(TEST), "not been fitted"),
        (lambda: rw.Regressor("childsum-lstm").fit(CYCLES, [1.0, 2.0]), "structure 0 has a cycle"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(rw.RootwardError, match=message):
        action()
