"""Search and decoding as published code does them: one example at a time, in plain PyTorch."""

import torch
from torch import nn

import rootward as rw


class Grower(rw.Cell):
    arity = 1

    def __init__(self, width, kinds, slots=3):
        super().__init__(h=width)
        self.start, self.step = nn.Linear(width, width), nn.Linear(width, width)
        self.kind, self.slot = nn.Embedding(kinds, width), nn.Embedding(slots, width)
        self.to_logits = nn.Linear(width, kinds)

    def leaf(self, node):
        return self.finish(self.start(node.code))

    def forward(self, node, children):
        return self.finish(self.step(children.h[0]) + self.kind(children.kind[0]) + self.slot(children.position[0]))

    def finish(self, x):
        return {"h": (h := torch.tanh(x)), "logits": self.to_logits(h)}


class Merger:
    """A tree is an item's number or a pair of trees. Each is computed once."""

    def __init__(self, cell, x, bonus=lambda tree: 0):
        self.cell, self.bonus, self.blank = cell, bonus, rw.Fields("node", {"x": torch.zeros(x.shape[1])})
        self.made = {item: cell.leaf(rw.Fields("node", {"x": row})) for item, row in enumerate(x)}
        self.gains = {}

    def gain(self, tree):
        if tree not in self.gains:
            states = {name: torch.stack([self.made[part][name] for part in tree]) for name in self.cell.state_shapes}
            self.made[tree] = self.cell(self.blank, rw.Fields("children", states))
            self.gains[tree] = self.made[tree]["score"].item() + self.bonus(tree)
        return self.gains[tree]

    def beam(self, count, edges, width):
        """The set of the best forest's merges."""
        pairs = {(min(edge), max(edge)) for edge in edges if edge[0] != edge[1]}
        beam = [(0.0, frozenset(), pairs)]
        while beam[0][2]:
            options = {
                merges | {pair}: (total + self.gain(pair), pair, pairs)
                for total, merges, pairs in beam
                for pair in pairs
            }
            best = sorted(options.items(), key=lambda option: -option[1][0])[:width]
            beam = [(total, merges, _after(pair, pairs)) for merges, (total, pair, pairs) in best]
        return set(beam[0][1])

    def chart(self, count):
        best = {(item, item + 1): (0.0, item) for item in range(count)}
        for length in range(2, count + 1):
            for start in range(count - length + 1):
                splits = [(best[start, k], best[k, start + length]) for k in range(start + 1, start + length)]
                options = [(a + b + self.gain((left, right)), (left, right)) for (a, left), (b, right) in splits]
                best[start, start + length] = max(options, key=lambda option: option[0])
        return merges_in(best[0, count][1]) if count else set()


def _after(merged, pairs):
    others = {other for pair in pairs if pair[0] in merged or pair[1] in merged for other in pair} - set(merged)
    kept = {pair for pair in pairs if pair[0] not in merged and pair[1] not in merged}
    return kept | {tuple(sorted((merged, other), key=_first)) for other in others}


def _first(tree):
    while isinstance(tree, tuple):
        tree = tree[0]
    return tree


def merges_in(tree):
    return {tree} | merges_in(tree[0]) | merges_in(tree[1]) if isinstance(tree, tuple) else set()


def items_in(tree):
    return items_in(tree[0]) | items_in(tree[1]) if isinstance(tree, tuple) else frozenset([tree])


def merges_of(tree):
    """The merges of one result of `rw.merge`, in order."""
    made = {}
    for (left, node), (right, _) in tree.ends.reshape(-1, 2, 2).tolist():
        made[node] = made.get(left, left), made.get(right, right)
    return list(made.values())


def grow(cell, arities, code, max_nodes):
    """The kinds of one tree, parents first."""
    node, room = rw.Fields("node", {"code": code}), max_nodes - 1
    queue = [(cell.leaf(node), root := [])]
    for made, tree in queue:
        kind = next(kind for kind in made["logits"].argsort(descending=True).tolist() if arities[kind] <= room)
        room -= arities[kind]
        tree.append(kind)
        for position in range(arities[kind]):
            fed = {"h": made["h"][None], "kind": torch.tensor([kind]), "position": torch.tensor([position])}
            tree.append([])
            queue.append((cell(node, rw.Fields("children", fed)), tree[-1]))
    kinds, stack = [], [root]
    while stack:
        kind, *below = stack.pop()
        kinds.append(kind)
        stack += below[::-1]
    return kinds
