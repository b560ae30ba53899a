"""Ridge regression from running sums."""

from __future__ import annotations

import torch
from torch import Tensor

# Relative to the features' mean variance. Below the last, the weights would mostly magnify float32's rounding.
PENALTIES = torch.logspace(1, -10, 23, dtype=torch.float64)


class Ridge:
    """Weighted least squares with a free intercept, for all of `PENALTIES` from one eigendecomposition.

    It keeps only sums of products, in float64, so its memory does not depend on the number of rows. Call `add` for
    each batch, then `decompose`, then the rest.
    """

    def __init__(self, width: int, outputs: int) -> None:
        self.width = width
        self.products = torch.zeros(width + 1, width + 1 + outputs, dtype=torch.float64)  # [X 1]' [X 1 Y]

    def add(self, features: Tensor, truth: Tensor, weights: Tensor) -> None:
        rows = torch.cat([features, torch.ones_like(weights)[:, None], truth], 1).double() * weights.sqrt()[:, None]
        self.products.addmm_(rows[:, : self.width + 1].T, rows)

    def decompose(self) -> None:
        width, sums = self.width, self.products[-1]
        self.total = sums[width].clamp(min=1e-300)
        self.centre, self.mean = sums[:width] / self.total, sums[width + 1 :] / self.total
        centred = self.products[:width] - self.centre[:, None] * sums
        variances, self.axes = torch.linalg.eigh(centred[:, :width])
        # Features that are constant have a variance of rounding errors, which must not set the scale.
        scale = variances.mean().clamp(min=1e-4 * self.products.diagonal().mean().item() + 1e-300)
        self.inverses = 1 / (variances.clamp(min=0)[:, None] + PENALTIES * scale)  # (width, penalties)
        # The features were float32, whose rounding can follow the labels, as when a sum is taken in another order.
        self.inverses[variances <= torch.finfo(torch.float32).eps ** 2 * self.products.diagonal()[:width].sum()] = 0
        self.along_axes = self.inverses[:, :, None] * (self.axes.T @ centred[:, width + 1 :])[:, None]

    def predict(self, features: Tensor) -> Tensor:
        """(rows, penalties, outputs)."""
        return self._fitted((features - self.centre) @ self.axes)

    def leave_one_out(self, features: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """As `predict`, for rows that were added: exactly what a fit without each row would say of it."""
        turned = (features - self.centre) @ self.axes
        leverage = weights[:, None] * (turned.square() @ self.inverses + 1 / self.total)
        return truth[:, None] + (self._fitted(turned) - truth[:, None]) / (1 - leverage).clamp(min=1e-12)[..., None]

    def _fitted(self, turned: Tensor) -> Tensor:
        return torch.tensordot(turned, self.along_axes, 1) + self.mean

    def solution(self, penalty: int) -> tuple[Tensor, Tensor]:
        """The (width, outputs) weights and the intercepts under `PENALTIES[penalty]`."""
        weights = self.axes @ self.along_axes[:, penalty]
        return weights, self.mean - self.centre @ weights
