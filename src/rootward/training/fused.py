"""The default network for times and costs as one cell, for predictions.

Such models predict inside other programs, one plan at a time. There each call into PyTorch costs more than the
kernel does, so all that can be done for each node is done in the kernel.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward import engine
from rootward.cells.ordered import Ordered
from rootward.training.batches import Batch
from rootward.training.features import Features
from rootward.training.readouts import Additive
from rootward.training.shortcuts import PowerLaw

_FIRST = np.zeros(1, np.int64)


class Shares(engine.Cell):
    """`body` between the features' last step and the readout, with each node's `share` as a further output."""

    def __init__(self, body: Ordered, features: Features, readout: Additive, law: PowerLaw) -> None:
        super().__init__(**body.state_shapes)
        self.from_numbers: Any = features.from_numbers
        self.body, self.readout, self.law = body, readout, law

    def forward(self, node: Any, children: Any) -> dict[str, Tensor]:
        h = self.body(node.plus(x=node.embedded + self.from_numbers(node.numbers)), children)
        logs = self.readout.finish(h, None) + self.law.apply_to(node.numbers, self.law.by_kind[node.kind])
        return {"h": h, "share": self.readout.shares(logs)}

    def predict(self, batch: Batch, embedded: Tensor) -> Tensor:
        """What `Network.forward` gives, without a gradient. Every structure must have a node."""
        structures = batch.structures
        inputs: dict[str, Any] = {
            "embedded": embedded,
            "numbers": torch.from_numpy(batch.nodes.numbers),
            "kind": batch.kind,
        }
        shares = engine.fold(self, structures, only="share", share=False, **inputs)["share"].numpy()
        starts = _FIRST if len(structures) == 1 else structures.node_offsets[:-1]
        return torch.from_numpy(np.log(np.add.reduceat(shares, starts)))
