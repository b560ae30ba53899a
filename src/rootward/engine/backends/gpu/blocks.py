"""Finds work that programs can do without waiting for each other: blocks of a light stage, and parts of a batch."""

from __future__ import annotations

import numpy as np

from rootward.engine.backends.gpu import sizes
from rootward.engine.backends.gpu.sizes import LEVEL_BLOCK
from rootward.engine.passes.stages import Stage, Step
from rootward.engine.schedule import read
from rootward.engine.spaces import BRANCH_NODES, LEAF_NODES, LEVELS, NUMBERS, SOURCES, TARGETS
from rootward.structures.levels import jit

_ROWS_A_WAIT = 500  # the host goes through about so many rows while programs wait for each other once


def weights(stage: Stage) -> int:
    """The floats that its products multiply by, in whole tiles."""
    values = [step.stores[0].value for step in stage.steps if step.operation == "product"]
    if any(value.arguments[2:] or value.attribute.groups > 1 for value in values):
        return 2**31  # they differ from row to row
    return sum(_padded(value.attribute.rows) * _padded(value.attribute.columns) for value in values)


def _padded(length: int) -> int:
    return max(sizes.SIDE, 1 << (length - 1).bit_length()) if length < 64 else (length + 63) & -64


def _widest(step: Step) -> int:
    return step.stores[0].value.arguments[0].width if step.operation.startswith("fold") else step.width


def is_light(stage: Stage) -> bool:
    """Whether one program takes a block through all its steps sooner than all could, with a wait after each."""
    return weights(stage) <= sizes.LIGHT_WEIGHTS and max(map(_widest, stage.steps)) <= sizes.LIGHT_WIDTH


@jit
def worth_trying(tape: np.ndarray, programs: int) -> tuple[int, int]:
    """The rows of the widest level, and into how many parts to try to split the batch; 0 if it could not pay."""
    levels = read(tape, LEVELS)
    widest = waits = 0
    for level in range(len(levels) - 1):
        rows = levels[level + 1] - levels[level]
        widest, waits = max(widest, rows), waits + (rows > LEVEL_BLOCK)
    parts = min(programs, 2 * widest // LEVEL_BLOCK)
    return widest, parts if waits >= 4 and waits * _ROWS_A_WAIT > levels[-1] + parts * len(levels) else 0


@jit
def split(tape: np.ndarray, bounds: np.ndarray) -> bool:
    """Give part `p` the branches `bounds[level, p : p + 2]`, with no edge between parts. Returns whether that pays.

    A part is a range of nodes, and each level lists its nodes in order.
    """
    levels, nodes, leaves = read(tape, LEVELS), read(tape, BRANCH_NODES), tape[2 * LEAF_NODES + 1]
    parts, sources, targets = bounds.shape[1] - 1, read(tape, SOURCES), read(tape, TARGETS)
    reach = np.full(tape[2 * NUMBERS + 1], -1, np.int32)  # the last node that each branch is joined to
    for node in nodes:
        reach[node] = node
    for edge in range(len(sources)):
        if sources[edge] >= leaves:  # leaves are done beforehand
            child, parent = nodes[sources[edge] - leaves], nodes[targets[edge]]
            reach[min(child, parent)] = max(reach[min(child, parent)], child, parent)
    firsts, part, seen, joined = np.full(parts + 1, len(reach)), 0, 0, -1
    for node in range(len(reach)):
        if reach[node] >= 0:
            if node > joined and seen * parts >= part * len(nodes):
                firsts[part], part = node, part + 1
            seen, joined = seen + 1, max(joined, reach[node])

    blocks, together = np.zeros(parts, np.int64), 0.0
    for level in range(len(bounds)):
        row, stop = levels[level], levels[level + 1]
        # A wait is taken to last half as long as a block.
        together += -((row - stop) // (LEVEL_BLOCK * parts)) + 0.5 * (stop - row > LEVEL_BLOCK)
        bounds[level, 0] = row
        for part in range(parts):
            while row < stop and nodes[row] < firsts[part + 1]:
                row += 1
            bounds[level, part + 1] = row
            blocks[part] -= (bounds[level, part] - row) // LEVEL_BLOCK
    return blocks.max() < together
