import sys
from pathlib import Path

import numpy as np
import pytest

import rootward as rw
from rootward import storage
from tests.training.samples import DATA, pairs


@pytest.mark.parametrize("name", ["ordered", "basic", "nary-lstm", "childsum-lstm"])
def test_a_loaded_model_is_the_saved_one(name, tmp_path):
    trees = pairs(40)
    model = rw.Classifier(name, hidden_size=5, input_size=3, epochs=2, use=["letter"], class_weight={1: 2.0})
    model.fit(trees, (trees.globals["sorted"] == "yes") * 1).save(tmp_path / "m.safetensors")
    loaded = rw.load(tmp_path / "m.safetensors")
    assert (type(loaded), loaded.get_params(), loaded.history_) == (type(model), model.get_params(), model.history_)
    assert loaded.predict(trees).dtype == np.int64
    np.testing.assert_array_equal(loaded.predict_proba(trees), model.predict_proba(trees))


def test_a_file_of_format_1_still_predicts_the_same():
    """If this fails after a release, raise `storage.VERSION` and keep reading this file. Do not write it again."""
    model = rw.load(Path(__file__).with_name("format_1.safetensors"))
    table = model.predict_table(rw.read(DATA / "plans.jsonl.gz", **model.reading_)[40:43], interval=0.8)
    np.testing.assert_allclose(table["prediction"], [0.10877, 5.3991, 0.13162], rtol=1e-3)
    np.testing.assert_allclose(table["upper"], [0.42394, 21.043, 0.51298], rtol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda description: description.update(estimator="this.Zen"),
        lambda description: description["records"].update(model_="this"),
        lambda description: description["blueprint"].update(hidden_size=9),
        lambda description: description["blueprint"].update(hidden_size=10**6),
        lambda description: description.update(members=10**9),
        lambda description: description["target"].update(criterion="this"),
        lambda description: description["target"].update(temperatures=["hot"]),
        lambda description: description.pop("encoder"),
    ],
)
def test_a_file_can_name_only_what_is_in_the_tables(change, tmp_path):
    rw.Classifier(hidden_size=5, epochs=1).fit(pairs(10), "sorted").save(tmp_path / "odd.safetensors")
    description, arrays = storage.load(tmp_path / "odd.safetensors")
    change(description)
    storage.save(tmp_path / "odd.safetensors", description, arrays)
    with pytest.raises(rw.ModelFileError, match=r"odd\.safetensors"):
        rw.load(tmp_path / "odd.safetensors")
    assert "this" not in sys.modules
