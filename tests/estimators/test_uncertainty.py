import numpy as np
import pytest
import torch

import rootward as rw
from rootward import formats
from rootward.training import calibration
from tests.training.samples import SMALL, leaves, pairs

TRAIN, TEST = pairs(300), pairs(100, seed=1)


def noisy(count, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=count)
    return leaves(count, size=size, time=np.exp(2 * size + rng.normal(size=count) / 2))


def test_intervals_cover_what_they_promise_and_survive_saving(tmp_path):
    rw.Regressor(**SMALL | {"epochs": 3}).fit(noisy(300, 0), "time", valid=noisy(3000, 1)).save(tmp_path / "m")
    model, test = rw.load(tmp_path / "m"), noisy(4000, 2)
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(test, coverage)
        assert ((lower <= test.globals["time"]) & (test.globals["time"] <= upper)).mean() == pytest.approx(
            coverage, abs=0.03
        )
    assert (lower > 0).all() and np.median(upper / lower) < 7  # the noise alone spans a factor of 5.2


@pytest.mark.parametrize(("coverage", "message"), [(0.99, "needs 99 held-out errors.*has 30"), (90, "between 0 and 1")])
def test_an_interval_that_cannot_be_kept_is_refused(coverage, message):
    with pytest.raises(rw.DataError, match=message):
        calibration.margin([1.0] * 30, coverage)


def test_the_temperature_undoes_overconfidence_but_never_claims_certainty():
    torch.manual_seed(0)
    logits = torch.randn(5000, 3) * 2
    truth = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert calibration.temperature(3 * logits, truth, torch.ones(5000)) == pytest.approx(3, rel=0.06)
    sure = torch.tensor([[9.0, 0.0]] * 20)
    temperature = calibration.temperature(sure, torch.zeros(20, dtype=torch.int64), torch.ones(20))
    assert (sure / temperature).softmax(1)[0, 0].item() == pytest.approx(21 / 22, abs=0.002)


def test_a_classifier_that_memorised_noise_admits_it():
    rng = np.random.default_rng(0)
    train, valid = (leaves(count, noise=rng.normal(size=(count, 40)), y=rng.random(count) < 0.5) for count in (40, 300))
    model = rw.Classifier(**SMALL | {"epochs": 1, "batch_size": 1}).fit(train, "y", valid=valid)
    assert model.predict_proba(valid).max(1).mean() < 0.58
    model.target_.temperatures = [1.0]
    assert model.predict_proba(valid).max(1).mean() > 0.6


def test_an_ensemble_averages_members_that_differ(tmp_path):
    single, model = (rw.Regressor(**SMALL | {"epochs": 2}, ensemble=n).fit(TRAIN, "total") for n in (1, 3))
    batch = model.encoder_.transform(TEST)
    each = [model.target_.decode(member(batch).detach())[0] for member in model.network_.members]
    np.testing.assert_allclose(each[0], single.predict(TEST), atol=1e-5)
    assert abs(each[1] - each[2]).max() > 0.01
    np.testing.assert_allclose(model.predict(TEST), np.mean(each, 0), atol=1e-5)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(rw.load(tmp_path / "m").predict(TEST), model.predict(TEST))
    explanation = model.explain(TEST[:2])
    np.testing.assert_allclose(explanation.value, model.predict(TEST[:2]), atol=1e-4)


def test_new_categories_and_far_numbers_are_flagged():
    model, odd = rw.Classifier(**SMALL | {"epochs": 1}).fit(TRAIN, "sorted"), pairs(4, seed=2)
    odd.nodes["letter"][4], odd.nodes["amount"][8], odd.globals["total"][3] = "z", 40.0, -1e9
    reasons = ["", "letter 'z' is new", "amount 40 is out of range", "total -1e+09 is out of range"]
    assert model.unfamiliar(odd).tolist() == reasons
    assert not model.unfamiliar(TEST).any()
    on_nodes = rw.Regressor(**SMALL | {"epochs": 1}).fit(TRAIN, "amount")
    assert np.flatnonzero(on_nodes.unfamiliar(odd)).tolist() == [4, 9, 10, 11]


def test_in_documents_a_new_name_is_no_news_but_a_new_country_is(tmp_path):
    lines = [f'{{"name": "n{n}", "country": "{"ab"[n % 2]}", "age": {n % 50}, "y": {n % 2}}}' for n in range(300)]
    (tmp_path / "people.jsonl").write_text("\n".join(lines))
    model = rw.Classifier(**SMALL | {"epochs": 1}).fit(rw.read(tmp_path / "people.jsonl", target="y"), "y")

    def reasons(**changes):
        return model.unfamiliar(formats.parse({"name": "new", "country": "a", "age": 9} | changes, **model.reading_))[0]

    assert reasons() == ""
    assert "'Atlantis' is new" in reasons(country="Atlantis")
    assert "900 is out of range" in reasons(age=900)
    assert "pet" in reasons(pet="cat")
