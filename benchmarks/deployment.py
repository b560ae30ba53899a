"""Intervals, calibration, retraining and serving, as docs/uncertainty.md, retraining.md and serving.md report them.

    python benchmarks/deployment.py --data DATA [--seeds 3] [TASK ...]

DATA holds the folders inex, query_plans_imdb and query_plans_tpch.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from functools import cache
from pathlib import Path

import accuracy_own_data
import numpy as np
from accuracy_own_data import TIME

import rootward as rw
from rootward import formats
from rootward.training.metrics import q_errors

EXAMPLE = Path(__file__).parents[1] / "examples" / "data" / "plans.jsonl.gz"
ROOTWARD = [sys.executable, "-m", "rootward"]
read_tpch = cache(accuracy_own_data.read_tpch)


def covered(model, plans):
    lower, upper = model.predict_interval(plans, 0.9)
    return (lower <= plans.globals[TIME]) & (plans.globals[TIME] <= upper), np.sqrt(upper / lower)


def show_coverage(name, results):
    each = ", ".join(f"{inside.mean():.1%}" for inside, _ in results)
    inside, factors = map(np.concatenate, zip(*results, strict=True))
    print(f"{name}: 90% intervals cover {inside.mean():.1%} ({each}); median factor {np.median(factors):.3g}")


def random_splits(data, seeds):
    sets = {"TPC-H": read_tpch(data)[0], "IMDB": rw.read(data / "query_plans_imdb" / "synthetic_plan.csv.gz")}
    for (name, plans), epochs, repeats in zip(sets.items(), (5, None), (seeds, 10 * seeds), strict=True):
        results = []
        for seed in range(repeats):
            test, train = np.split(np.random.default_rng(seed).permutation(len(plans)), [len(plans) // 5])
            model = rw.Regressor(epochs=epochs, random_state=seed).fit(plans[train], TIME)
            results.append(covered(model, plans[test]))
        show_coverage(f"{name}, random splits", results)


def new_templates(data, seeds):
    """Five folds of templates. The model of each is also retrained on 100 plans of two templates that it never saw."""
    plans, templates = read_tpch(data)
    plans, templates = plans[::2], templates[::2]
    coverage, flagged, errors = {"at random": [], "by template": []}, [], {}
    for fold in range(5):
        unseen = np.isin(templates, np.unique(templates)[fold::5])
        known, groups = plans[~unseen][::2], templates[~unseen][::2]
        base = rw.Regressor(epochs=10).fit(known, TIME)
        coverage["at random"].append(covered(base, plans[unseen]))
        coverage["by template"].append(covered(rw.Regressor(epochs=10).fit(known, TIME, groups=groups), plans[unseen]))
        flagged.append([(base.unfamiliar(part) != "").mean() for part in (plans[unseen], base.held_out_.structures)])
        for template in np.unique(templates[unseen])[::2]:
            own = plans[templates == template]
            few, test, old = own[:100], own[100:], base.held_out_.structures
            models = {
                "the old model": base,
                "from scratch": rw.Regressor().fit(few, TIME),
                "retrained": rw.Regressor(epochs=300).fit(few, TIME, start=base),
                "retrained, frozen": rw.Regressor(epochs=300, freeze=True).fit(few, TIME, start=base),
            }
            for name, model in models.items():
                found = [q_errors(model.predict(part), part.globals[TIME]) for part in (test, old)]
                errors.setdefault(name, []).append(found)
    for name, results in coverage.items():
        show_coverage(f"TPC-H, unseen templates, validated {name}", results)
    print("flagged as unfamiliar: {:.1%} of unseen templates' plans, {:.1%} of known".format(*np.mean(flagged, 0)))
    show_retraining(errors)


def new_workload(data, seeds):
    """From the TPC-H plans to 100 of the IMDB plans, which are of another schema."""
    base = rw.Regressor(epochs=10).fit(read_tpch(data)[0][::4], TIME)
    plans, errors = rw.read(data / "query_plans_imdb" / "synthetic_plan.csv.gz"), {}
    for seed in range(seeds):
        few, test = (plans[part] for part in np.split(np.random.default_rng(seed).permutation(len(plans)), [100]))
        for name, start in {"from scratch": None, "retrained": base}.items():
            model = rw.Regressor(epochs=300, random_state=seed).fit(few, TIME, start=start)
            found = [q_errors(model.predict(part), part.globals[TIME]) for part in (test, base.held_out_.structures)]
            errors.setdefault(name, []).append(found)
    show_retraining(errors)


def show_retraining(errors):
    scratch = np.array([new.mean() for new, _ in errors["from scratch"]])
    for name, cases in errors.items():
        new, old = map(np.concatenate, zip(*cases, strict=True))
        wins = (np.array([each.mean() for each, _ in cases]) < scratch).sum()
        print(
            f"{name}: q-error median {np.median(new):.4f}, p90 {np.quantile(new, 0.9):.4f}, mean {new.mean():.4f}; "
            f"beats scratch in {wins} of {len(cases)}; median on the old plans {np.median(old):.3f}"
        )


def calibration(data, seeds):
    train, test = (rw.read(data / "inex" / f"inex06.{name}.elastic.tree.gz") for name in ("train", "test"))
    model = rw.Classifier().fit(train, "class")
    raw = deepcopy(model)
    raw.target_.temperatures = [1.0]
    right = model.predict(test) == test.globals["class"]
    for name, each in {"uncalibrated": raw, "calibrated": model}.items():
        confidence = each.predict_proba(test).max(1)
        gap = abs(np.bincount((confidence * 15).astype(int), confidence - right)).sum() / len(test)
        print(f"INEX 2006, {name}: expected calibration error {gap:.2%} (accuracy {right.mean():.1%})")


def serving(data, seeds):
    lines = [line + b"\n" for line in gzip.decompress(EXAMPLE.read_bytes()).splitlines()]
    plans = rw.read(EXAMPLE)
    model = rw.Regressor(epochs=2).fit(plans, TIME)
    singles = [formats.parse(line, "plans") for line in lines * 5]
    model.predict(singles[0])
    print(
        f"model.predict on one plan: median {np.median([seconds(model.predict, one) for one in singles]) * 1e3:.3f} ms"
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := f"{folder}/model.safetensors")
        command = [*ROOTWARD, "predict", path, "-", "--interval", "0.9"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

            def ask(line):
                server.stdin.write(line)
                server.stdin.flush()
                assert "prediction" in json.loads(server.stdout.readline())

            ask(lines[0])
            times = np.array([seconds(ask, line) for line in lines * 10]) * 1e3
        print("a line to its answer: median {:.2f} ms, p99 {:.2f} ms".format(*np.quantile(times, [0.5, 0.99])))
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "rootward predict": [*ROOTWARD, "predict", path, EXAMPLE, "-o", f"{folder}/out.csv"],
        }
        for name, words in commands.items():
            print(f"{name}: {min(seconds(subprocess.check_output, words) for _ in range(seeds)):.2f} s")


def seconds(function, argument):
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


TASKS = {task.__name__: task for task in (random_splits, new_templates, new_workload, calibration, serving)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.tasks or TASKS:
        TASKS[name](arguments.data, arguments.seeds)
