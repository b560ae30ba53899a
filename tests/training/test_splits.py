import numpy as np
import pytest

import rootward as rw
from rootward.training.splits import Examples, hold_out
from rootward.training.targets import find_labels
from tests.training.samples import leaves, pairs, star


def split(structures, target, groups=None, classes=True, fraction=0.2):
    return hold_out(Examples.of(structures, find_labels(structures, target)), fraction, groups, classes, seed=0)


def test_classes_keep_their_shares_and_unlabelled_rows_are_dropped():
    train, valid = split(leaves(111, row=range(111)), ["a"] * 80 + ["b"] * 20 + [None] * 11)
    assert sorted(valid.labels.values[0]) == ["a"] * 16 + ["b"] * 4
    assert sorted([*train.structures.globals["row"], *valid.structures.globals["row"]]) == list(range(100))


def test_a_group_stays_on_one_side():
    train, valid = split(leaves(100, shop=np.arange(100) % 10), np.arange(100) % 3, groups="shop")
    ours, theirs = set(train.structures.globals["shop"]), set(valid.structures.globals["shop"])
    assert (len(ours), len(theirs), ours & theirs) == (8, 2, set())
    with pytest.raises(rw.DataError, match="all labels are in the group"):
        split(leaves(100, shop=["one"] * 100), np.arange(100) % 3, groups="shop")


def test_labels_on_nodes_are_split_by_structure():
    train, valid = split(pairs(50), "letter")
    assert (len(train.structures), len(valid.structures)) == (40, 10)
    assert valid.labels.known().sum() == 20


def test_one_large_structure_is_split_by_node():
    train, valid = split(star(label=np.arange(100) % 2), "label")
    assert train.structures.num_nodes == valid.structures.num_nodes == 100
    assert (train.labels.known() != valid.labels.known()).all()
    assert valid.labels.known().sum() == 20


def test_a_handful_of_labels_is_not_split():
    train, valid = split(pairs(10), "sorted")
    assert (len(train.structures), valid) == (10, None)
