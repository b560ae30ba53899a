"""A hierarchy for loose boxes: symmetries are found by geometry, and the order of merging is learned."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import rootward as rw
from examples.shapes import boxes as geometry
from examples.shapes.boxes import ADJACENCY, ARITIES, BOX, REFLECTION, ROTATION, TRANSLATION, Part, expand, unit

TOLERANCE = 0.02  # between the corners of boxes that count as one
SIZE = 64


class Piece(NamedTuple):
    """A box, under the symmetry that copies it, if there is one."""

    box: Part
    symmetry: Part | None = None

    def whole(self) -> Part:
        return self.symmetry._replace(children=(self.box,)) if self.symmetry else self.box


def pieces_of(part: Part, symmetry: Part | None = None) -> Iterator[Piece]:
    """Those of a known hierarchy, from left to right."""
    if part.kind == BOX:
        yield Piece(part, symmetry)
    for child in part.children:
        yield from pieces_of(child, symmetry if part.kind == ADJACENCY else part)


def coincide(some: np.ndarray, others: np.ndarray) -> bool:
    """Whether two sets of boxes have the same corners."""
    apart = geometry.cdist(*(geometry.corners(side).reshape(-1, 3) for side in (some, others)))
    return len(some) == len(others) and max(apart.min(0).max(), apart.min(1).max()) < TOLERANCE


def find_pieces(boxes: np.ndarray) -> list[Piece]:
    """Take out a turned or shifted group of equal boxes, or else a mirrored pair, until only lone boxes are left."""
    boxes, pieces = boxes[boxes[:, 2].argsort()], []
    while len(boxes):
        alike = np.flatnonzero(abs(np.sort(boxes[:, 3:6]) - np.sort(boxes[0, 3:6])).max(1) < TOLERANCE / 4)
        # Mirrors that face along z come first: a shape's own mirror does, in the data of GRASS.
        partners = sorted(alike[1:], key=lambda other: -unit(boxes[other, :3] - boxes[0, :3])[2])
        groups = [alike] * (len(alike) > 2) + [[0, other] for other in partners]
        options = ((group, piece) for group in groups for piece in _candidates(boxes[group]))
        fitting = (option for option in options if coincide(expand(option[1].whole()), boxes[option[0]]))
        group, piece = next(fitting, ([0], Piece(Part(BOX, boxes[0]))))
        pieces.append(piece)
        boxes = np.delete(boxes, group, 0)
    return pieces


def _candidates(group: np.ndarray) -> Iterator[Piece]:
    def piece(first: int, kind: int, *values: float) -> Piece:
        return Piece(Part(BOX, group[first]), Part(kind, np.pad(values, (0, 12 - len(values)))))

    centres, middle = group[:, :3], group[:, :3].mean(0)
    along, _, across = np.linalg.svd(centres - middle)[2]
    if len(group) == 2:
        yield piece(0, REFLECTION, *unit(centres[1] - centres[0]), *middle)
    else:
        yield piece(0, ROTATION, *across * np.copysign(1, across[1]), *middle, 1 / len(group))
    first, *_, last = (centres @ along * np.copysign(1, along.sum())).argsort()
    yield piece(first, TRANSLATION, *(centres[last] - centres[first]) / (len(group) - 1), *centres[last])


class Grouping(rw.Cell):
    """Scores the merge of two groups of pieces, in either order. The group with the higher `rank` goes on the left."""

    arity = 2

    def __init__(self) -> None:
        super().__init__(h=SIZE)
        self.from_piece = nn.Sequential(nn.Linear(9 + len(ARITIES), SIZE), nn.ReLU(), nn.Linear(SIZE, SIZE))
        self.from_parts = nn.Sequential(nn.Linear(2 * SIZE, 2 * SIZE), nn.ReLU(), nn.Linear(2 * SIZE, SIZE))
        self.to_outputs = nn.Linear(SIZE, 2)

    def leaf(self, node):
        return self._group(self.from_piece(node.x))

    def forward(self, node, children):
        return self._group(self.from_parts(torch.cat([children.h.amax(0), children.h.amin(0)])))

    def _group(self, x):
        score, rank = self.to_outputs(x)
        return {"h": torch.tanh(x), "score": score, "rank": rank}

    def loss(self, loose: rw.Structures, known: rw.Structures) -> Tensor:
        """`loose` has the pieces of the hierarchies `known`, from left to right."""
        margins, (trees, states), _ = rw.margin_loss(self, loose, known, logistic=1, x=loose.nodes["x"])
        left, right = states.rank[trees.child.copy()].view(-1, 2).T
        return (margins.sum() + functional.softplus(right - left).sum()) / len(loose)

    @torch.no_grad()
    def assemble(self, shapes: list[list[Piece]]) -> list[Part]:
        """A hierarchy over each list of pieces."""
        loose = as_graphs(shapes)
        trees, states = rw.merge(self, loose, x=loose.nodes["x"])
        assembled = []
        for pieces, tree, ranks in zip(shapes, trees, states.rank.split(trees.sizes.tolist()), strict=True):
            parts = [piece.whole() for piece in pieces]
            for pair in tree.ends[:, 0].reshape(-1, 2):
                parts.append(_joined(*(parts[node] for node in sorted(pair, key=lambda node: -ranks[node]))))
            assembled.append(parts[-1])
        return assembled


def _joined(left: Part, right: Part) -> Part:
    """Two parts that one symmetry copies go under it together."""
    both = Part(ADJACENCY, np.zeros(12), (left, right))
    if left.kind == right.kind >= REFLECTION:
        shared = left._replace(children=(both._replace(children=left.children + right.children),))
        return shared if coincide(expand(shared), expand(both)) else both
    return both


def as_graphs(shapes: list[list[Piece]]) -> rw.Structures:
    """Any two pieces of a shape may merge."""
    pieces = [piece for shape in shapes for piece in shape]
    boxes, kinds = np.array([piece.box.values for piece in pieces]), [piece.whole().kind for piece in pieces]
    x = np.hstack([5 * geometry.bounds(boxes), 3 * np.sqrt(abs(boxes[:, 3:6])), np.eye(len(ARITIES))[kinds]])
    pairs = [list(combinations(range(len(shape)), 2)) for shape in shapes]
    return rw.Structures.from_edges(pairs, list(map(len, shapes)), nodes={"x": torch.tensor(x, dtype=torch.float32)})
