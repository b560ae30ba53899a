"""Labelled structures, and their division into training and validation data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.structures.columns import as_column
from rootward.training.batches import nodes_of, parts_of
from rootward.training.fingerprints import scaffolds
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
        examples = cls(structures, labels, label_weights(structures, labels, sample_weight))
        if not examples.labelled().any():
            raise DataError("sample weights must be above 0 for at least one label.")
        return examples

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
        hidden = [np.where(kept, c, np.array(None) if c.dtype.kind in "Ob" else np.nan) for c in self.labels.values]
        return self._replace(labels=self.labels._replace(values=hidden)).take(chosen)

    def labelled(self) -> np.ndarray:
        return self.labels.known().any(1) & (self.weights > 0)


def label_weights(structures: Structures, labels: Labels, sample_weight: Any) -> np.ndarray:
    if sample_weight is None:
        return np.ones(len(labels.values[0]))
    weights = as_numbers(_per_label(structures, labels, sample_weight, "sample_weight"), "sample_weight")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise DataError("sample weights must be finite numbers from 0.")
    return weights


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


class Split(NamedTuple):
    """How labels are divided.

    A group stays on one side, and so does a structure, unless its nodes carry the labels and there are only a few
    structures. "random" keeps the shares of classes where there are no groups. "time" holds out the latest labels,
    and "scaffold" the molecules with the rarest scaffolds.
    """

    how: str = "random"
    keys: Any = None  # the groups, times or scaffolds: a column's name or an array

    @classmethod
    def of(cls, split: str, groups: Any, structures: Structures) -> Split:
        """From the estimators' parameter `split`, and the `groups` that `fit` got."""
        how, _, column = str(split).partition(":")
        if split not in ("random", "scaffold") and not (how == "time" and column):
            raise DataError(f'split must be "random", "time:COLUMN" or "scaffold", not {split!r}.')
        if how != "random" and groups is not None:
            raise DataError(f"a split by {how} cannot keep groups together as well. Give only one of the two.")
        if how == "scaffold":
            return cls(how, np.concatenate([scaffolds(part) for part in parts_of(structures)]))
        return cls(how, column or groups)

    def held(self, examples: Examples, fraction: float, classes: bool, seed: int) -> np.ndarray:
        """Which rows of labels are for validation: about a share `fraction`, or none if there are too few."""
        if not 0 <= fraction < 1:
            raise DataError(f"validation_fraction must be from 0 up to, but not, 1, but is {fraction!r}.")
        labelled = examples.labelled()
        if not fraction or labelled.sum() < FEWEST:
            return np.zeros_like(labelled)
        units, order, strata = self._units(examples, labelled, classes, seed)
        count = len(order)
        wanted = round(fraction * count)
        if self.how != "random":
            wanted = np.bincount(units)[order].cumsum().searchsorted(fraction * len(units) - 0.5) + 1
        wanted = min(max(wanted, 1), count - 1)
        chosen = order[:wanted]
        if strata is not None:
            evenly = order[((np.arange(wanted) + 0.5) * count / wanted).astype(int)]
            chosen = evenly[np.bincount(strata)[strata[evenly]] > 1]  # a class's only example must be trained on
        return _spread(np.isin(units, chosen), labelled)

    def folds(self, examples: Examples, count: int, classes: bool, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
        """The rows to train on and to test on, for each fold. By time, a fold trains only on what is earlier."""
        labelled = examples.labelled()
        units, order, _ = self._units(examples, labelled, classes, seed)
        sizes, parts = np.bincount(units), count + (self.how == "time")
        if not 2 <= count <= len(order) - (self.how == "time"):
            raise DataError(
                f"there can be no {count} folds: it takes 2 or more, and {len(order):,} parts must fill them."
            )
        fold = np.empty(len(order), int)
        if self.how == "time":  # units are numbered by time
            shares = (sizes.cumsum() - sizes) * parts // len(units)
            fold = shares if len(np.unique(shares)) == parts else np.arange(len(order)) * parts // len(order)
        elif self.keys is None:
            fold[order] = np.arange(len(order)) % parts
        else:
            loads = np.zeros(parts, int)
            for unit in order[np.argsort(-sizes[order], kind="stable")]:
                fold[unit] = loads.argmin()
                loads[fold[unit]] += sizes[unit]
        for tested in range(parts - count, parts):
            trained = fold[units] < tested if self.how == "time" else fold[units] != tested
            yield _spread(trained, labelled), _spread(fold[units] == tested, labelled)

    def keys_of(self, examples: Examples) -> np.ndarray:
        """The key of each row of labels."""
        return _per_label(examples.structures, examples.labels, self.keys, "groups")

    def _units(self, examples: Examples, labelled: np.ndarray, classes: bool, seed: int) -> tuple[Any, ...]:
        """Each labelled row's unit; the units, in the order in which they are held out; and their classes, or None."""
        structures, labels = examples.structures, examples.labels
        if self.keys is not None:
            keys = self.keys_of(examples)[labelled]
            units = numbered(_times(keys, self.keys) if self.how == "time" else keys)
            if not units.any():
                what = {"random": f"are in the group {keys[0]!r}"}.get(self.how, f"have one {self.how}")
                raise DataError(f"all labels {what}, so none can be held out. Split them in another way.")
        elif labels.level == "nodes" and len(np.unique(structures.owner[labelled])) >= FEWEST / 2:
            units = numbered(structures.owner[labelled])
        else:
            units = np.arange(labelled.sum())
        order = np.random.default_rng(seed).permutation(units.max() + 1)
        if self.how == "time":
            return units, np.arange(len(order))[::-1], None
        if self.how == "scaffold":
            return units, order[np.bincount(units)[order].argsort(kind="stable")], None
        if classes and self.keys is None and len(order) == len(units):
            strata = numbered(labels.values[0][labelled])
            return units, order[strata[order].argsort(kind="stable")], strata
        return units, order, None


def numbered(values: np.ndarray) -> np.ndarray:
    """The rank of each value among the distinct ones."""
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)[1]
    spellings = {value: spelled(value) for value in set(values.tolist())}
    ranks = {name: rank for rank, name in enumerate(sorted(set(spellings.values())))}
    return np.array([ranks[spellings[value]] for value in values.tolist()], np.int64)


def _times(values: np.ndarray, name: Any) -> np.ndarray:
    times = as_numbers(values, name if isinstance(name, str) else "time")
    if missing := np.isnan(times).sum():
        raise DataError(
            f"{missing:,} labelled rows have no time, so they belong on neither side. Fill in or drop them."
        )
    return times


def _spread(chosen: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    rows = np.zeros_like(labelled)
    rows[labelled] = chosen
    return rows


def hold_out(
    examples: Examples, fraction: float, groups: Any, classes: bool, seed: int
) -> tuple[Examples, Examples | None]:
    """The examples to train on and those to validate on. `groups` may be a whole `Split`."""
    split = groups if isinstance(groups, Split) else Split(keys=groups)
    held = split.held(examples, fraction, classes, seed)
    return examples.only(examples.labelled() & ~held), examples.only(held) if held.any() else None
