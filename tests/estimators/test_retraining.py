import numpy as np
import pytest
import torch

import rootward as rw
from tests.training.samples import DATA, SMALL, pairs

OLD = pairs(200)


def renamed(trees):
    """The same task with two letters that the old data lacks."""
    trees.nodes["letter"] = [{"a": "A", "d": "z"}.get(letter, letter) for letter in trees.nodes["letter"]]
    return trees


@pytest.mark.parametrize(
    ("file", "target", "kind", "name"),
    [
        ("plans.jsonl.gz", "Execution Time", rw.Regressor, "auto"),
        ("orders.jsonl.gz", "review.flagged", rw.Classifier, "auto"),
        ("sentences.txt.gz", "label", rw.Classifier, "nary-lstm"),
    ],
)
def test_growth_alone_changes_no_prediction(file, target, kind, name):
    data = rw.read(DATA / file, target=target)[:60]
    old = kind(name, **SMALL | {"epochs": 3}).fit(data[:6], target)
    new = kind(learning_rate=0.0, epochs=1).fit(data[6:], target, start=old)
    assert new.encoder_.tables["nodes"].table_size > old.encoder_.tables["nodes"].table_size
    assert new.settings_.hidden_size == 16
    np.testing.assert_allclose(new._outputs(data[:6])[:, :2], old._outputs(data[:6])[:, :2], atol=1e-5)
    assert not new.unfamiliar(data[:6]).any()


@pytest.mark.parametrize("freeze", [False, True])
def test_a_warm_start_learns_new_values_and_classes(freeze, tmp_path):
    rw.Classifier(use="letter", **SMALL).fit(OLD, "sorted").save(tmp_path / "old")
    old, model, new = rw.load(tmp_path / "old"), rw.load(tmp_path / "old"), renamed(pairs(200, seed=1))
    new.globals["sorted"][new.nodes["letter"][1::3] == "z"] = "last"
    assert model.unfamiliar(new).any()
    model.set_params(warm_start=True, freeze=freeze).fit(new, "sorted")
    assert model.classes_.tolist() == ["no", "yes", "last"]
    assert model.score(new) > 0.95 and not model.unfamiliar(new + OLD).any()
    assert np.array_equal(model.embed(OLD), old.embed(OLD)) == freeze


def test_another_target_gets_a_new_readout_on_the_old_encoder():
    old = rw.Regressor(use="amount", **SMALL).fit(OLD, "total")
    before = {name: weight.clone() for name, weight in old.network_.weights().items()}
    model = rw.Classifier(freeze=True, epochs=5).fit(OLD, OLD.globals["total"] > 0, start=old)
    assert model.score(OLD, OLD.globals["total"] > 0) > 0.9
    np.testing.assert_array_equal(model.embed(OLD, "node"), old.embed(OLD, "node"))
    torch.testing.assert_close(old.network_.weights(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("params", "target", "message"),
    [({"hidden_size": 9}, "total", "cannot change its hidden_size"), ({}, "amount", "'amount' is an input")],
)
def test_a_refused_warm_start_leaves_the_model_as_it_was(params, target, message):
    model = rw.Regressor(**SMALL | {"epochs": 1}, warm_start=True).fit(OLD, "total")
    before = model.predict(OLD)
    with pytest.raises(rw.DataError, match=message):
        model.set_params(**params).fit(OLD, target)
    np.testing.assert_array_equal(model.predict(OLD), before)
