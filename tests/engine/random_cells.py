"""Random cells drawn from the operation table, and random structures to run them on."""

import random

import torch
from torch import nn

import rootward as rw
from rootward.engine.operations import POINTWISE

KINDS = 3

# Each row of the table, kept within its domain and of moderate size. Steps take inputs that are exact in float32.
USES = {
    "add": lambda a, b, x: a + b,
    "subtract": lambda a, b, x: a - b,
    "multiply": lambda a, b, x: a * b.tanh(),
    "divide": lambda a, b, x: a / (1 + b * b),
    "negative": lambda a, b, x: -a,
    "abs": lambda a, b, x: (a + x).abs(),
    "maximum": lambda a, b, x: torch.maximum(a, b + x),
    "relu": lambda a, b, x: (a + x).relu(),
    "floor": lambda a, b, x: a + x.floor(),
    "sqrt": lambda a, b, x: (a * a + 1).sqrt(),
    "power": lambda a, b, x: (a.sigmoid() + 0.5) ** b.tanh(),
    "exp": lambda a, b, x: a.tanh().exp(),
    "log": lambda a, b, x: (a * a + 0.5).log(),
    "log1p": lambda a, b, x: (a * a).log1p(),
    "tanh": lambda a, b, x: a.tanh(),
    "sigmoid": lambda a, b, x: a.sigmoid(),
    "erf": lambda a, b, x: a.erf(),
    "sin": lambda a, b, x: a.sin(),
    "cos": lambda a, b, x: a.cos(),
    "less": lambda a, b, x: a * (x < 0),
    "equal": lambda a, b, x: a * (x.floor() == 0),
    "where": lambda a, b, x: torch.where(x > 0, a, b),
    "detach": lambda a, b, x: a.detach() + b,
    "real": lambda a, b, x: a + (x > 0).to(a.dtype),
}
assert USES.keys() == POINTWISE.keys()

# Their first argument may be one row or a row for each child.
MOVES = {
    "linear": lambda m, k, a, b, node: m.linears[k % 3](a),
    "joined": lambda m, k, a, b, node: m.joined(torch.cat(torch.broadcast_tensors(a, b), -1)),
    "by kind": lambda m, k, a, b, node: a @ m.by_kind[node.kind],
    "parameter": lambda m, k, a, b, node: a * m.vector,
    "roll": lambda m, k, a, b, node: a.roll(k, -1),
    "halves": lambda m, k, a, b, node: torch.cat([a[..., 1::2], a[..., ::2]], -1),
    "softmax": lambda m, k, a, b, node: a.softmax(-1),
    "centre": lambda m, k, a, b, node: a - b.mean(-1, keepdim=True),
    "dropout": lambda m, k, a, b, node: nn.functional.dropout(a, 0.25),
}
REDUCTIONS = [lambda e: e.sum(0).tanh(), rw.mean, lambda e: rw.amax(e), lambda e: (e.softmax(0) * e).sum(0)]


class RandomCell(rw.Cell):
    def __init__(self, seed, width, arity):
        super().__init__(h=width, c=width)
        torch.manual_seed(seed)
        self.seed, self.arity = seed, arity
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.joined, self.embed = nn.Linear(2 * width, width), nn.Embedding(KINDS, width)
        self.by_kind = nn.Parameter(torch.randn(KINDS, width, width) / width**0.5)
        self.vector = nn.Parameter(torch.randn(width))

    def forward(self, node, children):
        draw = random.Random(self.seed)
        values = [node.x, self.embed(node.kind), children.mark, children.x, children.c, children.h]

        def recent():
            return values[-1 - min(int(draw.expovariate(0.3)), len(values) - 1)]

        def reduced(value):
            reduce = draw.choice(REDUCTIONS)
            return reduce(value + children.mark) if value.ndim == 2 else value

        for k in range(draw.randint(4, 14)):
            a, b, chance = recent(), recent(), draw.random()
            if chance < 0.45:
                values.append(draw.choice(list(USES.values()))(a, b, node.x))
            elif chance < 0.8:
                values.append(draw.choice(list(MOVES.values()))(self, k, a, b, node))
            else:
                values.append(reduced(a))
        h, c, extra = (reduced(value) for value in (values[-1], values[-2], recent()))
        return {"h": (h + node.x).tanh(), "c": c.tanh(), "extra": extra + h}


def random_structures(seed, arity, direction):
    """Forests and DAGs with their nodes and edges in no order; graphs with cycles for a step."""
    draw, edges, sizes = random.Random(seed), [], []
    for _ in range(draw.randint(1, 4)):
        sizes.append(size := draw.randint(1, 9))
        names, is_tree, free, pairs = draw.sample(range(size), size), draw.random() < 0.5, [], []
        for node in range(size):
            candidates = range(size) if direction == "step" else free if is_tree else range(node)
            below = draw.sample(candidates, min(draw.randint(0, arity or 4), len(candidates)))
            free = [other for other in free if other not in below] + [node]
            pairs += [(names[child], names[node])[:: -1 if direction == "down" else 1] for child in below]
        edges.append(draw.sample(pairs, len(pairs)))
    return rw.Structures.from_edges(edges, sizes)


def check_random_cell(seed, device="cpu", widths=(1, 2, 7, 16, 33, 150), **options):
    draw = random.Random(seed)
    width, arity, direction = (
        draw.choice(widths),
        draw.choice([None, None, 1, 3]),
        draw.choice(["up", "up", "down", "step"]),
    )
    cell, structures = RandomCell(seed, width, arity).to(device), random_structures(seed, arity, direction)
    rw.testing.check_cell(cell, structures, direction, x=width, kind=range(KINDS), edges={"mark": width}, **options)
