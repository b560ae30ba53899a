import numpy as np
import pytest
import torch

import rootward as rw
from rootward.cells import graph as cells
from rootward.training.sampling import Sampler, important_neighbours
from tests.cells.graph.samples import graphs


def test_with_room_for_every_neighbour_a_sample_gives_the_states_of_the_whole():
    graph, seeds = graphs(undirected=True), np.array([3, 4, 10])
    layer, x = cells.GraphSAGE(4, 4), torch.randn(graph.num_nodes, 4)
    sample = Sampler(graph, [20, 20])(seeds)
    origin = sample.nodes["origin"]
    whole, part = (
        layer.over(g, layer.over(g, x, None, "eager"), None, "eager") for g, x in [(graph, x), (sample, x[origin])]
    )
    torch.testing.assert_close(part[origin.searchsorted(seeds)], whole[seeds])


def test_each_edge_is_as_likely_and_keeps_its_columns():
    star = rw.Structures.from_edges([[(leaf, 0) for leaf in range(1, 8)]], edges={"leaf": np.arange(1, 8)})
    sampler = Sampler(star, [3])
    samples = [sampler(np.array([0])) for _ in range(400)]
    for sample in samples:
        assert len(set(sample.edges["leaf"])) == 3
        assert np.array_equal(sample.edges["leaf"], sample.nodes["origin"][sample.child])
    shares = np.bincount(np.concatenate([sample.edges["leaf"] for sample in samples]))[1:] / len(samples)
    np.testing.assert_allclose(shares, 3 / 7, atol=0.07)


def test_walks_visit_as_often_as_they_should_whatever_else_is_in_the_batch():
    graph = graphs(undirected=True)
    found = important_neighbours(graph, most=20, walks=4000)
    step = np.zeros((graph.num_nodes,) * 2)
    step[graph.parent, graph.child] = 1 / graph.arity[graph.parent]
    np.testing.assert_allclose(found.edges["weight"] / 4000, (step + step @ step)[found.parent, found.child], atol=0.04)
    assert np.array_equal(important_neighbours(graph)[2].ends, important_neighbours(graph[2]).ends)


def test_fanouts_are_checked():
    with pytest.raises(rw.DataError, match="from 1 for each hop"):
        Sampler(graphs(), [5, 0])
