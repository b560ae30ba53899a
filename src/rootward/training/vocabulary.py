"""From categories and words to rows of an embedding table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

SMALL, LARGE, LARGEST = 100, 1000, 200_000  # sizes of a vocabulary
MOST_WORDS = 256  # of one value

# Words of camelCase and snake_case, whole numbers, words of other scripts, and runs of operator signs.
_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+|[<>=!~*+/%&|@^]+")


def words(text: Any) -> list[str]:
    """
    >>> words("parseHTTPHeader(max_size >= 10)")
    ['parse', 'HTTP', 'Header', 'max', 'size', '>=', '10']
    """
    return _WORD.findall(text)[:MOST_WORDS] if isinstance(text, str) else []


def tokens(text: Any) -> list[str]:
    """The words of text that a reader has already put spaces between."""
    return text.split()[:MOST_WORDS] if isinstance(text, str) else []


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def spelled(value: Any) -> str:
    """One spelling for a value that a file gives as 3, another as 3.0 and a third as "3"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def choose_entries(values: Iterable[Any], min_count: int) -> list[str]:
    """The values that get a row of their own, most frequent first.

    A small vocabulary keeps everything. A larger one leaves out rare values, and a large one also ignores case.
    """
    seen = Counter(values)
    counts = Counter[str]()
    for value, count in seen.items():
        if not is_missing(value):
            counts[spelled(value).lower() if len(seen) > LARGE else spelled(value)] += count
    least = min_count if len(counts) > SMALL else 1
    return [entry for entry, count in counts.most_common(LARGEST) if count >= least]


class Vocabulary(dict[Any, int]):
    """Gives any value a row: `first` if it is missing, `first + 1` if it is unknown, then one for each entry."""

    def __init__(self, entries: list[str], first: int) -> None:
        super().__init__(zip(entries, range(first + 2, first + 2 + len(entries)), strict=True))
        self.first, self.unknown, self.end = first, first + 1, first + 2 + len(entries)
        self[None] = first

    def __missing__(self, value: Any) -> int:
        if is_missing(value):
            return self.first
        text = spelled(value)
        return self.get(text) or self.get(text.lower(), self.unknown)

    def rows(self, values: list[Any]) -> list[int]:
        if len(values) > 1000:  # spell each distinct value once
            return list(map({value: self[value] for value in set(values)}.__getitem__, values))
        return list(map(self.__getitem__, values))
