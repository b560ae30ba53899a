"""A picture of shapes."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from examples.shapes.boxes import corners

PIXELS, REACH = 220, 0.72  # of one shape's picture, and half the width that it shows
VIEW = Rotation.from_euler("yx", [-55, 20], degrees=True).as_matrix()
LIGHT = np.array([-0.3, 0.75, 0.6])


def render(boxes: np.ndarray) -> np.ndarray:
    """Cast a ray through each pixel, since sorting faces by depth goes wrong where boxes pass through each other."""
    across = np.linspace(-REACH, REACH, PIXELS)
    screen = np.stack(np.broadcast_arrays(across, -across[:, None], 0), 2)
    image, nearest = np.ones((PIXELS, PIXELS, 3)), np.full((PIXELS, PIXELS), -np.inf)
    for number, points in enumerate(corners(boxes) @ VIEW.T):
        to_box = np.linalg.pinv(points[[4, 2, 1]] - points[0])  # the box is the unit cube there
        start, ray = (screen - points[0]) @ to_box, np.where(to_box[2], to_box[2], 1e-9)
        fronts, backs = np.maximum(-start / ray, (1 - start) / ray), np.minimum(-start / ray, (1 - start) / ray)
        seen = (fronts.min(2) > backs.max(2)) & (fronts.min(2) > nearest)
        lit = np.sign(ray) * (LIGHT @ to_box) / np.linalg.norm(to_box, axis=0).clip(1e-9)
        image[seen] = (0.7 + 0.3 * lit[fronts[seen].argmin(1), None]) * colormaps["tab10"](number % 10)[:3]
        nearest[seen] = fronts[seen].min(1)
    return image


def draw(rows: dict[str, list[np.ndarray]], path: Path) -> None:
    """A titled row of shapes, each given by its boxes, for each entry."""
    figure = Figure(figsize=(1.5 * max(map(len, rows.values())), 1.75 * len(rows)), layout="constrained")
    for axes, (title, shapes) in zip(figure.subplots(len(rows), squeeze=False).flat, rows.items(), strict=True):
        axes.imshow(np.hstack(list(map(render, shapes))).clip(0, 1))
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_axis_off()
    figure.savefig(path, dpi=90)
