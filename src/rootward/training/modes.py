"""Ensemble empirical mode decomposition of many short windows, compiled with Numba."""

from __future__ import annotations

import numpy as np

from rootward.structures.levels import jit

SIFTS = 5


def decompose(windows: np.ndarray, modes: int = 2, trials: int = 8, noise: float = 0.2) -> np.ndarray:
    """Split each window, along the last axis, into oscillations from the fastest down, and the trend that is left.

    Wu and Huang (2009), "Ensemble empirical mode decomposition". Each of `trials` sifts the window plus white noise of
    `noise` times its spread, and the results are averaged. The noise comes in opposite pairs, so the `modes + 1` parts,
    on a new last axis, add up to the window. It is the same for all windows, so none depends on any other.

    Examples
    --------
    >>> parts = decompose(np.arange(12.0) + [1, -1] * 6)
    >>> parts[4:8, 0].round()
    array([ 1., -1.,  1., -1.], dtype=float32)
    """
    draws = noise * np.random.default_rng(0).standard_normal((-(-trials // 2), windows.shape[-1]))
    flat = np.array(windows, np.float32).reshape(-1, windows.shape[-1])
    return _ensemble(flat, np.concatenate([draws, -draws]), modes).reshape(*windows.shape, modes + 1)


@jit
def _ensemble(windows: np.ndarray, noises: np.ndarray, modes: int) -> np.ndarray:
    length = windows.shape[1]
    parts = np.zeros((len(windows), length, modes + 1), np.float32)
    rest, mode, middle = np.empty(length), np.empty(length), np.empty(length)
    knots, work = np.empty(length, np.int64), np.empty((3, length))
    for number in range(len(windows)):
        spread = windows[number].std()
        for noise in noises:
            for time in range(length):
                rest[time] = windows[number, time] + spread * noise[time]
            for order in range(modes):
                for time in range(length):
                    mode[time] = rest[time]
                sifts = 0
                while sifts < SIFTS:
                    middle[:] = 0
                    if not (_envelope(mode, 1, knots, work, middle) and _envelope(mode, -1, knots, work, middle)):
                        break
                    for time in range(length):
                        mode[time] -= middle[time]
                    sifts += 1
                if not sifts:  # only a trend is left
                    break
                for time in range(length):
                    parts[number, time, order] += mode[time] / len(noises)
                    rest[time] -= mode[time]
            for time in range(length):
                parts[number, time, modes] += rest[time] / len(noises)
    return parts


@jit
def _envelope(signal: np.ndarray, sign: int, knots: np.ndarray, work: np.ndarray, total: np.ndarray) -> bool:
    """Add to `total` half of the natural cubic spline through the peaks of `sign * signal`. False if it has none."""
    last = 1
    for time in range(1, len(signal) - 1):
        knots[last] = time
        last += (sign * (signal[time] - signal[time - 1]) > 0) & (sign * (signal[time] - signal[time + 1]) >= 0)
    if last == 1:
        return False
    knots[0], knots[last] = 0, len(signal) - 1
    height, bend, carry = work[0], work[1], work[2]
    for knot in range(last + 1):
        height[knot] = signal[knots[knot]]
    # An end is as far out as its own value or the nearest peak.
    height[0] = sign * max(sign * height[0], sign * height[1])
    height[last] = sign * max(sign * height[last], sign * height[last - 1])
    bend[0] = bend[last] = carry[0] = 0
    for knot in range(1, last):  # a tridiagonal system gives the second derivatives
        left, right = knots[knot] - knots[knot - 1], knots[knot + 1] - knots[knot]
        turn = (height[knot + 1] - height[knot]) / right - (height[knot] - height[knot - 1]) / left
        pivot = 1 / (2 * (left + right) - left * carry[knot - 1])
        carry[knot], bend[knot] = right * pivot, (6 * turn - left * bend[knot - 1]) * pivot
    for knot in range(last - 1, -1, -1):
        bend[knot] -= carry[knot] * bend[knot + 1]
        width = knots[knot + 1] - knots[knot]
        for step in range(width):
            far = step / width
            near = 1 - far
            curve = ((near**3 - near) * bend[knot] + (far**3 - far) * bend[knot + 1]) * width**2 / 6
            total[knots[knot] + step] += (near * height[knot] + far * height[knot + 1] + curve) / 2
    total[-1] += height[last] / 2
    return True
