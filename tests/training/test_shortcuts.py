import numpy as np
import pytest
import torch

from rootward.estimators import Regressor
from rootward.formats import read
from rootward.structures import Structures
from rootward.training.encoder import Encoder
from rootward.training.network import Network
from rootward.training.optimizer import Optimizer
from rootward.training.settings import Settings
from rootward.training.shortcuts import PowerLaw, Presence, row_paces
from tests.training.samples import DATA


def stars(*words):
    """A root `r` over the letters of each word."""
    parents = [[-1] + [0] * len(word) for word in words]
    trees = Structures.from_parents(parents, nodes={"letter": [letter for word in words for letter in "r" + word]})
    encoder = Encoder().fit(trees)
    return encoder, encoder.transform(trees)


def test_presence_sees_the_order_of_siblings_but_not_how_often_something_is_held():
    encoder, batch = stars("ab", "ba", "aab", "aaaab")
    shortcut = Presence(encoder.tables["nodes"].table_size, encoder.kinds, 3)
    torch.nn.init.normal_(shortcut.votes, generator=torch.Generator().manual_seed(0))
    forwards, backwards, twice, often = batch.structures.pool(shortcut(batch), "sum")
    assert not torch.allclose(forwards, backwards)
    torch.testing.assert_close(twice, often)


def test_power_law_adds_a_correction_for_each_kind():
    trees = Structures.from_parents([[-1, 0]], nodes={"op": ["join", "scan"], "rows": [1.0, 3.0]})
    encoder = Encoder().fit(trees)
    batch, shortcut = encoder.transform(trees), PowerLaw(1, encoder.kinds, 1)
    shortcut.shared.data[:] = 2
    shortcut.by_kind.data[batch.kind[1]] = 3
    assert shortcut(batch).flatten().tolist() == [-2, 5]  # the rows are scaled to -1 and 1


def test_what_few_structures_hold_learns_slowly_however_often_they_hold_it():
    encoder, batch = stars(*["a"] * 99, "z" * 500)
    paces = row_paces(torch.zeros(encoder.kinds, 1), batch, *batch.nodes.entries()).flatten()
    by_name = dict(zip(encoder.kind_names, paces.tolist(), strict=True))
    np.testing.assert_allclose([by_name["z"], by_name["a"]], [1 / 5, 99 / 103])


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
@pytest.mark.parametrize("sparse", [False, True])
def test_paces_scale_the_step_of_each_row(optimizer, sparse):
    table = torch.nn.Embedding.from_pretrained(torch.zeros(3, 2), freeze=False, sparse=sparse)
    paces = {table.weight: torch.tensor([[7.0], [0.5], [3.0]])}
    table(torch.tensor([2, 1])).sum().backward()
    Optimizer([table.weight], Settings(optimizer=optimizer, learning_rate=0.1), paces).step()
    torch.testing.assert_close(table.weight.detach(), torch.tensor([[0.0], [-0.05], [-0.3]]).expand(3, 2))


def test_the_fused_prediction_is_what_the_network_gives_in_training(monkeypatch):
    plans = read(DATA / "plans.jsonl.gz")[:60]
    model = Regressor(epochs=2).fit(plans, "Execution Time")
    network, batch = model.network_, model.encoder_.transform(plans)
    want = network(batch).detach()
    monkeypatch.delattr(Network, "states")  # so that only the fused cell can answer
    with torch.no_grad():
        torch.testing.assert_close(network(batch), want)
        torch.testing.assert_close(network(batch[np.array([7])]), want[7:8])
