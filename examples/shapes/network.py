"""GRASS (Li, Xu, Chaudhuri, Yumer, Zhang and Guibas 2017): a variational autoencoder of shapes, and its critic."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import rootward as rw
from examples.shapes.boxes import ADJACENCY, ARITIES, BOX

STATE, HIDDEN, CODE = 80, 160, 32
MAX_NODES = 40
KIND_WEIGHT, DIVERGENCE_WEIGHT, CRITIC_WEIGHT = 4.0, 0.2, 0.5
CRITIC_NOISE = 0.05  # or the critic would know real shapes by their round numbers
# For each kind, what brings its values to a spread near 1. A box's lengths are taken as their roots.
SCALES = np.array(
    [
        [5] * 6 + [1.5] * 6,
        [0] * 12,
        [2] * 3 + [4] * 3 + [0] * 6,
        [2] * 3 + [5] * 3 + [12] + [0] * 5,
        [8] * 3 + [5] * 3 + [0] * 6,
    ]
)


def scaled(trees: rw.Structures) -> Tensor:
    kind, values = trees.nodes["kind"], trees.nodes["values"].copy()
    values[kind == BOX, 3:6] = np.sqrt(abs(values[kind == BOX, 3:6])) - 0.4
    return torch.tensor(values * SCALES[kind], dtype=torch.float32)


def unscaled(kind: np.ndarray, values: Tensor) -> np.ndarray:
    plain = values.numpy() / np.where(SCALES, SCALES, np.inf)[kind]
    plain[kind == BOX, 3:6] = np.maximum(plain[kind == BOX, 3:6] + 0.4, 0.05) ** 2
    return plain


class Layers(nn.Module):
    """The paper's two layers, beside a linear path that lets deep hierarchies train."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.direct = nn.Linear(inputs, outputs, bias=False)
        self.through = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
        nn.init.orthogonal_(self.direct.weight, gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.direct(x) + self.through(x)


class Encoder(rw.Cell):
    arity = 2

    def __init__(self) -> None:
        super().__init__(h=STATE)
        self.box, self.adjacency, self.symmetry = Layers(12, STATE), Layers(2 * STATE, STATE), Layers(STATE + 7, STATE)
        self.kind = nn.Embedding(len(ARITIES), STATE)
        nn.init.normal_(self.kind.weight, std=0.1)

    def leaf(self, node):
        return torch.tanh(self.box(node.x))

    def forward(self, node, children):
        joined = self.adjacency(children.h.flatten())
        repeated = self.symmetry(torch.cat([children.h[0], node.x[:7]]))
        return torch.tanh(torch.where(node.kind == ADJACENCY, joined, repeated) + self.kind(node.kind))


class Decoder(rw.Cell):
    """Gives each node its state and the logits of its kind, from its parent's state."""

    arity = 1

    def __init__(self) -> None:
        super().__init__(h=STATE)
        self.start, self.to_kind = Layers(CODE, STATE, 0.5), Layers(STATE, len(ARITIES))
        self.adjacency, self.symmetry = Layers(STATE, 2 * STATE, 1.3), Layers(STATE, STATE)

    def leaf(self, node):
        return self._node(self.start(node.code))

    def forward(self, node, children):
        left, right = self.adjacency(children.h[0]).chunk(2)
        part = torch.where(children.position[0] == 0, left, right)
        return self._node(torch.where(children.kind[0] == ADJACENCY, part, self.symmetry(children.h[0])))

    def _node(self, x):
        return {"h": (h := torch.tanh(x)), "logits": self.to_kind(h)}


class Grass(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()
        self.to_mean, self.to_log_variance = Layers(STATE, CODE, 2.0), nn.Linear(STATE, CODE)
        self.to_values = Layers(STATE, 12 * len(ARITIES))
        nn.init.constant_(self.to_log_variance.bias, -4)

    def encode(self, trees: rw.Structures) -> tuple[Tensor, Tensor]:
        """The mean and the log variance of each shape's code."""
        roots = rw.fold(self.encoder, trees, at="root", kind=trees.nodes["kind"], x=scaled(trees)).h
        return self.to_mean(roots), self.to_log_variance(roots)

    def grow(self, codes: Tensor) -> tuple[rw.Structures, Tensor]:
        """Hierarchies, and their scaled values with gradients."""
        trees, states = rw.unfold(self.decoder, ARITIES, MAX_NODES, only=["h"], code=codes)
        return trees, self._values(states.h, trees.nodes["kind"])

    @torch.no_grad()
    def decode(self, codes: Tensor) -> rw.Structures:
        trees, values = self.grow(codes)
        trees.nodes["values"] = unscaled(trees.nodes["kind"], values)
        return trees

    def loss(self, trees: rw.Structures) -> Tensor:
        """The variational loss of the mean shape, with its true hierarchy forced on the decoder."""
        kind, (mean, log_variance) = trees.nodes["kind"], self.encode(trees)
        codes = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        states = rw.fold(self.decoder, trees, "down", kind=kind, code=codes[trees.owner.copy()])
        geometry = functional.smooth_l1_loss(self._values(states.h, kind), scaled(trees), reduction="sum", beta=0.3)
        hierarchy = functional.cross_entropy(states.logits, torch.tensor(kind), reduction="sum")
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return (geometry + KIND_WEIGHT * hierarchy + DIVERGENCE_WEIGHT * divergence) / len(trees)

    def _values(self, h: Tensor, kind: np.ndarray) -> Tensor:
        each = self.to_values(h).view(len(h), len(ARITIES), 12)
        return each[np.arange(len(h)), kind] * torch.tensor(SCALES[kind] > 0)


class Contest(nn.Module):
    """The adversarial stage. The critic starts as a copy of the trained encoder, and the variational loss stays."""

    def __init__(self, grass: Grass) -> None:
        super().__init__()
        self.grass, self.critic, self.to_verdict = grass, deepcopy(grass.encoder), Layers(STATE, 1, 0.1)

    def verdicts(self, trees: rw.Structures, x: Tensor) -> Tensor:
        """The logit that each shape is real."""
        x = x + CRITIC_NOISE * torch.randn_like(x)
        return self.to_verdict(rw.fold(self.critic, trees, at="root", kind=trees.nodes["kind"], x=x).h)

    def loss(self, real: rw.Structures) -> Tensor:
        """One loss for both sides, each of which gets only its own gradient from it."""
        made, values = self.grass.grow(torch.randn(len(real), CODE))
        on_made = self.verdicts(made, shown := values.detach().requires_grad_())
        critic = functional.softplus(on_made).mean() + functional.softplus(-self.verdicts(real, scaled(real))).mean()
        (advice,) = torch.autograd.grad(functional.softplus(-on_made).mean(), shown, retain_graph=True)
        return self.grass.loss(real) + critic + CRITIC_WEIGHT * ((values - shown.detach()) * advice).sum()
