"""From columns of text or JSON values to typed ones.

A column's type is the first spelling below that fits all its values. The spellings that fit a whole file are those
that fit each chunk of it, so the result does not depend on the chunks.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rootward.errors import DataError, FormatError
from rootward.formats.dates import date
from rootward.formats.reader import OWNERS, Reader, objects
from rootward.structures import Structures

POINT, COMMA = "number", "number with a decimal comma"
DAY_FIRST, MONTH_FIRST = "date, day first", "date, month first"

_WHOLE = r"(?:0|[1-9][0-9]*)"  # 007 is a code, not a number
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,17})")
_PLAIN_NUMBER = re.compile(rf"[-+]?{_WHOLE}([.,][0-9]+)?")
_BOOLEANS = {"true": True, "false": False}
_CURRENCIES = " $€£¥"


def _integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(text)
    return int(text)


def _number(point: str, groups: str) -> Callable[[str], float]:
    whole = rf"(?:{_WHOLE}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?"
    pattern = re.compile(rf"(?![0-9]{{19,}}$)[-+]?(?:{digits}|inf|infinity|nan)", re.IGNORECASE)
    plain = str.maketrans({point: "."} | dict.fromkeys(groups))

    def convert(text: str) -> float:
        scale = 1.0
        if not pattern.fullmatch(text):  # perhaps as accountants write: $5, (5), 5- or 5%
            text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip(_CURRENCIES)
            if negative := re.fullmatch(r"\((.+)\)|(.+)-|-(.+)", text):
                text, scale = negative[negative.lastindex or 0].strip(_CURRENCIES), -1
            if text.endswith("%"):
                text, scale = text[:-1].rstrip(), scale * 100
            if not pattern.fullmatch(text):
                raise ValueError(text)
        return float(text.translate(plain)) / scale

    return convert


SPELLINGS: dict[str, tuple[Callable[[str], Any], Any]] = {
    "integer": (_integer, np.int64),
    POINT: (_number(".", ",' "), np.float64),
    COMMA: (_number(",", ".' "), np.float64),
    "boolean": (lambda text: _BOOLEANS[text.lower()], np.bool_),
    "date": (date, "datetime64[us]"),
    DAY_FIRST: (partial(date, day_first=True), "datetime64[us]"),
    MONTH_FIRST: (partial(date, day_first=False), "datetime64[us]"),
    "text": (str, object),
}


def as_text(value: Any) -> str | None:
    """A value of JSON or a spreadsheet as a text file would hold it."""
    return value if value is None or type(value) is str else str(value).lower() if type(value) is bool else str(value)


def as_key(value: Any) -> str | None:
    """An id as text to match by. A frame with gaps writes its integers as 1.0."""
    text = as_text(value)
    return text[:-2] if text and text.endswith(".0") and _INTEGER.fullmatch(text[:-2]) else text


class Survey:
    """What the values of one column have shown so far."""

    def __init__(self) -> None:
        self.fits, self.filled = set(SPELLINGS), 0
        self.numbers, self.fractions = 0, False
        self.stray: str | None = None  # the first value that is not a plain number
        self.marked: str | None = None  # the first value with a comma or a slash

    def add(self, column: np.ndarray) -> None:
        values = column.tolist()
        counts = Counter(values)
        self.filled += len(values) - counts.pop(None, 0)
        texts = [value for value in counts if type(value) is str]
        if len(texts) < len(counts):
            self._add_typed(values, counts)
        for text in texts:
            if plain := _PLAIN_NUMBER.fullmatch(text):
                self.numbers, self.fractions = self.numbers + counts[text], self.fractions or bool(plain[1])
            elif self.stray is None:
                self.stray = text
        self.marked = self.marked or next((text for text in texts if "," in text or "/" in text), None)
        for spelling in self.fits - {"text"}:
            try:
                for text in texts:
                    SPELLINGS[spelling][0](text)
            except (ValueError, KeyError, OverflowError):
                self.fits.discard(spelling)

    def _add_typed(self, values: list[Any], counts: Counter[Any]) -> None:
        kinds = Counter(map(type, values))  # not of `counts`, which merges 1, 1.0 and True
        self.numbers, self.fractions = self.numbers + kinds[int] + kinds[float], self.fractions or float in kinds
        if float in kinds:
            self.fits &= {POINT, COMMA, "text"}
        if int in kinds:
            huge = any(type(value) is int and abs(value) >= 10**18 for value in counts)
            self.fits &= {"text"} if huge else {"integer", POINT, COMMA, "text"}
        if bool in kinds:
            self.fits &= {"boolean", "text"}

    def choose(self, name: str, excluded: set[str], is_used: bool) -> str:
        fits = self.fits - excluded
        best = next(spelling for spelling in SPELLINGS if spelling in fits) if self.filled else "text"
        if best == POINT and COMMA in fits and self.marked:
            raise FormatError(
                f"column {name!r} holds numbers such as {self.marked}, whose comma may mark decimals or thousands. "
                'Pass decimal="," or decimal=".".'
            )
        if best == DAY_FIRST and MONTH_FIRST in fits and is_used:
            raise FormatError(
                f"column {name!r} holds dates such as {self.marked or self.stray} that may start with the day or the "
                "month. Pass day_first=True or day_first=False."
            )
        if best == "text" and is_used and self.stray and self.fractions and self.numbers * 4 >= self.filled * 3:
            raise FormatError(
                f"column {name!r} holds numbers, but also {self.stray[:60]!r}. Correct or empty that value, or pass "
                f'types={{"{name}": "text"}}.'
            )
        return "text" if best == DAY_FIRST and MONTH_FIRST in fits else best


def convert(column: np.ndarray, spelling: str, gaps: bool = False) -> np.ndarray:
    """Integers and booleans with gaps become floats."""
    read, dtype = SPELLINGS[spelling]
    values = column.tolist()
    distinct = set(values)
    if spelling == "text":
        return column if set(map(type, distinct)) <= {str, type(None)} else objects(list(map(as_text, values)))
    if dtype in (np.int64, np.bool_) and (gaps or None in distinct):
        dtype = np.float64
    meanings = {value: read(value) if type(value) is str else value for value in distinct}
    return np.array(list(map(meanings.__getitem__, values)), dtype)


class Schema:
    """Every column of some chunks, and the one type that each will have in all of them."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.rows = reader, dict.fromkeys(OWNERS, 0)
        self.surveys: dict[tuple[str, str], Survey] = {}
        if reader.decimal not in (None, ".", ",") or reader.day_first not in (None, True, False):
            raise DataError('decimal must be "." or ",", and day_first True or False.')
        if unknown := set((reader.types or {}).values()) - set(SPELLINGS):
            raise DataError(f"there is no column type {min(unknown)!r}. Choose from: {'; '.join(SPELLINGS)}.")

    def add(self, chunk: Structures) -> None:
        for owner in OWNERS:
            columns = getattr(chunk, owner)
            self.rows[owner] += columns.rows
            for name, column in columns.items():
                if self.reader.is_untyped(owner, name) and column.dtype == object:
                    self.surveys.setdefault((owner, name), Survey()).add(column)

    def _spellings(self) -> Iterator[tuple[str, str, str]]:
        reader, wanted = self.reader, self.reader.types or {}
        stated = {(".", COMMA), (",", POINT), (True, MONTH_FIRST), (False, DAY_FIRST)}
        excluded = {spelling for option, spelling in stated if option in (reader.decimal, reader.day_first)}
        for (owner, name), survey in self.surveys.items():
            unlikely = self._unlikely(survey, excluded)
            spelling = wanted.get(name) or wanted.get(f"{owner}.{name}")
            if spelling not in survey.fits or (spelling in unlikely and name not in wanted):
                # The labels of brackets and terms may well mix numbers with words.
                is_used = (name in reader.targets or reader.is_input(owner, name)) and name not in reader.untyped
                spelling = survey.choose(name, unlikely, is_used)
            yield owner, name, spelling

    def _unlikely(self, survey: Survey, excluded: set[str]) -> set[str]:
        """Where a column could be read in two ways, the one that the options or else the other columns rule out."""
        against = set(excluded)
        for pair in {POINT, COMMA}, {DAY_FIRST, MONTH_FIRST}:
            if pair <= survey.fits - excluded and "integer" not in survey.fits:
                ruled_out = {min(rest) for other in self.surveys.values() if len(rest := pair - other.fits) == 1}
                against |= ruled_out if len(ruled_out) == 1 else set()
        return against

    @property
    def types(self) -> dict[str, str]:
        """The `types` option that reads further files in the same way. An empty column has no type yet."""
        found = self._spellings()
        filled = {f"{owner}.{name}": spelling for owner, name, spelling in found if self.surveys[owner, name].filled}
        return (self.reader.types or {}) | filled

    def apply(self, chunk: Structures) -> None:
        for owner, name, spelling in self._spellings():
            columns = getattr(chunk, owner)
            column = columns[name] if name in columns else np.full(columns.rows, None)
            columns[name] = convert(column, spelling, self.surveys[owner, name].filled < self.rows[owner])
