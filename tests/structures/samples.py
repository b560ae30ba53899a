"""Small random structures whose columns name their own rows, so that tests can see where each row went."""

import numpy as np

from rootward.structures import Structures


def numbered(edges, sizes):
    plain = Structures.from_edges(edges, sizes=sizes)
    nodes, edges = {"node": np.arange(plain.num_nodes)}, {"edge": np.arange(plain.num_edges)}
    return Structures(plain.counts, plain.ends, nodes, edges, {"number": np.arange(len(plain))})


def random_structures(seed, kind):
    """Trees, DAGs or graphs, with nodes and edges in no particular order."""
    random = np.random.default_rng(seed)
    sizes, lists = random.integers(0 if kind == "graph" else 1, 12, 6), []
    for size in sizes:
        pairs = [(node, random.integers(node)) for node in range(1, size)]
        if kind != "tree":
            extra = random.integers(max(size, 1), size=(size // 2, 2)).tolist()
            pairs = sorted({*pairs, *((a, b) for a, b in extra if kind == "graph" or a > b)})
        names = random.permutation(size)
        lists.append([(names[pairs[at][0]], names[pairs[at][1]]) for at in random.permutation(len(pairs))])
    return numbered(lists, sizes)


def pairs(structures):
    return list(zip(structures.child.tolist(), structures.parent.tolist(), strict=True))


def drawn(tree, column="label"):
    """One small tree as `a(b c)`."""

    def draw(node):
        below = " ".join(map(draw, tree.child[tree.parent == node]))
        return str(tree.nodes[column][node]) + (f"({below})" if below else "")

    return " ".join(map(draw, tree.roots))
