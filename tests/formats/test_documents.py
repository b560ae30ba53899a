"""Query plans, JSON, XML and HTML."""

import csv
import io
import json
import textwrap

import numpy as np
import pytest

from rootward.errors import FormatError
from rootward.formats import documents, parse
from rootward.formats.conditions import parts
from tests.formats.samples import assert_same, plan
from tests.structures.samples import drawn


def test_a_plan_has_the_same_inputs_with_and_without_analyze(load):
    analysed = load("a.json", json.dumps(plan()))
    hidden = analysed.reading["not_inputs"]
    assert {"Actual Rows", "A Counter Of The Future", "Sort Method", "Filter"} == set(hidden["nodes"])
    assert analysed.globals["Execution Time"] == [1.5] and set(hidden["globals"]) == set(analysed.globals)
    assert_same(analysed, parse(plan(False)), ignoring=hidden["nodes"] + hidden["globals"])
    assert_same(parse(plan()), parse(plan(False)))
    assert_same(parse(plan(), measurements=True), analysed)
    assert (
        analysed.nodes["Condition Columns"].tolist() == [None, "year"] and analysed.nodes["Key Columns"][0] == "title"
    )


def as_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


PRETTY = json.dumps(plan(), indent=2)
MESSAGE = "duration: 1.500 ms  plan:\n" + json.dumps({"Query Text": 'select "a"', "Plan": plan()[0]["Plan"]}, indent=2)
PLAN_FILES = {
    "a.json": PRETTY + "\n",
    "psql.txt": "  QUERY PLAN\n------\n" + textwrap.indent(PRETTY, " ").replace("\n", "  +\n") + "\n(1 row)\n\n",
    "tuples.txt": textwrap.indent(PRETTY, " ").replace("\n", "  +\n") + "\n\n",
    "server.log": "2024-01-01 [7] LOG:  ready\n2024-01-01 [7] LOG:  " + MESSAGE.replace("\n", "\n\t") + "\n",
    "server.csv": as_csv(["2024-01-01", "LOG", MESSAGE, "", "psql"]),
    "server.json": json.dumps({"timestamp": "2024-01-01", "message": MESSAGE, "pid": 7}) + "\n",
}


@pytest.mark.parametrize("name", PLAN_FILES)
def test_plans_as_postgresql_writes_them(load, name):
    got = load(name, PLAN_FILES[name] * 2)
    assert list(map(drawn, got, ["Node Type"] * 2)) == ["Sort(Seq Scan)"] * 2
    assert got.globals["Execution Time"].tolist() == [1.5, 1.5]


def test_options_from_a_table_of_plans_read_bare_plans(load):
    table = load("a.csv", as_csv(["id", "QUERY PLAN", "runtime"], ["q1", PRETTY, 3]))
    assert table.globals["id"] == ["q1"] and "runtime" in table.reading["not_inputs"]["globals"]
    assert_same(load("b.json", PRETTY, **table.reading["options"]), table, ignoring=("id", "file", "runtime"))


@pytest.mark.parametrize(
    ("condition", "want"),
    [
        ("(d < '1970-01-03 12:00:00'::timestamp without time zone)", ("d", "<", "1970-01-03_12:00:00", 2.5, 1)),
        (
            "((lower((t.a)::text) ~~ 'x AND y%'::text) OR (b IS NULL))",
            ("a b", "lower ~~ OR IS NULL", "x_AND_y%", None, 2),
        ),
        ("(\"My Size\" = ANY ('{1,2}'::integer[]))", ("My_Size", "= ANY", "{1,2}", None, 1)),
        ("(x > $1)", ("x", ">", "$", None, 1)),
    ],
)
def test_conditions(condition, want):
    assert parts(condition) == want


def test_json_arrays_are_ordered_and_objects_are_not():
    tree = parse({"b": [2, "1.5", "007"], "a": {"when": "1970-01-03", "ok": True}})
    assert drawn(tree, "path") == "(a(a.ok a.when) b(b[] b[] b[]))"
    assert drawn(tree, "kind") == "object(object(boolean date) array(number number string))"
    np.testing.assert_equal(tree.nodes["number"][2:], [1, 2, np.nan, 2, 1.5, np.nan])
    assert_same(parse('{"a": {"ok": true, "when": "Jan 3, 1970"}, "b": [2, 1.5, "007"]}'), tree)


def test_an_ambiguous_date_in_json_needs_its_order():
    with pytest.raises(FormatError, match="day_first"):
        parse({"d": "02/01/1970"})
    assert [parse({"d": "02/01/1970"}, day_first=first).nodes["number"][1] for first in (True, False)] == [1, 31]


@pytest.mark.parametrize(
    ("labelled", "bare"),
    [
        ({"id": 4, "x": 1, "review": {"tags": ["p", "q"]}}, {"x": 1}),
        ('<r id="4"><x>1</x><review><tags>p</tags><tags>q</tags></review></r>', "<r><x>1</x></r>"),
    ],
)
def test_a_target_leaves_no_trace_in_the_tree(labelled, bare):
    got = parse(labelled, target="review.tags")
    assert got.globals.records() == [{"id": "4", "review.tags": "p;q"}]
    assert_same(got, parse(bare, target="review.tags"), ignoring=("id", "review.tags"))


def test_json_layouts(load, monkeypatch):
    rows = [{"a": "x" * 400, "b": [1, 2.5]}, {"a": None}] * 2
    want = load("a.jsonl", "\n".join(map(json.dumps, rows)))
    monkeypatch.setattr(documents, "BLOCK", 16)
    for text in json.dumps(rows), json.dumps(rows, indent=1), "".join(json.dumps(row, indent=1) for row in rows):
        assert_same(load("a.json", text), want)
    assert_same(load("a.json", json.dumps({"data": {"rows": rows}}), records="data.rows"), want)
    assert len(load("a.json", json.dumps(rows), by="file")) == 1
    with pytest.raises(FormatError, match="line 3"):  # what follows is lost, so this cannot be skipped
        load("a.json", '[\n{"a": 1},\n{"a" 2},\n{"a": 3}]', on_error="skip")


def test_deep_json_is_decoded_as_shallow_json_is():
    inner = '{"k": [1, {}, [], "s"], "j" : null }'
    deep = parse("[ " * 2000 + inner + "]" * 2000, "json")
    assert deep.nodes["kind"][2000:].tolist() == parse(inner).nodes["kind"].tolist()
    for broken in "[1,]", '{"a" 1}', "[1 2]", "{1: 2}", "[}":
        with pytest.raises(FormatError, match="not valid JSON"):
            parse("[" * 2000 + broken + "]" * 2000, "json")


def test_duckdb_profiles_hide_their_measurements(load):
    scan = {
        "operator_type": "SCAN",
        "operator_timing": 0.5,
        "extra_info": {"Estimated Cardinality": "9"},
        "children": [],
    }
    got = load("a.json", json.dumps({"latency": 0.7, "extra_info": {}, "children": [scan]}), target="latency")
    assert got.globals["latency"] == [0.7] and got.nodes["extra_info.Estimated Cardinality"][1] == 9
    assert set(got.reading["not_inputs"]["nodes"]) == {"latency", "operator_timing"}


def test_xml_records_attributes_and_mixed_text(load):
    text = '<?xml version="1.0" encoding="latin-1"?><all><p z="2" a="é">one <b>2</b></p>\n<p y="1"/></all>'
    got = load("a.xml", text.encode("latin-1"), records="p", target="y")
    assert drawn(got[0], "key") == "p(a z None b)" and got.nodes["text"][[1, 3]].tolist() == ["é", "one"]
    np.testing.assert_equal([got.nodes["number"][4], got.globals["y"]], [2, [np.nan, 1]])


def test_html_with_open_tags_and_deep_nesting(load):
    assert drawn(load("a.html", "<ul><li>a<li>b &amp; c<br></ul>"), "key") == "html(body(ul(li li(None br))))"
    assert load("a.html", "<div>" * 3000).num_nodes == 3002


def test_each_operators_own_work_is_counted_over_all_its_runs():
    def operator(kind, side, cost, rows, *below):
        return {
            "Node Type": kind,
            "Parent Relationship": side,
            "Total Cost": cost,
            "Plan Rows": rows,
            "Plans": list(below),
        }

    loop = operator("Nested Loop", "Outer", 45, 30, operator("Scan", "Outer", 20, 10), operator("Scan", "Inner", 2, 3))
    nodes = parse({"Plan": operator("Gather", None, 145, 90, loop) | {"Workers Planned": 2}}).nodes
    assert nodes["Plan Loops"].tolist() == [1, 1, 1, 10]
    assert nodes["Own Cost"].tolist() == [100, 5, 20, 20]
    assert nodes["Input Rows"].tolist() == [30, 40, 0, 0]
    assert nodes["Output Rows"].tolist() == [90, 30, 10, 30]
    assert nodes["Processes"].tolist() == [1, 3, 3, 3]


def test_a_measurement_that_only_a_later_part_has_is_no_input_of_the_joined_parts(load):
    plain, analysed = (load(f"{flag}.json", json.dumps(plan(flag))) for flag in (False, True))
    assert {"Actual Rows", "Sort Method"} <= set((plain + analysed).reading["not_inputs"]["nodes"])
    assert "Actual Rows" not in plain.reading["not_inputs"]["nodes"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_of_what_explain_returned_is_several_plans(load, indent):
    assert load("a.json", json.dumps([plan(), plan(False)], indent=indent)).sizes.tolist() == [2, 2]
