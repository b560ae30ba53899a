"""The encoding of one table of columns: those of the nodes, of the edges or of whole structures."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from rootward.errors import DataError, MissingColumnError
from rootward.structures import Columns, Structures, topology
from rootward.structures.columns import is_sparse, type_name
from rootward.training.batches import Bags, Rows
from rootward.training.scales import Scale, as_numbers, on_host, scaled
from rootward.training.vocabulary import SMALL, Vocabulary, choose_entries, tokens, words

Recipe = dict[str, Any]  # plain data, so that it can be saved: the "column", its "kind", and what that kind learns
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # of bags: whose each is, its row of the table, and its weight


def fit_recipes(structures: Structures, level: str, names: list[str], min_count: int) -> list[Recipe]:
    """Decide how each column is encoded. A column can be encoded in two ways at once."""
    table, hints, recipes = getattr(structures, level), structures.reading, list[Recipe]()
    for name in names:
        column, key = on_host(table[name]), hints.get("scale_by", {}).get(name)
        if is_sparse(column):
            found = [{"kind": "sparse", "width": column.shape[1], "largest": float(abs(column).max()) or 1.0}]
        elif name in hints.get("words", {}).get(level, ()):
            found = [_words([tokens(value) for value in column.tolist()], min_count, spaces=True)]
        elif column.dtype.kind == "O":
            found = _text(column, min_count)
        elif key in table:
            found = [_keyed(as_numbers(column, name), key, table[key], min_count)]
        elif name in hints.get("categories", {}).get(level, ()):
            found = [_category(column, min_count)]
        elif _holds_codes(column):
            found = [_category(column, min_count), _number(as_numbers(column, name))]
        else:
            found = [_number(as_numbers(column, name))]
        recipes += [{"column": name, **recipe} for recipe in found]
    return recipes


def _category(column: np.ndarray, min_count: int) -> Recipe:
    return {"kind": "category", "entries": choose_entries(column.tolist(), min_count)}


def _holds_codes(column: np.ndarray) -> bool:
    """Integers that repeat and leave few gaps may be names as well as amounts."""
    if column.dtype.kind not in "iu" or column.ndim > 1 or not len(column):
        return False
    distinct = len(np.unique(column))
    return 2 < distinct <= len(column) / 4 and int(column.max()) - int(column.min()) < 4 * distinct


def _text(column: np.ndarray, min_count: int) -> list[Recipe]:
    distinct = {value: words(value) for value in set(column.tolist())}
    recipes = [_category(column, min_count)]
    phrases = [phrase for phrase in map(distinct.__getitem__, column.tolist()) if phrase]
    if len(distinct) > SMALL / 2 and sum(len(phrase) > 1 for phrase in phrases) > len(phrases) / 10:
        recipes.append(_words(phrases, min_count, spaces=False))
    return recipes


def _words(phrases: list[list[str]], min_count: int, spaces: bool) -> Recipe:
    return {"kind": "words", "spaces": spaces, "entries": choose_entries(chain.from_iterable(phrases), min_count)}


def _number(values: np.ndarray) -> Recipe:
    scales = [Scale.fit(part) for part in values.reshape(len(values), -1).T]
    return {"kind": "number", "scales": scales, "optional": bool(np.isnan(values).any())}


def _keyed(values: np.ndarray, key: str, keys: np.ndarray, min_count: int) -> Recipe:
    known = ~np.isnan(values)
    values, names = values[known], keys[known].tolist()
    entries = choose_entries(names, min_count)
    rows = np.array(Vocabulary(entries, 0).rows(names), np.int64)
    groups = np.split(values[rows.argsort()], np.bincount(rows, minlength=len(entries) + 2).cumsum()[:-1])
    return {"kind": "keyed", "key": key, "entries": entries, "scales": [Scale.fit(group) for group in groups]}


class TableEncoder:
    """Applies recipes. Each kind of column is handled in one go, since a call to NumPy costs more than a small tree.

    Attributes
    ----------
    table_size : int
        The rows of the embedding table that categories and bags point into.
    width : int
        The numbers in a row.
    """

    def __init__(self, recipes: list[Recipe]) -> None:
        self.recipes, self.table_size, self.unknowns = recipes, 0, list[int]()
        self.categories = {recipe["column"]: self._claim(recipe) for recipe in self._of("category")}
        self.phrases = [(recipe, self._claim(recipe)) for recipe in self._of("words")]
        self.keyed = [(recipe, self._claim(recipe), np.array(recipe["scales"])) for recipe in self._of("keyed")]
        self.sparse = []
        for recipe in self._of("sparse"):
            self.sparse.append((recipe, self.table_size))
            self.table_size += recipe["width"]
        self.numbers = {recipe["column"]: len(recipe["scales"]) for recipe in self._of("number")}
        parts = [(scale, recipe["optional"]) for recipe in self._of("number") for scale in recipe["scales"]]
        self.scales = tuple(np.array([scale for scale, _ in parts]).reshape(-1, 3).T.copy())
        self.optional = np.flatnonzero([optional for _, optional in parts])
        self.width = len(parts) + len(self.optional)
        self.has_bags = bool(self.phrases or self.keyed or self.sparse)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableEncoder, (self.recipes,)

    def _of(self, kind: str) -> list[Recipe]:
        return [recipe for recipe in self.recipes if recipe["kind"] == kind]

    def _claim(self, recipe: Recipe) -> Vocabulary:
        vocabulary = Vocabulary(recipe["entries"], self.table_size)
        self.table_size = vocabulary.end
        self.unknowns.append(vocabulary.unknown)
        return vocabulary

    def __call__(self, table: Columns) -> Rows:
        try:
            return Rows(self._codes(table), self._numbers(table), self._bags(table) if self.has_bags else None)
        except MissingColumnError as error:
            raise MissingColumnError(f"{error} The model was trained on it: add it, or train without it.") from None

    def _codes(self, table: Columns) -> np.ndarray:
        codes: list[int] = []
        for name, vocabulary in self.categories.items():
            codes += vocabulary.rows(table[name].tolist())
        return np.array(codes, np.int64).reshape(len(self.categories), table.rows).T.copy()

    def _numbers(self, table: Columns) -> np.ndarray:
        if not self.width:
            return np.empty((table.rows, 0), np.float32)
        values, start = np.empty((table.rows, len(self.scales[0]))), 0
        for name, width in self.numbers.items():
            column = table[name]
            if type(column) is not np.ndarray or column.dtype.kind not in "biuf":
                column = as_numbers(column, name)
            if column.size != table.rows * width:
                raise DataError(f"column {name!r} is {type_name(column)}, but had {width} numbers a row in training.")
            if column.ndim == 1:
                values[:, start] = column
            else:
                values[:, start : start + width] = column.reshape(-1, width)
            start += width
        values = scaled(values, *self.scales)
        missing = np.isnan(values)
        values[missing] = 0
        return np.concatenate([values, missing.take(self.optional, 1)], 1, dtype=np.float32)

    def _bags(self, table: Columns) -> Bags:
        parts = [self._words(table)] if self.phrases else []
        parts += [self._keyed(table, *arguments) for arguments in self.keyed]
        parts += [self._sparse(table, *arguments) for arguments in self.sparse]
        owners, ids, weights = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        order = owners.argsort(kind="stable")
        offsets = topology.offsets(np.bincount(owners, minlength=table.rows))
        return Bags(offsets, ids[order], weights[order].astype(np.float32))

    def _words(self, table: Columns) -> Entries:
        owners: list[int] = []
        ids: list[int] = []
        weights: list[float] = []
        for recipe, vocabulary in self.phrases:
            split, seen = tokens if recipe["spaces"] else words, dict[Any, list[int]]()
            for owner, value in enumerate(table[recipe["column"]].tolist()):
                if value is not None and (rows := seen.get(value) or vocabulary.rows(split(value))):
                    seen[value] = rows
                    ids += rows
                    owners += [owner] * len(rows)
                    weights += [len(rows) ** -0.5] * len(rows)
        return np.array(owners, np.int64), np.array(ids, np.int64), np.array(weights)

    def _keyed(self, table: Columns, recipe: Recipe, vocabulary: Vocabulary, scales: np.ndarray) -> Entries:
        values = as_numbers(table[recipe["column"]], recipe["column"])
        owners = np.flatnonzero(values == values)
        ids = np.array(vocabulary.rows(table[recipe["key"]][owners].tolist()), np.int64)
        return owners, ids, scaled(values[owners], *scales[ids - vocabulary.first].T)

    def _sparse(self, table: Columns, recipe: Recipe, first: int) -> Entries:
        column = table[recipe["column"]]
        if not is_sparse(column) or column.shape[1] != recipe["width"]:
            raise DataError(f"column {recipe['column']!r} must be sparse and {recipe['width']} wide, as in training.")
        owners = np.arange(table.rows).repeat(np.diff(column.indptr))
        return owners, column.indices.astype(np.int64) + first, np.nan_to_num(column.data / recipe["largest"])
