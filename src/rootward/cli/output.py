"""Tables for people, and CSV files for programs and spreadsheets."""

from __future__ import annotations

import csv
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


def figure(name: str, value: float) -> str:
    return f"{value:.1%}" if name.endswith("accuracy") else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def show_figures(models: Mapping[str, Mapping[str, float]]) -> None:
    """A row for each model, and a column for each figure of the first."""
    names = list(next(iter(models.values())))
    header = ["", *(name.replace("_", " ").replace("q error", "q-error") for name in names)]
    show_table(
        [header, *([model, *(figure(name, row[name]) for name in names)] for model, row in models.items())], "  "
    )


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


def _cells(column: Any) -> Iterable[Any]:
    if column.dtype.kind == "f":
        return map("{:.7g}".format if column.itemsize == 4 else "{:.10g}".format, column.tolist())
    return map(_as_text, column.tolist()) if column.dtype.kind == "O" else column.tolist()


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
