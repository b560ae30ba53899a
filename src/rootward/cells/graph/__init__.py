"""Published cells for graphs with cycles. Each runs under `rw.iterate`, and as a whole layer through `over`."""

from rootward.cells.graph.attention import GAT
from rootward.cells.graph.base import GraphCell
from rootward.cells.graph.chebyshev import Chebyshev
from rootward.cells.graph.degrees import Diffusion, degree_weights
from rootward.cells.graph.directed import DMPNN
from rootward.cells.graph.disentangled import DisenGCN
from rootward.cells.graph.edge_convolution import EdgeConvolution, correlation_graph
from rootward.cells.graph.gated import GGNN
from rootward.cells.graph.gcn import GCN
from rootward.cells.graph.gin import GIN
from rootward.cells.graph.ngcf import NGCF
from rootward.cells.graph.recurrent import GatedGraphRNN, GraphGRU
from rootward.cells.graph.residual import Residual
from rootward.cells.graph.rooted import UGRNN
from rootward.cells.graph.sage import GraphSAGE, PinSage
from rootward.cells.graph.scarselli import Scarselli

__all__ = [
    "DMPNN",
    "GAT",
    "GCN",
    "GGNN",
    "GIN",
    "NGCF",
    "UGRNN",
    "Chebyshev",
    "Diffusion",
    "DisenGCN",
    "EdgeConvolution",
    "GatedGraphRNN",
    "GraphCell",
    "GraphGRU",
    "GraphSAGE",
    "PinSage",
    "Residual",
    "Scarselli",
    "correlation_graph",
    "degree_weights",
]
