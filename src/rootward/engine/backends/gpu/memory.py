"""Lays out the one allocation of a call: a header, the parts, the tape as kernels read it, and the buffers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rootward.engine import spaces
from rootward.engine.backends.gpu.blocks import is_light, split, worth_trying
from rootward.engine.backends.gpu.sizes import LEVEL_BLOCK
from rootward.engine.passes.stages import Plan, reads
from rootward.engine.passes.storage import Buffer
from rootward.engine.spaces import LEVELS, Link, Space
from rootward.structures.levels import jit

Key = tuple[str, int]  # the kind and number of a kernel's parameter

PIECE = 256  # the rows that are worth another piece of an outer product
PARTS, BOUNDS = 1, 32  # the words with their number and their bounds; word 0 is the barrier's counter
_ALIGNED = 32  # words
_ALWAYS = range(-1, 2**20)
# A region holds an array of the tape, as it is or as floats; the rows of a space, or of one level; or `Pieces`.
_INTEGERS, _NUMBERS, _ROWS, _LEVEL, _PIECES = range(5)


class Pieces(NamedTuple):
    """Partial sums over `space`, of `floats` each. There are at `most` so many; the first `elsewhere` take no room."""

    space: Space
    most: int
    elsewhere: int
    floats: int


def stride(buffer: Buffer) -> int:
    """Our own rows start on 16 bytes, for vector loads."""
    is_packed = buffer.role in ("argument", "result") or buffer.width < 3
    return buffer.width if is_packed else (buffer.width + 3) & -4


class Memory:
    """Regions of 4-byte words, one for each of `keys`. Buffers that no phase uses together may overlap."""

    def __init__(self, plan: Plan, programs: int, sums: Sequence[Pieces] = ()) -> None:
        self._programs = programs * any(stage.recursive and is_light(stage) for stage in plan.stages)
        regions: dict[Key, tuple[range, tuple[int, ...]]] = {}
        for kind, slot in () if plan.backward else sorted(set(_arrays(plan))):
            regions[kind, slot] = _ALWAYS, (_INTEGERS if kind == "array" else _NUMBERS, slot, 1, 0, 0)
        phases, last = _phases(plan)
        by_level = {
            x.place.buffer for stage in plan.stages if stage.recursive for step in stage.steps for x in step.stores
        }
        for buffer in sorted(phases, key=lambda buffer: (-len(phases[buffer]), buffer.number)):
            rule = _LEVEL if buffer.role == "block" and buffer in by_level else _ROWS
            regions["buffer", buffer.number] = phases[buffer], (rule, buffer.space.slot, stride(buffer), 0, 0)
        for number, each in enumerate(sums):
            row = _PIECES, each.space.slot, each.floats, each.most, each.elsewhere
            regions["sums", number] = range(last, last + 1), row
        self.keys, rows = list(regions), [(*row, life.start, life.stop) for life, row in regions.values()]
        self._table = np.array(rows, np.int64).reshape(-1, 7)

    def starts(self, tape: np.ndarray) -> tuple[np.ndarray, int, int]:
        """The word at which each region starts, the words that come from the host, and the words in all."""
        return _starts(tape, self._table, self._programs)

    def fill(self, words: np.ndarray, tape: np.ndarray, starts: np.ndarray) -> None:
        _fill(words, tape, self._table, starts, self._programs)


def _arrays(plan: Plan) -> Iterator[Key]:
    """All that the plan or its gradient may read. An inverse link that neither needs is empty."""
    yield from (("array", slot) for slot in (LEVELS, spaces.TARGETS, spaces.TARGETS + 1))
    for value in plan.storage.values:
        if isinstance(link := value.attribute, Link):
            yield from (("array", slot) for slot in (link.slot, link.pointer, link.members))
        elif value.operation in ("index", "pick"):
            yield "numbers", value.attribute if value.operation == "index" else spaces.SLOTS


def _phases(plan: Plan) -> tuple[dict[Buffer, range], int]:
    """Those in which each of the plan's own buffers is in use, and the one in which outer products are."""
    storage, seen = plan.storage, defaultdict(list)
    for stage in plan.stages:
        for store in [store for step in stage.steps for store in step.stores]:
            for place in [store.place, *(storage.places[x] for x, _ in reads(storage, store.value, store.home))]:
                seen[place.buffer].append(stage.phase)
    last = 1 + max((stage.phase for stage in plan.stages), default=0)
    for outer in [outer for group in plan.outers.values() for outer in group]:
        for value, _ in reads(storage, outer, True):
            seen[storage.places[value].buffer].append(last)
    own = [x for x in storage.buffers[plan.inherited :] if x in seen and x.role in ("work", "block")]
    return {x: range(min(seen[x]), 1 + (last if x in plan.kept else max(seen[x]))) for x in own}, last


@jit
def _aligned(words: int) -> int:
    return (words + _ALIGNED - 1) & -_ALIGNED


@jit
def _starts(tape: np.ndarray, table: np.ndarray, programs: int) -> tuple[np.ndarray, int, int]:
    widest, parts = worth_trying(tape, programs)
    starts, stops = np.empty(len(table), np.int64), np.empty(len(table), np.int64)
    copied = total = first = BOUNDS + _aligned((parts + 1) * tape[2 * LEVELS + 1] if parts else 0)
    for number, (rule, slot, words, most, elsewhere, born, dead) in enumerate(table):
        rows = max(widest, parts * LEVEL_BLOCK) if rule == _LEVEL else tape[2 * slot + 1]
        if rule == _PIECES:
            rows = min(rows // PIECE + 1, most) - elsewhere
        start = first
        for other in range(number):
            if table[other, 5] < dead and born < table[other, 6]:
                start = max(start, stops[other])
        starts[number], stops[number] = start, start + _aligned(rows * words)
        total = max(total, stops[number])
        copied = total if rule <= _NUMBERS else copied
    return starts, copied, total


@jit
def _fill(words: np.ndarray, tape: np.ndarray, table: np.ndarray, starts: np.ndarray, programs: int) -> None:
    words[0] = words[PARTS] = 0
    levels, parts = tape[2 * LEVELS + 1] - 1, worth_trying(tape, programs)[1]
    if parts and split(tape, words[BOUNDS : BOUNDS + levels * (parts + 1)].reshape(levels, parts + 1)):
        words[PARTS] = parts
    for number in range(len(table)):
        rule, slot = table[number, 0], table[number, 1]
        array = tape[tape[2 * slot] : tape[2 * slot] + tape[2 * slot + 1]]
        if rule == _INTEGERS:
            integers = words[starts[number] :]
            for place in range(len(array)):
                integers[place] = array[place]
        elif rule == _NUMBERS:
            numbers = words[starts[number] :].view(np.float32)
            for place in range(len(array)):
                numbers[place] = array[place]
