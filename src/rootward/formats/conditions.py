"""The columns, operators and constants in the conditions of a query plan."""

from __future__ import annotations

import re
from functools import lru_cache

from rootward.formats.dates import days

_NAME = r'(?:"(?:[^"]|"")*+"|[^\W\d][\w$]*+)'
_TOKEN = re.compile(
    rf"""
      ::{_NAME}(?:\.{_NAME})?(?:\([0-9,]*\))?(?:\ (?:with(?:out)?\ time\ zone|varying|precision))?(?:\[\])*
    | '(?P<string>(?:[^']|'')*+)'
    | (?P<parameter>\$[0-9]+|(?:hashed\ )?(?:Sub|Init)Plan)(?:\ [0-9]+)?
    | (?P<number>[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)
    | (?P<keyword>\b(?:AND|OR|NOT|IS|NULLS?|ANY|ALL|CASE|WHEN|THEN|ELSE|END|DISTINCT|FROM|DESC|FIRST|LAST)\b)
    | (?:{_NAME}\.){{0,2}}(?P<name>{_NAME})(?P<call>\()?
    | (?P<operator>[-+*/<>=~!@#%^&|?]+)
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")

Parts = tuple[str | None, str | None, str | None, float | None, int]


@lru_cache(4096)
def parts(condition: str) -> Parts:
    """Columns, operators and constants, each joined by spaces; the first number or date; the number of terms.

    Examples
    --------
    >>> parts("((t.year > 2005) AND ((kind)::text = 'tv series'::text))")
    ('year kind', '> AND =', '2005 tv_series', 2005.0, 2)
    """
    columns, operators, constants, number = [], [], [], None
    for token in _TOKEN.finditer(condition):
        kind = token.lastgroup
        if kind == "name":
            columns.append(token["name"].strip('"').replace(" ", "_"))
        elif kind in ("string", "number"):
            constants.append("_".join(token[kind].split()) or "''")
            if number is None:
                number = (
                    float(token[kind])
                    if kind == "number" or _NUMBER.fullmatch(token[kind])
                    else min(days(token[kind]), default=None)
                )
        elif kind == "parameter":
            constants.append("$" if token[kind][0] == "$" else token[kind].replace(" ", "_"))
        elif kind:
            operators.append(token["name" if kind == "call" else kind])
    terms = bool(condition) + operators.count("AND") + operators.count("OR")
    return " ".join(columns) or None, " ".join(operators) or None, " ".join(constants) or None, number, terms
