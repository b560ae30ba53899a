"""Just enough over llvmlite to write loops on explicit vectors with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

INT, WORD, FLOAT, POINTER = ir.IntType(64), ir.IntType(32), ir.FloatType(), ir.PointerType()


def _scalar(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _suffix(kind: Any) -> str:
    return f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else "f32"


def _operator(on_integers: str, on_floats: str = "", reflected: bool = False) -> Callable[[Term, Any], Term]:
    def apply(self: Term, other: Any) -> Term:
        pair = (self.like(other).raw, self.raw) if reflected else (self.raw, self.like(other).raw)
        return Term(self.code, getattr(self.code.builder, on_floats if self.is_float else on_integers)(*pair))

    return apply


class Term:
    """An integer, a float or a vector in the function being written. Division and shifts are unsigned.

    Floats are never contracted behind our back, so an expression gives the same bits in whichever loop it stands.
    """

    def __init__(self, code: Code, raw: Any) -> None:
        self.code, self.raw = code, raw

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")

    def __neg__(self) -> Term:
        return Term(self.code, self.code.builder.fneg(self.raw))

    @property
    def is_float(self) -> bool:
        return _scalar(self.raw.type) == FLOAT

    @property
    def lanes(self) -> int:
        return self.raw.type.count

    def like(self, other: Any) -> Term:
        return other if isinstance(other, Term) else self.code.constant(self.raw.type, other)

    def test(self, relation: str, other: Any) -> Term:
        """A comparison, which is false for NaN."""
        compare = self.code.builder.fcmp_ordered if self.is_float else self.code.builder.icmp_signed
        return Term(self.code, compare(relation, self.raw, self.like(other).raw))

    def choose(self, chosen: Any, other: Any) -> Term:
        like = chosen if isinstance(chosen, Term) else other
        return Term(self.code, self.code.builder.select(self.raw, like.like(chosen).raw, like.like(other).raw))

    def at_most(self, bound: Any) -> Term:
        """NaN passes through, as it does in `at_least`."""
        return self.test(">", bound).choose(bound, self)

    def at_least(self, bound: Any) -> Term:
        return self.test("<", bound).choose(bound, self)

    def intrinsic(self, name: str, *others: Any) -> Term:
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        return self.code.call(f"llvm.{name}.{_suffix(self.raw.type)}", self.raw.type, *arguments)

    def times_plus(self, factor: Any, term: Any) -> Term:
        return self.intrinsic("fmuladd", factor, term)

    def cast(self, how: str, scalar: Any) -> Term:
        kind = ir.VectorType(scalar, self.lanes) if isinstance(self.raw.type, ir.VectorType) else scalar
        return Term(self.code, getattr(self.code.builder, how)(self.raw, kind))

    def spread(self, lanes: int) -> Term:
        one = self.code.builder.insert_element(ir.VectorType(self.raw.type, 1)(ir.Undefined), self.raw, WORD(0))
        return Term(self.code, one).shuffled([0] * lanes)

    def shuffled(self, lanes: Sequence[int], other: Term | None = None) -> Term:
        order = ir.VectorType(WORD, len(lanes))(list(lanes))
        return Term(self.code, self.code.builder.shuffle_vector(self.raw, (other or self).raw, order))

    def first(self) -> Term:
        return Term(self.code, self.code.builder.extract_element(self.raw, WORD(0)))

    def pointer(self, element: Any = FLOAT, fixed: bool = False) -> Pointer:
        return Pointer(self.code, self.code.builder.inttoptr(self.raw, POINTER), element, fixed)


class Pointer:
    """An array. Nothing writes a `fixed` one while the kernel runs, so its loads can leave loops."""

    def __init__(self, code: Code, raw: Any, element: Any, fixed: bool = False) -> None:
        self.code, self.raw, self.element, self.fixed = code, raw, element, fixed

    def __add__(self, offset: Any) -> Pointer:
        raw = self.code.builder.gep(self.raw, [self.code.integer(offset).raw], source_etype=self.element)
        return Pointer(self.code, raw, self.element, self.fixed)

    def __getitem__(self, index: Any) -> Term:
        load = self.code.builder.load((self + index).raw, typ=self.element)
        if self.fixed:
            load.set_metadata("invariant.load", self.code.module.add_metadata([]))
        return Term(self.code, load)

    def __setitem__(self, index: Any, value: Any) -> None:
        value = value if isinstance(value, Term) else self.code.constant(self.element, value)
        self.code.builder.store(value.raw, (self + index).raw)

    @property
    def address(self) -> Term:
        return Term(self.code, self.code.builder.ptrtoint(self.raw, INT))

    def prefetch(self) -> None:
        """Into the second-level cache. Any address is safe."""
        self.code.call("llvm.prefetch.p0", ir.VoidType(), self.raw, WORD(0), WORD(2), WORD(1))

    def load(self, lanes: int, count: Any = None, stride: int = 1) -> Term:
        """A vector of floats `stride` apart. Only `count` are read; the other lanes are zero or repeat."""
        code, kind = self.code, ir.VectorType(FLOAT, lanes)
        if stride == 0:
            return self[0].spread(lanes)
        if stride == 1 and count in (None, lanes):
            return Term(code, code.builder.load(self.raw, typ=kind, align=4))
        rest = WORD(4), code.mask(lanes, lanes if count is None else count).raw, kind(None)
        if stride == 1:
            return code.call(f"llvm.masked.load.v{lanes}f32.p0", kind, self.raw, *rest)
        addresses = (self.address.spread(lanes) + code.iota(INT, lanes) * (4 * stride)).cast("inttoptr", POINTER)
        return code.call(f"llvm.masked.gather.v{lanes}f32.v{lanes}p0", kind, addresses.raw, *rest)

    def store(self, vector: Term, count: Any = None) -> None:
        code, lanes = self.code, vector.lanes
        if count in (None, lanes):
            code.builder.store(vector.raw, self.raw, align=4)
        else:
            arguments = vector.raw, self.raw, WORD(4), code.mask(lanes, count).raw
            code.call(f"llvm.masked.store.v{lanes}f32.p0", ir.VoidType(), *arguments)


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, first: Term) -> None:
        self._slot = first.code.array(first.raw.type, 1)
        self.set(first)

    def set(self, value: Any) -> None:
        self._slot[0] = value

    def get(self) -> Term:
        return self._slot[0]


class Code:
    """One function being written. It takes int64 `arguments`, addresses among them, and returns an int64."""

    def __init__(self, module: ir.Module, name: str, arguments: int) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(INT, [INT] * arguments), name)
        self.function.attributes.add("noinline")
        self._entry, self._start = ir.IRBuilder(self.function.append_basic_block()), self.function.append_basic_block()
        self.builder = ir.IRBuilder(self._start)
        self.arguments = [Term(self, argument) for argument in self.function.args]

    def finish(self, result: Any = 0) -> Any:
        self._entry.branch(self._start)
        self.builder.ret(self.integer(result).raw)
        return self.function

    def constant(self, kind: Any, number: Any) -> Term:
        scalar = _scalar(kind)
        if scalar != kind:
            splat = ir.FormattedConstant(scalar, f"splat ({self.constant(scalar, number).raw})")
            splat.type = kind  # llvmlite would spell out every lane, slowly
            return Term(self, splat)
        return Term(self, scalar(float(number) if scalar == FLOAT else int(number)))

    def integer(self, value: Any) -> Term:
        return (
            value
            if isinstance(value, Term)
            else value.address
            if isinstance(value, Pointer)
            else Term(self, INT(int(value)))
        )

    def floats(self, number: float, lanes: int) -> Term:
        return self.constant(ir.VectorType(FLOAT, lanes), number)

    def iota(self, scalar: Any, lanes: int) -> Term:
        return Term(self, ir.VectorType(scalar, lanes)(list(range(lanes))))

    def mask(self, lanes: int, count: Any) -> Term:
        return self.iota(WORD, lanes).test("<", self.integer(count).cast("trunc", WORD).spread(lanes))

    def array(self, element: Any, length: int) -> Pointer:
        """Memory on the stack."""
        slot = self._entry.alloca(element, length)
        slot.type, slot.align = POINTER, 64 if length > 1 else None
        return Pointer(self, slot, element)

    def call(self, name: str, result: Any, *arguments: Any) -> Term:
        """Call an intrinsic."""
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return Term(self, self.builder.call(self.module.globals[name], arguments))

    def invoke(self, function: Any, *arguments: Any) -> Term:
        """Call a function like this one, or the one at an address."""
        if not isinstance(function, ir.Function):
            kind = ir.FunctionType(INT, [INT] * len(arguments)).as_pointer()
            function = self.builder.inttoptr(self.integer(function).raw, kind)
        return Term(self, self.builder.call(function, [self.integer(argument).raw for argument in arguments]))

    @contextmanager
    def repeat(self, condition: Callable[[], Term]) -> Iterator[None]:
        """A `while` loop."""
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
        """`for i in code.loop(...)` runs its body once here, and many times in the kernel."""
        if all(isinstance(bound, int) for bound in (start, stop, step)) and len(range(start, stop, step)) <= 1:
            yield from range(start, stop, step)
            return
        counter = Variable(self.integer(start))
        with self.repeat(lambda: counter.get().test("<", stop)):
            yield (index := counter.get())
            counter.set(index + step)

    def when(self, condition: Term) -> Any:
        return self.builder.if_then(condition.raw)

    def either(self, condition: Term) -> Iterator[bool]:
        """`for holds in code.either(...)` writes both branches."""
        with self.builder.if_else(condition.raw) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def cases(self, value: Term, count: int) -> Iterator[int]:
        """Writes a branch for each value in `range(count)`."""
        after = self.builder.append_basic_block()
        switch = self.builder.switch(value.raw, after)
        for case in range(count):
            switch.add_case(INT(case), block := self.builder.append_basic_block())
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(after)
        self.builder.position_at_end(after)
