"""A whole training job on SST in level-batched PyTorch: the model and settings that `rootward train` picks there.

python benchmarks/job_torch_levels.py DATA EPOCHS OUTPUT
"""

import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from peer_torch_levels import TorchLevels
from torch.optim.adagrad import adagrad
from workloads import make_weights, sst


def main(data, epochs, output):
    words = {}
    train, valid = (sst(data, split, words) for split in ("train", "dev"))
    weights = make_weights("nary", len(words), 300, 160)
    weights["embedding"] *= 0.05
    model = TorchLevels(weights, "nary", Namespace(device="cpu", variant="deferred"))
    model.dropout, nodes = (0.5, 0.3), sum(len(tree.token) for tree in valid)
    train, valid = ([model.prepare(tree) for tree in trees] for trees in (train, valid))

    # The function behind torch.optim.Adagrad: it starts a second sooner, and can fuse the dense updates.
    table = model.p["embedding"]
    groups = [[table], [weight for weight in model.p.values() if weight is not table]]
    slots = [([torch.zeros_like(weight) for weight in group], [torch.zeros(()) for _ in group]) for group in groups]
    options = {"lr": 0.05, "weight_decay": 0, "lr_decay": 0, "eps": 1e-10, "maximize": False}
    random, best = np.random.default_rng(0), np.inf
    for epoch in range(epochs):
        order = random.permutation(len(train))
        for start in range(0, len(order), 25):
            model.step([train[index] for index in order[start : start + 25]], True)
            with torch.no_grad():
                for group, slot, is_sparse in zip(groups, slots, (True, False), strict=True):
                    gradients = [weight.grad for weight in group]
                    adagrad(group, gradients, *slot, fused=not is_sparse, has_sparse_grad=is_sparse, **options)
        loss = sum(model.step(valid[start : start + 256], False) for start in range(0, len(valid), 256)) / nodes
        print(f"epoch {epoch + 1}: validation loss {loss:.4f}")
        if loss < best:
            best = loss
            torch.save((words, model.p), output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
