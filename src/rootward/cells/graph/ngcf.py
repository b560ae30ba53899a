"""Neural graph collaborative filtering."""

from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.degrees import Diffusion, weighted_sum
from rootward.engine import Fields


class NGCF(Diffusion):
    """A convolution whose messages also hold the product of the two ends' vectors.

    Wang, He, Wang, Feng and Chua (2019), "Neural graph collaborative filtering". With d a node's degree::

        s = sum_k x_k / sqrt(d d_k)
        h = leaky_relu(W (x + s) + U (x * s))

    Shapes
    ------
    x : (input_size,)
    loop, weight_k : from `degree_weights`, which `over` calls
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(hidden_size)
        self.from_sum, self.from_product = (nn.Linear(input_size, hidden_size, bias=False) for _ in range(2))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        total = weighted_sum(node.x, children.x, node, children)
        return functional.leaky_relu(self.from_sum(node.x + total) + self.from_product(node.x * total), 0.2)
