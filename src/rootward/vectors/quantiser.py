"""Vectors as a few bytes each, and the search for near ones."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rootward.errors import DataError
from rootward.vectors.base import FLOATS, Learner
from rootward.vectors.components import PrincipalComponents
from rootward.vectors.search import Matches, best_of

ENTRIES = 256  # in a codebook, so that one byte names each
SAMPLE = 32 * ENTRIES  # rows that the codebooks are learned from
ROUNDS = 15  # of k-means; later ones gain very little
BLOCK_ROWS, BLOCK_QUERIES = 16384, 256  # compared at once


class Quantiser(TransformerMixin, Learner):
    """Compresses each vector to `code_size` bytes.

    The vectors are turned to their principal components, which are dealt out to groups of about equal variance. Each
    byte names the nearest of one group's 256 k-means centres. This is the product quantiser of Jégou, Douze and Schmid
    (2011), after the decorrelation of Ge, He, Ke and Sun (2013).

    Attributes
    ----------
    mean_, axes_ : (columns,) and (groups, width, columns) arrays
        Rows of zeros fill the smaller groups.
    codebooks_ : (groups, entries, width) array

    Examples
    --------
    >>> vectors = np.random.default_rng(0).normal(size=(300, 32))
    >>> codes = Quantiser(code_size=4).fit_transform(vectors)
    >>> codes.shape, codes.dtype
    ((300, 4), dtype('uint8'))
    """

    def __init__(self, code_size: int = 16, *, random_state: int | None = 0) -> None:
        self.code_size, self.random_state = code_size, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._require_counts("code_size")
        rows = validate_data(self, X, dtype=FLOATS)
        rows = rows[np.random.default_rng(self.random_state).permutation(len(rows))[:SAMPLE]]
        components = PrincipalComponents(rows.shape[1], random_state=self.random_state).fit(rows)
        groups = min(self.code_size, rows.shape[1])
        # Dealt back and forth, so that no group gets the largest of every round.
        dealt = np.pad(components.components_, ((0, -rows.shape[1] % groups), (0, 0))).reshape(
            -1, groups, rows.shape[1]
        )
        dealt[1::2] = dealt[1::2, ::-1].copy()
        self.mean_, self.axes_ = components.mean_, dealt.transpose(1, 0, 2).astype(np.float32, order="C")
        clusters = KMeans(min(ENTRIES, len(rows)), n_init=1, max_iter=ROUNDS, random_state=self.random_state)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than entries are coded exactly
            self.codebooks_ = np.stack([clusters.fit(part).cluster_centers_ for part in self._turned(rows)])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(rows, groups) bytes."""
        rows = self._rows(X)
        blocks = [self._turned(rows[start : start + BLOCK_ROWS]) for start in range(0, len(rows), BLOCK_ROWS)]
        codes = [np.column_stack([*map(pairwise_distances_argmin, block, self.codebooks_)]) for block in blocks]
        return np.concatenate(codes).astype(np.uint8)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The vectors that codes stand for."""
        return self._chosen(X) @ np.concatenate(self.codebooks_ @ self.axes_) + self.mean_

    def nearest(self, queries: Any, codes: Any, count: int = 5) -> Matches:
        """The distances and the numbers of the codes nearest to each query, without unpacking them."""
        queries, found = self._rows(queries), []
        books = self.codebooks_.astype(np.float64)
        for start in range(0, len(queries), BLOCK_QUERIES):
            parts = self._turned(queries[start : start + BLOCK_QUERIES]).astype(np.float64).transpose(0, 2, 1)
            squares = (books**2).sum(2)[..., None] - 2 * books @ parts + (parts**2).sum(1)[:, None]
            table = np.concatenate(squares).clip(0).astype(np.float32)  # from each entry to each query
            blocks = (self._least(table, codes, first, count) for first in range(0, len(codes), BLOCK_ROWS))
            found.append(best_of(blocks, count))
        squares, rows = map(np.concatenate, zip(*found, strict=True))
        return np.sqrt(squares), rows

    def _least(self, table: np.ndarray, codes: Any, first: int, count: int) -> Matches:
        squares = np.ascontiguousarray((self._chosen(codes[first : first + BLOCK_ROWS]) @ table).T)
        places = np.argpartition(squares, min(count, squares.shape[1]) - 1)[:, :count]
        return np.take_along_axis(squares, places, 1), first + places

    def _turned(self, rows: np.ndarray) -> np.ndarray:
        """(groups, rows, width)."""
        turned = (rows - self.mean_).astype(np.float32) @ np.concatenate(self.axes_).T
        return np.ascontiguousarray(turned.reshape(len(rows), len(self.axes_), -1).transpose(1, 0, 2))

    def _chosen(self, codes: Any) -> sparse.csr_array:
        """A 1 for each byte, at its entry among those of all codebooks."""
        check_is_fitted(self)
        codes, (groups, entries, _) = check_array(codes, dtype=None), self.codebooks_.shape
        if codes.shape[1] != groups or codes.dtype.kind not in "iu" or not 0 <= codes.min() <= codes.max() < entries:
            raise DataError(f"a code is {groups} whole numbers from 0 to {entries - 1}, as `transform` gives them.")
        places = (codes + entries * np.arange(groups, dtype=np.int32)).ravel()
        starts = np.arange(0, codes.size + 1, groups)
        return sparse.csr_array((np.ones(codes.size, np.float32), places, starts), (len(codes), groups * entries))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class Index(Quantiser):
    """A `Quantiser` that keeps the codes and the ids of a collection, to be saved and searched.

    Attributes
    ----------
    codes_, ids_ : arrays with a row for each vector
    source_ : str
        What `build` was told made the vectors. Those of another model cannot be compared with them.
    """

    def build(self, batches: Iterable[tuple[Any, Any]], source: str = "") -> Self:
        """From pairs of ids and vectors. Only the first 65,536 rows or so are held at once, to learn the codebooks."""
        batches, first, held = iter(batches), [], 0
        while held < 8 * SAMPLE and (batch := next(batches, None)):
            first.append(batch)
            held += len(batch[1])
        if not held:
            raise DataError("there are no vectors to index.")
        self.fit(np.concatenate([vectors for _, vectors in first]))
        coded = [(ids, self.transform(vectors)) for ids, vectors in chain(first, batches)]
        self.ids_, self.codes_ = map(np.concatenate, zip(*coded, strict=True))
        self.source_ = source
        if len(self.ids_) != len(self.codes_):
            raise DataError(f"there are {len(self.ids_):,} ids for {len(self.codes_):,} vectors.")
        return self

    def search(self, queries: Any, count: int = 5) -> Matches:
        """The (queries, count) distances and ids of the nearest vectors."""
        check_is_fitted(self, "codes_", msg="this Index is empty. Call build first.")
        distances, rows = self.nearest(queries, self.codes_, count)
        return distances, self.ids_[rows]
