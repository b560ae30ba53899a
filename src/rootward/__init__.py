"""Recursive neural networks for sequences, trees, DAGs and graphs.

Names are imported on first use, so that the command line and the readers start without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rootward import cells, models, testing, vectors
    from rootward.engine import (
        Cell,
        Fields,
        States,
        amax,
        describe,
        fixed_point,
        fold,
        frozen,
        iterate,
        margin_loss,
        mean,
        merge,
        unfold,
    )
    from rootward.errors import CellError, DataError, FormatError, ModelFileError, RootwardError, StructureError
    from rootward.estimators import Classifier, Embedder, Regressor, load
    from rootward.estimators.autoencoder import Autoencoder
    from rootward.estimators.forecaster import Forecaster
    from rootward.estimators.maps import SelfOrganisingMap
    from rootward.estimators.matcher import Matcher
    from rootward.estimators.parser import Parser
    from rootward.estimators.ranker import Ranker
    from rootward.estimators.recommender import Recommender
    from rootward.formats import parse, read, write
    from rootward.report import write_report
    from rootward.structures import Structures
    from rootward.training import Checkpoint, Encoder

__version__ = "0.1.0"
__all__ = [
    "Autoencoder",
    "Cell",
    "CellError",
    "Checkpoint",
    "Classifier",
    "DataError",
    "Embedder",
    "Encoder",
    "Fields",
    "Forecaster",
    "FormatError",
    "Matcher",
    "ModelFileError",
    "Parser",
    "Ranker",
    "Recommender",
    "Regressor",
    "RootwardError",
    "SelfOrganisingMap",
    "States",
    "StructureError",
    "Structures",
    "amax",
    "cells",
    "describe",
    "fixed_point",
    "fold",
    "frozen",
    "iterate",
    "load",
    "margin_loss",
    "mean",
    "merge",
    "models",
    "parse",
    "read",
    "testing",
    "unfold",
    "vectors",
    "write",
    "write_report",
]

_MODULES = ("vectors", "cells", "models", "testing")
_HOMES = {
    "engine": ("Cell", "Fields", "States", "amax", "describe", "fixed_point", "fold", "frozen", "iterate", "mean"),
    "engine.search": ("margin_loss", "merge", "unfold"),
    "errors": ("CellError", "DataError", "FormatError", "ModelFileError", "RootwardError", "StructureError"),
    "estimators": ("Classifier", "Embedder", "Regressor", "load"),
    "estimators.recommender": ("Recommender",),
    "estimators.forecaster": ("Forecaster",),
    "estimators.parser": ("Parser",),
    "estimators.autoencoder": ("Autoencoder",),
    "estimators.matcher": ("Matcher",),
    "estimators.ranker": ("Ranker",),
    "report": ("write_report",),
    "estimators.maps": ("SelfOrganisingMap",),
    "formats": ("parse", "read", "write"),
    "structures": ("Structures",),
    "training": (
        "Checkpoint",
        "Encoder",
    ),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"rootward.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"rootward.{home}"), name)
            return value
    raise AttributeError(f"module 'rootward' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
