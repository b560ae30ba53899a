"""Detect the symbols sent over a simulated multi-antenna channel, with a gated network on a bipartite graph.

    python examples/detection.py

The data is synthetic: y = H x + noise, with QPSK symbols x and a Rayleigh channel H whose neighbouring antennas are
correlated. In real numbers, each part of a symbol and of a received value is a node, and H weights the edges.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import rootward as rw
from rootward.training.loop import Descent
from rootward.training.settings import Settings

SENDERS, RECEIVERS, CORRELATION, DECIBELS = 4, 6, 0.7, 10
BITS, VALUES = 2 * SENDERS, 2 * RECEIVERS
NOISE = BITS / VALUES / 10 ** (DECIBELS / 10)  # the variance in each received value


def simulate(count):
    """Channels, the bits as ±1, and what is received."""
    left, right = (
        torch.linalg.cholesky(CORRELATION ** (torch.arange(n) - torch.arange(n)[:, None]).abs())
        for n in (RECEIVERS, SENDERS)
    )
    real, imaginary = left @ torch.randn(2, count, RECEIVERS, SENDERS) @ right.T / VALUES**0.5
    channel = torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)
    bits = torch.randn(count, BITS, 1).sign()
    return channel, bits, channel @ bits + NOISE**0.5 * torch.randn(count, VALUES, 1)


def linear_mmse(channel, received):
    return torch.linalg.solve(channel.mT @ channel + NOISE * torch.eye(BITS), channel.mT @ received)


def message_passing(channel, received, steps=20, damping=0.5):
    """Generalised approximate message passing (Rangan 2011), damped, without which it diverges on such channels."""
    power, mean = channel.square(), torch.zeros(len(channel), BITS, 1)
    variance, residual = torch.ones_like(mean), torch.zeros_like(received)
    for _ in range(steps):
        doubt = power @ variance
        residual = residual.lerp((received - channel @ mean + doubt * residual) / (doubt + NOISE), damping)
        belief = (mean * (power.mT @ (1 / (doubt + NOISE))) + channel.mT @ residual).tanh()
        mean, variance = mean.lerp(belief, damping), variance.lerp(1 - belief**2, damping)
    return mean


class Gated(rw.Cell):
    """A GRU that hears its neighbours through the channel's gains."""

    def __init__(self, width):
        super().__init__(h=width)
        self.update = nn.GRUCell(width + 3, width)

    def forward(self, node, children):
        return self.update(torch.cat([node.x, (children.gain[:, None] * children.h).sum(0)]), node.h)


class Detector(nn.Module):
    def __init__(self, width=32, steps=12):
        super().__init__()
        self.cell, self.decide, self.steps = Gated(width), nn.Linear(width, 1), steps
        pairs = np.indices((VALUES, BITS)).reshape(2, -1).T + np.array([BITS, 0])
        self.graph = rw.Structures.from_edges([np.concatenate([pairs, pairs[:, ::-1]])])

    def forward(self, channel, received):
        x, count = torch.zeros(len(channel), BITS + VALUES, 3), len(channel)
        x[:, BITS:, :1], x[:, :BITS, 1], x[:, :BITS, 2] = received, 1, channel.square().sum(1)
        graphs, gains = self.graph[np.zeros(count, int)], {"gain": channel.flatten(1).repeat(1, 2).flatten()}
        states = rw.iterate(self.cell, graphs, self.steps, edges=gains, x=x.flatten(0, 1))
        return self.decide(states.h.unflatten(0, (count, -1))[:, :BITS])


def symbol_errors(guess, bits):
    return (guess * bits <= 0).view(-1, 2, SENDERS).any(1).float().mean().item()


def main(seed=0, epochs=12, per_epoch=10_000, tests=10_000):
    """The share of wrong symbols for each detector."""
    torch.manual_seed(seed)
    network, held, (channel, bits, received) = Detector(), simulate(tests // 10), simulate(tests)

    def loss(channel, bits, received):
        return functional.softplus(-bits * network(channel, received)).mean()

    validate = torch.no_grad()(lambda: {"error": loss(*held).item()})
    settings, sizes = Settings(batch_size=64, learning_rate=0.01, epochs=epochs), np.ones(per_epoch, int)
    Descent(network, lambda rows: loss(*simulate(len(rows))), sizes, validate, settings, seed).run()
    detectors = {"network": network, "linear MMSE": linear_mmse, "message passing": message_passing}
    with torch.no_grad():
        return {name: symbol_errors(detect(channel, received), bits) for name, detect in detectors.items()}


if __name__ == "__main__":
    print(main())
