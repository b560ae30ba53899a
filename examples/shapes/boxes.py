"""Shapes as hierarchies of oriented boxes.

A box is 12 numbers: its centre, its three lengths, and the directions of the first two. A symmetry is a direction, a
point and a fraction: the normal and a point of a mirror; the axis, a point on it, and the share of a turn between
copies; or the step between copies and the centre of the last. Hierarchies are shallow, so these functions recurse.
"""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import rootward as rw

BOX, ADJACENCY, REFLECTION, ROTATION, TRANSLATION = range(5)
ARITIES = [0, 2, 1, 1, 1]
MOST_COPIES = 8
SIGNS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


class Part(NamedTuple):
    kind: int
    values: np.ndarray  # 12 numbers: a box, or a symmetry and then zeros
    children: tuple["Part", ...] = ()


def as_trees(shapes: list[Part]) -> rw.Structures:
    columns = {"kind": lambda part: part.kind, "values": lambda part: part.values}
    return rw.Structures.from_nested(shapes, lambda part: part.children, columns)


def as_parts(trees: rw.Structures) -> list[Part]:
    """The inverse, for trees that are numbered parents first."""
    stack: list[Part] = []
    for kind, values in zip(trees.nodes["kind"][::-1], trees.nodes["values"][::-1], strict=True):
        stack.append(Part(kind, values, tuple(stack.pop() for _ in range(ARITIES[kind]))))
    return stack[::-1]


def read_shapes(folder: Path) -> list[Part]:
    """From the three MATLAB files of GRASS, which list each hierarchy in postfix order."""

    def table(stem: str, name: str) -> np.ndarray:
        path = folder / f"{stem}_data.mat"
        with path.open("rb") if path.exists() else gzip.open(f"{path}.gz") as file:
            return loadmat(file)[name].T

    programs, shapes = table("op", "ops"), []
    all_boxes, all_symmetries = (
        np.split(table(*names), len(programs)) for names in [("box", "boxes"), ("sym", "syms")]
    )
    for program, boxes, symmetries in zip(programs, map(iter, all_boxes), map(iter, all_symmetries), strict=True):
        stack = []
        for operation in program[program >= 0]:
            if operation == 0:
                stack.append(Part(BOX, next(boxes)))
            elif operation == 1:
                stack.append(Part(ADJACENCY, np.zeros(12), (stack.pop(), stack.pop())))
            else:
                sort, *values = next(symmetries)
                kind = {1: REFLECTION, -1: ROTATION, 0: TRANSLATION}[round(sort)]
                stack.append(Part(kind, np.pad(values, (0, 5)), (stack.pop(),)))
        shapes.append(stack.pop())
    return shapes


def expand(part: Part) -> np.ndarray:
    """All boxes of a shape, with the copies that its symmetries make."""
    if part.kind == BOX:
        return part.values[None]
    boxes = np.concatenate([expand(child) for child in part.children])
    direction, point, fraction = part.values[:3], part.values[3:6], part.values[6]
    if part.kind == REFLECTION:
        motions = [(np.eye(3) - 2 * np.outer(unit(direction), unit(direction)), 0)]
    elif part.kind == ROTATION:
        count = round(1 / np.clip(fraction, 1 / MOST_COPIES, 1 / 2))
        turns = Rotation.from_rotvec(np.outer(np.arange(1, count) / count, 2 * np.pi * unit(direction)))
        motions = [(matrix, 0) for matrix in turns.as_matrix()]
    elif part.kind == TRANSLATION:
        steps = abs((point - boxes[:, :3].mean(0)) @ unit(direction)) / max(np.linalg.norm(direction), 1e-9)
        motions = [(np.eye(3), step * direction) for step in range(1, 1 + np.clip(round(steps), 1, MOST_COPIES - 1))]
    else:
        motions = []
    copies = [boxes]
    for matrix, shift in motions:
        centre, lengths, first, second = np.split(boxes, 4, 1)
        centre = (centre - point) @ matrix.T + point + shift
        copies.append(np.hstack([centre, lengths, first @ matrix.T, second @ matrix.T]))
    return np.concatenate(copies)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def corners(boxes: np.ndarray) -> np.ndarray:
    """(boxes, 8, 3)."""
    first, third = unit(boxes[:, 6:9]), unit(np.cross(boxes[:, 6:9], boxes[:, 9:]))
    axes = np.stack([first, np.cross(third, first), third], 1) * boxes[:, 3:6, None] / 2
    return boxes[:, None, :3] + SIGNS @ axes


def bounds(boxes: np.ndarray) -> np.ndarray:
    """The least and then the greatest x, y and z of each box."""
    points = corners(boxes)
    return np.hstack([points.min(1), points.max(1)])


def distances(some: list[np.ndarray], others: list[np.ndarray]) -> np.ndarray:
    """Between each two sets of boxes: how far the bounds of a box are from the nearest of the other set, on average."""
    sizes = np.array(list(map(len, others)))
    theirs, starts, rows = bounds(np.concatenate(others)), sizes.cumsum() - sizes, []
    for boxes in some:
        apart = cdist(bounds(boxes), theirs, "cityblock") / 6
        there, back = np.minimum.reduceat(apart, starts, 1).mean(0), np.add.reduceat(apart.min(0), starts) / sizes
        rows.append((there + back) / 2)
    return np.array(rows)


def write_obj(boxes: np.ndarray, path: Path) -> None:
    lines = [f"v {x:.5f} {y:.5f} {z:.5f}" for x, y, z in corners(boxes).reshape(-1, 3)]
    for number in range(len(boxes)):
        lines += [f"g box{number}", *("f {} {} {} {}".format(*face) for face in FACES + 8 * number + 1)]
    path.write_text("\n".join(lines) + "\n")
