"""Each remaining model beside a simple baseline, on real data."""

import sysconfig
import zlib
from collections import Counter, defaultdict
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline

import rootward as rw
from rootward.training.baselines import baseline_scores
from rootward.training.metrics import q_errors
from rootward.training.splits import Examples
from rootward.training.targets import find_labels

TIME = "Execution Time"


def bag_accuracy(train, test, columns, target):
    """Logistic regression on the TF-IDF of the values at a structure's nodes."""

    def bags(structures):
        values = [[f"{name} {value}" for value in structures.nodes[name]] for name in columns]
        offsets = structures.node_offsets
        return [[v for column in values for v in column[offsets[i] : offsets[i + 1]]] for i in range(len(structures))]

    steps = CountVectorizer(analyzer=list), TfidfTransformer(sublinear_tf=True), LogisticRegression(C=30, max_iter=300)
    return make_pipeline(*steps).fit(bags(train), train.globals[target]).score(bags(test), test.globals[target])


@cache
def split(pattern, first, tune):
    train, test = (rw.read(str(pattern).format(name)) for name in (first, "test"))
    return train_test_split(train, test_size=0.25, random_state=0) if tune else (train, test)


@cache
def inex(data, tune):
    train, test = split(data / "inex" / "inex05.{}.elastic.tree.gz", "train", tune)
    return train, test, bag_accuracy(train, test, ["label"], "class")


def documents(settings, data, params, tune):
    """The class of an INEX 2005 document, from its tags."""
    train, test, bag = inex(data, tune)
    model = rw.Classifier(**{"epochs": 8} | settings | params).fit(train, "class")
    return {"accuracy": model.score(test), "bag of tags": bag}


def tags(settings, data, params, tune):
    """Each word's part of speech in the English Web Treebank, from the words alone, along the tree or in order."""
    train, test = split(data / "ud_english_ewt" / "en_ewt-ud-{}.conllu.gz", "dev", tune)
    model = rw.Classifier(use="word", **{"input_dropout": 0.3} | settings | params).fit(train, "upos")
    seen = defaultdict(Counter)
    for word, tag in zip(train.nodes["word"], train.nodes["upos"], strict=True):
        seen[word.lower()][tag] += 1
    guesses = [max(counts := seen.get(word.lower(), {"NOUN": 1}), key=counts.get) for word in test.nodes["word"]]
    return {"accuracy": model.evaluate(test)["accuracy"], "commonest tag": np.mean(guesses == test.nodes["upos"])}


def plans(settings, data, params, tune):
    """The running time of the synthetic workload's queries on IMDB, over five folds."""
    plans, folds = rw.read(data / "query_plans_imdb" / "synthetic_plan.csv.gz"), KFold(5, shuffle=True, random_state=0)
    if tune:
        plans = plans[next(folds.split(plans))[0]]
    cost, times = np.log(plans.nodes["Total Cost"][plans.roots]), plans.globals[TIME]
    predicted, linear = np.empty((2, len(plans)))
    for train, test in folds.split(plans):
        predicted[test] = rw.Regressor(**settings | params).fit(plans[train], TIME).predict(plans[test])
        linear[test] = np.exp(np.polyval(np.polyfit(cost[train], np.log(times[train]), 1), cost[test]))
    return {"median q-error": np.median(q_errors(predicted, times)), "from cost": np.median(q_errors(linear, times))}


@cache
def library_functions(tune):
    from rootward.cli.demo import _functions

    functions = _functions(Path(sysconfig.get_path("stdlib")))
    quarter = np.array([zlib.crc32(module.encode()) % 4 for module in functions.globals["module"]])
    train, test = functions[quarter > int(tune)], functions[quarter == int(tune)]
    return train, test, bag_accuracy(train, test, ["kind", "text"], "verb")


def verbs(settings, data, params, tune):
    """The task and the split of `rootward demo`."""
    train, test, bag = library_functions(tune)
    model = rw.Classifier(use=["kind", "text", "field"], **{"epochs": 12} | settings | params)
    accuracy = model.fit(train, "verb", groups="module").score(test)
    examples = (Examples.of(part, find_labels(part, "verb")) for part in (train, test))
    boosting = baseline_scores(model.encoder_, model.target_, *examples, seed=model.random_state)["boosting"]
    return {"accuracy": accuracy, "boosting": boosting["accuracy"], "bag of nodes": bag}


@cache
def parses(path):
    """Each of GUM's trees that allows it, and then a copy in which one phrase is attached one level off."""
    rng, trees, parents, columns = np.random.default_rng(0), rw.read(path), [], defaultdict(list)
    for tree in trees:
        parent = np.full(tree.num_nodes, -1)
        parent[tree.child] = tree.parent
        last = np.full(tree.num_nodes, -1)
        np.maximum.at(last, tree.parent, tree.child)
        # Either move keeps the order of the words: a last child moves up, or a phrase joins the one on its left.
        moves = [(last[node], parent[node]) for node in np.flatnonzero((tree.arity > 2) & (parent > 0))]
        for node in np.flatnonzero(tree.arity > 2):
            below = np.flatnonzero(parent == node)
            moves += [(right, left) for left, right in pairwise(below) if tree.arity[left]]
        if moves := [(node, above) for node, above in moves if tree.arity[node]]:
            node, above = moves[rng.integers(len(moves))]
            parents += [parent, np.where(np.arange(len(parent)) == node, above, parent)]
            columns["category"] += 2 * [label.split("-")[0] or label for label in tree.nodes["label"]]
    sentence, altered = np.divmod(np.arange(len(parents)), 2)
    return rw.Structures.from_parents(parents, nodes=columns, globals={"sentence": sentence, "real": 1.0 - altered})


def rules(trees):
    """The grammar rule at each node."""
    made = [(category,) for category in trees.nodes["category"]]
    for child, parent in zip(trees.child, trees.parent, strict=True):
        made[parent] += made[child][:1]
    return made


def attachment(settings, data, params, tune):
    """How often a model prefers GUM's tree to its altered copy."""
    train, valid, test = (parses(data / "gum_const" / f"{name}.ptb.gz") for name in ("train", "dev", "test"))
    test = valid if tune else test

    def preferred(scores):
        return (np.sign(scores[::2] - scores[1::2]).mean() + 1) / 2

    counts, heads = Counter(rules(train[::2])), Counter(train[::2].nodes["category"])
    grammar = test.pool(np.log([(counts[rule] + 0.01) / (heads[rule[0]] + 1) for rule in rules(test)]), "sum")
    model = rw.Ranker("su-rnn", by="sentence", best="highest", **settings | params)
    scores = model.fit(train.binarise(), "real", valid=valid.binarise()).predict(test.binarise())
    return {"accuracy": preferred(scores), "grammar": preferred(grammar)}


UNORDERED = "childsum-lstm", "tree-gru", "attentive-lstm", "stacked-lstm", "deepgate"
MODELS = {
    verbs: ("tbcnn", "astnn"),
    plans: ("qppnet", "bao"),
    documents: UNORDERED,
    tags: (*UNORDERED, "dag-gru", "bidirectional-lstm", "elman", "lstm", "gru", "recurrent-mlp"),
}
TASKS = {"su-rnn": partial(attachment, {"pooling": "sum", "use": ["category", "added"], "epochs": 8})} | {
    f"{task.__name__}-{name}": partial(task, {"model": name}) for task, names in MODELS.items() for name in names
}
