"""Principal components by power iteration."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from rootward.errors import ConvergenceWarning, DataError
from rootward.vectors.base import FLOATS, Learner

BATCH_NUMBERS = 1 << 18  # in a batch that is cut from an array
WIDEST_SCATTER = 1024  # columns; up to here one pass collects all their products, and the iteration runs on those
SPARE = 10  # further directions in the block, which make it converge even where the last variances are close


class Directions(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """A centre and some orthonormal directions.

    Attributes
    ----------
    mean_ : (columns,) array
    components_ : (n_components, columns) array
        The entry of each that is largest in size is positive.
    explained_variance_ : (n_components,) array
    """

    n_components: int
    mean_: np.ndarray
    n_iter_: int

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of each row along the components."""
        return (self._rows(X) - self.mean_) @ self.components_.T

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_array(X) @ self.components_ + self.mean_

    def rank_variables(self, names: Sequence[Any] | None = None, component: int | None = None) -> dict[Any, float]:
        """Each column's share of the variance along one component, or along all of them, largest first.

        That is its squared loading. `names` default to those of the DataFrame in `fit`, or else to column numbers.
        """
        check_is_fitted(self)
        loadings = self.components_**2 * self.explained_variance_[:, None]
        shares = loadings.sum(0) if component is None else loadings[component]
        known = list(getattr(self, "feature_names_in_", range(len(shares))) if names is None else names)
        if len(known) != len(shares):
            raise DataError(f"there are {len(shares)} columns, but {len(known)} names.")
        shares = shares / (shares.sum() or 1)
        return {known[column]: float(shares[column]) for column in np.argsort(-shares, kind="stable")}

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _require_room(self, columns: int) -> None:
        self._require_counts("n_components", "max_iter")
        if self.n_components > columns:
            raise DataError(f"n_components is {self.n_components}, but the rows have n_features = {columns}.")

    def _keep(self, components: np.ndarray, variances: np.ndarray) -> None:
        largest = np.take_along_axis(components, abs(components).argmax(1)[:, None], 1)
        self.components_, self.explained_variance_ = components * np.sign(largest), variances


class PrincipalComponents(Directions):
    """The directions of largest variance, from data that need not fit in memory.

    Each step multiplies a block of directions by the covariance, a batch at a time, and makes them orthonormal again.
    That is block coordinate descent on the error of reconstruction: it solves for the codes, then for the directions.

    Parameters
    ----------
    tol : float
        Stop when `|C v - variance * v|` is below this share of the largest variance, for each component v.

    Examples
    --------
    >>> rows = np.outer(np.arange(10.0), [3, 4])
    >>> PrincipalComponents(1).fit_batches(lambda: [rows[:5], rows[5:]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    def __init__(self, n_components: int = 2, *, tol: float = 1e-6, max_iter: int = 500, random_state: int | None = 0):
        self.n_components, self.tol, self.max_iter, self.random_state = n_components, tol, max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_data(self, X, dtype=FLOATS)
        step = max(BATCH_NUMBERS // rows.shape[1], 256)
        return self._fit(lambda: (rows[start : start + step] for start in range(0, len(rows), step)))

    def fit_batches(self, batches: Callable[[], Any]) -> Self:
        """Fit to the arrays that `batches()` yields. It is called once, or for each step past 1,024 columns."""

        def checked() -> Iterator[np.ndarray]:
            for number, batch in enumerate(batch for batch in batches() if len(batch)):
                yield validate_data(self, batch, dtype=FLOATS, reset=not number)

        return self._fit(checked)

    def _fit(self, batches: Callable[[], Iterator[np.ndarray]]) -> Self:
        count, mean, covary = _covariance(batches)
        self._require_room(len(mean))
        wanted = self.n_components
        start = np.random.default_rng(self.random_state).normal(size=(len(mean), min(2 * wanted + SPARE, len(mean))))
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020 (it counts in the attribute)
            block = np.linalg.qr(start)[0]
            start = covary(block)
            variances, turn = np.linalg.eigh(block.T @ start)
            variances, turn = variances[::-1][:wanted].clip(0), turn[:, ::-1][:, :wanted]
            if np.linalg.norm((start @ turn) - (block @ turn) * variances, axis=0).max() <= self.tol * variances[0]:
                break
        else:
            message = f"the components did not settle in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.mean_, self.n_samples_ = mean, count
        self._keep((block @ turn).T, variances)
        return self


def _covariance(batches: Callable[[], Iterator[np.ndarray]]) -> tuple[int, np.ndarray, Callable[..., np.ndarray]]:
    """The number of rows, their mean, and a function that multiplies by their covariance."""
    count, total, scatter, origin = 0, np.zeros(()), np.zeros(()), None
    for batch in batches():
        # Sums are taken about a point in the data, so that a large mean cannot swamp the variances.
        origin = batch.mean(0, dtype=np.float64) if origin is None else origin
        near = batch - origin
        count, total = count + len(batch), total + near.sum(0)
        if len(origin) <= WIDEST_SCATTER:
            scatter = scatter + near.T @ near
    if origin is None:
        raise DataError("there are no rows to find components of.")
    mean, freedom = origin + total / count, max(count - 1, 1)
    if scatter.ndim:
        return count, mean, ((scatter - np.outer(total, total / count)) / freedom).__matmul__

    def covary(block: np.ndarray) -> np.ndarray:
        product, seen = np.zeros_like(block), 0
        for batch in batches():
            centred = batch - mean
            product, seen = product + centred.T @ (centred @ block), seen + len(batch)
        if seen != count:
            raise DataError(f"batches() gave {count:,} rows at first, then {seen:,}. It must start again on each call.")
        return product / freedom

    return count, mean, covary
