"""From what `fit` is given to the data that it trains and validates on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.structures import Structures
from rootward.training.splits import Examples, Split, hold_out
from rootward.training.streaming import Stream, is_large
from rootward.training.targets import Labels, Names, find_labels


class Division(NamedTuple):
    train: Examples  # only a sample, where there is a stream
    held: Examples | None
    labels: Labels | None = None  # from which the classes are taken, if not those of `train`
    stream: Stream | None = None


def in_memory(structures: Structures) -> Structures:
    return structures[:] if structures.mapped else structures


def divide(
    structures: Structures,
    y: Any,
    sample_weight: Any,
    valid: Any,
    split: Split,
    fraction: float,
    are_classes: Callable[[Labels], bool],
    seed: int,
) -> Division:
    if valid is not None and split.how != "random":
        raise DataError(f"validation data is given, so there is nothing to split by {split.how}. Give only one.")
    fraction, stream = fraction if valid is None else 0, None
    if is_large(structures):
        stream = Stream(structures, y, sample_weight)
        train, held = stream.divide(split, fraction, seed)
        labels = train.labels
    else:
        structures = in_memory(structures)
        labels = find_labels(structures, y)
        examples = Examples.of(structures, labels, sample_weight)
        train, held = hold_out(examples, fraction, split, are_classes(labels), seed)
    return Division(train, held if valid is None else _validation(valid, labels, seed), labels, stream)


def _validation(valid: Any, labels: Labels, seed: int) -> Examples:
    paired = isinstance(valid, tuple) and len(valid) == 2 and not isinstance(valid[1], Structures)
    structures, y = (as_structures(valid[0]), valid[1]) if paired else (as_structures(valid), Names(labels.columns))
    if not paired and not y:
        raise DataError(
            "the target is an array, so the validation data needs one too: pass valid=(structures, labels)."
        )
    if is_large(structures):
        if not (examples := Stream(structures, y, level=labels.level).sample(seed)):
            raise DataError("a sample of the validation data has no value for the target.")
    else:
        structures = in_memory(structures)
        examples = Examples.of(structures, find_labels(structures, y, labels.level))
    if (outputs := len(examples.labels.values)) != len(labels.values):
        raise DataError(f"the target has {len(labels.values)} outputs in training, but {outputs} in `valid`.")
    return examples.only(examples.labelled())
