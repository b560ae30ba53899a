"""And-inverter graphs in the AIGER format, binary (`aig`) and text (`aag`). A gate's children are its inputs.

A literal is twice a variable, plus one if it is inverted; variable 0 is the constant false.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.formats.files import File
from rootward.formats.reader import Malformed, Names, Reader, Record, objects
from rootward.structures import Structures, topology

_HEADER = re.compile(rb"(aig|aag)((?: +[0-9]{1,18}){5,9}) *\r?")
_SYMBOL = re.compile(rb"([il])([0-9]{1,18}) (.*)")
_KINDS = objects(["input", "latch", "and", "constant"])


@dataclass(kw_only=True)
class Aiger(Reader):
    """Nodes are the inputs, latches and gates, then the constant if it is used. A latch's child is its next state."""

    one_per_file = True
    parsed = (bytes,)
    not_inputs: ClassVar[Names] = {"nodes": ("name",)}

    def split(self, file: File) -> Iterator[Record]:
        yield Record(1, file.bytes())

    def build(self, contents: list[Any]) -> Structures:
        return Structures.concatenate(
            self._circuit(data.encode() if isinstance(data, str) else data) for data in contents
        )

    def _circuit(self, data: bytes) -> Structures:
        first, _, rest = data.removeprefix(b"\xef\xbb\xbf").partition(b"\n")
        if not (header := _HEADER.fullmatch(first)):
            raise Malformed("an AIGER file starts with `aig` or `aag` and five counts.")
        largest, inputs, latches, outputs, gates, bad, constraints, *liveness = (*map(int, header[2].split()), 0, 0)
        self.require(
            "max_count", max(largest, inputs + latches + gates, outputs + bad + constraints), "a count in the header"
        )
        if any(liveness):
            raise Malformed("justice and fairness properties are not supported. Remove them.")
        binary, lines = header[1] == b"aig", _Lines(rest)
        defined = 2 * np.arange(1, inputs + latches + gates + 1) if binary else None
        if defined is None:
            named, states = lines.numbers(inputs, 1)[:, 0], lines.numbers(latches, 2)
            results, table = lines.numbers(outputs + bad + constraints, 1)[:, 0], lines.numbers(gates, 3)
            defined, fanins = np.concatenate([named, states[:, 0], table[:, 0]]), table[:, 1:]
        else:
            states, results = lines.numbers(latches, 1), lines.numbers(outputs + bad + constraints, 1)[:, 0]
            fanins = defined[inputs + latches :, None] - lines.deltas(2 * gates).reshape(-1, 2).cumsum(1)

        feeding = np.concatenate([states[:, -1], fanins.ravel()])
        used = np.concatenate([feeding, results])
        if (
            min(used.min(initial=0), defined.min(initial=2) - 2) < 0
            or max(used.max(initial=0), defined.max(initial=0)) > 2 * largest + 1
        ):
            raise Malformed(f"a literal is outside the {largest} variables that the header gives. The file is damaged.")
        node = np.full(largest + 1, -1)
        node[defined >> 1], node[0] = np.arange(len(defined)), len(defined)
        if (defined & 1).any() or np.count_nonzero(node >= 0) <= len(defined):
            raise Malformed("a variable is defined twice, or by an odd literal. Define each once.")
        if (undefined := node[used >> 1] < 0).any():
            raise Malformed(f"literal {used[undefined.argmax()]} is used but never defined.")

        kind = _KINDS.repeat([inputs, latches, gates, int((used < 2).any())])
        nodes = {"kind": kind, "name": np.full(len(kind), None)}
        for name, literals in ("output", results), ("inverted_output", results[results & 1 > 0]):
            nodes[name] = np.bincount(node[literals >> 1], minlength=len(kind)) > 0
        for symbol in map(_SYMBOL.fullmatch, re.split(rb"(?m)^c\r?$", lines.rest, maxsplit=1)[0].split(b"\n")):
            if symbol and int(symbol[2]) < (inputs if symbol[1] == b"i" else latches):
                nodes["name"][int(symbol[2]) + inputs * (symbol[1] == b"l")] = (
                    symbol[3].strip().decode(errors="replace")
                )
        fed = np.arange(inputs, len(defined)).repeat(np.repeat([1, 2], [latches, gates]))
        ends = np.column_stack([node[feeding >> 1], fed])
        return Structures([(len(kind), len(ends))], ends, nodes, {"inverted": feeding & 1 > 0})


class _Lines:
    """The part of a file that is still unread."""

    def __init__(self, rest: bytes) -> None:
        self.rest, self.passed = rest, 1

    def numbers(self, count: int, width: int) -> np.ndarray:
        """The first `width` numbers on each of `count` lines."""
        *lines, self.rest = (self.rest + b"\n").split(b"\n", count)
        rows = [line.split()[:width] for line in lines]
        for number, row in enumerate([*rows, []][:count]):
            if len(row) < width or not all(cell.isdigit() and len(cell) < 19 for cell in row):
                raise Malformed(
                    f"by the header's counts, {width} literal(s) should be here.", lines=self.passed + number
                )
        self.passed, self.rest = self.passed + count, self.rest[:-1]
        return np.array([list(map(int, row)) for row in rows], np.int64).reshape(count, width)

    def deltas(self, count: int) -> np.ndarray:
        """Numbers of seven bits a byte, lowest first, in which the eighth bit says that more follow."""
        data = np.frombuffer(self.rest, np.uint8)
        ends = np.flatnonzero(data < 128)[:count] + 1
        lengths = np.diff(ends, prepend=0)
        if len(ends) < count or lengths.max(initial=0) > 8:
            raise Malformed("the gates are damaged, or end before the header's count. Check that the file is whole.")
        shifts = 7 * topology.ranges(0 * lengths, lengths)
        self.rest = self.rest[len(shifts) :]
        return np.add.reduceat((data[: len(shifts)] & 127).astype(np.int64) << shifts, ends - lengths)
