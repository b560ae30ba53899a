"""What each node adds to a prediction, and what each subtree would give alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from rootward.structures import Structures
from rootward.training.batches import Batch, fill, nodes_of

# From a batch, the numbers that its structures have in the whole, and inputs with a row per node, to one value each.
Quantity = Callable[[Batch, np.ndarray, list[Tensor]], Tensor]

STEPS, HALVINGS = 16, 10
MOST_HALVED = 32  # steps of one structure in a round; where more miss, the cause is noise, which halving does not cure
TOLERANCE = 5e-4  # for one step, as a share of all that the value moves along the path
NODES_AT_ONCE = 8192
SUBTREE_NODES, SUBTREE_NODES_PER_NODE = 200_000, 100  # the work that one structure's subtrees may take


def integrated_gradients(
    quantity: Quantity, batch: Batch, inputs: list[Tensor]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's contribution, and each structure's value with blank nodes and with its own.

    Sundararajan, Taly and Yan (2017), arXiv:1703.01365. Node i gets `x_i . integral of df(a x)/dx_i da` for `a` from
    0 to 1, and these add up to `f(x) - f(0)`. The same holds within each step of the midpoint rule, which tells what
    that step has missed. So only the steps that miss are halved, such as the one in which a probability leaps.
    """
    count, path = len(batch), _Path(quantity, batch, inputs)
    grid = np.linspace(0, 1, STEPS + 1)
    values = path.values(np.arange(count).repeat(STEPS + 1), np.tile(grid, count)).reshape(count, -1)
    allowed = TOLERANCE * abs(np.diff(values)).sum(1) + 1e-6 * abs(values).max(1)

    contributions, width = np.zeros(batch.structures.num_nodes), 1 / STEPS
    owners, starts = np.arange(count).repeat(STEPS), np.tile(grid[:-1], count)
    before, after = values[:, :-1].ravel(), values[:, 1:].ravel()
    for halvings in range(HALVINGS + 1):
        middle, missed = np.empty(len(owners)), np.zeros(len(owners), bool)
        may_halve = (halvings < HALVINGS) & (np.bincount(owners) <= 2 * MOST_HALVED)[owners]
        for steps, part, nodes in path.copies(owners):
            middle[steps], slopes = path.slopes(part, owners[steps], nodes, starts[steps] + width / 2)
            step = part.structures.owner
            miss = after[steps] - before[steps] - width * np.bincount(step, slopes, len(steps))
            missed[steps] = may_halve[steps] & (abs(miss) > allowed[owners[steps]])
            np.add.at(contributions, nodes, width * slopes * ~missed[steps][step])
        if not missed.any():
            break
        width /= 2
        halves = (owners, owners), (starts, starts + width), (before, middle), (middle, after)
        owners, starts, before, after = (np.column_stack(pair)[missed].ravel() for pair in halves)
    return contributions, values[:, 0], values[:, -1]


class _Path:
    """Copies of structures whose inputs are dimmed to a share of what they are."""

    def __init__(self, quantity: Quantity, batch: Batch, inputs: list[Tensor]) -> None:
        self.quantity, self.batch, self.inputs = quantity, batch, inputs

    def copies(self, owners: np.ndarray) -> Iterator[tuple[np.ndarray, Batch, np.ndarray]]:
        """A part at a time: places in `owners`, a batch of those structures, and its nodes' numbers in the whole."""
        batch = self.batch
        for places in fill(np.arange(len(owners)), batch.structures.sizes[owners], None, NODES_AT_ONCE):
            alone = len(batch) == len(places) == 1  # a large structure keeps its schedule
            yield places, batch if alone else batch[owners[places]], nodes_of(batch.structures, owners[places])

    @torch.no_grad()
    def values(self, owners: np.ndarray, shares: np.ndarray) -> np.ndarray:
        found = []
        for places, part, nodes in self.copies(owners):
            dimmer = self.inputs[0].new_tensor(shares[places][part.structures.owner])
            found.append(self._dimmed(part, owners[places], nodes, dimmer))
        return torch.cat(found).cpu().numpy()

    @torch.enable_grad()
    def slopes(
        self, part: Batch, owners: np.ndarray, nodes: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The value of each copy, and how fast it changes with the share of each node."""
        dimmer = self.inputs[0].new_tensor(shares[part.structures.owner]).requires_grad_()
        values = self._dimmed(part, owners, nodes, dimmer)
        slopes = torch.autograd.grad(values.sum(), dimmer, materialize_grads=True)[0] if values.requires_grad else 0
        return values.detach().cpu().numpy(), (torch.zeros_like(dimmer) + slopes).double().cpu().numpy()

    def _dimmed(self, part: Batch, owners: np.ndarray, nodes: np.ndarray, dimmer: Tensor) -> Tensor:
        rows = torch.as_tensor(nodes, device=dimmer.device)
        return self.quantity(part, owners, [x.index_select(0, rows) * dimmer[:, None] for x in self.inputs])


def subtrees(batch: Batch) -> Iterator[tuple[np.ndarray, Batch]]:
    """Some nodes at a time, and a batch with each of them and all that lies below it as a structure of its own.

    That is quadratic work on a chain, so the largest subtrees of a very deep structure are left out, as are cycles.
    """
    from rootward.structures.walks import cones  # Numba is slow to import

    structures = batch.structures
    sizes, affordable = _subtree_sizes(structures), []
    for start, count in zip(structures.node_offsets[:-1].tolist(), structures.sizes.tolist(), strict=True):
        order = start + sizes[start : start + count].argsort(kind="stable")
        affordable.append(order[sizes[order].cumsum() <= max(SUBTREE_NODES, SUBTREE_NODES_PER_NODE * count)])
    budget = max(NODES_AT_ONCE, structures.num_nodes)  # each call of `cones` passes over all nodes
    for tops in fill(np.concatenate(affordable), np.nan_to_num(sizes, posinf=0).astype(np.int64), None, budget):
        counts, ends, nodes, edges = cones(structures.num_nodes, structures.child, structures.parent, tops)
        own = batch.globals and batch.globals.take(structures.owner[tops])
        yield (
            tops,
            Batch(Structures(counts, ends), batch.nodes.take(nodes), batch.edges and batch.edges.take(edges), own),
        )


def _subtree_sizes(structures: Structures) -> np.ndarray:
    """Exact in a tree, an upper bound in a DAG, and infinite on or above a cycle."""
    heights, sizes = structures.heights, [1.0] * structures.num_nodes
    order = heights[structures.parent].argsort()
    for child, parent in zip(structures.child[order].tolist(), structures.parent[order].tolist(), strict=True):
        sizes[parent] += sizes[child]
    return np.where(heights < 0, np.inf, np.minimum(sizes, structures.sizes[structures.owner]))
