"""Brackets, terms, Newick and CoNLL-U, against the libraries that their users know."""

import io

import conllu
import nltk
import numpy as np
import pytest
from Bio import Phylo

from rootward.errors import FormatError, StructureError
from rootward.formats import parse, read, write
from rootward.structures import Structures
from tests.formats.samples import assert_same, sentence
from tests.structures.samples import drawn, pairs, random_structures


def named_trees(seed):
    trees = random_structures(seed, "tree")
    trees = trees.subtrees(trees.roots)  # parents first, as files list them
    names = [f"n{number}" for number in range(trees.num_nodes)]
    return Structures(trees.counts, trees.ends[np.argsort(trees.child)], {"name": names})


@pytest.mark.parametrize("seed", range(3))
def test_brackets_agree_with_nltk(load, seed):
    trees = named_trees(seed)
    trees.nodes["word"] = np.where(trees.arity == 0, "8\xa01/2,", None)
    text = write(trees, format="brackets")
    theirs = [nltk.Tree.fromstring(line, leaf_pattern=r"[^ ()]+") for line in text.splitlines()]
    got = load("a.txt", text)
    assert_same(got, Structures.from_nltk(theirs))
    assert list(map(drawn, got)) == [drawn(tree, "name") for tree in trees]


def test_the_usual_forms_of_brackets(load):
    trees = load("a.mrg", "*x* a notice *x*\n( (S\n    (, ,) (# #)\n))\n\n(+ 1 (* 2 3)) (NP (DT a))\n")
    assert [drawn(tree) for tree in trees] == ["None(S(, #))", "+(None *(None None))", "NP(DT)"]
    assert trees[1].nodes["word"].tolist() == [None, "1", None, "2", "3"]
    assert write(trees[1:], format="brackets") == "(+ 1 (* 2 3))\n(NP (DT a))\n"


def test_s_expressions_have_strings_and_comments():
    tree = parse('(print "a (b); \\" c" ; (\n x)', "sexp")
    assert tree.nodes["word"].tolist() == [None, '"a (b); \\" c"', "x"]


def test_terms_and_inex():
    term = parse("f(a, g(X), [1, 'it''s (so)'], h()). % note")
    assert drawn(term) == "f(a g(X) [](1 it's (so)) h)" and term.nodes["label"][term.nodes["variable"]] == ["X"]
    assert drawn(parse("max(1.5, 2, 3, 4)")) == "max(1.5 2 3 4)"
    tree = parse("10:1(31(65($)) 4($))")
    assert drawn(tree) == "1(31(65) 4)" and tree.globals["class"].tolist() == [10]


@pytest.mark.parametrize("seed", range(3))
def test_newick_agrees_with_biopython(load, seed):
    trees = named_trees(seed)
    trees.nodes["name"][::3] = "a (b): c, d;"
    trees.nodes["length"] = np.where(np.arange(trees.num_nodes) % 4, np.arange(trees.num_nodes) / 8, np.nan)
    text = write(trees, format="newick")
    roots = [tree.root for tree in Phylo.parse(io.StringIO(text), "newick")]
    columns = {"name": lambda clade: clade.name, "length": lambda clade: clade.branch_length}
    assert_same(load("a.nwk", text), Structures.from_nested(roots, lambda clade: clade.clades, columns))
    assert_same(read("a.nwk"), trees)


def test_newick_quotes_comments_and_empty_names():
    tree = parse("[&R] ((,)[x;y]:1e-2[&rate=(1,2)], 'it''s [x]', d'Urville)", "newick")
    assert drawn(tree, "name") == "None(None(None None) it's [x] d'Urville)" and tree.nodes["length"][1] == 0.01


@pytest.mark.parametrize("text", ["(a,b));", "((a,b);", "(a b,c);", "(a:1:2);", "(a)(b);", "a,b;", "(a);(b);", ";"])
def test_bad_newick(text):
    with pytest.raises(FormatError):
        parse(text, "newick")


def test_conllu_agrees_with_conllu_on_multiword_tokens_and_empty_nodes(load):
    one, two, three = sentence(2, 0, 2).splitlines(keepends=True)[:3]
    blank = "\t_" * 8 + "\n"
    text = f"# newdoc id = d\n# sent_id = s\n1-2\tww{blank}{one}{two}2.1\te{blank}{three}\n" + sentence(0)
    words = [word for each in conllu.parse(text) for word in each if isinstance(word["id"], int)]
    got = load("a.conllu", text)
    assert got.nodes["word"].tolist() == [word["form"] for word in words] and got.nodes["xpos"][0] is None
    assert pairs(got) == [(word["id"] - 1, word["head"] - 1) for word in words if word["head"]]
    assert got.globals["id"].tolist() == ["s", "a.conllu:2"] and got.globals["document"].tolist() == ["d", "d"]
    assert "deps" in got.reading["not_inputs"]["nodes"]
    with pytest.raises(FormatError, match=r"line 2: .*cycle"):
        parse(sentence(0, 3, 2))


@pytest.mark.parametrize(("name", "options"), [("a.ptb", {}), ("a.nwk.gz", {}), ("a.jsonl", {"children": "children"})])
def test_deep_and_wide_trees_are_written_and_read_back(save, name, options):
    trees = Structures.from_parents([range(-1, 3000), [-1] + [0] * 3000], nodes={"label": ["x"] * 6002})
    write(trees, name)
    np.testing.assert_equal(read(name, **options).ends, trees.ends)


def test_json_keeps_every_column():
    tree = Structures.from_parents([[-1, 0]], nodes={"x": [1.5, None]}, edges={"role": ["é"]}, globals={"y": [2]})
    assert write(tree, format="json") == '{"x": 1.5, "y": 2, "children": [{"role": "é", "children": []}]}\n'


def test_only_graphviz_takes_a_dag_and_a_failed_write_leaves_the_file(save, tmp_path):
    dag = Structures.from_edges([[(0, 1), (0, 2)]], nodes={"label": ['a"];\\', "b", "c"]})
    assert '0 [label="a\\"];\\\\"];' in write(dag, format="dot") and "0 -> 2;" in write(dag, format="dot")
    with pytest.raises(StructureError, match="not one tree"):
        write(dag, save("a.nwk", "old"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
