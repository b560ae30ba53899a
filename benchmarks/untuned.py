"""Workloads on data that no kernel was tuned on, written to files so that every peer's environment can read them.

All use the child-sum cell, with inputs as wide as the states.
"""

import numpy as np

import rootward as rw


def _molecules(data):
    """Each molecule that is in one piece, as a tree from its centre."""
    trees = rw.read(data / "tu" / "NCI1").root_at_centre()
    return trees[np.bincount(trees.owner[trees.roots]) == 1], "label"


# name: the structures with their token column, whether every node has a label, and the widths to run
UNTUNED = {
    "dependencies": (lambda data: (rw.read(data / "ud_english_ewt" / "*dev*"), "word"), True, (50, 150, 512)),
    "documents": (lambda data: (rw.read(data / "inex" / "inex05.train.*"), "label"), False, (16, 256)),
    "phylogeny": (lambda data: (rw.read(data / "phylogenies" / "Bininda*")[:1], "name"), True, (16, 150)),
    "sine": (lambda data: (rw.read(data / "circuits_epfl" / "sin.aig"), "kind"), True, (50, 256)),
    "molecules": (_molecules, False, (16, 150, 512)),
}


def export(name, data, folder):
    """Write the workload `name` into `folder`. Returns the file."""
    read, labelled, _ = UNTUNED[name]
    structures, column = read(data)
    order = np.lexsort((structures.heights, structures.owner))  # children first
    number = np.argsort(order) - structures.node_offsets[structures.owner]
    is_root = np.isin(np.arange(structures.num_nodes), structures.roots)
    np.savez(
        path := folder / f"{name}.npz",
        counts=structures.counts,
        edges=np.stack([number[structures.child], number[structures.parent]], 1),
        token=np.unique(structures.nodes[column].astype(str), return_inverse=True)[1][order],
        labelled=(labelled | is_root)[order],
    )
    return path
