"""Accuracy of reservoirs, cascades and maps on public data, as docs/reservoirs.md and docs/maps.md report it.

    python benchmarks/accuracy_without_backpropagation.py --data DATA [--seeds 3] [TASK ...]

DATA holds the folders alkanes, inex and tu. A task is MODEL:SET, such as tree-esn:inex05. With --tune, each task is
scored on data split off from its training data (from that of the first fold), and no test label is used.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

import rootward as rw

TASKS = [
    *("tree-esn:inex05", "tree-esn:inex06", "tree-esn:alkanes", "reccc:alkanes", "nn4g:alkanes"),
    *("graph-esn:MUTAG", "graph-esn:NCI1", "som-sd:inex05"),
]


def inex(name, data):
    train, test = (rw.read(data / "inex" / f"{name}.{part}.elastic.tree.gz") for part in ("train", "test"))
    return train + test, "class", [np.split(np.arange(len(train) + len(test)), [len(train)])]


def alkanes(data):
    """The carbon skeletons alone: no descriptors, no hydrogen counts and no other column of the table."""
    molecules = rw.read(data / "alkanes" / "alkanes.csv", descriptors=False)
    target = {"boiling point": molecules.globals["boiling_point_c"]}
    skeletons = rw.Structures(molecules.counts, molecules.ends, globals=target)
    return skeletons, "boiling point", list(KFold(10, shuffle=True, random_state=0).split(skeletons))


def tu(name, data):
    graphs = rw.read(data / "tu" / name)
    graphs.edges.pop("edge_label", None)  # the baselines do not use them
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return graphs, "class", list(folds.split(graphs, graphs.globals["class"]))


SETS = {
    "alkanes": alkanes,
    **{name: partial(inex, name) for name in ("inex05", "inex06")},
    **{name: partial(tu, name) for name in ("MUTAG", "NCI1")},
}


def estimator(model, target, params):
    if model == "som-sd":
        return rw.SelfOrganisingMap(**{"shape": (60, 60)} | params)
    # Leave-one-out errors choose a reservoir's settings, so it can train on everything.
    held_out = {"validation_fraction": 0} if model.endswith("esn") else {}
    return (rw.Classifier if target == "class" else rw.Regressor)(model, **held_out | params)


def run(model, structures, target, splits, params):
    """The accuracy in percent, or the mean absolute error; and the seconds of one fit, on the clock and of CPU."""
    scores, seconds = [], []
    for train, test in splits:
        start = np.array([time.perf_counter(), time.process_time()])
        fitted = estimator(model, target, params).fit(structures[train], target)
        seconds.append([time.perf_counter(), time.process_time()] - start)
        predicted, truth = fitted.predict(structures[test]), structures.globals[target][test]
        scores.append(100 * np.mean(predicted == truth) if target == "class" else abs(predicted - truth).mean())
    return np.mean(scores), *np.mean(seconds, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"by default: {', '.join(TASKS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--params", type=json.loads, default={}, help='for the estimators, such as {"hidden_size": 50}')
    arguments = parser.parse_args()

    for task in arguments.tasks or TASKS:
        model, name = task.split(":")
        structures, target, splits = SETS[name](arguments.data)
        if arguments.tune:
            structures = structures[splits[0][0]]
            splits = list(KFold(5, shuffle=True, random_state=0).split(structures))[
                : 5 if len(structures) < 1000 else 1
            ]
        each = [arguments.params | {"random_state": seed} for seed in range(arguments.seeds)]
        scores, wall, cpu = np.array([run(model, structures, target, splits, params) for params in each]).T
        print(
            f"{task:26}{'accuracy' if target == 'class' else 'mean error'} {scores.mean():.2f} "
            f"({', '.join(f'{score:.2f}' for score in scores)}); a fit takes {wall.mean():.1f} s, "
            f"{cpu.mean():.1f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    main()
