"""The exact search for near vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_array

from rootward.errors import DataError

Matches = tuple[np.ndarray, np.ndarray]  # (queries, count) distances and ids, nearest first


def nearest(queries: Any, batches: Iterable[tuple[Any, Any]], count: int = 5) -> Matches:
    """The Euclidean distances and the ids of the vectors nearest to each query.

    `batches` are pairs of ids and vectors. They are seen once, and only the best so far are kept.

    Examples
    --------
    >>> nearest([[0, 0]], [([10, 11], [[3, 4], [9, 9]]), ([12], [[0, 1]])], count=2)
    (array([[1., 5.]]), array([[12, 10]]))
    """
    queries = check_array(queries, dtype=np.float64)  # in float32, equal vectors would not be at distance 0

    def matches() -> Iterator[Matches]:
        for ids, vectors in batches:
            search = NearestNeighbors(n_neighbors=min(count, len(vectors)), algorithm="brute")
            distances, rows = search.fit(np.asarray(vectors, np.float64)).kneighbors(queries)
            yield distances, np.asarray(ids)[rows]

    return best_of(matches(), count)


def nearest_others(ids: Any, vectors: Any, count: int = 5) -> Matches:
    """As `nearest`, for each of the vectors among the rest."""
    numbers = np.arange(len(vectors))
    distances, rows = nearest(vectors, [(numbers, vectors)], count + 1)
    others = (rows == numbers[:, None]).argsort(kind="stable")[:, :-1]  # among many copies, a row may miss itself
    return np.take_along_axis(distances, others, 1), np.asarray(ids)[np.take_along_axis(rows, others, 1)]


def best_of(matches: Iterable[Matches], count: int) -> Matches:
    if count < 1:
        raise DataError(f"count must be at least 1, not {count}.")
    best = None
    for distances, ids in matches:
        if best:
            distances, ids = np.hstack([best[0], distances]), np.hstack([best[1], ids])
        order = distances.argsort(kind="stable")[:, :count]
        best = np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1)
    if best is None:
        raise DataError("there are no vectors to search.")
    return best
