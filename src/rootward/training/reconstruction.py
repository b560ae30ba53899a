"""Node columns as what a decoder must give back, and a decoder's outputs as columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.structures import Columns
from rootward.structures.columns import is_sparse
from rootward.training.columns import Recipe
from rootward.training.scales import as_numbers, on_host, scaled
from rootward.training.vocabulary import Vocabulary, is_missing

MOST_VALUES = 2000  # of a category; the rarer ones are all decoded as RARE
RARE = "<rare>"
MISSING, UNKNOWN = 0, 1  # the first two codes of a `Vocabulary`


class Values(NamedTuple):
    """The columns of some nodes."""

    codes: np.ndarray  # (nodes, categories) int64. The first is the kind
    numbers: np.ndarray  # (nodes, numbers) float32, scaled, and NaN where missing

    def take(self, rows: np.ndarray) -> Values:
        return Values(self.codes[rows], self.numbers[rows])


class Reconstruction:
    """The categories and numbers among an encoder's recipes. Words and sparse columns are only read.

    One category is the *kind*, which is chosen as a tree grows. The other columns are then read from a row of
    `size` outputs: the logits of each category, the numbers, and the logits that the numbers are there.

    Parameters
    ----------
    kind : str or None
        The category that is the kind. Without one, all nodes are of one kind.
    forms : mapping
        The `form_of` each column.
    """

    def __init__(self, recipes: list[Recipe], kind: str | None, forms: Mapping[str, Any]) -> None:
        entries = {
            recipe["column"]: recipe["entries"][:MOST_VALUES] for recipe in recipes if recipe["kind"] == "category"
        }
        self.entries, self.forms = {kind: entries.pop(kind, [])} | entries, forms
        self.vocabularies = {name: Vocabulary(listed, 0) for name, listed in self.entries.items()}
        self.numbers = [
            recipe
            for recipe in recipes
            if recipe["column"] not in self.entries
            and (recipe["kind"] == "number" or (recipe["kind"] == "keyed" and recipe["key"] in self.entries))
        ]
        self.widths = [len(recipe["scales"]) if recipe["kind"] == "number" else 1 for recipe in self.numbers]
        self.kinds, *choices = (vocabulary.end for vocabulary in self.vocabularies.values())
        self.sections = [*choices, sum(self.widths), sum(self.widths)]
        self.size = sum(self.sections)

    def __reduce__(self) -> tuple[Any, ...]:
        categories = [{"column": name, "kind": "category", "entries": listed} for name, listed in self.entries.items()]
        return Reconstruction, (categories + self.numbers, next(iter(self.entries)), self.forms)

    @staticmethod
    def choose_kind(recipes: list[Recipe], table: Columns) -> str | None:
        """The category that is missing least often and, among equals, says most without having rare values cut."""

        def merit(recipe: Recipe) -> tuple[int, int]:
            missing, values = sum(map(is_missing, table[recipe["column"]].tolist())), len(recipe["entries"])
            return -missing, values if values <= MOST_VALUES else 0

        best = max((recipe for recipe in recipes if recipe["kind"] == "category"), key=merit, default=None)
        return best["column"] if best else None

    def values(self, table: Columns) -> Values:
        codes = [
            [MISSING] * table.rows if name is None else vocabulary.rows(table[name].tolist())
            for name, vocabulary in self.vocabularies.items()
        ]
        numbers = [np.empty((table.rows, 0))]
        for recipe, width in zip(self.numbers, self.widths, strict=True):
            column = as_numbers(table[recipe["column"]], recipe["column"]).reshape(-1, width)
            numbers.append(scaled(column, *_scales(recipe, table)))
        return Values(np.array(codes, np.int64).T, np.concatenate(numbers, 1, dtype=np.float32))

    def errors(self, outputs: Tensor, truth: Values) -> Tensor:
        """For each node, the cross-entropy of its further categories and the squared error of its numbers."""
        *choices, means, there = outputs.split(self.sections, 1)
        codes, numbers = (torch.as_tensor(part, device=outputs.device) for part in truth)
        known = (numbers == numbers).float()
        missed = functional.binary_cross_entropy_with_logits(there, known, reduction="none")
        total = (missed + known * (means - numbers.nan_to_num()).square() / 2).sum(1)
        for column, logits in enumerate(choices, 1):
            total = total + functional.cross_entropy(logits, codes[:, column], reduction="none")
        return total

    def likeliest(self, kinds: np.ndarray, outputs: Tensor) -> Values:
        *choices, means, there = (part.cpu().numpy() for part in outputs.split(self.sections, 1))
        codes = np.column_stack([kinds, *(logits.argmax(1) for logits in choices)])
        return Values(codes, np.where(there > 0, means, np.nan))

    def columns(self, values: Values) -> dict[str, np.ndarray]:
        """The inverse of `values`."""
        columns = {}
        for (name, entries), codes in zip(self.entries.items(), values.codes.T, strict=True):
            if name is not None and self.forms[name][0] == "object":
                columns[name] = np.array([None, RARE, *entries], object)[codes]
            elif name is not None:
                spelled = [{"True": 1.0, "False": 0.0}.get(entry, entry) for entry in entries]
                columns[name] = np.array([np.nan, np.nan, *map(float, spelled)])[codes]
        parts = np.split(values.numbers, np.cumsum(self.widths, dtype=np.int64), 1)
        for recipe, numbers in zip(self.numbers, parts, strict=False):
            unit, centre, spread = _scales(recipe, columns)
            bent = numbers * spread + centre
            columns[recipe["column"]] = np.where(unit > 0, np.sinh(bent * (unit > 0)) * unit, bent)
        return {name: _typed(columns[name], *form) for name, form in self.forms.items() if name in columns}


def form_of(column: Any) -> tuple[str, list[int], float | None, float | None]:
    """The dtype, the shape of a row, and the least and greatest number."""
    column = on_host(column)
    numbers = np.empty(0) if is_sparse(column) or column.dtype == object else as_numbers(column, "")
    numbers = numbers[np.isfinite(numbers)]
    low, high = (float(numbers.min()), float(numbers.max())) if len(numbers) else (None, None)
    return str(column.dtype), list(column.shape[1:]), low, high


def _scales(recipe: Recipe, table: Mapping[str, Any]) -> np.ndarray:
    """The units, centres and spreads, which broadcast against a column of shape (rows, width)."""
    scales = np.array(recipe["scales"]).T
    if recipe["kind"] == "number":
        return scales
    return scales[:, Vocabulary(recipe["entries"], 0).rows(table[recipe["key"]].tolist()), None]


def _typed(column: np.ndarray, dtype: str, shape: list[int], low: float | None, high: float | None) -> np.ndarray:
    """As in training and within its range, except that integers and booleans stay floats if one is missing."""
    column = column if low is None else column.clip(low, high)
    column, kind = column.reshape(len(column), *shape), np.dtype(dtype).kind
    if kind in "Mm":
        seconds = (column * 86_400).astype("timedelta64[s]")
        return (seconds + np.datetime64(0, "s") if kind == "M" else seconds).astype(dtype)
    if kind in "biu":
        column = column.round()
        return column if np.isnan(column).any() else column.astype(bool if kind == "b" else np.int64)
    return column
