import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch

from rootward.errors import StructureError
from rootward.formats import parse
from rootward.structures import Structures
from tests.structures.samples import drawn, pairs, random_structures

seeds = pytest.mark.parametrize("seed", range(4))
TRANSFORMS = {
    "reverse": lambda s: s.reverse(),
    "undirected": lambda s: s.undirected(),
    "self_loops": lambda s: s.self_loops(),
    "line_graph": lambda s: s.line_graph(),
    "binarise": lambda s: s.binarise(),
    "collapse_unary": lambda s: s.collapse_unary(),
    "reroot": lambda s: s.reroot(s.node_offsets[1:] - 1),
    "root_at_centre": lambda s: s.root_at_centre(),
    "subtrees": lambda s: s.subtrees(s.node_offsets[1:] - 1),
    "cut": lambda s: s.cut(s.arity == 1),
    "break_cycles": lambda s: s.break_cycles(),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


@each_transform
@pytest.mark.parametrize("kind", ["tree", "dag"])
def test_a_batch_equals_its_structures_one_by_one(transform, kind):
    batch = random_structures(0, kind)
    got, want = transform(batch), Structures.concatenate(map(transform, batch))
    Structures(got.counts, got.ends)  # checks every index
    assert got.ends.dtype == got.counts.dtype == np.int64 and got.ends.flags.c_contiguous
    np.testing.assert_equal([got.counts, got.ends], [want.counts, want.ends])
    np.testing.assert_equal(*([dict(s.nodes), dict(s.edges), dict(s.globals)] for s in (got, want)))


@each_transform
def test_no_structures_give_no_structures(transform):
    assert len(transform(Structures([], []))) == 0


@each_transform
def test_tensors_and_sparse_columns_are_carried_and_the_original_is_untouched(transform):
    trees = random_structures(1, "tree")
    trees.nodes["sparse"] = scipy.sparse.csr_array(trees.nodes["node"][:, None])
    trees.nodes["tensor"], trees.edges["tensor"] = torch.tensor(trees.nodes["node"]), torch.tensor(trees.edges["edge"])
    made = transform(trees)
    prefix = "" if "node" in made.nodes else "source."
    assert made.nodes[prefix + "tensor"].tolist() == made.nodes[prefix + "node"].tolist()
    assert made.nodes[prefix + "sparse"].toarray()[:, 0].tolist() == made.nodes[prefix + "node"].tolist()
    made.nodes["new"], made.globals["new"] = np.zeros(made.num_nodes), np.zeros(len(made))
    assert list(trees.nodes) == ["node", "sparse", "tensor"] and list(trees.globals) == ["number"]


@each_transform
def test_deep_and_wide_trees(transform):
    trees = Structures.from_lengths([50_000]) + Structures.from_parents([[-1] + [0] * 50_000])
    assert len(transform(trees)) == 2


@seeds
def test_undirected_adds_each_missing_opposite_once(seed):
    graphs = random_structures(seed, "graph")
    both = graphs.undirected()
    assert sorted(pairs(both)) == sorted({*pairs(graphs), *pairs(graphs.reverse())})
    assert [set(pairs(graphs)[edge]) for edge in both.edges["edge"]] == list(map(set, pairs(both)))
    assert pairs(both.undirected()) == pairs(both)
    marked = graphs.undirected(mark="new")
    assert [pair for pair, new in zip(pairs(marked), marked.edges["new"], strict=True) if new] == pairs(
        graphs.reverse()
    )


def test_self_loops_come_last_and_are_filled():
    graph = Structures.from_edges([[(0, 1), (1, 1), (1, 2)]], edges={"kind": [0, 1, 2], "name": list("abc")})
    looped = graph.self_loops(fill={"kind": 9})
    assert pairs(looped) == [(0, 1), (1, 1), (1, 2), (0, 0), (2, 2)]
    assert looped.edges["kind"].tolist() == [0, 1, 2, 9, 9] and looped.edges["kind"].dtype == np.int64
    assert looped.edges["name"].tolist() == ["a", "b", "c", None, None]


@seeds
def test_line_graph_agrees_with_networkx(seed):
    graphs = random_structures(seed, "graph").undirected()
    edges, want = pairs(graphs), set(nx.line_graph(nx.DiGraph(pairs(graphs))).edges)
    assert sorted((edges[a], edges[b]) for a, b in pairs(graphs.line_graph())) == sorted(want)
    onward = graphs.line_graph(backtracking=False)
    assert {(edges[a], edges[b]) for a, b in pairs(onward)} == {(a, b) for a, b in want if a[0] != b[1]}
    assert onward.nodes["target.node"].tolist() == graphs.parent.tolist()


def test_binarise_keeps_the_order_of_children():
    tree = parse("r(a, b(x, y, z), c, d(e))")
    assert drawn(tree.binarise()) == "r(r(r(a b(b(x y) z)) c) d(e))"
    assert drawn(tree.binarise("right")) == "r(a r(b(x b(y z)) r(c d(e))))"
    assert tree.binarise().binarise().nodes["added"].tolist() == [False] * 9 + [True] * 3


def test_collapse_unary_keeps_the_top_label_and_the_word():
    tree = parse("(ROOT (S (NP (NN rain)) (VP (VB falls) (ADVP (RB hard)))))")
    assert drawn(tree.collapse_unary()) == "ROOT(NP VP(VB ADVP))"
    assert drawn(tree.collapse_unary(), "word") == "None(rain None(falls hard))"
    assert drawn(tree.collapse_unary(join="label")) == "ROOT+S(NP+NN VP(VB ADVP+RB))"


def test_collapse_unary_leaves_a_shared_child():
    assert Structures.from_edges([[(0, 1), (0, 2), (1, 3), (2, 3)]]).collapse_unary().num_nodes == 4


@seeds
@pytest.mark.parametrize("kind", ["tree", "graph"])
def test_reroot_gives_the_tree_of_shortest_paths_to_each_node(seed, kind):
    graphs = random_structures(seed, kind)
    whole, edges = nx.Graph(pairs(graphs)), pairs(graphs)
    whole.add_nodes_from(range(graphs.num_nodes))
    for root, tree in enumerate(graphs.reroot(np.arange(graphs.num_nodes))):
        names = tree.nodes["node"]
        assert names[tree.roots].tolist() == [root] and tree.num_edges == tree.num_nodes - 1
        distance = nx.shortest_path_length(whole, root)
        for (child, parent), edge in zip(pairs(tree), tree.edges["edge"], strict=True):
            assert distance[names[child]] == distance[names[parent]] + 1
            assert {names[child], names[parent]} == set(edges[edge])


@seeds
def test_root_at_centre_reaches_the_radius(seed):
    trees = random_structures(seed, "tree")
    centred = trees.undirected().root_at_centre()
    radii = [nx.radius(nx.Graph(pairs(tree))) if tree.num_edges else 0 for tree in trees]
    assert centred.heights[centred.roots].tolist() == radii


@seeds
def test_subtrees_hold_all_that_is_below(seed):
    dags = random_structures(seed, "dag")
    whole = nx.DiGraph(pairs(dags))
    whole.add_nodes_from(range(dags.num_nodes))
    for top, cone in enumerate(dags.subtrees(np.ones(dags.num_nodes, bool))):
        names = cone.nodes["node"]
        assert names[0] == top and sorted(names) == sorted({top} | nx.ancestors(whole, top))
        assert cone.globals["number"] == dags.owner[top]
        for node, name in enumerate(names):
            assert names[cone.child[cone.parent == node]].tolist() == dags.child[dags.parent == name].tolist()


def test_cut_pieces_pool_in_the_order_of_their_roots():
    trees = parse("f(s(a, s(b)), c, s(d))") + parse("s(e)")
    pieces = trees.cut(trees.nodes["label"] == "s")
    assert drawn(pieces) == "f(c) s(a) s(b) s(d) s(e)"
    assert pieces.nodes["piece"].tolist() == [0, 1, 1, 2, 2, 0, 3, 3, 0, 0]
    assert pieces.pool(np.arange(10), "root", by="piece").tolist() == [0, 1, 3, 6, 8]


@seeds
def test_break_cycles_drops_only_edges_that_close_one(seed):
    graphs = random_structures(seed, "graph")
    kept = nx.DiGraph(pairs(graphs.break_cycles()))
    assert nx.is_directed_acyclic_graph(kept)
    assert all(a == b or nx.has_path(kept, b, a) for a, b in set(pairs(graphs)) - set(kept.edges))


@pytest.mark.parametrize("nodes", [[-1], [3], [0.5], [True], [[0]]])
@pytest.mark.parametrize("method", ["reroot", "subtrees", "cut"])
def test_bad_nodes_are_refused(method, nodes):
    with pytest.raises(StructureError, match="node"):
        getattr(Structures.from_lengths([3]), method)(nodes)
