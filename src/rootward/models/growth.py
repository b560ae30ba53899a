"""Cascade correlation: how a `Cascade` gains its units."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.cells.cascade_units import CascadeUnits
from rootward.models.cascades import Candidates, Cascade, Frozen
from rootward.models.linear_readout import Part, Solution, SolvedNetwork, Solver
from rootward.training.loop import Descent
from rootward.training.settings import Settings
from rootward.training.supervision import Supervision
from rootward.training.targets import Target

POOL = 16  # candidates
PATIENCE = 12  # units


class CascadeNetwork(SolvedNetwork):
    """Its readout takes several poolings at once, since each unit can suit itself to one of them."""

    def poolings(self, target: Target) -> list[str]:
        return ["sum+mean" if self.undirected else "root+sum"]


class Growth:
    """Adds units until the held-out error stops falling, and keeps those up to the best.

    Fahlman and Lebiere (1990), "The cascade-correlation learning architecture". A pool of candidates is trained, for
    `settings.epochs` steps, to correlate with what the readout still gets wrong. The best is frozen, and the readout
    is solved again. Without held-out data, the leave-one-out error takes its place.

    Attributes
    ----------
    history : list of dict
        For each number of `units`, the readout's leave-one-out `loss` and its held-out `error`.
    best : dict or None
        The entry of `history` that `run` leaves in the network, even when it ends with an exception.
    """

    def __init__(
        self, network: SolvedNetwork, training: Supervision, checking: Supervision, settings: Settings, seed: int
    ) -> None:
        assert isinstance(network.body, Cascade)
        self.cascade, self.readout, self.settings, self.seed = network.body, network.readout, settings, seed
        self.solver, self.pool = Solver(network, training, checking, seed), CascadeUnits(POOL)
        self.training = [_Growing(network, self.cascade, part) for part in self.solver.training]
        self.held = [_Growing(network, self.cascade, part) for part in self.solver.held]
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] | None = None

    def run(self, progress: bool = False) -> None:
        solution = None
        for unit in range(self.cascade.output_size):
            weights, loops = self._recruit(solution)
            self.cascade.weights[unit, : len(weights)], self.cascade.loops[unit] = weights, loops
            for part in (*self.training, *self.held):
                part.states = torch.cat([part.states, part.frozen.extend(unit)], 1)
                part.rows = self.readout.rows(part.frozen.structures, part.states, part.context, self.readout.pooling)
            [solution] = self.solver.solve(*([[part.rows] for part in side] for side in (self.training, self.held)))

            entry = {"epoch": unit + 1, "step": (unit + 1) * self.settings.epochs, "units": unit + 1}
            self.history.append(entry | {"loss": solution.errors[0], "error": solution.errors[-1]})
            if progress:
                print(f"unit {unit + 1}: error {solution.errors[-1]:.4g}", file=sys.stderr)
            if self.best is None or solution.errors[-1] < self.best["error"]:
                solution.install(self.readout, self.readout.pooling)
                self.cascade.units.fill_(unit + 1)
                self.best = self.history[-1]
            if unit + 1 - self.best["units"] >= (self.settings.patience or PATIENCE):
                break

    def _recruit(self, solution: Solution | None) -> tuple[Tensor, Tensor]:
        """Train a pool of candidates, and return the weights of the best."""
        parts, device = self.training, self.cascade.weights.device
        residuals, weights = [], []
        for part in parts:
            goals = self.solver.goals(part.truth)
            residual = (
                goals - torch.addmm(solution.bias, part.rows.cpu().double(), solution.weight) if solution else goals
            )
            weight = part.weights.repeat_interleave(goals.shape[1] // part.weights.shape[1], 1)
            residuals.append((residual * weight).float().to(device))
            weights.append(part.weights.mean(1, keepdim=True).float().to(device))
        sample = torch.cat([part.frozen.table for part in parts[:8]])
        candidates = Candidates(POOL, sample, self.cascade.channels, parts[0].inputs)

        def merits(chosen: range) -> Tensor:
            """How much of the squared residual each candidate would explain, as a share."""
            rows = []
            for number in chosen:
                frozen = parts[number].frozen
                states = frozen.states(self.pool, *candidates())
                rows.append(self.readout.rows(frozen.structures, states, None, self.readout.pooling))
            values, residual, weight = (
                torch.cat(each)
                for each in (rows, residuals[chosen.start : chosen.stop], weights[chosen.start : chosen.stop])
            )
            values = values - (values * weight).sum(0) / (weight.sum() + 1e-12)
            explained = (values.T @ residual).square().sum(1) / ((values.square() * weight).sum(0) + 1e-3)
            return explained.view(-1, POOL).sum(0) / (residual.square().sum() + 1e-12)

        runs = _runs([len(residual) for residual in residuals], self.settings.batch_size)
        best = 0

        @torch.no_grad()
        def validate() -> dict[str, float]:
            nonlocal best
            merit, best = merits(range(len(parts))).max(0)
            return {"error": -merit.item()}

        # The items are the steps, so that the parts keep their schedules and the pool is judged only once.
        start = len(self.history) * self.settings.epochs
        Descent(
            candidates,
            lambda steps: -merits(runs[(start + steps[0]) % len(runs)]).sum(),
            np.ones(self.settings.epochs, np.int64),
            validate,
            replace(self.settings, batch_size=1, epochs=1),
            self.seed,
        ).run()
        weights_, loops = candidates()
        return weights_[best].detach(), loops[best].detach()


class _Growing:
    """A part of the data, with its frozen units' `states`, and the `rows` that the readout gets from those."""

    def __init__(self, network: SolvedNetwork, cascade: Cascade, part: Part) -> None:
        batch, self.truth, self.weights = part
        x = network.nodes(batch.nodes)
        self.frozen = Frozen(cascade, batch.structures, x, network.edges(batch.edges) if batch.edges else None)
        self.context, self.inputs = network.context(batch), x.shape[1]
        self.states = self.rows = x[:, :0]


def _runs(rows: list[int], least: int) -> list[range]:
    """Runs of parts with at least `least` labels each, since a correlation over a few would be noise."""
    starts, total = [0], 0
    for number, count in enumerate(rows):
        if (total := total + count) >= least:
            starts, total = [*starts, number + 1], 0
    starts = starts[:-1] or [0]  # the last run takes what is left over
    return [range(*ends) for ends in zip(starts, [*starts[1:], len(rows)], strict=True)]
