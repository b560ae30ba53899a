"""From columns to the inputs of a network."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.training.batches import Batch
from rootward.training.columns import Recipe, TableEncoder, fit_recipes
from rootward.training.features import Features
from rootward.training.selection import LEVELS, Selection, as_names, select
from rootward.training.targets import find_labels
from rootward.training.vocabulary import LARGE

# Gives each node's row in a float32 matrix of pretrained vectors, and that matrix.
Vectors = Callable[[Structures], tuple[np.ndarray, np.ndarray]]


class Encoder:
    """Learns from training data how to turn every kind of column into inputs.

    Numbers and dates are scaled, on a log scale if they are heavy-tailed. Categories and the words of text get rows
    of an embedding table. Identifiers, constants and copies of the target are left out.

    Parameters
    ----------
    use, ignore : column names
        The only columns to use, whatever they look like; and columns to leave out.
    min_count : int
        In a column of over 100 distinct values, those seen less often than this share one row.
    vectors : callable, optional
        Pretrained vectors to add to the nodes' inputs: `vectors(structures)` returns each node's row in a float32
        matrix, and that matrix. It sees new data too, so words that training never saw get their vectors.

    Attributes
    ----------
    inputs_, left_out_ : dict
        How each input column is encoded, and why each other column is not an input.

    Examples
    --------
    >>> trees = Structures.from_parents([[-1, 0, 0]], nodes={"op": ["+", "x", "y"], "cost": [9.0, 4.0, None]})
    >>> encoder = Encoder().fit(trees)
    >>> encoder.inputs_
    {'op': 'category', 'cost': 'number'}
    >>> features = encoder.features(16)  # an nn.Module; train it with your cell
    >>> features(encoder.transform(trees).nodes).shape
    torch.Size([3, 16])
    """

    def __init__(
        self,
        use: str | Iterable[str] | None = None,
        ignore: str | Iterable[str] | None = None,
        min_count: int = 2,
        vectors: Vectors | None = None,
    ) -> None:
        self.use, self.ignore, self.min_count, self.vectors = as_names(use), as_names(ignore), min_count, vectors
        self.tables: dict[str, TableEncoder] = {}

    def fit(self, structures: Structures, target: Any = None) -> Encoder:
        """Learn scales and vocabularies. Name the `target`, or give its values, to keep it out of the inputs."""
        labels = None if target is None else find_labels(structures, target)
        return self.learn(structures, select(structures, self.use, self.ignore, labels))

    def learn(self, structures: Structures, selection: Selection) -> Encoder:
        """`fit`, with the columns already chosen."""
        chosen, left_out = selection
        recipes = {level: fit_recipes(structures, level, names, self.min_count) for level, names in chosen.items()}
        return self.restore({"recipes": recipes, "left_out": left_out})

    def transform(self, structures: Structures) -> Batch:
        """The structures with their encoded `nodes`, `edges` and `globals`."""
        nodes = self._table("nodes")(structures.nodes)
        if self.vectors:
            nodes = nodes._replace(pretrained=self.vectors(structures))
        edges, globals = self.tables["edges"], self.tables["globals"]
        return Batch(
            structures,
            nodes,
            edges(structures.edges) if edges.recipes else None,
            globals(structures.globals) if globals.recipes else None,
        )

    def features(self, width: int, level: str = "nodes", dropout: float = 0.0, sparse: bool = False) -> Features:
        """A new module that maps the encoded "nodes", "edges" or "globals" to `width` numbers a row."""
        return Features(self._table(level), width, dropout, sparse, pretrained=bool(self.vectors) and level == "nodes")

    @property
    def kinds(self) -> int:
        """The number of values that `Batch.kind` can take."""
        return next((vocabulary.end for vocabulary in self._table("nodes").categories.values()), 1)

    @property
    def kind_names(self) -> list[str]:
        """The name of each value of `Batch.kind`: "" for missing and unknown. Empty for a large vocabulary."""
        entries: dict[Any, int] = next(iter(self._table("nodes").categories.values()), {})
        names = {row: entry for entry, row in entries.items() if entry is not None}
        return [names.get(kind, "") for kind in range(self.kinds)] if self.kinds <= LARGE else []

    @property
    def inputs_(self) -> dict[str, str]:
        found: dict[str, list[str]] = {}
        for recipe in (recipe for level in LEVELS for recipe in self._table(level).recipes):
            found.setdefault(recipe["column"], []).append(_in_words(recipe))
        return {name: " and ".join(dict.fromkeys(ways)) for name, ways in found.items()}

    def state(self) -> dict[str, Any]:
        """All that was learned, as JSON data for `restore`."""
        return {"recipes": {level: self._table(level).recipes for level in LEVELS}, "left_out": self.left_out_}

    def restore(self, state: dict[str, Any]) -> Encoder:
        self.tables = {level: TableEncoder(state["recipes"][level]) for level in LEVELS}
        self.left_out_: dict[str, str] = state["left_out"]
        return self

    def _table(self, level: str) -> TableEncoder:
        if not self.tables:
            raise DataError("this Encoder has not been fitted. Call fit(structures) first.")
        return self.tables[level]


def _in_words(recipe: Recipe) -> str:
    if recipe["kind"] == "keyed":
        return f"number, scaled by {recipe['key']}"
    return "log number" if recipe["kind"] == "number" and all(unit for unit, *_ in recipe["scales"]) else recipe["kind"]
