"""Train GRASS, score it on a held-out tenth of the shapes, and generate new ones.

python -m examples.shapes DATA --output FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import rootward as rw
from examples.shapes.boxes import Part, as_parts, as_trees, distances, expand, read_shapes, write_obj
from examples.shapes.drawing import draw
from examples.shapes.hierarchies import Grouping, as_graphs, find_pieces, pieces_of
from examples.shapes.network import CODE, Contest, Grass
from rootward.training.loop import Descent
from rootward.training.settings import Settings

SHOWN = 8


def descend(module, loss, trees: rw.Structures, error, epochs: int, learning_rate: float, seed: int) -> None:
    settings = Settings(epochs=epochs, patience=epochs, learning_rate=learning_rate)
    Descent(module, loss, trees.sizes, torch.no_grad()(lambda: {"error": float(error())}), settings, seed).run(True)


def boxes_of(trees: rw.Structures) -> list[np.ndarray]:
    return list(map(expand, as_parts(trees)))


def same_hierarchies(some: rw.Structures, others: rw.Structures) -> float:
    """The share with the same kind at each node. In trees that are numbered parents first, that fixes the shape."""
    return np.mean([np.array_equal(a.nodes["kind"], b.nodes["kind"]) for a, b in zip(some, others, strict=True)])


def samples(grass: Grass, count: int) -> list[np.ndarray]:
    return boxes_of(grass.decode(torch.randn(count, CODE, generator=torch.Generator().manual_seed(0))))


def gaps(made: list[np.ndarray], real: list[np.ndarray]) -> tuple[float, float]:
    """From the mean made shape to the nearest real one, and from the mean real shape to the nearest made one."""
    table = distances(made, real)
    return table.min(1).mean(), table.min(0).mean()


def scores(grass: Grass, test: rw.Structures) -> dict[str, float]:
    decoded, real = grass.decode(grass.encode(test)[0]), boxes_of(test)
    errors = [distances([ours], [theirs]) for ours, theirs in zip(boxes_of(decoded), real, strict=True)]
    found = {"hierarchies decoded exactly": same_hierarchies(decoded, test), "decoded to real": np.mean(errors)}
    return found | dict(
        zip(("samples to real", "real to samples"), gaps(samples(grass, 4 * len(test)), real), strict=True)
    )


def train_grouping(train: list[Part], valid: list[Part], epochs: int, seed: int) -> Grouping:
    grouping, known, checked = Grouping(), as_trees(train), as_trees(valid)
    loose, held = (as_graphs([list(pieces_of(shape)) for shape in shapes]) for shapes in (train, valid))

    def loss(chosen: np.ndarray) -> torch.Tensor:
        return grouping.loss(loose[chosen], known[chosen])

    descend(grouping, loss, known, lambda: grouping.loss(held, checked), epochs, 0.003, seed)
    return grouping


def main(arguments: list[str] | None = None) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds op_data.mat, box_data.mat and sym_data.mat")
    parser.add_argument("--output", type=Path, help="a folder for a picture and for samples as OBJ files")
    parser.add_argument("--epochs", type=int, default=60, help="of the variational stage; the others get a fifth")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    torch.manual_seed(seed := options.seed)
    shapes, random = read_shapes(options.data), np.random.default_rng(seed)
    shapes, tenth, fewer = [shapes[i] for i in random.permutation(len(shapes))], len(shapes) // 10, options.epochs // 5
    parts = shapes[2 * tenth :], shapes[tenth : 2 * tenth], shapes[:tenth]
    (train, valid, test), grass, figures = map(as_trees, parts), Grass(), {}

    descend(
        grass, lambda chosen: grass.loss(train[chosen]), train, lambda: grass.loss(valid), options.epochs, 0.002, seed
    )
    figures["variational"], before = scores(grass, test), samples(grass, SHOWN)

    contest, real = Contest(grass), boxes_of(valid)

    def gap() -> float:
        return sum(gaps(samples(grass, 2 * len(real)), real))

    descend(contest, lambda chosen: contest.loss(train[chosen]), train, gap, fewer, 0.0005, seed)
    figures["adversarial"] = scores(grass, test)

    loose = [random.permutation(boxes) for boxes in boxes_of(test)]
    inferred = as_trees(train_grouping(*parts[:2], fewer, seed).assemble(list(map(find_pieces, loose))))
    figures["from loose boxes"] = scores(grass, inferred) | {"as in the data": same_hierarchies(inferred, test)}
    del figures["from loose boxes"]["samples to real"], figures["from loose boxes"]["real to samples"]

    for stage, found in figures.items():
        print(f"{stage}: " + ", ".join(f"{name} {value:.4f}" for name, value in found.items()))
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
        codes, after = grass.encode(test[:SHOWN])[0].detach(), samples(grass, SHOWN)
        steps = torch.lerp(codes[0], codes[torch.cdist(codes, codes)[0].argmax()], torch.linspace(0, 1, SHOWN)[:, None])
        rows = {
            "held-out shapes": boxes_of(test[:SHOWN]),
            "decoded from their codes": boxes_of(grass.decode(codes)),
            "samples, after the variational stage": before,
            "the same codes, after the adversarial stage": after,
            "from one held-out shape's code to another's": boxes_of(grass.decode(steps)),
        }
        draw(rows, options.output / "shapes.png")
        for number, boxes in enumerate(after):
            write_obj(boxes, options.output / f"sample_{number}.obj")
    return figures


if __name__ == "__main__":
    main()
