"""Colours for labels, as CSS that follows the page's dark mode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from rootward.structures.drawing import shown
from rootward.training import metrics
from rootward.training.vocabulary import spelled

COLOURS = 12  # in page.css; rarer classes are grey


def written(label: Any, classes: bool) -> str:
    return shown(spelled(label), 60) if classes else metrics.written("", label)


def palette(labels: np.ndarray, classes: bool) -> tuple[Callable[[Any], str], dict[str, str]]:
    """A function from a label to its colour, and the legend. Amounts go by rank, since they can span magnitudes."""
    if classes:
        common = [name for name, _ in Counter(map(spelled, labels.tolist())).most_common()]
        colours = {name: f"var(--class{number})" for number, name in enumerate(sorted(common[:COLOURS]))}
        legend = {written(name, classes): colour for name, colour in colours.items()}
        legend |= {"all others": "var(--faint)"} if len(common) > COLOURS else {}
        return lambda label: colours.get(spelled(label), "var(--faint)"), legend
    ordered = np.sort(labels.astype(float))

    def colour(value: float) -> str:
        return f"color-mix(in srgb,var(--raises) {ordered.searchsorted(value) / len(ordered):.0%},var(--lowers))"

    return colour, {written(value, classes): colour(value) for value in np.quantile(ordered, np.linspace(0, 1, 5))}
