"""The recurrent multilayer perceptron."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class RecurrentMLP(Cell):
    """Layers of a perceptron on a chain, each of which feeds back to itself.

    Puskorius and Feldkamp (1994), "Neurocontrol of nonlinear dynamical systems with Kalman filter trained recurrent
    networks". With z_0 = x, and z'_l the layer's output at the item before, or zero::

        z_l = tanh(W_l z_(l-1) + U_l z'_l + b_l)
        h   = z_last

    With the same weights in `steps`, it is a `torch.nn.RNN` of that many layers.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,), and each layer below it as z1, z2, ...
    """

    arity = 1

    def __init__(self, input_size: int, hidden_size: int, layers: int = 2) -> None:
        super().__init__(**{f"z{layer}": hidden_size for layer in range(1, layers)}, h=hidden_size)
        self.steps = nn.ModuleList(
            nn.RNNCell(width, hidden_size) for width in [input_size] + [hidden_size] * (layers - 1)
        )

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        z, states = node.x, {}
        for name, step in zip(self.state_shapes, self.steps, strict=True):
            z = states[name] = step(z, getattr(children, name)[0])
        return states
