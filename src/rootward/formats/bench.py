"""ISCAS `.bench` netlists: `INPUT(a)`, `OUTPUT(z)` and `z = NAND(a, b)`. A gate's children are its inputs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rootward.formats.reader import Malformed, Names, Reader, objects
from rootward.structures import Structures

_LINE = re.compile(r"(?:([^\s=()]++)\s*=\s*)?(\w++)\s*\(([^()]*)\)")
_SYNONYMS = {"buff": "buf", "inv": "not"}


@dataclass(kw_only=True)
class Bench(Reader):
    one_per_file = True
    not_inputs: ClassVar[Names] = {"nodes": ("name",)}

    def build(self, contents: list[str]) -> Structures:
        return Structures.concatenate(map(_circuit, contents))


def _circuit(text: str) -> Structures:
    numbers: dict[str, int] = {}
    kinds: list[str] = []
    uses = []  # a use is the signal, the gate that it feeds (-1 for an output), and the line
    for line, written in enumerate(text.split("\n")):
        if not (statement := written.partition("#")[0].strip()):
            continue
        found = _LINE.fullmatch(statement)
        name, kind, signals = (
            (found[1], found[2].lower(), found[3].replace(",", " ").split()) if found else (None, "", [])
        )
        if not name and (kind not in ("input", "output") or len(signals) != 1):
            raise Malformed("a line must be INPUT(a), OUTPUT(z) or z = GATE(a, b).", lines=line)
        if name or kind == "input":
            name = name or signals.pop()
            if numbers.setdefault(name, len(kinds)) != len(kinds):
                raise Malformed(f"the signal {name} is defined twice. Rename one.", lines=line)
            kinds.append(_SYNONYMS.get(kind, kind))
        uses += [(signal, numbers[name] if name else -1, line) for signal in signals]
    for signal, _, line in uses:
        if signal not in numbers:
            raise Malformed(f"the signal {signal} is never defined. Add its gate, or INPUT({signal}).", lines=line)
    if not kinds:
        raise Malformed("there are no signals here.")
    links = np.array([(numbers[signal], gate) for signal, gate, _ in uses], np.int64).reshape(-1, 2)
    output = np.bincount(links[links[:, 1] < 0, 0], minlength=len(kinds)) > 0
    nodes = {"kind": objects(kinds), "name": objects(list(numbers)), "output": output}
    return Structures.from_edges([links[links[:, 1] >= 0]], sizes=[len(kinds)], nodes=nodes)
