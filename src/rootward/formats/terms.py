"""Logical terms, `f(a, g(X))`, and the INEX corpora's `class:label(child child)`, whose leaves are `label($)`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, forest, objects
from rootward.formats.scanning import records_at
from rootward.structures import Structures

_TOKEN = re.compile(
    r"""\s*+(?: %.* | (?P<label>'(?:[^'\n]|'')*+'|"[^"\n]*+"|[^\s()\[\],'"%]++)(?P<call>\()? | (?P<mark>\S) | \Z )""",
    re.VERBOSE,
)
_START = r"\n(?=[^\s)\]])"  # the later lines of a term are indented
_CLOSES = {"(": ")", "[": "]"}


@dataclass(kw_only=True)
class Terms(Reader):
    """A list `[a, b]` is a node with the label `[]`."""

    untyped = ("label",)
    hints: ClassVar[dict[str, Any]] = {"categories": {"nodes": ["label"]}}
    commas: ClassVar[bool] = True

    def split(self, file: File) -> Iterator[Record]:
        for line, text in file.blocks(_START):
            starts = [0, *(found.end() for found in re.finditer(_START, text))]
            yield from (record for record in records_at(text, line, starts) if record.content[0] not in "%#")

    def build(self, contents: list[str]) -> Structures:
        parents, labels = list[int](), list[str]()
        for text in contents:
            self._parse(text, 0, parents, labels)
        variable = np.array([label[0].isupper() or label[0] == "_" for label in labels])
        plain = [label[1:-1].replace("''", "'") if label[0] == "'" else label for label in labels]
        return forest(parents, {"label": objects(plain), "variable": variable})

    def _parse(self, text: str, start: int, parents: list[int], labels: list[str]) -> None:
        stack: list[tuple[int, str]] = []  # the open nodes, and the mark that closes each
        first, after_term = len(parents), False
        for token in _TOKEN.finditer(text.rstrip().removesuffix("."), start):
            label, call, mark = token.groups()
            if label or mark == "[":
                if after_term and not stack and label == ".":
                    continue
                if after_term and (self.commas or not stack):
                    remedy = "Put a comma before it" if stack else "Start each term on a new line"
                    raise Malformed(
                        f"a term follows another here. {remedy}, and write operators first, as in +(a, b).",
                        offset=token.start("label" if label else "mark"),
                    )
                if self.commas or label != "$" or call or not stack:
                    parents.append(stack[-1][0] if stack else -1)
                    labels.append(label or "[]")
                after_term = not (call or mark)
                if not after_term:
                    stack.append((len(parents) - 1, _CLOSES[call or mark]))
            elif mark == "," and stack and after_term:
                after_term = False
            elif stack and mark == stack[-1][1] and (after_term or stack[-1][0] == len(parents) - 1):
                stack.pop()
                after_term = True
            elif mark:
                raise Malformed(f"{mark} cannot stand here. Check the brackets and commas.", offset=token.start("mark"))
        if stack:
            raise Malformed(f"this term lacks a closing {stack[-1][1]}. Close it, or indent its later lines.", offset=0)
        if len(parents) == first:
            raise Malformed("there is no term here.", offset=0)


@dataclass(kw_only=True)
class Inex(Terms):
    hints: ClassVar[dict[str, Any]] = {"categories": {"nodes": ["label"], "globals": ["class"]}}
    commas: ClassVar[bool] = False

    def build(self, contents: list[str]) -> Structures:
        parents, labels, classes = list[int](), list[str](), []
        for text in contents:
            found = re.match(r"\s*([^\s:(]+):", text)
            classes.append(found and found[1])
            self._parse(text, found.end() if found else 0, parents, labels)
        return forest(parents, {"label": objects(labels)}, globals={"class": objects(classes)})
