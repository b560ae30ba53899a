import pickle
import random
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from click.testing import CliRunner

from rootward.cli import convert
from rootward.errors import DataError, FormatError
from rootward.formats import arrow, read, stream, write
from rootward.structures import Structures
from rootward.structures.mapped import Mapped
from tests.formats.samples import SAMPLES, WHOLE_FILES, assert_same


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(arrow, "BATCH_NODES", 7)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def graphs():
    sizes = np.arange(20) % 5
    count = sizes.sum()
    made = Structures.from_edges(
        [[(node, (node + 1) % size) for node in range(size)] for size in sizes],
        sizes,
        nodes={
            "word": [f"é{n}" if n % 3 else None for n in range(count)],
            "grid": np.arange(count * 6.0).reshape(-1, 2, 3),
        },
        globals={
            "when": np.array(["2020-02-29", "NaT"] * 10, "datetime64[us]"),
            "a.b": np.arange(20),
            "id": list("abcd") * 5,
        },
    )
    made.edges["flag"] = np.arange(count) % 2 == 0
    write(made, "graphs.arrow")
    return made


@pytest.mark.parametrize("format", [*SAMPLES, *WHOLE_FILES])
def test_every_format_comes_back_as_it_was_read(format, tmp_path):
    sample = (SAMPLES | WHOLE_FILES)[format]
    paths = [tmp_path / f"{number}{sample.name}" for number in range(2)]
    for path, text in zip(paths, (sample.first, sample.second), strict=True):
        path.write_text(text, "utf-8")
    write(stream(paths, format, chunk_nodes=1), "all.arrow")
    got, want = read("all.arrow"), read(paths, format)
    assert_same(got, want, ignoring=())
    assert got.reading["options"] == want.reading["options"]
    assert {level: set(names) for level, names in got.reading["not_inputs"].items()} == {
        level: set(names) for level, names in want.reading["not_inputs"].items()
    }
    assert len(read("all.arrow", **want.reading["options"])) == 2  # as a model reads


@pytest.mark.parametrize("index", [3, slice(2, 17), slice(0, 0), [19, 1, 1, 7, 0], slice(None, None, -3)])
def test_indexing_gives_what_it_does_in_memory(graphs, index):
    mapped = read("graphs.arrow")
    assert len(mapped.batch_offsets) > 4
    assert_same(mapped[index], graphs[index], ignoring=())


def test_opening_printing_and_indexing_load_no_whole_column(graphs, monkeypatch):
    monkeypatch.delattr(arrow.Files, "column")
    mapped = read("graphs.arrow")
    assert isinstance(mapped, Mapped) and repr(mapped) == repr(graphs).replace("Structures", "Mapped")
    assert "word" in mapped.nodes and list(mapped.load([3], ["word"]).nodes) == ["word"]
    assert_same(Structures.concatenate(stream("graphs.arrow", chunk_nodes=10)), graphs)
    assert "ends" not in vars(mapped)


def test_changes_to_columns_are_kept_by_indexing_and_pickling(graphs):
    mapped = read("graphs.arrow")
    for structures in mapped, graphs:
        structures.nodes["new"], structures.edges["new"] = np.arange(40), -np.arange(40)
        structures.globals["a.b"][4] = 99
        del structures.nodes["grid"]
    assert_same(pickle.loads(pickle.dumps(mapped))[[9, 4]], graphs[[9, 4]])


def test_sparse_columns_stay_sparse():
    matrix = scipy.sparse.random_array((30, 1000), density=0.01, format="csr", random_state=0)
    write(Structures.from_lengths([10] * 3, nodes={"features": matrix}), "sparse.arrow")
    assert (read("sparse.arrow")[1].nodes["features"] != matrix[10:20]).nnz == 0
    assert (read("sparse.arrow").nodes["features"] != matrix).nnz == 0


def test_a_folder_of_arrow_files_is_one_data_set_unless_it_holds_their_source(graphs, tmp_path):
    write(graphs[:3], "more.arrow")
    assert_same(read(tmp_path), graphs + graphs[:3])
    (tmp_path / "trees.ptb").write_text("(a b)")
    assert len(read(tmp_path)) == 1
    write(read("trees.ptb"), "trees.arrow")
    with pytest.raises(FormatError, match=r"differ in .* Convert them together"):
        read("*.arrow")
    with pytest.raises(FormatError, match=r"together with trees\.ptb"):
        read(["trees.arrow", "trees.ptb"])


def test_convert_takes_the_target_out_and_options_that_come_too_late_are_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1, "y": 2}\n{"x": 3, "y": 4}\n')
    result = CliRunner().invoke(convert.command, ["a.jsonl", "--target", "y", "-o", "a.arrow"])
    assert "Wrote 2 structures of 4 nodes" in result.output
    assert read("a.arrow", target="y").globals["y"].tolist() == [2, 4]
    for options in {"target": "x"}, {"children": "x"}, {"format": "xml"}, {"labels": {"a": 1}}:
        with pytest.raises(DataError, match=r"[cC]onvert"):
            read("a.arrow", **options)


def test_a_failed_write_leaves_the_earlier_file(graphs):
    with pytest.raises(DataError, match=r"nodes\.x is not of one type"):
        write((Structures.from_lengths([1], nodes={"x": [value]}) for value in (1, "a")), "graphs.arrow")
    assert_same(read("graphs.arrow"), graphs)


def test_foreign_and_oversized_files_are_refused(graphs):
    with pa.ipc.new_file("table.arrow", pa.schema({"a": pa.int64()})):
        pass
    with pytest.raises(FormatError, match="not written by"):
        read("table.arrow")
    with pytest.raises(FormatError, match="raise max_count"):
        read("graphs.arrow", max_count=5)


def test_a_damaged_file_gives_valid_structures_or_a_format_error(graphs, tmp_path):
    whole, rng = (tmp_path / "graphs.arrow").read_bytes(), random.Random(0)
    (tmp_path / "cut.arrow").write_bytes(whole[:-20])
    with pytest.raises(FormatError, match="damaged"):
        read("cut.arrow")
    for number in range(300):
        altered = bytearray(whole)
        altered[rng.randrange(len(whole))] = rng.choice([0, 1, 127, 255])
        (path := tmp_path / f"{number}.arrow").write_bytes(altered)
        with suppress(FormatError):
            got = read(path)[::-1]
            Structures(got.counts, got.ends, got.nodes, got.edges, got.globals)
