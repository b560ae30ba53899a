"""What a model predicts: where the labels are, how they are encoded, and the loss."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rootward.errors import DataError, MissingColumnError
from rootward.structures import Structures
from rootward.structures.columns import as_column, is_sparse
from rootward.training import calibration, losses
from rootward.training.scales import Scale, as_numbers, is_heavy_tailed, on_host
from rootward.training.vocabulary import spelled

MOST_NUMBERED_CLASSES = 30  # whole numbers with more distinct values than this are taken as amounts
HEAVY_TAIL = 20  # the 99th percentile of sizes over their median


class Names(list[str]):
    """Column names, which unlike a plain list of text are never taken for the labels themselves."""


class Labels(NamedTuple):
    """The true values of one or more outputs."""

    level: str  # "globals" or "nodes"
    columns: list[str]  # empty if the values came as an array
    values: list[np.ndarray]  # one array per output

    def take(self, rows: np.ndarray) -> Labels:
        return self._replace(values=[column[rows] for column in self.values])

    def known(self) -> np.ndarray:
        """(rows, outputs) booleans."""
        return np.column_stack([_known(column) for column in self.values])

    def look_like_classes(self) -> bool:
        known = [column[_known(column)] for column in self.values]
        if any(column.dtype.kind in "OUb" for column in known):
            return True
        numbers = [as_numbers(column, "target") for column in known]
        return all(
            (column == column.round()).all()
            and len(np.unique(column)) <= np.clip(len(column) / 2, 2, MOST_NUMBERED_CLASSES)
            for column in numbers
        )


def _known(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "O":
        return (column == column) & np.not_equal(column, np.array(None))
    return column == column


def describe_columns(structures: Structures) -> str:
    """All column names by level, for messages."""
    tables = {"structures": structures.globals, "nodes": structures.nodes, "edges": structures.edges}
    return "; ".join(f"of {level}: {', '.join(map(repr, table))}" for level, table in tables.items() if table) or "none"


def find_labels(structures: Structures, target: Any, level: str | None = None) -> Labels:
    """The labels that a column name, a list of names, or an array with a row per structure or per node gives.

    With `level`, they must be on "nodes" or on "globals".
    """
    if target is None:
        raise DataError(f"name the target, the column to predict. Columns {describe_columns(structures)}.")
    counts = {"globals": len(structures), "nodes": structures.num_nodes}
    counts = {level: counts[level]} if level else counts
    places = " or ".join({"globals": "structure", "nodes": "node"}[place] for place in counts)
    names = [target] if isinstance(target, str) else target
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        for place in reversed(counts) if _runs_below_roots(structures, names[0]) else counts:
            table = getattr(structures, place)
            if all(name in table for name in names):
                return Labels(place, list(names), [output for name in names for output in _outputs(table[name])])
        if isinstance(target, str | Names) or len(names) not in counts.values():
            raise MissingColumnError(
                f"the target {', '.join(map(repr, names))} is no {places} column. "
                f"Columns {describe_columns(structures)}."
            )
    column = as_column(target)
    for place, count in counts.items():
        if column.shape[:1] == (count,):
            return Labels(place, [], _outputs(column))
    needed = " or ".join(f"{count:,}" for count in counts.values())
    raise DataError(f"the target has shape {tuple(column.shape)}, but needs {needed} rows, one per {places}.")


def _runs_below_roots(structures: Structures, name: str) -> bool:
    """JSON that names its children has a root's field twice: as a column of structures, and of nodes."""
    nested = structures.reading.get("options", {}).get("children") and name in structures.nodes
    return bool(nested and _known(structures.nodes[name][structures.child]).any())


def _outputs(column: Any) -> list[np.ndarray]:
    array = column.toarray() if is_sparse(column) else on_host(column)
    return [array] if array.ndim == 1 else list(array.reshape(len(array), -1).T)


class Classes:
    """One choice among classes for each output. A multi-label target is several outputs of two classes.

    Attributes
    ----------
    temperatures : list of float
        What each output's logits are divided by, so that its probabilities match held-out frequencies.
    """

    def __init__(
        self, classes: list[list[Any]], criterion: str | None = None, temperatures: list[float] | None = None
    ) -> None:
        self.criterion, self.temperatures = criterion, list(map(float, temperatures or [1] * len(classes)))
        self._loss = losses.for_classes(criterion or "cross-entropy")
        self.classes = [as_column(names) for names in classes]
        self.shape = len(classes), max(map(len, classes))
        self.outputs, self.size, self.additive = len(classes), self.shape[0] * self.shape[1], False
        self.absent = np.arange(self.shape[1]) >= np.array([[len(names)] for names in classes])

    @classmethod
    def fit(cls, labels: Labels, criterion: str | None = None) -> Classes:
        classes = []
        for column in labels.values:
            names = set(column[_known(column)].tolist())
            if any(isinstance(name, float) and not name.is_integer() for name in names) and len(names) > 10:
                raise DataError(
                    f"the target has {len(names):,} distinct numbers, which are no classes. Use regression."
                )
            if len(names) > max(10 * MOST_NUMBERED_CLASSES, 0.8 * _known(column).sum()):
                raise DataError(
                    f"the target has {len(names):,} classes, nearly one for each label. If it should hold numbers, "
                    "use regression, which names any value that is not one."
                )
            if len(names) < 2 and len(labels.values) == 1:
                raise DataError(f"the target has only the class {names.pop()!r} in training; it needs at least two.")
            classes.append(class_names(column) or [0])
        return cls(classes, criterion)

    def state(self) -> dict[str, Any]:
        classes = [names.tolist() for names in self.classes]
        return {"classes": classes, "criterion": self.criterion, "temperatures": self.temperatures}

    def calibrate(self, outputs: Tensor, truth: np.ndarray, weights: np.ndarray) -> None:
        """Learn the temperatures from held-out data."""
        logits, answers, shares = self._logits(outputs), torch.from_numpy(truth), torch.from_numpy(weights)
        self.temperatures = [
            calibration.temperature(logits[:, output, : len(names)], answers[:, output], shares[:, output])
            for output, names in enumerate(self.classes)
        ]

    def encode(self, labels: Labels) -> np.ndarray:
        """(rows, outputs) class numbers, with -1 for a label that is missing or that training never saw."""
        codes = np.full((len(labels.values[0]), self.outputs), -1)
        for output, (names, column) in enumerate(zip(self.classes, labels.values, strict=True)):
            rows = np.flatnonzero(column == column)  # every NaN would be a key of its own
            numbers, values = {spelled(name): at for at, name in enumerate(names.tolist())}, column[rows].tolist()
            found = {value: -1 if value is None else numbers.get(spelled(value), -1) for value in set(values)}
            codes[rows, output] = list(map(found.__getitem__, values))
        return codes

    def weights(self, truth: np.ndarray, class_weight: str | Mapping[Any, float] | None) -> np.ndarray:
        """The weight of each label, zero where it is not known."""
        weights = np.zeros(truth.shape, np.float32)
        if isinstance(class_weight, str) and class_weight != "balanced":
            raise DataError(f'class_weight is "balanced" or a dict from classes to weights, not {class_weight!r}.')
        for output, names in enumerate(self.classes):
            column = truth[:, output]
            if isinstance(class_weight, str):
                counts = np.bincount(column[column >= 0], minlength=len(names))
                each = (counts.mean() / np.maximum(counts, 1)).tolist()
            else:
                each = [(class_weight or {}).get(name, 1.0) for name in names.tolist()]
            weights[:, output] = np.array([*each, 0.0])[column]
        return weights

    def _logits(self, outputs: Tensor) -> Tensor:
        logits = outputs.view(-1, *self.shape)
        if self.absent.any():
            return logits.masked_fill(torch.as_tensor(self.absent, device=outputs.device), -torch.inf)
        return logits

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """The loss on each label, by default the cross-entropy."""
        return self._loss(self._logits(outputs), truth)

    def error(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """What early stopping watches: the Brier score, which follows accuracy more closely than the loss does."""
        return losses.brier(self._logits(outputs), truth)

    def chances(self, outputs: Tensor) -> Tensor:
        """(rows, outputs, classes) calibrated probabilities."""
        return (self._logits(outputs) / outputs.new_tensor(self.temperatures)[:, None]).softmax(2)

    def probabilities(self, outputs: Tensor) -> list[np.ndarray]:
        chances = self.chances(outputs.double()).numpy()
        return [chances[:, output, : len(names)] for output, names in enumerate(self.classes)]

    def decode(self, outputs: Tensor) -> list[np.ndarray]:
        best = self._logits(outputs).numpy().argmax(2)
        return [names[best[:, output]] for output, names in enumerate(self.classes)]


def class_names(column: np.ndarray) -> list[Any]:
    """The distinct known labels in order, as JSON data."""
    names = set(column[_known(column)].tolist())
    plain = {int(name) if isinstance(name, float) and name.is_integer() else name for name in names}
    plain = {name if isinstance(name, str | int | float) else str(name) for name in plain}
    return sorted(plain, key=lambda name: (isinstance(name, str), name))


class Amounts:
    """One number for each output. A heavy-tailed one is learned on a log scale, so errors count as ratios.

    Attributes
    ----------
    additive : bool
        Whether all outputs are logarithms of positive amounts, such as times, which can be sums over the nodes.
    residuals : list of lists
        For each output, the sizes of the held-out errors on the scale that it is learned on, in order.
    """

    def __init__(
        self,
        logs: list[bool],
        scales: list[Scale],
        criterion: str | None = None,
        residuals: list[list[float]] | None = None,
    ) -> None:
        self.logs, self.scales = logs, [Scale(*scale) for scale in scales]
        self.outputs, self.size, self.additive = len(logs), len(logs), all(logs)
        self.criterion, self.residuals = criterion, residuals or [[] for _ in logs]
        self._loss = losses.for_amounts(criterion or ("q-error" if self.additive else "mse"))

    @classmethod
    def fit(cls, labels: Labels, criterion: str | None = None) -> Amounts:
        logs, scales = [], []
        for column in labels.values:
            values = _amounts(column, labels)
            values = values[values == values]
            if criterion == "q-error" and (values <= 0).any():
                raise DataError(f"the loss q-error needs a positive target, but it holds {values.min()}. Try mae.")
            may_bend = criterion not in losses.IN_OWN_UNITS
            logs.append(may_bend and bool((values > 0).all()) and (criterion == "q-error" or is_heavy_tailed(values)))
            scales.append(Scale(0.0, float(np.log(values).mean()), 1.0) if logs[-1] else _scale(values, may_bend))
        return cls(logs, scales, criterion)

    def state(self) -> dict[str, Any]:
        return {"logs": self.logs, "scales": self.scales, "criterion": self.criterion, "residuals": self.residuals}

    def calibrate(self, outputs: Tensor, truth: np.ndarray, weights: np.ndarray) -> None:
        """Keep the errors on held-out data, for `bounds`."""
        self.residuals = [calibration.residuals(errors) for errors in (outputs.numpy() - truth).T]

    def bounds(self, outputs: Tensor, coverage: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each output, the lower and the upper ends of intervals that hold a share `coverage` of true values."""
        margins = outputs.new_tensor([calibration.margin(sizes, coverage) for sizes in self.residuals])
        return self.decode(outputs - margins), self.decode(outputs + margins)

    def encode(self, labels: Labels) -> np.ndarray:
        """(rows, outputs) scaled values, with NaN for missing ones."""
        columns = []
        for column, log, (unit, centre, spread) in zip(labels.values, self.logs, self.scales, strict=True):
            values = _amounts(column, labels)
            bent = (
                np.log(np.where(values > 0, values, np.nan)) if log else np.arcsinh(values / unit) if unit else values
            )
            columns.append((bent - centre) / spread)
        return np.column_stack(columns).astype(np.float32)

    def weights(self, truth: np.ndarray, class_weight: None = None) -> np.ndarray:
        return (truth == truth).astype(np.float32)

    def loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """By default the squared error; for logarithms nearly the absolute one, which aims at the median ratio."""
        return self._loss(outputs, truth.nan_to_num())

    error = loss

    def decode(self, outputs: Tensor) -> list[np.ndarray]:
        return self._in_own_units(outputs.numpy().T.astype(np.float64), np)

    def values(self, outputs: Tensor) -> Tensor:
        """`decode` as one (rows, outputs) tensor that can be differentiated."""
        return torch.stack(self._in_own_units(outputs.T, torch), 1)

    def _in_own_units(self, outputs: Any, library: Any) -> list[Any]:
        columns = []
        for column, log, (unit, centre, spread) in zip(outputs, self.logs, self.scales, strict=True):
            bent = column * spread + centre
            columns.append(library.exp(bent) if log else library.sinh(bent) * unit if unit else bent)
        return columns


def _scale(values: np.ndarray, may_bend: bool) -> Scale:
    """Values near zero are no sign of a heavy tail, since any target that crosses zero has them."""
    if not values.any():
        return Scale(0.0, 0.0, 1.0)
    usual, largest = np.quantile(abs(values[values != 0]), [0.5, 0.99]).tolist()
    unit = usual if may_bend and largest > HEAVY_TAIL * usual else 0.0
    bent = np.arcsinh(values / unit) if unit else values
    return Scale(unit, float(bent.mean()), float(bent.std()) or 1.0)


def _amounts(column: np.ndarray, labels: Labels) -> np.ndarray:
    name = ", ".join(labels.columns) or "target"
    values = as_numbers(column, name)
    if np.isinf(values).any():
        raise DataError(f"row {np.isinf(values).argmax()} of {name!r} is infinite. Correct it, or leave it empty.")
    return values


Target = Classes | Amounts


def restore_target(state: dict[str, Any]) -> Target:
    return Classes(**state) if "classes" in state else Amounts(**state)
