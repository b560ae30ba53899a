"""The machine code that all cells share: matrix products, and the loop in which threads take tasks.

BLAS packs its weights on every call, which is most of its cost when a level has few rows. Here they are packed once
per fold, into *panels* as wide as a register tile: `packed[kind, panel, depth, column]`. For a few rows, a
weight that needs no transposing is read in place instead. The sums are the same either way.

Products find their rows through an int64 record, whose fields are those of `Operands`.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir

from rootward.engine.backends.cpu.code import FLOAT, INT, WORD, Code, Pointer, Term, Variable
from rootward.engine.backends.cpu.machine import Loaded, Target, cached

# A job, in int64s. The two counters have cache lines to themselves. `MEMBER` gives a thread's number in its `TEAM`.
NEXT, DONE = 8, 24
THREADS, CLAIMS, FIRSTS, TASKS, TABLE, SCRATCH, SCRATCH_SIZE, YIELD, MEMBER, TEAM, INVALID, JOB_SIZE = range(40, 52)
# A task. It may start when `NEEDS` claims are done. `SHARES` threads split the one step `STEP`, or it is -1 for all.
# It is number `PIECE` of `PIECES` tasks in a row that may be taken in any order.
FUNCTION, START, STOP, STEP, SHARE, SHARES, BACKWARDS, NEEDS, PIECE, PIECES, TAKEN, TASK_SIZE = range(12)

_LIST = 192  # rows multiplied by one panel before the next
_CHUNK = 96  # rows summed in registers by an outer product
_BAND = 192  # rows of a gradient that share one packed chunk
LINE = 16  # floats in a cache line
_SPINS = 256  # before a waiting thread offers its core
_FLUSH_DENORMALS = 0x8040  # vanishing gradients would otherwise be a hundred times slower on some processors


class Operands(NamedTuple):
    """Two arrays of `rows` rows, each of `groups` vectors. `kinds` points to a float for each row, or is 0."""

    a: Any
    a_stride: Any
    a_width: Any
    b: Any
    b_stride: Any
    b_width: Any
    rows: Any
    groups: Any
    kinds: Any
    kinds_stride: Any


def padded(size: Any, multiple: int) -> Any:
    return (size + (multiple - 1)) // multiple * multiple


def _operands(record: Term) -> Operands:
    return Operands(*(record.pointer(INT)[field] for field in range(len(Operands._fields))))


class _Writer:
    def __init__(self, target: Target) -> None:
        self.module, self.target = ir.Module(), target
        self.lanes, self.panel, (self.rows, self.vectors) = target.lanes, target.panel, target.tile
        self.tile, self.collect = self._tile(), self._collect()
        self._pack(), self._product(), self._outer(), self._work()

    def _copy(self, code: Code, to: Pointer, origin: Pointer, count: Term) -> None:
        """One row of a panel, of which `count` floats exist."""
        for full in code.either(count.test(">=", self.panel)):
            to.store(origin.load(self.panel, None if full else count))

    def _tile(self) -> Any:
        """c[r][column : column + count] (+)= sum over k of a[r][k * step] * b[k * b_step], for lists of addresses.

        On the way it prefetches `ahead[k * ahead_step]`, a line of what later tiles need. The last vector starts
        `overlap` columns early, so that it can end where a row of b does.
        """
        code, lanes = Code(self.module, "tile", 13), self.lanes
        a_list, step, c_list, column, b, b_step, overlap, depth, rows, count, adds, ahead, ahead_step = code.arguments
        for case in code.cases((rows - 1) * self.vectors + (count - 1) // lanes, self.rows * self.vectors):
            height, width = (number + 1 for number in divmod(case, self.vectors))
            a = [a_list.pointer(INT)[r].pointer() for r in range(height)]
            starts = [*range(0, (width - 1) * lanes, lanes), (width - 1) * lanes - overlap]
            totals = [[Variable(code.floats(0, lanes)) for _ in range(width)] for _ in a]
            for k in code.loop(0, depth):
                (ahead.pointer() + k * ahead_step).prefetch()
                weights = [(b.pointer() + k * b_step + start).load(lanes) for start in starts]
                for row, sums in zip(a, totals, strict=True):
                    x = row[k * step].spread(lanes)
                    for weight, total in zip(weights, sums, strict=True):
                        total.set(x.times_plus(weight, total.get()))
            c = [c_list.pointer(INT)[r].pointer() + column for r in range(height)]
            counts = [None] * (width - 1) + [count - starts[-1]]
            places = [(c[r] + starts[j], totals[r][j], counts[j]) for r in range(height) for j in range(width)]
            with code.when(adds.test("!=", 0)):
                for place, total, valid in places:
                    total.set(total.get() + place.load(lanes, valid))
            for place, total, valid in places:
                place.store(total.get(), valid)
        return code.finish()

    def _collect(self) -> Any:
        """Lists the addresses of up to `limit` vectors of one kind, from `cursor` on, and returns their number."""
        code = Code(self.module, "collect", 6)
        record, kind, cursor_address, a_list, b_list, limit = code.arguments
        given, cursor = _operands(record), cursor_address.pointer(INT)
        row, group, count = Variable(cursor[0]), Variable(cursor[1]), Variable(code.integer(0))
        wanted = kind.cast("sitofp", FLOAT)

        def is_other() -> Term:
            found = given.kinds.pointer()[row.get().at_most(given.rows - 1) * given.kinds_stride]
            return row.get().test("<", given.rows) & (found.test("==", wanted) ^ 1)

        def more() -> Term:
            with code.when(given.kinds.test("!=", 0) & given.rows.test(">", 0)), code.repeat(is_other):
                row.set(row.get() + 1)
            return row.get().test("<", given.rows) & count.get().test("<", limit)

        with code.repeat(more):
            for to, (first, stride, width) in (a_list, given[:3]), (b_list, given[3:6]):
                to.pointer(INT)[count.get()] = first + (row.get() * stride + group.get() * width) * 4
            count.set(count.get() + 1)
            stays = (group.get() + 1).test("<", given.groups)
            row.set(stays.choose(row.get(), row.get() + 1))
            group.set(stays.choose(group.get() + 1, 0))
        cursor[0], cursor[1] = row.get(), group.get()
        return code.finish(count.get())

    def _lists(self, code: Code, record: Term, kind: Term, limit: int) -> Any:
        """Loops over the vectors of one kind, `limit` at a time."""
        cursor, a_list, b_list = code.array(INT, 2), code.array(INT, limit), code.array(INT, limit)
        cursor[0] = cursor[1] = 0
        count = Variable(code.integer(0))

        def more() -> Term:
            count.set(code.invoke(self.collect, record, kind, cursor, a_list, b_list, limit))
            return count.get().test(">", 0)

        with code.repeat(more):
            yield a_list, b_list, count.get()

    def _pack(self) -> Any:
        """One panel, from `count` columns of a matrix, or from as many rows if it is transposed."""
        code, lanes = Code(self.module, "pack", 6), self.lanes
        to, origin, stride, depth, count, transposed = code.arguments
        for turns in code.either(transposed.test("!=", 0)):
            if not turns:
                for k in code.loop(0, depth):
                    self._copy(code, to.pointer() + k * self.panel, origin.pointer() + k * stride, count)
                continue
            for j in code.loop(0, count, lanes):
                rows = [origin.pointer() + (j + i).at_most(count - 1) * stride for i in range(lanes)]
                for k in code.loop(0, depth, lanes):
                    square = [(row + k).load(lanes, depth - k) for row in rows]
                    for _ in range(lanes.bit_length() - 1):  # so many perfect shuffles transpose it
                        square = [
                            square[i // 2].shuffled(
                                [i % 2 * lanes // 2 + lane // 2 + lane % 2 * lanes for lane in range(lanes)],
                                square[i // 2 + lanes // 2],
                            )
                            for i in range(lanes)
                        ]
                    for i, vector in enumerate(square):
                        (to.pointer() + (k + i) * self.panel + j).store(vector)
        return code.finish()

    def _product(self) -> Any:
        """b = a @ packed[kind], in one of `shares` ranges of panels. Returns whether a kind is out of range.

        With a `stride`, the weights are not packed: they are rows that far apart, and kinds `size` apart.
        Levels take the panels `backwards` in turn, so that each starts with those still in the cache.
        """
        code = Code(self.module, "product", 8)
        record, packed, stride, size, kinds, share, shares, backwards = code.arguments
        given = _operands(record)
        panels, panel_size = (
            padded(given.b_width, self.panel) // self.panel,
            padded(given.a_width, self.lanes) * self.panel,
        )
        in_place = stride.test("!=", 0)
        kind_size, step = in_place.choose(size, panels * panel_size), in_place.choose(stride, self.panel)
        panel_size = in_place.choose(self.panel, panel_size)
        first, last, invalid = (Variable(code.integer(0)) for _ in range(3))
        with code.when(given.kinds.test("!=", 0)):
            first.set(kinds)
            for row in code.loop(0, given.rows):
                found = given.kinds.pointer()[row * given.kinds_stride]
                for valid in code.either(found.test(">=", 0) & found.test("<", kinds.cast("sitofp", FLOAT))):
                    if valid:
                        first.set(first.get().at_most(found.cast("fptosi", INT)))
                        last.set(last.get().at_least(found.cast("fptosi", INT)))
                    else:
                        invalid.set(1)
        low, high = Variable(code.integer(0)), Variable(panels)
        with code.when(shares.test(">", 1)):
            low.set(panels * share // shares)
            high.set(panels * (share + 1) // shares)
        for kind in code.loop(first.get(), last.get() + 1):
            for a_list, b_list, count in self._lists(code, record, kind, _LIST):
                for turn in code.loop(0, high.get() - low.get()):
                    panel = backwards.test("!=", 0).choose(high.get() - 1 - turn, low.get() + turn)
                    weights, column = packed.pointer() + (kind * kind_size + panel * panel_size), panel * self.panel
                    following = weights + backwards.test("!=", 0).choose(0 - panel_size, panel_size)
                    columns = (given.b_width - column).at_most(self.panel)
                    b = weights, step, in_place.choose(padded(columns, self.lanes) - columns, 0)
                    for row in code.loop(0, count, self.rows):
                        line = (count - 1 - row) // self.rows * LINE  # the last tiles fetch the next panel
                        ahead = line.test("<", self.panel).choose((following + line).address, weights.address)
                        sizes = given.a_width, (count - row).at_most(self.rows), columns
                        code.invoke(self.tile, a_list + row, 1, b_list + row, column, *b, *sizes, 0, ahead, step)
        return code.finish(invalid.get())

    def _outer(self) -> Any:
        """out[start:stop] += a[:, start:stop].T @ b, over the rows of one kind."""
        code = Code(self.module, "outer", 6)
        record, kind, out, stride, start, stop = code.arguments
        given, band = _operands(record), _BAND + 16  # the padding spreads rows over the cache's sets
        a_pack, b_pack = code.array(FLOAT, _CHUNK * band), code.array(FLOAT, _CHUNK * self.panel)
        a_rows, c_rows = code.array(INT, _BAND), code.array(INT, _BAND)
        for top in code.loop(start, stop, _BAND):
            height = (stop - top).at_most(_BAND)
            for row in code.loop(0, height):
                a_rows[row], c_rows[row] = (a_pack + row).address, (out.pointer() + (top + row) * stride).address
            for a_list, b_list, count in self._lists(code, record, kind, _CHUNK):
                for k in code.loop(0, count):
                    for j in code.loop(0, height, self.panel):
                        self._copy(code, a_pack + k * band + j, a_list[k].pointer() + top + j, height - j)
                # Each tile fetches one more line of each row of the next chunk: those of a, then those of b.
                fetched, of_a = Variable(code.integer(0)), height + LINE
                for column in code.loop(0, given.b_width, self.panel):
                    columns = (given.b_width - column).at_most(self.panel)
                    for k in code.loop(0, count):
                        self._copy(code, b_pack + k * self.panel, b_list[k].pointer() + column, columns)
                    for row in code.loop(0, height, self.rows):
                        is_a = fetched.get().test("<", of_a)
                        step = is_a.choose(given.a_stride, given.b_stride)
                        line = is_a.choose(top + fetched.get(), (fetched.get() - of_a).at_most(given.b_width - 1))
                        ahead = is_a.choose(a_list[0], b_list[0]).pointer() + (count * step + line)
                        fetched.set(fetched.get() + LINE)
                        sizes = count, (height - row).at_most(self.rows), columns
                        b = b_pack, self.panel, 0
                        code.invoke(self.tile, a_rows + row, band, c_rows + row, column, *b, *sizes, 1, ahead, step)
        return code.finish()

    def _work(self) -> Any:
        """Claims runs of tasks, in order, until none is left. Which thread runs one never changes a result."""
        code = Code(self.module, "work", 1)
        job, builder = code.arguments[0].pointer(INT), code.builder

        def count(counter: Pointer, ordering: str = "monotonic") -> Term:
            return Term(code, builder.atomic_rmw("add", counter.raw, INT(1), ordering))

        def done() -> Term:
            return Term(code, builder.load_atomic((job + DONE).raw, "acquire", 8, typ=INT))

        control = code.array(WORD, 2)
        if self.target.is_x86:
            code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), control.raw)
            control[1] = control[0] | _FLUSH_DENORMALS
            code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), (control + 1).raw)
        thread = count(job + THREADS)
        own_scratch = job[SCRATCH] + (thread + 1) * job[SCRATCH_SIZE]
        firsts, tasks, claim = job[FIRSTS].pointer(INT), job[TASKS].pointer(INT), Variable(count(job + NEXT))
        group, tried = Variable(code.integer(-1)), Variable(code.integer(0))
        with code.repeat(lambda: claim.get().test("<", job[CLAIMS])):
            needs, spins = tasks[firsts[claim.get()] * TASK_SIZE + NEEDS], Variable(code.integer(0))
            with code.repeat(lambda: done().test("<", needs)):
                spins.set(spins.get() + 1)
                if self.target.is_x86:
                    code.call("llvm.x86.sse2.pause", ir.VoidType())
                with code.when(spins.get().test(">", _SPINS)):
                    code.invoke(job[YIELD])
            for number in code.loop(firsts[claim.get()], firsts[claim.get() + 1]):
                # A thread keeps to its own end of the rows or weights while it can, since they are in its cache.
                chosen, pieces = Variable(number), tasks[number * TASK_SIZE + PIECES]
                with code.when(pieces.test(">", 1)):
                    first = number - tasks[number * TASK_SIZE + PIECE]
                    with code.when(first.test("!=", group.get())):
                        group.set(first)
                        tried.set(pieces * (code.invoke(job[MEMBER]) & 0xFFFF) // job[TEAM])

                    def is_taken(first: Term = first, pieces: Term = pieces, chosen: Variable = chosen) -> Term:
                        chosen.set(first + tried.get() % pieces)
                        tried.set(tried.get() + 1)
                        return count(tasks + chosen.get() * TASK_SIZE + TAKEN).test(">", 0)

                    with code.repeat(is_taken):
                        pass
                task = tasks + chosen.get() * TASK_SIZE
                scratch = task[STEP].test("<", 0).choose(own_scratch, job[SCRATCH])
                with code.when(code.invoke(task[FUNCTION], job[TABLE], task, scratch).test("!=", 0)):
                    job[INVALID] = 1
            count(job + DONE, "release")
            claim.set(count(job + NEXT))
        if self.target.is_x86:
            code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), control.raw)
        return code.finish()


def write(target: Target) -> ir.Module:
    return _Writer(target).module


class Library(NamedTuple):
    """The addresses of the functions, and what keeps them alive."""

    pack: int
    product: int
    outer: int
    work: int
    code: Loaded | None = None


@cache
def library(target: Target) -> Library:
    code = Loaded(cached(write, target), target)
    return Library._make([*map(code.address, Library._fields[:-1]), code])
