import pickle
import random

import numpy as np
import pytest
from sklearn.base import clone

import rootward as rw
from rootward.formats import parse
from rootward.formats.sentences import tokenise
from rootward.training.treebanks import Brackets, bracket_scores

SMALL = {"hidden_size": 16, "input_size": 16, "dropout": 0.0, "learning_rate": 0.02, "batch_size": 16}


def treebank(*lines):
    return rw.Structures.concatenate(map(parse, lines))


def text(trees):
    return rw.write(trees, format="brackets").splitlines()


def sentences(count, seed):
    """Synthetic, with flat phrases and chains of only children."""
    rng = random.Random(seed)

    def noun():
        adjectives = "".join(f"(JJ {word}) " for word in rng.sample(["old", "red", "shy"], rng.randrange(3)))
        return rng.choice([f"(NP (DT the) {adjectives}(NN {rng.choice(['cat', 'dog'])}))", "(NP (PRP it))"])

    def clause():
        verb = rng.choice(["(VP (VBZ sleeps))", f"(VP (VBZ sees) {noun()})", f"(VP (VBZ runs) (PP (IN to) {noun()}))"])
        return f"(ROOT (S {noun()} {verb} (. .)))"

    return treebank(*(clause() for _ in range(count)))


@pytest.fixture(scope="module")
def parser():
    return rw.Parser(epochs=12, **SMALL).fit(sentences(150, 0))


@pytest.mark.parametrize("search", ["greedy", "beam", "chart"])
def test_it_gives_the_treebanks_own_trees(parser, search, monkeypatch):
    monkeypatch.setattr("rootward.estimators.structural.INFERENCE_NODES", 50)
    test, parser = sentences(30, 1), pickle.loads(pickle.dumps(parser)).set_params(search=search)
    assert text(parser.parse(test)) == text(test) and parser.evaluate(test)["labelled_f1"] == 1


def test_any_sentence_gets_one_tree_over_its_words(parser):
    given = [["the", "zebra", "(", "é", ")"], ["it"], ["sees"] * 300]
    for binary in False, True:
        trees = parser.parse(given, binary)
        assert [tree.nodes["word"][tree.arity == 0].tolist() for tree in trees] == given
    assert set(trees.arity) == {0, 2} and len(parser.parse([])) == 0
    assert text(parser.parse("it  sleeps\t.")) == ["(ROOT (S (NP (PRP it)) (VP (VBZ sleeps)) (. .)))"]


def test_a_binary_treebank_gives_binary_trees_with_its_own_kind_of_labels():
    trees = treebank("(3 (2 a) (4 (4 fine) (2 film)))", "(1 (1 (2 too) (1 long)) (2 !))")
    found = rw.Parser(epochs=1, **SMALL).fit(trees).parse(["a long , long film", "fine"])
    assert set(found.arity) == {0, 2} and found.nodes["label"].dtype == np.int64


def test_it_saves_and_repeats(parser, tmp_path):
    parser.save(tmp_path / "parser")
    odd = ["sees the to dog red runs it the", "cat cat shy . the"]
    assert text(rw.load(tmp_path / "parser").parse(odd)) == text(parser.parse(odd))
    first, second = (clone(parser).set_params(epochs=1).fit(sentences(30, 0)) for _ in range(2))
    assert first.history_ == second.history_


def test_traces_and_function_tags_are_left_out():
    trees = treebank("( (S (NP-SBJ-1 (-NONE- *)) (VP=2 (VB go) (PRN (-LRB- -LRB-) (NN x)))))", "(S (-NONE- *))")
    assert text(Brackets.of(trees).trees()) == ["( (S (VP (VB go) (PRN (-LRB- -LRB-) (NN x)))))"]


def test_scores_count_distinct_spans_without_punctuation():
    gold = treebank("(S (NP (NP (A a) (B b)) (, ,)) (VP (C c) (NP (D d) (E e))) (. .))")
    found = treebank("(S (S (NP (A a) (B b)) (PP (, ,) (C c) (D d) (X e))) (. .))")
    assert bracket_scores(Brackets.of(found), Brackets.of(gold)) == pytest.approx(
        {
            "unlabelled_f1": 4 / 5,
            "unlabelled_precision": 1,
            "unlabelled_recall": 2 / 3,
            "labelled_f1": 2 / 5,
            "tag_accuracy": 6 / 7,
        }
    )


def test_tokenising_twice_changes_nothing():
    tokens = tokenise("In the U.S., Mr. Lee's dog can't pay $3.50 -- really... (no)")
    assert " ".join(tokens) == "In the U.S. , Mr. Lee 's dog ca n't pay $ 3.50 -- really ... ( no )"
    assert tokenise(" ".join(tokens)) == tokens


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda parser: parser.parse(["a b", " "]), "sentence 1 must be"),
        (lambda parser: parser.parse([["a", 3]]), "sentence 0 must be"),
        (lambda parser: parser.parse([None]), "sentence 0 must be"),
        (lambda parser: parser.parse(["a " * 5001]), "the limit is 5,000"),
        (lambda parser: parser.evaluate(sentences(1, 0), "label"), "takes no target"),
        (lambda parser: parser.evaluate(sentences(1, 0)[:0]), "no words"),
        (lambda _: rw.Parser().parse("a"), "not been fitted"),
        (lambda _: rw.Parser(search="best").fit(sentences(1, 0)), "search must be"),
        (lambda _: rw.Parser().fit(parse("f(a, b)")), "no node column 'word'"),
        (lambda _: rw.Parser().fit(rw.Structures.from_lengths([2], nodes={"word": ["a", "b"]})), "phrase-structure"),
    ],
)
def test_mistakes_are_named(parser, mistake, message):
    with pytest.raises(rw.RootwardError, match=message):
        mistake(parser)
