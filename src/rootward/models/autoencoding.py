"""The network of `rw.Autoencoder`.

It works on binary trees whose nodes are the user's *items* or *blanks*. A tree with any number of children becomes
one by linking each node to its first child and its next sibling, with a blank where there is none. In the greedy form,
the items are the leaves and the blanks are their merges.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward import engine
from rootward.engine import Cell, Fields
from rootward.engine.search.gold import parents
from rootward.engine.search.level import take
from rootward.models.latents import Latent
from rootward.structures import Structures, topology
from rootward.training.batches import Batch
from rootward.training.features import Features
from rootward.training.reconstruction import Reconstruction, Values
from rootward.training.treebanks import spans

BLANK = 0  # a kind; those of items follow
CODE_WEIGHT = 200.0  # of the mean squared error of a child's code, against the cross-entropy of its kind
SPREAD = 0.1  # of the inputs at first, so that tanh is nearly linear
GAIN = 4.0  # on what the outputs read, since states start small


class Join(Cell):
    """The encoder of the labelling RAAM (Sperduti 1994): h = tanh(x + W [h_left; h_right]).

    W starts as two rotations, under which a small tree's labels add up without hiding each other.
    """

    arity = 2

    def __init__(self, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.from_children = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        for half in self.from_children.weight.detach().chunk(2, 1):
            half.copy_(nn.init.orthogonal_(torch.empty_like(half)))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return torch.tanh(node.x + self.from_children(children.h.flatten()))


class Split(Cell):
    """The decoder, which starts as the inverse of `join`. For a node of kind k::

        u                 = h + e_k
        [h_left; h_right] = tanh(V u + P relu(Q u))

    Shapes
    ------
    code : (hidden_size,), the root's state
    returns h : (hidden_size,); logits : (kinds,)
    """

    arity = 1

    def __init__(self, join: Join, kinds: Tensor, blank_root: bool) -> None:
        """`kinds` has the vector that the encoder adds for each kind."""
        size = kinds.shape[1]
        super().__init__(h=size)
        self.kind, self.to_kind = nn.Embedding.from_pretrained(-kinds, freeze=False), nn.Linear(size, len(kinds))
        self.linear = nn.Linear(size, 2 * size, bias=False)
        self.correction = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 2 * size))
        self.root_bias: Tensor
        self.register_buffer("root_bias", torch.zeros(len(kinds)), persistent=False)
        with torch.no_grad():
            self.root_bias[BLANK] = 0.0 if blank_root else -1e4
            self.linear.weight.copy_(join.from_children.weight.T)
            self.to_kind.weight.copy_(GAIN * kinds)
            for weight in self.correction[2].parameters():
                weight.zero_()

    def leaf(self, node: Fields) -> dict[str, Tensor]:
        return {"h": node.code, "logits": self.to_kind(node.code) + self.root_bias}

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        left, right = self.parts(children.h[0] + self.kind(children.kind[0])).chunk(2)
        h = torch.where(children.position[0] == 0, left, right)
        return {"h": h, "logits": self.to_kind(h)}

    def parts(self, u: Tensor) -> Tensor:
        return torch.tanh(self.linear(u) + self.correction(u))


class Reconstructing(Cell):
    """`join`, with a score for `rw.merge`: how well `split` gives the two parts back, weighted by their items.

    Socher, Pennington, Huang, Ng and Manning (2011).
    """

    arity = 2

    def __init__(self, join: Join, split: Split) -> None:
        super().__init__(**join.state_shapes, items=1)
        self.join, self.split = join, split

    def leaf(self, node: Fields) -> dict[str, Tensor]:
        return {"h": (h := torch.tanh(node.x)), "items": h.new_ones(1), "score": h.new_zeros(())}

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        h, items = self.join(node, children), children.items.sum(0)
        errors = (self.split.parts(h + self.split.kind.weight[BLANK]).view_as(children.h) - children.h).square()
        return {"h": h, "items": items, "score": -(errors * children.items / items).sum()}


class Encoded(NamedTuple):
    trees: Structures  # binary; each inner node's two edges are neighbours
    roots: np.ndarray  # of each of the user's structures
    items: np.ndarray  # the node of each item
    blamed: np.ndarray  # for each node, the item that answers for its error
    states: Tensor


class AutoencodingNetwork(nn.Module):
    """`form` is "unfolding", "raam" or "greedy". The kinds, if there are any, are the features' rows from `first`."""

    def __init__(
        self, features: Features, first: int | None, columns: Reconstruction, latent: Latent, form: str, classes: int
    ) -> None:
        super().__init__()
        size = features.width
        self.features, self.columns, self.latent, self.form = features, columns, latent, form
        # Without kinds, this is all that tells an item from a blank.
        self.item = nn.Parameter(SPREAD * torch.randn(size)) if first is None else torch.zeros(())
        kinds = self.item.expand(columns.kinds, -1) if first is None else features.table.weight[first:][: columns.kinds]
        if features.from_numbers:
            nn.init.normal_(features.from_numbers.weight, std=SPREAD / features.from_numbers.in_features**0.5)
        self.join = Join(size)
        self.split = Split(self.join, functional.pad(kinds.detach(), (0, 0, 1, 0)), blank_root=form == "greedy")
        self.scorer = (Reconstructing(self.join, self.split),)  # in a tuple, so that no weight is saved twice
        self.arities = np.where((np.arange(1 + columns.kinds) == BLANK) == (form == "greedy"), 2, 0)
        if columns.size:
            self.from_kind = nn.Embedding(1 + columns.kinds, size)
            self.from_state, self.to_columns = nn.Linear(size, size), nn.Linear(size, columns.size)
        self.to_classes = nn.Linear(2 * size, classes) if classes else None

    def encode(self, batch: Batch) -> Encoded:
        x, structures = self.features(batch.nodes) + self.item, batch.structures
        if self.form == "greedy":
            trees, states = engine.merge(self.scorer[0], structures, x=x)
            is_item = trees.arity == 0
            return Encoded(trees, trees.roots, np.flatnonzero(is_item), spans(trees, is_item)[0], states.h)
        trees, blamed = _linked(structures)
        states = engine.fold(self.join, trees, share=False, x=functional.pad(x, (0, 0, 0, trees.num_nodes - len(x))))
        return Encoded(trees, structures.roots, np.arange(len(x)), blamed, states.h)

    def errors(self, encoded: Encoded, codes: Tensor, truth: Values, forgiven: float = 0.0) -> Tensor:
        """How badly each item is decoded, given the true kinds on the way to it.

        `forgiven` is the share of the decoder's own uncertainty about the kinds, their entropy, that is taken off.
        """
        trees, roots, items, blamed, states = encoded
        kinds, tops = np.full(trees.num_nodes, BLANK), self.latent.expand(codes)
        kinds[items] = truth.codes[:, 0] + 1
        kind, at_roots = (torch.tensor(array, device=codes.device) for array in (kinds, roots))
        starts = torch.zeros_like(states).index_copy(0, at_roots, tops)
        if self.form == "unfolding":
            decoded, logits = engine.fold(self.split, trees, "down", share=False, kind=kinds, code=starts).values()
            errors = functional.cross_entropy(logits, kind, reduction="none")
        else:  # each node is decoded from its parent's true code, and should match its own
            above = trees.parent[::2]
            parts = self.split.parts(take(states, above) + self.split.kind(take(kind, above)))
            decoded = starts.index_copy(
                0, torch.tensor(trees.child, device=codes.device), parts.view(-1, tops.shape[1])
            )
            wanted = states.detach()
            errors = functional.cross_entropy(logits := self.split.to_kind(decoded), kind, reduction="none")
            errors = errors + CODE_WEIGHT * (decoded - wanted).square().mean(1)
        if forgiven:
            errors = errors - forgiven * torch.special.entr(logits.softmax(1)).sum(1)
        errors = errors.new_zeros(len(items)).index_add(0, torch.tensor(blamed, device=codes.device), errors)
        if self.columns.size:
            errors = errors + self.columns.errors(self._outputs(take(decoded, items), kinds[items]), truth)
        return errors

    def classify(self, encoded: Encoded, structures: Structures) -> Tensor:
        """From the root's state and the mean of the items'."""
        assert self.to_classes
        mean = structures.pool(take(encoded.states, encoded.items), "mean")
        return self.to_classes(torch.cat([take(encoded.states, encoded.roots), mean], 1))

    def grow(
        self, codes: Tensor, max_nodes: int, temperature: float, generator: torch.Generator | None
    ) -> tuple[Structures, Values]:
        """Trees in the user's form, numbered parents first, and the columns of their nodes."""
        trees, states = engine.unfold(
            self.split,
            self.arities,
            max_nodes if self.form == "greedy" else 2 * max_nodes + 1,
            temperature=temperature,
            generator=generator,
            only=["h"],
            code=self.latent.expand(codes),
        )
        trees.nodes["row"] = np.arange(trees.num_nodes)
        trees = trees if self.form == "greedy" else _unlinked(trees)
        kinds, h = trees.nodes.pop("kind"), take(states.h, trees.nodes.pop("row"))
        values = self.columns.likeliest(kinds - 1, self._outputs(h, kinds) if self.columns.size else h[:, :0])
        values.codes[kinds == BLANK], values.numbers[kinds == BLANK] = 0, np.nan
        return trees, values

    def _outputs(self, h: Tensor, kinds: np.ndarray) -> Tensor:
        hidden = self.from_state(GAIN * h) + self.from_kind(torch.tensor(kinds, device=h.device))
        return self.to_columns(torch.relu(hidden))


def _linked(trees: Structures) -> tuple[Structures, np.ndarray]:
    """All trees as one binary forest, with the blanks last; and each node's own number, or a blank's parent's."""
    count, order = trees.num_nodes, trees.parent.argsort(kind="stable")
    child, parent = trees.child[order], trees.parent[order]
    is_first, links = np.diff(parent, prepend=-1) > 0, np.full((count, 2), -1)
    links[parent[is_first], 0], links[np.roll(child, 1)[~is_first], 1] = child[is_first], child[~is_first]
    ends = np.column_stack([links.reshape(-1), np.arange(count).repeat(2)])
    blanks = np.flatnonzero(ends[:, 0] < 0)
    ends[blanks, 0] = count + np.arange(len(blanks))
    return Structures([[count + len(blanks), len(ends)]], ends), np.append(np.arange(count), blanks // 2)


def _unlinked(binary: Structures) -> Structures:
    """The inverse, with all columns. Siblings of a root are dropped."""
    above, is_next = parents(binary), np.zeros(binary.num_nodes, bool)
    is_next[binary.child] = binary.position == 1
    parent = above[topology.tops(np.where(is_next, above, -1))]  # that of the first sibling
    child = np.flatnonzero((binary.nodes["kind"] != BLANK) & (parent >= 0))
    forest = Structures([[binary.num_nodes, len(child)]], np.column_stack([child, parent[child]]), binary.nodes)
    trees = forest.subtrees(binary.roots)
    trees.globals.update(binary.globals)
    return trees
