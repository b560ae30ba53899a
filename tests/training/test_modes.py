import numpy as np
from scipy.interpolate import CubicSpline

from rootward.training.modes import _envelope, decompose


def test_two_tones_and_a_trend_come_apart():
    time = np.arange(200)
    truth = np.column_stack([np.sin(time * 1.3), 2 * np.sin(time * 0.2), time / 40])
    np.testing.assert_allclose(decompose(truth.sum(1), noise=0.01)[40:-40], truth[40:-40], atol=0.25)


def test_parts_add_up_and_no_window_depends_on_another():
    windows = np.random.default_rng(0).normal(size=(5, 3, 12))
    windows[0, 0] = 7
    parts = decompose(windows)
    np.testing.assert_allclose(parts.sum(-1), windows, atol=1e-5)
    assert np.array_equal(parts[3, 1], decompose(windows[3, 1]))
    assert not parts[0, 0, :, :2].any()


def test_an_envelope_is_the_natural_spline_through_the_peaks():
    signal, total = np.array([0.0, 2, 1, 0, 3, -1, 0, 1, 0, 4]), np.zeros(10)
    assert _envelope(signal, 1, np.empty(10, np.int64), np.empty((3, 10)), total)
    np.testing.assert_allclose(2 * total, CubicSpline([0, 1, 4, 7, 9], [2, 2, 3, 1, 4], bc_type="natural")(range(10)))
