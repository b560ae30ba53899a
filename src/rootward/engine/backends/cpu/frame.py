"""How a generated function finds its task, the schedule and its buffers."""

from __future__ import annotations

from typing import Any

from rootward.engine import spaces
from rootward.engine.backends.cpu.code import INT, Code, Pointer, Term, Variable
from rootward.engine.backends.cpu.library import BACKWARDS, SHARE, SHARES, START, STEP, STOP, padded
from rootward.engine.backends.cpu.machine import Target
from rootward.engine.passes.storage import Buffer, Place, Storage
from rootward.engine.spaces import BRANCH, ROW, Space

TAPE, SEED, PACKS, FIRST_PHASE, BUFFERS = range(5)  # a call's table of int64s; the address of each buffer follows


def stride(buffer: Buffer) -> int:
    """Our own rows start on cache lines, and never a large power of two apart, where they would evict each other."""
    if buffer.role in ("argument", "result") or buffer.width <= 8:
        return buffer.width
    return padded(buffer.width, 16) + 16 * (padded(buffer.width, 16) % 256 == 0)


class Frame:
    """The function `name(table, task, scratch)`. `blocks` gives the offset in scratch of each block buffer."""

    def __init__(self, module: Any, name: str, target: Target, storage: Storage, blocks: dict[Buffer, int]) -> None:
        self.code, self.target, self.storage, self.blocks = Code(module, name, 3), target, storage, blocks
        table, task, scratch = self.code.arguments
        self.table, self.scratch = table.pointer(INT, True), scratch.pointer()
        self.start, self.stop, self.step, self.share, self.shares, self.backwards = (
            task.pointer(INT)[field] for field in (START, STOP, STEP, SHARE, SHARES, BACKWARDS)
        )
        self.tape, self.seed, self.packs = (
            self.table[TAPE].pointer(INT, True),
            self.table[SEED],
            self.table[PACKS].pointer(),
        )
        self.first_phase = self.table[FIRST_PHASE]
        self.invalid = Variable(self.code.integer(0))  # the function's result: it met an index out of range
        self._entry = self.code.builder.block
        self.code.builder.branch(body := self.code.builder.append_basic_block())
        self.code.builder.position_at_end(body)
        self._loaded: dict[tuple[Pointer, int], Term] = {}

    def _once(self, array: Pointer, index: int) -> Term:
        """Read at the top of the function, outside every loop and branch."""
        if (array, index) not in self._loaded:
            with self.code.builder.goto_block(self._entry):
                self._loaded[array, index] = array[index]
        return self._loaded[array, index]

    def array(self, slot: int) -> Pointer:
        return self.tape + self._once(self.tape, 2 * slot)

    def size(self, space: Space) -> Term:
        return self._once(self.tape, 2 * space.slot + 1)

    def row_in(self, wider: Space, space: Space, row: Term) -> Term:
        return row + self.size(spaces.LEAF) if (wider, space) == (ROW, BRANCH) else row

    def at(self, place: Place, space: Space, row: Any) -> Pointer:
        """The first of a place's columns, in a row of `space`."""
        buffer = place.buffer
        if buffer.role == "block":
            return self.scratch + ((row - self.start) * stride(buffer) + (self.blocks[buffer] + place.column))
        first = self._once(self.table, BUFFERS + buffer.number).pointer()
        return first + (self.row_in(buffer.space, space, row) * stride(buffer) + place.column)
