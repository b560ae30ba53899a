"""The eager and compiled backends against the float64 reference, in every output and gradient."""

import pytest

import rootward as rw
from tests.engine.guard_zones import guard_zones
from tests.engine.language import CASES
from tests.engine.random_cells import check_random_cell


@pytest.mark.parametrize("direction", ["up", "down", "step"])
@pytest.mark.parametrize("name", CASES)
def test_language(name, direction):
    CASES[name].check(direction)


@pytest.mark.parametrize("seed", range(60))
def test_random_cell(seed):
    with guard_zones(at_end=seed % 4 > 0):
        check_random_cell(seed)


@pytest.mark.parametrize("hidden_size", [1, 33, 150])
@pytest.mark.parametrize("kind", [rw.cells.Basic, rw.cells.NaryLSTM, rw.cells.ChildSumLSTM])
def test_any_width(kind, hidden_size):
    rw.testing.check_cell(kind(5, hidden_size), x=5)
