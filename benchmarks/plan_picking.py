"""Picking among a query's candidate plans on a real PostgreSQL, as docs/pairs-and-ranking.md reports it.

    python benchmarks/plan_picking.py collect candidates.jsonl
    python benchmarks/plan_picking.py pick candidates.jsonl

It needs `psycopg`, which finds the server through PGHOST, PGPORT, PGUSER and so on. The database and the queries are
the synthetic ones of examples/data/collect_plans.py. The tables are temporary, so nothing is left behind.

`collect` times each distinct plan that the `enable_*` settings give. `pick` trains on the first two thirds of the
queries, and then runs the other third afresh, with no time limit: as the planner would, as each model picked, and
with the plan that was fastest in `collect`. With `--tune` it stays within the first two thirds, and runs nothing.
"""

import argparse
import json
import random
import runpy
from pathlib import Path

import numpy as np
import psycopg

import rootward as rw

WORKLOAD = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "data" / "collect_plans.py"))
TIME = "Execution Time"
SWITCHES = ("nestloop", "hashjoin", "mergejoin", "seqscan", "indexscan", "bitmapscan", "hashagg", "sort")
CANDIDATES = [
    (),
    *((switch,) for switch in SWITCHES),
    ("nestloop", "mergejoin"),
    ("hashjoin", "mergejoin"),
    ("nestloop", "hashjoin"),
    ("seqscan", "bitmapscan"),
    ("hashjoin", "mergejoin", "seqscan"),
]
DISABLED = 1e10  # what the planner adds to the cost of a step that is switched off, but that it cannot avoid


def connect():
    connection = psycopg.connect(autocommit=True, prepare_threshold=None)
    connection.execute(WORKLOAD["SETUP"].replace("\\g /dev/null", ";"))
    return connection


def explain(connection, query, off, run=False, limit=0):
    settings = [f"enable_{switch} = off" for switch in off] + [f"statement_timeout = {round(limit)}"]
    with connection.transaction():
        connection.execute("; ".join(f"SET LOCAL {setting}" for setting in settings))
        return connection.execute(f"EXPLAIN (ANALYZE {run}, TIMING OFF, FORMAT JSON) {query}").fetchone()[0][0]


def collect(path, count):
    connection, rng = connect(), random.Random(1)
    queries = list(dict.fromkeys(WORKLOAD["query"](rng) for _ in range(2 * count)))[:count]
    with open(path, "w") as file:
        for number, query in enumerate(queries):
            seen, limit = [], 0
            for off in CANDIDATES:
                plan = explain(connection, query, off)
                if plan in seen or plan["Plan"]["Total Cost"] >= DISABLED:
                    continue
                seen.append(plan)
                try:
                    time = explain(connection, query, off, True, limit)[TIME]
                except psycopg.errors.QueryCanceled:
                    time = 2 * limit  # a guess that only training sees
                limit = limit or 2 * time + 10  # the planner's own plan comes first
                print(json.dumps(plan | {TIME: time, "query": number, "sql": query, "off": " ".join(off)}), file=file)


def pick(path, seeds, tune):
    plans = rw.read(path)
    for _ in range(1 + tune):
        later = plans.globals["query"] > plans.globals["query"].max() * 2 / 3
        plans, test = plans[~later], plans[later]
    query, times = test.globals["query"], test.globals[TIME]
    planners = np.unique(query, return_index=True)[1]

    def lowest(scores):
        return np.lexsort([scores, query])[planners]

    picks = {"planner": planners, "best possible": lowest(times)}
    for seed in range(seeds):
        picks[f"Ranker, seed {seed}"] = rw.Ranker(by="query", random_state=seed).fit(plans, TIME).pick(test)
        if tune:
            model = rw.Regressor(random_state=seed).fit(plans, TIME, groups="query")
            picks[f"Regressor, seed {seed}"] = lowest(model.predict(test))
    if not tune:
        times = rerun(test, np.unique(list(picks.values())))
    print(f"Trained on {len(plans):,} plans. {len(planners)} held-out queries have {len(test):,} plans.")
    for name, rows in picks.items():
        faster, slower = (times[rows] < times[planners] / 1.2).sum(), (times[rows] > times[planners] * 1.2).sum()
        print(f"{name:20} {times[rows].sum():7,.0f} ms   over 1.2 times as fast: {faster:3}, as slow: {slower:3}")


def rerun(plans, rows, repeats=3):
    """The median time of each of these plans."""
    connection, times = connect(), np.full((repeats, len(plans)), np.nan)
    for repeat in range(repeats):
        for row in np.random.default_rng(repeat).permutation(rows):
            off = (plans.globals["off"][row] or "").split()
            times[repeat, row] = explain(connection, plans.globals["sql"][row], off, True)[TIME]
    return np.median(times, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["collect", "pick"])
    parser.add_argument("path")
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    if arguments.step == "collect":
        collect(arguments.path, arguments.queries)
    else:
        pick(arguments.path, arguments.seeds, arguments.tune)


if __name__ == "__main__":
    main()
