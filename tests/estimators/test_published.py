"""Every published model through an estimator. A fallback from the compiled backend is an error in these tests."""

import numpy as np
import pytest

import rootward as rw
from rootward import cells, models
from rootward.estimators.published import PUBLISHED
from rootward.training.network import Blueprint

QUICK = {"hidden_size": 8, "input_size": 8, "input_dropout": 0, "dropout": 0, "optimizer": "adam", "batch_size": 16}


def programs(count=64):
    """The answer is whether a statement returns a name."""
    rng = np.random.default_rng(0)
    leaves = rng.choice(["Name", "int", "str"], (count, 2)).tolist()
    kinds = [kind for left, right in leaves for kind in ("Module", "Return", left, "Pass", right)]
    answers = {"answer": ["Name" in pair for pair in leaves]}
    return rw.Structures.from_parents([[-1, 0, 1, 0, 1]] * count, nodes={"kind": kinds}, globals=answers)


@pytest.mark.parametrize("name", PUBLISHED)
def test_learns_and_survives_saving(name, tmp_path):
    data = programs()
    model = rw.Classifier(name, learning_rate=0.03, epochs=20, **QUICK).fit(data, "answer", valid=data)
    assert model.score(data) == 1
    chances = model.predict_proba(data[:4])
    np.testing.assert_allclose(np.vstack([model.predict_proba(one) for one in data[:4]]), chances, atol=1e-5)
    model.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(rw.load(tmp_path / "model.safetensors").predict_proba(data[:4]), chances)


@pytest.mark.parametrize("body", [cells.DagGRU(5, 8), models.InOrder(cells.GRU(5, 8))], ids=["cell", "passes"])
def test_a_module_brings_its_own_input_size(body):
    assert rw.Classifier(body, epochs=1).fit(programs(), "answer").blueprint_.input_size == 5


@pytest.mark.parametrize(
    "name, unsuitable, message",
    [
        ("basic", {"arity": 17}, "up to 16, but a node has 17"),
        ("mv-rnn", {"arity": 3}, "up to 2, but a node has 3"),
        ("rntn", {"hidden_size": 512}, "Lower hidden_size"),
        ("su-rnn", {"kinds": 20_000, "kind_names": []}, "20,000 kinds"),
        ("qppnet", {"kinds": 900, "hidden_size": 256}, "900 kinds"),
        ("astnn", {"kind_names": ["", "", "NP"]}, "no kind of node here is one"),
    ],
)
def test_unsuitable_data_is_refused(name, unsuitable, message):
    usual = {"input_size": 8, "hidden_size": 8, "kinds": 3, "kind_names": ["", "", "If"], "arity": 2}
    with pytest.raises(rw.DataError, match=message):
        PUBLISHED[name].build(Blueprint(**dict.fromkeys(Blueprint._fields, 0) | usual | unsuitable))
