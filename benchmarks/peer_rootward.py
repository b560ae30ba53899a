"""Rootward, through its public API alone. `shared` computes equal subtrees once, as is the default; `plain` does not.

The cell also returns its node's loss, so the readout runs in the same kernel, and a training step is one call.
"""

from contextlib import ExitStack

import torch
from torch import nn
from torch.nn import functional
from workloads import main

import rootward as rw


class Tokens(nn.Embedding):
    def forward(self, node):
        return super().forward(node.token)


class Scored(rw.Cell):
    """`cell`, with a linear classifier on its `h`."""

    def __init__(self, cell, head):
        super().__init__(**cell.state_shapes)
        self.arity, self.cell, self.head = cell.arity, cell, head

    def forward(self, node, children):
        states = self.cell.leaf(node) if self.cell.leaf and children.count == 0 else self.cell(node, children)
        return states | {"loss": functional.cross_entropy(self.head(states["h"]), node.label)}


class Rootward:
    def __init__(self, weights, cell, args):
        (vocabulary, width), (hidden, classes) = weights["embedding"].shape, weights["W_out"].shape
        # A sparse gradient pays only when most of the table is untouched.
        tokens, head = Tokens(vocabulary, width, sparse=vocabulary > 1000), nn.Linear(hidden, classes)
        if cell == "nary":
            inner = rw.cells.NaryLSTM(width, hidden, inner_inputs=False)
            self.p = {"U": inner.from_children.weight, "b_branch": inner.from_children.bias}
        else:
            inner = rw.cells.ChildSumLSTM(width, hidden)
            self.p = {"U": inner.from_sum.weight, "U_f": inner.from_child.weight}
        self.p |= {"W": inner.from_input.weight, "b": inner.from_input.bias, "embedding": tokens.weight}
        self.p |= {"W_out": head.weight, "b_out": head.bias}
        for name, array in weights.items():
            self.p[name].data.copy_(torch.from_numpy(array if name == "embedding" else array.T))
        self.cell = Scored(rw.cells.Fed(inner, tokens), head).to(args.device)
        self.share, self.at = args.variant == "shared", "root"
        self.serving = None

    def prepare(self, tree):
        if (tree.label[:-1] >= 0).any():
            self.at = None
        edges = [(kid, node) for node, kids in enumerate(tree.children) for kid in kids]
        return rw.Structures.from_edges([edges], [len(tree.token)], nodes={"token": tree.token, "label": tree.label})

    def step(self, items, train):
        self.switch(train)
        batch = rw.Structures.concatenate(items)
        inputs = {"token": batch.nodes["token"], "label": batch.nodes["label"]}
        inputs |= {"at": self.at, "only": ["loss"], "share": self.share, "backward": "loss" if train else None}
        return rw.fold(self.cell, batch, backend="compiled", **inputs)["loss"].sum().item()

    def switch(self, train):
        """Inference runs inside one `rw.frozen` block, as a server's would."""
        if train:
            self.serving = self.serving and self.serving.close()
            for weight in self.p.values():
                weight.grad = None
        elif not self.serving:
            self.serving = ExitStack()
            self.serving.enter_context(torch.inference_mode())
            self.serving.enter_context(rw.frozen(self.cell))

    def __del__(self):
        self.switch(train=True)

    def gradient(self, name):
        return self.p[name].grad.to_dense().cpu().numpy()


if __name__ == "__main__":
    main(Rootward, ("plain", "shared"))
