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
from rootward.formats.scanning import Tokens, codes, records_at
from rootward.structures import Structures

OPEN, CLOSE, NEWLINE = b"()\n"
_COMMENT = re.compile(r"^[#;*][^\n]*", re.MULTILINE)


@dataclass(kw_only=True)
class Brackets(Reader):
    untyped = ("label",)
    hints: ClassVar[dict[str, Names]] = {"categories": {"nodes": ["label"]}}

    def split(self, file: File) -> Iterator[Record]:
        for line, text in file.blocks(r"\n(?=\()"):
            if text[0] in "#;*" or "\n#" in text or "\n;" in text or "\n*" in text:
                text = _COMMENT.sub("", text)
            characters = codes(text)
            places = np.flatnonzero((characters == OPEN) | (characters == CLOSE))
            opens = characters[places] == OPEN
            steps = 2 * opens.view(np.int8) - 1
            before = steps.cumsum() - steps
            # A bracket in the first column always starts a tree, so that a missing `)` spoils only its own.
            at_margin = opens & (characters[places - 1] == NEWLINE)
            base = before[np.maximum.accumulate(at_margin * np.arange(len(places)))]
            starts = places[opens & (before == base)]
            yield from records_at(text, line, _without_strays(text, starts, places[at_margin]))

    def build(self, contents: list[str]) -> Structures:
        tokens = Tokens(contents, "()")
        kinds = np.concatenate([tokens.kinds, [CLOSE] * 2]).astype(np.uint8)
        opens, words = tokens.kinds == OPEN, tokens.kinds == 0
        depths = tokens.depths(opens, tokens.kinds == CLOSE)
        if (outside := (depths == 0) & ~opens).any():
            raise tokens.fault(outside, "this is outside any tree. Check the brackets before it.")
        if np.count_nonzero(depths == 0) != len(contents) or not (depths[tokens.firsts] == 0).all():
            _refuse_unbalanced(contents, tokens, depths)
        if depths[-1] != 1 or tokens.kinds[-1] != CLOSE:
            _refuse_unbalanced(contents, tokens, depths)

        labelled = opens & (kinds[1:-1] == 0)
        preterminal = labelled & (kinds[2:] == 0) & (np.append(kinds[3:], CLOSE) == CLOSE)
        leaves = words & ~np.roll(labelled, 1) & ~np.roll(preterminal, 2)
        nodes = np.flatnonzero(opens | leaves)
        label = tokens.words_at(nodes + 1, labelled[nodes])
        word = tokens.words_at(nodes + 2 * opens[nodes], (preterminal | leaves)[nodes])
        return forest(parents_by_depth(depths[nodes]), {"label": label, "word": word})


def _without_strays(text: str, starts: np.ndarray, at_margin: np.ndarray) -> list[int]:
    """Keep a start in mid-line only after a whole tree: after a stray `)`, depth 0 is inside a broken one."""
    kept, margin = [0], set(at_margin.tolist())
    for start in starts.tolist():
        if start in margin or text.count("(", kept[-1], start) == text.count(")", kept[-1], start):
            kept.append(start)
    return kept


def _refuse_unbalanced(contents: list[str], tokens: Tokens, depths: np.ndarray) -> None:
    if np.count_nonzero(depths == 0) > len(contents):
        raise tokens.fault(
            (depths == 0) & (np.arange(len(depths)) > 0), "a second tree starts here. Give one at a time."
        )
    missing = contents[0].count("(") - contents[0].count(")")
    raise Malformed(
        f"the tree that starts here lacks {missing} closing bracket{'s' * (missing != 1)}. "
        "Close it, or indent its later lines: a bracket in the first column starts a new tree.",
        offset=contents[0].find("("),
    )
