"""GRASS, on synthetic stools."""

import numpy as np
import pytest
from scipy.io import savemat

from examples.shapes.__main__ import main
from examples.shapes.boxes import BOX, REFLECTION, ROTATION, TRANSLATION, Part, expand, read_shapes
from examples.shapes.hierarchies import coincide, find_pieces

UPRIGHT = [0, 1, 0, 0, 0, 1]
LEG = [0.2, -0.2, -0.1, 0.4, 0.05, 0.08, *UPRIGHT]
SYMMETRIES = {  # the file's eight numbers, and the centres of the copies
    REFLECTION: ([1, 0, 0, 1, 0.2, -0.2, 0, 0], [[0.2, -0.2, 0.1]]),
    ROTATION: ([-1, 0, 1, 0, 0, -0.2, 0, 0.25], [[-0.1, -0.2, -0.2], [-0.2, -0.2, 0.1], [0.1, -0.2, 0.2]]),
    TRANSLATION: ([0, -0.15, 0, 0, -0.1, -0.2, -0.1, 0], [[0.05, -0.2, -0.1], [-0.1, -0.2, -0.1]]),
}


@pytest.mark.parametrize("kind", SYMMETRIES)
def test_symmetries_are_expanded_and_found_again(kind):
    numbers, centres = SYMMETRIES[kind]
    boxes = expand(Part(kind, np.pad(numbers[1:], (0, 5)), (Part(BOX, np.array(LEG)),)))
    np.testing.assert_allclose(boxes[1:, :3], centres, atol=1e-9)
    (piece,) = find_pieces(boxes[::-1])
    assert piece.symmetry.kind == kind and coincide(expand(piece.whole()), boxes)


def test_it_learns_generates_and_exports(tmp_path):
    count, random = 90, np.random.default_rng(0)
    seats = [[0, 0, 0, 0.05, width, width, *UPRIGHT] for width in random.uniform(0.4, 0.6, count)]
    tables = {
        ("op", "ops"): [[0, 0, 2, 1, -1]] * count,
        ("box", "boxes"): [box for seat in seats for box in (seat, LEG)],
        ("sym", "syms"): [numbers for numbers, _ in SYMMETRIES.values()] * (count // 3),
    }
    for (stem, name), rows in tables.items():
        savemat(tmp_path / f"{stem}_data.mat", {name: np.array(rows, float).T})
    assert [part.kind for part in read_shapes(tmp_path)[0].children] == [REFLECTION, BOX]

    figures = main([str(tmp_path), f"--output={tmp_path}", "--epochs=20"])
    assert figures["adversarial"]["hierarchies decoded exactly"] == 1 == figures["from loose boxes"]["as in the data"]
    assert figures["adversarial"]["decoded to real"] < 0.05
    lines = [line[0] for line in (tmp_path / "sample_0.obj").read_text().splitlines()]
    assert lines.count("v") == 8 * lines.count("g") > 0 and (tmp_path / "shapes.png").exists()
