import numpy as np
import pytest
from sklearn import linear_model
from sklearn.pipeline import make_pipeline

import rootward as rw
from rootward.vectors import Perceptron


def separable(seed, columns=5, gap=0.1):
    """Rows, their signs, the rows with a 1 appended, and the unit weights that made the signs."""
    random = np.random.default_rng(seed)
    weights = np.append(random.normal(size=columns), 0.2)
    weights /= np.linalg.norm(weights)
    extended = np.column_stack([random.normal(size=(200, columns)), np.ones(200)])
    extended = extended[abs(extended @ weights) > gap]
    return extended[:, :-1], np.sign(extended @ weights), extended, weights


def noisy(classes):
    random = np.random.default_rng(1)
    rows = random.normal(size=(300, 4))
    return rows, (rows[:, :classes] + 0.5 * random.normal(size=(300, classes))).argmax(1)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", ["plain", "averaged"])
def test_agrees_with_scikit_learn_on_the_same_order(form, classes):
    same = {"max_iter": 7, "shuffle": False, "tol": None}
    theirs = linear_model.Perceptron(**same)
    if form == "averaged":
        theirs = linear_model.SGDClassifier(
            "perceptron", penalty=None, learning_rate="constant", eta0=1, average=True, **same
        )
    ours = Perceptron(form, max_iter=7, shuffle=False).fit(*noisy(classes))
    theirs.fit(*noisy(classes))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_mistake_bound(seed):
    rows, signs, extended, weights = separable(seed, columns=2 + seed, gap=0.05 + seed / 40)
    fitted = Perceptron(max_iter=10_000).fit(rows, signs)
    bound = (np.linalg.norm(extended, axis=1).max() / abs(extended @ weights).min()) ** 2
    assert 0 < sum(entry["mistakes"] for entry in fitted.history_) <= bound
    assert fitted.history_[-1] == {"mistakes": 0, "errors": 0} and fitted.score(rows, signs) == 1


def test_the_pocket_never_gets_worse_and_beats_every_pass_of_the_plain_form():
    plain, pocket = (
        [entry["errors"] for entry in Perceptron(form, max_iter=30).fit(*noisy(2)).history_]
        for form in ("plain", "pocket")
    )
    assert pocket == sorted(pocket, reverse=True) and plain != sorted(plain, reverse=True)
    assert pocket[-1] <= min(plain)


def test_each_pass_comes_closer_to_generously_feasible_weights_and_the_plot_shows_it():
    rows, signs, extended, weights = separable(3, columns=2, gap=0.02)
    generous = weights * ((extended**2).sum(1) / abs(extended @ weights)).max()
    fitted = Perceptron(max_iter=1000).fit(rows, signs)
    distances = fitted.distances(generous)
    assert len(distances) > 3 and (np.diff(distances)[:-1] < 0).all()

    errors, boundary, distance = fitted.plot(rows, signs, generous).axes
    assert errors.lines[1].get_ydata().tolist() == [entry["errors"] for entry in fitted.history_]
    np.testing.assert_array_equal(boundary.collections[-1].get_offsets(), rows)
    np.testing.assert_array_equal(distance.lines[0].get_ydata(), distances)
    with pytest.raises(rw.DataError, match="intercept last"):
        fitted.distances([1, 2])


def test_as_a_readout_on_frozen_states():
    words = np.random.default_rng(0).choice(["a", "b", "c"], (120, 3))
    trees = rw.Structures.from_parents([[-1, 0, 0]] * 120, nodes={"word": words.ravel().tolist()})
    labels = words[:, 1] == "a"
    pipeline = make_pipeline(rw.Embedder("tree-esn", hidden_size=32), Perceptron("pocket", max_iter=300))
    assert pipeline.fit(trees[:90], labels[:90]).score(trees[90:], labels[90:]) > 0.95
