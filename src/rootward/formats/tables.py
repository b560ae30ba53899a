"""The rows of CSV, TSV, Parquet and Excel files as people save them, and the structures in one of their columns."""

from __future__ import annotations

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from rootward.errors import FormatError
from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, optional
from rootward.formats.workbooks import require_extent, require_workbook

Rows = Iterator[tuple[int, list[Any]]]  # the line, and the cells

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"}
_VALUE = re.compile(r"^[-+]?[0-9.]+$|^[({\[]")  # a cell that is no column's name
_SAMPLE = 30  # rows in which the separator and the header are looked for


def simplified(name: str) -> str:
    """A header without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _header_place(rows: list[list[Any]]) -> int:
    """The first row of words that is as full as rows usually are: titles and notes above it fill fewer cells."""
    filled = [[cell for cell in cells if cell is not None] for cells in rows]
    counts = Counter(map(len, filled[1:] or filled))
    usual = max(counts, key=lambda count: (counts[count], count))
    wide = [place for place, cells in enumerate(filled) if len(cells) > 1] or [0]
    for place in wide:
        if len(filled[place]) + (rows[place][0] is None) >= usual:  # a frame's index has no name
            is_data = any(_VALUE.search(str(cell)) for cell in filled[place]) and place > wide[0]
            return place - 1 if is_data and len(filled[place - 1]) >= usual - 1 else place
    return wide[0]


class Table:
    """A header, and the rows below it. Cells are text, numbers, booleans or None."""

    def __init__(self, file: File) -> None:
        self.file, self.separator = file, ""
        with closing(self._filled_rows()) as rows:  # type: ignore[type-var]
            top = list(islice(rows, _SAMPLE))
        if not top:
            raise FormatError(f"{file.name} is empty. A table needs a header and a row.")
        place = _header_place([cells for _, cells in top])
        self.header_line, header = top[place]
        self.sample = [cells for _, cells in top[place + 1 :]]
        self.names = self._names(header)

    def _names(self, header: list[Any]) -> list[str]:
        # A header that differs only in case from the one asked for, or seen in training, takes that spelling.
        settings = self.file.settings
        known = [*(name.partition(".")[2] or name for name in settings.types or ()), *settings.targets]
        spellings = {name.casefold(): name for name in known if name not in header}
        names = ["" if cell is None else str(cell).lstrip("# ") or "#" for cell in header]
        names = [name if name in known else spellings.get(name.casefold(), name) for name in names]
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise FormatError(
                f"{self.file.name}, line {self.header_line}: the header has {twice[0]!r} twice. "
                "Give each column its own name, in a row above the data."
            )
        return names

    def find(self, wanted: str | None, usual: Sequence[str] = ()) -> int | None:
        """The place of the column `wanted`, which must exist, or else of the first of the `usual` ones."""
        if wanted in self.names:
            return self.names.index(wanted)
        names = list(map(simplified, self.names))
        for name in usual if wanted is None else [simplified(wanted)]:
            if name in names:
                return names.index(name)
        if wanted is not None:
            raise FormatError(f"{self.file.name} has no column {wanted!r}. Those there are: {self.listing}.")
        return None

    @property
    def listing(self) -> str:
        return ", ".join(repr(name[:60]) for name in self.names[:50])

    def rows(self) -> Iterator[tuple[int, list[Any] | Malformed]]:
        width = len(self.names)
        unnamed = [place for place, name in enumerate(self.names) if not name and place]
        for line, cells in self._filled_rows():
            if line <= self.header_line:
                continue
            too_short = any(self.names[len(cells) :])
            if too_short and str(cells[0]).startswith("#"):
                continue  # a comment
            if too_short or any(cell is not None for cell in cells[width:]):
                problem = f"this row has {len(cells)} cells, but the header on line {self.header_line} has {width}."
                remedy = f"Put quotes around any cell that holds {self.separator!r}, and remove notes below the table."
                yield line, Malformed(f"{problem} {remedy}")
            elif any(place < len(cells) and cells[place] is not None for place in unnamed):
                yield line, Malformed(f"a value here has no header on line {self.header_line}. Add one.")
            else:
                yield line, cells if len(cells) == width else (cells + [None] * width)[:width]

    def _filled_rows(self) -> Rows:
        suffix = self.file.suffix
        rows = self._parquet() if suffix == ".parquet" else self._sheet() if suffix in SPREADSHEETS else self._text()
        for line, cells in rows:
            if cells.count(None) < len(cells):
                yield line, cells

    def _text(self) -> Rows:
        limit = self.file.settings.max_record_size
        csv.field_size_limit(max(csv.field_size_limit(), min(limit, 2**31 - 1)))
        self.separator = self.separator or self.file.settings.separator or self._likeliest_separator()
        if len(self.separator) != 1:
            raise FormatError(f"separator must be one character, not {self.separator!r}.")
        rows, line = self._cells((text + "\n" for _, text in self.file.lines()), self.separator), 1
        try:
            for cells in rows:
                if line > 1 or not (cells and cells[0].startswith("sep=")):
                    yield line, [None if (text := cell.strip()) in _MISSING else text for cell in cells]
                line = rows.line_num + 1
        except csv.Error as error:
            raise FormatError(f"{self.file.name}, line {line}: {error}. Check the quotes in this row.") from None

    @staticmethod
    def _cells(lines: Any, separator: str) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=separator != "\t")

    def _likeliest_separator(self) -> str:
        lines = [text + "\n" for _, text in islice(self.file.lines(), 20 * _SAMPLE)]

        def evidence(separator: str) -> tuple[float, bool]:
            """The share of rows that have the usual width, and whether the first of them could be a header."""
            rows = []
            try:
                for cells in islice(filter(any, self._cells(lines, separator)), _SAMPLE):
                    rows.append(cells)
            except csv.Error as error:
                if "end of data" not in str(error):
                    rows += [[]] * (len(rows) < 3) * _SAMPLE
            widths = Counter(len(cells) for cells in rows if len(cells) > 1).most_common(1)
            if not widths:
                return 0, False
            header = next(cells for cells in rows if len(cells) == widths[0][0])
            named = not any(_VALUE.search(cell) for cell in header)
            return (widths[0][1] / len(rows) if named or widths[0][1] == len(rows) else 0), named

        scores = {separator: evidence(separator) for separator in "\t;|,"}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best][0] else "\t" if self.file.suffix in (".tsv", ".tab") else ","

    def _parquet(self) -> Rows:
        arrow, parquet = optional("pyarrow", "tables"), optional("pyarrow.parquet", "tables")
        compressed = self.file.path.name != self.file.name.rpartition("/")[2]
        try:
            with io.BytesIO(self.file.bytes()) if compressed else self.file.open_stored() as stream:
                source = parquet.ParquetFile(stream)
                groups = map(source.metadata.row_group, range(source.num_row_groups))
                self.file.require_expansion(sum(max(group.total_byte_size, group.num_rows) for group in groups))
                batches = ([column.to_pylist() for column in batch] for batch in source.iter_batches(4096))
                rows = chain(
                    [source.schema_arrow.names], (row for batch in batches for row in zip(*batch, strict=True))
                )
                yield from enumerate([*map(cell_of, row)] for row in rows)
        except (arrow.ArrowException, OSError) as error:
            raise FormatError(f"{self.file.name} cannot be read as Parquet: {error}") from None

    def _sheet(self) -> Rows:
        calamine, data = optional("python_calamine", "tables"), self.file.bytes()
        require_workbook(self.file, data)
        try:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
            name = self.file.settings.sheet
            if name is not None and name not in book.sheet_names:
                raise FormatError(f"{self.file.name} has no sheet {name!r}. Those there are: {book.sheet_names}.")
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of merged cells, unused here
                sheets = {each: book.get_sheet_by_name(each) for each in ([name] if name else book.sheet_names)}
            used = [each for each, sheet in sheets.items() if sheet.height > 1]
            used = [each for each in used if sheets[each].width > 1] or used  # one column is a page of notes
            if len(used) > 1:
                raise FormatError(f"{self.file.name} has several sheets. Pass sheet=, one of: {used}.")
            for last_row, last_column in (sheets[each].end for each in used):
                require_extent(self.file, last_row + 1, last_column + 1)
            rows = sheets[used[0]].to_python(skip_empty_area=False) if used else []
        except calamine.CalamineError as error:
            raise FormatError(f"{self.file.name} cannot be read as a spreadsheet: {error}") from None
        for line, row in enumerate(rows, 1):
            yield line, [int(cell) if _is_whole(cell) else cell_of(cell) for cell in row]


def _is_whole(cell: Any) -> bool:
    """A spreadsheet keeps its integers as floats."""
    return type(cell) is float and cell.is_integer() and abs(cell) < 2**53


def cell_of(value: Any) -> Any:
    """A typed cell as text, a number, a boolean or None."""
    if isinstance(value, str | bytes):
        text = (value if isinstance(value, str) else value.decode(errors="replace")).strip()
        return None if text in _MISSING else text
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, Decimal) else None if value != value else value


ID_NAMES = ("id", "identifier", "uuid")


def id_column(table: Table, reader: Reader) -> int | None:
    """The column named by `id=`, or called id, or a first column whose name has that word."""
    found = table.find(reader.id, ID_NAMES)
    first_is_id = re.search(r"(?i:(?:^|[\W_])id(?:$|[\W_]))|[a-z]I[dD]$", table.names[0]) or not table.names[0]
    return 0 if found is None and first_is_id else found


def records(file: File, reader: Reader) -> Iterator[Record]:
    """A structure from each row, with the row's other cells as its globals."""
    table = Table(file)
    place, id = table.find(reader.structure), id_column(table, reader)
    if place is None:
        raise FormatError(
            f"{file.name} is a table. Pass structure=, the column that holds the structures: {table.listing}."
        )
    others = [
        (at, "id" if at == id else name) for at, name in enumerate(table.names) if at != place and (name or at == id)
    ]
    others = [(at, name) for at, name in others if name != "id" or at == id]
    for line, cells in table.rows():
        if isinstance(cells, Malformed):
            yield Record(line, cells)
        else:
            empty = Malformed(f"the cell in column {table.names[place]!r} is empty.") if cells[place] is None else None
            yield Record(line, empty or str(cells[place]), {name: cells[at] for at, name in others})
