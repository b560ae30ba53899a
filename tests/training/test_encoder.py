import json
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch

import rootward as rw
from rootward.training import Encoder
from rootward.training.scales import LIMIT, is_heavy_tailed
from tests.training.samples import DATA, leaves, pairs, star

rng = np.random.default_rng(0)


def encode(train, new=None, **options):
    return Encoder(**options).fit(train).transform(new or train).nodes


def test_numbers_are_scaled_by_the_training_data_alone():
    rows = encode(star(size=[1.0, 3.0]), star(size=[2.0, 5.0, np.inf, np.nan]))
    assert rows.numbers.tolist() == [[0], [3], [LIMIT], [0]]


def test_missing_numbers_are_flagged():
    assert encode(star(size=[1.0, 3.0, None])).numbers.tolist() == [[-1, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize("factor", [1e-9, 1.0, -1e9])
def test_heavy_tails_get_a_log_scale_in_any_unit(factor):
    exponents = rng.normal(size=500) * 3
    rows = encode(star(cost=factor * np.exp(exponents)))
    assert abs(np.corrcoef(rows.numbers[:, 0], exponents)[0, 1]) > 0.999


@pytest.mark.parametrize("values", [rng.normal(size=500), rng.random(500), np.zeros(9), rng.integers(0, 2, 500) * 1.0])
def test_light_tails_do_not(values):
    assert not is_heavy_tailed(values)


def test_dates_become_numbers_whatever_their_unit():
    days = np.array(["2020-01-01", "2020-01-03", "NaT"], "datetime64[D]")
    assert encode(star(day=days), star(day=days.astype("datetime64[ns]"))).numbers.tolist() == [[-1, 0], [1, 0], [0, 1]]


def test_missing_and_unseen_categories_have_their_own_rows():
    codes = encode(star(op=["a", "b", None]), star(op=["a", "b", None, float("nan"), "new", "newer"])).codes[:, 0]
    assert len(set(codes[[0, 1, 2, 4]])) == 4
    assert codes[2] == codes[3]
    assert codes[4] == codes[5]


def test_a_code_is_the_same_as_integer_float_or_text():
    train = star(code=[1, 2, 3] * 10)
    expected = encode(train, star(code=[1, 3])).codes.tolist()
    assert expected[0] != expected[1]
    assert encode(train, star(code=[1.0, 3.0])).codes.tolist() == expected
    assert encode(train, star(code=["1", "3"])).codes.tolist() == expected


def test_case_counts_among_a_few_symbols_but_not_among_many_words():
    few = encode(star(symbol=["x", "X"])).codes
    words = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(1500)]
    many = encode(star(word=[*words, "Good"]), star(word=["good", "GOOD", "unseen"]), min_count=1).codes
    assert few[0] != few[1]
    assert many[0] == many[1] != many[2]


def test_unseen_text_is_known_by_its_words():
    train = star(name=[f"{verb}_item{number}" for verb in ("read", "write") for number in range(40)])
    bags = encode(train, star(name=["read_file", "readFile", "write_file", None])).bags
    first, second, third, none = np.split(bags.ids, bags.offsets[1:-1])
    assert first.tolist() == second.tolist() != third.tolist()
    assert not len(none)


def test_json_numbers_are_scaled_per_path(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"km": 1000, "m": 1}\n{"km": 3000, "m": 2}\n')
    bags = encode(rw.read(path)).bags
    assert bags.weights.tolist() == [-1, -1, 1, 1]
    assert bags.ids[0] == bags.ids[2] != bags.ids[1]


def test_sparse_columns_stay_sparse_and_act_as_a_product():
    matrix = scipy.sparse.csr_array([[0, 1.0, 0], [0, 0, 0], [0.5, 0, 1.0]])
    encoder = Encoder().fit(star(words=matrix))
    features, rows = encoder.features(4), encoder.transform(star(words=matrix)).nodes
    assert len(rows.bags.ids) == 3
    torch.testing.assert_close(features(rows), torch.tensor(matrix.toarray()).float() @ features.table.weight)


def test_vector_columns_and_tensors_are_numbers():
    values = rng.normal(size=(6, 3))
    expected = (values - values.mean(0)) / values.std(0)
    np.testing.assert_allclose(encode(star(point=torch.tensor(values))).numbers, expected, atol=1e-5)
    with pytest.raises(rw.DataError, match=r"'point' is number\[2\], but had 3"):
        encode(star(point=values), star(point=values[:, :2]))


def test_pretrained_vectors_reach_words_unseen_in_training():
    matrix = np.eye(3, dtype=np.float32)

    def vectors(structures):
        return np.array(["abc".index(word) for word in structures.nodes["word"]]), matrix

    encoder = Encoder(vectors=vectors).fit(star(word=["a", "b"]))
    batch = encoder.transform(star(word=["a", "b"]) + star(word=["c", "a"]))
    assert encoder.features(3)(batch[np.array([1])].nodes).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_slice_of_a_batch_is_the_batch_of_the_slice():
    plans, chosen = rw.read(DATA / "plans.jsonl.gz"), np.array([7, 3, 3, 399])
    encoder = Encoder().fit(plans)
    np.testing.assert_equal(encoder.transform(plans)[chosen].nodes, encoder.transform(plans[chosen]).nodes)
    for copy in (Encoder().restore(json.loads(json.dumps(encoder.state()))), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_equal(copy.transform(plans).nodes, encoder.transform(plans).nodes)


def test_identifiers_and_copies_of_the_target_are_left_out():
    price = np.exp(rng.normal(size=60) * 2)
    columns = {
        "price": price,
        "cents": price * 100,
        "log price": np.log(price),
        "estimate": price * np.exp(rng.normal(size=60) * 0.3),
        "number": rng.permutation(60) + 1000,
        "orderId": rng.choice(10**9, 60),
        "hash": [f"{value:x}" for value in rng.choice(10**9, 60)],
        "shop_id": rng.choice(["s1", "s2", "s3"], 60),
        "currency": ["EUR"] * 60,
    }
    copy, identifier = "a copy of the target", "an identifier"
    encoder = Encoder().fit(leaves(60, **columns), "price")
    assert list(encoder.inputs_) == ["estimate", "shop_id"]
    assert encoder.left_out_ == {
        **dict.fromkeys(["cents", "log price"], copy),
        **dict.fromkeys(["number", "orderId", "hash"], identifier),
        "currency": "constant",
    }
    assert list(Encoder(use="cents").fit(leaves(60, **columns), "price").inputs_) == ["cents"]


def test_a_target_given_as_an_array_does_not_leak_through_its_column():
    trees = pairs(40)
    assert Encoder().fit(trees, trees.globals["sorted"] == "yes").left_out_ == {"sorted": "a copy of the target"}
    sentences = rw.read(DATA / "sentences.txt.gz")
    assert list(Encoder().fit(sentences, sentences.nodes["label"][sentences.roots]).inputs_) == ["word"]


def test_measurements_of_plans_are_no_inputs():
    inputs = Encoder().fit(rw.read(DATA / "plans.jsonl.gz"), "Execution Time").inputs_
    assert inputs["Total Cost"] == "log number"
    assert not [name for name in inputs if "Actual" in name or "Time" in name or "Removed" in name]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Encoder(ignore="leter").fit(pairs(3)), "no column 'leter'.*of nodes: 'letter'"),
        (lambda: Encoder(use="total").fit(pairs(3), "total"), "cannot be an input too"),
        (lambda: encode(star(a=[1.0, 2.0]), star(b=[1.0])), "no node column 'a'.*trained on it"),
        (lambda: encode(star(a=[1.0, 2.0]), star(a=["many"])), "'a' must hold numbers.*many"),
        (lambda: Encoder().fit(leaves(2, a=np.array([{}, {1: 2}]))), "'a' holds lists or dicts"),
        (lambda: Encoder().transform(pairs(1)), "not been fitted"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(rw.DataError, match=message):
        action()
