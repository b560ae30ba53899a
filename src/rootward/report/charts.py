"""Plots as inline SVG that takes its colours from the page."""

from __future__ import annotations

import io
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

MOST_POINTS = 1500
# Matplotlib needs real colours. In the finished SVG each gives way to the page's variable, which follows dark mode.
INK, GRID, ACCENT, SECOND = "#010101", "#020202", "#030303", "#040404"
_VARIABLES = {INK: "--muted", GRID: "--line", ACCENT: "--accent", SECOND: "--faint"}


def new_axes(x_label: str, y_label: str, size: tuple[float, float] = (5.2, 3.2)) -> Any:
    """Empty axes in the page's style."""
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set_xlabel(x_label, color=INK, parse_math=False)
    axes.set_ylabel(y_label, color=INK, parse_math=False)
    axes.tick_params(which="both", length=0, colors=INK, labelsize=9, pad=5)
    axes.grid(color=GRID, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return axes


def as_svg(axes: Any) -> Markup:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rootward"}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        axes.figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    svg = "<svg" + text.getvalue().partition("<svg")[2]
    for colour, variable in _VARIABLES.items():
        svg = svg.replace(f": {colour}", f": var({variable})")
    return Markup(svg)  # Matplotlib has escaped the text in it


def learning_curves(history: list[dict[str, Any]], held_out: bool) -> Markup:
    along = "units" if "units" in history[0] else "step"  # a cascade grows, and a reservoir tries settings
    axes = new_axes(along if along == "units" else "trial" if "penalty" in history[0] else "training step", "")
    steps, best = [entry[along] for entry in history], min(history, key=lambda entry: entry["error"])
    axes.plot(steps, [entry["loss"] for entry in history], color=SECOND, label="training loss")
    label = "validation error" if held_out else "training error"
    axes.plot(steps, [entry["error"] for entry in history], color=ACCENT, linewidth=2, label=label, clip_on=False)
    axes.plot(best[along], best["error"], "o", color=ACCENT, label="weights kept", clip_on=False)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.figure.legend(loc="outside upper right", ncols=3, frameon=False, labelcolor=INK, fontsize=8.5, handlelength=1)
    return as_svg(axes)


def predicted_against_actual(predicted: np.ndarray, actual: np.ndarray, logarithmic: bool) -> Markup:
    """A random sample of the points, if there are many."""
    axes = new_axes("actual", "predicted")
    sample = np.random.default_rng(0).permutation(len(actual))[:MOST_POINTS]
    ends = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
    axes.plot(ends, ends, color=SECOND, linewidth=1)
    axes.plot(actual[sample], predicted[sample], "o", color=ACCENT, alpha=0.5, markersize=4, markeredgewidth=0)
    if logarithmic and ends[0] > 0:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    return as_svg(axes)
