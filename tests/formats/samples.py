"""A small file in each text format: its name, two good records, and a bad one with the line of its fault."""

import json
from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    name: str
    first: str
    second: str
    bad: str
    bad_line: int = 1


def plan(analysed=True):
    scan = {"Node Type": "Seq Scan", "Relation Name": "film", "Total Cost": 8.5, "Filter": "(f.year > 2005)"}
    top = {
        "Node Type": "Sort",
        "Total Cost": 9.5,
        "Parallel Aware": False,
        "Sort Key": ["f.title DESC"],
        "Plans": [scan],
    }
    if not analysed:
        return [{"Plan": top}]
    scan |= {"Actual Rows": 7, "A Counter Of The Future": 3}
    top |= {"Actual Rows": 7, "Sort Method": "quicksort", "Workers": []}
    return [{"Plan": top, "Triggers": [], "Execution Time": 1.5}]


def sentence(*heads):
    return "".join(f"{n}\tw{n}\tw\tX\t_\tA=b|C=d\t{head}\tdep\t_\t_\n" for n, head in enumerate(heads, 1)) + "\n"


def molfile(element):
    atoms = "".join(f"    {x}.0000    0.0000    0.0000 {name:<3} 0  0\n" for x, name in enumerate(["C", element]))
    return f"\n\n\n  2  1  0  0  0  0  0  0  0  0999 V2000\n{atoms}  1  2  2  0\nM  END\n> <y>\n1.5\n\n$$$$\n"


SAMPLES = {
    "brackets": Sample(
        "a.txt", "(3 (2 café) (4 good))\n", "(X (1 bad)\n  (2 film))\n", "(1 (1 a)\n (2 b)) (2 c))\n", 2
    ),
    "sexp": Sample("a.sexp", '(f (g x) "a (b") ; note (\n', "(g 1 2)\n", "(f (g\n"),
    "terms": Sample("a.txt", "f(a, g(X)).\n", "h([1, 'b c'],\n  d)\n", "f(a,\n  b c)\n", 2),
    "inex": Sample("a.tree", "1:3(4($) 5($))\n", "2:3(4($))\n", "2:3(4($)\n"),
    "newick": Sample("a.txt", "(a:1,(b:2,'c; d':3)x:1);\n", "[&R] (d,\n e);\n", "(a:1,\n b:x);\n", 2),
    "conllu": Sample("a.txt", sentence(2, 0), "# label = x\n" + sentence(0, 1, 1), sentence(0, 19), 2),
    "json": Sample("a.jsonl", '{"a": [1, "é"]}\n', '{"b": {"c": null}}\n', '{"a": [1,\n'),
    "plans": Sample("a.json", json.dumps(plan(False)) + "\n", json.dumps(plan()) + "\n", '[{"Plan": {}}]\n'),
    "smiles": Sample("a.smi", "CCO\n", "c1ccccc1\n", "C(C)(C)(C)(C)C\n"),
    "sdf": Sample("a.sdf", molfile("O"), molfile("C"), molfile("F")),
}
WHOLE_FILES = {
    "python": Sample("a.py", "def f(x):\n    return 'é'\n", "y = 1\n", "x = 1\ndef (\n", 2),
    "code": Sample("a.c", "int f(int x) {\n  return x;\n}\n", "int y;\n", "int x;\nint f( {{\n", 2),
    "xml": Sample("a.xml", '<a b="1">\n<c>é</c></a>\n', "<a/>", "<a>\n<b></a>", 2),
    "aiger": Sample("a.aag", "aag 3 2 0 1 1\n2\n4\n7\n6 2 5\n", "aag 1 1 0 0 0\n2\n", "aag 2 2 0 0 0\n2\nx\n", 3),
    "bench": Sample("a.bench", "INPUT(a)\nz = NOT(a)\n", "INPUT(b)\n", "INPUT(a)\nz = NOT(b)\n", 2),
    "obo": Sample(
        "a.obo", "ontology: o\n\n[Term]\nid: A\nis_a: B\n", "ontology: o\n\n[Term]\nid: C\n", "[Term]\nnonsense\n", 2
    ),
}


def assert_same(got, want, ignoring=("id", "file")):
    np.testing.assert_equal([got.counts, got.ends], [want.counts, want.ends])
    for owner in "nodes", "edges", "globals":
        ours, theirs = ({n: c for n, c in getattr(s, owner).items() if n not in ignoring} for s in (got, want))
        assert {name: column.dtype for name, column in ours.items()} == {n: c.dtype for n, c in theirs.items()}
        np.testing.assert_equal(ours, theirs)
