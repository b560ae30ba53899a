"""The first layer of a network."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.structures.levels import jit
from rootward.training.batches import Rows
from rootward.training.columns import TableEncoder


class Features(nn.Module):
    """Maps encoded rows to vectors: the sum of their embeddings and of a linear map of their numbers.

    Shapes
    ------
    rows : Rows, from `Encoder.transform`
    returns : (rows, width)
    """

    def __init__(self, encoder: TableEncoder, width: int, dropout: float, sparse: bool, pretrained: bool) -> None:
        super().__init__()
        self.width, self.dropout, self.categories = width, dropout, len(encoder.categories)
        self.table = nn.Embedding(max(encoder.table_size, 1), width, sparse=sparse)
        self.from_numbers = nn.Linear(encoder.width, width, bias=False) if encoder.width else None
        self.only_categories = bool(self.categories) and not (encoder.width or encoder.has_bags)
        self.pretrained = pretrained
        # Rows start small, so that those of rare values say little until they have been trained.
        nn.init.normal_(self.table.weight, std=0.0 if pretrained else 0.1)
        with torch.no_grad():
            for _, vocabulary, _ in encoder.keyed:
                self.table.weight[vocabulary.unknown : vocabulary.end].normal_(std=0.5)
            self.table.weight[encoder.unknowns] = 0

    def forward(self, rows: Rows) -> Tensor:
        x = self.embedded(rows)
        if self.from_numbers:
            x = x.addmm(torch.as_tensor(rows.numbers, device=x.device), self.from_numbers.weight.T)
        return functional.dropout(x, self.dropout) if self.training and self.dropout else x

    def embedded(self, rows: Rows) -> Tensor:
        """The part that does not come from `rows.numbers`."""
        table, sparse = self.table.weight, self.table.sparse
        if (
            table.is_cpu
            and table.dtype == torch.float32
            and rows.bags
            and not (rows.pretrained or torch.is_grad_enabled())
        ):
            return torch.from_numpy(_sum_rows(table.detach().numpy(), rows.codes, *rows.bags))
        tensor = partial(torch.as_tensor, device=table.device)
        if self.categories:
            x = functional.embedding_bag(tensor(rows.codes), table, mode="sum", sparse=sparse)
        else:
            x = table.new_zeros(len(rows.codes), self.width)
        if rows.bags:
            offsets, ids, weights = map(tensor, rows.bags)
            x = x + functional.embedding_bag(
                ids, table, offsets, mode="sum", sparse=sparse, per_sample_weights=weights, include_last_offset=True
            )
        if rows.pretrained:
            places, matrix = rows.pretrained
            x = x + tensor(matrix[places])
        return x


@jit
def _sum_rows(
    table: np.ndarray, codes: np.ndarray, offsets: np.ndarray, ids: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Both of `embedded`'s bags in one call, which for a small structure is several times quicker than PyTorch."""
    sums = np.zeros((len(codes), table.shape[1]), np.float32)
    if (codes.size and not 0 <= codes.min() <= codes.max() < len(table)) or (
        len(ids) and not 0 <= ids.min() <= ids.max() < len(table)
    ):
        raise IndexError("these rows come from another encoder than the features do.")
    for row in range(len(codes)):
        for code in codes[row]:
            for column in range(table.shape[1]):
                sums[row, column] += table[code, column]
        for entry in range(offsets[row], offsets[row + 1]):
            for column in range(table.shape[1]):
                sums[row, column] += weights[entry] * table[ids[entry], column]
    return sums


class Lookup(nn.Module):
    """The same map for one node whose inputs are all categories, `node.code0` and on, for use inside a cell.

    There the engine looks up only the nodes that read `x`, fuses the dropout, and shares equal subtrees.
    """

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.table, self.dropout = features.table, nn.Dropout(features.dropout)
        self.names = tuple(f"code{column}" for column in range(features.categories))
        self.pretrained = features.pretrained

    def forward(self, node: Any) -> Tensor:
        first, *others = (self.table(getattr(node, name)) for name in self.names)
        return self.dropout(sum(others, first + node.vector if self.pretrained else first))

    def inputs(self, rows: Rows) -> dict[str, np.ndarray]:
        inputs = dict(zip(self.names, np.ascontiguousarray(rows.codes.T), strict=True))
        if rows.pretrained:
            places, matrix = rows.pretrained
            inputs["vector"] = matrix.take(places, 0)
        return inputs
