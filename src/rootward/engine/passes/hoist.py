"""Moves work to the space where it is done the fewest times.

What depends on one child alone runs once per node, not per edge, and likewise for the parent. What depends on one
integer alone runs once per distinct value. A product with a concatenation is split so that its parts can move, and one
with a weighted sum of embeddings goes inside the sum.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rootward.engine import spaces
from rootward.engine.builder import ROW_WISE, Builder, is_constant, spans
from rootward.engine.ir import Value, ordered
from rootward.engine.operations import POINTWISE
from rootward.engine.spaces import UNBOUNDED, Link

_FEWER_ROWS = ("source", "target", "distinct")


@dataclass
class Distinct:
    """The schedule must link `index` to its distinct values, and check that they are in `range(bound)`."""

    index: Value
    bound: int
    link: Link
    line: str


def _link(value: Value) -> Link | None:
    return value.attribute if value.operation == "gather" and value.attribute.name in _FEWER_ROWS else None


def _is_distinct(value: Value) -> bool:
    return (link.destination if (link := _link(value)) else value.space).name.startswith("distinct")


def _sources(index: Value) -> list[Value]:
    """The integers that `index` is a pointwise function of."""
    leaves = {value for value in ordered([index]) if value.operation not in POINTWISE}
    return [value for value in ordered([index], leaves) if value in leaves and not is_constant(value)]


def stored_as(index: Value) -> tuple[int, int]:
    """The slot that holds an index and the slot that it is read through; zeros if it must be computed."""
    through, index = (index.attribute.slot, index.arguments[0]) if index.operation == "gather" else (0, index)
    return (index.attribute, through) if index.operation == "index" else (0, 0)


def _is_scalar(value: Value) -> bool:
    """Whether all its columns are equal."""
    if value.operation == "view":
        return value.attribute.axes == ((value.width, 0),)
    return is_constant(value) or (value.operation in (*POINTWISE, "gather") and all(map(_is_scalar, value.arguments)))


def _linear_part(value: Value) -> int | None:
    """Which argument `value` only sums or scales, if in the end that is a function of one integer."""
    if value.operation in ("sum", "multiply", "divide"):
        for place in range(1 + (value.operation == "multiply")):
            inner, others = value.arguments[place], value.arguments[:place] + value.arguments[place + 1 :]
            base = inner
            while _link(base):
                base = base.arguments[0]
            if all(map(_is_scalar, others)) and (_is_distinct(base) or _linear_part(inner) is not None):
                return place
    return None


def _origin(value: Value) -> Any:
    """Pieces of one origin are best multiplied together."""
    if is_constant(value, 0):
        return "zero"
    if _linear_part(value) is not None:
        return value
    return _link(value) or any(each.operation in ("state", "carry") for each in ordered([value]))


class Hoister(Builder):
    """A builder that hoists. Given a dict, it also sends integers to their distinct values, and lists those there."""

    def __init__(self, distinct: dict[Value, Distinct] | None = None) -> None:
        super().__init__()
        self.distinct = distinct

    def simplified(self, value: Value) -> Value | None:
        return super().simplified(value) or self._hoisted(value) or self._by_distinct(value) or self._product(value)

    def _hoisted(self, value: Value) -> Value | None:
        if value.operation not in ROW_WISE and (value.operation != "call" or value.attribute.invocation.random):
            return None
        links = {_link(operand) for operand in value.operands if not operand.uniform}
        if len(links) != 1 or (link := links.pop()) is None:
            return None
        if link.name == "distinct" and value.operation == "call" and value.discrete:
            return None
        inside = [
            x if x not in value.operands else self.moved(x, link.destination) if x.uniform else x.arguments[0]
            for x in value.arguments
        ]
        return self.gather(self.remake(value, inside, link.destination), link)

    def _by_distinct(self, value: Value) -> Value | None:
        picks = value.operation == "lookup" or (value.operation == "product" and len(value.arguments) == 3)
        if self.distinct is None or not picks:
            return None
        index, kinds = value.arguments[-1], value.arguments[-2].attribute.kinds
        sources = _sources(index)
        if not index.discrete or any(_is_distinct(source) for source in sources):
            return None
        # A kernel computes a function of one integer itself, and checks the result.
        source, bound = (index, kinds) if len(sources) != 1 or index in sources else (sources[0], UNBOUNDED)
        if value.operation == "product" and not stored_as(source)[0]:  # too little to gain for a call to PyTorch
            return None
        link = spaces.distinct(len(self.distinct), source.space)
        entry = self.distinct.setdefault(source, Distinct(source, bound, link, value.line))
        entry.bound = min(entry.bound, bound)
        values = self.gather(self.make("index", (), entry.link.destination.slot, entry.link.destination, 1), entry.link)
        index = self.rebuild(index, {source: values}, {}, lambda _: None)
        return self.remake(value, [*value.arguments[:-1], index], value.space)

    def _product(self, value: Value) -> Value | None:
        if value.operation != "product" or value.attribute.groups > 1:
            return None
        x, matrix, *kind = value.arguments
        if not kind and (place := _linear_part(x)) is not None:
            inside = [
                self.product(each, matrix, value.attribute)
                if number == place
                else self.repeat(self.slice(each, 0, 1), value.width)
                for number, each in enumerate(x.arguments)
            ]
            return self.make(x.operation, inside, x.attribute, x.space, value.width)
        if x.operation != "concat" or x.attribute > 1:
            return None
        runs = [self.concat(list(run)) for _, run in groupby(x.arguments, _origin)]
        if len(runs) == 1:
            return None
        window = value.attribute
        return self.total(
            [self.product(run, matrix, window.narrowed(start, run.width), *kind) for start, run in spans(runs)]
        )
