"""Which columns become inputs."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rootward.errors import DataError, MissingColumnError
from rootward.structures import Structures
from rootward.structures.columns import is_sparse
from rootward.training.scales import as_numbers, on_host
from rootward.training.targets import Labels, describe_columns
from rootward.training.vocabulary import is_missing, spelled

LEVELS = ("nodes", "edges", "globals")
FEW = 20  # with fewer rows than this, a column matches a pattern too easily by chance
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(u?u?id|guid|index|idx|row))$|[a-z]I[Dd]$|^Unnamed: \d+$")


class Selection(NamedTuple):
    inputs: dict[str, list[str]]  # columns by level
    left_out: dict[str, str]  # the reason for each other column


def as_names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def select(structures: Structures, use: Sequence[str], ignore: Sequence[str], labels: Labels | None) -> Selection:
    """Choose the inputs. Columns named in `use` are taken whatever they look like."""
    tables = {level: getattr(structures, level) for level in LEVELS}
    for name in (*use, *ignore):
        if not any(name in table for table in tables.values()):
            raise MissingColumnError(f"there is no column {name!r}. Columns {describe_columns(structures)}.")
    chosen: dict[str, list[str]] = {level: [] for level in LEVELS}
    left_out: dict[str, str] = {}
    for level, table in tables.items():
        for name, column in table.items():
            if labels and level == labels.level and name in labels.columns:
                if name in use:
                    raise DataError(f"{name!r} is the target, so it cannot be an input too. Take it out of `use`.")
                continue
            if name in ignore or (use and name not in use):
                reason = "not chosen"
            elif column.dtype == object and not all(issubclass(kind, Hashable) for kind in set(map(type, column))):
                raise DataError(f"column {name!r} holds lists or dicts. Make it text or numbers, or ignore it.")
            elif use or is_sparse(column) or column.ndim > 1:
                reason = ""
            else:
                reason = _objection(structures, level, name, on_host(column), labels)
            if reason:
                left_out[name] = reason
            else:
                chosen[level].append(name)
    return Selection(chosen, left_out)


def _objection(structures: Structures, level: str, name: str, column: np.ndarray, labels: Labels | None) -> str:
    if name in structures.reading.get("not_inputs", {}).get(level, ()):
        return "not an input in this format"
    codes, known = _numbered(column)
    distinct = codes.max(initial=-1) + 1
    if not distinct or (distinct == 1 and known.all()):
        return "constant"
    if _is_identifier(structures, level, name, column, codes, known):
        return "an identifier"
    if labels and level != "edges":
        if labels.level == "globals" and level == "nodes" and len(structures.roots) == len(structures):
            column = column[structures.roots]
        elif labels.level != level:
            return ""
        if any(_is_copy(column, target) for target in labels.values):
            return "a copy of the target"
    return ""


def _numbered(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each distinct value (-1 if missing; in order, where values have one), and which are known."""
    if column.dtype.kind == "O":
        values = column.tolist()
        numbers = {value: number for number, value in enumerate(v for v in dict.fromkeys(values) if not is_missing(v))}
        codes = np.array([numbers.get(value, -1) for value in values], np.int64)
    else:
        known, codes = column == column, np.full(len(column), -1)
        codes[known] = np.unique(column[known], return_inverse=True)[1]
    return codes, codes >= 0


def _is_identifier(
    structures: Structures, level: str, name: str, column: np.ndarray, codes: np.ndarray, known: np.ndarray
) -> bool:
    distinct, rows = codes.max() + 1, int(known.sum())
    if _IDENTIFIER.search(name):
        if level == "nodes":  # nodes are often numbered afresh in each structure
            distinct = len(np.unique((structures.owner * distinct + codes)[known]))
        if distinct > 0.95 * rows:
            return True
    if level != "globals" or rows < FEW or distinct < rows:
        return False
    if column.dtype.kind == "O":
        return not any(" " in str(value) for value in column[:1000])
    return column.dtype.kind in "iu" and int(column.max()) - int(column.min()) < 2 * rows


def _is_copy(column: np.ndarray, target: np.ndarray) -> bool:
    """Whether the column is the target again: as it is, under other class names, or in other units."""
    rows = np.flatnonzero(_numbered(target)[1])
    rows = rows[:: len(rows) // 20_000 + 1]
    column, target = column[rows], target[rows]
    if len(rows) < FEW:
        return len(rows) > 2 and list(map(spelled, column.tolist())) == list(map(spelled, target.tolist()))
    (ours, known), (theirs, _) = _numbered(column), _numbered(target)
    if known.mean() < 0.9:
        return False
    ours, theirs = ours[known], theirs[known]
    values, classes = ours.max() + 1, theirs.max() + 1
    if 1 < classes == values <= len(ours) / 4:
        return len(np.unique(ours * classes + theirs)) == classes
    if "O" in (column.dtype.kind, target.dtype.kind) or min(values, classes) < FEW:
        return False
    return max(_agreement(ours, theirs), _agreement(column[known], target[known])) > 0.99999


def _agreement(first: Any, second: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(abs(np.corrcoef(as_numbers(first, ""), as_numbers(second, ""))[0, 1])))
