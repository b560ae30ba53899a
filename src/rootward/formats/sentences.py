"""Plain text with a sentence on each line."""

from __future__ import annotations

import re
from typing import Any

from rootward.formats.files import find
from rootward.formats.reader import Reader

_BETWEEN_SPACES = re.compile(r"[^ \t\r\n\f\v]+")  # a no-break space can be part of a treebank's token
_TOKEN = re.compile(
    r"""(?: [^\W\d_]\. ){2,} | (?: Mrs? | Ms | Dr | St | Prof | Jr | vs | etc )\.(?!\s*$)     # U.S., Dr.
      | \w+(?=n['\u2019]t\b) | n['\u2019]t\b | ['\u2019](?: s | m | d | re | ve | ll )\b
      | \w+ (?: (?: [-./@&] | (?<=\d)[,:](?=\d) | ['\u2019](?!(?: s | m | d | re | ve | ll )\b) ) \w+ )*
      | \.\.\. | -- | `` | '' | \S""",
    re.VERBOSE | re.IGNORECASE,
)


def split_tokens(sentence: str) -> list[str]:
    """The tokens of text that already has spaces between them."""
    return _BETWEEN_SPACES.findall(sentence)


def tokenise(sentence: str) -> list[str]:
    """Split punctuation and English clitics from words, as the Penn Treebank does.

    >>> " ".join(tokenise("Dr. O'Neil's well-made film (1,000 cuts!) isn't dull."))
    "Dr. O'Neil 's well-made film ( 1,000 cuts ! ) is n't dull ."
    """
    return _TOKEN.findall(sentence)


def read_sentences(source: Any, raw: bool = False, encoding: str = "utf-8-sig") -> list[list[str]]:
    """The tokens of each line that has some, from files, folders or globs. `raw` text goes through `tokenise`."""
    lines = (line for file in find(source, Reader(encoding=encoding)) for _, line in file.lines())
    return list(filter(None, map(tokenise if raw else split_tokens, lines)))
