"""Writes the tape (see `spaces.py`): levels, shared subtrees, distinct integers and inverse links.

All of it is serial, so it is safe in a forked `DataLoader` worker. Every index that a kernel will follow is checked
here, on every call.
"""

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
    return np.int64(np.uint64(code ^ code >> 29 ^ word) * _MIX)


@jit
def _place(code: int, shift: int) -> np.int64:
    return np.int64(np.uint64(code) >> np.uint64(shift))


@jit
def _hash(keys: np.ndarray, item: int, code: int) -> int:
    for column in range(keys.shape[1]):
        code = _mixed(code, keys[item, column])
    return code


@jit
def _differ(keys: np.ndarray, one: int, other: int) -> bool:
    for column in range(keys.shape[1]):  # noqa: SIM110
        if keys[one, column] != keys[other, column]:
            return True
    return False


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
    """
    nodes, edges = 0, len(ends)
    source, target = np.empty(edges, np.int64), np.empty(edges, np.int64)
    at, flip = 0, int(mode == DOWN)
    for size, degree in counts:
        assert 0 <= degree <= edges - at and size >= 0
        for edge in range(at, at + degree):
            assert 0 <= ends[edge, 0] < size and 0 <= ends[edge, 1] < size
            source[edge], target[edge] = ends[edge, flip] + nodes, ends[edge, 1 - flip] + nodes
        nodes, at = nodes + size, at + degree
    assert at == edges
    pointer, incoming = group(target, nodes)

    level = np.minimum(pointer[1:] - pointer[:-1], 1) if mode == STEP else heights(nodes, source, target)
    top = 0
    for height in level:
        if height < 0:
            return np.empty(0, np.int64)
        top = max(top, height)

    tape = np.empty(2 * slots + 7 * nodes + 5 * edges + 4 + spare, np.int64)
    tape[: 2 * slots] = 0
    tape[0], tape[2 * GIVEN_EDGES + 1] = 2 * slots, edges
    numbers, row_of = _claim(tape, NUMBERS, nodes), _claim(tape, NODE_ROWS, nodes)
    node_of, starts = _claim(tape, ROW_NODES, nodes), _claim(tape, LEVELS, top + 1)
    table, shift = _table(nodes if share else 0)
    bounds, order = group(level, top + 1)
    rows = leaves = kept = 0
    for height in range(top + 1):
        for node in order[bounds[height] : bounds[height + 1]]:
            numbers[node], row = node, -1
            first, count = pointer[node], pointer[node + 1] - pointer[node]
            if share:
                code = _hash(node_keys, node, 1)
                for k in range(first, first + count):
                    code = _hash(edge_keys, incoming[k], _mixed(code, row_of[source[incoming[k]]] + 1))
                place = _place(code, shift)
                while row < 0 and table[place] >= 0:
                    twin = node_of[table[place]]
                    same = pointer[twin + 1] - pointer[twin] == count and not _differ(node_keys, node, twin)
                    for k in range(count if same else 0):
                        mine, theirs = incoming[first + k], incoming[pointer[twin] + k]
                        same &= row_of[source[mine]] == row_of[source[theirs]] and not _differ(edge_keys, mine, theirs)
                    row, place = table[place] if same else -1, (place + 1) & len(table) - 1
                if row < 0:
                    table[place] = rows
            if row < 0:
                row, node_of[rows] = rows, node
                rows, kept = rows + 1, kept + count
            row_of[node] = row
        leaves = rows if height == 0 else leaves
        starts[height] = rows - leaves
    _alias(tape, ROW_NODES, ROW_NODES, 0, rows)
    _alias(tape, LEAF_NODES, ROW_NODES, 0, leaves)
    _alias(tape, BRANCH_NODES, ROW_NODES, leaves, rows - leaves)

    child, parent = (target, source) if flip else (source, target)
    position, taken = np.empty(edges, np.int64), np.zeros(nodes, np.int64)
    for edge in range(edges):
        position[edge] = taken[parent[edge]]
        taken[parent[edge]] += 1
    for node in child:
        taken[node] = -1
    roots, found = _claim(tape, ROOTS, nodes), 0
    for node in range(nodes):
        roots[found] = node
        found += taken[node] >= 0
    _alias(tape, ROOTS, ROOTS, 0, found)

    sources, targets = _claim(tape, SOURCES, kept), _claim(tape, TARGETS, kept)
    origins, positions, places = (
        _claim(tape, EDGE_ORIGINS, kept),
        _claim(tape, POSITIONS, kept),
        _claim(tape, SLOTS, kept),
    )
    firsts, degrees = _claim(tape, TARGETS + 1, rows - leaves + 1), _claim(tape, COUNTS, rows - leaves)
    at = firsts[0] = 0
    for branch in range(rows - leaves):
        node = node_of[leaves + branch]
        degrees[branch] = count = pointer[node + 1] - pointer[node]
        for k in range(count):
            origins[at] = edge = incoming[pointer[node] + k]
            sources[at] = source[edge] if mode == STEP else row_of[source[edge]]
            targets[at], positions[at], places[at] = branch, position[edge], k
            at += 1
        firsts[branch + 1], tape[1] = at, max(tape[1], count)
    return tape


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
