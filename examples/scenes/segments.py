"""Images as graphs of superpixels, with the trees that their labels imply."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from skimage import io, measure, segmentation

import rootward as rw


class Scene(NamedTuple):
    image: np.ndarray  # (height, width, 3) bytes
    labels: np.ndarray  # (height, width); a label from `classes` on is void
    segments: np.ndarray  # (height, width): each pixel's superpixel
    counts: np.ndarray  # (superpixels, classes): the pixels of each class
    graph: rw.Structures  # joins superpixels that touch
    gold: rw.Structures  # the root, above the connected regions of one class, above their superpixels


def read_scenes(folder: Path, split: str, classes: int, superpixels: int) -> list[Scene]:
    """The PNG images in `folder/SPLIT`, with the label images of the same names in `folder/SPLITannot`."""
    paths = sorted((folder / split).glob("*.png"))
    if not paths:
        raise SystemExit(f"{folder / split} holds no PNG images.")
    pairs = ((io.imread(path)[..., :3], io.imread(folder / f"{split}annot" / path.name)) for path in paths)
    return [segment(image, labels, classes, superpixels) for image, labels in pairs]


def segment(image: np.ndarray, labels: np.ndarray, classes: int, superpixels: int) -> Scene:
    segments = segmentation.slic(image, superpixels, compactness=10, start_label=0, min_size_factor=0.25)
    count, labelled = segments.max() + 1, labels < classes
    counts = np.bincount((segments * classes + labels)[labelled], minlength=count * classes).reshape(count, classes)

    across = [np.stack([rows[:-1], rows[1:]], 2).reshape(-1, 2) for rows in (segments, segments.T)]
    pairs = np.sort(np.concatenate(across), 1)
    graph = rw.Structures.from_edges([np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)], [count])

    region = np.empty(count, np.int64)
    region[segments] = measure.label(counts.argmax(1)[segments], background=-1, connectivity=1) - 1
    regions = region.max() + 1
    gold = rw.Structures.from_parents([[*(count + region), *[count + regions] * regions, -1]])
    return Scene(image, labels, segments, counts.astype(np.float32), graph, gold)
