"""Models that train on `Structures` and behave as scikit-learn's estimators do."""

from rootward.estimators.embedder import Embedder
from rootward.estimators.loading import load
from rootward.estimators.supervised import Classifier, Regressor

__all__ = ["Classifier", "Embedder", "Regressor", "load"]
