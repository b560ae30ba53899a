import numpy as np
import pytest
import torch
from torch import nn

from rootward.training.batches import fill
from rootward.training.loop import Descent, DivergenceError
from rootward.training.optimizer import Optimizer
from rootward.training.settings import Settings


def test_batches_keep_to_both_limits_and_lose_nothing():
    sizes = np.array([3, 3, 3, 50, 1, 1, 1, 1, 9, 2])
    batches = [batch.tolist() for batch in fill(np.arange(10), sizes, most=3, budget=10)]
    assert batches == [[0, 1, 2], [3], [4, 5, 6], [7, 8], [9]]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", ["adam", "adagrad"])
def test_updates_are_pytorchs(name, sparse):
    torch.manual_seed(0)
    ours = nn.Embedding(5, 3, sparse=sparse)
    theirs, used = nn.Parameter(ours.weight.detach().clone()), torch.tensor([3, 1, 3])
    optimizer = Optimizer(ours.parameters(), Settings(optimizer=name, learning_rate=0.1, weight_decay=0.0))
    reference = (
        torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), weight_decay=0)
        if name == "adam"
        else torch.optim.Adagrad([theirs], 0.1)
    )
    for _ in range(4):
        ours(used).square().sum().backward()
        optimizer.step()
        reference.zero_grad()
        theirs[used].square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours.weight, theirs)


def descent(errors, trouble=None, **settings):
    """One weight that only falls, with scripted validation errors. Returns the loop and the weights validated."""
    module, seen, errors = nn.Linear(1, 1, bias=False), [], iter(errors)

    def loss(items):
        return trouble() if trouble and len(seen) == 3 else module.weight.sum()

    def validate():
        seen.append(module.weight.item())
        return {"error": next(errors)}

    return Descent(module, loss, np.ones(8, int), validate, Settings(batch_size=2, **settings), seed=0), seen


def test_it_stops_when_patience_ends_and_keeps_the_best_weights():
    loop, seen = descent([3, 2, 2.5, 1, 1.5, 1.2, 0], patience=2)
    loop.run()
    assert (len(seen), loop.best["epoch"]) == (6, 4)
    assert loop.module.weight.item() == seen[3] != seen[5]


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("trouble", "error", "message"),
    [
        (interrupt, KeyboardInterrupt, None),
        (lambda: torch.tensor(np.nan, requires_grad=True), DivergenceError, r"epoch 4.*items \[\d, \d\]"),
    ],
)
def test_a_run_that_is_cut_short_keeps_the_best_weights(trouble, error, message):
    loop, seen = descent([3, 1, 2], trouble)
    with pytest.raises(error, match=message):
        loop.run()
    assert loop.module.weight.item() == seen[1]
    assert not loop.module.training
