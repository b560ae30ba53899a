import pickle
import random

import numpy as np
import pytest
import torch
from sklearn.base import clone

import rootward as rw
from rootward.formats import parse
from rootward.models.latents import discrepancy

SMALL = {"hidden_size": 48, "learning_rate": 0.005, "validation_fraction": 0}
ARITY = {"f": 2, "g": 1, "k": 3, "a": 0, "b": 0}


def terms(count, seed=0):
    rng = random.Random(seed)

    def term(depth):
        symbol = rng.choice("ab" if depth == 0 else "fgk" if depth == 2 else "fgab")
        return (symbol, *(term(depth - 1) for _ in range(ARITY[symbol])))

    return rw.Structures.from_nested([term(2) for _ in range(count)], lambda t: t[1:], {"label": lambda t: t[0]})


def text(trees):
    return rw.write(trees, format="brackets").splitlines()


@pytest.fixture(scope="module")
def model():
    return rw.Autoencoder(epochs=12, **SMALL).fit(terms(600))


def test_it_decodes_new_terms_and_says_how_many(model, monkeypatch):
    monkeypatch.setattr("rootward.estimators.structural.INFERENCE_NODES", 100)
    test = terms(100, 1) + parse("k(k(a, b, k(b, b, a)), unseen, a)")
    same = np.array(text(test)) == text(model.decode(model.encode(test)))
    assert same.mean() > 0.9 and not same[-1] and model.evaluate(test)["decoding_accuracy"] == same.mean()


@pytest.mark.parametrize(
    ("form", "latent"), [("raam", "plain"), ("unfolding", "variational"), ("unfolding", "wasserstein")]
)
def test_each_form_and_latent_space_learns(form, latent):
    model = rw.Autoencoder(form, latent, epochs=25, **SMALL).fit(terms(300))
    assert model.evaluate(terms(100, 1))["decoding_accuracy"] > 0.6


def test_the_discrepancy_is_zero_only_for_a_standard_normal():
    codes = torch.randn(1000, 8, generator=torch.Generator().manual_seed(0))
    assert 0 < discrepancy(codes) < 0.002 < 0.01 < min(discrepancy(codes + 0.5), discrepancy(codes / 2))


def test_samples_repeat_with_a_seed_and_keep_to_the_limit(model):
    made = model.sample(200, random_state=1)
    assert text(made) == text(model.sample(200, random_state=1)) != text(model.sample(200, random_state=2))
    assert (
        np.mean(made.arity == [ARITY.get(label) for label in made.nodes["label"]]) > 0.9 and len(set(text(made))) > 30
    )
    cut = model.sample(200, max_nodes=3, temperature=5.0, random_state=1)
    assert len(cut) == 200 and set(cut.sizes) <= {1, 2, 3} and cut.globals["truncated"].any()
    assert len(model.sample(0)) == 0 and model.encode(terms(1)[:0]).shape == (0, 48)


def test_interpolation_runs_from_one_tree_to_the_other(model):
    steps = text(model.interpolate(parse("g(a)"), parse("f(b, g(b))"), 5))
    assert len(steps) == 5 and [steps[0], steps[-1]] == ["(g (a))", "(f (b) (g (b)))"]


def test_the_anomaly_score_finds_the_structure_and_the_node(model):
    odd, usual = parse("f(g(z), b)"), terms(100, 1)
    assert model.anomaly_score(odd)[0] > model.anomaly_score(usual).max()
    assert model.anomaly_score(odd, "node").argmax() == 2


def test_numbering_does_not_matter(model):
    backwards = rw.Structures.from_edges([[(1, 2), (0, 2)]], nodes={"label": ["b", "a", "f"]})
    np.testing.assert_allclose(model.embed(backwards, "node")[::-1], model.embed(parse("f(a, b)"), "node"), atol=1e-5)
    assert model.evaluate(backwards)["decoding_accuracy"] == 1


def test_all_kinds_of_columns_come_back_and_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    big = np.column_stack([rng.integers(2, size=(200, 2)), np.full(200, 2)]).ravel()
    nodes = {
        "size": np.array(["small", "big", "root"])[big],
        "weight": np.array([1.0, 1000.0, np.nan])[big],
        "note": np.array([None, "heavy", None])[big],
        "flag": big == 1,
        "day": np.array(["2020-01-01", "2021-01-01", "2020-07-01"], "datetime64[s]")[big],
        "pair": np.array([[0.0, 1], [1, 0], [1, 1]])[big],
    }
    trees = rw.Structures.from_parents([[2, 2, -1]] * 200, nodes=nodes, edges={"side": ["left", "right"] * 200})
    rw.Autoencoder(epochs=30, **SMALL).fit(trees).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(rw.load(tmp_path / "model")))
    made, wanted = model.decode(model.encode(trees[:20])), model.trees(trees[:20])
    for name in "size", "note", "flag":
        assert made.nodes[name].tolist() == wanted.nodes[name].tolist()
    assert made.edges["side"].tolist() == wanted.edges["side"].tolist()
    np.testing.assert_allclose(made.nodes["weight"], wanted.nodes["weight"], atol=50)
    assert np.nanmin(made.nodes["weight"]) >= 1
    np.testing.assert_allclose(made.nodes["pair"], wanted.nodes["pair"], atol=0.1)
    assert abs(made.nodes["day"] - wanted.nodes["day"]).max() < np.timedelta64(20, "D")


def test_shapes_without_columns_and_a_deep_chain():
    shapes = rw.Structures.from_parents([[-1], [-1, 0], [-1, 0, 0], [-1, 0, 1]])
    model = rw.Autoencoder(epochs=80, **SMALL).fit(shapes)
    assert model.evaluate(shapes)["decoding_accuracy"] == 1
    assert np.isfinite(model.anomaly_score(rw.Structures.from_lengths([5000]))).all()


def test_the_greedy_form_builds_trees_and_learns_from_a_few_labels():
    rng = np.random.default_rng(0)
    words = rng.choice(["so", "very", "film", "the"], (200, 3))
    good = rng.random(200) < 0.5
    words[np.arange(200), rng.integers(3, size=200)] = np.where(good, "good", "dull")
    sentences = rw.Structures.from_lengths([3] * 200, nodes={"word": words.ravel()})
    labels = [str(label) if number < 40 else None for number, label in enumerate(good)]
    model = rw.Autoencoder("greedy", epochs=25, **SMALL).fit(sentences, labels)
    assert np.mean(model.predict(sentences[40:]) == good[40:].astype(str)) > 0.95
    assert model.evaluate(sentences)["decoding_accuracy"] > 0.8
    tree = model.trees(sentences[0])
    assert tree.nodes["word"][tree.arity == 0].tolist() == words[0].tolist() and tree.num_nodes == 5


def test_the_target_and_its_copies_are_not_inputs():
    trees = terms(40)
    trees.globals["y"] = np.arange(40) % 2
    trees.nodes["copy"] = np.array(["even", "odd"])[trees.globals["y"]][trees.owner]
    model = clone(rw.Autoencoder(epochs=1, **SMALL)).fit(trees, "y", valid=trees[:10])
    assert list(model.encoder_.inputs_) == ["label"] and "accuracy" in model.validation_ and len(trees.globals) == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.decode(np.zeros(48)), r"shape \(trees, 48\)"),
        (lambda model: model.decode(np.full((1, 48), np.nan)), "finite"),
        (lambda model: model.sample(-1), "count must be"),
        (lambda model: model.sample(1, max_nodes=0), "max_nodes must be"),
        (lambda model: model.interpolate(terms(2), terms(1)), "one structure at each end"),
        (lambda model: model.predict(terms(1)), "without a target"),
        (lambda model: model.evaluate(terms(1)[:0]), "no structures"),
        (lambda model: model.encode(rw.Structures.from_edges([[(0, 1), (0, 2)]])), "not one tree"),
        (lambda _: rw.Autoencoder().sample(1), "not been fitted"),
        (lambda _: rw.Autoencoder("deep").fit(terms(1)), "form must be"),
        (lambda _: rw.Autoencoder(latent_weight=-1).fit(terms(1)), "latent_weight must be"),
        (lambda _: rw.Autoencoder("greedy").fit(rw.Structures.from_parents([[-1, -1]])), "not connected"),
    ],
)
def test_mistakes_are_named(model, mistake, message):
    with pytest.raises(rw.RootwardError, match=message):
        mistake(model)
