"""Tell simulated subjects apart by the connectivity of their signals, with cGCN.

    python examples/connectivity.py

Wang, Li and Hu (2021), "Graph convolutional network for fMRI analysis based on connectivity neighborhood". The data is
synthetic. Regions form networks, and subjects differ only in how strongly each region follows its network: taken alone,
every signal is standard normal noise.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import rootward as rw
from rootward.cells.graph import EdgeConvolution, correlation_graph
from rootward.training.loop import Descent
from rootward.training.settings import Settings

SUBJECTS, NETWORKS, MEMBERS, FRAMES = 10, 6, 4, 30
REGIONS = NETWORKS * MEMBERS


def record(couplings, each):
    """`each` recordings of every subject, as (recordings, frames, regions), and whose they are."""
    subject = torch.arange(SUBJECTS).repeat(each)
    shared = torch.randn(len(subject), FRAMES, NETWORKS).repeat_interleave(MEMBERS, 2)
    coupling = couplings[subject, None]
    return coupling * shared + (1 - coupling**2).sqrt() * torch.randn_like(shared), subject


class Identifier(nn.Module):
    """An edge convolution of each frame, its mean over time, and a linear map of all the regions."""

    def __init__(self, graph, width=16):
        super().__init__()
        self.graph, self.layer = graph, EdgeConvolution(1, width)
        self.decide = nn.Sequential(nn.BatchNorm1d(REGIONS * width), nn.Linear(REGIONS * width, SUBJECTS))

    def forward(self, recordings):
        frames = self.graph[np.zeros(len(recordings) * FRAMES, int)]
        states = self.layer.over(frames, recordings.reshape(-1, 1))
        return self.decide(states.view(len(recordings), FRAMES, -1).mean(1))


def accuracy(graph, train, held, test, epochs, seed):
    network = Identifier(graph)

    def loss(recordings, subject):
        return functional.cross_entropy(network(recordings), subject)

    validate = torch.no_grad()(lambda: {"error": loss(*held).item()})
    settings, sizes = Settings(batch_size=50, epochs=epochs), np.ones(len(train[1]), int)
    Descent(network, lambda rows: loss(train[0][rows], train[1][rows]), sizes, validate, settings, seed).run()
    with torch.no_grad():
        return (network(test[0]).argmax(1) == test[1]).float().mean().item()


def nearest_correlations(train, test):
    """The classical fingerprint: the subject whose mean correlation matrix is nearest."""
    known, new = (torch.vmap(torch.corrcoef)(recordings.mT).flatten(1) for recordings, _ in (train, test))
    means = known.unflatten(0, (-1, SUBJECTS)).mean(0)
    return (torch.cdist(new, means).argmin(1) == test[1]).float().mean().item()


def main(seed=0, epochs=20, recordings=50):
    """Accuracy on new recordings, with the best-correlated neighbours, with random ones, and with no network."""
    torch.manual_seed(seed)
    couplings = 0.3 + 0.65 * torch.rand(SUBJECTS, REGIONS)
    train, held, test = (record(couplings, each) for each in (recordings, 10, recordings))
    correlated = correlation_graph(train[0].flatten(0, 1), MEMBERS - 1)
    shuffled = rw.Structures.from_edges([torch.randperm(REGIONS).numpy()[correlated.ends]])
    graphs = {"cGCN": correlated, "random neighbours": shuffled}
    figures = {name: accuracy(graph, train, held, test, epochs, seed) for name, graph in graphs.items()}
    return figures | {"nearest correlations": nearest_correlations(train, test)}


if __name__ == "__main__":
    print(main())
