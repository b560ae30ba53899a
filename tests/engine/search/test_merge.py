import copy
import math
import sys

import numpy as np
import pytest
import torch

import rootward as rw
from rootward.cells import Basic, ChildSumLSTM, NaryLSTM, Ordered, Scored
from tests.engine.search.plain import Merger, items_in, merges_of

LENGTHS = [7, 1, 0, 2, 12, 5]


@pytest.fixture(scope="module")
def cell():
    torch.manual_seed(0)
    return Scored(NaryLSTM(5, 9))


def inputs(structures):
    return 3 * torch.randn(structures.num_nodes, 5, generator=torch.Generator().manual_seed(1))


def graphs():
    """With loops, repeated and opposite edges, and nodes that no edge reaches."""
    random, sizes = np.random.default_rng(0), [9, 1, 14, 6, 10]
    return rw.Structures.from_edges([random.integers(size, size=(size * 3 // 2, 2)) for size in sizes], sizes)


def plain(cell, structures, x, width, bonus=lambda number, tree: 0):
    found = []
    for number, (one, rows) in enumerate(zip(structures, x.split(structures.sizes.tolist()), strict=True)):
        merger = Merger(cell, rows, lambda tree, number=number: bonus(number, tree))
        found.append(merger.beam(len(rows), one.ends.tolist(), width) if width else merger.chart(len(rows)))
    return found


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize(
    ("shape", "search", "width"),
    [(shape, *way) for shape in ("sequences", "graphs") for way in (("greedy", 1), ("beam", 4))]
    + [("sequences", "chart", 0)],
)
def test_the_batch_finds_the_trees_of_plain_pytorch(cell, shape, search, width, in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr(sys.modules["rootward.engine.search.merge"], "ROWS", 20)
        monkeypatch.setattr("rootward.engine.search.chart.PAIRS", 12)
    structures = graphs() if shape == "graphs" else rw.Structures.from_lengths(LENGTHS)
    x = inputs(structures)
    trees, _ = rw.merge(cell, structures, search, beam=4, backend="compiled", x=x)
    assert [set(merges_of(tree)) for tree in trees] == plain(cell, structures, x, width)


@pytest.mark.parametrize("inner", [lambda: ChildSumLSTM(5, 6), lambda: Ordered(5, 6), lambda: Basic(5, 6, arity=3)])
def test_each_greedy_merge_is_the_best_by_the_scores_that_fold_gives(inner):
    torch.manual_seed(0)
    cell, words = Scored(inner()), rw.Structures.from_lengths([3] * 20)
    x = inputs(words)
    trees, states = rw.merge(cell, words, backend="compiled", x=x)
    both = rw.Structures.from_parents([[2, 2, -1]] * 40)
    pairs = torch.stack([x.view(20, 3, 5)[:, :2], x.view(20, 3, 5)[:, 1:]], 1).view(40, 2, 5)
    padded = torch.cat([pairs, torch.zeros(40, 1, 5)], 1).view(-1, 5)
    best = rw.fold(cell, both, at="root", backend="reference", x=padded).score.view(20, 2).max(1)
    assert [merges_of(tree)[0][0] for tree in trees] == best.indices.tolist()
    torch.testing.assert_close(states.score[3::5], best.values)


def test_only_the_pairs_that_a_merge_touches_are_scored_again(cell, monkeypatch):
    from rootward.engine.search.level import Level

    scored, run = [], Level.run
    monkeypatch.setattr(Level, "run", lambda *given: scored.append(len(given[1]["children.h"])) or run(*given))
    words = rw.Structures.from_lengths([30])
    rw.merge(cell, words, x=inputs(words))
    assert scored[0] == 29 and max(scored[1:]) == 2


def test_columns_come_along_and_gradients_reach_the_inputs(cell):
    words = rw.Structures.from_lengths([2, 1], nodes={"word": ["a", "b", "c"]}, globals={"id": ["x", "y"]})
    x = inputs(words).requires_grad_()
    trees, states = rw.merge(cell, words, x=x)
    assert trees.nodes["word"].tolist() == ["a", "b", None, "c"] and trees.globals["id"].tolist() == ["x", "y"]
    assert torch.autograd.grad(states.score[2], x)[0].any(1).tolist() == [True, True, False]
    assert len(rw.merge(cell, words[:0], x=x[:0])[0]) == 0


def test_a_search_follows_changed_weights_and_ends_on_nan(cell):
    cell, words = copy.deepcopy(cell), rw.Structures.from_lengths(LENGTHS)
    x = inputs(words)
    rw.merge(cell, words, x=x)
    cell.to_score.weight.data.neg_()
    assert [set(merges_of(tree)) for tree in rw.merge(cell, words, x=x)[0]] == plain(cell, words, x, 1)
    trees, states = rw.merge(cell, words, x=x * math.nan)
    assert len(trees.roots) == 5 and states.h.isnan().all()


GOLD = rw.Structures.from_parents([[-1, 0, 1, 1, 1, 0, 5, 6, 6, 0, 0], [-1, 0, 0, 2, 2, 4, 4]])
GROUPS = [
    [[{0, 1, 2}, {3, 4}, {5}, {6}], [{0}, {1}, {2}], [{3}, {4}]],
    [[{0}, {1, 2, 3}], [{1}, {2, 3}], [{2}, {3}]],
]


def is_right(number, tree):
    if not isinstance(tree, tuple) or any(items_in(tree) == set().union(*group) for group in GROUPS[number]):
        return True
    parts = [items_in(part) for part in tree]
    among = (all(part == set().union(*(x for x in group if x <= part)) for part in parts) for group in GROUPS[number])
    return any(among) and all(is_right(number, part) for part in tree)


@pytest.mark.parametrize(("search", "width"), [("greedy", 1), ("beam", 3), ("chart", 0)])
@pytest.mark.parametrize("margin", [0.02, 1.0, -math.inf])
def test_the_margin_goes_to_merges_that_disagree_with_the_gold_tree(cell, search, width, margin):
    words = rw.Structures.from_lengths([7, 4])
    x = inputs(words)
    trees, _ = rw.merge(cell, words, search, beam=3, gold=GOLD, margin=margin, x=x)
    wrong = [not is_right(number, made) for number, tree in enumerate(trees) for made in merges_of(tree)]
    assert trees.nodes["wrong"][trees.arity > 0].tolist() == wrong and any(wrong) == (margin > 0)
    want = plain(cell, words, x, width, lambda number, tree: 0 if is_right(number, tree) else max(margin, -1e9))
    assert [set(merges_of(tree)) for tree in trees] == want


def test_the_margin_loss_teaches_the_gold_trees(cell):
    cell, words = copy.deepcopy(cell), rw.Structures.from_lengths([7, 4])
    x = inputs(words)
    assert rw.merge(cell, words, "chart", gold=GOLD, margin=0, x=x)[0].nodes["wrong"].any()
    for _ in range(100):
        loss = rw.margin_loss(cell, words, GOLD, 0.2, search="chart", x=x)[0].sum()
        for weight, gradient in zip(cell.parameters(), torch.autograd.grad(loss, [*cell.parameters()]), strict=True):
            weight.data -= 0.2 * gradient
    assert loss == 0 and not rw.merge(cell, words, "chart", gold=GOLD, margin=0, x=x)[0].nodes["wrong"].any()


def test_the_logistic_loss_counts_each_merge_of_both_trees(cell):
    words = rw.Structures.from_lengths([7, 4])
    plain, *found = rw.margin_loss(cell, words, GOLD, x=inputs(words))
    for trees, states in found:
        for node in np.flatnonzero(trees.arity):
            chance = states.score[node].sigmoid()
            plain[trees.owner[node]] -= 3 * (1 - chance if trees.nodes["wrong"][node] else chance).log()
    torch.testing.assert_close(rw.margin_loss(cell, words, GOLD, logistic=3, x=inputs(words))[0], plain)


class Peeking(rw.Cell):
    def __init__(self):
        super().__init__(h=5)

    def forward(self, node, children):
        return {"h": children.x.sum(0), "score": node.x.sum()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"search": "best"}, "search must be"),
        ({"beam": 0}, "beam must be"),
        ({"x": torch.zeros(3, 5)}, "needs 11 rows"),
        ({"gold": GOLD[::-1]}, "gold tree 0 has 4 leaves"),
        ({"gold": rw.Structures.from_parents([[-1] * 7, [-1] * 4])}, "gold structure 0 is not one tree"),
        ({"search": "chart", "words": GOLD[:1]}, "a chart needs sequences"),
        ({"search": "chart", "words": rw.Structures.from_lengths([501]), "x": torch.zeros(501, 5)}, "at most 500"),
        ({"cell": Basic(5, 3), "backend": "eager"}, "'score'"),
        ({"cell": Scored(Basic(5, 3, arity=1))}, "has arity 1"),
        ({"cell": Peeking(), "backend": "eager"}, "only by their states"),
    ],
)
def test_mistakes_are_named(cell, change, message):
    given = {"cell": cell, "words": rw.Structures.from_lengths([7, 4]), "x": torch.zeros(11, 5)} | change
    with pytest.raises(rw.RootwardError, match=message):
        rw.merge(given.pop("cell"), given.pop("words"), **given)
