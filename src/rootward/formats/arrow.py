"""Arrow IPC files with a row per structure, which open memory-mapped.

The columns are `size` (the number of nodes), `ends` (a list of pairs), a list for each `nodes.NAME` and `edges.NAME`,
and a value for each `globals.NAME`. The schema's metadata holds `Structures.reading`.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

import numpy as np

from rootward.errors import DataError, FormatError, StructureError
from rootward.formats.reader import OWNERS, objects, optional
from rootward.structures import Structures, topology
from rootward.structures.columns import Column, is_sparse, is_tensor, join

pa = optional("pyarrow", "tables")

VERSION = 1
BATCH_NODES = 2**18


def write(chunks: Iterable[Structures], file: IO[bytes]) -> None:
    """Write chunks that all have the same columns."""
    parts = (part for chunk in chunks for part in chunk.chunks(BATCH_NODES))
    if (first := next(parts, None)) is None:
        raise DataError("there are no structures to write.")
    reading = {key: value for key, value in first.reading.items() if key not in ("skipped", "unmatched_labels")}
    description = json.dumps({"version": VERSION, "reading": reading}, default=str)
    schema = _batch(first).schema.with_metadata({"rootward": description})
    with pa.ipc.new_file(file, schema) as writer:
        for batch in map(_batch, chain([first], parts)):
            if changed := set(_described(batch.schema)) ^ set(_described(schema)):
                raise DataError(f"the column {min(changed)[0]} is not of one type in all chunks. Give it one.")
            writer.write_batch(batch.select(schema.names))


def _described(schema: Any) -> list[tuple[str, str, str]]:
    return [(field.name, str(field.type), str(field.metadata or {})) for field in schema]


def _batch(part: Structures) -> Any:
    ends = pa.FixedSizeListArray.from_arrays(part.ends.astype(np.int32).ravel(), 2)
    arrays = [pa.array(part.sizes), pa.LargeListArray.from_arrays(part.edge_offsets, ends)]
    fields = [pa.field("size", arrays[0].type), pa.field("ends", arrays[1].type)]
    for level, offsets in zip(OWNERS, (part.node_offsets, part.edge_offsets, None), strict=True):
        for name, column in getattr(part, level).items():
            try:
                values = _to_arrow(column)
            except (pa.ArrowException, UnicodeError) as error:
                raise DataError(f"the column {name!r} must hold text, numbers or dates, but: {error}.") from None
            arrays.append(values if offsets is None else pa.LargeListArray.from_arrays(offsets, values))
            shape = {"shape": json.dumps(list(column.shape[1:]))} if column.ndim > 1 else None
            fields.append(pa.field(f"{level}.{name}", arrays[-1].type, metadata=shape))
    return pa.record_batch(arrays, schema=pa.schema(fields))


def _to_arrow(column: Column) -> Any:
    if is_sparse(column):
        entries = pa.StructArray.from_arrays([column.indices.astype(np.int64), column.data], ["index", "value"])
        return pa.LargeListArray.from_arrays(column.indptr.astype(np.int64), entries)
    column = column.detach().cpu().numpy() if is_tensor(column) else column
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_to_arrow(column.ravel()), math.prod(column.shape[1:]))
    return pa.array(column, pa.string() if column.dtype == object else None)


def _from_arrow(values: Any, shape: list[int]) -> Column:
    if pa.types.is_large_list(values.type):
        from scipy.sparse import csr_array

        indices, data = (np.array(part) for part in values.flatten().flatten())
        matrix = csr_array((data, indices, topology.offsets(_lengths(values))), (len(values), *shape))
        matrix.check_format()
        return matrix
    if shape:
        return _from_arrow(values.flatten(), []).reshape(len(values), *shape)
    if pa.types.is_string(values.type):  # one object for each distinct text, not for each row
        coded = values.dictionary_encode(null_encoding="encode")
        return objects(coded.dictionary.to_pylist())[coded.indices.to_numpy()]
    if not pa.types.is_primitive(values.type):
        raise TypeError(f"a column holds {values.type}")
    return values.to_numpy(zero_copy_only=False, writable=True)


def _lengths(lists: Any) -> np.ndarray:
    return np.diff(lists.offsets.to_numpy())


class Files:
    """The `Store` of a `Mapped`. Nothing in a file is trusted: a batch is checked when it is first read."""

    def __init__(self, paths: list[str], max_count: int) -> None:
        self.paths, self.max_count = list(map(os.path.abspath, paths)), max_count
        self.batches: list[tuple[str, Any]] = []
        self.checked: set[tuple[int, str]] = set()
        counts = [np.empty((0, 2), np.int64)]
        for path in paths:
            with _refusing(path):
                reader = pa.ipc.open_file(mapped := pa.memory_map(path).read_buffer())
                reading = _reading(path, reader.schema)
                if not self.batches:
                    self.schema, self.reading = reader.schema.remove_metadata(), reading
                    parts = [name.partition(".") for name in self.schema.names]
                    self.names = {level: [name for owner, _, name in parts if owner == level] for level in OWNERS}
                elif changed := set(_described(reader.schema)) ^ set(_described(self.schema)):
                    raise FormatError(f"{path} and {paths[0]} differ in {min(changed)[0]}. Convert them together.")
                for batch in _batches(path, mapped, reader):
                    batch.validate()
                    self.batches.append((path, batch))
                    counts.append(np.column_stack([batch["size"].to_numpy(), _lengths(batch["ends"])]))
                    if counts[-1].dtype != np.int64 or counts[-1].min(initial=0) < 0:
                        raise ValueError("its counts are not whole numbers from 0")
                    if counts[-1][:, 0].sum(dtype=float) > max_count:
                        raise FormatError(
                            f"{path} claims a batch of nodes that is over the limit of {max_count:,}. "
                            "If that is meant, raise max_count."
                        )
        self.counts = np.concatenate(counts)
        if not len(self.counts):
            raise FormatError(f"{paths[0]} holds no structures. Convert the data again.")
        self.batch_offsets = topology.offsets(np.array([len(batch) for _, batch in self.batches]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.paths, self.max_count)

    def load(self, chosen: np.ndarray, names: dict[str, list[str]]) -> Structures:
        fields = ["ends", *(f"{level}.{name}" for level in OWNERS for name in names[level])]
        order = chosen.argsort(kind="stable")
        rows = chosen[order]
        cuts, pieces = rows.searchsorted(self.batch_offsets), [self._select(0, fields)[:0]]
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            inside = rows[cuts[number] : cuts[number + 1]] - self.batch_offsets[number]
            batch, is_run = self._select(number, fields), (np.diff(inside) == 1).all()
            pieces.append(batch.slice(inside[0], len(inside)) if is_run else batch.take(inside))
        table = pa.Table.from_batches(pieces)
        if not np.array_equal(rows, chosen):
            table = table.take(order.argsort())
        with _refusing(", ".join(self.paths[:3])):
            ends = table["ends"].combine_chunks().flatten().flatten().to_numpy().reshape(-1, 2)
            tables = [{name: self._column(table, level, name) for name in names[level]} for level in OWNERS]
            return Structures(self.counts[chosen], ends, *tables)

    def column(self, level: str, name: str) -> Column:
        # A batch at a time, since one array of text holds at most 2 GB.
        tables = (pa.table(self._select(number, [f"{level}.{name}"])) for number in range(len(self.batches)))
        with _refusing(", ".join(self.paths[:3])):
            return join([self._column(table, level, name) for table in tables])

    def _column(self, table: Any, level: str, name: str) -> Column:
        values, field = table[f"{level}.{name}"].combine_chunks(), self.schema.field(f"{level}.{name}")
        shape = json.loads((field.metadata or {}).get(b"shape", "[]"))
        return _from_arrow(values if level == "globals" else values.flatten(), shape)

    def _select(self, number: int, fields: list[str]) -> Any:
        path, batch = self.batches[number]
        for field in fields:
            if (number, field) not in self.checked:
                with _refusing(path):
                    batch[field].validate(full=True)
                    counts = self.counts[slice(*self.batch_offsets[number : number + 2]), int(field[0] == "e")]
                    if field[0] != "g" and (batch[field].null_count or (_lengths(batch[field]) != counts).any()):
                        raise ValueError(f"{field} does not have a row for each node or edge")
                self.checked.add((number, field))
        return batch.select(fields)


def _batches(path: str, mapped: Any, reader: Any) -> Iterator[Any]:
    """`reader.get_batch` would decompress a batch to whatever size it claims, before we could look."""
    messages = list(pa.ipc.MessageReader.open_stream(mapped[8:]))[1:]  # after the magic bytes and the schema
    if len(messages) != reader.num_record_batches:
        raise ValueError("it does not hold the batches that it lists")
    for message in messages:
        if message.metadata_version != pa.MetadataVersion.V5 or _is_compressed(message.metadata.to_pybytes()):
            raise FormatError(f"{path} was saved again by another program. Convert the data again.")
        yield pa.ipc.read_record_batch(message, reader.schema)


def _is_compressed(message: bytes) -> bool:
    """Whether the FlatBuffer has `Message.header.compression`, which PyArrow does not show."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(message[at : at + size], "little", signed=size == 4)

    def offset(table: int, field: int) -> int:
        listing, entry = table - number(table, 4), 4 + 2 * field
        return number(listing + entry, 2) if entry < number(listing, 2) else 0

    header = number(0, 4) + offset(number(0, 4), 2)
    return offset(header + number(header, 4), 3) > 0


def _reading(path: str, schema: Any) -> dict[str, Any]:
    if b"rootward" not in (schema.metadata or {}):
        raise FormatError(f"{path} was not written by `rootward convert`. Save a table of your own as Parquet.")
    description = json.loads(schema.metadata[b"rootward"])
    if description["version"] != VERSION:
        raise FormatError(f"{path} is in version {description['version']} of the format. Upgrade Rootward.")
    reading = description["reading"]
    return {**reading, "options": dict(reading.get("options", {})), "not_inputs": dict(reading.get("not_inputs", {}))}


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except (pa.ArrowException, StructureError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"{path} is damaged: {str(error).rstrip('.')}. Convert the data again.") from None
