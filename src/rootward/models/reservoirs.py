"""Echo state networks for trees and graphs, and the search that fits them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.cells.reservoir import Reservoir, random_layer
from rootward.engine import fixed_point, fold
from rootward.models.linear_readout import Part, SolvedNetwork, Solver
from rootward.models.passes import Passes
from rootward.structures import Structures
from rootward.training.settings import Settings
from rootward.training.supervision import Supervision

GAIN = 3.0  # between layers: enough to bend the next layer's tanh
TOLERANCE = 1e-3


class DeepReservoir(Passes):
    """Reservoirs in layers, each driven by the states of the one before. Returns the states of all of them.

    Gallicchio and Micheli (2019), "Deep reservoir neural networks for trees", and (2020), "Fast and deep graph neural
    networks".

    Parameters
    ----------
    undirected : bool
        Run each layer to its fixed point, on graphs whose edges come in both directions. Otherwise it is folded.
    **options
        For each `Reservoir`.

    Examples
    --------
    >>> triangle = Structures.from_edges([[(0, 1), (1, 2), (2, 0)]]).undirected()
    >>> DeepReservoir(4, 10, layers=2, undirected=True, degree=2)(triangle, torch.ones(3, 4)).shape
    torch.Size([3, 20])
    """

    def __init__(self, input_size: int, hidden_size: int, layers: int, undirected: bool = False, **options: Any):
        super().__init__()
        self.undirected, self.layers, self.output_size = undirected, layers, layers * hidden_size
        self.drives = nn.ModuleList(random_layer(hidden_size if n else input_size, hidden_size) for n in range(layers))
        self.cells: Any = nn.ModuleList(Reservoir(None, hidden_size, **options) for _ in range(layers))

    def run(self, structures: Structures, x: Tensor, kind: Any = None, **options: Any) -> Tensor:
        states: list[Tensor] = []
        for drive, cell in zip(self.drives, self.cells, strict=True):
            x = drive(GAIN * states[-1] if states else x)
            if self.undirected:
                # The contraction is at most 0.99, so these steps always suffice.
                states.append(fixed_point(cell, structures, tolerance=TOLERANCE, max_steps=2000, x=x, **options).h)
            else:
                states.append(fold(cell, structures, x=x, **options).h)
        return torch.cat(states, 1)


class Search:
    """Tries the reservoirs' settings one at a time, and leaves the best in the network, with its readout.

    Attributes
    ----------
    history : list of dict
        For each trial its settings and penalty, its leave-one-out `loss`, and the `error` that it was judged by.
    best : dict or None
        The entry of `history` that won.
    """

    def __init__(
        self, network: SolvedNetwork, training: Supervision, checking: Supervision, settings: Settings, seed: int
    ) -> None:
        self.network, self.solver = network, Solver(network, training, checking, seed)
        self.cells = [module for module in network.modules() if isinstance(module, Reservoir)]
        self.signs = [cell.signs.clone() for cell in self.cells]
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] | None = None

    @torch.no_grad()
    def run(self, progress: bool = False) -> None:
        arities = np.concatenate([part.batch.structures.arity for part in self.solver.training])
        usual, largest = np.quantile(np.append(arities[arities > 0], 1), [0.9, 1], method="higher").tolist()
        chosen = {"ordered": False, "degree": usual, "input_scale": 1.0}
        changes: list[dict[str, Any]] = [{}]
        degrees = {largest}
        if self.solver.ordered and largest > 1:
            changes.append({"ordered": True})
        if not self.network.undirected:
            degrees.add(1)  # on a graph, a plain mean would settle very slowly
        changes += [{"degree": degree} for degree in sorted(degrees - {usual})]
        changes += [{"input_scale": 0.3}, {"input_scale": 3.0}]
        try:
            for change in changes:
                # What the pooling should be depends on what the states can tell, and much less on their scale.
                poolings = [self.best["pooling"]] if self.best and "input_scale" in change else None
                self._try(chosen | change, poolings or self.network.readout.poolings, progress)
                chosen = {name: (self.best or chosen)[name] for name in chosen}
        finally:
            if self.best:
                self._set(**{name: self.best[name] for name in chosen})

    def _try(self, settings: dict[str, Any], poolings: list[str], progress: bool) -> None:
        network = self.network

        def features(parts: list[Part]) -> Iterator[list[Tensor]]:
            for batch, *_ in parts:
                states, context = network.states(batch), network.context(batch)
                yield [network.readout.rows(batch.structures, states, context, pooling) for pooling in poolings]

        self._set(**settings)
        solutions = self.solver.solve(features(self.solver.training), features(self.solver.held))
        epoch = self.history[-1]["epoch"] + 1 if self.history else 1
        for pooling, solution in zip(poolings, solutions, strict=True):
            tried = {**settings, "pooling": pooling, "penalty": solution.penalty}
            entry = {"epoch": epoch, "step": len(self.history) + 1, "loss": solution.errors[0], **tried}
            self.history.append(entry := entry | {"error": solution.error})
            if self.best is None or entry["error"] < self.best["error"]:
                solution.install(network.readout, pooling)
                self.best = entry
            if progress:
                words = ", ".join(f"{name} {value}" for name, value in settings.items())
                print(f"{words}, pooling {pooling}: error {solution.error:.4g}", file=sys.stderr)

    def _set(self, ordered: bool, degree: float, input_scale: float) -> None:
        for cell, signs in zip(self.cells, self.signs, strict=True):
            cell.signs.copy_(signs if ordered else signs.abs())
            cell.degree.fill_(degree)
            cell.input_scale.fill_(input_scale)
