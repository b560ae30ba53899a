import io

import numpy as np
import pandas as pd
import pytest

from rootward.errors import FormatError
from rootward.formats import read
from tests.formats.samples import assert_same
from tests.structures.samples import drawn, pairs

CLEAN = 'id,tree,y,n,when,ok\n007,"(a,b);",-0.5,1200,2021-03-25,true\nx,"(a,(b,c));",1234.5,,2021-04-02,false\n'


def test_a_structure_in_each_row(load):
    got = load("a.csv", CLEAN)
    assert got.sizes.tolist() == [3, 5] and got.globals["id"].tolist() == ["007", "x"]
    assert repr(got.globals) == "{id: text, y: number, n: number, when: date, ok: boolean, file: text}"


@pytest.mark.parametrize(
    "text",
    [
        "Trees of 2021\nSource:,lab\n\n" + CLEAN.replace("\nx", "\n,,,,,\nx"),
        "Details,,Values,,,\n" + CLEAN,
        CLEAN.replace("id,tree,y", "ID, Tree ,Y").replace(",,", ",#N/A,"),
        CLEAN.replace("\n", ",\n").replace("-0.5", "($0.50)").replace("1200", '"1,200"'),
        'sep=;\nid;tree;y;n;when;ok\n007;"(a,b);";-0,5;1.200;25.03.2021;TRUE\nx;"(a,(b,c));";1.234,5;;02.04.2021;FALSE\n',
        "id\ttree\ty\tn\twhen\tok\n007\t(a,b);\t-.5\t1200\t3/25/21\tTrue\nx\t(a,(b,c));\t1.2345E3\t\t4/2/21\tFalse\n",
    ],
)
def test_tables_as_people_save_them(load, text):
    assert_same(load("a.csv", text, target="y"), load("b.csv", CLEAN), ignoring=["file"])


@pytest.mark.parametrize(("name", "method"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet")])
def test_excel_and_parquet(load, name, method):
    getattr(pd.read_csv(io.StringIO(CLEAN), parse_dates=["when"]), method)(data := io.BytesIO(), index=False)
    assert_same(load(name, data.getvalue()), load("b.csv", CLEAN), ignoring=["file"])
    with pytest.raises(FormatError, match="cannot be read"):
        load(name, data.getvalue()[:200])


@pytest.mark.parametrize(
    ("values", "message", "options", "want"),
    [
        (["1,200", "3"], "decimals or thousands", {"decimal": ","}, [1.2, 3]),
        (["1,200", "3"], "decimals or thousands", {"decimal": "."}, [1200, 3]),
        (["02/01/2021"], "day or the month", {"day_first": True}, [np.datetime64("2021-01-02")]),
        (["1.5", "2", "2", "about 3"], "but also 'about 3'", {"types": {"y": "text"}}, ["1.5", "2", "2", "about 3"]),
    ],
)
def test_an_ambiguous_column_is_refused_until_an_option_settles_it(load, values, message, options, want):
    with pytest.raises(FormatError, match=message):
        load("a.csv", "tree;y\n" + "".join(f"(a b);{value}\n" for value in values))
    assert list(read("a.csv", **options).globals["y"]) == want


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CCO,1\nCCN,2\n", "line 1: this is data"),
        ("a,b\n1,2\n", "Pass structure="),
        ("a,b\n(x y),(x z)\n", "several columns"),
        ("smiles,y,y\nC,1,2\n", "'y' twice"),
        ("smiles,y\nC,1\nCC,2,3\nC,1\n", "line 3: this row has 3 cells"),
        ('smiles,y\nC,1\nCC,"2\nC,3\n', "line 3: .*quotes"),
        ("smiles,y\nC,1\nCC O,2\n", "line 3: RDKit"),
        ("id,parent\n1,\n2,9\n", "line 3: no node has the id '9'"),
        ("id,parent\n1,\n1,\n", "line 3: the id '1' is used twice"),
        ("id,parent\n1,2\n2,1\n", "line 2: .*cycle"),
    ],
)
def test_bad_tables(load, text, message):
    with pytest.raises(FormatError, match=message):
        load("a.csv", text)


def test_saved_types_give_way_to_a_file_that_spells_numbers_otherwise(load):
    options = load("a.csv", "tree,x,y\n(a b),1200.5,0.5\n").reading["options"]
    assert load("b.csv", "tree;x;y\n(a b);1.200;0,5\n", **options).globals["x"] == [1200]


def test_a_skipped_row_is_listed_by_its_id(load):
    got = load("a.csv", "id,tree\na,(x y)\nb,\nc,(x z)\n", on_error="skip")
    assert got.globals["id"].tolist() == ["a", "c"] and got.reading["skipped"][0]["id"] == "b"


def test_a_row_for_each_node(load):
    got = load("a.csv", "ID,Parent ID,label,y\n5,1.0,b,\n1,,a,7\n9,,z,8\n2,1.0,c,\n", target="y")
    assert list(map(drawn, got)) == ["a(b c)", "z"] and "y" not in got.nodes
    assert got.globals["id"].tolist() == ["1", "9"] and got.globals["y"].tolist() == [7, 8]
    grouped = load("a.csv", "tree,id,parent,label\ns,1,0,a\nt,1,0,c\nu,1,3,x\ns,2,1,b\n", on_error="skip")
    assert list(map(drawn, grouped)) == ["a(b)", "c"] and grouped.reading["skipped"][0]["id"] == "u"


def test_an_edge_list_with_nodes_and_sparse_features(save):
    assert pairs(read(save("g/edges.csv", "source,target,w\n10,2,0.5\n2,1,1.5\n"))) == [(2, 1), (1, 0)]
    save("g/nodes.csv", "node,label\n10,a\n2,b\n1,c\n4,d\n")
    save("g/features.mtx", "%%MatrixMarket matrix coordinate pattern general\n4 2 1\n4 2\n")
    got = read("g")
    assert drawn(got) == "c(b(a)) d" and got.edges["w"].tolist() == [0.5, 1.5] and got.nodes["features"][3, 1] == 1
    assert read("g", **got.reading["options"]).num_nodes == 4
    save("g/edges.csv", "source,target\n10,2\n2,77\n")
    with pytest.raises(FormatError, match="line 3: the node '77'"):
        read("g")
