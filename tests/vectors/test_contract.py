"""What every learner in `rootward.vectors` promises."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import rootward as rw
from rootward.vectors import GrassmannAverage, Perceptron, PrincipalComponents, Quantiser

LEARNERS = [Perceptron("averaged", max_iter=20), PrincipalComponents(1), GrassmannAverage(1, trim=0.3), Quantiser(1)]
pytestmark = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: type(learner).__name__)


def test_scikit_learn_accepts_it(learner):
    check_estimator(learner, on_skip=None)


def test_it_saves_and_loads(learner, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "c"])
    fitted = clone(learner).fit(table, np.where(table.a > 0, "yes", "no"))
    fitted.save(tmp_path / "learner.safetensors")
    loaded = rw.load(tmp_path / "learner.safetensors")

    assert type(loaded) is type(fitted) and loaded.get_params() == fitted.get_params()
    method = "predict" if isinstance(learner, Perceptron) else "transform"
    assert getattr(loaded, method)(table).tolist() == getattr(fitted, method)(table).tolist()
    with pytest.raises(ValueError, match="feature names"):
        getattr(loaded, method)(table[["c", "b", "a"]])
