"""Numbers brought to a mean of zero and a spread of one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rootward.errors import DataError
from rootward.structures.columns import is_tensor

LIMIT = 12.0  # in spreads; an outlier or an infinity must not drown every other input


class Scale(NamedTuple):
    """The map `(bend(value) - centre) / spread`.

    With a `unit` above zero, `bend` is `asinh(value / unit)`: a log scale that is defined at and below zero too.
    """

    unit: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: np.ndarray) -> Scale:
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(0.0, 0.0, 1.0)
        unit = float(np.quantile(abs(values[values != 0]), 0.01)) if is_heavy_tailed(values) else 0.0
        bent = np.arcsinh(values / unit) if unit else values
        return cls(unit, float(bent.mean()), float(bent.std()) or 1.0)


def is_heavy_tailed(values: np.ndarray) -> bool:
    """Whether finite values span orders of magnitude, and are less skewed on a log scale than as they are."""
    sizes = abs(values[values != 0])
    if len(sizes) < 3:
        return False
    low, high = np.quantile(sizes, [0.02, 0.98])
    return bool(max(high / 10, sizes.max() / 1000) > low) and abs(_skew(np.log(sizes))) < _skew(sizes / sizes.max())


def _skew(values: np.ndarray) -> float:
    return float((((values - values.mean()) / values.std()) ** 3).mean())


def scaled(values: np.ndarray, units: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Apply scales that broadcast against `values`. NaN stays NaN."""
    bent = units > 0
    result = values / (units + ~bent)
    np.arcsinh(result, out=result, where=bent)
    result -= centres
    result /= spreads
    return np.minimum(np.maximum(result, -LIMIT, out=result), LIMIT, out=result)


def on_host(column: Any) -> Any:
    """A column without PyTorch."""
    return column.detach().cpu().numpy() if is_tensor(column) else column


def as_numbers(column: Any, name: str) -> np.ndarray:
    """A column as float64, with NaN where it is missing. Dates become days since 1970."""
    column = on_host(column)
    if column.dtype.kind in "Mm":
        since = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
        return since / np.timedelta64(1, "D")
    try:
        return column.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"column {name!r} must hold numbers here, but does not: {error}.") from None
