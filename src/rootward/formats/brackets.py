"""Labelled brackets, as in the Penn Treebank: `(S (NP (DT a) (NN cat)) (VP (VBZ sleeps)))`.

The first word after a bracket is the node's label. A bracket around a label and one word is a single node; any other
word is a leaf without a label. The work is done on whole arrays of characters and tokens, with no loop over them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rootward.formats.files import File
from rootward.formats.reader import Malformed, Names, Reader, Record, forest, parents_by_depth
from rootward.formats.scanning import Quoting, Tokens, codes, records_at
from rootward.structures import Structures

OPEN, CLOSE, NEWLINE = b"()\n"
_COMMENT = re.compile(r"^[#;*][^\n]*", re.MULTILINE)


@dataclass(kw_only=True)
class Brackets(Reader):
    quoting: ClassVar[Quoting | None] = None
    untyped = ("label",)
    hints: ClassVar[dict[str, Names]] = {"categories": {"nodes": ["label"]}}

    def split(self, file: File) -> Iterator[Record]:
        for line, text in file.blocks(r"\n(?=\()"):
            if self.quoting:
                text = self.quoting.hide(text)
            elif text[0] in "#;*" or "\n#" in text or "\n;" in text or "\n*" in text:
                text = _COMMENT.sub("", text)
            characters = codes(text)
            places = np.flatnonzero((characters == OPEN) | (characters == CLOSE))
            opens = characters[places] == OPEN
            steps = 2 * opens.view(np.int8) - 1
            before = steps.cumsum() - steps
            # A bracket in the first column always starts a tree, so that a missing `)` spoils only its own.
            at_margin = opens & (characters[places - 1] == NEWLINE)
            run = at_margin.cumsum()
            outermost = opens & (before == np.concatenate([[0], before[at_margin]])[run])
            # Further trees may follow it, unless a `)` too many only makes it seem so.
            starts = places[at_margin | (outermost & (np.bincount(run, steps) == 0)[run])]
            yield from records_at(text, line, [0, *starts.tolist()])

    def build(self, contents: list[str]) -> Structures:
        tokens = Tokens(contents, "()", self.quoting)
        kinds = np.concatenate([tokens.kinds, [CLOSE] * 2]).astype(np.uint8)
        opens, words = tokens.kinds == OPEN, tokens.kinds == 0
        depths = tokens.depths(opens, tokens.kinds == CLOSE)
        if (depths[tokens.firsts] != 0).any() or np.count_nonzero(depths <= 0) != len(contents):
            raise _imbalance(tokens, opens, depths)
        if not opens[tokens.firsts].all() or depths[-1] != 1 or tokens.kinds[-1] != CLOSE:
            raise _imbalance(tokens, opens, depths)

        labelled = opens & (kinds[1:-1] == 0)
        preterminal = labelled & (kinds[2:] == 0) & (np.append(kinds[3:], CLOSE) == CLOSE)
        leaves = words & ~np.roll(labelled, 1) & ~np.roll(preterminal, 2)
        nodes = np.flatnonzero(opens | leaves)
        label = tokens.words_at(nodes + 1, labelled[nodes])
        word = tokens.words_at(nodes + 2 * opens[nodes], (preterminal | leaves)[nodes])
        return forest(parents_by_depth(depths[nodes]), {"label": label, "word": word})


@dataclass(kw_only=True)
class SExpressions(Brackets):
    """Brackets with "strings" and ; comments. A quote before a bracket is dropped."""

    quoting = Quoting({'"': r'"(?:[^"\\]|\\.)*+"', ";": r";.*", "'": r"'(?=\()", "`": r"`(?=\()"}, str)


def _imbalance(tokens: Tokens, opens: np.ndarray, depths: np.ndarray) -> Malformed:
    outside = depths <= 0
    outside[0] = not opens[0]
    if outside.any():
        return tokens.fault(outside, "this is outside the tree. Check the brackets before it.")
    return tokens.fault(
        opens,
        "the tree that starts here is never closed. Add the missing `)`, or indent the tree's later lines: "
        "a bracket in the first column starts a new tree.",
    )
