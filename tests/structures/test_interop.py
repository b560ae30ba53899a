import networkx as nx
import nltk
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.cluster.hierarchy import linkage

from rootward.errors import StructureError
from rootward.formats import parse
from rootward.structures import Structures
from tests.structures.samples import drawn, pairs, random_structures


def test_networkx_round_trip_keeps_columns_and_child_order():
    dags = random_structures(0, "dag") + Structures.from_edges([[(0, 1), (0, 1)]])
    back = Structures.from_networkx(dags.to_networkx())
    ours, theirs = (np.argsort(s.parent, kind="stable") for s in (dags, back))
    np.testing.assert_equal(
        [back.child[theirs], back.edges["edge"][theirs]], [dags.child[ours], dags.edges["edge"][ours]]
    )
    np.testing.assert_equal([back.nodes["node"], dict(back.globals)], [dags.nodes["node"], dict(dags.globals)])


def test_an_undirected_networkx_graph_has_both_directions():
    graph = Structures.from_networkx(nx.Graph([("a", "b", {"weight": 2.5}), ("b", "c")]))
    assert pairs(graph) == [(0, 1), (1, 0), (1, 2), (2, 1)] and graph.nodes["id"].tolist() == ["a", "b", "c"]
    np.testing.assert_equal(graph.edges["weight"], [2.5, 2.5, np.nan, np.nan])
    assert graph.reading["not_inputs"]["nodes"] == ["id"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyg_round_trip():
    from torch_geometric.data import Batch

    graphs = random_structures(1, "dag")
    graphs.nodes["x"], graphs.nodes["word"] = np.ones((graphs.num_nodes, 3)), ["w"] * graphs.num_nodes
    batch = Batch.from_data_list(graphs.to_pyg())
    assert batch.edge_index.T.tolist() == list(map(list, pairs(graphs))) and batch.x.dtype == torch.float32
    back = Structures.from_pyg(batch)
    np.testing.assert_equal(*([s.ends, dict(s.nodes), dict(s.edges), dict(s.globals)] for s in (back, graphs)))


def test_from_pandas_finds_each_root_and_keeps_row_order():
    frame = pd.DataFrame({"id": [5, 1, 2, 9, 3], "parent": [1, None, 1, None, 5], "label": ["b", "a", "c", None, "d"]})
    trees = Structures.from_pandas(frame)
    assert list(map(drawn, trees)) == ["a(b(d) c)", "None"] and trees.globals["id"].tolist() == [1, 9]
    with pytest.raises(StructureError, match=r"row 0: .* cycle"):
        Structures.from_pandas(frame.assign(parent=[3, None, 1, None, 5]))


def test_from_nltk_agrees_with_the_bracket_reader():
    text = "( (S (NP a cat) (VP (V sleeps)) (X)))"
    got, want = Structures.from_nltk(nltk.Tree.fromstring(text)), parse(text)
    np.testing.assert_equal([got.ends, dict(got.nodes)], [want.ends, dict(want.nodes)])


def test_from_linkage():
    tree = Structures.from_linkage(linkage([[0.0], [10], [1]]))
    assert pairs(tree) == [(0, 3), (2, 3), (1, 4), (3, 4)] and tree.nodes["distance"].tolist() == [0, 0, 0, 1, 9]
    with pytest.raises(StructureError, match="each cluster once"):
        Structures.from_linkage([[0, 0, 1, 2]])
