"""Labelled structures, and their division into training and validation data."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.structures.columns import as_column
from rootward.training.batches import nodes_of
from rootward.training.scales import as_numbers, on_host
from rootward.training.targets import Labels
from rootward.training.vocabulary import spelled

FEWEST = 20  # labelled rows; with fewer, none is held out


class Examples(NamedTuple):
    """Structures with their labels, and a weight for each row of those."""

    structures: Structures
    labels: Labels
    weights: np.ndarray

    @classmethod
    def of(cls, structures: Structures, labels: Labels, sample_weight: Any = None) -> Examples:
        if not labels.known().any():
            raise DataError(f"no {'node' if labels.level == 'nodes' else 'structure'} has a value for the target.")
        if sample_weight is None:
            return cls(structures, labels, np.ones(len(labels.values[0])))
        weights = as_numbers(_per_label(structures, labels, sample_weight, "sample_weight"), "sample_weight")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise DataError("sample weights must be finite numbers from 0, and not all 0.")
        return cls(structures, labels, weights)

    def rows_of(self, chosen: np.ndarray) -> np.ndarray:
        """The rows of labels that belong to the chosen structures."""
        return nodes_of(self.structures, chosen) if self.labels.level == "nodes" else chosen

    def take(self, chosen: np.ndarray) -> Examples:
        rows = self.rows_of(chosen)
        return Examples(self.structures[chosen], self.labels.take(rows), self.weights[rows])

    def only(self, kept: np.ndarray) -> Examples:
        """The structures that have a kept row, with their other labels hidden."""
        chosen = np.unique(self.structures.owner[kept]) if self.labels.level == "nodes" else np.flatnonzero(kept)
        if kept[self.rows_of(chosen)].all():
            return self.take(chosen)
        hidden = [
            np.where(kept, column, None if column.dtype.kind in "Ob" else np.nan) for column in self.labels.values
        ]
        return self._replace(labels=self.labels._replace(values=hidden)).take(chosen)

    def labelled(self) -> np.ndarray:
        return self.labels.known().any(1) & (self.weights > 0)


def _per_label(structures: Structures, labels: Labels, given: Any, what: str) -> np.ndarray:
    """An array or a named column, with a row per label."""
    if isinstance(given, str):
        on_nodes = labels.level == "nodes" and given in structures.nodes
        given = (structures.nodes if on_nodes else structures.globals)[given]
    column = on_host(as_column(given))
    if column.shape == labels.values[0].shape:
        return column
    if column.shape != (len(structures),):
        raise DataError(
            f"{what} has shape {column.shape}, but needs one value for each of {len(structures):,} structures."
        )
    return column[structures.owner]


def hold_out(
    examples: Examples, fraction: float, groups: Any, classes: bool, seed: int
) -> tuple[Examples, Examples | None]:
    """Split off a random share for validation, or nothing if there are too few labels.

    A group stays on one side, and so does a structure, unless its nodes carry the labels and there are only a few
    structures. Without groups, classes keep their shares.
    """
    if not 0 <= fraction < 1:
        raise DataError(f"validation_fraction must be from 0 up to, but not, 1, but is {fraction!r}.")
    structures, labels, labelled = examples.structures, examples.labels, examples.labelled()
    if not fraction or labelled.sum() < FEWEST:
        return examples.only(labelled), None
    if groups is not None:
        names = _per_label(structures, labels, groups, "groups")[labelled]
        units = np.unique(list(map(spelled, names.tolist())), return_inverse=True)[1]
        if not units.any():
            raise DataError(f"all labels are in the group {names[0]!r}, so none can be held out. Use other groups.")
    elif labels.level == "nodes" and len(np.unique(structures.owner[labelled])) >= FEWEST / 2:
        units = np.unique(structures.owner[labelled], return_inverse=True)[1]
    else:
        units = np.arange(labelled.sum())

    count = units.max() + 1
    order, wanted = np.random.default_rng(seed).permutation(count), min(max(round(fraction * count), 1), count - 1)
    chosen = order[:wanted]
    if classes and groups is None and count == len(units):
        strata = np.unique(list(map(spelled, labels.values[0][labelled].tolist())), return_inverse=True)[1]
        order = order[strata[order].argsort(kind="stable")]
        evenly = order[((np.arange(wanted) + 0.5) * count / wanted).astype(int)]
        chosen = evenly[np.bincount(strata)[strata[evenly]] > 1]  # a class's only example must be trained on
    held = np.zeros(len(labelled), bool)
    held[labelled] = np.isin(units, chosen)
    return examples.only(labelled & ~held), examples.only(held) if held.any() else None
