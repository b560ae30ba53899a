"""Graph data sets in the TU format: a folder of `NAME_A.txt`, `NAME_graph_indicator.txt` and optional columns."""

from __future__ import annotations

import glob
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from rootward.errors import FormatError
from rootward.formats.files import File, find
from rootward.formats.reader import Malformed, Reader, Record
from rootward.structures import Structures, topology

_PARTS = {
    "node_labels": ("nodes", "label"),
    "node_attributes": ("nodes", "attributes"),
    "edge_labels": ("edges", "edge_label"),
    "edge_attributes": ("edges", "edge_attributes"),
    "graph_labels": ("globals", "class"),
    "graph_attributes": ("globals", "value"),
}


@dataclass(kw_only=True)
class Tu(Reader):
    hints: ClassVar[dict[str, Any]] = {
        "undirected": True,
        "categories": {"nodes": ["label"], "edges": ["edge_label"], "globals": ["class"]},
    }

    def gather(self, files: list[File]) -> list[File]:
        heads = [file for file in files if file.path.name.endswith("_A.txt")]
        if not heads:
            raise FormatError(f"there is no NAME_A.txt beside {files[0].name}. Give the folder of a TU data set.")
        beside = (find(glob.escape(str(file.path).removesuffix("A.txt")) + "*", self) for file in heads if file.named)
        self._files = {str(file.path): file for group in (files, *beside) for file in group}
        return heads

    def split(self, file: File) -> Iterator[Record]:
        stem = str(file.path).removesuffix("A.txt")
        if (indicator := self._files.get(f"{stem}graph_indicator.txt")) is None:
            raise FormatError(f"{stem}graph_indicator.txt is missing. It gives the graph of each node.")
        links, owner = _numbers(file, np.int64, 2) - 1, _numbers(indicator, np.int64, 1)[:, 0] - 1
        if not len(links):
            raise FormatError(f"{file.name} is empty. It must list the edges.")
        _refuse(indicator, (owner < 0) | (owner >= len(owner)), "graphs are numbered from 1, without gaps.")
        _refuse(file, ((links < 0) | (links >= len(owner))).any(1), f"nodes are numbered from 1 to {len(owner)}.")
        _refuse(
            file, owner[links[:, 0]] != owner[links[:, 1]], "this edge joins two graphs. Check the graph indicator."
        )

        sizes = np.bincount(owner)
        rows = {
            "nodes": np.argsort(owner, kind="stable"),
            "edges": np.argsort(owner[links[:, 0]], kind="stable"),
            "globals": np.arange(len(sizes)),
        }
        local = np.empty_like(owner)
        local[rows["nodes"]] = topology.ranges(0 * sizes, sizes)
        counts = np.column_stack([sizes, np.bincount(owner[links[:, 0]], minlength=len(sizes))])
        graphs = Structures(counts, local[links[rows["edges"]]])
        for part, (place, name) in _PARTS.items():
            if source := self._files.get(f"{stem}{part}.txt"):
                values = _numbers(source, np.int64 if part.endswith("labels") else np.float64)
                if len(values) != len(rows[place]):
                    raise FormatError(f"{source.name} has {len(values)} lines, but should have {len(rows[place])}.")
                getattr(graphs, place)[name] = (values[:, 0] if values.shape[1] == 1 else values)[rows[place]]
        for number in range(len(graphs)):
            yield Record(1, (graphs, number), {"id": number + 1})

    def build_one(self, content: Any) -> Structures:
        raise Malformed("a TU data set is a folder, not a record. Use read.")

    def build(self, contents: list[tuple[Structures, int]]) -> Structures:
        return contents[0][0][[number for _, number in contents]]


def _numbers(file: File, dtype: Any, width: int | None = None) -> np.ndarray:
    try:
        with file.open_text() as stream, warnings.catch_warnings(action="ignore"):  # that the file is empty
            lines = filter(None, (line.rstrip(",; \t\n") for line in stream))
            first = next(lines, "")
            delimiter = next((mark for mark in ";,\t" if mark in first.strip()), None)
            values = np.loadtxt(chain([first], lines), delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(f"{file.name} must hold numbers between commas: {str(error).partition(';')[0]}") from None
    if dtype is np.int64:  # `np.savetxt` writes them as floats
        _refuse(file, ~((values == values.round()) & (abs(values) < 2**53)).all(1), "whole numbers are needed here.")
        values = values.astype(dtype)
    if width and len(values) and values.shape[1] != width:
        raise FormatError(f"{file.name} has {values.shape[1]} numbers a line, but should have {width}.")
    return values.reshape(-1, width) if width else values


def _refuse(file: File, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise FormatError(f"{file.name}, line {wrong.argmax() + 1}: {problem}")
