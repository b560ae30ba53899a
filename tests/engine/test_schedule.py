"""The scheduler finds every equal subtree, and no other."""

import numpy as np
import pytest

import rootward as rw
from rootward.engine import schedule, sharing, spaces


def rows(structures, node_keys, edge_keys):
    tape = schedule.build(structures.counts, structures.ends, schedule.UP, True, node_keys, edge_keys, 50, 0)
    return schedule.read(tape, spaces.NODE_ROWS).tolist()


@pytest.mark.parametrize("numbering", ["parents first", "children first", "shuffled"])
@pytest.mark.parametrize("values", [[-1, 0], np.array([0.0, 1.0, -1.0]).view(np.int64)], ids=["integers", "floats"])
@pytest.mark.parametrize("columns", [1, 4])
def test_nodes_share_a_row_exactly_when_their_subtrees_are_equal(numbering, values, columns):
    random, edges = np.random.default_rng(0), []
    for _ in range(300):
        number = {"parents first": np.arange(6), "children first": np.arange(6)[::-1]}.get(numbering)
        number = random.permutation(6) if number is None else number
        edges.append([(number[node], number[random.integers(node)]) for node in range(1, 6)])
    trees = rw.Structures.from_edges(edges)
    node_keys, edge_keys = random.choice(values, (trees.num_nodes, columns)), random.choice(values, (1500, 1))

    def subtree(node):
        below = np.flatnonzero(trees.parent == node)
        return node_keys[node].tobytes(), *((edge_keys[edge, 0], subtree(trees.child[edge])) for edge in below)

    subtrees, found = list(map(subtree, range(trees.num_nodes))), rows(trees, node_keys, edge_keys)
    assert len(set(found)) == len(set(subtrees)) == len(set(zip(found, subtrees, strict=True))) < trees.num_nodes


def test_subtrees_with_equal_hashes_stay_apart():
    salts = np.array([sharing.mixed(column, -1) for column in (0, 1)]).view(np.uint64)
    both = int(salts[0] ^ salts[1])
    word = both ^ both >> 29 ^ both >> 58  # it turns each column's salt into the other's
    keys = np.array([[0, 0], [word, word]], np.uint64).view(np.int64)
    assert sharing._hash(keys, 0) == sharing._hash(keys, 1)
    assert rows(rw.Structures.from_parents([[-1], [-1]]), keys, np.empty((0, 0), np.int64)) == [0, 1]
