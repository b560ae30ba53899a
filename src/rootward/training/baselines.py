"""What a model has to beat: a constant, and gradient boosting on columns from which the shape is gone."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from rootward.structures import Structures
from rootward.training.batches import Batch, Rows, fill
from rootward.training.encoder import Encoder
from rootward.training.metrics import scores_of
from rootward.training.splits import Examples
from rootward.training.targets import Classes, Target

MOST_NODES, MOST_ROWS, MOST_COLUMNS = 200_000, 5000, 200  # of the sample that boosting trains on
MOST_KINDS = 32  # for which numbers are also summed on their own
MOST_TREES = 1000  # over all rounds, classes and outputs


def baseline_scores(
    encoder: Encoder, target: Target, train: Examples, test: Examples, seed: int = 0
) -> dict[str, dict[str, float]]:
    """The figures on `test` of both baselines, fitted on `train`."""
    outputs = baseline_outputs(encoder, target, train, test.structures, seed)
    return {name: scores_of(target, each, test.labels, test.structures.roots) for name, each in outputs.items()}


def baseline_outputs(
    encoder: Encoder, target: Target, train: Examples, test: Structures, seed: int = 0
) -> dict[str, Tensor]:
    """What both baselines give for `test`, in the form of a network's outputs."""
    random, level = np.random.default_rng(seed), train.labels.level
    sample = train.take(next(fill(random.permutation(len(train.structures)), train.structures.sizes, None, MOST_NODES)))
    known, unknown = (flatten(encoder, encoder.transform(part), level) for part in (sample.structures, test))
    columns = np.argsort(-(known != 0).sum(0), kind="stable")[:MOST_COLUMNS]
    known, unknown, truth = known[:, columns], unknown[:, columns], target.encode(sample.labels)
    # Nodes' rows repeat a great deal. A random projection tells them apart, and each is then predicted once.
    _, distinct, copies = np.unique(
        unknown @ np.random.default_rng(0).random(len(columns)), return_index=True, return_inverse=True
    )
    unknown = unknown[distinct].toarray()

    constant, boosted = np.zeros((2, len(unknown), truth.shape[1], target.size // truth.shape[1]))
    for output, present in enumerate(target.weights(truth, None).T):
        rows = random.permutation(np.flatnonzero(present))[:MOST_ROWS]
        if len(rows):
            learn = _classify if isinstance(target, Classes) else _regress
            rounds = int(np.clip(MOST_TREES // target.size, 5, 100))
            learn(known[rows].toarray(), truth[rows, output], unknown, constant[:, output], boosted[:, output], rounds)
    return {
        name: torch.from_numpy(rows[copies]).flatten(1)
        for name, rows in [("constant", constant), ("boosting", boosted)]
    }


def _options(rows: int, rounds: int) -> dict[str, Any]:
    leaf = int(np.clip(rows // 100, 2, 20))
    return {
        "max_iter": rounds,
        "max_leaf_nodes": 16,
        "min_samples_leaf": leaf,
        "l2_regularization": 1.0,
        "random_state": 0,
    }


def _classify(x: np.ndarray, y: np.ndarray, new: np.ndarray, constant: Any, boosted: Any, rounds: int) -> None:
    from sklearn.ensemble import HistGradientBoostingClassifier

    constant[:] = boosted[:] = np.log(np.bincount(y, minlength=constant.shape[1]) / len(y) + 1e-30)
    if y.min() < y.max():
        model = HistGradientBoostingClassifier(**_options(len(y), rounds)).fit(x, y)
        boosted[:, model.classes_] = np.log(model.predict_proba(new) + 1e-30)


def _regress(x: np.ndarray, y: np.ndarray, new: np.ndarray, constant: Any, boosted: Any, rounds: int) -> None:
    from sklearn.ensemble import HistGradientBoostingRegressor

    constant[:, 0] = y.mean()
    boosted[:, 0] = HistGradientBoostingRegressor(**_options(len(y), rounds)).fit(x, y).predict(new)


def flatten(encoder: Encoder, batch: Batch, level: str) -> scipy.sparse.csr_array:
    """A table with a row per label.

    For a structure: its size, its own inputs, its root's numbers, and sums over its nodes and edges (so, counts of
    categories and words), with numbers also summed for each kind of node. For a node: its own inputs, and the sums
    over its children and its parents.
    """
    structures, tables = batch.structures, encoder.tables
    nodes, count = _matrix(batch.nodes, tables["nodes"].table_size), structures.num_nodes
    edges = _matrix(batch.edges, tables["edges"].table_size) if batch.edges else None
    own = _matrix(batch.globals, tables["globals"].table_size) if batch.globals else None
    if level == "nodes":
        up, down = _summing(structures.parent, count), _summing(structures.child, count)
        parts = [nodes, up @ nodes[structures.child], down @ nodes[structures.parent], structures.arity[:, None]]
        parts += [] if edges is None else [up @ edges, down @ edges]
        parts += [] if own is None else [own[structures.owner]]
    else:
        owner, numbers, roots = structures.owner, batch.nodes.numbers, structures.roots
        kind = np.minimum(batch.kind, MOST_KINDS - 1)
        by_kind = _summing(owner * MOST_KINDS + kind, len(batch) * MOST_KINDS) @ numbers[:, :MOST_KINDS]
        parts = [structures.sizes[:, None], _summing(owner[roots], len(batch)) @ numbers[roots]]
        parts += [_summing(owner, len(batch)) @ nodes, by_kind.reshape(len(batch), -1)]
        parts += [] if edges is None else [_summing(owner[structures.child], len(batch)) @ edges]
        parts += [] if own is None else [own]
    return scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)


def _summing(groups: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """The matrix that sums rows by group."""
    return scipy.sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))


def _matrix(rows: Rows, table_size: int) -> scipy.sparse.csr_array:
    (count, width), shape = rows.codes.shape, (len(rows.codes), table_size)
    table = scipy.sparse.csr_array((np.ones(count * width), rows.codes.ravel(), np.arange(count + 1) * width), shape)
    if rows.bags:
        table = table + scipy.sparse.csr_array((rows.bags.weights, rows.bags.ids, rows.bags.offsets), shape)
    return scipy.sparse.hstack([scipy.sparse.csr_array(rows.numbers), table], format="csr")
