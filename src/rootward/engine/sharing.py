"""Finds equal subtrees by hashing, for the scheduler."""

from typing import Any

import numpy as np

from rootward.structures.levels import jit

INDEX: Any = np.uint32  # unsigned, so that Numba writes no check for a negative index
_MIX = np.uint64(0x9E3779B97F4A7C15)  # unsigned, since Numba assumes that signed products do not overflow


@jit
def hash_table(entries: int) -> tuple[np.ndarray, int]:
    """An empty hash table that stays under half full, and the shift that takes a hash to a place in it."""
    bits = 2
    while 1 << bits < 2 * entries:
        bits += 1
    return np.full(1 << bits, -1, np.int32), 64 - bits


@jit
def mixed(code: int, word: int) -> np.int64:
    bits = np.uint64(code)
    return np.int64((bits ^ bits >> np.uint64(29) ^ np.uint64(word)) * _MIX)


@jit
def place_of(code: int, shift: int) -> np.int64:
    return np.int64(np.uint64(code) >> np.uint64(shift))


@jit
def _hash(keys: np.ndarray, item: int) -> np.int64:
    """A sum over the words, so that a long row is hashed with vectors."""
    total = np.uint64(0)
    for column in range(np.uint64(keys.shape[1])):
        total += np.uint64(mixed(mixed(keys[item, column], mixed(np.int64(column), -1)), 0))
    return np.int64(total)


@jit
def _same(keys: np.ndarray, one: int, other: int) -> bool:
    differences = 0
    for column in range(np.uint64(keys.shape[1])):
        differences |= keys[one, column] ^ keys[other, column]
    return differences == 0


@jit
def find_twins(
    pointer: np.ndarray,
    number: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    order: np.ndarray,
    node_keys: np.ndarray,
    edge_keys: np.ndarray,
    twin: np.ndarray,
) -> bool:
    """Set each node's `twin` to the first node with an equal subtree. Returns False if two hashes collided."""
    codes, edges, has_edge_keys = np.empty(len(twin), np.int64), INDEX(len(order)), edge_keys.shape[1] > 0
    for node in range(INDEX(len(twin))):
        codes[node] = _hash(node_keys, node)
    for edge in range(edges if has_edge_keys else INDEX(0)):
        codes[target[edge]] = mixed(codes[target[edge]], _hash(edge_keys, number[edge]))
    for edge in order:
        codes[target[edge]] = mixed(codes[target[edge]], mixed(codes[source[edge]], 1))

    table, shift = hash_table(len(twin))
    for node in range(INDEX(len(twin))):
        place = np.uint64(place_of(codes[node], shift))
        while table[place] >= 0 and codes[INDEX(table[place])] != codes[node]:
            place = np.uint64((place + INDEX(1)) & np.uint64(len(table) - 1))
        if table[place] < 0:
            table[place] = node
        twin[node] = table[place]

    same = True
    for node in range(INDEX(len(twin))):
        same &= pointer[node + INDEX(1)] - pointer[node] == pointer[twin[node] + INDEX(1)] - pointer[twin[node]]
        same &= _same(node_keys, node, twin[node])
    for edge in range(edges if same else INDEX(0)):
        other = INDEX(edge - pointer[target[edge]] + pointer[twin[target[edge]]])
        same &= twin[source[edge]] == twin[source[other]]
        if has_edge_keys:
            same &= _same(edge_keys, number[edge], number[other])
    return same
