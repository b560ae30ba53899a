"""`Explanation`: why a model gave its predictions."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward import engine
from rootward.errors import ConvergenceWarning, DataError
from rootward.structures import Structures
from rootward.structures.drawing import draw
from rootward.training.attribution import NODES_AT_ONCE, integrated_gradients, subtrees
from rootward.training.batches import Batch, fill
from rootward.training.targets import Classes
from rootward.training.vocabulary import spelled


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each structure's `value` is its `baseline` plus the `contributions` of its nodes. It draws itself in Jupyter.

    Attributes
    ----------
    value : (structures,)
        The predicted amount, or the probability of the class in `classes`.
    baseline : (structures,)
        The value of the same shape, edges and columns of the whole structure, with every node blank.
    contributions : (nodes,)
        What each node adds, in the units of the value.
    subtree_values : (nodes,)
        The value of each node and all below it, as a structure of its own; NaN on a cycle. For a target on nodes,
        the value at each node.
    classes, subtree_classes : (structures,) and (nodes,), or None
        The class that is explained, and the likeliest class of each subtree.
    node : (structures,) or None
        For a target on nodes, the node of each structure whose prediction is explained.
    """

    structures: Structures
    value: np.ndarray
    baseline: np.ndarray
    contributions: np.ndarray
    subtree_values: np.ndarray
    classes: np.ndarray | None
    subtree_classes: np.ndarray | None
    node: np.ndarray | None

    def __repr__(self) -> str:
        return f"Explanation of {self.structures!r}"

    def _repr_html_(self) -> str:
        return draw(self.structures, self.contributions, self.node)


def explain(model: Any, structures: Structures, of: Any = None, node: Any = None, output: int = 0) -> Explanation:
    """`Predictor.explain`."""
    target = model.target_
    if not len(structures):
        raise DataError("there are no structures to explain.")
    require_output(model, output)
    names = target.classes[output] if isinstance(target, Classes) else None
    asked, node = None if of is None else _class_number(names, of), nodes_to_explain(model, structures, node)

    whole, explainer = model.encoder_.transform(structures), _Explainer(model, output)
    with _fixed(model.network_), engine.frozen(model.network_):
        found = [
            explainer(whole[part], asked, None if node is None else node[part])
            for part in fill(np.arange(len(whole)), structures.sizes, None, NODES_AT_ONCE)
        ]
    contributions, baseline, value, chosen, alone, likeliest = map(np.concatenate, zip(*found, strict=True))

    _require_sums(structures, contributions, baseline, value)
    classes = None if names is None else names[chosen]
    subtree_classes = None if names is None else np.array([*names.tolist(), None], object)[likeliest]
    return Explanation(structures, value, baseline, contributions, alone, classes, subtree_classes, node)


def _class_number(names: np.ndarray | None, of: Any) -> int:
    if names is None:
        raise DataError(f"the model predicts amounts, so it has no class {of!r} to explain.")
    spellings = list(map(spelled, names.tolist()))
    if spelled(of) not in spellings:
        raise DataError(f"the model has no class {of!r}. It has: {', '.join(spellings)}.")
    return spellings.index(spelled(of))


def _require_sums(structures: Structures, contributions: np.ndarray, baseline: np.ndarray, value: np.ndarray) -> None:
    """Blank out the contributions that do not add up, and refuse if that is most of them."""
    total, size = (np.bincount(structures.owner, each, len(value)) for each in (contributions, abs(contributions)))
    missed = ~(abs(baseline + total - value) <= 0.05 * size + 1e-3 * abs(value))
    cause = "leaps between blank nodes and the real ones, so the contributions do not add up to it"
    if 2 * missed.sum() > len(value):
        raise DataError(f"this model cannot be explained here: its prediction {cause}. Try another model.")
    if missed.any():
        contributions[missed[structures.owner]] = np.nan
        message = f"the prediction for structure {missed.argmax()} {cause}. They are NaN in {missed.sum():,} such."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def require_output(model: Any, output: int) -> None:
    if output not in range(model.target_.outputs):
        raise DataError(f"output must be from 0 to {model.target_.outputs - 1}, not {output!r}.")


def nodes_to_explain(model: Any, structures: Structures, given: Any) -> np.ndarray | None:
    """For a target on nodes, the one to explain in each structure, counted from 0 within it."""
    if model.level_ != "nodes":
        if given is not None:
            raise DataError("the model predicts for whole structures, so there is no node to choose.")
        return None
    if given is None:
        roots = np.bincount(structures.owner[structures.roots], minlength=len(structures))
        if (roots != 1).any():
            raise DataError(
                f"the model predicts for each node, and structure {(roots != 1).argmax()} has no single root. "
                "Give the number of the node to explain, as node= or --node."
            )
        return structures.roots - structures.node_offsets[:-1]
    node = np.asarray(given)
    if node.dtype.kind not in "iu" or node.shape not in ((), structures.shape):
        raise DataError(f"node must be a whole number, or one for each of the {len(structures):,} structures.")
    node = np.broadcast_to(node, structures.shape).astype(np.int64)
    if (outside := (node < 0) | (node >= structures.sizes)).any():
        at = outside.argmax()
        raise DataError(f"structure {at} has no node {node[at]}: its nodes are 0 to {structures.sizes[at] - 1}.")
    return node


@contextmanager
def _fixed(network: nn.Module) -> Iterator[None]:
    """Spare the backward pass the gradients of the weights."""
    learning = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        for weight in learning:
            weight.requires_grad_(False)
        yield
    finally:
        for weight in learning:
            weight.requires_grad_(True)


class _Explainer:
    """Explains one output of a model, a batch at a time."""

    def __init__(self, model: Any, output: int) -> None:
        self.network, self.target, self.output = model.network_, model.target_, output

    def __call__(self, batch: Batch, asked: int | None, node: np.ndarray | None) -> tuple[np.ndarray, ...]:
        structures = batch.structures

        def explained(part: Batch, numbers: np.ndarray) -> np.ndarray:
            """The row of outputs that is explained in each structure."""
            return np.arange(len(part)) if node is None else part.structures.node_offsets[:-1] + node[numbers]

        def quantity(part: Batch, numbers: np.ndarray, inputs: list[Tensor]) -> Tensor:
            outputs = self.network(part, *inputs)[explained(part, numbers)]
            return self._values(outputs)[np.arange(len(part)), chosen[numbers]]

        predicted = self._predicted(batch)
        likeliest = predicted[explained(batch, np.arange(len(batch)))].argmax(1)
        chosen = likeliest if asked is None else np.full(len(batch), asked)
        found = integrated_gradients(quantity, batch, self._inputs(batch))

        each = predicted if node is not None else self._of_subtrees(batch, predicted)
        alone = each[np.arange(structures.num_nodes), chosen[structures.owner]]
        return *found, chosen, alone, np.where(np.isnan(alone), -1, each.argmax(1))

    def _of_subtrees(self, batch: Batch, predicted: np.ndarray) -> np.ndarray:
        structures = batch.structures
        each = np.full((structures.num_nodes, predicted.shape[1]), np.nan)
        for tops, part in subtrees(batch):
            each[tops] = self._predicted(part)
        owners = structures.owner[structures.roots]
        single = np.bincount(owners)[owners] == 1  # its subtree is the whole, however costly
        each[structures.roots[single]] = predicted[owners[single]]
        return each

    @torch.no_grad()
    def _predicted(self, batch: Batch) -> np.ndarray:
        return self._values(self.network(batch)).cpu().numpy()

    @torch.no_grad()
    def _inputs(self, batch: Batch) -> list[Tensor]:
        """All that the network takes from the nodes' columns."""
        network = self.network
        return [network.nodes(batch.nodes), *([network.shortcut(batch)] if network.shortcut else [])]

    def _values(self, outputs: Tensor) -> Tensor:
        """A column for the probability of each class, or one for the amount."""
        if isinstance(self.target, Classes):
            return self.target.chances(outputs.double())[:, self.output]
        return self.target.values(outputs.double())[:, self.output, None]
