"""Tables that hold no structures: pairs of ids, and series with a column for each node."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rootward.errors import DataError, FormatError
from rootward.formats.column_types import Schema, as_key
from rootward.formats.files import find
from rootward.formats.reader import Malformed, Reader, objects
from rootward.formats.tables import Table, cell_of, simplified
from rootward.structures import Structures

_TIME_NAMES = ("", "time", "timestamp", "date", "datetime", "step", "t", "hour", "day", "week", "month", "year")


def _frame(source: Any, settings: Reader) -> pd.DataFrame:
    """A file's cells, untyped and indexed by line; or whatever else pandas takes for a table."""
    if not isinstance(source, str | os.PathLike):
        try:
            return pd.DataFrame(source)
        except (ValueError, TypeError) as error:
            raise DataError(f"expected a file, a DataFrame or an array with two dimensions: {error}") from None
    files = find(source, settings)
    if len(files) != 1:
        raise DataError(f"expected one table, but {source} names {len(files)} files.")
    table = Table(files[0])
    rows = dict(table.rows())
    for line, cells in rows.items():
        if isinstance(cells, Malformed):
            raise FormatError(f"{source}, line {line}: {cells}")
    frame = pd.DataFrame(list(rows.values()), pd.Index(rows, name="line"), table.names, dtype=object)
    return frame.loc[:, (frame.columns != "") | frame.notna().any().to_numpy()]


def read_pairs(source: Any, names: Sequence[str], **options: Any) -> list[pd.Categorical]:
    """Two columns of ids, as text: those with these names, perhaps with `_id`; or the only two, if neither has one."""
    frame = _frame(source, Reader(**options))
    origin = source if frame.index.name == "line" else "the table"
    headers = [simplified(str(header)) for header in frame.columns]
    found = [
        [at for at, header in enumerate(headers) if header in (name, f"{name}id")] for name in map(simplified, names)
    ]
    places = [each[0] for each in found if each]
    if len(set(places)) < 2:
        if len(headers) != 2 or (places and names[0] != names[1]):
            raise DataError(f"{origin} needs the columns {names[0]!r} and {names[1]!r}, but has {list(frame.columns)}.")
        places = [0, 1]
        if frame.index.name == "line" and any(name.isdecimal() or name in frame[name].array for name in frame.columns):
            raise FormatError(f"{source} starts with the ids {list(frame.columns)}. Put a header above them.")
    columns = [as_ids(frame.iloc[:, place]) for place in places]
    for row in np.flatnonzero(columns[0].isna() | columns[1].isna())[:1]:
        where = f"line {frame.index[row]}" if frame.index.name == "line" else f"row {row}"
        raise DataError(f"{origin}, {where}: an id is missing. Fill it in, or remove the row.")
    return columns


def as_ids(values: Any) -> pd.Categorical:
    """Ids as text, so that 7, 7.0 and "7" are the same."""
    codes, distinct = pd.factorize(pd.Series(values))
    keys = objects([as_key(cell_of(value)) for value in distinct.tolist()] + [None])
    merged, names = pd.factorize(keys, sort=True)
    return pd.Categorical.from_codes(merged[codes], pd.Index(names, dtype=object))


def read_series(source: Any, **options: Any) -> tuple[np.ndarray, list[str] | None]:
    """A row for each time, the oldest first, and a column for each node, with the columns' names if they have any.

    A column of dates, or one called time, date, step or the like, or a frame's index of dates, only orders the rows.
    """
    settings = Reader(**options)
    frame = _frame(source, settings)
    named = not isinstance(frame.columns, pd.RangeIndex)
    if frame.index.name == "line":
        frame = _typed(frame, source, settings)
    times = [
        name
        for name, kind in frame.dtypes.items()
        if kind.kind == "M" or (name == frame.columns[0] and simplified(str(name)) in _TIME_NAMES)
    ]
    if times or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.set_index(times) if times else frame
        if frame.index.has_duplicates or frame.index.to_frame().isna().any(axis=None):
            raise DataError("a time is missing or occurs twice. Give a row for each time, and a column for each node.")
        if not pd.api.types.is_string_dtype(frame.index):
            frame = frame.sort_index()
        elif (timed := frame.index.str.contains(r"\d")).any() and not timed.all():
            raise DataError(f"{frame.index[timed.argmin()]!r} is no time. Remove totals and notes from the series.")
    try:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"a series must hold numbers, but does not: {error}.") from None
    if np.isinf(values).any():
        raise DataError(f"the series {frame.columns[np.isinf(values).any(0).argmax()]!r} holds an infinity. Empty it.")
    return values, as_ids(frame.columns).tolist() if named else None


def _typed(frame: pd.DataFrame, source: Any, settings: Reader) -> pd.DataFrame:
    if any(simplified(name).isdecimal() and not name.isdecimal() for name in frame.columns):
        raise FormatError(f"{source} starts with values, {list(frame.columns[:3])}. Put the nodes' names above them.")
    columns = {name + " " * (name in ("id", "file")): frame[name].to_numpy() for name in frame.columns}  # not reserved
    rows, schema = Structures(np.tile([1, 0], (len(frame), 1)), [], globals=columns), Schema(settings)
    schema.add(rows)
    schema.apply(rows)
    return pd.DataFrame(dict(zip(frame.columns, rows.globals.values(), strict=True)))
