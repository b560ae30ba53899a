"""Learners on plain vectors, such as the embeddings of structures. Each is a scikit-learn estimator that saves."""

from rootward.vectors.components import PrincipalComponents
from rootward.vectors.grassmann import GrassmannAverage
from rootward.vectors.perceptron import Perceptron
from rootward.vectors.quantiser import Index, Quantiser
from rootward.vectors.search import nearest, nearest_others

__all__ = ["GrassmannAverage", "Index", "Perceptron", "PrincipalComponents", "Quantiser", "nearest", "nearest_others"]
