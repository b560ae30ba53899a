"""Writes the tape (see `spaces.py`): levels, shared subtrees, distinct integers and inverse links.

All of it is serial, so it is safe in a forked `DataLoader` worker. Every index that a kernel will follow is checked
here, on every call.
"""

import numpy as np

from rootward.engine.sharing import INDEX, find_twins, hash_table, mixed, place_of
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
def _edges(counts: np.ndarray, ends: np.ndarray, flip: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The edges, grouped by the node that they feed: where each group starts; their numbers, sources and targets."""
    nodes, edges = 0, len(ends)
    for size, degree in counts:
        assert 0 <= degree <= edges and 0 <= size < 2**31
        nodes += size
    assert nodes < 2**32 - 2 and edges < 2**32
    pointer, source, target = np.zeros(nodes + 2, INDEX), np.empty(edges, INDEX), np.empty(edges, INDEX)
    first = at = 0
    for size, degree in counts:
        assert degree <= edges - at
        for edge in range(INDEX(at), INDEX(at + degree)):
            start, end = (ends[edge, 1], ends[edge, 0]) if flip else (ends[edge, 0], ends[edge, 1])
            assert np.uint64(start) < np.uint64(size) and np.uint64(end) < np.uint64(size)
            source[edge], target[edge] = start + first, end + first
            pointer[INDEX(end + first + 2)] += 1
        first, at = first + size, at + degree
    assert at == edges
    total = 0
    for node in range(INDEX(nodes + 2)):
        pointer[node] = total = total + pointer[node]
    number, sources, targets = np.empty(edges, INDEX), np.empty(edges, INDEX), np.empty(edges, INDEX)
    ends_of = pointer[1:]
    for edge in range(INDEX(edges)):
        place = ends_of[target[edge]]
        ends_of[target[edge]] = place + 1
        number[place], sources[place], targets[place] = edge, source[edge], target[edge]
    return pointer[:-1], number, sources, targets


@jit
def _upwards(nodes: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The grouped edges, each after all that feed its source; none if there is a cycle."""
    rising = falling = True
    for edge in range(INDEX(len(source))):
        rising &= source[edge] < target[edge]
        falling &= source[edge] > target[edge]
    if rising or falling:  # as nearly all readers number their nodes
        order = np.empty(len(source), INDEX)
        for edge in range(INDEX(len(order))):
            order[edge] = edge if rising else len(order) - 1 - edge
        return order
    level = heights(nodes, source.astype(np.int64), target.astype(np.int64))
    return np.empty(0, INDEX) if level.min() < 0 else group(level[target], level.max() + 1)[1].astype(INDEX)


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
    nodes, edges = INDEX(len(pointer) - 1), INDEX(len(ends))
    level, top = np.zeros(nodes, INDEX), 0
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
    twin, firsts = np.empty(nodes, INDEX), np.empty(nodes + 1, INDEX)
    share = share and nodes < 2**31 and find_twins(pointer, number, source, target, order, node_keys, edge_keys, twin)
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
    for node in range(nodes if share else INDEX(0)):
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
    for branch in range(INDEX(len(node_of))):
        degrees[branch] = count = np.int64(pointer[INDEX(node_of[branch] + 1)] - pointer[INDEX(node_of[branch])])
        kept, most = kept + count, max(most, count)
        firsts[branch + INDEX(1)] = kept
    tape[1] = most

    sources, targets = _claim(tape, SOURCES, kept), _claim(tape, TARGETS, kept)
    origins, places = _claim(tape, EDGE_ORIGINS, kept), _claim(tape, SLOTS, kept)
    targets[:] = branch = 0
    for first in firsts[1:-1]:
        targets[np.uint64(first)] = 1
    for at in range(INDEX(kept)):
        targets[at] = branch = branch + targets[at]
        places[at] = place = at - firsts[np.uint64(branch)]
        edge = INDEX(pointer[np.uint64(node_of[np.uint64(branch)])] + place)
        origins[at], sources[at] = number[edge], source[edge] if mode == STEP else row_of[source[edge]]
    if mode != DOWN:
        _alias(tape, POSITIONS, SLOTS, 0, kept)
        return
    parent, position = np.empty(len(number), INDEX), np.empty(len(number), INDEX)
    for edge in range(INDEX(len(number))):
        parent[number[edge]] = source[edge]
    taken, positions = np.zeros(len(pointer), INDEX), _claim(tape, POSITIONS, kept)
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
    table, shift = hash_table(len(found))
    total = 0
    for item in range(count):
        value = values[places[item] if through else item]
        if not 0 <= value < bound and bound != UNBOUNDED:
            return places[item] if through else item
        place = place_of(mixed(0, value), shift)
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
