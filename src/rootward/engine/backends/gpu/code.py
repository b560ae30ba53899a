"""Writes the text of a Triton function, with Python's own operators for its arithmetic."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any


def _operator(symbol: str, neutral: int | None = None, reflected: bool = False) -> Callable[[Term, Any], Term]:
    def apply(term: Term, other: Any) -> Term:
        if other == neutral:
            return term
        return term.code.let(f"{other} {symbol} {term}" if reflected else f"{term} {symbol} {other}")

    return apply


@dataclass(frozen=True)
class Term:
    """The name of a scalar or a tile."""

    code: Code
    name: str

    __add__ = __radd__ = _operator("+", 0)
    __mul__ = __rmul__ = _operator("*", 1)
    __sub__, __rsub__ = _operator("-", 0), _operator("-", reflected=True)
    __floordiv__, __mod__, __rmod__ = _operator("//", 1), _operator("%"), _operator("%", reflected=True)
    __and__, __or__, __xor__, __rshift__ = (_operator(symbol) for symbol in ("&", "|", "^", ">>"))
    __lt__, __le__, __gt__, __ge__, equals = (_operator(symbol) for symbol in ("<", "<=", ">", ">=", "=="))

    def __str__(self) -> str:
        return self.name

    def to(self, dtype: str) -> Term:
        return self.code.let(f"{self}.to(tl.{dtype})")

    def set(self, value: Any) -> None:
        self.code.line(f"{self} = {value}")


class Code:
    """The body of a function. Equal expressions are written once while in scope, so a variable is read with care."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._known: ChainMap[str, Term] = ChainMap()
        self._numbers = count()

    def line(self, text: str) -> None:
        self.lines.append("    " * len(self._known.maps) + text)

    def variable(self, value: Any) -> Term:
        term = Term(self, f"v{next(self._numbers)}")
        term.set(value)
        return term

    def let(self, expression: str) -> Term:
        if expression not in self._known:
            self._known[expression] = self.variable(expression)
        return self._known[expression]

    def call(self, function: str, *arguments: Any) -> Term:
        return self.let(f"{function}({', '.join(map(str, arguments))})")

    def full(self, number: float, *shape: int) -> Term:
        return self.call("tl.full", shape or (1, 1), f'float("{float(number)}")', "tl.float32")

    def arange(self, size: int, axis: int) -> Term:
        """Axis -1 runs along columns, -2 along rows, and -3 along whatever is being summed."""
        return self.let(f"tl.arange(0, {size})[{('None, :', ':, None', ':, None, None')[-1 - axis]}]")

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header + ":")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def loop(self, start: Any, stop: Any, step: Any = 1, ahead: int = 0) -> Iterator[Any]:
        """Yields once, while the loop's body is being written. Its loads run `ahead` by so many turns."""
        if all(isinstance(each, int) for each in (start, stop, step)) and len(range(start, stop, step)) == 1:
            yield start
            return
        index, bounds = Term(self, f"v{next(self._numbers)}"), f"{start}, {stop}, {step}"
        with self.block(
            f"for {index} in " + (f"tl.range({bounds}, num_stages={ahead + 1})" if ahead else f"range({bounds})")
        ):
            yield index
