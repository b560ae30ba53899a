import numpy as np
import pytest
import torch
from sklearn import linear_model

import rootward as rw
from rootward.models.reservoirs import DeepReservoir
from rootward.models.ridge import PENALTIES, Ridge


def test_ridge_from_batches_agrees_with_scikit_learn_and_with_refitting():
    torch.manual_seed(0)
    features, truth, weights = torch.randn(30, 6).double() + 5, torch.randn(30, 2).double(), torch.rand(30).double()
    ridge = Ridge(6, 2)
    for rows in torch.arange(30).split(7):
        ridge.add(features[rows], truth[rows], weights[rows])
    ridge.decompose()
    variance = (features.T.cov(aweights=weights, correction=0) * weights.sum()).diagonal().mean()
    theirs = linear_model.Ridge(alpha=float(PENALTIES[3] * variance))

    theirs.fit(features.numpy(), truth.numpy(), weights.numpy())
    np.testing.assert_allclose(ridge.solution(3)[0].T, theirs.coef_, atol=1e-9)
    np.testing.assert_allclose(ridge.predict(features)[:, 3], theirs.predict(features.numpy()), atol=1e-9)
    theirs.fit(features[1:].numpy(), truth[1:].numpy(), weights[1:].numpy())
    np.testing.assert_allclose(
        ridge.leave_one_out(features, truth, weights)[:1, 3], theirs.predict(features[:1].numpy())
    )


def test_ridge_learns_nothing_from_rounding():
    torch.manual_seed(0)
    row, ridge = torch.randn(20), Ridge(20, 1)
    features = torch.stack([row, row.nextafter(torch.randn(20))])
    ridge.add(features, torch.tensor([[0.0], [1.0]]), torch.ones(2).double())
    ridge.decompose()
    assert (ridge.predict(features) == 0.5).all()


@pytest.mark.parametrize("ring", [True, False])
@pytest.mark.parametrize("children", [1, 3, 200])
def test_a_reservoir_contracts_at_any_degree(ring, children):
    torch.manual_seed(0)
    cell = rw.cells.Reservoir(None, 16, contraction=0.8, degree=3, ring=ring)
    star, x = rw.Structures.from_parents([[-1] + [0] * children]), torch.zeros(children + 1, 16)
    nudge = 1e-3 * torch.randn(16).expand_as(x)  # small and alike, so that neither tanh nor the sum shrinks it
    moved = rw.iterate(cell, star, initial={"h": nudge}, x=x, backend="eager").h[0]
    assert moved.norm() / nudge[0].norm() == pytest.approx(0.8 * min(children / 3, 1), rel=1e-3)


def test_the_graph_form_stops_at_its_fixed_point():
    torch.manual_seed(0)
    rings = rw.Structures.from_edges([[(0, 1), (1, 2), (2, 0), (2, 3)]]).undirected()
    model, x = DeepReservoir(4, 16, layers=1, undirected=True, degree=3), torch.randn(4, 4)
    states = model(rings, x)
    again = rw.iterate(model.cells[0], rings, initial={"h": states}, x=model.drives[0](x)).h
    torch.testing.assert_close(again, states, atol=1e-3, rtol=0)


def stars(count):
    words = np.random.default_rng(0).choice(["a", "b"], (count, 4))
    return rw.Structures.from_parents([[-1, 0, 0, 0]] * count, nodes={"word": words.ravel().tolist()}), words == "a"


def chosen(model):
    return min(model.history_, key=lambda entry: entry["error"])


def test_validation_chooses_to_see_order_and_how_to_pool():
    trees, is_a = stars(150)
    first = rw.Classifier("tree-esn", hidden_size=32).fit(trees[:100], is_a[:100, 1])
    assert chosen(first)["ordered"] and first.score(trees[100:], is_a[100:, 1]) == 1

    lengths = np.random.default_rng(0).integers(50, 100, 60)  # longer than the root can remember
    chains = rw.Structures.from_lengths(lengths)
    counter = rw.Regressor("tree-esn", hidden_size=32).fit(chains[:40], lengths[:40])
    assert chosen(counter)["pooling"] == "sum" and counter.score(chains[40:], lengths[40:]) > 0.999


@pytest.mark.parametrize("name", ["tree-esn", "deep-tree-esn", "graph-esn", "reccc", "contextual-reccc", "nn4g"])
def test_each_learns_a_class_on_nodes_and_saves(name, tmp_path):
    trees, is_a = stars(60)
    truth = np.where(np.arange(4) == 0, is_a[:, 1:].any(1, keepdims=True), is_a).ravel()
    model = rw.Classifier(name, hidden_size=32 if name.endswith("esn") else 6).fit(trees, truth)
    assert model.score(trees, truth) == 1
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(rw.load(tmp_path / "model").predict_proba(trees), model.predict_proba(trees))


@pytest.mark.parametrize("name", ["tree-esn", "reccc"])
def test_undirected_trees_are_rooted_whatever_their_order_and_rings_are_refused(name):
    random = np.random.default_rng(0)
    edges = [[(node, random.integers(node)) for node in range(1, 7)] for _ in range(40)]
    trees = rw.Structures.from_edges(edges).undirected()
    model = rw.Regressor(name, hidden_size=4).fit(trees, trees.pool(trees.arity**2.0, "sum"))
    spider = [(1, 0), (2, 0), (3, 0), (4, 1), (5, 2)]
    either_way = model.predict(rw.Structures.from_edges([spider, spider[::-1]]).undirected())
    assert either_way[0] == pytest.approx(either_way[1], rel=1e-3)
    with pytest.raises(rw.StructureError, match="graph-esn"):
        model.predict(rw.Structures.from_edges([[(0, 1), (1, 2), (2, 0)]]).undirected())
