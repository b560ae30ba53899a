"""Files of word vectors: GloVe's text, and word2vec's text and binary, which start with a line of two counts."""

from __future__ import annotations

import lzma
import mmap
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rootward.errors import FormatError
from rootward.formats.files import COMPRESSIONS

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:([0-9]+) ([0-9]+) *\r?\n)?")
# A few of GloVe's words hold spaces, so a word runs up to the first number after it.
_WORD = re.compile(rb"\s*([^\n]+?)[ \t]+(?=[-+]?\.?[0-9][-+.0-9eE]*(?:\s|\Z))")

Entries = Iterator[tuple[bytes, slice]]


class VectorFile:
    """An index of a file's words. Only the vectors that are asked for are parsed, so a file of gigabytes opens fast.

    Attributes
    ----------
    spans : dict
        Where each word's numbers lie, in the order of the file. Of a word that is listed twice, the first counts.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.data = path, _contents(path)
        header = _HEADER.match(self.data)
        assert header
        self.binary = bool(header[1]) and ".bin" in [suffix.lower() for suffix in path.suffixes[-2:]]
        self.width = int(header[2] or 0)
        self.spans: dict[str, slice] = {}
        for word, span in self._records(header.end(), int(header[1])) if self.binary else self._lines(header.end()):
            self.spans.setdefault(word.decode(errors="replace"), span)
        if not self.spans:
            raise FormatError(f"{path} holds no word vectors. Give a GloVe or word2vec file.")
        self.width = self.width or len(self.data[next(iter(self.spans.values()))].split())

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """A row for each word or, failing that, for its lower case; zeros if the file has neither."""
        rows = np.zeros((len(words), self.width), np.float32)
        for row, word in zip(rows, words, strict=True):
            if span := self.spans.get(word) or self.spans.get(word.lower()):
                try:
                    found = self.data[span]
                    numbers = np.frombuffer(found, "<f4") if self.binary else np.array(found.split(), np.float32)
                    row[:] = np.asarray_chkfinite(numbers).reshape(self.width)
                except ValueError:
                    raise self._damaged(span.start, f"{word!r} is not followed by {self.width} numbers") from None
        return rows

    def _lines(self, start: int) -> Entries:
        while word := _WORD.match(self.data, start):
            end = self.data.find(b"\n", word.end())
            start = len(self.data) if end < 0 else end
            yield word[1], slice(word.end(), start)
        if self.data[start : start + 4096].strip():
            raise self._damaged(start + 1, "a word and its numbers should be here")

    def _records(self, start: int, count: int) -> Entries:
        for _ in range(count):
            space = self.data.find(b" ", start)
            if space < 0 or (end := space + 1 + 4 * self.width) > len(self.data):
                raise self._damaged(start, f"the file ends before its {count:,} words do")
            yield self.data[start:space].lstrip(b"\n"), slice(space + 1, end)
            start = end

    def _damaged(self, offset: int, problem: str) -> FormatError:
        line = np.count_nonzero(np.frombuffer(self.data, np.uint8)[:offset] == ord("\n")) + 1
        return FormatError(
            f"{self.path}, {f'byte {offset}' if self.binary else f'line {line}'}: {problem}. Give a whole GloVe or "
            "word2vec file; the name of a binary one must end in .bin."
        )


def _contents(path: Path) -> bytes | mmap.mmap:
    decompress = COMPRESSIONS.get(path.suffix.lower())
    try:
        with (decompress or open)(path, "rb") as file:
            if decompress or not path.stat().st_size:
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise FormatError(f"{path} cannot be read: {error}. Check that it is whole.") from None
