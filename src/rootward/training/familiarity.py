"""Inputs unlike any that a model was trained on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rootward.structures import Columns
from rootward.training.batches import Batch, Rows
from rootward.training.columns import TableEncoder
from rootward.training.encoder import Encoder
from rootward.training.scales import LIMIT
from rootward.training.selection import LEVELS

FAR = 1.0  # spreads beyond the training range, on the scale that the network sees
OPEN = 0.02  # where a larger share of training values was too rare to learn, as names are, a new one is no surprise
FEWEST = 30  # numbers under one key; fewer say too little about its range
MOST_REASONS = 3  # for one prediction

Finding = tuple[np.ndarray, str, str]  # rows, their column, and what is wrong with its value


class Familiarity:
    """The range of each number in training, and the columns in which an unknown category is news.

    Attributes
    ----------
    arrays : dict
        By level: `closed` (category columns, table rows), `numbers` (2, numbers) and `keyed` (2, table rows).
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays

    @classmethod
    def of(cls, encoder: Encoder, batch: Batch) -> Familiarity:
        arrays = {}
        for level in LEVELS:
            if rows := getattr(batch, level):
                table = encoder.tables[level]
                numbers = rows.numbers[:, : sum(table.numbers.values())]
                keyed = np.array([[np.inf], [-np.inf]], np.float32).repeat(table.table_size if table.keyed else 0, 1)
                if table.keyed:
                    np.minimum.at(keyed[0], rows.bags.ids, rows.bags.weights)
                    np.maximum.at(keyed[1], rows.bags.ids, rows.bags.weights)
                    keyed[:, np.bincount(rows.bags.ids, minlength=table.table_size) < FEWEST] = [[np.inf], [-np.inf]]
                arrays[f"{level}.closed"] = _closed(table, rows)
                arrays[f"{level}.numbers"] = np.stack([numbers.min(0, initial=0), numbers.max(0, initial=0)])
                arrays[f"{level}.keyed"] = keyed
        return cls(arrays)

    def reasons(self, encoder: Encoder, batch: Batch, per_node: bool) -> np.ndarray:
        """For each structure or node, what is unfamiliar about it, or ""."""
        structures = batch.structures
        found: dict[int, dict[str, str]] = {}
        for level in LEVELS:
            if not (rows := getattr(batch, level)):
                continue
            columns: Columns = getattr(structures, level)
            for places, name, verdict in self._findings(level, encoder.tables[level], rows):
                subjects = structures.parent[places] if level == "edges" else places
                if level != "globals" and not per_node:
                    subjects = structures.owner[subjects]
                subjects, first = np.unique(subjects, return_index=True)
                for subject, value in zip(subjects.tolist(), columns[name][places[first]].tolist(), strict=True):
                    span = structures.node_offsets[subject : subject + 2] if per_node and level == "globals" else None
                    for each in (subject,) if span is None else range(*span):
                        found.setdefault(each, {})[name] = f"{name}{_shown(value)} {verdict}"
        texts = np.full(structures.num_nodes if per_node else len(structures), "", object)
        for subject, reasons in found.items():
            texts[subject] = "; ".join(list(reasons.values())[:MOST_REASONS])
        return texts

    def _findings(self, level: str, table: TableEncoder, rows: Rows) -> Iterator[Finding]:
        closed, limits, keyed = (self.arrays[f"{level}.{part}"] for part in ("closed", "numbers", "keyed"))
        if table.categories:
            unknown = rows.codes == [vocabulary.unknown for vocabulary in table.categories.values()]
            for column in np.flatnonzero(unknown.any(0)):
                places = np.flatnonzero(unknown[:, column])
                yield places[closed[column][rows.codes[places]].any(1)], list(table.categories)[column], "is new"
        far = _far(rows.numbers[:, : limits.shape[1]], *limits)
        if far.any():
            names = np.repeat(list(table.numbers), list(table.numbers.values())).tolist()
            for column in np.flatnonzero(far.any(0)):
                yield np.flatnonzero(far[:, column]), names[column], "is out of range"
        if rows.bags and table.keyed:
            offsets, ids, weights = rows.bags
            low, high = keyed[:, ids]
            odd = np.flatnonzero(_far(weights, low, high) & (low <= high))
            for recipe, vocabulary, _ in table.keyed:
                if len(own := odd[(ids[odd] > vocabulary.unknown) & (ids[odd] < vocabulary.end)]):
                    yield offsets.searchsorted(own, "right") - 1, recipe["column"], "is out of range"


def _closed(table: TableEncoder, rows: Rows) -> np.ndarray:
    """For each column, the categories of other columns beside which its values were nearly always known.

    One column of JSON values holds both countries and customers' names, and only the key beside it tells which.
    """
    closed = np.ones((len(table.categories), table.table_size), bool)
    for column, vocabulary in enumerate(table.categories.values()):
        if (unknown := rows.codes[:, column] == vocabulary.unknown).any():
            given = rows.codes[:, column] != vocabulary.first
            rare, total = (np.bincount(rows.codes[own].ravel(), minlength=table.table_size) for own in (unknown, given))
            closed[column] = (rare <= OPEN * total) & (OPEN * total >= 1)
            closed[column, vocabulary.unknown] = unknown.sum() <= OPEN * given.sum()
    return closed


def _far(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A value that the encoder cut off at its limit is far, unless one was in training too."""
    beyond = (values < low) | (values > high)
    return beyond & ((values < low - FAR) | (values > high + FAR) | (abs(values) >= LIMIT))


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ""
    return (
        f" {value:.6g}" if isinstance(value, float) else f" {value[:40]!r}" if isinstance(value, str) else f" {value}"
    )
