"""The space of an autoencoder's codes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

LATENTS = {"plain": 0.0, "variational": 0.1, "wasserstein": 100.0}  # with the usual weight of each one's penalty
STRETCH = 3.0  # codes start with a spread near 1, and states lie well inside (-1, 1)


class Latent(nn.Module):
    """From a root's state to a code and back, with a penalty that draws codes towards a standard normal.

    The penalty is the Kullback-Leibler divergence of a noisy code for "variational" (Kingma and Welling 2014), and the
    batch's maximum mean discrepancy for "wasserstein" (Tolstikhin, Bousquet, Gelly and Schölkopf 2018).
    """

    def __init__(self, kind: str, hidden_size: int, code_size: int) -> None:
        super().__init__()
        self.kind = kind
        self.to_code, self.expand = nn.Linear(hidden_size, code_size), nn.Linear(code_size, hidden_size)
        self.to_log_variance = nn.Linear(hidden_size, code_size) if kind == "variational" else None
        self.centre: Tensor
        self.axes: Tensor
        self.register_buffer("centre", torch.zeros(code_size))
        self.register_buffer("axes", torch.eye(code_size))
        with torch.no_grad():
            self.expand.weight.copy_(nn.init.orthogonal_(self.to_code.weight, STRETCH).T / STRETCH**2)
            self.to_code.bias.zero_()
            self.expand.bias.zero_()
            if self.to_log_variance:
                self.to_log_variance.bias.fill_(-4)  # little noise at first, or the decoder learns to do without codes

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The codes, which are noisy only in variational training, and the mean penalty."""
        codes = self.to_code(states)
        if self.to_log_variance:
            log_variance = self.to_log_variance(states)
            divergence = (codes.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
            return codes + torch.randn_like(codes) * (log_variance / 2).exp() if self.training else codes, divergence
        return codes, discrepancy(codes) if self.kind == "wasserstein" else codes.new_zeros(())

    def fit_normal(self, states: Tensor) -> None:
        """Fit the normal distribution that `draw` uses to the training codes, with their noise."""
        codes = self.to_code(states).double()
        covariance = codes.T.cov(correction=0).view_as(self.axes)
        if self.to_log_variance:
            covariance += self.to_log_variance(states).exp().mean(0).diag()
        variances, axes = torch.linalg.eigh(covariance)
        self.centre.copy_(codes.mean(0))
        self.axes.copy_(axes * variances.clamp(min=0).sqrt())

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        return self.centre + torch.randn(count, len(self.centre), generator=generator).to(self.axes) @ self.axes.T


def discrepancy(codes: Tensor) -> Tensor:
    """The squared maximum mean discrepancy from a standard normal, under a Gaussian kernel.

    The normal's side has a closed form, so nothing is drawn.
    """
    size = codes.shape[1]
    width, squares = size / 4, codes.square().sum(1)  # the kernel's variance
    within = torch.exp((2 * codes @ codes.T - squares - squares[:, None]) / (2 * width)).mean()
    across = (width / (width + 1)) ** (size / 2) * torch.exp(-squares / (2 * width + 2)).mean()
    return within - 2 * across + (width / (width + 2)) ** (size / 2)
