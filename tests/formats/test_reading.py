"""What every reader promises."""

import bz2
import gc
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from rootward.errors import DataError, FormatError
from rootward.formats import files, parse, read, stream
from rootward.structures import Structures
from tests.formats.samples import SAMPLES, WHOLE_FILES, assert_same

ALL = SAMPLES | WHOLE_FILES


@pytest.mark.parametrize("format", ALL)
def test_the_format_is_found_and_its_options_read_the_same_again(load, format):
    sample = ALL[format]
    got = load(sample.name, sample.first)
    options = json.loads(json.dumps(got.reading))["options"]
    assert options["format"] == format and len(got) == 1
    assert_same(read(sample.name, **options), got, ignoring=())
    needed = {"code": {"language": "c"}, "plans": {"measurements": True}}.get(format, {})
    assert_same(parse(sample.first, **options, **needed), got, ignoring=("id", "file", "name", "y"))


@pytest.mark.parametrize("format", ALL)
def test_files_as_people_save_them(load, format):
    sample = ALL[format]
    text = sample.first + sample.second * (format in SAMPLES)
    want = load(sample.name, text)
    assert_same(load(sample.name, "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"), want)
    assert_same(load(sample.name, text.rstrip("\n")), want)
    for suffix, library in (".gz", gzip), (".bz2", bz2), (".XZ", lzma):
        assert_same(load(sample.name + suffix, library.compress(text.encode())), want)


@pytest.mark.parametrize("format", SAMPLES)
def test_a_bad_record_is_located_or_skipped(load, format):
    name, first, second, bad, bad_line = SAMPLES[format]
    line = first.count("\n") + bad_line
    with pytest.raises(FormatError, match=f"{name}, line {line}: "):
        load(name, first + bad + second, format=format)
    got = read(name, format, on_error="skip")
    assert got.globals["id"].tolist() == [f"{name}:1", f"{name}:3"]
    assert [(each["id"], each["line"]) for each in got.reading["skipped"]] == [(f"{name}:2", line)]
    assert_same(got, load(name, first + second))


@pytest.mark.parametrize("format", WHOLE_FILES)
def test_a_bad_file_is_located_or_skipped(save, format):
    name, first, second, bad, bad_line = WHOLE_FILES[format]
    for number, text in (1, first), (2, bad), (10, second):
        save(f"data/{number}{name}", text)
    with pytest.raises(FormatError, match=f"2{name}, line {bad_line}: "):
        read("data")
    got = read("data", on_error="skip")
    assert got.globals["file"].tolist() == [f"data/1{name}", f"data/10{name}"] and len(got.reading["skipped"]) == 1


@pytest.mark.parametrize("format", SAMPLES)
def test_chunks_and_blocks_change_nothing(load, monkeypatch, format):
    name, first, second, *_ = SAMPLES[format]
    want = load(name, first * 3 + second)  # the last record adds columns, or changes their types
    monkeypatch.setattr(files, "BLOCK", 7)
    chunks = list(stream(name, chunk_nodes=1))
    assert len(chunks) == 4
    for number, chunk in enumerate(chunks):
        assert_same(chunk, want[number], ignoring=())
        assert chunk.reading["options"] == want.reading["options"]


def test_saved_types_hold_for_further_files(load):
    options = load("a.txt", "(NP (1 a))").reading["options"]
    assert load("b.txt", "(1 (2 a))", **options).nodes["label"].tolist() == ["1", "2"]


def test_folders_globs_lists_and_archives(save):
    names = [save(f"data/part{number}.txt", f"({number} a)") for number in (2, 10)]
    for other in "README.txt", ".hidden/x.txt", "labels.csv":
        save(f"data/{other}", "(0,0)\n")
    with zipfile.ZipFile("data.zip", "w") as archive:
        for name in names:
            archive.write(name)
    for source in "data", "data/part*", names, "data.zip":
        assert read(source).nodes["label"].tolist() == [2, 10]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "", {}, "is empty"),
        ("a.txt", "just words", {}, "Pass format="),
        ("a.txt", "(1 é)".encode("cp1252"), {}, "encoding="),
        ("a.txt", "(1 é)".encode("utf-16"), {}, "encoding="),
        ("a.txt.gz", gzip.compress(b"(1 a)")[:-9], {}, "Check that it is whole"),
        ("a.txt", "(1 a)", {"format": "tree"}, "no format 'tree'"),
        ("a.txt", "(1 a)", {"childs": "c"}, "no option 'childs'"),
        ("a.txt", "(1 a)", {"on_error": "ignore"}, "on_error"),
        ("a.txt", "(1 a", {"on_error": "skip"}, "All records are bad"),
    ],
)
def test_mistakes_name_their_cause(load, name, content, options, message):
    with pytest.raises((FormatError, DataError), match=message):
        load(name, content, **options)


@pytest.mark.parametrize(
    "labels",
    ["labels.csv", {"a": 1, "data/b.py": 2, "z": 3}, pd.DataFrame({"file": ["b.py", "z", "a.py"], "label": [2, 3, 1]})],
)
def test_labels_join_by_file_name(save, labels):
    for name in "abc":
        save(f"data/{name}.py", "pass")
    save("labels.csv", "label;File name\n2;data\\b.py\n1;a.py\n3;z\n")
    with pytest.warns(UserWarning, match="match nothing, such as 'z'"):
        got = read("data", labels=labels)
    np.testing.assert_equal(got.globals["label"], [1, 2, np.nan])
    assert got.reading["unmatched_labels"] == ["z"] and "label" in got.reading["not_inputs"]["globals"]


def test_labels_join_by_id_and_refuse_to_guess(save):
    save("a.jsonl", '{"id": 7}\n{"id": "x"}\n')
    chunks = stream("a.jsonl", labels={"x": "no", 7.0: "yes"}, target="y", chunk_nodes=1)
    assert Structures.concatenate(chunks).globals["y"].tolist() == ["yes", "no"]
    with pytest.raises(DataError, match="matches a structure"):
        read("a.jsonl", labels={"q": 1})
    with pytest.raises(DataError, match="matches both"):
        read([save("one/m.py", ""), save("two/m.py", "")], labels={"m.py": 1})


@pytest.mark.parametrize(("name", "text", "end"), [("a.ptb", "(a b)", ":1"), ("a.py", "x = 1", "")])
def test_ids_leave_out_the_folders_that_all_files_share(tmp_path, name, text, end):
    for folder in "one", "other":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text(text)
    assert read(tmp_path).globals["id"].tolist() == [f"one/{name}{end}", f"other/{name}{end}"]
    alone = read(tmp_path / "one" / name, labels={f"one/{name}{end}": 5})
    assert (alone.globals["id"][0], alone.globals["label"][0]) == (name + end, 5)


def test_the_garbage_collector_runs_between_chunks_and_after_an_error(save):
    assert all(gc.isenabled() for _ in stream(save("a.ptb", "(a b)\n" * 5), chunk_nodes=1))
    with pytest.raises(FormatError):
        read(save("b.ptb", "(a b"))
    assert gc.isenabled()
