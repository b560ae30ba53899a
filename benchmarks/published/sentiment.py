"""The Stanford Sentiment Treebank. One five-class model gives both scores."""

import hashlib
from functools import cache, partial

import numpy as np

import rootward as rw
from rootward.training import language_models


@cache
def read(data):
    return [rw.read(data / "sst" / f"{name}.txt.gz") for name in ("train", "dev", "test")]


def sst(settings, data, params, tune):
    train, valid, test = read(data)
    model = rw.Classifier(**settings | params).fit(train, "label", valid=valid)
    trees = valid if tune else test
    chances, labels, roots = model.predict_proba(trees), trees.nodes["label"], trees.roots
    right = chances.argmax(1) == labels
    polar = roots[labels[roots] != 2]
    positive = chances[polar, 3:].sum(1) > chances[polar, :2].sum(1)
    return {
        "roots, five classes": right[roots].mean(),
        "roots, two classes": np.mean(positive == (labels[polar] > 2)),
        "all nodes": right.mean(),
        "epochs": model.history_[-1]["epoch"],
    }


def keep_contextual_vectors(folder):
    """The language model takes longer than training does, and gives every seed the same vectors."""
    compute = language_models.contextual_vectors
    folder.mkdir(parents=True, exist_ok=True)

    def kept(*arguments):
        path = folder / f"{hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            np.save(path, compute(*arguments))
        return np.load(path)

    language_models.contextual_vectors = kept


SETTINGS = {
    "basic": {"model": "basic"},
    "mv-rnn": {"model": "mv-rnn"},
    "rntn": {"model": "rntn"},
    "minilm": {"model": "nary-lstm", "vectors": "sentence-transformers/all-MiniLM-L6-v2"},
    "roberta": {"model": "nary-lstm", "vectors": "FacebookAI/roberta-base", "contextual": True},
}
TASKS = {f"sst-{name}": partial(sst, settings) for name, settings in SETTINGS.items()}
