"""Tables for people, and CSV files for programs and spreadsheets."""

from __future__ import annotations

import csv
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rootward.structures import Structures

_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def printable(text: Any) -> str:
    """Text from a user's file without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def show_table(rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def show_figures(models: Mapping[str, Mapping[str, float]]) -> None:
    """A row for each model, and a column for each figure of the first."""
    from rootward.training.metrics import title, written

    names = list(next(iter(models.values())))
    rows = [[model, *(written(n, row[n]) if n in row else "" for n in names)] for model, row in models.items()]
    show_table([["", *map(title, names)], *rows], "  ")


def identify(structures: Structures, per_node: bool) -> dict[str, Any]:
    """The columns that say which structure, or which node of it, each row is about."""
    import numpy as np

    ids = structures.globals["id"]
    if not per_node:
        return {"id": ids}
    owner = structures.owner
    return {"id": ids[owner], "node": np.arange(structures.num_nodes) - structures.node_offsets[owner]}


def write_csv(path: str | None, chunks: Iterable[Mapping[str, Any]]) -> None:
    """Write chunks of named columns to a file, atomically, or else to standard output."""
    from rootward.storage.atomic import replacing

    with (
        replacing(path, "w", encoding="utf-8", errors="replace", newline="")
        if path
        else nullcontext(sys.stdout) as file
    ):
        writer = csv.writer(file, lineterminator="\n")
        for number, columns in enumerate(chunks):
            if not number:
                writer.writerow(map(_as_text, columns))
            writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def write_npy(path: str, chunks: Iterable[Any]) -> None:
    """Write chunks of rows as one array, atomically, without holding them all."""
    from numpy.lib import format

    from rootward.storage.atomic import replacing

    with replacing(path) as file:
        rows = 0
        for chunk in chunks:
            # NumPy pads a header so that it keeps its length as the first dimension grows.
            rows += len(chunk)
            file.seek(0)
            format.write_array_header_1_0(
                file,
                format.header_data_from_array_1_0(chunk) | {"shape": (rows, chunk.shape[1]), "fortran_order": False},
            )
            file.seek(0, os.SEEK_END)
            file.write(chunk.tobytes())


def _cells(column: Any) -> Iterable[Any]:
    if column.dtype.kind == "f":
        return map("{:.7g}".format if column.itemsize == 4 else "{:.10g}".format, column.tolist())
    return map(_as_text, column.tolist()) if column.dtype.kind == "O" else column.tolist()


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
