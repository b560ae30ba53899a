"""Hashes of structures, which tell repeated ones and those of one scaffold. Sums of uint64 are meant to wrap."""

from __future__ import annotations

import numpy as np

from rootward.errors import DataError
from rootward.structures import Structures, topology
from rootward.training.batches import Batch, Rows

ROUNDS = 4  # of exchange between neighbours, where the order of nodes means nothing
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(batch: Batch, numbers: bool = True) -> np.ndarray:
    """One hash for each structure, of all that a model sees of it. Without `numbers`, of its shape and kinds alone."""
    structures = batch.structures
    nodes = _hashed(batch.nodes) if numbers else _mixed(batch.kind)
    edges = _hashed(batch.edges) if batch.edges and numbers else np.ones(structures.num_edges, np.uint64)
    if structures.reading.get("undirected"):
        nodes = _refined(nodes, edges, structures.child, structures.parent)
    else:
        nodes = _mixed(nodes + _mixed(topology.ranges(0 * structures.sizes, structures.sizes)))
        np.add.at(nodes, structures.parent, _mixed(nodes[structures.child] + edges + _mixed(structures.position)))
    totals = _totals(_mixed(nodes), structures.node_offsets)
    return totals + _hashed(batch.globals) if batch.globals and numbers else totals


def scaffolds(molecules: Structures) -> np.ndarray:
    """One hash for each molecule's rings, the chains between them, and the atoms that hang on those by a double bond.

    Bemis and Murcko (1996), J. Med. Chem. 39, 2887. All molecules without a ring share one scaffold.
    """
    if "element" not in molecules.nodes or "bond" not in molecules.edges:
        raise DataError("a split by scaffold needs molecules, read from SMILES or SDF. Use groups for other data.")
    source, target, bond = molecules.child, molecules.parent, molecules.edges["bond"]
    kept = np.ones(molecules.num_nodes, bool)
    while (ends := kept & (np.bincount(target[kept[source]], minlength=len(kept)) < 2)).any():
        kept &= ~ends
    kept[target[kept[source] & (bond == "double")]] = True
    inside = kept[source] & kept[target]
    atoms, bonds = (_mixed(_text_codes(column)) for column in (molecules.nodes["element"], bond[inside]))
    return _totals(_refined(atoms, bonds, source[inside], target[inside]) * kept, molecules.node_offsets)


def _text_codes(column: np.ndarray) -> np.ndarray:
    """The first eight bytes of each name, which unlike a number by rank are the same in every part of the data."""
    return column.astype("S8").view(np.uint64)


def _refined(nodes: np.ndarray, edges: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    for _ in range(ROUNDS):
        following = nodes * _ODD
        np.add.at(following, target, _mixed(nodes[source] + edges))
        nodes = _mixed(following)
    return nodes


def _hashed(rows: Rows) -> np.ndarray:
    hashes = np.zeros(len(rows.codes), np.uint64)
    for matrix in (rows.codes.view(np.uint64), rows.numbers.view(np.uint32)):
        hashes = _mixed(hashes + np.einsum("ij,j->i", matrix, _mixed(np.arange(matrix.shape[1])) | np.uint64(1)))
    if rows.bags:
        hashes += _totals(_mixed(_mixed(rows.bags.ids) + rows.bags.weights.view(np.uint32)), rows.bags.offsets)
    return hashes


def _totals(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.diff(np.append(np.uint64(0), values.cumsum())[offsets])


def _mixed(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        values = (values.astype(np.uint64, copy=False) + _ODD) * _ODD
        values ^= values >> np.uint64(32)
    return values
