import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import rootward as rw
from rootward.training.interruptions import Checkpoint
from rootward.training.loop import Descent
from rootward.training.targets import Amounts
from tests.training.samples import SMALL, pairs

DATA = pairs(70)  # two batches an epoch
PARAMS = SMALL | {"epochs": 6}


class Killed(BaseException):
    pass


def at_step(monkeypatch, steps, action):
    """Act in the middle of a step, counted over all members of an ensemble."""
    remaining = iter(range(steps - 1, -(10**6), -1))

    def descend(self, *arguments, original=Descent._descend):
        stop = original(self, *arguments)
        if next(remaining) == 0:
            action()
        return stop

    monkeypatch.setattr(Descent, "_descend", descend)


def kill():
    raise Killed


def assert_same_bits(model, other):
    torch.testing.assert_close(model.network_.weights(), other.network_.weights(), rtol=0, atol=0)
    assert (model.history_, model.validation_) == (other.history_, other.validation_)


@pytest.mark.parametrize("steps", [2, 3, 9, 13, 20])
def test_a_killed_ensemble_resumes_to_the_same_bits(steps, tmp_path, monkeypatch):
    unbroken, model = rw.Regressor(**PARAMS, ensemble=2).fit(DATA, "total"), rw.Regressor(**PARAMS, ensemble=2)
    monkeypatch.setattr("rootward.training.interruptions.time", SimpleNamespace(monotonic=lambda: 0))  # save each step
    at_step(monkeypatch, steps, kill)
    with pytest.raises(Killed):
        model.fit(DATA, "total", checkpoint=Checkpoint(tmp_path / "run", seconds=0))
    monkeypatch.undo()
    (tmp_path / ".run.0123abcd.part").write_bytes(b"half a save")
    at_step(monkeypatch, 24, kill)  # which only a run from the beginning would reach
    assert_same_bits(model.fit(DATA, "total", checkpoint=tmp_path / "run"), unbroken)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_step_keeps_a_model_and_resumes(number, tmp_path, monkeypatch):
    params = PARAMS | {"batch_size": 8}
    unbroken, model = rw.Classifier(**params).fit(DATA, "sorted"), rw.Classifier(**params)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    at_step(monkeypatch, 3, lambda: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        model.fit(DATA, "sorted", checkpoint=tmp_path / "run")
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert [entry["step"] for entry in model.history_] == [4]  # although no epoch had ended
    assert_same_bits(model.fit(DATA, "sorted", checkpoint=tmp_path / "run"), unbroken)


def test_a_loss_that_turns_nan_names_its_batch_and_keeps_the_last_good_model(monkeypatch):
    trees, model = DATA[:], rw.Regressor(**PARAMS)
    trees.globals["id"] = [f"tree{number}" for number in range(70)]
    at_step(monkeypatch, 4, lambda: monkeypatch.setattr(Amounts, "loss", lambda _, outputs, truth: outputs * np.nan))
    with pytest.raises(rw.DataError, match=r"epoch 3, at step 5.*is nan.*The batch holds: 'tree\d+', "):
        model.fit(trees, "total")
    assert len(model.history_) == 2 and np.isfinite(model.predict(trees)).all()


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(tmp_path):
    path, params = tmp_path / "run", PARAMS | {"epochs": 1}
    model = rw.Regressor(**params).fit(DATA, "total", checkpoint=Checkpoint(path, seconds=0, keep=True))
    before, relabelled, swapped = path.read_bytes(), DATA[:], DATA[:]
    relabelled.globals["total"][7] += 1
    swapped.nodes["letter"][[1, 2]] = swapped.nodes["letter"][[2, 1]]
    for data, change in (relabelled, {}), (swapped, {}), (DATA, {"dropout": 0.3}), (DATA, {"loss": "huber"}):
        with pytest.raises(rw.DataError, match=f"differs in: .*{next(iter(change), 'the data')}"):
            rw.Regressor(**params | change).fit(data, "total", checkpoint=path)
    assert path.read_bytes() == before
    with pytest.raises(rw.ModelFileError):
        rw.load(path)
    model.save(path)
    with pytest.raises(rw.ModelFileError, match="not a checkpoint"):
        model.fit(DATA, "total", checkpoint=Checkpoint(path, resume=False))
    np.testing.assert_array_equal(rw.load(path).predict(DATA), model.predict(DATA))
