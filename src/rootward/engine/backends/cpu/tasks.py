"""Cuts a kernel's rows into tasks for this batch, and runs them. Compiled with Numba: it runs on every call.

A *claim* is a run of tasks that one thread takes at once. Wide levels become several claims, and narrow ones are
strung into one, so threads wait for each other only where there was work to share.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from rootward.engine.backends.cpu import frame, library
from rootward.engine.backends.cpu.library import (
    BACKWARDS,
    CLAIMS,
    FIRSTS,
    INVALID,
    JOB_SIZE,
    MEMBER,
    NEEDS,
    PIECE,
    PIECES,
    SCRATCH,
    SCRATCH_SIZE,
    TABLE,
    TAKEN,
    TASK_SIZE,
    TASKS,
    TEAM,
    YIELD,
)
from rootward.engine.schedule import read
from rootward.engine.spaces import LEVELS
from rootward.structures.levels import jit

_TAPE, _SEED, _PACKS, _FIRST_PHASE, _BUFFERS = frame.TAPE, frame.SEED, frame.PACKS, frame.FIRST_PHASE, frame.BUFFERS
_FIELDS = library.FUNCTION, library.START, library.STOP, library.STEP, library.SHARE, library.SHARES

# In cycles.
_WORTH_THREADS = 200_000
_WORTH_SHARING = 16_000
_TASK = 400_000

# The columns of `functions`, and what `call` holds before the addresses of the tensors.
ADDRESS, PHASE, SLOT, ROWS, BLOCK, GRAIN, STEPS, DIRECTION = range(8)
WORK, PARALLEL, THREAD_NUMBER, SCHED_YIELD, THREADS, SEED = range(6)
FIRST_PHASE, PACKS, SCRATCH_FLOATS, MEMORY, FORWARD_MEMORY, TENSORS = range(6, 12)


@numba.extending.intrinsic
def _invoke(_: Any, address: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = arguments[0].type
        function = builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), [word] * 4).as_pointer())
        builder.call(function, [*arguments[1:], word(0)])

    return numba.void(*[numba.int64] * 4), emit


@jit
def _floats(tape: np.ndarray, slot: int, stride: int) -> int:
    return (tape[2 * slot + 1] * stride + 15) // 16 * 16


@jit
def measure(tape: np.ndarray, buffers: np.ndarray) -> int:
    """The floats that a kernel's own buffers need. A row of `buffers` is number, slot, stride, and 1 if inherited."""
    total = 0
    for _, slot, stride, inherited in buffers:
        total += 0 if inherited else _floats(tape, slot, stride)
    return total


@jit
def _cut(tape: np.ndarray, functions: np.ndarray, cycles: np.ndarray, first_phase: int, threads: int) -> Any:
    """The tasks, and the first task of each claim."""
    levels, room = read(tape, LEVELS), 1
    for function in functions:
        rows = function[ROWS] + (tape[2 * function[SLOT] + 1] if function[SLOT] else 0)
        room += (
            rows // min(function[GRAIN], function[BLOCK])
            + (len(levels) if function[DIRECTION] else 1) * (2 + function[STEPS]) * threads
        )
    tasks, firsts = np.empty((room, TASK_SIZE), np.int64), np.empty(room, np.int64)
    count = claims = needs = 0
    phase, open_claim = first_phase, False  # open: the last claim waits for all before it, so any task may join it
    for number, function in enumerate(functions):
        rows = function[ROWS] + (tape[2 * function[SLOT] + 1] if function[SLOT] else 0)
        if rows == 0 or function[PHASE] < first_phase:
            continue
        direction = function[DIRECTION]
        for turn in range(len(levels) - 1 if direction else 1):
            level = turn if direction > 0 else len(levels) - 2 - turn
            start, size = (levels[level], levels[level + 1] - levels[level]) if direction else (0, rows)
            work = int(cycles[number] * size / rows)
            shared = threads > 1 and work >= _WORTH_SHARING
            if function[PHASE] != phase or turn > 0:
                phase, needs = function[PHASE], claims
            pieces = (size + function[BLOCK] - 1) // function[BLOCK]
            by_steps = shared and function[STEPS] > 0 and pieces == 1 and size < function[GRAIN] * threads
            if by_steps:
                pieces = threads
            elif shared:
                pieces = max(pieces, min(size // function[GRAIN], work // _TASK))
                pieces = min((pieces + threads - 1) // threads * threads, size)
            for step in range(function[STEPS] if by_steps else 1):
                needs = claims if by_steps else needs
                for piece in range(pieces):
                    if shared or not open_claim:
                        firsts[claims], open_claim = count, not shared and needs == claims
                        claims += 1
                    task = tasks[count]
                    low, high = start + size * piece // pieces, start + size * (piece + 1) // pieces
                    fields = (
                        (function[ADDRESS], start, start + size, step, piece, pieces)
                        if by_steps
                        else (function[ADDRESS], low, high, -1, 0, 1)
                    )
                    for place in range(len(fields)):
                        task[_FIELDS[place]] = fields[place]
                    task[BACKWARDS], task[NEEDS], task[TAKEN] = turn % 2, needs, 0
                    task[PIECE], task[PIECES] = piece, pieces if shared else 1
                    count += 1
    firsts[claims] = count
    return tasks, firsts[: claims + 1]


@jit
def launch(
    tape: np.ndarray,
    call: np.ndarray,
    numbers: np.ndarray,
    buffers: np.ndarray,
    functions: np.ndarray,
    costs: np.ndarray,
) -> float:
    """Lay out memory, cut the tasks and run them. A row of `costs` is a function, a slot or 0, and cycles.

    Returns the estimated cycles if they are worth threads, 0 if not, and -1 if an index was out of range.
    """
    table = np.empty(_BUFFERS + numbers[-1], np.int64)
    table[_TAPE], table[_SEED], table[_PACKS] = tape.ctypes.data, call[SEED], call[PACKS]
    table[_FIRST_PHASE] = call[FIRST_PHASE]
    for place, number in enumerate(numbers[:-1]):
        table[_BUFFERS + number] = call[TENSORS + place]
    for number, slot, stride, inherited in buffers:
        table[_BUFFERS + number] = call[MEMORY + inherited]
        call[MEMORY + inherited] += 4 * _floats(tape, slot, stride)

    cycles = np.zeros(len(functions))
    for number, slot, each in costs:
        if functions[number, PHASE] >= call[FIRST_PHASE]:
            cycles[number] += each * (tape[2 * slot + 1] if slot else 1)
    total = cycles.sum() if cycles.sum() >= _WORTH_THREADS else 0.0
    threads = call[THREADS] if total else 1
    tasks, firsts = _cut(tape, functions, cycles, call[FIRST_PHASE], threads)

    job = np.zeros(JOB_SIZE, np.int64)
    job[CLAIMS], job[FIRSTS], job[TASKS], job[TABLE] = (
        len(firsts) - 1,
        firsts.ctypes.data,
        tasks.ctypes.data,
        table.ctypes.data,
    )
    job[SCRATCH], job[SCRATCH_SIZE], job[YIELD] = call[MEMORY], 4 * call[SCRATCH_FLOATS], call[SCHED_YIELD]
    job[MEMBER], job[TEAM] = call[THREAD_NUMBER], threads
    if threads > 1 and len(firsts) > 2:
        _invoke(call[PARALLEL], call[WORK], np.int64(job.ctypes.data), threads)
    else:
        _invoke(call[WORK], np.int64(job.ctypes.data), 0, 0)
    call[0] = tasks[0, 0] ^ firsts[0] ^ table[0]  # Numba frees an array after its last use
    return -1.0 if job[INVALID] else total
