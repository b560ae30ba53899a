"""Cells that between them use the whole cell language. Every backend's tests run this table."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations

import rootward as rw

WIDTH, KINDS = 12, 4
INPUTS = {"x": WIDTH, "kind": range(KINDS), "word": range(200)}
EDGES = {"weight": (), "relation": range(KINDS), "mark": WIDTH}


class Lambda(rw.Cell):
    """`body(cell, node, children)`, with the given modules, and parameters of the given shapes, as attributes."""

    def __init__(self, body, states=None, arity=None, **parts):
        super().__init__(**(states or {"h": WIDTH}))
        self.body, self.arity = body, arity
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(0.3 * torch.randn(part)) if isinstance(part, tuple) else part)

    def forward(self, node, children):
        return self.body(self, node, children)


class Case(NamedTuple):
    body: object
    parts: object = dict
    arity: int | None = None
    states: dict | None = None

    def cell(self):
        torch.manual_seed(0)
        return Lambda(self.body, self.states, self.arity, linear=nn.Linear(WIDTH, WIDTH), **self.parts())

    def check(self, direction="up", device="cpu", **options):
        rw.testing.check_cell(self.cell().to(device), direction=direction, edges=EDGES, **INPUTS, **options)


def mixed(m, node, children):
    return m.linear(node.x + children.h.sum(0))


def pointwise(*functions):
    return Case(lambda m, n, c: torch.tanh(sum(function(mixed(m, n, c)) for function in functions) / len(functions)))


def attention(m, node, children):
    weights = torch.softmax(torch.tanh(m.linear(children.h) + node.x) @ m.v, 0)
    return torch.tanh(node.x + weights @ children.h)


def built_in_attention(m, node, children):
    if children.count == 0:
        return node.x
    first = m.attend(node.x[None], children.h, children.h)[0]
    return torch.tanh(node.x + functional.scaled_dot_product_attention(first, m.linear(children.h), children.h)[0])


def scans(m, node, children):
    z = m.linear(node.x + children.h.sum(axis=0, keepdims=True)[0])
    order, best = torch.tensor([3, 1, 2], device=z.device), z.argmax(0, keepdim=True)
    square = torch.vstack([z[order], z.index_select(0, order + 4), z[[0, 11, 5]]])
    picked = torch.hstack(
        [torch.tensordot(square, square, ([0], [1])).flatten(), functional.pad(square.trace()[None], (0, 2))]
    )
    return torch.tanh(z.softmax(0).cumsum(0) + z.gather(0, best) * functional.one_hot(best[0], WIDTH) + picked / 4)


def heads(m, node, children):
    keys = m.linear(children.h).view(len(children.h), 3, 4)
    weights = functional.leaky_relu((keys * m.v).sum(-1) + node.x[:3]).softmax(0)
    return node.x + torch.einsum("kh,khd->hd", weights, keys).flatten().tanh()


def tensor_network(m, node, children):
    pair = children.h.flatten()
    return torch.tanh(torch.einsum("i,oij,j->o", pair, m.v, pair) + m.w @ pair + node.x)


def matrix_vector(m, node, children):
    (a, b), (left, right) = children.h, children.matrix
    h = torch.tanh(m.w @ torch.cat([right @ a, left @ b]) + node.x)
    return {"h": h, "matrix": torch.tanh(m.v @ torch.cat([left, right]) + torch.outer(node.x, h))}


def lstm(m, node, children):
    return dict(zip("hc", m.lstm(node.x, (children.h.sum(0), rw.mean(children.c))), strict=True))


def winner(m, node, children):
    best = (m.codes - node.x - rw.mean(children.h)).square().sum(1).argmin()
    return {"h": m.codes[best] * node.x, "best": best}


def best_child(m, node, children):
    if children.count == 0:
        return node.x
    return m.linear(children.h[(children.h @ m.v).argmax()]).tanh() + children.h.max(0).values


def reshapes(m, node, children):
    z = mixed(m, node, children).view(2, 3, 2)
    first, second = z.split([1, 2], 1)
    turned = torch.cat([second.sin(), first], 1).permute(2, 0, 1).reshape(-1)
    stacked = torch.stack([turned[::2], z[..., 1].flatten()], 1).flatten()
    return (
        stacked.flip(0) + z.flatten().roll(5) + z.amax(1).repeat(1, 3).T.flatten() + z.view(3, 4)[1:, :3].mean()
    ).tanh()


def in_place(m, node, children):
    total = torch.zeros(WIDTH, dtype=node.x.dtype, device=node.x.device)
    total += mixed(m, node, children)
    same = total
    total *= 0.5
    with torch.no_grad():
        scale = same.abs().amax() + m.linear.bias.sum()
    return functional.relu(same, inplace=True).mul(scale).tanh()


def readout(m, node, children):
    h = mixed(m, node, children).tanh()
    logits = m.head(h)
    return {"h": h, "logits": logits, "loss": functional.cross_entropy(logits, node.kind), "on": logits > 0}


def outside(m, node, children):
    h = torch.tanh(m.linear(children.h).sum(0) + node.x.sort().values + children.mark.cumprod(1).sum(0))
    return {"h": h, "ranked": h.topk(3).values * m.linear.bias[:3]}


def dropout(m, node, children):
    return m.drop(m.linear(m.drop(m.embed(node.kind)) + m.drop(children.h).sum(0)).tanh())


def embedding(rows=KINDS, **options):
    return nn.Embedding(rows, WIDTH, **options)


CASES = {
    "activations": pointwise(
        torch.relu, torch.sigmoid, functional.gelu, functional.silu, functional.elu, functional.softplus
    ),
    "more activations": pointwise(
        functional.leaky_relu,
        functional.hardtanh,
        functional.selu,
        functional.mish,
        functional.softsign,
        functional.logsigmoid,
        functional.relu6,
        functional.hardsigmoid,
        nn.GELU("tanh"),
    ),
    "elementary": pointwise(
        lambda z: (-z * z).exp(),
        lambda z: (z * z + 1).log(),
        lambda z: (z.abs() + 1).sqrt(),
        torch.erf,
        torch.cos,
        lambda z: 1 / (2 + z.sin()),
        lambda z: z.square().log1p(),
    ),
    "powers": pointwise(
        lambda z: z**3, lambda z: (z * z + 1) ** -0.5, lambda z: (z * z + 1) ** z.tanh(), lambda z: 2**z, lambda z: z**5
    ),
    "choices": pointwise(
        lambda z: z.clamp(-0.5, 0.7),
        lambda z: torch.where((z > 0) & ~(z >= 1), z, 2 * z),
        lambda z: torch.minimum(z, 1 - z),
        lambda z: z * (z <= 0.2),
        lambda z: z.detach() * z,
        lambda z: z.masked_fill(z < -1, 3.0),
        torch.sign,
        torch.floor,
    ),
    "over features": pointwise(
        lambda z: z.softmax(0),
        lambda z: z.log_softmax(-1),
        lambda z: z - z.logsumexp(0),
        lambda z: z / z.std(),
        lambda z: functional.normalize(z, dim=0),
        lambda z: z * z.amin() * z.max(0).values,
        lambda z: z * z.dot(z) / 9,
    ),
    "over children": Case(
        lambda m, n, c: m.linear(n.x + rw.mean(c.h) + rw.amax(c.h * c.mark) + (c.h * n.x).sum()).tanh()
    ),
    "children's inputs": Case(
        lambda m, n, c: torch.tanh(n.x + (m.linear(c.x) * c.h + m.embed(c.kind)).sum(0)), lambda: {"embed": embedding()}
    ),
    "count and position": Case(
        lambda m, n, c: (
            n.x + (m.embed(c.position.clamp(max=2)) * c.h + c.position[:, None]).sum(0) / (c.count + 1)
        ).tanh(),
        lambda: {"embed": embedding()},
    ),
    "length of children": Case(lambda m, n, c: m.linear(c.h.sum(0) / len(c.h)).tanh() if len(c.h) else n.x),
    "missing children": Case(
        lambda m, n, c: (
            (m.linear(c.h) * c.present[:, None] + m.embed(c.kind) + c.weight[:, None]).tanh().mean(0) + c.h[1] * n.x
        ),
        lambda: {"embed": embedding()},
        arity=3,
    ),
    "attention": Case(attention, lambda: {"v": (WIDTH,)}),
    "attention with heads": Case(heads, lambda: {"v": (3, 4)}),
    "graph convolution": Case(lambda m, n, c: torch.relu(n.x + (c.weight[:, None] * m.linear(c.h)).sum(0))),
    "network on edges": Case(
        lambda m, n, c: n.x + m.network(torch.cat([c.h, n.x.expand_as(c.h), c.mark], 1)).sum(0),
        lambda: {
            "network": nn.Sequential(nn.Linear(3 * WIDTH, 7), nn.Tanh(), nn.Linear(7, WIDTH), nn.LayerNorm(WIDTH))
        },
    ),
    "tensor network": Case(
        tensor_network, lambda: {"v": (WIDTH, 2 * WIDTH, 2 * WIDTH), "w": (WIDTH, 2 * WIDTH)}, arity=2
    ),
    "bilinear": Case(
        lambda m, n, c: (n.x + m.bilinear(c.h[0], c.h[1])).tanh(),
        lambda: {"bilinear": nn.Bilinear(WIDTH, WIDTH, WIDTH)},
        arity=2,
    ),
    "matrix states": Case(
        matrix_vector,
        lambda: {"v": (WIDTH, 2 * WIDTH), "w": (WIDTH, 2 * WIDTH)},
        2,
        {"h": WIDTH, "matrix": (WIDTH, WIDTH)},
    ),
    "norms": Case(
        lambda m, n, c: m.layer(mixed(m, n, c)) + m.rms(rw.mean(c.h) + n.x),
        lambda: {"layer": nn.LayerNorm(WIDTH), "rms": nn.RMSNorm(WIDTH, 1e-5)},
    ),
    "GRUCell": Case(lambda m, n, c: m.gru(n.x, c.h.sum(0)), lambda: {"gru": nn.GRUCell(WIDTH, WIDTH)}),
    "GRUCell on edges": Case(
        lambda m, n, c: n.x + m.gru(c.mark, c.h).sum(0), lambda: {"gru": nn.GRUCell(WIDTH, WIDTH)}
    ),
    "LSTMCell": Case(lstm, lambda: {"lstm": nn.LSTMCell(WIDTH, WIDTH)}, states={"h": WIDTH, "c": WIDTH}),
    "embeddings": Case(
        lambda m, n, c: m.join(torch.cat([m.small(n.kind), m.large(n.word), c.h.sum(0), m.sparse(n.word), n.x])).tanh(),
        lambda: {
            "small": embedding(padding_idx=1),
            "large": embedding(200),
            "sparse": embedding(200, sparse=True),
            "join": nn.Linear(5 * WIDTH, WIDTH),
        },
    ),
    "sums of embeddings": Case(
        lambda m, n, c: (
            m.join(
                torch.cat(
                    [n.x + c.h.sum(0), rw.mean(m.embed(c.kind)), (c.weight[:, None] * m.embed(c.relation)).sum(0)]
                )
            ).tanh()
            + m.linear(rw.mean(m.embed(c.relation)))
        ),
        lambda: {"embed": embedding(), "join": nn.Linear(3 * WIDTH, WIDTH)},
    ),
    "weights by node kind": Case(
        lambda m, n, c: torch.tanh(m.w[n.kind] @ (n.x + c.h.sum(0)) + n.x @ m.w[n.kind] + m.b[n.kind]),
        lambda: {"w": (KINDS, WIDTH, WIDTH), "b": (KINDS, WIDTH)},
    ),
    "weights by edge kind": Case(
        lambda m, n, c: torch.tanh(
            n.x + torch.einsum("koi,ki->o", m.w[c.relation], c.h) + (m.w[c.kind] @ c.h[..., None]).sum((0, 2))
        ),
        lambda: {"w": (KINDS, WIDTH, WIDTH)},
    ),
    "lookup by argmin": Case(winner, lambda: {"codes": (9, WIDTH)}),
    "best child": Case(best_child, lambda: {"v": (WIDTH,)}),
    "reshapes": Case(reshapes),
    "scans and picks": Case(scans),
    "rarer functions": pointwise(
        lambda z: (z.abs() + 1).log2() + (z.abs() + 1).log10() + (z.tanh() / 2).atanh() + z.tanh().sinh(),
        lambda z: functional.hardswish(z) + functional.celu(z, 0.5) + functional.tanhshrink(z) + z.nan_to_num(),
        lambda z: functional.mse_loss(z[:6], z[6:]) + functional.l1_loss(z, z.flip(0)) + z.dist(z.roll(1)) + z.round(),
    ),
    "norms of channels": Case(
        lambda m, n, c: m.groups(m.batch(mixed(m, n, c)[None]))[0].tanh(),
        lambda: {"groups": nn.GroupNorm(2, WIDTH), "batch": nn.BatchNorm1d(WIDTH).eval()},
    ),
    "PyTorch's attention": Case(built_in_attention, lambda: {"attend": nn.MultiheadAttention(WIDTH, 3)}),
    "tied weights": Case(
        lambda m, n, c: (mixed(m, n, c).tanh() @ m.linear.weight + n.x @ m.linear.weight.T * m.linear.weight[0]).tanh()
    ),
    "reshaped weights": Case(
        lambda m, n, c: torch.tanh(
            m.one(mixed(m, n, c)) + m.w.view(KINDS, -1)[n.kind] + n.x @ m.linear.weight.T.reshape(WIDTH, WIDTH)
        ),
        lambda: {"one": nn.Linear(WIDTH, 1), "w": (2, 2 * WIDTH)},
    ),
    "parametrisation": Case(
        lambda m, n, c: m.normed(n.x + c.h.sum(0)).tanh() * m.scale.sigmoid(),
        lambda: {"normed": parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH)), "scale": ()},
    ),
    "scalar state": Case(lambda m, n, c: (c.h * c.weight).sum().tanh() + m.linear(n.x)[0], states={"h": ()}),
    "in place and no_grad": Case(in_place),
    "readout": Case(readout, lambda: {"head": nn.Linear(WIDTH, KINDS)}),
    "any call outside the recursion": Case(outside),
    "dropout": Case(dropout, lambda: {"drop": nn.Dropout(0.3), "embed": embedding()}),
}
