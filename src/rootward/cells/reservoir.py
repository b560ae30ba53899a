"""The echo state network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields, mean
from rootward.errors import CellError

SLOTS = 64


class Reservoir(Cell):
    """Random weights that are never trained, scaled so that the cell is a contraction.

    Jaeger (2001) on sequences; Gallicchio and Micheli (2013), "Tree echo state networks", under `fold`, and (2010),
    "Graph echo state networks", under `fixed_point`. For children k with the states h_k, on edges with the inputs e_k::

        s = sum_k p_k * tanh(1 + e_k) * h_k / max(degree, count)
        h = (1 - leak) * mean_k h_k + leak * tanh(input_scale * (W x + b) + contraction * U s)

    U is orthogonal, so h moves by less than the child that moved most, however many children there are.

    Parameters
    ----------
    input_size : int or None
        With None, `x` is already `W x + b`, which saves a product in each step of a fixed point.
    degree : float
        The data's usual number of children. Up to it, the cell can count them; beyond it, it takes their mean.
    ring : bool
        U hands each unit's state to the next (Rodan and Tiňo, 2011), which needs no product. Otherwise it is dense.
    ordered : bool
        Give each slot random signs p_k, so that the children's order shows. Slots from the 64th on share theirs.
    edge_inputs : bool
        Read e_k as `children.edge`.

    Shapes
    ------
    x : (input_size,)
    e_k : (hidden_size,) for each child
    returns h : (hidden_size,)
    """

    input_scale: Tensor
    degree: Tensor
    signs: Tensor

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int,
        *,
        contraction: float = 0.99,
        input_scale: float = 1.0,
        leak: float = 1.0,
        degree: float = 1.0,
        ring: bool = True,
        ordered: bool = False,
        edge_inputs: bool = False,
    ) -> None:
        super().__init__(h=hidden_size)
        if not (0 <= contraction < 1 and 0 < leak <= 1 and degree >= 1):
            raise CellError(
                "a Reservoir needs 0 <= contraction < 1, 0 < leak <= 1 and degree >= 1, "
                f"but they are {contraction}, {leak} and {degree}."
            )
        self.contraction, self.leak, self.ordered, self.edge_inputs = contraction, leak, ordered, edge_inputs
        self.from_input = nn.Identity() if input_size is None else random_layer(input_size, hidden_size)
        self.from_children = None if ring else nn.Linear(hidden_size, hidden_size, bias=False).requires_grad_(False)
        if self.from_children:
            nn.init.orthogonal_(self.from_children.weight)
        # Tensors, so that a search can change them without a new kernel.
        self.register_buffer("input_scale", torch.tensor([float(input_scale)]))
        self.register_buffer("degree", torch.tensor([float(degree)]))
        self.register_buffer("signs", torch.randn(SLOTS * ordered, hidden_size).sign())

    def forward(self, node: Fields, children: Fields) -> Tensor:
        messages = children.h * torch.tanh(1 + children.edge) if self.edge_inputs else children.h
        if self.ordered:
            messages = messages * self.signs[children.position.clamp(max=SLOTS - 1)]
        total = messages.sum(0)
        echo = self.from_children(total) if self.from_children else total.roll(1)
        gain = self.contraction / torch.maximum(self.degree, children.count * 1.0)
        h = torch.tanh(self.input_scale * self.from_input(node.x) + gain * echo)
        return h if self.leak == 1 else (1 - self.leak) * mean(children.h) + self.leak * h


def random_layer(input_size: int, output_size: int) -> nn.Linear:
    """A fixed linear map that keeps numbers of about 1 at about 1."""
    layer = nn.Linear(input_size, output_size).requires_grad_(False)
    nn.init.normal_(layer.weight, std=input_size**-0.5)
    nn.init.normal_(layer.bias, std=0.3)
    return layer
