"""Accuracy of the graph models on public data, as docs/accuracy-graphs.md reports it.

    python benchmarks/accuracy_graphs.py --data DATA TASK[:MODEL] ... [--runs N] [--tune] [--set NAME=VALUE ...]

DATA holds the folders babi_graphs, chickenpox, citeseer, cora, esol, freesolv, go_slim, lastfm, los_loop and tu. A run
is a seed or a fold, and by default a task does all of its protocol's. With --tune, no test label is used.
On cora and citeseer, the model `no-graph` is logistic regression on the words alone.
"""

import argparse
import gzip
import json
import runpy
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

import rootward as rw
from rootward.formats import parser

EXAMPLES = Path(__file__).parent.parent / "examples"
read = cache(rw.read)


def citations(name, data, run, tune, params):
    graph = read(data / name)
    label, split = graph.nodes["label"], graph.nodes["split"]
    train, valid, test = (np.where(split == part, label, np.nan) for part in ("train", "val", "test"))
    if params.get("model") == "no-graph":
        known = split == "train"
        words = LogisticRegression().fit(graph.nodes["features"][known], label[known])
        return {"accuracy": 100 * words.score(graph.nodes["features"][split == "test"], label[split == "test"])}
    model = rw.Classifier(use="features", random_state=run, **params).fit(graph, train, valid=(graph, valid))
    return {"accuracy": 100 * model.score(graph, valid if tune else test), "epochs": model.history_[-1]["epoch"]}


def fold(splitter, graphs, y, run, tune):
    train, test = list(splitter.split(y, y))[run]
    if tune:
        train, test = train_test_split(train, test_size=0.2, random_state=0)
    return graphs[train], y[train], graphs[test], y[test]


def tu(name, data, run, tune, params):
    graphs = read(data / "tu" / name)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    train, y, test, truth = fold(folds, graphs, graphs.globals["class"], run, tune)
    model = rw.Classifier(ignore="class", **params).fit(train, y)
    return {"accuracy": 100 * model.score(test, truth), "epochs": model.history_[-1]["epoch"]}


@cache
def molecules(name, data):
    """From the SMILES alone: both files also hold computed estimates."""
    if name == "esol":
        table = pd.read_csv(data / "esol" / "delaney-processed.csv")
        smiles, y = table["smiles"], table["measured log solubility in mols per litre"]
    else:
        table = pd.read_csv(data / "freesolv" / "database.txt", sep=";", skiprows=3, header=None, usecols=[1, 3])
        smiles, y = table[1], table[3]
    return rw.Structures.concatenate(map(parser("smiles"), smiles.str.strip())), y.to_numpy()


def solvation(name, data, run, tune, params):
    train, y, test, truth = fold(KFold(5, shuffle=True, random_state=0), *molecules(name, data), run, tune)
    model = rw.Regressor(**params).fit(train, y)
    return {"rmse": model.evaluate(test, truth)["rmse"], "epochs": model.history_[-1]["epoch"]}


def lastfm(data, run, tune, params):
    def table(name):
        return pd.read_csv(data / "lastfm" / name, sep="\t", header=None, usecols=[0, 1], names=["user", "item"])

    train, test = table("data1.txt.gz"), table("test1.txt")
    if tune:
        train, test = train_test_split(train, test_size=0.1, random_state=0)
    params = dict(params)
    relations = {("user", "friend", "user"): table("trustnetwork.txt.gz")} if params.pop("friends", True) else None
    model = rw.Recommender(random_state=run, **params).fit(train, relations=relations)
    return model.evaluate(test) | {"epochs": model.history_[-1]["epoch"]}


def los_loop(data, run, tune, params):
    speeds = pd.read_csv(data / "los_loop" / "los_speed.csv.gz").to_numpy()
    train, test = (speeds[:1324], speeds[1324:1612]) if tune else (speeds[:1612], speeds[1612:])
    model = rw.Forecaster(random_state=run, **params)
    model.fit(train, np.loadtxt(data / "los_loop" / "los_adj.csv", delimiter=","))
    return model.evaluate(test) | {"epochs": model.history_[-1]["epoch"]}


def chickenpox(data, run, tune, params):
    content = json.loads(gzip.decompress((data / "chickenpox" / "chickenpox.json.gz").read_bytes()))
    cases, graph = np.array(content["FX"]), rw.Structures.from_edges([content["edges"]])
    train, test = (cases[:337], cases[333:417]) if tune else (cases[:417], cases[413:])
    model = rw.Forecaster(window=4, horizon=1, random_state=run, **params).fit(train, graph)
    return {"mse": model.evaluate(test)["rmse"] ** 2, "epochs": model.history_[-1]["epoch"]}


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]


def babi(task, data, run, tune, params):
    return example("babi")(data / "babi_graphs", task, seed=run, tune=tune, **params)


def go_slim(data, run, tune, params):
    files = data / "go_slim" / "goslim_generic.obo.gz", data / "go_slim" / "slim_association.gz"
    return example("ontology")(*files, seed=run, **params)


def simulated(name, data, run, tune, params):
    return example(name)(seed=run, **params)


# Each task's function, and the runs of its protocol.
TASKS = {
    **{name: (partial(citations, name), 10) for name in ("cora", "citeseer")},
    **{name.lower(): (partial(tu, name), 10) for name in ("NCI1", "MUTAG", "PTC_MR", "PROTEINS_full")},
    **{name: (partial(solvation, name), 5) for name in ("esol", "freesolv")},
    **{f"babi{task}": (partial(babi, task), 5) for task in (4, 15, 16, 18, 19)},
    "lastfm": (lastfm, 1),
    "los_loop": (los_loop, 1),
    "chickenpox": (chickenpox, 1),
    "go_slim": (go_slim, 1),
    **{name: (partial(simulated, name), 1) for name in ("detection", "connectivity")},
}


def main(arguments=None):
    command = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    command.add_argument("tasks", nargs="+", metavar="TASK[:MODEL]", help=", ".join(TASKS))
    command.add_argument("--data", type=Path, required=True)
    command.add_argument("--runs", type=int)
    command.add_argument("--tune", action="store_true")
    command.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE", help="a parameter, as JSON")
    options = command.parse_args(arguments)
    given = {name: json.loads(value) for name, _, value in (pair.partition("=") for pair in options.set)}
    for task in options.tasks:
        name, _, model = task.partition(":")
        (function, runs), params, start = TASKS[name], given | ({"model": model} if model else {}), time.process_time()
        figures = pd.DataFrame(
            [function(options.data, run, options.tune, params) for run in range(options.runs or runs)]
        )
        shown = ", ".join(f"{key} {column.mean():.4g} ± {column.std(ddof=0):.2g}" for key, column in figures.items())
        cost = f"{len(figures)} runs, {time.process_time() - start:.0f} CPU-seconds"
        print(task, *options.set, "(tuning)" * options.tune, f"{shown} ({cost})", flush=True)


if __name__ == "__main__":
    main()
