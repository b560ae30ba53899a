import copy

import numpy as np
import pytest
import torch

import rootward as rw
from benchmarks.planted import found, planted_trees
from rootward.engine import drivers
from rootward.training import attribution
from rootward.training.batches import Batch, Rows
from tests.training.samples import DATA, pairs


@pytest.fixture(scope="module")
def model():
    return rw.Classifier(use="label", epochs=8).fit(planted_trees(1200, sizes=(8, 20)), "positive")


def assert_adds_up(explanation, predicted):
    structures, contributions = explanation.structures, explanation.contributions
    np.testing.assert_allclose(explanation.value, predicted, rtol=2e-3)
    size, missed = structures.pool(abs(contributions), "sum"), explanation.value - explanation.baseline
    assert size.all()
    assert (abs(missed - structures.pool(contributions, "sum")) < 0.01 * size).all()


def test_the_strongest_node_lies_in_the_planted_subtree(model):
    trees = planted_trees(200, seed=1, sizes=(8, 20))[1::2]
    explanation = model.explain(trees, of=True)
    assert found(explanation) >= 0.95
    assert_adds_up(explanation, model.predict_proba(trees)[:, 1])
    assert all(weight.requires_grad for weight in model.network_.parameters())


def test_agrees_node_by_node_with_plain_integration_on_the_reference_backend(model, monkeypatch):
    tree, steps = planted_trees(2, seed=2, sizes=(3, 4))[1], 300
    contributions = model.explain(tree, of=True).contributions

    run, network = drivers.run, copy.deepcopy(model.network_).double()
    monkeypatch.setattr(drivers, "run", lambda request, *_: run(request, "reference"))
    batch = model.encoder_.transform(tree)
    inputs = [x.detach().double() for x in (model.network_.nodes(batch.nodes), model.network_.shortcut(batch))]
    expected = np.zeros(tree.num_nodes)
    for share in (np.arange(steps) + 0.5) / steps:
        dimmed = [(share * x).requires_grad_() for x in inputs]
        slopes = torch.autograd.grad(model.target_.chances(network(batch, *dimmed))[0, 0, 1], dimmed)
        expected += sum((slope * x).sum(1) for slope, x in zip(slopes, inputs, strict=True)).numpy() / steps
    np.testing.assert_allclose(contributions, expected, atol=0.01 * abs(expected).max())


def test_each_subtree_gets_the_prediction_that_it_gives_alone(model):
    trees = planted_trees(4, seed=3, sizes=(8, 20))
    explanation, alone = model.explain(trees, of="False"), trees.subtrees(np.arange(trees.num_nodes))
    np.testing.assert_allclose(explanation.subtree_values, model.predict_proba(alone)[:, 0], atol=1e-4)
    assert explanation.subtree_classes.tolist() == model.predict(alone).tolist()


def test_the_work_on_the_subtrees_of_a_chain_stays_linear():
    length = 5000
    batch = Batch(rw.Structures.from_lengths([length]), Rows(*np.zeros((2, length, 0))), None, None)
    assert 0 < sum(part.structures.num_nodes for _, part in attribution.subtrees(batch)) <= 100 * length


def test_a_sudden_leap_is_integrated_exactly_and_cheaply():
    batch, calls = Batch(rw.Structures.from_lengths([2]), Rows(*np.zeros((2, 2, 0))), None, None), []

    def quantity(part, numbers, inputs):
        calls.extend(numbers)
        return torch.sigmoid(500 * (part.structures.pool(inputs[0][:, 0].double(), "sum") - 0.3))

    contributions, *_ = attribution.integrated_gradients(quantity, batch, [torch.tensor([[0.75], [0.25]])])
    np.testing.assert_allclose(contributions, [0.75, 0.25], atol=2e-3)
    assert len(calls) < 100


def test_amounts_on_a_log_scale_from_an_ensemble():
    plans = rw.read(DATA / "plans.jsonl.gz")[:30]
    model = rw.Regressor(epochs=2, ensemble=2).fit(plans, "Execution Time")
    assert_adds_up(model.explain(plans), model.predict(plans))
    with pytest.raises(rw.DataError, match="predicts amounts"):
        model.explain(plans, of="slow")


@pytest.mark.parametrize("name", ["scarselli", "tree-esn", "nn4g"])
def test_other_families_of_models(name):
    trees = pairs(12)
    model = rw.Regressor(name, hidden_size=8, epochs=1, ignore="sorted").fit(trees, "total")
    assert_adds_up(model.explain(trees), model.predict(trees))


def test_a_node_of_a_graph_is_explained_by_its_neighbourhood():
    x = np.random.default_rng(0).normal(size=12)
    ring = rw.Structures.from_edges([[(n, (n + 1) % 12) for n in range(12)]], nodes={"x": x}).undirected()
    model = rw.Regressor("gcn", hidden_size=8, epochs=2).fit(ring, np.column_stack([x**2, np.roll(x, 1)]))
    explanation, predicted = model.explain(ring, node=5, output=1), model.predict(ring)[:, 1]
    assert_adds_up(explanation, predicted[[5]])
    assert np.flatnonzero(explanation.contributions).tolist() == [3, 4, 5, 6, 7]
    np.testing.assert_allclose(explanation.subtree_values, predicted, rtol=1e-4)
    for node, message in (None, "no single root"), (12, "has no node 12"), ([1, 2], "a whole number"):
        with pytest.raises(rw.DataError, match=message):
            model.explain(ring, node=node)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"of": "maybe"}, "It has: False, True"), ({"node": 0}, "no node to choose"), ({"output": 1}, "from 0 to 0")],
)
def test_refusals(model, options, message):
    with pytest.raises(rw.DataError, match=message):
        model.explain(planted_trees(1), **options)


def test_a_model_that_ignores_the_size_of_its_inputs_is_refused():
    class Signs(torch.nn.Module):
        def forward(self, batch, x, edges):
            return x.sign()

    trees = pairs(12)
    with pytest.raises(rw.DataError, match="cannot be explained"):
        rw.Regressor(Signs(), epochs=1).fit(trees, "total").explain(trees)
