"""What the learners on vectors share."""

from __future__ import annotations

import os
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from rootward import storage
from rootward.errors import DataError

FLOATS = [np.float64, np.float32]


class Learner(BaseEstimator):
    """An estimator whose parameters and fitted attributes are all arrays or JSON data."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically. `rootward.load` reads it."""
        check_is_fitted(self)
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        every = {name: value for name, value in fitted.items() if isinstance(value, np.ndarray)}
        texts = {name: array for name, array in every.items() if array.dtype.kind in "OU"}
        records = {name: value for name, value in fitted.items() if name not in every}
        description = {"params": self.get_params(), "records": records, "texts": texts}
        arrays = {name: array for name, array in every.items() if name not in texts}
        storage.save(path, {"estimator": type(self).__name__, **description}, arrays)

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any = None) -> Self:
        self = cls(**description["params"])
        texts = {name: np.array(values, object) for name, values in description["texts"].items()}
        fitted = description["records"] | texts | arrays
        self.__dict__.update({name: value for name, value in fitted.items() if name.endswith("_") and name[0] != "_"})
        return self

    def _rows(self, X: Any) -> np.ndarray:
        """New rows, checked against those of `fit`."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=FLOATS, reset=False)

    def _require_counts(self, *names: str) -> None:
        for name in names:
            if not (isinstance(value := getattr(self, name), Integral) and int(value) > 0):
                raise DataError(f"{name} must be a whole number from 1, not {value!r}.")
