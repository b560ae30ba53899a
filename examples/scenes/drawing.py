"""A picture of parsed scenes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import ndimage

import rootward as rw
from examples.scenes.segments import Scene

REGIONS = (60, 15)  # the moments of the merging that are shown


def draw(scenes: list[Scene], parses: Iterable[tuple[rw.Structures, np.ndarray]], path: Path) -> None:
    """A row for each scene: its superpixels, its regions as they merge, and the predicted and the true labels."""
    figure = Figure(figsize=(14, 2.15 * len(scenes) + 0.3), layout="constrained")
    rows = figure.subplots(len(scenes), 3 + len(REGIONS), squeeze=False)
    for row, scene, (tree, classes) in zip(rows, scenes, parses, strict=True):
        palette = colormaps["tab20"](np.arange(scene.counts.shape[1] + 1) * 2 % 19)[:, :3]
        palette[-1] = 0
        for axes, count in zip(row, (scene.graph.num_nodes, *REGIONS), strict=False):
            regions = _regions(tree, count)[scene.segments]
            axes.imshow((scene.image / 255) ** 0.6)
            axes.add_collection(LineCollection(_borders(regions), colors="yellow", linewidths=0.6))
        row[-3].add_collection(LineCollection(_merges(tree, regions), colors="red", linewidths=1.3))
        row[-2].imshow(palette[classes[scene.segments]])
        row[-1].imshow(palette[np.minimum(scene.labels, len(palette) - 1)])
    titles = ["superpixels", *(f"{count} regions" for count in REGIONS), "predicted", "true (void is black)"]
    titles[-3] += ", and later merges"
    for axes, title in zip(rows[0], titles, strict=True):
        axes.set_title(title, fontsize=10)
    for axes in rows.flat:
        axes.set_axis_off()
    figure.savefig(path, dpi=90)


def _regions(tree: rw.Structures, count: int) -> np.ndarray:
    """The top of each node's region when `count` are left. Merges are numbered in the order they were made."""
    top = np.arange(tree.num_nodes)
    for child, parent in tree.ends[: 2 * max(np.sum(tree.arity == 0) - count, 0)][::-1]:
        top[child] = top[parent]
    return top


def _borders(regions: np.ndarray) -> np.ndarray:
    """Line segments, as pairs of (x, y), between pixels of different regions."""
    below, beside = (np.argwhere(np.diff(regions, axis=axis))[:, None, ::-1] + 0.5 for axis in (0, 1))
    return np.concatenate([below - [[1, 0], [0, 0]], beside - [[0, 1], [0, 0]]])


def _merges(tree: rw.Structures, regions: np.ndarray) -> list[np.ndarray]:
    """For each later merge, a line between the middles of the two parts' nearest regions."""
    members, middles, lines = {}, {}, []
    for region in np.unique(regions):
        depth = ndimage.distance_transform_edt(np.pad(regions == region, 1))[1:-1, 1:-1]
        members[region], middles[region] = [region], np.array(np.unravel_index(depth.argmax(), depth.shape))[::-1]
    for (left, parent), (right, _) in tree.ends.reshape(-1, 2, 2):
        if left in members:
            options = [np.stack([middles[a], middles[b]]) for a in members[left] for b in members[right]]
            lines.append(min(options, key=lambda line: np.linalg.norm(line[0] - line[1])))
            members[parent] = members[left] + members[right]
    return lines
