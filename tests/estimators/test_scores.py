import numpy as np
import pytest
import torch
from sklearn import metrics as oracle

import rootward as rw
from rootward import formats
from rootward.training.fingerprints import scaffolds
from rootward.training.metrics import scores_of
from rootward.training.splits import Examples, Split
from rootward.training.targets import Classes, Labels, find_labels
from tests.training.samples import SMALL, leaves, pairs, star

QUICK = SMALL | {"epochs": 2}
MOLECULES = [
    *("c1ccccc1", "Cc1ccccc1", "OCCc1ccccc1N", "c1ccncc1", "n1ccccc1CC", "C1CCCCC1", "O=C1CCCCC1", "CC1CCCC(=O)C1"),
    *("c1ccccc1Cc1ccccc1", "c1ccccc1C(C)c1ccccc1", "c1ccccc1C(=O)c1ccccc1", "c1ccccc1CCc1ccccc1", "CCO", "CC(=O)C"),
    *("c1ccc2ccccc2c1", "CC(=O)c1ccccc1", "C1CC1", "C1CCC1", "c1ccccc1-c1ccncc1", "c1ccccc1-c1ccccn1"),
]


@pytest.mark.parametrize("classes", [2, 4])
def test_class_figures_are_scikit_learns(classes):
    rng = np.random.default_rng(0)
    truth = rng.choice(classes, 500, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    logits = torch.from_numpy(np.eye(classes)[truth] + rng.normal(size=(500, classes))).round()  # with many ties
    target = Classes([list(range(classes))])
    chances, hot = target.probabilities(logits)[0], np.eye(classes)[truth]
    judged = (hot[:, 1], chances[:, 1]) if classes == 2 else (hot, chances)
    assert scores_of(target, logits, Labels("globals", [], [truth])) == pytest.approx(
        {
            "accuracy": oracle.accuracy_score(truth, logits.argmax(1)),
            "macro_f1": oracle.f1_score(truth, logits.argmax(1), average="macro"),
            "roc_auc": oracle.roc_auc_score(*judged),
            "pr_auc": oracle.average_precision_score(*judged),
        }
    )


@pytest.mark.parametrize(("loss", "aim"), [("mse", 28), ("mae", 10), ("q-error", 10), ("quantile:0.9", 100)])
def test_each_loss_aims_at_its_own_statistic(loss, aim):
    data = leaves(40, y=[1.0, 8.0, 10.0, 21.0, 100.0] * 8)
    model = rw.Regressor(**SMALL | {"epochs": 80}, loss=loss, batch_size=40, dropout=0, validation_fraction=0)
    assert model.fit(data, "y").predict(data[0])[0] == pytest.approx(aim, rel=0.12)


def test_a_metric_chooses_the_weights():
    model = rw.Classifier(**SMALL | {"epochs": 4}, metric="ROC-AUC", loss="focal").fit(pairs(200), "sorted")
    assert model.validation_["roc_auc"] == pytest.approx(max(entry["roc_auc"] for entry in model.history_))
    assert model.history_[0]["error"] == pytest.approx(1 - model.history_[0]["roc_auc"], abs=0.002)


def test_a_split_by_time_holds_out_the_latest_and_hides_the_time():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).permutation(100) // 4
    model = rw.Regressor(**QUICK, split="time:day").fit(leaves(100, day=days, y=np.arange(100) % 7.5), "y")
    assert sorted(model.held_out_.structures.globals["day"]) == sorted(days)[-12:]  # one day is never cut in two
    assert "day" not in model.encoder_.inputs_


def test_scaffolds_are_rdkits():
    murcko = pytest.importorskip("rdkit.Chem.Scaffolds.MurckoScaffold")
    molecules = rw.Structures.concatenate(formats.parse(text, "smiles", descriptors=False) for text in MOLECULES)
    ours, theirs = scaffolds(molecules), np.array([murcko.MurckoScaffoldSmiles(text) for text in MOLECULES])
    np.testing.assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    examples = Examples.of(molecules, find_labels(molecules, np.arange(20.0)))
    held = Split.of("scaffold", None, molecules).held(examples, 0.2, False, seed=0)
    assert held.sum() == 4 and not set(theirs[held]) & set(theirs[~held])


@pytest.mark.parametrize("split", [Split(), Split(keys="shop"), Split("time", "shop")])
def test_folds_test_each_label_once_and_never_train_on_it(split):
    data = leaves(60, shop=np.arange(60) % 12, y=np.arange(60) // 45)
    shop, folds = data.globals["shop"], list(split.folds(Examples.of(data, find_labels(data, "y")), 3, True, seed=0))
    np.testing.assert_array_equal(sum(test * 1 for _, test in folds), shop >= 3 if split.how == "time" else 1)
    for train, test in folds:
        assert not (train & test).any()
        if split.keys:
            assert not set(shop[train]) & set(shop[test])
            assert split.how != "time" or shop[train].max() < shop[test].min()
        else:
            assert data.globals["y"][test].sum() == 5


def test_cross_validation_on_one_graph_hides_the_tested_labels():
    rng = np.random.default_rng(0)
    graph = star(noise=rng.normal(size=(60, 30)), label=rng.integers(2, size=60))
    before, model = graph.nodes["label"].copy(), rw.Classifier(**SMALL | {"epochs": 40}, validation_fraction=0)
    folds = model.cross_validate(graph, "label", folds=2)
    assert max(fold["scores"]["accuracy"] for fold in folds) < 0.75 < model.fit(graph, "label").score(graph)
    np.testing.assert_array_equal(graph.nodes["label"], before)


def test_structures_on_both_sides_are_counted():
    train, others = pairs(60), pairs(7, seed=1)
    chain = rw.Structures.from_parents([[-1, 0, 1]], nodes=train[0].nodes, globals=train[0].globals)
    model = rw.Classifier(**QUICK).fit(train, "sorted", valid=train[:5] + others + chain)
    assert model.counts_ == {"train": 60, "valid": 13, "repeated": 5, "same_shape": 12}
    assert model.count_seen(others + train[10:13] + chain) == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "roc-auc"}, "no metric 'roc-auc'.*rmse"),
        ({"loss": "focal"}, "no loss 'focal' for amounts"),
        ({"loss": "q-error"}, "needs a positive target"),
        ({"split": "time"}, "time:COLUMN"),
        ({"split": "time:sorted"}, "'sorted' must hold numbers"),
        ({"split": "scaffold"}, "needs molecules"),
        ({"ensemble": 0}, "ensemble must be"),
        ({"freeze": True}, "none to start from"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(rw.DataError, match=message):
        rw.Regressor(**QUICK, **params).fit(pairs(30), "total")
