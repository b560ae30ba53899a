"""Source code, molecules, circuits, ontologies and TU folders."""

import pytest

from rootward.errors import FormatError
from rootward.formats import parse, read
from tests.formats.samples import assert_same
from tests.structures.samples import drawn, pairs

SOURCES = {
    "a.py": "import os\nclass A:\n    def fact(n):\n        return n * fact(n)\ndef other(): pass\n",
    "A.java": "// note\nclass A {\n  int fact(int n) {\n    return n * fact(n); }\n  void other() {} }\n",
    "a.c": "// note\nint g;\nint *fact(int n) {\n  return n * fact(n); }\nvoid other() {}\n",
}


@pytest.mark.parametrize("name", SOURCES)
def test_functions_keep_their_place_and_lose_their_name(load, name):
    functions = load(name, SOURCES[name], by="function")
    assert functions.globals["name"].tolist() == ["fact", "other"]
    assert functions.globals["id"].tolist() == [f"{name}:3", f"{name}:5"]
    nodes = functions[0].nodes
    assert "fact" not in nodes["text"] and nodes["line"][nodes["text"] == "n"].tolist() == [3, 4, 4]
    assert set(nodes["file"]) == {name} and {"left", "right"} < set(functions.edges["field"])
    assert "fact" in read(name).nodes["text"]


def test_python_kinds_and_texts():
    tree = parse("x = f(1, k='s') - y.z", "python")
    assert drawn(tree, "kind") == "Module(Assign(Name BinOp(Call(Name int keyword(str)) Sub Attribute(Name))))"
    assert list(filter(None, tree.nodes["text"])) == ["x", "f", "1", "k", "s", "z", "y"]


def test_a_syntax_error_spoils_only_its_function(load):
    text = "int f() { return 1; }\nint g() {\n  return 1 }\n"
    got = load("a.c", text, by="function", on_error="skip")
    assert got.globals["name"] == ["f"] and got.reading["skipped"][0]["line"] == 3
    assert len(read("a.c", by="function", tolerant=True)) == 2


def test_atoms_and_bonds():
    alanine = parse("C[C@H]([NH3+])C(=O)[O-]", "smiles", descriptors=["HeavyAtomCount"])
    nodes = alanine.nodes
    assert "".join(nodes["element"]) == "CCNCOO" and nodes["charge"].tolist() == [0, 0, 1, 0, 0, -1]
    assert nodes["hydrogens"].tolist() == [3, 1, 3, 0, 0, 0] and alanine.globals["descriptors"].tolist() == [[6]]
    assert nodes["chirality"][1] == parse("[NH3+][C@@H](C)C(=O)[O-]", "smiles").nodes["chirality"][1] == "S"
    assert [pair for pair, bond in zip(pairs(alanine), alanine.edges["bond"], strict=True) if bond == "double"] == [
        (3, 4),
        (4, 3),
    ]
    assert parse("c1ccccc1", "smiles", descriptors=False).nodes["aromatic"].all()


def test_binary_aiger_equals_text():
    # 70 inputs, so that a difference needs two bytes.
    text = (
        "aag 73 70 1 1 2\n" + "".join(f"{2 * n}\n" for n in range(1, 71)) + "142 147\n147\n144 5 2\n146 144 1\ni1 b\n"
    )
    circuit = parse(b"aig 73 70 1 1 2\n147\n147\n\x8b\x01\x03\x02\x8f\x01i1 b\nc\ni0 a comment\n")
    assert_same(circuit, parse(text))
    assert pairs(circuit) == [(72, 70), (1, 71), (0, 71), (71, 72), (73, 72)]
    assert circuit.edges["inverted"].tolist() == [True, True, False, False, True]
    assert circuit.nodes["kind"][70:].tolist() == ["latch", "and", "and", "constant"]
    assert circuit.nodes["name"][:2].tolist() == [None, "b"] and circuit.nodes["inverted_output"].nonzero()[0] == [72]


@pytest.mark.parametrize(
    "data", [b"aig 2 1 0 0 1\n\x02", b"aig 2 1 0 0 1\n\x09\x00", b"aag 2 1 0 1 0\n2\n4\n", b"aag 2 2 0 0 0\n2\n2\n"]
)
def test_damaged_aiger(data):
    with pytest.raises(FormatError):
        parse(data)


def test_bench_allows_use_before_definition():
    circuit = parse("# c\nINPUT(a)\noutput(z)\nz = nand(m, a) # top\nm = BUFF(a)\n")
    assert drawn(circuit, "kind") == "nand(buf(input) input)" and circuit.nodes["output"].tolist() == [
        False,
        True,
        False,
    ]


def test_obo_relations():
    text = "ontology: o\n\n[Term]\nid: A\nname: a\n\n[Term]\nid: B\nname: b\nis_a: A ! a\nrelationship: part_of A\n"
    assert parse(text, "obo").edges["relation"].tolist() == ["is_a", "part_of"]
    assert drawn(parse(text, "obo", relations=["is_a"]), "name") == "a(b)"


def test_a_tu_folder(save):
    parts = {"A": "4, 3\n1, 2\n2, 1\n3, 4\n", "graph_indicator": "1\n1\n2\n2\n2\n", "graph_labels": "1\n-1\n"}
    for part, text in (parts | {"edge_labels": "0\n1\n2\n3\n", "node_attributes": "0.5, 1\n" * 5}).items():
        save(f"X/X_{part}.txt", text)
    got = read("X")
    assert pairs(got) == [(0, 1), (1, 0), (3, 2), (2, 3)] and got.edges["edge_label"].tolist() == [1, 2, 0, 3]
    assert got.globals["class"].tolist() == [1, -1] and got.nodes["attributes"].shape == (5, 2)
    assert_same(read("X/X_A.txt"), got)
    with pytest.raises(FormatError, match=r"X_A\.txt, line 2: this edge joins two graphs"):
        read(save("X/X_A.txt", "1, 2\n2, 3\n"))


def read_tu(folder, edges):
    (folder / "x_graph_indicator.txt").write_text("1\n1\n1\n")
    (folder / "x_A.txt").write_text(edges)
    return read(folder)


@pytest.mark.parametrize(
    "edges", ["1;2;\n  \n2;3;\n;;\n", "1\t2\n2\t3", '"1","2"\n"2","3"', "1.0e+00 2.0e+00\n2.0 3.0\n"]
)
def test_tu_numbers_as_other_programs_save_them(tmp_path, edges):
    assert read_tu(tmp_path, edges).ends.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("edges", "message"), [("#N/A, 2\n2, 3", "#N/A"), ("1, 2\n2, 2.5", "line 2: whole"), ("", "empty")]
)
def test_a_tu_edge_is_never_dropped(tmp_path, edges, message):
    with pytest.raises(FormatError, match=message):
        read_tu(tmp_path, edges)
