"""Cross-validation that splits as `fit` does."""

from __future__ import annotations

from typing import Any

import numpy as np

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.division import in_memory
from rootward.structures import Structures
from rootward.training.selection import as_names
from rootward.training.splits import Examples, Split
from rootward.training.streaming import is_large
from rootward.training.targets import Classes, Names, find_labels


def cross_validate(
    model: Any, X: Structures, y: Any, sample_weight: Any, folds: int, groups: Any, baseline: bool, start: Any
) -> list[dict[str, Any]]:
    """`Predictor.cross_validate`."""
    if is_large(structures := as_structures(X)):
        raise DataError("folds need the data in memory. Load it with structures[:], or evaluate on a held-out file.")
    structures, seed = in_memory(structures), model._seed()
    examples = Examples.of(structures, find_labels(structures, y), sample_weight)
    split, classes = Split.of(model.split, groups, structures), model._kind_of_target(examples.labels) is Classes
    ignore = [*as_names(model.ignore), *model._roles(sample_weight, groups)]
    # The groups travel as labels do, so that each fold gets its own rows of them.
    grouped = None if groups is None else examples._replace(weights=split.keys_of(examples))
    results = []
    for trained, tested in split.folds(examples, folds, classes, seed):
        train, test = examples.only(trained), examples.only(tested)
        fitted = type(model)(**model.get_params() | {"ignore": ignore, "warm_start": False, "verbose": False})
        own_groups = grouped and grouped.only(trained).weights
        fitted.fit(*_as_given(train), train.weights, groups=own_groups, start=start)
        result = {
            "structures": {"train": len(train.structures), "test": len(test.structures)},
            "repeated": fitted.count_seen(test.structures),
            "scores": fitted._figures(test.structures, test.labels),
            "baselines": fitted._baselines(train, test, seed) if baseline else {},
        }
        results.append(result)
    return results


def _as_given(examples: Examples) -> tuple[Structures, Any]:
    """The structures and a `y` for them. A named target keeps its name, which keeps it out of the inputs."""
    structures, (level, names, values), _ = examples
    if not names:
        return structures, values[0] if len(values) == 1 else np.column_stack(values)
    table, remaining = getattr(structures, level), iter(values)
    for name in names:  # labels on the nodes of one graph may have been hidden
        own = [next(remaining) for _ in range(int(np.prod(table[name].shape[1:])))]
        table[name] = own[0] if table[name].ndim == 1 else np.column_stack(own)
    return structures, Names(names)
