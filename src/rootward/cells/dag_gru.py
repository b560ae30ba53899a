"""The GRU with attention for DAGs."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class DagGRU(Cell):
    """A GRU whose previous state is a weighted mean of the nodes that feed this one.

    Thost and Chen (2021), "Directed acyclic graph neural networks": DAGNN; Li et al. (2022) use the same parts in
    DeepGate. For children k with the states h_k, on edges with the inputs e_k::

        m_k = h_k * (1 + e_k)
        a_k = softmax_k(w . m_k)
        h   = GRU(x, sum_k a_k m_k)

    The paper's score has a term for the node too, which the softmax cancels. Its edges change only the score; here
    they change the message, so that one can invert a signal. `rw.models.Sweeps` repeats the cell in both directions.

    Shapes
    ------
    x : (input_size,)
    e_k : (hidden_size,) for each child, read as `children.edge` if `edge_inputs` is set
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, edge_inputs: bool = False) -> None:
        super().__init__(h=hidden_size)
        self.edge_inputs = edge_inputs
        self.step = nn.GRUCell(input_size, hidden_size)
        self.score = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        messages = children.h * (1 + children.edge) if self.edge_inputs else children.h
        return self.step(node.x, (self.score(messages).softmax(0) * messages).sum(0))
