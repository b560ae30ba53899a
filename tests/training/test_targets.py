import numpy as np
import pytest
import torch

from rootward.training.metrics import scores
from rootward.training.targets import Amounts, Classes, Labels

rng = np.random.default_rng(0)


def labels(*columns, level="globals"):
    return Labels(level, [], [np.array(column, object if None in column else None) for column in columns])


@pytest.mark.parametrize(
    ("values", "additive"),
    [
        (np.exp(3 * rng.normal(size=99)), True),
        (rng.normal(size=99) + 500, False),
        (np.sinh(4 * rng.normal(size=99)), False),
    ],
)
def test_amounts_come_back_in_their_own_units(values, additive):
    target = Amounts.fit(labels(values))
    encoded = target.encode(labels(values))
    assert target.additive == additive
    assert abs(encoded).max() < 10
    np.testing.assert_allclose(target.decode(torch.from_numpy(encoded))[0], values, rtol=1e-4)


def test_outputs_with_fewer_classes_give_the_others_no_chance():
    given = labels(["a", "b", "c"], [0, 1, None])
    target, outputs = Classes.fit(given), torch.zeros(3, 6)
    np.testing.assert_allclose(np.hstack(target.probabilities(outputs))[0], [1 / 3] * 3 + [1 / 2] * 2)
    expected = np.log([[3, 2], [3, 2], [3, 1]])
    np.testing.assert_allclose(target.loss(outputs, torch.from_numpy(target.encode(given))), expected, rtol=1e-6)


def test_balanced_classes_weigh_the_same_in_total():
    given = labels(["a", "a", "a", "b", None])
    target = Classes.fit(given)
    np.testing.assert_allclose(target.weights(target.encode(given), "balanced")[:, 0], [2 / 3] * 3 + [2, 0])


def test_accuracy_skips_missing_labels_and_counts_unseen_classes_as_wrong():
    target, truth = Classes([["a", "b"]]), labels(["a", None, "new", "b", "b"], level="nodes")
    figures = scores(target, [np.array(["a", "a", "a", "b", "a"], object)], truth, roots=np.array([0, 1, 3]))
    assert (figures["accuracy"], figures["root_accuracy"]) == (0.5, 1.0)


def test_regression_figures():
    truth = labels([1.0, 4.0, 2.0, np.nan])
    figures = scores(Amounts.fit(truth), [np.array([2.0, 1.0, 2.0, 9.0])], truth)
    q_errors = {"median_q_error": 2, "p90_q_error": 3.6, "p99_q_error": 3.96, "mean_q_error": 7 / 3}
    assert figures == pytest.approx({"rmse": (10 / 3) ** 0.5, "mae": 4 / 3, **q_errors})


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["a", "b"], True),
        ([True, False], True),
        ([1.0, 2.0, np.nan] * 2, True),
        ([0.5, 1] * 9, False),
        (list(range(40)) * 9, False),
    ],
)
def test_the_task_is_told_from_the_target(values, classes):
    assert labels(values).look_like_classes() == classes
