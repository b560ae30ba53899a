"""`merge`, and the loss that trains it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.engine.cell import Cell
from rootward.engine.drivers import States, fold
from rootward.engine.frozen import frozen
from rootward.engine.request import Request
from rootward.engine.schedule import UP
from rootward.engine.search.beam import beam_search
from rootward.engine.search.chart import chart_search, require_sequences
from rootward.engine.search.gold import WRONG, Gold
from rootward.engine.search.level import FED, Level, lone_nodes
from rootward.engine.search.pieces import Pieces, Scorer
from rootward.errors import DataError
from rootward.structures import Columns, Structures, topology

ROWS = 32_768  # of the table, roughly, for the structures that are searched together


def merge(
    cell: Cell,
    structures: Structures,
    /,
    search: str = "greedy",
    *,
    beam: int = 8,
    gold: Structures | None = None,
    margin: float = 1.0,
    backend: str = "auto",
    **inputs: Any,
) -> tuple[Structures, States]:
    """Build a binary tree over the nodes of each structure, by merging the adjacent pair that the cell scores highest.

    Socher, Lin, Ng and Manning (2011). The search runs without gradients; the trees that it finds are then folded, so
    the states have them.

    Parameters
    ----------
    cell : Cell
        Returns a number `score` beside its states. At a merge, `children` holds the states of the two parts, first
        the one with the lowest node, and the inputs in `node` are zero.
    structures : Structures
        An edge, in either direction, makes two nodes adjacent. `Structures.from_lengths` gives sentences. A graph
        that is not connected gives a tree for each component.
    search : "greedy", "beam" or "chart"
        "beam" keeps the `beam` best forests at each step. "chart" keeps the best tree over each span of a sequence.
    gold : Structures, optional
        Known trees of any arity, whose leaves, in the order of their numbers, are the nodes. The search then adds
        `margin` to the score of each merge that disagrees with them; `-math.inf` gives the best tree that agrees.
    **inputs : tensors or arrays
        Inputs with a row for each node.

    Returns
    -------
    trees : Structures
        Each structure's own nodes, with their columns, then its merges in order. The node column `item` is a node's
        row in the inputs, or -1 at a merge. With `gold`, the column `wrong` marks the merges that disagree.
    states : States
        What `fold` gives on those trees.

    Examples
    --------
    >>> from rootward.cells import Basic, Scored
    >>> trees, states = merge(Scored(Basic(4, 8)), Structures.from_lengths([3, 2]), x=torch.randn(5, 4))
    >>> trees.nodes["item"]
    array([ 0,  1,  2, -1, -1,  3,  4, -1])
    """
    check_search(search, beam)
    if not margin < math.inf:
        raise DataError(f"margin must be a finite number or -math.inf, not {margin!r}.")
    inputs = Request(cell, structures, UP, inputs, None).nodes
    if search == "chart":
        require_sequences(structures)
    scorer = Scorer(_level(cell, inputs), backend, None if gold is None else Gold.of(gold, structures), margin)
    with torch.no_grad(), frozen(scorer.level):
        trees = _search(scorer, structures, inputs, {"greedy": 1, "beam": int(beam), "chart": 0}[search])
    item = trees.nodes["item"]
    return trees, fold(cell, trees, backend=backend, share=False, **{k: _spread(x, item) for k, x in inputs.items()})


def margin_loss(
    cell: Cell,
    structures: Structures,
    gold: Structures,
    /,
    margin: float = 1.0,
    *,
    logistic: float = 0.0,
    **options: Any,
) -> tuple[Tensor, tuple[Structures, States], tuple[Structures, States]]:
    """The max-margin loss of Socher, Lin, Ng and Manning (2011), equation 5, for each structure.

    With s(t) the sum of the scores of a tree's merges, and wrong(t) the number that disagree with the gold tree::

        loss = max_t [s(t) + margin * wrong(t)] - max_{t: wrong(t) = 0} s(t)

    Both maxima are found by `merge`, which takes the `options`. Its search is not exact, so the loss is cut off at 0.
    It is then silent where greedy search errs and ends on a lower total. For that, `logistic` weighs a further
    loss on each single merge of both trees, whose score should be positive if it is right and negative if it is wrong.

    Returns
    -------
    loss : Tensor
    right, rival : (trees, states) each
        The best trees that agree, on which to train labels, and those that the margin favoured.
    """
    right = merge(cell, structures, gold=gold, margin=-math.inf, **options)
    rival = merge(cell, structures, gold=gold, margin=margin, **options)

    def totals(trees: Structures, states: States) -> Tensor:
        score = states.score.flatten()
        is_merge, wrong = (score.new_tensor(x) for x in (trees.arity > 0, trees.nodes["wrong"]))
        each = torch.stack([score + margin * wrong, functional.softplus(score * (2 * wrong - 1))], 1)
        return trees.pool(each * is_merge[:, None], "sum").T

    (best, best_singly), (other, other_singly) = totals(*right), totals(*rival)
    return torch.relu(other - best) + logistic * (best_singly + other_singly), right, rival


def check_search(search: str, beam: int) -> None:
    if search not in ("greedy", "beam", "chart"):
        raise DataError(f'search must be "greedy", "beam" or "chart", not {search!r}.')
    if not isinstance(beam, Integral) or beam < 1:
        raise DataError(f"beam must be a whole number from 1, not {beam!r}.")


def _level(cell: Cell, inputs: Mapping[str, Any]) -> Level:
    blank = tuple((k, tuple(x.shape[1:]), x.dtype if isinstance(x, Tensor) else torch.int64) for k, x in inputs.items())
    reason = "a merge knows its parts only by their states. Copy the input into a state in `leaf`."
    barred = tuple((FED + name, reason) for name in inputs)
    return Level.of(cell, 2, tuple(FED + name for name in cell.state_shapes), blank, barred)


def _search(scorer: Scorer, structures: Structures, inputs: Mapping[str, Any], width: int) -> Structures:
    """A `width` of 0 asks for the chart."""
    cell, sizes, offsets = scorer.level.cell, structures.sizes, structures.node_offsets
    graphs = Structures(structures.counts, structures.ends)
    rows = structures.counts.sum(1) * width if width else sizes * (sizes + 1) // 2
    bounds = [0, *np.flatnonzero(np.diff(rows.cumsum() // ROWS)) + 1, len(structures)]
    found = []
    for start, end in pairwise(bounds):
        part, own = graphs if len(bounds) == 2 else graphs[start:end], slice(offsets[start], offsets[end])
        given = {name: x[own] for name, x in inputs.items()}
        leaves = fold(cell, lone_nodes(part.num_nodes), backend=scorer.backend, share=False, **given)
        marks = scorer.gold.marks[own] if scorer.gold else np.zeros((part.num_nodes, 3), np.int64)
        pieces = Pieces(scorer, {name: leaves[name] for name in cell.state_shapes}, marks)
        found.append(
            _numbered(pieces, part, *(beam_search(pieces, part, width) if width else chart_search(pieces, part)))
        )
    merges, ends, wrong = map(np.concatenate, zip(*found, strict=True))

    item = np.full(structures.num_nodes + len(wrong), -1)
    item[topology.ranges(topology.offsets(sizes + merges)[:-1], sizes)] = np.arange(structures.num_nodes)
    nodes = Columns("node", len(item))
    if structures.nodes:
        padded = Columns.concatenate("node", structures.num_nodes + 1, [structures.nodes, Columns("node", 1)])
        nodes = padded.take(item % padded.rows)
    nodes["item"] = item
    if scorer.gold:
        nodes["wrong"] = np.zeros(len(item), bool)
        nodes["wrong"][item < 0] = wrong
    counts, globals = np.column_stack([sizes + merges, 2 * merges]), structures.globals.take(np.arange(len(sizes)))
    return structures._like(counts, ends, nodes, Columns("edge", len(ends)), globals)


def _numbered(pieces: Pieces, part: Structures, rows: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, ...]:
    """The number of merges in each structure, the ends of their edges, and which merges are wrong."""
    rows, merges = rows[owner.argsort(kind="stable")], np.bincount(owner, minlength=len(part))
    number = np.empty(len(pieces.gain), np.int64)
    number[: pieces.items], number[rows] = topology.ranges(0 * merges, part.sizes), topology.ranges(part.sizes, merges)
    ends = np.column_stack([number[pieces.parts[rows]].reshape(-1), number[rows].repeat(2)])
    return merges, ends, pieces.marks[rows, WRONG]


def _spread(values: Any, item: np.ndarray) -> Any:
    """An input of the items as one of the trees, with zeros at the merges."""
    shape, rows = (len(item), *values.shape[1:]), np.flatnonzero(item >= 0)
    if isinstance(values, Tensor):
        return values.new_zeros(shape).index_copy_(0, torch.as_tensor(rows, device=values.device), values)
    spread = np.zeros(shape, values.dtype)
    spread[rows] = values
    return spread
