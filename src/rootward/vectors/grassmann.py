"""Principal directions that outliers cannot turn."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.utils.validation import validate_data

from rootward.errors import DataError
from rootward.vectors.components import Directions

GROSS = 4.0  # robust standard deviations of the rows' distances from the centre
SETTLED = 1e-7  # 1 minus the cosine between two steps


class GrassmannAverage(Directions):
    """The average of the lines through the centre and each row, then the same for what that leaves, and so on.

    Hauberg, Feragen and Black (2014), "Grassmann averages for scalable robust PCA". Until q settles::

        q = unit(average_n sign(x_n . q) x_n)

    On Gaussian data the plain average finds the principal components.

    Parameters
    ----------
    trim : float
        The share, up to 0.5, that each column's average leaves out at either end. That deals with wild entries. Wild
        rows that lie together would still shift every column, so with any trimming those grossly far from the centre
        are set aside first.

    Attributes
    ----------
    inliers_ : (rows,) booleans
        False for the rows that were set aside.
    """

    def __init__(self, n_components: int = 2, *, trim: float = 0.0, max_iter: int = 100, random_state: int | None = 0):
        self.n_components, self.trim, self.max_iter, self.random_state = n_components, trim, max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        self._require_room(rows.shape[1])
        if not (isinstance(self.trim, Real) and 0 <= self.trim <= 0.5):
            raise DataError(f"trim must be from 0 to 0.5, not {self.trim!r}.")
        self.inliers_ = _near_the_centre(rows) if self.trim else np.ones(len(rows), bool)
        columns = np.ascontiguousarray(rows[self.inliers_].T)  # sorting runs along the last axis
        self.mean_, self.n_iter_ = self._average(columns), 0
        columns = columns - self.mean_[:, None]

        random, found, variances = np.random.default_rng(self.random_state), np.empty((0, len(columns))), []
        for _ in range(self.n_components):
            direction = self._direction(columns, found, random.normal(size=len(columns)))
            along = direction @ columns
            columns -= np.outer(direction, along)
            found = np.vstack([found, direction])
            variances.append(_spread(along) ** 2 if self.trim else along @ along / max(len(along) - 1, 1))
        self._keep(found, np.array(variances))
        return self

    def _direction(self, columns: np.ndarray, found: np.ndarray, start: np.ndarray) -> np.ndarray:
        def apart(vector: np.ndarray) -> np.ndarray:
            return vector - (found @ vector) @ found

        direction = apart(start) / np.linalg.norm(apart(start))
        for _ in range(self.max_iter):
            self.n_iter_ += 1
            signs = np.sign(direction @ columns)
            average = self._average(columns * signs) if self.trim else columns @ signs
            following = apart(apart(average))  # twice, since past the data's rank only rounding errors are left
            if (length := np.linalg.norm(following)) <= 1e-8 * np.linalg.norm(average):
                break
            direction, before = following / length, direction
            if direction @ before > 1 - SETTLED:
                break
        return direction

    def _average(self, columns: np.ndarray) -> np.ndarray:
        count = columns.shape[1]
        cut = min(int(self.trim * count), (count - 1) // 2)
        return (np.sort(columns)[:, cut : count - cut] if cut else columns).mean(1)


def _spread(values: np.ndarray) -> float:
    return stats.median_abs_deviation(values, scale="normal")


def _near_the_centre(rows: np.ndarray) -> np.ndarray:
    """A ball has no direction of its own, so cutting the data down to one does not turn their components."""
    distances = np.linalg.norm(rows - np.median(rows, 0), axis=1)
    return distances <= np.median(distances) + GROSS * (_spread(distances) or np.inf)
