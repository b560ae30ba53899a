"""Every model through the estimators and the command line, beside the same job on level-batched PyTorch.

    python benchmarks/estimators.py --data DATA [--no-commands] [MODEL ...]

No other library has these estimators, so the peer is the eager backend under the same features, optimiser and
validation. The two take turns, after a first fit that compiles; a figure is the best of its rounds.
"""

import argparse
import gc
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import rootward as rw
from rootward.engine import drivers
from rootward.estimators.graph_models import GRAPH_MODELS
from rootward.estimators.registry import MODELS


def functions(_):
    found = rw.read(sorted(map(str, Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))), by="function")
    found.globals["private"] = [name.startswith("_") for name in found.globals["name"]]
    return found


# name: the structures, the estimator and its target
TASKS = {
    "parses": (lambda data: rw.read(data / "sst/dev.txt.gz"), rw.Classifier, "label"),
    "plans": (lambda data: rw.read(data / "query_plans_tpch")[::10], rw.Regressor, "Execution Time"),
    "molecules": (lambda data: rw.read(data / "tu/NCI1")[::4], rw.Classifier, "class"),
    "functions": (functions, rw.Classifier, "private"),
}
MODEL_TASKS = {  # the others take plans
    **dict.fromkeys(["basic", "mv-rnn", "rntn", "nary-lstm", "bidirectional-lstm"], "parses"),
    **dict.fromkeys([*GRAPH_MODELS, "graph-esn", "nn4g"], "molecules"),
    **dict.fromkeys(["astnn", "tbcnn", "childsum-lstm"], "functions"),
}


@cache
def structures(task, data):
    return TASKS[task][0](data)


def eagerly():
    choose = drivers._choose
    return mock.patch.object(drivers, "_choose", lambda request, _: choose(request, "eager"))


def seconds(function, rounds):
    """On the default backend, and on the eager one."""
    times = [[], []]
    for _ in range(rounds):
        for found, backend in zip(times, (nullcontext, eagerly), strict=True):
            with backend():
                start = time.perf_counter()
                function()
                found.append(time.perf_counter() - start)
    return list(map(min, times))


def command_seconds(model, given, target, epochs):
    with tempfile.TemporaryDirectory() as folder:
        rw.write(given, path := Path(folder, "data.arrow"))
        command = [sys.executable, "-m", "rootward", "train", path, "--target", target, "--model", model]
        command += ["--epochs", epochs, "--no-baseline", "-o", Path(folder, "model")]
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - start


def row(model, arguments):
    _, kind, target = TASKS[task := MODEL_TASKS.get(model, "plans")]
    given, estimator = structures(task, arguments.data), kind(model, epochs=arguments.epochs)
    singles = list(given[:20])
    estimator.fit(given, target)
    gc.freeze()  # a full collection among PyTorch's modules would add 0.2 s to one side or the other
    fit = seconds(lambda: estimator.fit(given, target), arguments.rounds)
    every = seconds(lambda: estimator.predict(given), 1 + arguments.rounds)
    one = [total / len(singles) for total in seconds(lambda: [*map(estimator.predict, singles)], 1 + arguments.rounds)]
    entries = [f"{peer / ours:.1f} ({float(f'{1e3 * ours:.3g}'):g})" for ours, peer in (fit, every, one)]
    whole = "" if arguments.no_commands else f"{command_seconds(model, given, target, arguments.epochs):.1f}"
    return " | ".join(["", model, task, *entries, whole, ""]).strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(MODELS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--no-commands", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("error", rw.errors.FallbackWarning)
    print("| model | data | `fit` | `predict`, all | `predict`, one | `rootward train`, s |\n" + "|---" * 6 + "|")
    for model in arguments.models:
        print(row(model, arguments), flush=True)


if __name__ == "__main__":
    main()
