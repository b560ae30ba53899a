"""What every cell in `rw.cells` promises."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

import rootward as rw

INPUTS, HIDDEN, KINDS = 5, 7, 3
CELLS = [kind for kind in map(vars(rw.cells).get, rw.cells.__all__) if inspect.isclass(kind)]
pytestmark = pytest.mark.parametrize("kind", CELLS, ids=lambda kind: kind.__name__)


class Kinds(torch.nn.Embedding):
    def forward(self, node):
        return super().forward(node.kind)


def make(kind, seed=0, **options):
    """A cell that needs an argument of a new name fails here, so none goes untested."""
    torch.manual_seed(seed)
    known = {"input_size": INPUTS, "hidden_size": HIDDEN, "kinds": KINDS, "edge_inputs": True}
    known |= {"shape": (2, 3), "slots": 2, "cell": rw.cells.Basic(INPUTS, HIDDEN), "features": Kinds(KINDS, INPUTS)}
    cell = kind(**{name: known[name] for name in inspect.signature(kind).parameters if name in known} | options)
    with torch.no_grad():  # weights that start alike would hide a wrong choice among them
        for weight in [cell.weights] if isinstance(cell, rw.cells.MapUnits) else cell.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return cell


def samples(cell):
    structures, rng = rw.testing.sample_structures(cell.arity), np.random.default_rng(0)
    structures.nodes["x"] = rng.normal(size=(structures.num_nodes, INPUTS)).astype(np.float32)
    structures.nodes["kind"] = rng.integers(KINDS, size=structures.num_nodes)
    structures.edges["edge"] = rng.normal(size=(structures.num_edges, HIDDEN)).astype(np.float32)
    return structures


def states(cell, structures):
    with torch.no_grad():
        return dict(rw.fold(cell, structures, edges=structures.edges, backend="compiled", **structures.nodes))


def test_backends_agree(kind):
    cell = make(kind)
    rw.testing.check_cell(cell, x=INPUTS, kind=range(KINDS), edges={"edge": HIDDEN})
    if "inner_inputs" in inspect.signature(kind).parameters:
        rw.testing.check_cell(make(kind, inner_inputs=False), x=INPUTS, backends=["compiled"])


def test_a_batch_equals_its_structures_and_a_saved_cell_equals_itself(kind):
    cell = make(kind)
    structures = samples(cell)
    want, each = states(cell, structures), [states(cell, one) for one in structures]
    torch.testing.assert_close({name: torch.cat([part[name] for part in each]) for name in want}, want)

    other = make(kind, seed=1)
    assert any(not torch.equal(state, want[name]) for name, state in states(other, structures).items())
    other.load_state_dict(load(save(cell.state_dict())))
    for copy in other, pickle.loads(pickle.dumps(cell)):
        torch.testing.assert_close(states(copy, structures), want, rtol=0, atol=0)
