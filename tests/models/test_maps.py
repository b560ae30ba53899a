import pickle

import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score

import rootward as rw
from rootward.cells.maps import MergeSom, RecursiveSom, SomSD, TemporalKohonen
from rootward.estimators import maps
from rootward.models.maps import u_matrix
from rootward.models.subtrees import identities, pieces

Map = rw.SelfOrganisingMap
DAG = rw.Structures.from_edges([[(1, 0), (2, 0), (3, 0), (3, 1), (4, 2), (5, 2)]])


@pytest.mark.parametrize("kind", [SomSD, RecursiveSom, MergeSom, TemporalKohonen])
def test_winners_follow_the_published_distances(kind):
    torch.manual_seed(0)
    cell, x = kind(3, (4, 5), 2, context_weight=3.0), torch.randn(6, 3)
    cell.weights.normal_(std=0.5)
    w, contexts = cell.weights[:, :3], cell.weights[:, 3:] / 3**0.5

    def code(distances):
        winner = int(distances.argmin())
        if kind is SomSD:
            return (torch.tensor(divmod(winner, 5)) - torch.tensor([1.5, 2])) / 5
        if kind is MergeSom:
            return (w[winner] + contexts[winner].view(2, 3).mean(0)) / 2
        return torch.exp(-distances) / torch.exp(-distances).norm()

    want = {}
    for node in reversed(range(6)):
        own, below = (x[node] - w).square().sum(1), [want[child] for child in DAG.child[DAG.parent == node]]
        if kind is TemporalKohonen:
            want[node] = own / 4 + 3 / 4 * sum(below) / len(below) if below else own
        else:
            codes, none = list(map(code, below)), 0 * code(own)
            slots = torch.cat([sum(codes[:1], none), sum(codes[1:], none) / max(len(codes) - 1, 1)])
            want[node] = own + 3 * (slots - contexts).square().sum(1)
    want, got = torch.stack([want[node] for node in range(6)]), rw.fold(cell, DAG, x=x, backend="compiled")
    assert got.winner.tolist() == want.argmin(1).tolist()
    torch.testing.assert_close(got.distances - got.distances[:, :1], want - want[:, :1], atol=1e-4, rtol=1e-4)


def test_equal_subtrees_are_one_node_and_are_counted_once():
    trees = rw.Structures.from_parents([[-1, 0, 0]] * 3 + [[1, 3, 1, -1]])
    identity = identities(trees, np.array([0, 1, 2, 0, 2, 1, 0, 1, 2, 1, 0, 2, 0]))
    assert identity[0] == identity[6] == identity[10] != identity[3] and len(set(identity)) == 5
    found = list(pieces(trees, identity, np.arange(4), budget=3))
    assert [piece.dag.num_nodes for piece in found] == [3, 5] and sum(piece.counts.sum() for piece in found) == 13
    for piece in found:
        assert (identity[piece.examples[piece.places]] == identity[piece.nodes]).all()
        assert (piece.dag.arity == trees.arity[piece.examples]).all()


def test_the_u_matrix():
    assert u_matrix(np.array([[[0.0], [1], [4]], [[2], [1], [4]]])) == pytest.approx(
        np.array([[3, 8 / 3, 3], [3, 8 / 3, 3]]) / 2
    )


def test_a_lattice_unfolds_over_a_square_and_gas_finds_clusters():
    random = np.random.default_rng(0)
    square = 1000 + random.random((2000, 2))
    lattice = Map(shape=(8, 8)).fit(square)
    prototypes = lattice.prototypes_
    assert max(np.linalg.norm(np.diff(prototypes, axis=axis), axis=2).max() for axis in (0, 1)) < 0.25
    nearest = np.linalg.norm(square[:, None] - prototypes.reshape(-1, 2), axis=2).min(1).mean()
    assert -lattice.score(square) == pytest.approx(nearest, rel=1e-3) and nearest < 0.05

    clusters = np.repeat(10 * np.eye(6), 50, 0) + random.normal(size=(300, 6)) / 10
    gas = Map(shape=(2, 3), gas=True, radius=0.1).fit(clusters)
    assert gas.hits_.tolist() == [50] * 6
    rows, columns = gas.transform(clusters).astype(int).T
    assert abs(gas.prototypes_[rows, columns] - clusters).max() < 0.6


def sequences():
    """The class is the word before the last, which is always the same, so only the context can tell."""
    words = np.column_stack([np.random.default_rng(0).choice(["a", "b", "c"], (90, 3)), ["end"] * 90])
    return rw.Structures.from_lengths([4] * 90, nodes={"word": words.ravel().tolist()}), words[:, 2]


@pytest.mark.parametrize(
    ("context", "gas"),
    [("som-sd", False), ("recursive", False), ("merge", False), ("temporal", False), ("merge", True)],
)
def test_each_context_learns_and_saves(context, gas, tmp_path):
    chains, labels = sequences()
    fitted = Map(context, shape=(8, 8), gas=gas, context_weight=1.0).fit(chains[:60], labels[:60])
    assert fitted.score(chains[60:], labels[60:]) >= 0.9 and fitted.hits_.sum() == 240
    fitted.save(tmp_path / "map")
    for copy in rw.load(tmp_path / "map"), pickle.loads(pickle.dumps(fitted)):
        assert copy.get_params() == fitted.get_params() and (copy.transform(chains) == fitted.transform(chains)).all()
        assert copy.predict(chains).tolist() == fitted.predict(chains).tolist()


def test_labels_only_name_the_units_and_pieces_change_no_winner(monkeypatch):
    chains, labels = sequences()
    blind, named = Map(shape=(8, 8)).fit(chains), Map(shape=(8, 8)).fit(chains, (labels == "a") + 0.5)
    assert torch.equal(blind.units_.weights, named.units_.weights)
    assert named.evaluate(chains, (labels == "a") + 0.5)["mae"] < 0.1
    assert cross_val_score(Map(shape=(8, 8)), chains, labels, cv=2).mean() > 0.9
    whole = blind.winners(chains, "node")
    monkeypatch.setattr(maps, "_piece_size", lambda _: 5)
    assert (blind.winners(chains, "node") == whole).all()


def test_a_chain_deeper_than_python_can_recurse_with_no_inputs():
    assert Map(shape=(3, 3), epochs=2).fit(rw.Structures.from_lengths([3000])).hits_.sum() == 3000


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"gas": True}, DAG, "neural gas has none"),
        ({"context": "other"}, DAG, "context must be one of"),
        ({"shape": 5}, DAG, "two whole numbers"),
        ({"radius": 0}, DAG, "above 0"),
        ({"context": "recursive", "shape": (200, 200)}, DAG, "Make its shape smaller"),
        ({}, [[0.0, np.nan]], "finite numbers"),
        ({}, DAG[:0], "nothing to train on"),
        ({}, DAG.undirected(), "a cycle in 1 of"),
    ],
)
def test_mistakes(params, data, message):
    with pytest.raises(rw.RootwardError, match=message):
        Map(**params).fit(data)
