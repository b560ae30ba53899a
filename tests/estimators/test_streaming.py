import numpy as np
import pytest
import torch

import rootward as rw
from rootward import formats
from rootward.structures.mapped import Mapped
from rootward.training import batches, streaming
from rootward.training.interruptions import Checkpoint
from rootward.training.splits import Split
from tests.estimators.test_interruptions import Killed, at_step, kill
from tests.training.samples import SMALL, pairs

TEST = pairs(100, seed=1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Sorted by class, which a stream must shuffle, and with one example of a third class."""
    trees = pairs(1500)
    trees = trees[trees.globals["sorted"].argsort()]
    trees.globals["rare"] = np.where(np.arange(1500) == 700, "once", trees.globals["sorted"])
    trees.globals["day"] = np.arange(1500) % 50
    trees.globals["total"][::9] = np.nan
    formats.write((trees[at : at + 500] for at in (0, 500, 1000)), path := tmp_path_factory.mktemp("data") / "t.arrow")
    return path


@pytest.fixture
def stored(path, monkeypatch):
    """Fails if over a quarter of the structures are loaded at once."""

    def load(self, *arguments, original=Mapped.load):
        part = original(self, *arguments)
        assert len(part) < 375
        return part

    monkeypatch.setattr(streaming, "WINDOW_BYTES", 70_000)
    monkeypatch.setattr(streaming, "PART_NODES", 600)
    monkeypatch.setattr(batches, "PART_NODES", 600)
    monkeypatch.setattr(Mapped, "load", load)
    return rw.read(path)


def test_it_learns_and_predicts_without_loading_the_whole(stored):
    model = rw.Classifier(use="letter", **SMALL | {"epochs": 3}).fit(stored, "rare")
    assert model.classes_.tolist() == ["no", "once", "yes"]
    assert model.counts_["train"] + model.counts_["valid"] == 1500
    assert model.score(TEST, "sorted") == 1
    np.testing.assert_array_equal(model.predict(stored), stored.globals["sorted"])
    assert model.evaluate(stored)["accuracy"] == 1499 / 1500


def test_labels_on_nodes_and_labels_in_an_array(stored):
    params = SMALL | {"epochs": 2}
    assert rw.Classifier(use="sorted", **params).fit(stored, "letter").predict(TEST).shape == (300,)
    model = rw.Regressor(use="amount", **params).fit(
        stored, stored.globals["total"], np.ones(1500), valid=(TEST, "total")
    )
    assert model.score(TEST, "total") > 0.9
    assert model.counts_["train"] == 1333


def test_an_epoch_visits_each_labelled_structure_once_and_none_from_the_held_out_days(stored):
    stream = streaming.Stream(stored, "total")
    _, held = stream.divide(Split("time", "day"), 0.2, seed=0)
    windows = streaming.Windows(stream, [], None)
    first, second = (np.concatenate(windows.shuffle(np.random.default_rng(epoch))) for epoch in (1, 2))
    expected = np.flatnonzero((stored.globals["day"] < 40) & ~np.isnan(stored.globals["total"]))
    np.testing.assert_array_equal(np.sort(stream.members[first]), expected)
    assert (first != second).mean() > 0.9 and held.structures.globals["day"].min() == 40


def test_a_stream_resumes_to_the_same_bits(stored, tmp_path, monkeypatch):
    model = rw.Regressor(use="amount", **SMALL | {"epochs": 1})
    unbroken = model.fit(stored, "total").network_.weights()
    at_step(monkeypatch, 25, kill)
    with pytest.raises(Killed):
        model.fit(stored, "total", checkpoint=Checkpoint(tmp_path / "run", seconds=0))
    resumed = model.fit(stored, "total", checkpoint=tmp_path / "run").network_.weights()
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
