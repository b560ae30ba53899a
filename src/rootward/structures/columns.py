"""Named, typed arrays with one row per node, edge or structure.

A column is a NumPy array, a SciPy sparse array or a tensor. Its type is its dtype: integers, booleans,
floats (NaN is missing), dates (NaT is missing), or text as `object` (None is missing).
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from rootward.errors import DataError, MissingColumnError

Column = Any


def is_tensor(values: object) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def is_sparse(values: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def as_column(values: Any) -> Column:
    """Give a sequence of Python values the narrowest column type that loses none of them."""
    if is_tensor(values):
        return values
    if is_sparse(values):
        return sys.modules["scipy.sparse"].csr_array(values)
    if not hasattr(values, "dtype"):
        values = list(values)
        types = set(map(type, values))
        if type(None) in types and all(issubclass(kind, Real) for kind in types - {type(None)}):
            exact = all(value is None or not abs(value) > 2**53 or isinstance(value, float) for value in values)
            return np.array(values, np.float64 if exact and len(types) > 1 else object)
        if any(issubclass(kind, str | None) for kind in types):
            return np.fromiter(values, object, len(values))
    array = np.asarray(values)
    return array.astype(object) if array.dtype.kind in "UT" else array


def type_name(column: Column) -> str:
    """One of text, date, boolean, integer and number, with the shape of a row if it has one."""
    if is_tensor(column):
        name = "number" if column.is_floating_point() else "boolean" if "bool" in str(column.dtype) else "integer"
    else:
        name = {"O": "text", "M": "date", "b": "boolean", "i": "integer", "u": "integer"}.get(
            column.dtype.kind, "number"
        )
    return name + (str(list(column.shape[1:])) if column.ndim > 1 else "")


def _missing(like: Column, rows: int) -> Column:
    shape = (rows, *like.shape[1:])
    if is_sparse(like):
        return type(like)(shape, dtype=like.dtype)
    if is_tensor(like):
        return (like if like.is_floating_point() else like[:0].float()).new_full(shape, np.nan)
    filler = {"O": None, "M": np.datetime64("NaT", "s")}.get(like.dtype.kind, np.nan)
    return np.full(shape, filler, like.dtype if like.dtype.kind == "f" else None)


def join(pieces: list[Column]) -> Column:
    """The rows of all pieces of one column."""
    if type(pieces[0]) is np.ndarray:
        return np.concatenate(pieces)
    if is_sparse(pieces[0]):
        return sys.modules["scipy.sparse"].vstack(pieces, format="csr")
    torch = sys.modules["torch"]
    return torch.cat([torch.as_tensor(piece) for piece in pieces])


class Columns(MutableMapping[str, Column]):
    """A dict of columns that all have `rows` rows."""

    __slots__ = ("_columns", "owner", "rows")

    def __init__(self, owner: str, rows: int, columns: Mapping[str, Any] | None = None) -> None:
        self.owner, self.rows = owner, rows
        self._columns: MutableMapping[str, Column] = {}
        if columns is not None:
            for name, values in columns.items():
                self[name] = values

    @staticmethod
    def unchecked(owner: str, rows: int, columns: MutableMapping[str, Column]) -> Columns:
        """Adopt columns that are known to be arrays of `rows` rows."""
        adopted = Columns(owner, rows)
        adopted._columns = columns
        return adopted

    def __getitem__(self, name: str) -> Column:
        try:
            return self._columns[name]
        except KeyError:
            known = ", ".join(map(repr, self)) or "none"
            raise MissingColumnError(f"there is no {self.owner} column {name!r}. Those there are: {known}.") from None

    def __setitem__(self, name: str, values: Any) -> None:
        column = as_column(values)
        if column.shape[:1] != (self.rows,):
            raise DataError(
                f"column {name!r} has shape {tuple(column.shape)}, but needs {self.rows} rows, one per {self.owner}."
            )
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name}: {type_name(column)}" for name, column in self.items()) + "}"

    def copy(self) -> Columns:
        """With a copy of each column."""
        copied = Columns(self.owner, self.rows)
        for name, column in self._columns.items():
            copied._columns[name] = column.copy() if type(column) is np.ndarray else join([column])
        return copied

    def take(self, rows: np.ndarray) -> Columns:
        """The given rows of every column."""
        return Columns.unchecked(self.owner, len(rows), {name: column[rows] for name, column in self._columns.items()})

    def records(self) -> list[dict[str, Any]]:
        """A dict of plain Python values for each row, without those that are missing."""
        rows: list[dict[str, Any]] = [{} for _ in range(self.rows)]
        for name, column in self._columns.items():
            values = column.toarray() if is_sparse(column) else column
            for row, value in zip(rows, values.tolist(), strict=True):
                if value is not None and value == value:
                    row[name] = value
        return rows

    @staticmethod
    def concatenate(owner: str, rows: int, parts: Sequence[Columns]) -> Columns:
        """The rows of all parts. Where a part lacks a column, its values are missing."""
        joined, tables = Columns(owner, rows), [part._columns for part in parts]
        if not any(tables):
            return joined
        for name in tables[0] if len(set().union(*tables)) == len(tables[0]) else dict.fromkeys(chain(*tables)):
            try:
                pieces = [table[name] for table in tables]
            except KeyError:
                like = next(table[name] for table in tables if name in table)
                pieces = [part[name] if name in part else _missing(like, part.rows) for part in parts]
            try:
                joined._columns[name] = join(pieces)
            except (TypeError, ValueError, RuntimeError):
                types = " and ".join(sorted({type_name(piece) for piece in pieces}))
                raise DataError(f"{owner} column {name!r} cannot be joined: it holds {types}.") from None
        return joined
