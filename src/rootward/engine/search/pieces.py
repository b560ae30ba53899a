"""The table of items and of the pairs that a search has scored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rootward.engine.search.gold import WRONG, Gold
from rootward.engine.search.level import FED, Level
from rootward.errors import CellError

FORBIDDEN = -1e9  # a finite stand-in for minus infinity, so that totals can still be compared


class Scorer(NamedTuple):
    level: Level
    backend: str
    gold: Gold | None
    margin: float


class Pieces:
    """A row for each item, then rows for merges.

    Attributes
    ----------
    parts : (rows, 2) integers
        The rows that were merged.
    gain : (rows,) float64
        The merge's score, with the margin if it is wrong.
    marks : (rows, 3) integers
        What `Gold` keeps about a piece.
    """

    def __init__(self, scorer: Scorer, states: Mapping[str, Tensor], marks: np.ndarray) -> None:
        self.scorer, self.states, self.marks = scorer, dict(states), marks
        self.items = len(marks)
        self.parts, self.gain = np.full((self.items, 2), -1), np.zeros(self.items)
        self.device = next(iter(states.values())).device

    def reserve(self, rows: int) -> None:
        if (more := rows - len(self.gain)) > 0:
            more = max(more, len(self.gain) // 2)
            self.states = {name: torch.cat([x, x.new_empty(more, *x.shape[1:])]) for name, x in self.states.items()}
            self.parts, self.gain, self.marks = (
                np.concatenate([x, np.zeros((more, *x.shape[1:]), x.dtype)])
                for x in (self.parts, self.gain, self.marks)
            )

    def join(self, rows: np.ndarray, parts: np.ndarray, behind: np.ndarray | None = None) -> None:
        """Score the pairs `parts` and store them in `rows`.

        With `behind`, of shape (rows, options), each row has that many pairs, and keeps the one whose gain is highest
        once `behind` is added to it.
        """
        level, backend, gold, margin = self.scorer
        index = torch.as_tensor(parts.reshape(-1), device=self.device)
        fed = {FED + name: x.index_select(0, index).view(-1, 2, *x.shape[1:]) for name, x in self.states.items()}
        made = level.run(fed, [*dict.fromkeys([*self.states, "score"])], backend)
        if made["score"].numel() != len(parts):
            raise CellError(f"a cell's 'score' must be one number, but has shape {tuple(made['score'].shape[1:])}.")
        gain = np.fmax(made["score"].cpu().double().numpy().reshape(-1), FORBIDDEN)  # NaN too, so that search ends
        if gold:
            marks = gold.judge(self.marks[parts[:, 0]], self.marks[parts[:, 1]])
            gain += max(margin, FORBIDDEN) * marks[:, WRONG]
        kept: slice | np.ndarray = slice(None)
        if behind is not None:
            gain += behind.reshape(-1)
            kept = gain.reshape(behind.shape).argmax(1) + np.arange(0, len(parts), behind.shape[1])
        index = torch.as_tensor(rows, device=self.device)
        for name, x in self.states.items():
            x.index_copy_(0, index, made[name] if behind is None else made[name][kept])
        self.parts[rows], self.gain[rows] = parts[kept], gain[kept]
        if gold:
            self.marks[rows] = marks[kept]
