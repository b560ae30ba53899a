"""Writes the tape (see `spaces.py`): levels, shared subtrees, distinct integers and inverse links.

All of it is serial, so it is safe in a forked `DataLoader` worker. Every index that a kernel will follow is checked
here, on every call.
"""

from typing import Any

import numpy as np

from rootward.engine.spaces import (
    BRANCH_NODES,
    BRANCH_SENDERS,
    COUNTS,
    EDGE_ORIGINS,
    GIVEN_EDGES,
    LEAF_NODES,
    LEAF_SENDERS,
    LEVELS,
    NODE_ROWS,
    NUMBERS,
    OUTPUT_NODES,
    OUTPUT_ROWS,
    POSITIONS,
    ROOTS,
    ROW_NODES,
    SLOTS,
    SOURCES,
    TARGETS,
    UNBOUNDED,
)
from rootward.structures.levels import group, heights, jit

UP, DOWN, STEP = range(3)
_INDEX: Any = np.uint32  # unsigned, so that Numba writes no check for a negative index
_MIX = np.uint64(0x9E3779B97F4A7C15)  # unsigned, since Numba assumes that signed products do not overflow


@jit
def read(tape: np.ndarray, slot: int) -> np.ndarray:
    return tape[tape[2 * slot] : tape[2 * slot] + tape[2 * slot + 1]]


@jit
def _claim(tape: np.ndarray, slot: int, length: int) -> np.ndarray:
    start = tape[0]
    assert start + length <= len(tape)
    tape[0], tape[2 * slot], tape[2 * slot + 1] = start + length, start, length
    return tape[start : start + length]


@jit
def _alias(tape: np.ndarray, slot: int, other: int, start: int, length: int) -> None:
    tape[2 * slot], tape[2 * slot + 1] = tape[2 * other] + start, length


@jit
def _table(entries: int) -> tuple[np.ndarray, int]:
    """An empty hash table that stays under half full, and the shift that takes a hash to a place in it."""
    bits = 2
    while 1 << bits < 2 * entries:
        bits += 1
    return np.full(1 << bits, -1, np.int32), 64 - bits


@jit
def _mixed(code: int, word: int) -> np.int64:
    bits = np.uint64(code)
    return np.int64((bits ^ bits >> np.uint64(29) ^ np.uint64(word)) * _MIX)


@jit
def _place(code: int, shift: int) -> np.int64:
    return np.int64(np.uint64(code) >> np.uint64(shift))


@jit
def _hash(keys: np.ndarray, item: int) -> np.int64:
    """A sum over the words, so that a long row is hashed with vectors."""
    total = np.uint64(0)
    for column in range(np.uint64(keys.shape[1])):
        total += np.uint64(_mixed(_mixed(keys[item, column], _mixed(np.int64(column), -1)), 0))
    return np.int64(total)


@jit
def _same(keys: np.ndarray, one: int, other: int) -> bool:
    differences = 0
    for column in range(np.uint64(keys.shape[1])):
        differences |= keys[one, column] ^ keys[other, column]
    return differences == 0


@jit
def _edges(counts: np.ndarray, ends: np.ndarray, flip: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The edges, grouped by the node that they feed: where each group starts; their numbers, sources and targets."""
    nodes, edges = 0, len(ends)
    for size, degree in counts:
        assert 0 <= degree <= edges and 0 <= size < 2**31
        nodes += size
    assert nodes < 2**32 - 2 and edges < 2**32
    pointer, source, target = np.zeros(nodes + 2, _INDEX), np.empty(edges, _INDEX), np.empty(edges, _INDEX)
    first = at = 0
    for size, degree in counts:
        assert degree <= edges - at
        for edge in range(_INDEX(at), _INDEX(at + degree)):
            start, end = (ends[edge, 1], ends[edge, 0]) if flip else (ends[edge, 0], ends[edge, 1])
            assert np.uint64(start) < np.uint64(size) and np.uint64(end) < np.uint64(size)
            source[edge], target[edge] = start + first, end + first
            pointer[_INDEX(end + first + 2)] += 1
        first, at = first + size, at + degree
    assert at == edges
    total = 0
    for node in range(_INDEX(nodes + 2)):
        pointer[node] = total = total + pointer[node]
    number, sources, targets = np.empty(edges, _INDEX), np.empty(edges, _INDEX), np.empty(edges, _INDEX)
    ends_of = pointer[1:]
    for edge in range(_INDEX(edges)):
        place = ends_of[target[edge]]
        ends_of[target[edge]] = place + 1
        number[place], sources[place], targets[place] = edge, source[edge], target[edge]
    return pointer[:-1], number, sources, targets


@jit
def _upwards(nodes: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The grouped edges, each after all that feed its source; none if there is a cycle."""
    rising = falling = True
    for edge in range(_INDEX(len(source))):
        rising &= source[edge] < target[edge]
        falling &= source[edge] > target[edge]
    if rising or falling:  # as nearly all readers number their nodes
        order = np.empty(len(source), _INDEX)
        for edge in range(_INDEX(len(order))):
            order[edge] = edge if rising else len(order) - 1 - edge
        return order
    level = heights(nodes, source.astype(np.int64), target.astype(np.int64))
    return np.empty(0, _INDEX) if level.min() < 0 else group(level[target], level.max() + 1)[1].astype(_INDEX)


@jit
def _twins(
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
    codes, edges, has_edge_keys = np.empty(len(twin), np.int64), _INDEX(len(order)), edge_keys.shape[1] > 0
    for node in range(_INDEX(len(twin))):
        codes[node] = _hash(node_keys, node)
    for edge in range(edges if has_edge_keys else _INDEX(0)):
        codes[target[edge]] = _mixed(codes[target[edge]], _hash(edge_keys, number[edge]))
    for edge in order:
        codes[target[edge]] = _mixed(codes[target[edge]], _mixed(codes[source[edge]], 1))

    table, shift = _table(len(twin))
    for node in range(_INDEX(len(twin))):
        place = np.uint64(_place(codes[node], shift))
        while table[place] >= 0 and codes[_INDEX(table[place])] != codes[node]:
            place = np.uint64((place + _INDEX(1)) & np.uint64(len(table) - 1))
        if table[place] < 0:
            table[place] = node
        twin[node] = table[place]

    same = True
    for node in range(_INDEX(len(twin))):
        same &= pointer[node + _INDEX(1)] - pointer[node] == pointer[twin[node] + _INDEX(1)] - pointer[twin[node]]
        same &= _same(node_keys, node, twin[node])
    for edge in range(edges if same else _INDEX(0)):
        other = _INDEX(edge - pointer[target[edge]] + pointer[twin[target[edge]]])
        same &= twin[source[edge]] == twin[source[other]]
        if has_edge_keys:
            same &= _same(edge_keys, number[edge], number[other])
    return same


@jit
def build(
    counts: np.ndarray,
    ends: np.ndarray,
    mode: int,
    share: bool,
    node_keys: np.ndarray,
    edge_keys: np.ndarray,
    slots: int,
    spare: int,
) -> np.ndarray:
    """A tape with `slots` slots, the structure's arrays and `spare` free entries; empty if there is a cycle.

    With `share`, nodes get one row if their keys, their children's rows and their edges' keys are all equal.
    Loops run over all nodes or all edges: one over a node's few children would mispredict its end at each node.
    """
    pointer, number, source, target = _edges(counts, ends, mode == DOWN)
    nodes, edges = _INDEX(len(pointer) - 1), _INDEX(len(ends))
    level, top = np.zeros(nodes, _INDEX), 0
    order = number if mode == STEP else _upwards(np.int64(nodes), source, target)
    if len(order) < edges:
        return np.empty(0, np.int64)
    for edge in order:
        height = 1 if mode == STEP else level[source[edge]] + 1
        level[target[edge]], top = max(level[target[edge]], height), max(top, height)

    tape = np.empty(2 * slots + 7 * nodes + 5 * edges + 4 + spare, np.int64)
    tape[: 2 * slots] = 0
    tape[0], tape[2 * GIVEN_EDGES + 1] = 2 * slots, edges
    numbers, row_of = _claim(tape, NUMBERS, np.int64(nodes)), _claim(tape, NODE_ROWS, np.int64(nodes))
    twin, firsts = np.empty(nodes, _INDEX), np.empty(nodes + 1, _INDEX)
    share = share and nodes < 2**31 and _twins(pointer, number, source, target, order, node_keys, edge_keys, twin)
    rows = 0
    for node in range(nodes):
        numbers[node] = firsts[np.uint64(rows)] = node
        rows += not share or twin[node] == node

    node_of, starts = _claim(tape, ROW_NODES, rows), _claim(tape, LEVELS, top + 1)
    starts[:] = 0
    for node in firsts[:rows]:
        starts[level[node]] += 1
    leaves, total = starts[0], 0
    for height in range(top + 1):
        starts[height], total = total, total + starts[height]
    for node in firsts[:rows]:
        row_of[node] = row = starts[level[node]]
        node_of[np.uint64(row)], starts[level[node]] = node, row + 1
    for height in range(top + 1):
        starts[height] -= leaves
    for node in range(nodes if share else _INDEX(0)):
        row_of[node] = row_of[twin[node]]
    _alias(tape, LEAF_NODES, ROW_NODES, 0, leaves)
    _alias(tape, BRANCH_NODES, ROW_NODES, leaves, rows - leaves)

    _add_edges(tape, mode, pointer, number, source)
    is_child, roots, found = np.zeros(nodes, np.bool_), _claim(tape, ROOTS, np.int64(nodes)), 0
    for node in target if mode == DOWN else source:
        is_child[node] = True
    for node in range(nodes):
        roots[np.uint64(found)] = node
        found += not is_child[node]
    _alias(tape, ROOTS, ROOTS, 0, found)
    return tape


@jit
def _add_edges(tape: np.ndarray, mode: int, pointer: np.ndarray, number: np.ndarray, source: np.ndarray) -> None:
    """Those that feed the branches, in the branches' order."""
    node_of, row_of = read(tape, BRANCH_NODES), read(tape, NODE_ROWS)
    firsts, degrees = _claim(tape, TARGETS + 1, len(node_of) + 1), _claim(tape, COUNTS, len(node_of))
    firsts[0] = kept = most = np.int64(0)
    for branch in range(_INDEX(len(node_of))):
        degrees[branch] = count = np.int64(pointer[_INDEX(node_of[branch] + 1)] - pointer[_INDEX(node_of[branch])])
        kept, most = kept + count, max(most, count)
        firsts[branch + _INDEX(1)] = kept
    tape[1] = most

    sources, targets = _claim(tape, SOURCES, kept), _claim(tape, TARGETS, kept)
    origins, places = _claim(tape, EDGE_ORIGINS, kept), _claim(tape, SLOTS, kept)
    targets[:] = branch = 0
    for first in firsts[1:-1]:
        targets[np.uint64(first)] = 1
    for at in range(_INDEX(kept)):
        targets[at] = branch = branch + targets[at]
        places[at] = place = at - firsts[np.uint64(branch)]
        edge = _INDEX(pointer[np.uint64(node_of[np.uint64(branch)])] + place)
        origins[at], sources[at] = number[edge], source[edge] if mode == STEP else row_of[source[edge]]
    if mode != DOWN:
        _alias(tape, POSITIONS, SLOTS, 0, kept)
        return
    parent, position = np.empty(len(number), _INDEX), np.empty(len(number), _INDEX)
    for edge in range(_INDEX(len(number))):
        parent[number[edge]] = source[edge]
    taken, positions = np.zeros(len(pointer), _INDEX), _claim(tape, POSITIONS, kept)
    for edge, node in enumerate(parent):
        position[edge] = taken[node]
        taken[node] += 1
    for at, edge in enumerate(origins):
        positions[at] = position[edge]


@jit
def add_outputs(tape: np.ndarray, slot: int) -> int:
    """Ask for the nodes in `slot`. Returns the place of one that is out of range, or -1."""
    _alias(tape, OUTPUT_NODES, slot, 0, tape[2 * slot + 1])
    nodes, row_of = read(tape, OUTPUT_NODES), read(tape, NODE_ROWS)
    rows = _claim(tape, OUTPUT_ROWS, len(nodes))
    for place, node in enumerate(nodes):
        if not 0 <= node < len(row_of):
            return place
        rows[place] = row_of[node]
    return -1


@jit
def add_senders(tape: np.ndarray) -> None:
    node_of, sources, leaves = read(tape, ROW_NODES), read(tape, SOURCES), tape[2 * LEAF_NODES + 1]
    senders = _claim(tape, LEAF_SENDERS, len(node_of))
    for row in range(len(node_of)):
        senders[row] = node_of[sources[0] if len(sources) else row]
    for row in sources:
        senders[row] = node_of[row]
    _alias(tape, BRANCH_SENDERS, LEAF_SENDERS, leaves, len(node_of) - leaves)
    _alias(tape, LEAF_SENDERS, LEAF_SENDERS, 0, leaves)


@jit
def add_array(tape: np.ndarray, slot: int, array: np.ndarray) -> None:
    copy = _claim(tape, slot, len(array))
    for place, entry in enumerate(array):
        copy[place] = entry


@jit
def add_distinct(tape: np.ndarray, slot: int, origin: int, through: int, bound: int) -> int:
    """Link the integers in slot `origin`, read through the map in slot `through` if any, to their distinct values.

    Returns the place in `origin` of one that is not in `range(bound)`, or -1.
    """
    values, places = read(tape, origin), read(tape, through)
    count = len(places) if through else len(values)
    index, found = _claim(tape, slot, count), _claim(tape, slot + 3, min(count, bound))
    table, shift = _table(len(found))
    total = 0
    for item in range(count):
        value = values[places[item] if through else item]
        if not 0 <= value < bound and bound != UNBOUNDED:
            return places[item] if through else item
        place = _place(_mixed(0, value), shift)
        while table[place] >= 0 and found[table[place]] != value:
            place = (place + 1) & len(table) - 1
        if table[place] < 0:
            table[place], found[total] = total, value
            total += 1
        index[item] = table[place]
    _alias(tape, slot + 3, slot + 3, 0, total)
    return -1


@jit
def add_inverses(tape: np.ndarray, links: np.ndarray) -> None:
    """Invert each link, given as its slot and the slot of its destination."""
    for slot, destination in links:
        pointer, members = group(read(tape, slot), tape[2 * destination + 1])
        add_array(tape, slot + 1, pointer)
        add_array(tape, slot + 2, members)
