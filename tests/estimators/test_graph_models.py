import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import rootward as rw
from rootward.cli import main
from rootward.estimators.graph_models import GRAPH_MODELS
from rootward.training.sampling import Sampler

QUICK = {"hidden_size": 16, "input_size": 16, "learning_rate": 0.007, "dropout": 0.0, "validation_fraction": 0}


def rings(count=12):
    """Rings with three atoms of each of two kinds, which either alternate or keep together."""
    ring, y = [(node, (node + 1) % 6) for node in range(6)], np.arange(count) % 2
    kinds = [kind for mixed in y for kind in ("cncncn" if mixed else "cccnnn")]
    return rw.Structures.from_edges([ring] * count, nodes={"kind": kinds}).undirected(), y


def communities(size):
    """Two groups that link mostly among themselves. A node's one word gives its group 70% of the time."""
    random, group = np.random.default_rng(0), np.arange(size) % 2
    source = np.arange(size).repeat(5)
    target = 2 * random.integers(size // 2, size=len(source)) + (group[source] ^ (random.random(len(source)) < 0.05))
    word = 2 * random.integers(5, size=size) + (group ^ (random.random(size) < 0.3))
    words = sparse.csr_array((np.ones(size), (np.arange(size), word)), (size, 5000))
    return rw.Structures.from_edges([np.column_stack([source, target])], nodes={"words": words}), group


@pytest.mark.parametrize("name", GRAPH_MODELS)
def test_each_model_sees_how_nodes_are_linked_and_can_be_saved(name, tmp_path):
    graphs, y = rings()
    model = rw.Classifier(name, epochs=40, shortcut=False, **QUICK).fit(graphs, y)
    assert model.score(graphs, y) == 1
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        rw.load(tmp_path / "model").predict_proba(graphs[1]), model.predict_proba(graphs)[1:2], atol=1e-5
    )


def test_few_labels_spread_over_a_graph_whose_features_stay_sparse():
    graph, group = communities(300)
    model = rw.Classifier(epochs=40).fit(graph, np.where(np.arange(300) < 100, group, np.nan))
    assert model.model_ == "sage" and model.score(graph, group) > 0.82
    rows = model.encoder_.transform(graph).nodes
    assert len(rows.bags.ids) == 300 and rows.numbers.size == 0


@pytest.mark.parametrize("name", ["sage", "pinsage"])
def test_a_graph_over_the_batch_size_trains_on_samples(name, monkeypatch):
    sizes, draw = [], Sampler.__call__
    monkeypatch.setattr(Sampler, "__call__", lambda *a: sizes.append((sample := draw(*a)).num_nodes) or sample)
    graph, group = communities(3000)
    model = rw.Classifier(name, batch_nodes=2000, epochs=3).fit(graph, np.where(np.arange(3000) < 400, group, np.nan))
    assert 0 < max(sizes) <= 2000 and model.score(graph, group) > 0.82


def test_patterns_are_equal_exactly_where_neighbourhoods_are():
    graphs, y = rings()
    model = rw.Classifier(epochs=1, **QUICK).fit(graphs, y)
    path = rw.Structures.from_edges([[(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)]], nodes={"kind": list("ccccnc")})
    patterns = model.network_.shortcut.patterns(model.encoder_.transform(path.undirected()))
    groups = [[column.index(row) for row in column] for column in patterns.T.tolist()]
    assert groups[:3] == [[0, 0, 0, 0, 4, 0], [0, 1, 1, 3, 4, 5], [0, 1, 2, 3, 4, 5]]


def test_a_table_of_smiles_trains_from_the_command_line(tmp_path):
    pytest.importorskip("rdkit")
    rows = [f"{'C' * n}{end},{value - n / 2}" for n in range(1, 5) for end, value in [("O", 1), ("c1ccccc1", -2)]]
    (tmp_path / "a.csv").write_text("\n".join(["smiles,solubility", *rows]))
    arguments = ["train", tmp_path / "a.csv", "--target", "solubility", "--epochs", 60, "-o", tmp_path / "model"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    model = rw.load(tmp_path / "model")
    assert model.model_ == "residual" and {"element", "bond", "descriptors"} <= model.encoder_.inputs_.keys()
    assert model.evaluate(rw.read(tmp_path / "a.csv"))["rmse"] < 0.3
