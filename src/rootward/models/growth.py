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
    """Adds units until the error stops falling, and keeps those up to the best.

    Fahlman and Lebiere (1990), "The cascade-correlation learning architecture". A pool of candidates is trained, for
    `settings.epochs` steps, to correlate with what the readout still gets wrong. The best is frozen, and the readout
    is solved again. The error is the mean of the held-out one, which on small data is noisy, and the readout's
    leave-one-out error, which flatters, since the units have seen those labels.

    Attributes
    ----------
    history : list of dict
        For each number of `units`, the readout's leave-one-out `loss` and that `error`.
    best : dict or None
        The entry of `history` that `run` leaves in the network, even when it ends with an exception.
    """

    def __init__(
        self, network: SolvedNetwork, training: Supervision, checking: Supervision, settings: Settings, seed: int
    ) -> None:
        assert isinstance(network.body, Cascade)
        self.cascade, self.readout, self.settings, self.seed = network.body, network.readout, settings, seed
        self.solver, self.pool = Solver(network, training, checking, seed), CascadeUnits(POOL)
        self.cascade.ordered.fill_(self.solver.ordered)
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
                part.extend(unit)
            [solution] = self.solver.solve(*([[part.rows] for part in side] for side in (self.training, self.held)))

            entry = {"epoch": unit + 1, "step": (unit + 1) * self.settings.epochs, "units": unit + 1}
            self.history.append(entry | {"loss": solution.errors[0], "error": solution.error})
            if progress:
                print(f"unit {unit + 1}: error {solution.error:.4g}", file=sys.stderr)
            if self.best is None or solution.error < self.best["error"]:
                solution.install(self.readout, self.readout.pooling)
                self.cascade.units.fill_(unit + 1)
                self.best = self.history[-1]
            if unit + 1 - self.best["units"] >= (self.settings.patience or PATIENCE):
                break

    def _recruit(self, solution: Solution | None) -> tuple[Tensor, Tensor]:
        """Train a pool of candidates, and return the weights of the best."""
        parts, steps, winner = self.training, self.settings.epochs, 0
        for part in parts:
            part.aim(self.solver.goals(part.truth), solution)
        sample = torch.cat([part.frozen.table for part in parts[:8]])
        candidates = Candidates(POOL, sample, self.cascade.channels, parts[0].inputs)
        runs = _runs(parts, self.settings.batch_size)

        def loss(step: np.ndarray) -> Tensor:
            return -self._merits(candidates, runs[(len(self.history) * steps + step[0]) % len(runs)]).sum()

        @torch.no_grad()
        def validate() -> dict[str, float]:
            nonlocal winner
            merits = self._merits(candidates, parts)
            winner = int(merits.argmax())
            return {"error": -merits[winner].item()}

        # The items are the steps, so that the parts keep their schedules and the pool is judged only once.
        one_pass = replace(self.settings, batch_size=1, epochs=1)
        Descent(candidates, loss, np.ones(steps, np.int64), validate, one_pass, self.seed).run()
        weights, loops = candidates()
        return weights[winner].detach(), loops[winner].detach()

    def _merits(self, candidates: Candidates, parts: list[_Growing]) -> Tensor:
        """The share of the squared residual that each candidate would explain."""
        weights, loops = candidates()
        values = torch.cat([part.pooled(part.frozen.states(self.pool, weights, loops)) for part in parts])
        residual, weight = torch.cat([part.residual for part in parts]), torch.cat([part.weight for part in parts])
        values = values - (values * weight).sum(0) / (weight.sum() + 1e-12)
        explained = (values.T @ residual).square().sum(1) / ((values.square() * weight).sum(0) + 1e-3)
        return explained.view(-1, POOL).sum(0) / (residual.square().sum() + 1e-12)


class _Growing:
    """A part of the data, with its frozen units' `states`, and the `rows` that the readout gets from those."""

    def __init__(self, network: SolvedNetwork, cascade: Cascade, part: Part) -> None:
        batch, self.truth, self.weights = part
        x = network.nodes(batch.nodes)
        self.frozen = Frozen(cascade, batch.structures, x, network.edges(batch.edges) if batch.edges else None)
        self.readout, self.context, self.inputs = network.readout, network.context(batch), x.shape[1]
        self.states = self.rows = x[:, :0]
        self.weight = self.weights.mean(1, keepdim=True).to(x)

    def pooled(self, states: Tensor, context: Tensor | None = None) -> Tensor:
        return self.readout.rows(self.frozen.structures, states, context, self.readout.pooling)

    def extend(self, unit: int) -> None:
        self.states = torch.cat([self.states, self.frozen.extend(unit)], 1)
        self.rows = self.pooled(self.states, self.context)

    def aim(self, goals: Tensor, solution: Solution | None) -> None:
        """Keep, as `residual`, what the readout still gets wrong, times each label's weight."""
        if solution:
            goals = goals - torch.addmm(solution.bias, self.rows.cpu().double(), solution.weight)
        self.residual = (goals * self.weights.repeat_interleave(goals.shape[1] // self.weights.shape[1], 1)).to(
            self.rows
        )


def _runs(parts: list[_Growing], least: int) -> list[list[_Growing]]:
    """Runs of parts with at least `least` labels each, since a correlation over a few would be noise."""
    runs, total = [list[_Growing]()], 0
    for part in parts:
        runs[-1].append(part)
        if (total := total + int(part.weight.count_nonzero())) >= least:
            runs, total = [*runs, []], 0
    *full, rest = runs
    return [*full[:-1], full[-1] + rest] if full else [rest]
