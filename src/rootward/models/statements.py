"""A program as a sequence of statement trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.cells import GRU, StatementEncoder
from rootward.engine import fold
from rootward.models.passes import Passes
from rootward.structures import Structures, topology


class StatementSequence(Passes):
    """Cuts a syntax tree at its statements, encodes each small tree, and reads them in order with two GRUs.

    Zhang, Wang, Zhang, Sun, Wang and Liu (2019), "A novel neural source code representation based on abstract syntax
    tree": ASTNN. With h the states of `StatementEncoder`::

        e_t = the maximum of h over the nodes of statement t
        g_t = [GRU forwards over e_1 ... e_t;  GRU backwards over e_T ... e_t]

    Each node gets the g of its statement, and the paper's vector for a program is their maximum.

    Parameters
    ----------
    statements : integers
        The values of the input `kind` at which a statement starts.

    Shapes
    ------
    x : (nodes, input_size)
    kind : (nodes,) integers
    returns : (nodes, 2 * hidden_size)
    """

    def __init__(self, input_size: int, hidden_size: int, statements: Sequence[int]) -> None:
        super().__init__()
        self.statements, self.output_size = list(statements), 2 * hidden_size
        self.encoder = StatementEncoder(input_size, hidden_size)
        self.forwards, self.backwards = GRU(hidden_size, hidden_size), GRU(hidden_size, hidden_size)

    def run(self, structures: Structures, x: Tensor, **options: Any) -> Tensor:
        backend = options.get("backend", "auto")
        pieces = structures.cut(np.isin(options["kind"], self.statements))
        encoded = pieces.pool(fold(self.encoder, pieces, x=x, backend=backend).h, "max", by="piece")
        lengths = np.bincount(pieces.owner[pieces.roots], minlength=len(pieces))
        chains = Structures.from_lengths(lengths)
        forwards = fold(self.forwards, chains, x=encoded, backend=backend).h
        backwards = fold(self.backwards, chains, "down", x=encoded, backend=backend).h
        statement = topology.offsets(lengths)[pieces.owner] + pieces.nodes["piece"]
        return torch.cat([forwards, backwards], 1).index_select(0, torch.as_tensor(statement, device=x.device))
