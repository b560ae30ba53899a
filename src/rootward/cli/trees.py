"""Trees as a command's result."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from rootward.cli.output import printable

if TYPE_CHECKING:
    from rootward.structures import Structures


def write_trees(path: str | None, trees: Structures, format: str) -> None:
    """Write a file in the format that its suffix names, or else print in `format`."""
    from rootward.formats import write

    if path:
        write(trees, path)
        return
    text = write(trees, format=format) or ""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    click.echo(text, nl=False, color=True)  # or click would strip what looks like a colour from a word
