"""Dates and times as people write them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime

_EPOCH = datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
_DATE = re.compile(
    r"([0-9]{1,4}|[a-z]{3,9})[-/. ]+([0-9]{1,2}|[a-z]{3,9})[-/., ]+([0-9]{1,4})"
    r"(?:,? +([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?)?",
    re.IGNORECASE,
)


def date(text: str, day_first: bool | None = None) -> datetime:
    """A moment, in UTC if it has a zone, or a `ValueError`. Without `day_first`, 02/03/2021 is none."""
    if text[4:5] == "-" == text[7:8]:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=None) - (moment.utcoffset() or UTC.utcoffset(None))
    if not (found := _DATE.fullmatch(text.lower())):
        raise ValueError(text)
    first, second, third, hour, minute, seconds, half = found.groups("0")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif len(third) in (2, 4) and (first.isalpha() or second.isalpha() or day_first is not None):
        day, month = (first, second) if second.isalpha() or (day_first and first.isdigit()) else (second, first)
        year = third if len(third) == 4 else ("20" if third < "69" else "19") + third
    else:
        raise ValueError(text)
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    return datetime(int(year), _MONTH_NUMBERS.get(month) or int(month), int(day), hours, int(minute), int(seconds))


def days(text: str, day_first: bool | None = None) -> set[float]:
    """The days since 1970 that a text can mean: none, one or, without `day_first`, two."""
    found = set()
    if 8 <= len(text) <= 35 and re.search(r"(?<![0-9])[0-9]{4}(?![0-9])", text):
        for order in (True, False) if day_first is None and text[4] != "-" else (day_first,):
            with suppress(ValueError, OverflowError):
                found.add((date(text, order) - _EPOCH).total_seconds() / 86400)
    return found
