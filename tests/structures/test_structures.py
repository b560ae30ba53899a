import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing
from torch.utils.data import DataLoader

from rootward.errors import DataError, MissingColumnError, StructureError
from rootward.structures import Structures
from tests.structures.samples import pairs, random_structures


@pytest.fixture
def trees():
    return Structures.from_parents(
        [[-1, 0, 0], [-1], [1, -1, 1, 2]],
        nodes={"word": list("abcdefgh"), "x": np.arange(16.0).reshape(8, 2)},
        edges={"slot": range(5)},
        globals={"y": [0.5, None, 2]},
    )


def test_edges_run_from_child_to_parent(trees):
    assert pairs(trees) == [(1, 0), (2, 0), (4, 5), (6, 5), (7, 6)]
    assert trees.roots.tolist() == [0, 3, 5] and trees.position.tolist() == [0, 1, 0, 1, 0]
    assert trees.heights.tolist() == [1, 0, 0, 0, 0, 2, 1, 0]
    assert repr(trees) == (
        "Structures(3 structures, 8 nodes, 5 edges, nodes={word: text, x: number[2]}, edges={slot: integer}, "
        "globals={y: number})"
    )


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (-1, "efgh"),
        (np.int32(1), "d"),
        (slice(None, None, -1), "efghdabc"),
        ([2, 0, 0], "efghabcabc"),
        (np.array([2], np.uint8), "efgh"),
        ([True, False, True], "abcefgh"),
        (torch.tensor([1, 0]), "dabc"),
        ([], ""),
    ],
)
def test_indexing(trees, index, words):
    taken = trees[index]
    assert "".join(taken.nodes["word"]) == words
    assert {words[a] + words[b] for a, b in pairs(taken)} == {
        p for p in ("ba", "ca", "ef", "gf", "hg") if p[0] in words
    }


def test_many_structures_index_by_a_narrow_integer_type():
    assert Structures.from_lengths(range(300))[np.array([-1, 5], np.int8)].sizes.tolist() == [299, 5]


@pytest.mark.parametrize("index", [3, -4, [0, 3], [True], 0.5, "word", [[0]], None, np.array([2**63], np.uint64)])
def test_bad_indices(trees, index):
    with pytest.raises(IndexError):
        trees[index]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Structures.from_parents([[-1, 2]]),
        lambda: Structures.from_parents([[-1, -2]]),
        lambda: Structures.from_parents([[-1, 0.5]]),
        lambda: Structures.from_parents([-1, 0]),
        lambda: Structures.from_parents([np.array([2**64 - 1], np.uint64)]),
        lambda: Structures.from_edges([[(0, 1), (2,)]]),
        lambda: Structures.from_edges([[(0, -1)]]),
        lambda: Structures.from_edges([[(0, 5)]], sizes=[5]),
        lambda: Structures.from_edges([[(0, 2**62)]]),
        lambda: Structures.from_edges([[]], sizes=[1, 1]),
        lambda: Structures.from_lengths([-1]),
        lambda: Structures([[2, 1]], []),
    ],
)
def test_bad_topology_is_refused(build):
    with pytest.raises(StructureError):
        build()


def test_checked_indices_cannot_be_changed_afterwards():
    ends = np.array([[0, 1]])
    tree = Structures([[2, 1]], ends)
    ends[0, 0] = 99
    for made in tree, tree[0], tree + tree, pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree):
        assert made.child[0] == 0
        assert not any(array.flags.writeable for array in (made.ends, made.counts, made.child, made.parent))


def test_column_mistakes(trees):
    with pytest.raises(MissingColumnError, match="'word', 'x'"):
        trees.nodes["words"]
    with pytest.raises(DataError, match="needs 8 rows"):
        trees.nodes["short"] = [1]


def test_concatenate_fills_missing_columns():
    columns = {
        "n": [1],
        "t": ["a"],
        "d": np.array(["2020-01-01"], "M8[s]"),
        "s": scipy.sparse.eye(1),
        "v": torch.ones(1),
    }
    joined = (Structures.from_lengths([1]) + Structures.from_lengths([1], nodes=columns)).nodes
    np.testing.assert_equal([joined["n"], joined["v"].numpy()], [[np.nan, 1]] * 2)
    assert joined["t"].tolist() == [None, "a"] and np.isnat(joined["d"]).tolist() == [True, False]
    assert joined["s"].toarray().tolist() == [[0], [1]]


def test_a_cycle_is_listed():
    with pytest.raises(StructureError, match="structure 1 has a cycle: 1 -> 2 -> 1"):
        Structures.from_edges([[(0, 1)], [(0, 1), (1, 2), (2, 1)]]).require_acyclic()
    nested = []
    nested.append([nested])
    with pytest.raises(StructureError, match="cycle"):
        Structures.from_nested([nested], iter)


def test_a_million_node_chain_and_a_hundred_thousand_children():
    both = Structures.from_lengths([1_000_000]) + Structures.from_parents([[-1] + [0] * 100_000])
    assert both.heights[both.roots].tolist() == [999_999, 1]
    assert np.array_equal(both[1].position, np.arange(100_000))
    assert both.pool(np.ones(both.num_nodes), "sum").tolist() == [1_000_000, 100_001]
    assert np.array_equal(pickle.loads(pickle.dumps(both)).ends, both.ends)


def test_from_nested_does_not_recurse():
    chain = Structures.from_nested([20_000], lambda n: [n - 1] * (n > 0), {"n": int})
    assert chain.nodes["n"].tolist() == list(range(20_000, -1, -1)) and chain.heights[0] == 20_000


def test_pickles_keep_columns_and_reading_but_not_schedules(trees):
    trees.reading, trees.schedules["up"] = {"options": {"format": "json"}}, lambda: None
    loaded = pickle.loads(pickle.dumps(trees))
    assert (repr(loaded), loaded.reading, loaded.schedules) == (repr(trees), trees.reading, {})


def test_scikit_learn_splits(trees):
    assert _safe_indexing(trees, np.array([2, 0])).sizes.tolist() == [4, 3]
    assert _safe_indexing(trees, [True, False, False]).sizes.tolist() == [3]
    train, test = train_test_split(trees, test_size=1, shuffle=False)
    assert (train.sizes.tolist(), test.sizes.tolist()) == ([3, 1], [4])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(trees, start):
    assert trees.heights.max() == 2  # Numba has run in the parent
    loader = DataLoader(trees, 2, num_workers=1, collate_fn=Structures.concatenate, multiprocessing_context=start)
    assert ["".join(batch.nodes["word"]) for batch in loader] == ["abcd", "efgh"]


@pytest.mark.parametrize(("how", "reduce"), [("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)])
def test_pool_and_its_gradient_match_a_loop(how, reduce):
    dags = random_structures(0, "dag")
    values = (-torch.rand(dags.num_nodes, 3, generator=torch.Generator().manual_seed(0))).requires_grad_()
    got, want = dags.pool(values, how), torch.stack([reduce(part, 0) for part in values.split(dags.sizes.tolist())])
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), values) for out in (got, want)))


def test_pool_by_root_and_by_group(trees):
    values = np.arange(8.0)
    assert trees.pool(values).tolist() == [0, 3, 5]
    assert trees.pool(values, "sum", by=[7, 7, -1, 7, 1, 0, 0, 1]).tolist() == [1, 3, 11, 11]
    assert Structures.from_lengths([0, 2]).pool(np.array([-2.0, -1]), "max").tolist() == [0, -1]
    with pytest.raises(StructureError, match="structure 0 has no root"):
        Structures.from_edges([[(0, 1), (1, 0)]]).pool(np.ones(2))
    with pytest.raises(DataError, match="8 rows"):
        trees.pool(np.ones(7))


def test_to_makes_tensors_of_numbers(trees):
    moved = trees.to("cpu")[[2, 0]]
    assert moved.nodes["x"].dtype == torch.float32 and moved.nodes["x"][0].tolist() == [8, 9]
    assert moved.edges["slot"].tolist() == [2, 3, 4, 0, 1] and moved.nodes["word"].dtype == object


def test_structures_and_formats_import_no_heavy_library():
    program = "import sys, rootward.formats as f; f.parse('(a b)').undirected(); f.parse({'a': 1}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numba", "pandas", "scipy", "rdkit"} & set(loaded)
