"""`load`."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from rootward import storage
from rootward.errors import ModelFileError, RootwardError

# Each estimator and its module. A file picks from this table and from that of the models; it can name nothing else.
ESTIMATORS = {
    **dict.fromkeys(("Classifier", "Regressor"), "estimators.supervised"),
    "Autoencoder": "estimators.autoencoder",
    "Embedder": "estimators.embedder",
    "Forecaster": "estimators.forecaster",
    "Matcher": "estimators.matcher",
    "Parser": "estimators.parser",
    "Ranker": "estimators.ranker",
    "Recommender": "estimators.recommender",
    "SelfOrganisingMap": "estimators.maps",
    **dict.fromkeys(("GrassmannAverage", "Index", "Perceptron", "PrincipalComponents", "Quantiser"), "vectors"),
}


def load(path: str | os.PathLike[str], model: Any = None) -> Any:
    """Read an estimator that `save` or `rootward train` wrote. Nothing in the file is unpickled, imported or run.

    Parameters
    ----------
    model : Cell or callable, optional
        Needed only if the estimator was trained with your own cell: what you passed as `model` then.
    """
    try:
        description, arrays = storage.load(path)
    except ValueError as error:
        raise error if isinstance(error, ModelFileError) else ModelFileError(f"{path} is damaged: {error}") from None
    try:
        module = import_module(f"rootward.{ESTIMATORS[description['estimator']]}")
        return getattr(module, description["estimator"])._restore(description, arrays, model)
    except RootwardError as error:
        raise ModelFileError(f"{path} cannot be loaded: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ModelFileError(
            f"{path} describes no model that this release knows ({error!r}). Upgrade Rootward, or train it again."
        ) from error
