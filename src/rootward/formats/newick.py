"""Newick: `((a:0.1,'b c':0.2)ab:0.3,d)[a comment];`. As with brackets, no loop runs over the tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rootward.formats.files import File
from rootward.formats.reader import Reader, Record, forest, parents_by_depth
from rootward.formats.scanning import Quoting, Tokens, records_at
from rootward.structures import Structures

OPEN, CLOSE, COMMA, COLON, END = b"(),:;"
NAME, LENGTH = 0, 1
_MAY_FOLLOW = np.zeros((256, 256), bool)
for _before, _after in {
    (OPEN, COMMA, END): (OPEN, NAME, COLON, COMMA, CLOSE),
    (CLOSE,): (NAME, COLON, COMMA, CLOSE, END),
    (NAME,): (COLON, COMMA, CLOSE, END),
    (COLON,): (LENGTH,),
    (LENGTH,): (COMMA, CLOSE, END),
}.items():
    _MAY_FOLLOW[np.ix_(_before, _after)] = True

# A quote in the middle of a name, as in d'Urville, is a letter.
_QUOTING = Quoting(
    {"'": r"'(?<![^\s(),;\]]')(?:[^'\n]|'')*+'", "[": r"\[[^\[\]]*+\]"},
    lambda word: word[1:-1].replace("''", "'") if word[0] == word[-1] == "'" else word,
)
_ENDS = ";", r"\n(?<![(,]\n)(?=\()"  # a bracket in the first column starts a tree, even without a `;`


@dataclass(kw_only=True)
class Newick(Reader):
    def split(self, file: File) -> Iterator[Record]:
        for line, text in file.blocks(r";[ \t]*\n"):
            text = _QUOTING.hide(text)
            yield from records_at(
                text, line, [0, *sorted(found.end() for end in _ENDS for found in re.finditer(end, text))]
            )

    def build(self, contents: list[str]) -> Structures:
        ended = [text if text.endswith(";") or ";" in _QUOTING.hide(text) else text + ";" for text in contents]
        tokens = Tokens(ended, "(),:;", _QUOTING)
        kinds = np.where((tokens.kinds == NAME) & (np.roll(tokens.kinds, 1) == COLON), LENGTH, tokens.kinds)
        before = np.concatenate([[END], kinds[:-1]])
        opens, closes = kinds == OPEN, kinds == CLOSE
        depths = tokens.depths(opens, closes)
        if (wrong := ~_MAY_FOLLOW[before, kinds]).any():
            raise tokens.fault(
                wrong, "this cannot stand here. Put quotes around a name with spaces or any of ( ) , : ;"
            )
        if (wrong := (depths == 0) & (closes | (kinds == COMMA))).any():
            raise tokens.fault(wrong, "this is outside the tree. Check the brackets before it.")
        if (wrong := (depths != 0) & (kinds == END)).any():
            raise tokens.fault(wrong, "the tree ends with a bracket still open. Close it.")
        if np.count_nonzero(kinds == END) != len(contents) or kinds[-1] != END:
            raise tokens.fault(kinds == END, "more follows the end of the tree. Give one tree at a time.")

        starts = np.flatnonzero((before == OPEN) | (before == COMMA) | (before == END))
        # A leaf is described where it starts, and an inner node after its bracket closes. Within one depth,
        # brackets close in the order that they open.
        described = np.arange(len(kinds))
        described[_by_depth(opens, depths)] = _by_depth(closes, depths) + 1
        named = kinds[at := described[starts]] == NAME
        measured = kinds[at + named] == COLON
        lengths = np.full(len(starts), np.nan)
        lengths[measured] = _lengths(tokens, (at + named + 1)[measured])
        return forest(parents_by_depth(depths[starts]), {"name": tokens.words_at(at, named), "length": lengths})


def _by_depth(chosen: np.ndarray, depths: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(chosen)
    return places[np.argsort(depths[places].astype(np.min_scalar_type(depths.max())), kind="stable")]


def _lengths(tokens: Tokens, places: np.ndarray) -> list[float]:
    lengths: list[float] = []
    try:
        lengths += map(float, tokens.words[tokens.word_numbers[places]].tolist())
    except ValueError:
        wrong = np.arange(len(tokens.kinds)) == places[len(lengths)]
        raise tokens.fault(
            wrong, "this branch length is not a number. Put quotes around a name with a colon."
        ) from None
    return lengths
