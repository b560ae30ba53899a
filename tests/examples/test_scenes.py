"""The scene parser, on synthetic scenes: sky above road, and a block between them."""

import numpy as np
import pytest
from torch import nn

io = pytest.importorskip("skimage.io")

from examples.scenes.__main__ import main  # noqa: E402
from examples.scenes.network import SceneParser  # noqa: E402
from examples.scenes.segments import segment  # noqa: E402

COLOURS = np.array([[90, 150, 230], [80, 80, 80], [200, 40, 30], [0, 0, 0]])


def scene(random):
    labels, (horizon, left) = np.zeros((24, 32), np.uint8), random.integers(8, 16, 2)
    labels[horizon:], labels[horizon - 4 : horizon + 4, left : left + 10], labels[0, 0] = 1, 2, 3
    return (COLOURS[labels] + random.integers(10, size=(24, 32, 3))).astype(np.uint8), labels


def test_it_learns_scores_and_draws(tmp_path):
    random = np.random.default_rng(0)
    for split, count in ("train", 12), ("val", 2), ("test", 1):
        for number in range(count):
            for folder, pixels in zip((split, f"{split}annot"), scene(random), strict=True):
                (tmp_path / folder).mkdir(exist_ok=True)
                io.imsave(tmp_path / folder / f"{number}.png", pixels, check_contrast=False)
    picture = tmp_path / "picture.png"
    figures = main([str(tmp_path), "--classes=3", "--superpixels=20", "--epochs=15", f"--picture={picture}"])
    assert figures["with the tree"]["mean_iou"] > 0.7 and io.imread(picture).std() > 0


def test_the_gold_tree_groups_regions_and_any_module_gives_the_features():
    parsed = segment(*scene(np.random.default_rng(0)), classes=3, superpixels=20)
    count, gold = parsed.graph.num_nodes, parsed.gold
    assert parsed.counts.sum() == 24 * 32 - 1 and gold.num_nodes == count + 3 + 1
    assert len(set(zip(gold.parent[:count], parsed.counts.argmax(1), strict=True))) == 3
    ((tree, classes),) = SceneParser(nn.Conv2d(3, 4, 5, stride=3), 3).eval().parse([parsed])
    assert tree.num_nodes == len(classes) == count
