"""What every estimator shares."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from rootward import storage
from rootward.errors import DataError
from rootward.structures import Structures


class NotFittedError(DataError, AttributeError):
    """An estimator is used before `fit`."""


@dataclass(eq=False, repr=False)
class Estimator:
    """scikit-learn's protocol, for subclasses whose dataclass fields are their parameters.

    It does not inherit from scikit-learn's base class, because importing that would double the time that
    `rootward predict` takes to start.
    """

    estimator_type: ClassVar[str | None] = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise DataError(f"{type(self).__name__} has no parameter {name!r}. It has: {', '.join(known)}.")
        self.__dict__.update(params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically. `rootward.load` reads it."""
        self._require_fitted()
        description, arrays = self._state()
        storage.save(path, {"estimator": type(self).__name__, **description}, arrays)

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON data and arrays, from which `_restore` makes the same estimator."""
        raise NotImplementedError

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        raise NotImplementedError

    def _seed(self) -> int:
        state = getattr(self, "random_state", None)
        if state is None:
            return int(np.random.randint(2**31))
        if not (isinstance(state, Integral) and 0 <= int(state) < 2**63):
            raise DataError(f"random_state must be None or a whole number from 0, not {state!r}.")
        return int(state)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has not been fitted. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in reversed(self.__dict__))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags, TransformerTags

        kind = self.estimator_type
        return Tags(
            estimator_type=kind,
            target_tags=TargetTags(required=kind is not None, multi_output=True),
            input_tags=InputTags(two_d_array=False),
            classifier_tags=ClassifierTags(multi_label=True) if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            transformer_tags=TransformerTags() if hasattr(self, "transform") else None,
        )

    def __repr__(self) -> str:
        shown = {field.name: repr(getattr(self, field.name)) for field in fields(self)}
        changed = [
            f"{field.name}={shown[field.name]}" for field in fields(self) if shown[field.name] != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def moved(network: Any, device: str) -> Any:
    try:
        return network.to(device)
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise DataError(f'the device {device!r} cannot be used: {error}. Use "cpu".') from None


def as_structures(data: Any) -> Structures:
    if isinstance(data, Structures):
        return data
    if isinstance(data, list | tuple) and all(isinstance(part, Structures) for part in data):
        return Structures.concatenate(data)
    raise DataError(f"expected Structures, but got a {type(data).__name__}. Make them with rw.read or rw.Structures.")
