"""Tokenising whole batches of text with NumPy, for the formats that are made of brackets and words."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from rootward.formats.reader import Malformed, Record, objects

BLANKS = " \t\n\r\f\v"  # not `str.split`'s: a no-break space is part of a word


def codes(text: str) -> np.ndarray:
    """One byte a character, in which all but Latin-1 are `?`."""
    return np.frombuffer(text.encode("latin-1", "replace"), np.uint8)


def records_at(text: str, line: int, starts: list[int]) -> Iterator[Record]:
    """Cut `text`, which starts on `line`, at the given places. Blank pieces are dropped."""
    for start, end in pairwise([*starts, len(text)]):
        piece = text[start:end]
        if content := piece.lstrip(BLANKS):
            yield Record(line + piece.count("\n", 0, len(piece) - len(content)), content)
        line += piece.count("\n")


class Quoting:
    """Hides the marks and blanks inside quotes from the tokeniser, and blanks out comments. Offsets are unchanged."""

    _HIDDEN = str.maketrans({mark: chr(0xF0000 + ord(mark)) for mark in BLANKS + "(),:;"})  # private-use characters
    _REVEALED = str.maketrans({ord(hidden): chr(mark) for mark, hidden in _HIDDEN.items()})

    def __init__(self, patterns: dict[str, str], unquote: Callable[[str], str]) -> None:
        """`patterns` has that of a quotation, then those of comments, each under its first character."""
        self.patterns, self.quote, self.unquote = patterns, next(iter(patterns)), unquote

    def hide(self, text: str) -> str:
        needed = [pattern for start, pattern in self.patterns.items() if start in text]  # one alone scans much faster
        return re.sub("|".join(needed), self._hidden, text) if needed else text

    def _hidden(self, found: re.Match[str]) -> str:
        return found[0].translate(self._HIDDEN) if found[0][0] == self.quote else re.sub(".", " ", found[0])

    def reveal(self, word: str) -> str:
        return self.unquote(word.translate(self._REVEALED))


@cache
def _tables(marks: str) -> tuple[bytes, bytes]:
    """For `bytes.translate`: each byte's kind (0 in a word, 1 if blank, or itself), and all but words as spaces."""
    kinds = bytes(byte if chr(byte) in marks else chr(byte) in BLANKS for byte in range(256))
    return kinds, bytes(ord(" ") if kind else byte for byte, kind in enumerate(kinds))


class Tokens:
    """The one-character `marks` in some texts, and the words between them.

    Attributes
    ----------
    kinds : uint8, one per token
        The mark's code, or 0 for a word.
    firsts : one per text
        Its first token.
    """

    def __init__(self, texts: list[str], marks: str, quoting: Quoting | None = None) -> None:
        if quoting:
            texts = list(map(quoting.hide, texts))
        if not all(text.strip(BLANKS) for text in texts):
            raise Malformed("the record is empty.")
        pieces = [text.encode("utf-8", "surrogatepass") for text in texts]
        self.data = b" " + b" ".join(pieces) + b" "
        to_kinds, to_spaces = _tables(marks)
        kinds = np.frombuffer(self.data.translate(to_kinds), np.uint8)
        in_word = kinds == 0
        self.places = np.flatnonzero((kinds[1:] > 1) | (in_word[1:] > in_word[:-1])) + 1
        self.kinds = kinds[self.places]
        self.firsts = np.searchsorted(self.places, np.cumsum([1] + [len(piece) + 1 for piece in pieces[:-1]]))

        # Keep each word and the one space after it, so that one call to `split` makes all the strings.
        spaced = np.frombuffer(self.data.translate(to_spaces), np.uint8)[1:][in_word[1:] | in_word[:-1]]
        self.words = objects(spaced.tobytes().decode("utf-8", "surrogatepass").split(" "))
        if quoting and any(quoting.quote in text for text in texts):
            self.words = objects([quoting.reveal(word) if quoting.quote in word else word for word in self.words])
        self.words[-1] = None
        self.word_numbers = (self.kinds == 0).cumsum() - 1

    def depths(self, opens: np.ndarray, closes: np.ndarray) -> np.ndarray:
        """The number of brackets that are open just before each token."""
        steps = opens.view(np.int8) - closes.view(np.int8)
        return steps.cumsum() - steps

    def words_at(self, tokens: np.ndarray, present: np.ndarray) -> np.ndarray:
        """The text of some tokens, and None where they are not `present`."""
        return self.words[np.where(present, self.word_numbers.take(tokens, mode="clip"), -1)]

    def fault(self, where: np.ndarray, problem: str) -> Malformed:
        """An error at the first token that `where` marks."""
        before = self.data[1 : self.places[where.argmax()]]
        return Malformed(problem, offset=len(before.decode("utf-8", "surrogatepass")))
