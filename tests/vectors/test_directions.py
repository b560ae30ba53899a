import numpy as np
import pytest

import rootward as rw
from rootward.errors import ConvergenceWarning
from rootward.vectors import GrassmannAverage, PrincipalComponents


def cloud(rows=2000, columns=30, seed=0):
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(columns, 3)))[0].T
    return random.normal(size=(rows, 3)) * [6, 3, 2] @ axes + random.normal(size=(rows, columns)) + 10


def degrees(a, b):
    return np.degrees(np.arccos(min(abs(a @ b), 1)))


@pytest.mark.parametrize("columns", [30, 1100])  # the second is too wide for a matrix of all products
def test_components_agree_with_an_svd(columns):
    rows = cloud(120, columns) + 1e6
    _, singular, axes = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    whole = PrincipalComponents(3, tol=1e-10).fit(rows)
    streamed = PrincipalComponents(3, tol=1e-10).fit_batches(lambda: np.split(rows, [1, 1, 50]))
    for fitted in whole, streamed:
        np.testing.assert_allclose(abs(fitted.components_ @ axes[:3].T), np.eye(3), atol=1e-6)
        np.testing.assert_allclose(fitted.explained_variance_, singular[:3] ** 2 / 119)
    np.testing.assert_allclose(streamed.transform(rows), whole.transform(rows), atol=1e-5)


def test_batches_that_cannot_be_repeated_and_steps_that_run_out():
    once = iter(np.split(cloud(20, 1100), 2))
    with pytest.raises(rw.DataError, match="20 rows at first, then 0"):
        PrincipalComponents().fit_batches(lambda: once)
    with pytest.warns(ConvergenceWarning):
        PrincipalComponents(max_iter=1).fit(cloud(100))


@pytest.mark.parametrize("learner", [PrincipalComponents(3), GrassmannAverage(3), GrassmannAverage(3, trim=0.5)])
@pytest.mark.parametrize("slope", [0, 1])
def test_components_past_the_rank_are_still_orthonormal(learner, slope):
    rows = slope * np.outer(np.arange(9.0), [1, 2, 2]) + 5
    learner.fit(rows)
    np.testing.assert_allclose(learner.components_ @ learner.components_.T, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(learner.inverse_transform(learner.transform(rows)), rows)


def test_variables_are_ranked_by_their_loadings():
    fitted = PrincipalComponents(2).fit(np.random.default_rng(0).normal(size=(5000, 3)) * [1, 4, 3])
    assert fitted.rank_variables("xyz") == pytest.approx({"y": 0.64, "z": 0.36, "x": 0}, abs=0.02)
    assert list(fitted.rank_variables()) == [1, 2, 0] and next(iter(fitted.rank_variables(component=1))) == 2


def test_the_plain_average_finds_the_components_of_gaussian_data():
    rows = cloud()
    pairs = zip(GrassmannAverage().fit(rows).components_, PrincipalComponents().fit(rows).components_, strict=True)
    assert max(degrees(*pair) for pair in pairs) < 4


@pytest.mark.parametrize("kind", ["scattered", "together", "entries"])
def test_the_trimmed_average_withstands_a_fifth_of_gross_outliers(kind):
    rows, random = cloud(), np.random.default_rng(1)
    clean = PrincipalComponents(1).fit(rows).components_[0]
    wild = {
        "scattered": 50 * random.normal(size=(400, 30)),
        "together": 20 * random.normal(size=30),
        "entries": 500 * (random.random((400, 30)) < 0.1),
    }
    rows[:400] += wild[kind]
    assert degrees(GrassmannAverage(1, trim=0.25).fit(rows).components_[0], clean) < 5
    assert degrees(PrincipalComponents(1).fit(rows).components_[0], clean) > 45
