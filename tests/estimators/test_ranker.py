from itertools import combinations

import numpy as np
import pytest

import rootward as rw
from rootward.estimators.ranker import Ranker
from rootward.training.ranking import LONGEST, Lists, ranking_scores


def candidates(queries, seed=0):
    """Three plans a query. What the query adds to their times cannot be seen, and dwarfs what their operators add."""
    rng = np.random.default_rng(seed)
    query, operator = np.arange(queries).repeat(3), np.concatenate([rng.permutation(4)[:3] for _ in range(queries)])
    order = rng.permutation(len(query))
    return rw.Structures.from_parents(
        [[-1]] * len(query),
        nodes={"operator": np.array(list("abcd"))[operator]},
        globals={"query": query, "time": operator + 30 * rng.normal(size=queries)[query]},
    )[order]


@pytest.mark.parametrize(("best", "choose"), [("lowest", min), ("highest", max)])
def test_picks_the_best_of_new_groups(best, choose, tmp_path):
    model = Ranker(by="query", best=best, epochs=20, hidden_size=16).fit(candidates(100), "time", baseline=True)
    assert list(model.encoder_.inputs_) == ["operator"]
    assert set(np.bincount(model.held_out_.structures.globals["query"])) == {0, 3}
    assert model.baselines_["constant"]["pair_accuracy"] == 0.5 and model.beaten_by() is None
    model.save(tmp_path / "model")
    model, plans = rw.load(tmp_path / "model"), candidates(20, seed=1)
    query, time = plans.globals["query"], plans.globals["time"]
    assert sorted(time[model.pick(plans)]) == sorted(choose(time[query == each]) for each in range(20))
    assert np.bincount(model.rank(plans)).tolist() == [0, 20, 20, 20]
    assert model.evaluate(plans)["mean_regret"] == 0 and model.score(plans) == 1


def test_scores():
    scores, truth = np.array([1, 2, 3, 5, 5, 0, 1, 0.0]), np.array([4, 2, 9, 1, 7, 3, 3, np.nan])
    found = ranking_scores(scores, truth, np.array([0, 0, 0, 1, 1, 2, 2, 0]))
    assert found == {"pair_accuracy": 2.5 / 4, "pick_accuracy": 0.25, "mean_regret": (2 + 3) / 2}


def test_lists_pair_all_of_a_small_group_and_stay_linear_in_a_large_one():
    groups = np.array([1, 0, 1, 1, 0, 2] + [3] * 5000)
    lists = Lists(groups)
    rows, first, second = lists.take(np.arange(3))
    pairs = {frozenset(pair) for pair in zip(rows[first], rows[second], strict=True)}
    assert pairs == {frozenset(pair) for group in ([0, 2, 3], [1, 4]) for pair in combinations(group, 2)}
    rows, first, _ = lists.take(np.arange(len(lists)))
    assert sorted(rows) == list(range(len(groups))) and len(first) < LONGEST * len(groups)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "name the column"),
        ({"by": "sql"}, "no structure column 'sql'"),
        ({"by": "time"}, "there is no order"),
        ({"by": "gaps"}, "structure 1 has no 'gaps'"),
        ({"by": "query", "best": "fastest"}, '"lowest" or "highest"'),
    ],
)
def test_refusals(params, message):
    plans = candidates(2)
    plans.globals["gaps"] = ["a", None] * 3
    with pytest.raises(rw.DataError, match=message):
        Ranker(**params).fit(plans, "time")
