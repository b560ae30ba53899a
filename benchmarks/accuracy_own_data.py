"""Accuracy with default options on public data, as docs/accuracy-own-data.md reports it.

    python benchmarks/accuracy_own_data.py --data DATA [--seeds 3] [TASK ...]

DATA holds the folders sst, inex, query_plans_imdb and query_plans_tpch. With --tune, each task is scored on data
split off from its training data, and no test label is used.
"""

import argparse
import json
import random
import runpy
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict, train_test_split

import rootward as rw
from rootward.training.metrics import q_errors

TIME = "Execution Time"


def sst(data, params, tune):
    train, valid, test = (rw.read(data / "sst" / f"{name}.txt.gz") for name in ("train", "dev", "test"))
    return rw.Classifier(**params).fit(train, "label", valid=valid).evaluate(valid if tune else test)


def inex(year, data, params, tune):
    train, test = (rw.read(data / "inex" / f"inex{year}.{name}.elastic.tree.gz") for name in ("train", "test"))
    if tune:
        train, test = train_test_split(train, test_size=0.25, random_state=params["random_state"])
    return rw.Classifier(**params).fit(train, "class").evaluate(test)


def pooled_q_errors(plans, splits, params, groups=None):
    ratios = []
    for train, test in splits:
        model = rw.Regressor(**params).fit(plans[train], TIME, groups=None if groups is None else groups[train])
        ratios += q_errors(model.predict(plans[test]), plans.globals[TIME][test]).tolist()
    return summary(ratios)


def summary(ratios):
    return {
        "median_q_error": np.median(ratios),
        "p90_q_error": np.quantile(ratios, 0.9),
        "mean_q_error": np.mean(ratios),
    }


def imdb(data, params, tune):
    plans = rw.read(data / "query_plans_imdb" / "synthetic_plan.csv.gz")
    folds = KFold(5, shuffle=True, random_state=0)
    splits = list(folds.split(plans))
    if tune:  # inside the first fold's training data
        plans = plans[splits[0][0]]
        splits = folds.split(plans)
    return pooled_q_errors(plans, splits, params)


def imdb_cost(data, params, tune):
    """The planner's own cost, with a line fitted from its logarithm to that of the time."""
    plans = rw.read(data / "query_plans_imdb" / "synthetic_plan.csv.gz")
    costs, times = np.log(plans.nodes["Total Cost"][plans.roots])[:, None], plans.globals[TIME]
    logs = cross_val_predict(LinearRegression(), costs, np.log(times), cv=KFold(5, shuffle=True, random_state=0))
    return summary(q_errors(np.exp(logs), times))


@cache
def read_tpch(data):
    files = {int(path.name.split("_")[1]): path for path in (data / "query_plans_tpch").glob("query_*")}
    parts = [rw.read(files[number]) for number in sorted(files)]
    return rw.Structures.concatenate(parts), np.repeat(sorted(files), [len(part) for part in parts])


def tpch(data, params, tune):
    plans, _ = read_tpch(data)
    split = partial(train_test_split, test_size=0.2, random_state=0)
    train, test = split(np.arange(len(plans)))
    return pooled_q_errors(plans, [split(train) if tune else (train, test)], params)


def tpch_unseen(data, params, tune):
    plans, templates = read_tpch(data)
    held_out = [[6, 12, 17, 22], [5, 11, 16, 21], [4, 10, 15, 20], [3, 9, 14, 19], [1, 7, 13, 18]]
    splits = [(~np.isin(templates, fold), np.isin(templates, fold)) for fold in held_out]
    if tune:  # inside the first fold's training data, thinned
        kept = np.flatnonzero(splits[0][0])[::5]
        plans, templates = plans[kept], templates[kept]
        splits = GroupKFold(4).split(templates, groups=templates)
    return pooled_q_errors(plans, splits, params, templates)


def orders(data, params, tune):
    import pandas as pd

    generate = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "data" / "generate.py"))["orders"]
    train, test, rng = list(generate(4000, seed=1)), list(generate(2000, seed=2 if tune else 3)), random.Random(0)

    def read(documents, shuffle=False):
        hook = (lambda pairs: dict(rng.sample(pairs, len(pairs)))) if shuffle else dict
        lines = (json.dumps(json.loads(json.dumps(document), object_pairs_hook=hook)) for document in documents)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "orders.jsonl").write_text("\n".join(lines))
            return rw.read(path, target="review.flagged")

    model = rw.Classifier(**params).fit(read(train), "review.flagged")
    changed = model.predict_proba(read(test)) != model.predict_proba(read(test, shuffle=True))

    # json_normalize leaves lists alone, so give it the items by position.
    flat = pd.json_normalize([order | {"items": dict(enumerate(order["items"]))} for order in train + test])
    labels, table = flat.pop("review.flagged"), pd.get_dummies(flat.drop(columns="id"))
    boosting = HistGradientBoostingClassifier(random_state=0).fit(table[: len(train)], labels[: len(train)])
    flattened = boosting.score(table[len(train) :], labels[len(train) :])
    return model.evaluate(read(test)) | {"changed_by_shuffling": changed.mean(), "flattened_accuracy": flattened}


def latency(data, params, tune):
    """Microseconds for `predict` on one parsed plan."""
    plans, _ = read_tpch(data)
    model = rw.Regressor(**params | {"epochs": 1}).fit(plans[::5], TIME)
    singles, times = [plans[index] for index in range(0, len(plans), 5)], []
    for plan in singles:  # each is predicted once, so nothing about it is cached
        start = time.perf_counter()
        model.predict(plan)
        times.append(1e6 * (time.perf_counter() - start))
    return {"median_us": np.median(times), "p99_us": np.quantile(times, 0.99)}


TASKS = {
    "sst": sst,
    "inex05": partial(inex, "05"),
    "inex06": partial(inex, "06"),
    "imdb": imdb,
    "imdb-cost": imdb_cost,
    "tpch": tpch,
    "tpch-unseen": tpch_unseen,
    "orders": orders,
    "latency": latency,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"some of: {', '.join(TASKS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--params", type=json.loads, default={}, help='for the estimators, such as {"model": "basic"}')
    arguments = parser.parse_args()

    for task in arguments.tasks or TASKS:
        wall, cpu, seeds = time.perf_counter(), time.process_time(), range(arguments.seeds)
        runs = [
            TASKS[task](arguments.data, arguments.params | {"random_state": seed}, arguments.tune) for seed in seeds
        ]
        wall, cpu = (time.perf_counter() - wall) / len(runs), (time.process_time() - cpu) / len(runs)
        print(f"{task} ({wall:.0f} s a seed, {cpu:.0f} s of CPU)")
        for name in runs[0]:
            each = [run[name] for run in runs]
            print(f"  {name:22}{np.mean(each):8.4f}   ({', '.join(f'{value:.4f}' for value in each)})", flush=True)


if __name__ == "__main__":
    main()
