"""The network of `rw.Parser`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward import cells, engine
from rootward.engine import Cell, Fields
from rootward.structures import Structures
from rootward.training.batches import Batch, nodes_of
from rootward.training.features import Features
from rootward.training.treebanks import spans

LAYERS = 2


class Phrase(Cell):
    """Joins two adjacent phrases, and scores the result.

    Socher, Lin, Ng and Manning (2011), with states for the two ends of a phrase, through which a score sees the words
    outside it. With l and r the left and the right part::

        z          = relu(W [h_l; h_r; end_l; start_r] + start_l + end_r)
        h, score   = tanh(U z), w . z
        start, end = start_l, end_r

    Shapes
    ------
    x : (input_size,), a word in its context
    returns h, start, end, z : (hidden_size,) each; score : ()
    """

    arity = 2

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size, start=hidden_size, end=hidden_size)
        self.from_word = nn.Linear(input_size, 3 * hidden_size)
        self.from_parts = nn.Linear(4 * hidden_size, hidden_size)
        self.to_state, self.to_score = nn.Linear(hidden_size, hidden_size), nn.Linear(hidden_size, 1)

    def leaf(self, node: Fields) -> dict[str, Tensor]:
        return self._phrase(*self.from_word(node.x).chunk(3))

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        inside = self.from_parts(torch.cat([children.h.flatten(), children.end[0], children.start[1]]))
        return self._phrase(inside, children.start[0], children.end[1])

    def _phrase(self, inside: Tensor, start: Tensor, end: Tensor) -> dict[str, Tensor]:
        z = torch.relu(inside + start + end)
        return {"h": torch.tanh(self.to_state(z)), "start": start, "end": end, "z": z, "score": self.to_score(z)[0]}


class Answers:
    """What a treebank teaches: its trees, each word's tag, and the chain of labels over each span (0 for none)."""

    def __init__(self, trees: Structures, tags: np.ndarray, chains: dict[tuple[int, int], int]) -> None:
        self.trees, self.tags, self.chains = Structures(trees.counts, trees.ends), tags, chains

    def chains_of(self, found: Structures, words: np.ndarray) -> np.ndarray:
        """For each node of trees that were found over the words of these numbers."""
        start, end = spans(found, found.arity == 0)
        asked = zip(words[start].tolist(), (words[end - 1] + 1).tolist(), strict=True)
        return np.array([self.chains.get(span, 0) for span in asked], np.int64)


class ParsingNetwork(nn.Module):
    """Reads each sentence both ways with LSTMs, merges its words with `Phrase`, and labels every node."""

    def __init__(self, features: Features, hidden_size: int, tags: int, chains: int, dropout: float) -> None:
        super().__init__()
        self.features, self.dropout = features, nn.Dropout(dropout)
        widths = [features.width] + [2 * hidden_size] * (LAYERS - 1)
        self.rightwards, self.leftwards = (nn.ModuleList(cells.LSTM(w, hidden_size) for w in widths) for _ in range(2))
        self.phrase = Phrase(2 * hidden_size, hidden_size)
        self.to_tag, self.to_chain = nn.Linear(2 * hidden_size, tags), nn.Linear(hidden_size, chains)

    def leaves(self, batch: Batch) -> Tensor:
        """A vector for each word in its context."""
        x = self.features(batch.nodes)
        for layer in zip(self.rightwards, self.leftwards, strict=True):
            ways: Any = zip(layer, ("up", "down"), strict=True)
            read = [engine.fold(cell, batch.structures, way, only=["h"], share=False, x=x).h for cell, way in ways]
            x = self.dropout(torch.cat(read, 1))
        return x

    def loss(self, batch: Batch, answers: Answers, chosen: np.ndarray) -> Tensor:
        """The margin loss and the cross-entropy of the labels, per word of the chosen sentences."""
        words, batch = nodes_of(batch.structures, chosen), batch[chosen]
        x = self.leaves(batch)
        margins, *found = engine.margin_loss(self.phrase, batch.structures, answers.trees[chosen], logistic=2, x=x)
        total = margins.sum() / 2 + _cross_entropy(self.to_tag(x), answers.tags[words])
        for trees, states in found:
            total = total + _cross_entropy(self.to_chain(states.z), answers.chains_of(trees, words)) / 2
        return total / len(words)

    def forward(self, batch: Batch, search: str, beam: int) -> tuple[Structures, Tensor, Tensor]:
        """Binary trees, the logits of each word's tag, and those of each node's chain of labels."""
        x = self.leaves(batch)
        trees, states = engine.merge(self.phrase, batch.structures, search, beam=beam, x=x)
        return trees, self.to_tag(x), self.to_chain(states.z)


def _cross_entropy(logits: Tensor, truth: np.ndarray) -> Tensor:
    return functional.cross_entropy(logits, torch.as_tensor(truth, device=logits.device), reduction="sum")
