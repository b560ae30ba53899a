import numpy as np

from rootward import Structures


def graphs(undirected=False):
    """A ring with a tail, a lone node, and a random graph with a hub and a node that nothing feeds."""
    pairs = np.random.default_rng(0).integers(1, 12, (30, 2))
    pairs = np.unique(
        np.concatenate([pairs[pairs[:, 0] != pairs[:, 1]], [(n, 5) for n in (0, 1, 2, 3, 4, 6, 7)]]), axis=0
    )
    made = Structures.from_edges([[(0, 1), (1, 2), (2, 0), (2, 3)], [], pairs], [4, 1, 12])
    return made.undirected() if undirected else made
