"""Train a scene parser, score it, and draw what it finds.

python -m examples.scenes DATA --picture scenes.png
"""

import argparse
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from examples.scenes.drawing import draw
from examples.scenes.network import SceneParser, SmallNetwork
from examples.scenes.segments import Scene, read_scenes
from rootward.training.loop import Descent
from rootward.training.settings import Settings


def scores(model: SceneParser, scenes: list[Scene]) -> dict[str, float]:
    """Over all pixels that are not void."""
    counts = np.concatenate([scene.counts for scene in scenes]).astype(np.float64)
    found = np.concatenate([classes[tree.arity == 0] for tree, classes in model.parse(scenes)])
    confusion = np.eye(counts.shape[1])[found].T @ counts
    right, either = confusion.diagonal(), confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return {"accuracy": right.sum() / confusion.sum(), "mean_iou": (right[either > 0] / either[either > 0]).mean()}


def train(model: SceneParser, scenes: list[Scene], held_out: list[Scene], epochs: int, seed: int, **pace) -> None:
    settings = Settings(epochs=epochs, patience=epochs, weight_decay=0.1, **pace)
    sizes = np.array([scene.graph.num_nodes for scene in scenes])

    def validate() -> dict[str, float]:
        # The weights are now a running average, which the statistics of batch normalisation have yet to follow.
        torch.optim.swa_utils.update_bn([[scenes[:: len(scenes) // 24 + 1]]], model.leaves)
        return {"error": 1 - scores(model, held_out)["accuracy"]}

    Descent(model, lambda chosen: model.loss([scenes[i] for i in chosen]), sizes, validate, settings, seed).run(True)


def main(arguments: list[str] | None = None) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds train, val and test, and their labels in trainannot and so on")
    parser.add_argument("--classes", type=int, default=11, help="higher labels are void")
    parser.add_argument("--superpixels", type=int, default=250)
    parser.add_argument("--epochs", type=int, default=90, help="without the tree; a sixth as many follow with it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, help="draw a few test images, their merges and their labels")
    options = parser.parse_args(arguments)

    splits = (
        read_scenes(options.data, split, options.classes, options.superpixels) for split in ("train", "val", "test")
    )
    training, held_out, test = splits
    torch.manual_seed(options.seed)
    start, figures = SceneParser(SmallNetwork(), options.classes), {}
    train(start, training, held_out, options.epochs, options.seed, batch_size=4, learning_rate=0.004)
    for name in "without the tree", "with the tree":  # both go on from the same features, for as long
        model = deepcopy(start)
        model.tree = name == "with the tree"
        train(model, training, held_out, options.epochs // 6, options.seed + 1, batch_size=8, learning_rate=0.002)
        figures[name] = found = scores(model, test)
        print(f"{name}: pixel accuracy {found['accuracy']:.1%}, mean IoU {found['mean_iou']:.1%}", flush=True)
    if options.picture:
        shown = test[:: -(-len(test) // 4)]
        draw(shown, model.parse(shown), options.picture)
    return figures


if __name__ == "__main__":
    main()
