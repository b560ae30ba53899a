"""The limits on a spreadsheet, checked before its library holds each sheet as a full grid, however empty."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce

from rootward.errors import FormatError
from rootward.formats.files import DAMAGE, File

_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>]*+(?<!/)>(?!</)""")
_OPEN_TAG = re.compile(rb"<table:(?:covered-)?(table(?:-row|-cell)?)(?![\w-])([^<>]*+)")
_REPEATS = re.compile(rb"""-repeated\s*=\s*["']\+?0*([0-9]{1,12})""")


def require_workbook(file: File, data: bytes) -> None:
    with suppress(*DAMAGE, RuntimeError):  # its own library reports damage
        archive = zipfile.ZipFile(io.BytesIO(data))
        file.require_expansion(sum(info.file_size for info in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name:
                require_extent(file, *_excel_extent(archive.read(name)))
            elif name == "content.xml":
                for extent in _open_document_extents(archive.read(name)):
                    require_extent(file, *extent)


def require_extent(file: File, rows: int, columns: int) -> None:
    if rows * columns > (limit := file.settings.max_count):
        raise FormatError(
            f"{file.name} has a sheet of {rows:,} rows and {columns:,} columns, over the limit of "
            f"{limit:,} cells. Delete any stray cell far from the table, or raise max_count."
        )


def _excel_extent(sheet: bytes) -> tuple[int, int]:
    rows = columns = 0
    for cell in _FILLED_CELL.finditer(sheet):
        column = reduce(lambda number, letter: 26 * number + letter % 32, cell[1], 0)
        rows, columns = max(rows, int(cell[2])), max(columns, column)
    return rows, columns


def _open_document_extents(content: bytes) -> Iterator[tuple[int, int]]:
    """That of the sheet so far, at each filled cell. Empty rows and cells are written once, with a count."""
    row = column = widest = 0
    for tag in _OPEN_TAG.finditer(content):
        repeats = int(found[1]) if (found := _REPEATS.search(tag[2])) else 1
        if tag[1] == b"table":
            row = widest = 0
        elif tag[1] == b"table-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value" in tag[2] or b"formula" in tag[2]:
                yield row, (widest := max(widest, column))
