"""PostgreSQL's `EXPLAIN (FORMAT JSON)`: as documents, as psql prints it, or in an `auto_explain` log.

The inputs are the planner's fields listed here and no others, so a plan reads the same with and without `ANALYZE`,
whatever counters a newer server adds.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.errors import FormatError
from rootward.formats import conditions, plan_work
from rootward.formats.documents import decode, documents
from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, columns_of, objects
from rootward.formats.scanning import records_at
from rootward.structures import Columns, Structures

CATEGORIES = (
    *("Node Type", "Parent Relationship", "Subplan Name", "Relation Name", "Alias", "Index Name", "Scan Direction"),
    *("Join Type", "Strategy", "Partial Mode", "Operation", "Command", "CTE Name", "Function Name"),
)
ESTIMATES = (
    *("Startup Cost", "Total Cost", "Plan Rows", "Plan Width", "Workers Planned", "Planned Partitions"),
    *("Parallel Aware", "Async Capable", "Inner Unique", "Single Copy"),
)
CONDITIONS = (
    *("Index Cond", "Recheck Cond", "TID Cond", "Hash Cond", "Merge Cond"),
    *("Join Filter", "Filter", "One-Time Filter"),
)
_WORDS = ("Condition Columns", "Condition Operators", "Condition Constants", "Key Columns")
_TEXTS, _NUMBERS = (*CATEGORIES, *_WORDS), (*ESTIMATES, "Condition Number", "Condition Count", "Key Count")
_INPUTS = frozenset((*_TEXTS, *_NUMBERS, *plan_work.NAMES))
_SCALARS = (str, int, float, bool)

_LOG_ENTRY = re.compile(r"duration: ([0-9.]+) ms +plan:")
_LOG_LINES = re.compile(r"(?:\n(?:[ \t{}].*)?)*")
_CSV_FIELD = re.compile(r'(?:[^"]++|"")*+')
_PSQL_FRAME = re.compile(r"^ *QUERY PLAN *$|^-+$|^\(1 row\)$|^Time: .*|(?<=[^+\n])\+$", re.MULTILINE)


@dataclass(kw_only=True)
class Plans(Reader):
    measurements: bool | None = None  # by default `read` keeps them, and `parse` saves the time

    parsed = (dict, list, tuple)
    hints: ClassVar[dict[str, Any]] = {
        "words": {"nodes": list(_WORDS)},
        "scale_by": {"Condition Number": "Condition Columns"},
    }

    def split(self, file: File) -> Iterator[Record]:
        start = file.head().lstrip()
        if re.match(r"QUERY PLAN\s*\n-+\n *\w", start):
            raise FormatError(f"{file.name} holds plans as text. Use EXPLAIN (FORMAT JSON).")
        if re.match(r"QUERY PLAN|\[ +\+", start):
            text = _PSQL_FRAME.sub("", file.text())
            return records_at(text, 1, [0, *(found.start() for found in re.finditer(r"(?m)^ ?\[", text))])
        is_document = re.match(r'\[\s*[{\[\]]|\{(?!"timestamp")', start) or file.suffix in (".jsonl", ".ndjson")
        return documents(file, lists=True) if is_document else _logged(file)

    def build_one(self, content: Any) -> Structures:
        return self._build([content], self.measurements is True)

    def build(self, contents: list[Any]) -> Structures:
        return self._build(contents, self.measurements is not False)

    def _build(self, contents: list[Any], measurements: bool) -> Structures:
        tops, operators, counts, ends = [], list[dict[str, Any]](), list[int](), list[int]()
        parents: list[int] = []
        for content in contents:
            tops.append(top := _top(decode(content, self)))
            first, stack = len(operators), [(top["Plan"], -1, 0)]
            while stack:
                node, parent, depth = stack.pop()
                if type(node) is not dict or "Node Type" not in node:
                    raise Malformed('a node of this plan has no "Node Type". Use the output of EXPLAIN (FORMAT JSON).')
                number = len(operators) - first
                operators.append(node)
                parents.append(first + parent if number else -1)
                if number:
                    ends += number, parent
                if below := node.get("Plans"):
                    if depth >= self.max_depth:
                        self.require("max_depth", depth + 1, "the nesting")
                    stack += (
                        [(child, number, depth + 1) for child in below[::-1]] if type(below) is list else [(0, 0, 0)]
                    )
            counts += number + 1, number

        nodes, globals = _planned(operators, parents), {}
        if measurements:
            nodes = nodes | {name: column for name, column in _scalars(operators).items() if name not in nodes}
            globals = _scalars(tops)
        return Structures._unchecked(
            np.array(counts, np.int64).reshape(-1, 2),
            np.array(ends, np.int64).reshape(-1, 2),
            Columns.unchecked("node", len(operators), nodes),
            Columns("edge", len(ends) // 2),
            Columns.unchecked("structure", len(tops), globals),
        )

    def has_untyped(self, built: Structures) -> bool:
        return self.measurements is True

    def is_untyped(self, owner: str, name: str) -> bool:
        return name not in _INPUTS if owner == "nodes" else super().is_untyped(owner, name)

    def is_input(self, owner: str, name: str) -> bool:
        return owner == "nodes" and name in _INPUTS


def _top(document: Any) -> dict[str, Any]:
    while type(document) in (list, tuple) and len(document) == 1:  # a driver's row holds the document
        document = document[0]
    if type(document) is dict and "Plan" in document:
        return document
    if type(document) is dict and "Node Type" in document:
        return {"Plan": document}
    raise Malformed('this is not a plan: it has no key "Plan". Use the output of EXPLAIN (FORMAT JSON).')


def _planned(operators: list[dict[str, Any]], parents: list[int]) -> dict[str, np.ndarray]:
    """The input columns, as views of matrices: for one small plan, that halves the time."""
    texts: list[Any] = []
    numbers: list[Any] = []
    try:
        for node in operators:
            get = node.get
            columns, signs, constants, number, terms = conditions.parts(
                " AND ".join(filter(None, map(get, CONDITIONS)))
            )
            keys = get("Sort Key") or get("Group Key") or ()
            texts += map(get, CATEGORIES)
            texts += columns, signs, constants, conditions.parts(", ".join(keys))[0] if keys else None
            numbers += map(get, ESTIMATES)
            numbers += number, terms, len(keys)
        "".join(filter(None, texts))  # the quickest check that they are all text
        matrix = np.fromiter(numbers, np.float64, len(numbers)).reshape(len(operators), -1)
    except (TypeError, ValueError, OverflowError):
        raise Malformed("a field of this plan has the wrong type. Use the output of EXPLAIN (FORMAT JSON).") from None
    planned = dict(zip(_TEXTS, objects(texts).reshape(len(operators), -1).T, strict=False))
    planned.update(zip(_NUMBERS, matrix.T, strict=False))
    planned.update(zip(plan_work.NAMES, np.array(plan_work.work(planned, parents)), strict=False))
    return planned


def _scalars(rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return columns_of(
        [{key: value for key, value in row.items() if key not in _INPUTS and type(value) in _SCALARS} for row in rows]
    )


def _logged(file: File) -> Iterator[Record]:
    """The plans in a server log, written as plain text, CSV or JSON. The logged duration is the execution time."""
    for line, text in file.blocks(r'\n(?=[^\s{}]|\{")'):
        seen = 0
        for entry in _LOG_ENTRY.finditer(text):
            line, seen = line + text.count("\n", seen, entry.start()), entry.start()
            try:
                yield Record(line, _logged_plan(text, entry.end()), {"Execution Time": float(entry[1])})
            except ValueError:
                yield Record(line, Malformed("this log entry holds no JSON plan. Set auto_explain.log_format = json."))


def _logged_plan(text: str, start: int) -> str:
    plan: Any
    if text.startswith("\\n", start):
        plan = json.decoder.scanstring(text, start)[0]  # type: ignore[attr-defined]
    elif text.startswith('\n{\n  ""', start):
        plan = _CSV_FIELD.match(text, start)[0].replace('""', '"')  # type: ignore[index]
    else:
        plan = _LOG_LINES.match(text, start)[0]  # type: ignore[index]
    if not plan.lstrip().startswith("{"):
        raise ValueError(plan)
    return plan
