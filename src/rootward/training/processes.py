"""Training on several processes. Each holds all the data and the same weights, and takes a share of every batch."""

from __future__ import annotations

import atexit
import heapq
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

Loss = Callable[[np.ndarray], Tensor]


@cache
def keep_to_quota() -> None:
    """Use no more threads than a container may keep busy. PyTorch counts the cores that it sees."""
    if torch.get_num_threads() > 1 and "OMP_NUM_THREADS" not in os.environ:
        from joblib import cpu_count

        torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))


class Processes:
    """One process on its own."""

    rank, count = 0, 1

    @staticmethod
    def join(device: str) -> Processes:
        """Those of `torch.distributed`, which is started here if `torchrun` launched this process."""
        if not distributed.is_available():
            return Processes()
        if not distributed.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ:
            on_gpu = str(device).startswith("cuda")
            if on_gpu:
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) if device == "cuda" else device)
            distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
            atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
        return _Group() if distributed.is_initialized() and distributed.get_world_size() > 1 else Processes()

    def everyones(self, value: Any) -> list[Any]:
        """What each process passed, by rank."""
        return [value]

    def first(self, value: Any) -> Any:
        """What rank 0 passed."""
        return value

    def stepper(self, module: nn.Module, loss: Loss, sizes: np.ndarray) -> Stepper:
        return Stepper(loss)


class Stepper:
    """Takes the gradient of the mean loss on a batch."""

    def __init__(self, loss: Loss) -> None:
        self.forward = loss

    def backward(self, loss: Tensor, stop: bool) -> tuple[float, bool]:
        """Returns the loss on the whole batch, and whether any process wants to stop."""
        loss.backward()
        return loss.item(), stop


class _Group(Processes):
    def __init__(self) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()

    def everyones(self, value: Any) -> list[Any]:
        values = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def first(self, value: Any) -> Any:
        distributed.broadcast_object_list(values := [value], 0)
        return values[0]

    def stepper(self, module: nn.Module, loss: Loss, sizes: np.ndarray) -> Stepper:
        return _SharedStepper(self, module, loss, sizes)


class _Replica(nn.Module):
    """What `DistributedDataParallel` wraps: a loss, and the weights whose gradients it is to average."""

    def __init__(self, weights: list[nn.Parameter], loss: Loss) -> None:
        super().__init__()
        self.weights, self.loss = nn.ParameterList(weights), lambda items: loss(items)
        # A batch of leaves may leave weights unused. Having looked for those, PyTorch warns unless it finds one.
        self.unused = nn.Parameter(weights[0].new_zeros(1))

    def forward(self, items: np.ndarray) -> Tensor:
        return self.loss(items)


class _SharedStepper(Stepper):
    def __init__(self, group: _Group, module: nn.Module, loss: Loss, sizes: np.ndarray) -> None:
        super().__init__(self._own_loss)
        self.group, self.sizes = group, sizes
        # NCCL cannot reduce sparse gradients, so the rows of large tables are exchanged here.
        tables = (layer.weight for layer in module.modules() if isinstance(layer, nn.Embedding) and layer.sparse)
        self.tables = [table for table in tables if table.requires_grad]
        dense = [w for w in module.parameters() if w.requires_grad and not any(w is table for table in self.tables)]
        self.replica = nn.parallel.DistributedDataParallel(_Replica(dense, loss), find_unused_parameters=True)

    def _own_loss(self, items: np.ndarray) -> Tensor:
        own = shards(items, self.sizes, self.group.count)[self.group.rank]
        # A process without a share still has to take part in the step.
        return self.replica(own if len(own) else items[:1]) * (len(own) * self.group.count / len(items))

    def backward(self, loss: Tensor, stop: bool) -> tuple[float, bool]:
        loss.backward()
        for table in self.tables:
            self._average_rows(table)
        distributed.all_reduce(totals := torch.stack([loss.detach(), loss.new_tensor(stop)]))
        total, stopping = totals.tolist()
        return total / self.group.count, stopping > 0

    def _average_rows(self, table: Tensor) -> None:
        rows, values = table.new_zeros(0, dtype=torch.int64), table.detach()[:0]
        if table.grad is not None:
            gradient = table.grad.coalesce() if table.grad.is_sparse else table.grad.to_sparse(1)
            rows, values = gradient.indices()[0], gradient.values() / self.group.count
        lengths = torch.cat(self._gathered(rows.new_tensor([len(rows)]), [1] * self.group.count)).tolist()
        rows, values = (torch.cat(self._gathered(part, lengths)) for part in (rows, values))
        table.grad = torch.sparse_coo_tensor(rows[None], values, table.shape, check_invariants=False)

    def _gathered(self, own: Tensor, lengths: list[int]) -> list[Tensor]:
        padded = torch.cat([own, own.new_zeros(max(*lengths, 1) - len(own), *own.shape[1:])])
        distributed.all_gather(parts := [torch.empty_like(padded) for _ in lengths], padded)
        return [part[:length] for part, length in zip(parts, lengths, strict=True)]


def shards(items: np.ndarray, sizes: np.ndarray, count: int) -> list[np.ndarray]:
    """Deal out the items, largest first, each to the shard that has the fewest nodes so far.

    >>> shards(np.arange(4), np.array([2, 9, 3, 4]), 2)
    [array([1]), array([0, 2, 3])]
    """
    loads, owners, own_sizes = [(0, shard) for shard in range(count)], np.empty(len(items), int), sizes[items]
    for place in np.argsort(-own_sizes, kind="stable").tolist():
        load, owners[place] = loads[0]
        heapq.heapreplace(loads, (load + int(own_sizes[place]), loads[0][1]))
    return [items[owners == shard] for shard in range(count)]
