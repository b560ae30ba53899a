"""`read`, `stream` and `parse`: find the files, have a reader build them, place its errors, and type the columns."""

from __future__ import annotations

import codecs
import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from itertools import chain, islice
from typing import Any

import numpy as np

from rootward.errors import DataError, FormatError
from rootward.formats import registry, tables
from rootward.formats.column_types import Schema, as_text
from rootward.formats.converted import open_converted
from rootward.formats.files import File, find
from rootward.formats.reader import OWNERS, Malformed, Reader, Record, columns_of, objects
from rootward.structures import Structures

_BATCH_RECORDS, _BATCH_CHARACTERS = 2048, 2**19  # built at once: enough to vectorise, and still in the cache


def read(
    source: Any, format: str | None = None, *, on_error: str = "raise", labels: Any = None, **options: Any
) -> Structures:
    """Read files into one `Structures`.

    Parameters
    ----------
    source : path, or list of paths
        Files, folders, globs or zip archives. Files may be compressed (.gz, .bz2, .xz).
    format : str, optional
        A key of `FORMATS`. By default the names and first bytes of the files decide.
    on_error : "raise" or "skip"
        With "skip", bad records are left out and listed in `reading["skipped"]`.
    labels : path, DataFrame or dict, optional
        A table whose columns join the structures by id or by file name.
    **options
        Those of the format (`docs/formats.md`) and the limits (`docs/limits.md`).

    Returns
    -------
    Structures
        Each has a global `id` and `file`. `reading["options"]` reads further files in the same way, and
        `reading["not_inputs"]` lists the columns that a model should not see. Arrow files stay on disk, as `Mapped`.
    """
    files = _files(source, on_error, options)
    if converted := open_converted(files, format, labels, options):
        return converted
    job = _Job(files, format, on_error, labels, options)
    whole = Structures.concatenate(job.batches())
    job.schema.add(whole)
    job.finish(whole)
    job.report()
    return whole


def stream(
    source: Any,
    format: str | None = None,
    *,
    on_error: str = "raise",
    labels: Any = None,
    chunk_nodes: int = 2**18,
    **options: Any,
) -> Iterator[Structures]:
    """As `read`, in chunks of about `chunk_nodes` nodes that all have the same columns and types.

    Input of more than one chunk is parsed twice, because its last record can change the type of a column.
    """
    files = _files(source, on_error, options)
    if converted := open_converted(files, format, labels, options):
        yield from converted.chunks(chunk_nodes)
        return
    job = _Job(files, format, on_error, labels, options)
    chunks = job.chunks(chunk_nodes)
    first = list(islice(chunks, 2))
    for chunk in chain(first, chunks):
        job.schema.add(chunk)
    job.report()
    for chunk in first if len(first) < 2 else job.chunks(chunk_nodes):
        job.finish(chunk)
        yield chunk


def parser(format: str, **options: Any) -> Callable[[Any], Structures]:
    """`parse` with its options checked once, for many calls."""
    format = registry.canonical(format)
    reader = registry.reader_for(format, options)
    readings: dict[tuple[Any, ...], dict[str, Any]] = {}

    def parse_one(record: Any) -> Structures:
        content = record
        try:
            if type(record) is bytes and bytes not in reader.parsed:
                content = record.decode(reader.encoding)
            if not isinstance(content, (str, *reader.parsed)):
                raise Malformed(f"the {format} format needs text, not a {type(record).__name__}.")
            structure = reader.build_one(content)
        except UnicodeDecodeError:
            raise FormatError(f"the record is not {reader.encoding} text. Pass its encoding=.") from None
        except Malformed as fault:
            raise FormatError(_explain(fault, "the record", Record(1, content))[1]) from None
        if reader.has_untyped(structure):
            if "id" in structure.globals:
                structure.globals["id"] = objects([as_text(structure.globals["id"][0])])
            schema = Schema(reader)
            schema.add(structure)
            schema.apply(structure)
        names = (*structure.nodes, None, *structure.edges, None, *structure.globals)
        if (reading := readings.get(names)) is None:
            readings.clear()
            reading = readings[names] = _describe(format, reader, structure, reader.types or {})
        structure.reading = reading
        return structure

    return parse_one


def parse(record: Any, format: str | None = None, **options: Any) -> Structures:
    """One structure from the text of one record, or from parsed JSON.

    Examples
    --------
    >>> parse("(3 (2 very) (4 good))").nodes["word"].tolist()
    [None, 'very', 'good']
    """
    if format is None and isinstance(record, str | bytes):
        format = registry.format_of_text(record if isinstance(record, str) else record[: 2**14].decode("latin-1"))
    elif format is None:
        top = record[0] if isinstance(record, list) and record else record
        format = "plans" if isinstance(top, dict) and isinstance(top.get("Plan"), dict) else "json"
    if format is None:
        raise FormatError(f"the record's format cannot be told. Pass format=, one of: {', '.join(registry.FORMATS)}.")
    return parser(format, **options)(record)


def _files(source: Any, on_error: str, options: dict[str, Any]) -> list[File]:
    if on_error not in ("raise", "skip"):
        raise DataError(f'on_error must be "raise" or "skip", not {on_error!r}.')
    common = Reader(**{field.name: options[field.name] for field in fields(Reader) if field.name in options})
    try:
        codecs.lookup(common.encoding)
    except LookupError:
        raise DataError(f'there is no encoding {common.encoding!r}. Try "utf-8", "cp1252" or "utf-16".') from None
    return find(source, common)


class _Job:
    def __init__(
        self, found: list[File], format: str | None, on_error: str, labels: Any, options: dict[str, Any]
    ) -> None:
        self.format, files, options = registry.select(found, format, options)
        self.reader = registry.reader_for(self.format, options)
        self.files = self.reader.gather([file.using(self.reader) for file in files])
        self.folder = _common_folder(self.files)
        self.skip, self.schema, self.labels = on_error == "skip", Schema(self.reader), None
        self.skipped: list[dict[str, Any]] = []
        if labels is not None:
            from rootward.formats.labels import Labels

            self.labels = Labels(labels, found[0].settings)

    def batches(self) -> Iterator[Structures]:
        """Untyped structures, in order."""
        batches = self._batches()
        while True:
            with _collector_paused():
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _batches(self) -> Iterator[Structures]:
        self.skipped, empty = [], True
        for file in self.files:
            for numbered in _batched(self._records(file)):
                for batch in self._built(file, numbered):
                    if self.labels:
                        self.labels.join(batch)
                    empty = False
                    yield batch
        if empty:
            cause = (
                f"All records are bad; the first: {self.skipped[0]['error']}"
                if self.skipped
                else "Check the path and the format."
            )
            raise FormatError(f"{self.files[0].name} holds no structures in the {self.format} format. {cause}")

    def _records(self, file: File) -> Iterator[Record]:
        in_cells = self.format not in registry.LINKED and registry.is_table(file)
        started = False
        try:
            for record in tables.records(file, self.reader) if in_cells else self.reader.split(file):
                started = True
                yield record
        except FormatError as error:
            if started or not self.skip:  # the rest of a file cannot be left out as if it were one record
                raise
            id = file.name.removeprefix(self.folder)
            self.skipped.append({"id": id, "file": file.name, "line": 1, "error": str(error)})

    def chunks(self, size: int) -> Iterator[Structures]:
        held, nodes = [], 0
        for batch in self.batches():
            for part in batch.chunks(size) if batch.num_nodes > size else [batch]:
                held.append(part)
                nodes += part.num_nodes
                if nodes >= size:
                    yield Structures.concatenate(held)
                    held, nodes = [], 0
        if held:
            yield Structures.concatenate(held)

    def _built(self, file: File, numbered: list[tuple[int, Record]]) -> Iterator[Structures]:
        """Build many records at once, and halve a batch that fails until the bad record stands alone."""
        pending = [numbered]
        while pending:
            part = pending.pop()
            try:
                for _, record in part:
                    if isinstance(record.content, Malformed):
                        raise record.content
                batch = self.reader.build([record.content for _, record in part])
            except Malformed as fault:
                if len(part) > 1:
                    pending += [part[len(part) // 2 :], part[: len(part) // 2]]
                else:
                    self._refuse(fault, file, *part[0])
                continue
            batch.globals.update(columns_of([record.globals for _, record in part]))
            own = batch.globals.get("id", [None] * len(part))
            batch.globals["id"] = objects(
                [self._id(file, number, id) for (number, _), id in zip(part, own, strict=True)]
            )
            batch.globals.setdefault("file", np.full(len(part), file.name, object))
            self.reader.place(batch, file)
            yield batch

    def _id(self, file: File, number: int, own: Any) -> str:
        id = as_text(own) or (file.name if self.reader.one_per_file else f"{file.name}:{number}")
        return id.removeprefix(self.folder) if id.startswith(file.name) else id

    def _refuse(self, fault: Malformed, file: File, number: int, record: Record) -> None:
        line, message = _explain(fault, file.name, record)
        if not self.skip:
            raise FormatError(f'{message}\nPass on_error="skip" to leave bad records out.') from None
        id = self._id(file, number, (record.globals or {}).get("id"))
        self.skipped.append({"id": id, "file": file.name, "line": line, "error": message})

    def finish(self, chunk: Structures) -> None:
        self.schema.apply(chunk)
        chunk.reading = _describe(self.format, self.reader, chunk, self.schema.types) | {"skipped": self.skipped}
        if self.labels:
            self.labels.describe(chunk.reading)

    def report(self) -> None:
        if self.labels:
            self.labels.report()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A parser's many small lists set off Python's search for cycles, which took most of the time on large records."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _common_folder(files: list[File]) -> str:
    """The start of their names that ids can do without."""
    shared = os.path.commonprefix([file.name for file in files])  # noqa: RUF071 (commonpath refuses some mixtures)
    return shared[: max(shared.rfind("/"), shared.rfind(os.sep)) + 1]


def _batched(records: Iterator[Record]) -> Iterator[list[tuple[int, Record]]]:
    batch, size = [], 0
    for number, record in enumerate(records, 1):
        batch.append((number, record))
        size += len(record.content) if isinstance(record.content, str | bytes) else 0
        if size >= _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _describe(format: str, reader: Reader, structures: Structures, types: dict[str, str]) -> dict[str, Any]:
    changed = {
        field.name: value
        for field in fields(reader)
        if field.init and (value := getattr(reader, field.name)) != field.default
    }
    hidden = {
        owner: [name for name in getattr(structures, owner) if not reader.is_input(owner, name)] for owner in OWNERS
    }
    options = {"format": format, **changed} | ({"types": types} if types else {})
    return {"options": options, "not_inputs": hidden, "skipped": [], **reader.describe()}


def _explain(fault: Malformed, name: str, record: Record) -> tuple[int, str]:
    """The line of a fault, and a message that points at it."""
    line, text, excerpt = record.line + fault.lines, record.content, ""
    if fault.offset is not None and isinstance(text, str):
        line += text.count("\n", 0, fault.offset)
        before = text[max(fault.offset - 50, 0) : fault.offset].rpartition("\n")[2]
        shown = before + text[fault.offset : fault.offset + 50].partition("\n")[0]
        printable = "".join(character if character.isprintable() else " " for character in shown)
        excerpt = f"\n    {printable}\n    {' ' * len(before)}^"
    return line, f"{name}, line {line}: {fault}{excerpt}"
