"""Labels that form an ontology: complete a gene's annotations, so that no term ever scores above its parent.

    python examples/ontology.py ONTOLOGY.obo ANNOTATIONS

After DeepGOA (Zhou, Wang, Zhang, Guo and Yu 2019). A line of ANNOTATIONS is a gene, a tab, and its terms joined by
semicolons. The paper encodes a gene's protein; here the encoder reads the terms that are known.
"""

import sys

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

import rootward as rw
from rootward.training.loop import Descent
from rootward.training.settings import Settings


class Inherit(rw.Cell):
    """A term's vector: its own, plus a map of its parents'."""

    def __init__(self, terms, width):
        super().__init__(h=width)
        self.own, self.from_parents = nn.Embedding(terms, width), nn.Linear(width, width, bias=False)
        nn.init.normal_(self.own.weight, std=0.1)

    def forward(self, node, parents):
        return self.own(node.term) + self.from_parents(rw.mean(parents.h))


class Highest(rw.Cell):
    """The highest value at a term or below it."""

    def __init__(self, width):
        super().__init__(h=width)

    def leaf(self, node):
        return node.x

    def forward(self, node, children):
        return torch.maximum(node.x, children.h.amax(0))


class Scorer(nn.Module):
    """From each gene's known terms to a logit for every term."""

    def __init__(self, ontology, width=64):
        super().__init__()
        self.ontology, terms = ontology, ontology.num_nodes
        self.encode = nn.Sequential(nn.Linear(terms, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.inherit, self.highest = Inherit(terms, width), Highest(1)

    def forward(self, known):
        terms = rw.fold(self.inherit, self.ontology, "down", term=np.arange(self.ontology.num_nodes)).h
        scores, copies = self.encode(known.float()) @ terms.T - 3, self.ontology[np.zeros(len(known), int)]
        return rw.fold(self.highest, copies, x=scores.view(-1, 1)).h.view_as(scores)


def hide(genes, below, inner):
    """For each gene, one of its `inner` terms, and what is left without that term and its descendants."""
    hidden = torch.multinomial((genes & inner).float(), 1)[:, 0]
    return hidden, genes & ~below[hidden]


def recovery(scores, hidden, genes):
    """The hidden term's rank among those that the gene lacks. Ties count against it."""
    rank = 1 + ((scores >= scores.gather(1, hidden[:, None])) & ~genes).sum(1)
    return {"first": (rank == 1).float().mean().item(), "reciprocal rank": (1 / rank).mean().item()}


def main(ontology_file, annotation_file, seed=0, epochs=10):
    torch.manual_seed(seed)
    ontology = rw.read(ontology_file, relations=["is_a", "part_of"])
    count = ontology.num_nodes
    below = rw.fold(Highest(count), ontology, x=torch.eye(count), backend="eager").h > 0  # [term, its descendant]
    listed = pd.read_csv(annotation_file, sep="\t", header=None)[1].str.get_dummies(";")
    listed = torch.tensor(listed.reindex(columns=ontology.nodes["id"], fill_value=0).to_numpy(np.float32))
    genes, inner = listed @ below.float().T > 0, below.sum(0) > 1  # closed under ancestors; the terms that have any
    genes = genes[(genes & inner).any(1)]
    test, held, train = genes[torch.randperm(len(genes))].tensor_split([len(genes) // 10, len(genes) // 5])
    network, (held_term, held_known), (term, known) = (
        Scorer(ontology),
        hide(held, below, inner),
        hide(test, below, inner),
    )

    def loss(rows):
        given = hide(train[rows], below, inner)[1]
        return functional.binary_cross_entropy_with_logits(network(given), train[rows].float(), (~given).float())

    @torch.no_grad()
    def validate():
        return {"error": 1 - recovery(network(held_known), held_term, held)["reciprocal rank"]}

    settings = Settings(batch_size=128, learning_rate=0.01, epochs=epochs)
    Descent(network, loss, np.ones(len(train), int), validate, settings, seed).run()
    with torch.no_grad():
        scores, frequency = network(known), train.float().mean(0).expand(len(test), -1)
    rivals = {"network": scores, "frequency": frequency}
    figures = {f"{name}: {key}": value for name in rivals for key, value in recovery(rivals[name], term, test).items()}
    return figures | {
        "above a parent": int((scores[:, ontology.child.copy()] > scores[:, ontology.parent.copy()]).sum())
    }


if __name__ == "__main__":
    print(main(*sys.argv[1:3]))
