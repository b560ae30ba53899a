import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import rootward as rw
from rootward.models import recommendation


def tastes():
    """Each of 60 users likes the ten items of one of six genres. Six of them are known."""
    random = np.random.default_rng(0)
    events = pd.DataFrame([(user, user % 6 * 10 + item) for user in range(60) for item in random.permutation(10)])
    events.columns, known = ["user", "item"], events.index % 10 < 6
    return events[known], events[~known]


def small(**params):
    return rw.Recommender(**{"hidden_size": 16, "epochs": 3, "validation_fraction": 0} | params)


@pytest.fixture(scope="module")
def fitted():
    return small(validation_fraction=0.1).fit(tastes()[0])


@pytest.mark.parametrize("model", recommendation.MODELS)
def test_it_finds_the_rest_of_a_genre(model, monkeypatch):
    monkeypatch.setattr(recommendation, "CANDIDATES", 40)  # so that rivals are sampled
    train, test = tastes()
    assert small(model=model).fit(train).evaluate(test, k=4)["recall"] > 0.9


def test_all_seen_items_are_left_out_even_those_held_out_for_validation(fitted):
    found = fitted.recommend(k=100)
    assert len(found) == 60 * 54 and found.merge(tastes()[0]).empty
    assert (
        found["rank"].tolist() == [*range(1, 55)] * 60 and (found.groupby("user")["score"].diff().dropna() <= 0).all()
    )


@pytest.mark.parametrize("kind", ["user", "film"])
def test_a_friend_or_a_second_domain_serves_a_user_without_events(kind):
    train, users = tastes()[0], np.arange(66)
    pairs = np.column_stack([users, (users + 6) % 60 if kind == "user" else users % 6])
    found = small().fit(train, {("user", "knows", kind): pairs}).recommend(range(60, 66), k=5)
    assert (found["item"] // 10 == found["user"] % 6).mean() > 0.7  # chance is 1 in 6


def test_figures_count_strangers_as_misses_and_skip_what_was_seen(fitted):
    ranked, seen = fitted.recommend(0, k=9)["item"], tastes()[0]["item"].iloc[0]
    events = [(0, ranked[1]), (0, ranked[1]), (0, ranked[8]), (0, "new"), (0, seen), ("stranger", ranked[0])]
    ndcg = 1 / np.log2(3) / (1 + 1 / np.log2(3) + 1 / 2)
    assert fitted.evaluate(events, k=3) == pytest.approx({"recall": 1 / 3 / 2, "ndcg": ndcg / 2})


def test_a_file_in_another_order_and_spelling_gives_the_same_model(fitted, tmp_path):
    table = tastes()[0].sample(frac=1, random_state=0).assign(plays=3).astype({"item": float})
    text = table[["plays", "item", "user"]].to_csv(sep=";", index=False, header=["Plays", "Item ID", "USER"])
    (tmp_path / "events.csv").write_text(f"Listening\n\n{text}")
    pd.testing.assert_frame_equal(clone(fitted).fit(tmp_path / "events.csv").recommend(), fitted.recommend())


def test_it_survives_a_file_and_a_pickle(tmp_path):
    model = small(epochs=1).fit([("007", "=tea"), ("7", "jam"), ("7", "é")])
    model.save(tmp_path / "model")
    for copy in model, rw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.recommend(7)[["user", "item"]].to_numpy().tolist() == [["7", "=tea"]]
        pd.testing.assert_frame_equal(copy.recommend(), model.recommend())


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "ann,tea\nann,jam\n"])
def test_a_first_row_of_events_is_not_taken_for_a_header(text, tmp_path):
    (tmp_path / "events.csv").write_text(text)
    with pytest.raises(rw.FormatError, match="header"):
        small().fit(tmp_path / "events.csv")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.recommend(["nobody"]), "'nobody' was not in training"),
        (lambda m: m.recommend(k=0), "k must be"),
        (lambda m: m.evaluate(tastes()[0]), "none of these events"),
        (lambda m: small().fit([(1, 2), (3, None)]), "row 1: an id is missing"),
        (lambda m: small().fit(pd.DataFrame({"a": [1], "b": [1], "c": [1]})), "needs the columns 'user' and 'item'"),
        (lambda m: small().fit(pd.DataFrame({"item": [1], "plays": [1]})), "needs the columns"),
        (lambda m: small().fit(tastes()[0][:0]), "no events"),
        (lambda m: small().fit([(1, 2)], {"friend": [(1, 2)]}), "key is like"),
        (lambda m: small(model="svd").fit([(1, 2)]), "lightgcn, ngcf, pinsage"),
        (lambda m: small().recommend(), "not been fitted"),
    ],
)
def test_mistakes_are_named(fitted, call, message):
    with pytest.raises(rw.DataError, match=message):
        call(fitted)
