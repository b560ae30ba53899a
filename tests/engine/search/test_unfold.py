import numpy as np
import pytest
import torch

import rootward as rw
from tests.engine.search.plain import Grower, grow

ARITIES = [0, 2, 0, 1, 3]


@pytest.fixture(scope="module")
def cell():
    torch.manual_seed(0)
    return Grower(12, len(ARITIES))


def codes(count):
    return 3 * torch.randn(count, 12, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("max_nodes", [1, 2, 9, 40])
def test_the_batch_grows_the_trees_of_plain_pytorch(cell, max_nodes):
    trees, _ = rw.unfold(cell, ARITIES, max_nodes, backend="compiled", code=codes(30))
    assert [tree.nodes["kind"].tolist() for tree in trees] == [grow(cell, ARITIES, x, max_nodes) for x in codes(30)]
    assert trees.sizes.max() == max_nodes and np.array_equal(trees.arity, np.take(ARITIES, trees.nodes["kind"]))


def test_truncated_marks_the_trees_where_the_limit_changed_a_choice(cell):
    code = codes(30).requires_grad_()
    trees, states = rw.unfold(cell, ARITIES, 9, code=code)
    changed = trees.pool(states.logits.argmax(1).numpy() != trees.nodes["kind"], "max")
    assert trees.globals["truncated"].tolist() == changed.tolist() and 0 < changed.sum() < 30
    assert torch.autograd.grad(states.h.sum(), code)[0].any(1).all()
    assert len(rw.unfold(cell, ARITIES, code=code[:0])[0]) == 0


def test_kinds_are_drawn_from_the_softmax(cell):
    def drawn():
        generator = torch.Generator().manual_seed(0)
        return rw.unfold(cell, [0] * 5, temperature=0.5, generator=generator, code=codes(1).expand(5000, -1))

    trees, states = drawn()
    shares = np.bincount(trees.nodes["kind"], minlength=5) / 5000
    np.testing.assert_allclose(shares, (states.logits[0] / 0.5).softmax(0).detach(), atol=0.02)
    assert np.array_equal(trees.nodes["kind"], drawn()[0].nodes["kind"])


class Peeking(Grower):
    def leaf(self, node):
        return self.finish(self.kind(node.kind))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arities": [1] * 5}, "one must be 0"),
        ({"arities": [0, 1]}, "there are 2 arities"),
        ({"max_nodes": 0}, "max_nodes must be"),
        ({"temperature": -1}, "temperature must be"),
        ({"kind": [0, 0]}, "none named `kind`"),
        ({"cell": Peeking(12, 5)}, "chosen only afterwards"),
        ({"cell": rw.cells.ChildSumLSTM(12, 3)}, "needs a method leaf"),
    ],
)
def test_mistakes_are_named(cell, change, message):
    given = {"cell": cell, "arities": ARITIES, "code": codes(2)} | change
    with pytest.raises(rw.RootwardError, match=message):
        rw.unfold(given.pop("cell"), given.pop("arities"), **given)
