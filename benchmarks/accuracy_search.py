"""Accuracy of the parser and the autoencoder, as docs/parsing.md and docs/autoencoders.md report it.

    python benchmarks/accuracy_search.py --data DATA [--seed 0] [TASK ...]

DATA holds the folders gum_const and inex.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import rootward as rw
from rootward.structures import topology
from rootward.training.treebanks import Brackets, bracket_scores


def gum(data, seed):
    train, valid, test = (rw.read(data / "gum_const" / f"{split}.ptb.gz") for split in ("train", "dev", "test"))
    gold = Brackets.of(test)
    ends = topology.offsets(gold.lengths)[1:].repeat(gold.lengths)
    right_branching = gold._replace(start=np.arange(len(ends)), end=ends, labels=gold.tags)
    yield "right-branching", {"unlabelled_f1": bracket_scores(right_branching, gold)["unlabelled_f1"]}
    parser = rw.Parser(epochs=15, random_state=seed).fit(train, valid=valid)
    for search in "greedy", "beam", "chart":
        yield search, parser.set_params(search=search).evaluate(test)
    yield "greedy, binary", bracket_scores(Brackets.of(parser.set_params(search="greedy").parse(test, True)), gold)


def term(rng, size):
    if size == 1:
        return (rng.choice("abc"),)
    if size == 2 or rng.random() < 1 / 3:
        return "g", term(rng, size - 1)
    left = rng.randint(1, size - 2)
    return rng.choice("fh"), term(rng, left), term(rng, size - 1 - left)


def terms(data, seed):
    """Synthetic terms of up to 15 nodes, none of them twice."""
    rng, distinct = random.Random(seed + 1), {}
    while len(distinct) < 24_000:
        distinct[term(rng, rng.randint(1, 15))] = None
    trees = rw.Structures.from_nested(rng.sample([*distinct], 24_000), lambda t: t[1:], {"label": lambda t: t[0]})
    test, valid, train = trees[:2000], trees[2000:4000], trees[4000:]
    wanted = np.array(rw.write(test, format="brackets").splitlines())
    for form, latent in [
        ("unfolding", "plain"),
        ("unfolding", "variational"),
        ("unfolding", "wasserstein"),
        ("raam", "plain"),
    ]:
        model = rw.Autoencoder(form, latent, epochs=3, batch_size=64, random_state=seed).fit(train, valid=valid)
        same = wanted == rw.write(model.decode(model.encode(test)), format="brackets").splitlines()
        made = model.sample(1000, random_state=seed)
        wrong = made.arity != [{"f": 2, "h": 2, "g": 1}.get(label, 0) for label in made.nodes["label"]]
        figures = {"exact": same.mean(), "exact at 15 nodes": same[test.sizes == 15].mean()}
        yield f"{form}, {latent}", figures | {"well-formed samples": 1 - made.pool(wrong, "max").mean()}


def inex(data, seed):
    """Train without one class, whose test documents are then the anomalies."""
    train, test = (rw.read(data / "inex" / f"inex05.{split}.elastic.tree.gz") for split in ("train", "test"))
    labels, rows = np.eye(1 + max(side.nodes["label"].max() for side in (train, test)), dtype=np.float32), []
    train_counts, test_counts = (side.pool(labels[side.nodes["label"]], "sum") for side in (train, test))
    settings = {"latent_weight": 1, "code_size": 8, "hidden_size": 64, "learning_rate": 0.005, "epochs": 8}
    for held in np.unique(train.globals["class"]):
        normal, is_anomaly = train.globals["class"] != held, test.globals["class"] == held
        model = rw.Autoencoder(latent="variational", random_state=seed, **settings).fit(train[normal])
        forest = IsolationForest(random_state=seed).fit(train_counts[normal])
        scores = {"autoencoder": model.anomaly_score(test), "isolation forest": -forest.score_samples(test_counts)}
        rows.append({name: roc_auc_score(is_anomaly, score) for name, score in scores.items()})
        yield f"AUC, class {held}", rows[-1]
    yield "mean AUC", {name: np.mean([row[name] for row in rows]) for name in rows[0]}


TASKS = {task.__name__: task for task in (gum, terms, inex)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"some of: {', '.join(TASKS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for task in arguments.tasks or TASKS:
        start = time.process_time()
        for row, figures in TASKS[task](arguments.data, arguments.seed):
            print(f"{task}, {row}: " + ", ".join(f"{name} {x:.4f}" for name, x in figures.items()), flush=True)
        print(f"{task} took {time.process_time() - start:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
