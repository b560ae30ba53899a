"""The first layer of a network."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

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
        self.only_categories = bool(self.categories) and not (encoder.width or encoder.has_bags or pretrained)
        # Rows start small, so that those of rare values say little until they have been trained.
        nn.init.normal_(self.table.weight, std=0.0 if pretrained else 0.1)
        with torch.no_grad():
            for _, vocabulary, _ in encoder.keyed:
                self.table.weight[vocabulary.unknown : vocabulary.end].normal_(std=0.5)
            self.table.weight[encoder.unknowns] = 0

    def forward(self, rows: Rows) -> Tensor:
        table, sparse = self.table.weight, self.table.sparse

        def tensor(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=table.device)

        if self.categories:
            x = functional.embedding_bag(tensor(rows.codes), table, mode="sum", sparse=sparse)
        else:
            x = table.new_zeros(len(rows.codes), self.width)
        if self.from_numbers:
            x = x.addmm(tensor(rows.numbers), self.from_numbers.weight.T)
        if rows.bags:
            offsets, ids, weights = map(tensor, rows.bags)
            x = x + functional.embedding_bag(
                ids, table, offsets, mode="sum", sparse=sparse, per_sample_weights=weights, include_last_offset=True
            )
        if rows.pretrained:
            places, matrix = rows.pretrained
            x = x + tensor(matrix[places])
        return functional.dropout(x, self.dropout) if self.training and self.dropout else x


class Lookup(nn.Module):
    """The same map for one node whose inputs are all categories, `node.code0` and on, for use inside a cell.

    There the engine looks up only the nodes that read `x`, fuses the dropout, and shares equal subtrees.
    """

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.table, self.dropout = features.table, nn.Dropout(features.dropout)
        self.names = tuple(f"code{column}" for column in range(features.categories))

    def forward(self, node: Any) -> Tensor:
        first, *others = (self.table(getattr(node, name)) for name in self.names)
        return self.dropout(sum(others, first))

    def inputs(self, rows: Rows) -> dict[str, np.ndarray]:
        return dict(zip(self.names, np.ascontiguousarray(rows.codes.T), strict=True))
