"""What a map reads at each node. Nothing here is trained, so distances between inputs keep their plain meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rootward.errors import DataError, StructureError
from rootward.models.linear_readout import as_acyclic
from rootward.models.subtrees import Piece, identities, pieces
from rootward.structures import Structures
from rootward.training.encoder import Encoder
from rootward.training.selection import as_names, select
from rootward.training.targets import Labels

WIDEST = 128  # inputs; more are projected at random, which nearly keeps their distances


class Nodes(NamedTuple):
    """Acyclic structures, each node's number among the distinct subtrees, and a function from nodes to their inputs."""

    structures: Structures
    identity: np.ndarray
    inputs: Callable[[np.ndarray], Tensor]

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.identity)))

    def pieces(self, budget: int, order: np.ndarray) -> Iterator[tuple[Piece, Tensor]]:
        return ((piece, self.inputs(piece.examples)) for piece in pieces(self.structures, self.identity, order, budget))

    def tops(self) -> np.ndarray:
        """The node that stands for each structure: its root, or the highest of several."""
        structures = self.structures
        if not structures.sizes.all():
            raise StructureError(f"structure {structures.sizes.argmin()} has no nodes, so it has no place on a map.")
        if len(structures.roots) == len(structures):
            return structures.roots
        return np.lexsort((structures.heights, structures.owner))[structures.node_offsets[1:] - 1]


@dataclass
class MapInputs:
    """Scaled numbers and a flag for each category or word, or an array's rows; centred, with a total variance of 1."""

    encoder: Encoder | None  # None for an array
    projection: np.ndarray
    centre: np.ndarray
    spread: float

    @property
    def width(self) -> int:
        return len(self.centre)

    @staticmethod
    def structures(data: Any) -> Structures:
        """An array's rows are structures of one node each."""
        if isinstance(data, Structures):
            return data
        if isinstance(data, list | tuple) and data and isinstance(data[0], Structures):
            return Structures.concatenate(data)
        try:
            rows = np.asarray(data, np.float64)
        except (TypeError, ValueError):
            rows = np.empty(0)
        if rows.ndim != 2 or not rows.shape[1] or not np.isfinite(rows).all():
            raise DataError("expected Structures, or a 2-dimensional array of finite numbers.")
        return Structures(np.tile([1, 0], (len(rows), 1)), [], nodes={"row": rows})

    @classmethod
    def fit(cls, data: Any, use: Any, ignore: Any, labels: Labels | None, random: Any) -> tuple[MapInputs, Nodes]:
        structures = cls.structures(data)
        if not structures.num_nodes:
            raise DataError("there is nothing to train on.")
        if _is_array(data):
            self = cls(None, np.empty(0), np.zeros(structures.nodes["row"].shape[1]), 1.0)
        else:
            selection = select(structures, as_names(use), as_names(ignore), labels)
            for level in "edges", "globals":
                selection.left_out.update(dict.fromkeys(selection.inputs[level], "not on nodes"))
                selection.inputs[level].clear()
            encoder = Encoder().learn(structures, selection)
            table = encoder.tables["nodes"]
            size = table.table_size + table.width + 1
            projection = np.eye(size) if size <= WIDEST else random.standard_normal((size, WIDEST), np.float32)
            self = cls(encoder, projection.astype(np.float32), np.zeros(projection.shape[1]), 1.0)
        nodes, raw = self._read(structures)
        sample = raw(random.permutation(np.unique(nodes.identity, return_index=True)[1])[:10_000])
        self.centre, self.spread = sample.mean(0), float(sample.var(0).sum() ** 0.5) or 1.0
        return self, nodes

    def transform(self, data: Any) -> Nodes:
        structures = self.structures(data)
        if _is_array(data) == bool(self.encoder) or not (
            self.encoder or structures.nodes["row"].shape[1] == self.width
        ):
            raise DataError(
                f"this map was fitted to {'Structures' if self.encoder else f'rows of {self.width} numbers'}."
            )
        return self._read(structures)[0]

    def _read(self, structures: Structures) -> tuple[Nodes, Callable[[np.ndarray], np.ndarray]]:
        if self.encoder:
            table = self._table(structures)
            rooted = as_acyclic(structures, "Leave those out, or map their root_at_centre(), which opens the rings.")
            structures = Structures(rooted.counts, rooted.ends, structures.nodes, None, structures.globals)
            # Rows are equal if one random combination of their numbers is.
            identity = identities(structures, table @ np.random.default_rng(0).random(table.shape[1]))
        else:
            table, identity = structures.nodes["row"], np.arange(len(structures))

        def raw(nodes: np.ndarray) -> np.ndarray:
            return table[nodes] @ self.projection if self.encoder else table[nodes]

        def scaled(nodes: np.ndarray) -> Tensor:
            return torch.from_numpy((raw(nodes) - self.centre) / self.spread).float()

        return Nodes(structures, identity, scaled), raw

    def _table(self, structures: Structures) -> sparse.csr_array:
        assert self.encoder
        encode = self.encoder.tables["nodes"]
        rows = encode(structures.nodes)
        values = np.append(np.ones(rows.codes.size), rows.bags.weights if rows.bags else [])
        # The spare column keeps the table from being empty where there is only the shape to go by.
        flags = sparse.csr_array((values, rows.entries()), (structures.num_nodes, encode.table_size + 1))
        return sparse.hstack([flags, sparse.csr_array(rows.numbers)], "csr")

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description = {"encoder": self.encoder and self.encoder.state(), "spread": self.spread}
        return description, {"projection": self.projection, "centre": self.centre}

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> MapInputs:
        encoder = description["encoder"] and Encoder().restore(description["encoder"])
        return cls(encoder, arrays["projection"], arrays["centre"], description["spread"])


def _is_array(data: Any) -> bool:
    return not isinstance(data[0] if isinstance(data, list | tuple) and data else data, Structures)
