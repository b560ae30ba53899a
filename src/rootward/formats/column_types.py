"""From columns of text or JSON values to typed ones.

A column's type is the first spelling below that fits all its values. The spellings that fit a whole file are those
that fit each chunk of it, so the result does not depend on the chunks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from rootward.errors import DataError, FormatError
from rootward.formats.reader import OWNERS, Reader, objects
from rootward.structures import Structures

_WHOLE = r"(?:0|[1-9][0-9]*)"  # 007 is a code, not a number
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,17})")
_BOOLEANS = {"true": True, "false": False}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE = re.compile(
    r"(\w{1,9})[-/. ]+(\w{1,9})[-/., ]+([0-9]{1,4})(?:,? +([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?)?"
)


def _integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(text)
    return int(text)


def _number(point: str, groups: str) -> Callable[[str], float]:
    whole = rf"(?:{_WHOLE}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?"
    pattern = re.compile(rf"(?![0-9]{{19,}}$)[-+\u2212]?(?:{digits}|inf|infinity|nan)", re.IGNORECASE)
    plain = str.maketrans({point: ".", "\u2212": "-"} | dict.fromkeys(groups))

    def convert(text: str) -> float:
        if not pattern.fullmatch(text):
            raise ValueError(text)
        return float(text.translate(plain))

    return convert


def iso_date(text: str) -> datetime:
    """A date or time written year first, in UTC if it has a zone."""
    if text[4:5] != "-" or text[7:8] != "-":
        raise ValueError(text)
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _date(text: str, day_first: bool | None) -> datetime:
    """With `day_first` None, only dates that have one reading."""
    try:
        return iso_date(text)
    except ValueError:
        if not (found := _DATE.fullmatch(text.lower())):
            raise
    first, second, third, hour, minute, seconds, half = found.groups("0")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif len(third) in (2, 4) and (first.isalpha() or second.isalpha() or day_first is not None):
        day, month = (first, second) if second.isalpha() or (day_first and first.isdigit()) else (second, first)
        year = third if len(third) == 4 else ("20" if third < "69" else "19") + third
    else:
        raise ValueError(text)
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    months = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return datetime(int(year), months, int(day), hours, int(minute), int(seconds))


SPELLINGS: dict[str, tuple[Callable[[str], Any], Any]] = {
    "integer": (_integer, np.int64),
    "number": (_number(".", ",'\xa0\u202f "), np.float64),
    "number with a decimal comma": (_number(",", ".'\xa0\u202f "), np.float64),
    "boolean": (lambda text: _BOOLEANS[text.lower()], np.bool_),
    "date": (partial(_date, day_first=None), "datetime64[us]"),
    "date, day first": (partial(_date, day_first=True), "datetime64[us]"),
    "date, month first": (partial(_date, day_first=False), "datetime64[us]"),
    "text": (str, object),
}
_NUMBERS = {"number", "number with a decimal comma", "text"}


def as_text(value: Any) -> str | None:
    """A value of JSON or a spreadsheet as a text file would hold it."""
    return value if value is None or type(value) is str else str(value).lower() if type(value) is bool else str(value)


class Survey:
    """The spellings that fit the values of one column so far."""

    def __init__(self) -> None:
        self.fits, self.filled = set(SPELLINGS), 0
        self.example: str | None = None  # a value whose meaning depends on the spelling

    def add(self, column: np.ndarray) -> None:
        values = column.tolist()
        distinct = set(values)
        self.filled += len(values) - (values.count(None) if None in distinct else 0)
        distinct.discard(None)
        kinds = {str} if set(map(type, distinct)) == {str} else set(map(type, values))  # a set merges 1, 1.0 and True
        if float in kinds:
            self.fits &= {"number", "text"}
        if int in kinds:
            largest = max(abs(value) for value in distinct if isinstance(value, int | float))
            self.fits &= {"integer", *_NUMBERS} if largest < 1e18 or float in kinds else {"text"}
        if bool in kinds:
            self.fits &= {"boolean", "text"}
        texts = [value for value in distinct if type(value) is str]
        for spelling in self.fits - {"text"}:
            try:
                for text in texts:
                    SPELLINGS[spelling][0](text)
            except (ValueError, KeyError, OverflowError):
                self.fits.discard(spelling)
        if len(self.fits) > 2:
            self.example = self.example or min((text for text in texts if "," in text or "/" in text), default=None)

    def choose(self, name: str, reader: Reader, wanted: str | None) -> str:
        if wanted in self.fits:
            return wanted
        unwanted = {
            ".": "number with a decimal comma",
            ",": "number",
            True: "date, month first",
            False: "date, day first",
        }
        fits = self.fits - {unwanted.get(reader.decimal or ""), unwanted.get(reader.day_first)}  # type: ignore[arg-type]
        best = next(spelling for spelling in SPELLINGS if spelling in fits) if self.filled else "text"
        if best == "number" and "number with a decimal comma" in fits and "," in (self.example or ""):
            raise FormatError(
                f"column {name!r} holds numbers such as {self.example}, whose comma may mark decimals or thousands. "
                'Pass decimal="," or decimal=".".'
            )
        if best == "date, day first" and "date, month first" in fits:
            raise FormatError(
                f"column {name!r} holds dates{f' such as {self.example}' if self.example else ''} that may start "
                "with the day or the month. Pass day_first=True or day_first=False."
            )
        return best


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
        wanted = self.reader.types or {}
        for (owner, name), survey in self.surveys.items():
            yield owner, name, survey.choose(name, self.reader, wanted.get(f"{owner}.{name}", wanted.get(name)))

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
