import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import rootward as rw

NAMES = ["d", "b", "a", "c"]
RING = np.roll(np.eye(4), 1, 0)  # node i hears node i - 1


def echoes(times, seed=0):
    """Each node repeats most of what the one before it held a moment ago, so its own past says little."""
    values = np.random.default_rng(seed).normal(size=(times, 4))
    for time in range(1, times):
        values[time] = 0.8 * RING @ values[time - 1] + 0.6 * values[time]
    return pd.DataFrame(50 + 10 * values, columns=NAMES)


def small(**params):
    return rw.Forecaster(**{"window": 2, "horizon": 1, "hidden_size": 8, "learning_rate": 0.03, "epochs": 6} | params)


@pytest.fixture(scope="module")
def fitted():
    return small().fit(echoes(400), RING)


@pytest.mark.parametrize("model", ["gcn-gru", "gated"])
def test_it_learns_what_only_the_neighbours_tell(model):
    figures = small(model=model, epochs=12).fit(echoes(400), RING).evaluate(echoes(200, seed=1))
    assert figures["rmse"] < 7 and figures["last_value_rmse"] > 12  # the noise is 6, and the spread 10


@pytest.mark.parametrize("decompose", [False, True])
def test_no_forecast_depends_on_the_future(decompose):
    series = echoes(60).to_numpy().copy()
    series[27:31, 1] = np.nan  # a gap must not be filled from later values either
    model = small(window=8, horizon=2, epochs=1, decompose=decompose).fit(series, RING)
    changed = np.concatenate([series[:30], 3 * series[30:]])
    before, after = model.backtest(series), model.backtest(changed)
    assert np.array_equal(before[:23], after[:23]) and not np.allclose(before[23], after[23])
    np.testing.assert_allclose(model.predict(series[:30]), before[22], rtol=1e-5)


def test_held_out_times_shape_neither_the_scales_nor_the_graph_nor_the_weights():
    series = echoes(100)
    changed = pd.concat([series[:-9], series[-9:] * 5])
    first, second = (small(epochs=1).fit(each).predict(series) for each in (series, changed))
    assert np.array_equal(first, second)


def test_figures_are_those_of_the_backtest(fitted):
    series = echoes(30, seed=2)
    errors = fitted.backtest(series)[:-1, 0] - series[2:].to_numpy()
    want = {"rmse": np.sqrt((errors**2).mean()), "mae": abs(errors).mean()}
    want["last_value_rmse"] = np.sqrt((series.diff()[2:].to_numpy() ** 2).mean())
    assert fitted.evaluate(series) == pytest.approx(want)


def test_every_form_of_one_graph_gives_one_model():
    series, turned = echoes(40), ["a", "b", "c", "d"]
    forms = [
        RING,
        sparse.csr_array(RING + np.eye(4)),
        pd.DataFrame(RING, NAMES, NAMES).loc[turned, turned],
        rw.Structures.from_edges([[(3, 1), (1, 0), (0, 2), (2, 3)]], nodes={"id": turned}),
    ]
    first, *others = (small(epochs=1).fit(series, form).predict(series) for form in forms)
    np.testing.assert_allclose(others, [first] * 3, rtol=1e-5)


def test_a_file_with_other_order_and_spelling_gives_the_same(fitted, tmp_path):
    series = echoes(20).round(2)
    dated = series.set_index(pd.date_range("2024-01-20", periods=20).strftime("%d.%m.%Y").rename("Datum"))
    (tmp_path / "a.csv").write_text(
        "Speeds\n\n" + dated[::-1][["a", "b", "c", "d"]].rename(columns=str.upper).to_csv(sep=";", decimal=",")
    )
    np.testing.assert_allclose(fitted.predict(tmp_path / "a.csv"), fitted.predict(series)[:, [2, 1, 3, 0]])


def test_it_survives_a_file_a_pickle_and_a_clone(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in rw.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(echoes(400), RING):
        assert np.array_equal(copy.predict(echoes(5)), fitted.predict(echoes(5)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(echoes(1)), "each of 2 times"),
        (lambda m: m.predict(echoes(5).rename(columns={"a": "e"})), "only one has 'a'"),
        (lambda m: m.predict(np.ones((5, 3))), "had 4 in training"),
        (lambda m: m.predict(echoes(5).assign(a="x")), "must hold numbers"),
        (lambda m: m.predict(echoes(5).assign(a=np.inf)), "'a' holds an infinity"),
        (lambda m: m.predict(echoes(5).set_index(pd.to_datetime(["2024"] * 5))), "occurs twice"),
        (lambda m: m.predict(echoes(3).assign(d=["8:00", "8:05", "Sum"]).rename(columns={"d": "time"})), "'Sum' is no"),
        (lambda m: small().fit(echoes(9), np.eye(3)), r"shape \(3, 3\)"),
        (lambda m: small().fit(echoes(9), -RING), "finite numbers from 0"),
        (lambda m: small().fit(echoes(9).assign(a=np.nan)), "node a has no value"),
        (lambda m: small(model="lstm").fit(echoes(9)), "gcn-gru, gated"),
        (lambda m: small(window=0).fit(echoes(9)), "whole numbers from 1"),
        (lambda m: small().predict(echoes(9)), "not been fitted"),
    ],
)
def test_mistakes_are_named(fitted, call, message):
    with pytest.raises(rw.DataError, match=message):
        call(fitted)
