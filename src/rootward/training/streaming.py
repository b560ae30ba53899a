"""Training on structures that stay on disk.

A sample stands for the whole wherever something is fitted or chosen. An epoch shuffles short runs of neighbouring
structures, loads a window of such runs at a time, and shuffles the structures within it.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.structures.columns import as_column
from rootward.training.batches import PART_NODES, fill, nodes_of
from rootward.training.splits import FEWEST, Examples, Split, label_weights
from rootward.training.targets import Labels, Names, find_labels

WINDOW_BYTES = 2**26
NODE_BYTES = 128  # that a node takes while it is encoded, beside its columns
RUNS = 128  # in a window
SAMPLE_WINDOWS = 2
MOST_CLASSES = 100_000  # past this many distinct labels, none is sought out for the sample


def window_nodes(structures: Structures) -> int:
    """How many nodes are loaded at once."""
    first = structures[:1]
    columns = [column for table in (first.nodes, first.edges, first.globals) for column in table.values()]
    stored = sum(getattr(column, "nbytes", 0) for column in columns) / max(first.num_nodes, 1)
    return max(int(WINDOW_BYTES / (NODE_BYTES + stored)), 1)


def is_large(structures: Structures) -> bool:
    """Whether these are on disk, and too many to load. A handful of huge ones has to be loaded all the same."""
    many = structures.mapped and len(structures) >= FEWEST
    return many and structures.num_nodes > SAMPLE_WINDOWS * window_nodes(structures)


class Stream:
    """Labelled structures on disk.

    Attributes
    ----------
    members : array
        The structures that are trained on, once `divide` has chosen them. `Descent`'s items are places in this.
    checksum : int
        Of their sizes, edges and labels.
    """

    def __init__(self, structures: Structures, y: Any, sample_weight: Any = None, level: str | None = None) -> None:
        self.structures: Any = structures
        self.window, self.checksum, self.members = window_nodes(structures), 0, np.arange(0)
        self.sample_weight: Any = sample_weight if isinstance(sample_weight, str | None) else as_column(sample_weight)
        if not isinstance(self.sample_weight, str | None) and len(self.sample_weight) != len(structures):
            raise DataError(f"sample_weight needs one value for each of {len(structures):,} structures.")
        named = isinstance(y, str | Names | None) or (isinstance(y, list | tuple) and len(y) < FEWEST)
        self.labels = find_labels(structures[:FEWEST] if named else structures, y, level)

    def load(self, chosen: np.ndarray, columns: list[str] | None = None) -> Examples:
        """The chosen structures in memory, with their labels and, if they are named, only those further columns."""
        level, names, weights = self.labels.level, self.labels.columns, self.sample_weight
        needed = [*names, weights] if isinstance(weights, str) else names
        part = self.structures.load(chosen, None if columns is None else [*columns, *needed])
        if names:
            labels = find_labels(part, Names(names), level)
        else:
            labels = self.labels.take(nodes_of(self.structures, chosen) if level == "nodes" else chosen)
        weights = weights if isinstance(weights, str | None) else weights[chosen]
        return Examples(part, labels, label_weights(part, labels, weights))

    def divide(self, split: Split, fraction: float, seed: int) -> tuple[Examples, Examples | None]:
        """Choose the `members`. Returns a sample of them, and at most a window of held-out structures."""
        count, random = len(self.structures), np.random.default_rng(seed)
        keyed = Examples(self.structures, Labels("globals", [], [np.zeros(count, bool)]), np.ones(count, bool))
        aside = split.held(keyed, fraction, False, seed)
        held = self._some(np.flatnonzero(aside), self.window, random)
        if split.keys is None:  # the rest can be trained on, where no group or time ties it to the held-out part
            aside[:] = False
            aside[held] = True
        witnesses = self._survey(np.flatnonzero(~aside))
        sample = self.load(np.union1d(self._some(self.members, SAMPLE_WINDOWS * self.window, random), witnesses))
        return sample, self._labelled(held)

    def sample(self, seed: int) -> Examples | None:
        """At most a window of the labelled structures."""
        return self._labelled(self._some(np.arange(len(self.structures)), self.window, np.random.default_rng(seed)))

    def _labelled(self, chosen: np.ndarray) -> Examples | None:
        examples = self.load(chosen) if len(chosen) else None
        return examples.only(examples.labelled()) if examples and examples.labelled().any() else None

    def _some(self, candidates: np.ndarray, nodes: int, random: np.random.Generator) -> np.ndarray:
        order = random.choice(candidates, min(len(candidates), nodes), replace=False)
        return np.sort(next(fill(order, self.structures.sizes, None, nodes), order))

    def _survey(self, candidates: np.ndarray) -> np.ndarray:
        """Find the members. Returns those that the sample must hold: one of each class, and those at the extremes."""
        members, classes, extremes = [], dict[Any, int](), dict[Any, tuple[Any, int]]()
        for chosen in fill(candidates, self.structures.sizes, None, PART_NODES):
            examples = self.load(chosen, [])
            part, labels = examples.structures, examples.labels
            owner = chosen[part.owner] if labels.level == "nodes" else chosen
            members.append(np.unique(owner[examples.labelled()]))
            found = {"arity": (part.arity.max(), chosen[part.owner[part.arity.argmax()]])} if part.num_nodes else {}
            for output, (column, known) in enumerate(zip(labels.values, labels.known().T, strict=True)):
                rows = np.flatnonzero(known & (examples.weights > 0))
                if column.dtype.kind in "iuf" and len(rows):
                    found[f"least {output}"] = -float(column[rows].min()), owner[rows[column[rows].argmin()]]
                if len(classes) < MOST_CLASSES and (column.dtype.kind != "f" or not (column[rows] % 1).any()):
                    firsts = dict(zip(column[rows[::-1]].tolist(), owner[rows[::-1]].tolist(), strict=True))
                    classes = {(output, name): first for name, first in firsts.items()} | classes
                self._add(column.tobytes() if column.dtype.kind != "O" else repr(column.tolist()).encode())
            extremes |= {name: max(new, extremes.get(name, new)) for name, new in found.items()}
            self._add(chosen.tobytes(), part.counts.tobytes(), part.ends.tobytes(), examples.weights.tobytes())
        self.members = np.concatenate(members)
        if not len(self.members):
            raise DataError("no structure has a value for the target.")
        kept = list(classes.values()) if len(classes) < MOST_CLASSES else []
        return np.intersect1d([*kept, *(witness for _, witness in extremes.values())], self.members)

    def _add(self, *parts: bytes) -> None:
        for part in parts:
            self.checksum = zlib.crc32(part, self.checksum)


class Windows:
    """The loss on a stream's members, of which one window is in memory at a time.

    `supervise` makes the loss on some examples in memory, and `columns` are those that it reads.
    """

    def __init__(
        self, stream: Stream, columns: list[str] | None, supervise: Callable[[Examples], Callable[[np.ndarray], Tensor]]
    ) -> None:
        self.stream, self.columns, self.supervise = stream, columns, supervise
        self.sizes = stream.structures.sizes[stream.members]
        self.window_of = np.zeros(len(self.sizes), np.int32)
        self.windows: list[np.ndarray] = []
        self.loaded: tuple[int, Callable[[np.ndarray], Tensor]] | None = None

    def shuffle(self, random: np.random.Generator) -> list[np.ndarray]:
        runs = list(fill(np.arange(len(self.sizes)), self.sizes, None, max(self.stream.window // RUNS, 1)))
        totals = np.add.reduceat(self.sizes, [run[0] for run in runs])
        even = -(-totals.sum() // -(-totals.sum() // self.stream.window)) + totals.max()  # no last window of a few runs
        dealt = fill(random.permutation(len(runs)), totals, None, even)
        self.windows, self.loaded = [np.concatenate([runs[at] for at in np.sort(some)]) for some in dealt], None
        for number, window in enumerate(self.windows):
            self.window_of[window] = number
        return [random.permutation(window) for window in self.windows]

    def loss(self, items: np.ndarray) -> Tensor:
        number = int(self.window_of[items[0]])
        if not self.loaded or self.loaded[0] != number:
            self.loaded = None  # so that two are never held at once
            examples = self.stream.load(self.stream.members[self.windows[number]], self.columns)
            self.loaded = number, self.supervise(examples)
        return self.loaded[1](self.windows[number].searchsorted(items))
