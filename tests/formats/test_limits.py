import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pytest

from rootward.errors import FormatError
from rootward.formats import files, parse, read, write

ENTITIES = '<!DOCTYPE a [<!ENTITY e0 "ha">{}]><a>&e9;</a>'.format(
    "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
)


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("a.txt", "(a " + "b " * 100 + ")", "max_record_size"),
        ("a.json", '{"a": "' + "b" * 900 + '"}', "max_record_size"),
        ("a.csv", "tree,y\n(a " + "b " * 100 + "),1\n", "max_record_size"),
        ("a.xml", "<a>" + "b" * 100 + "</a>", "max_record_size"),
        ("a.json", "[" * 30 + "]" * 30, "max_depth"),
        ("a.json", '{"Plan": ' + '{"Node Type": "x", "Plans": [' * 30 + "]}" * 30 + "}", "max_depth"),
        ("a.xml", "<a>" * 30 + "</a>" * 30, "max_depth"),
        ("a.html", "<div>" * 30, "max_depth"),
        ("a.aig", "aig 30 30 0 0 0\n", "max_count"),
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e "{"b" * 30}">]><a>&e;</a>', "max_entity_size"),
        ("a.txt.gz", gzip.compress(b"(a b)\n" * 1000), "max_expansion"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_each_limit_names_the_option_that_raises_it(load, monkeypatch, name, content, option):
    monkeypatch.setattr(files, "ALWAYS_ALLOWED", 0)
    with pytest.raises(FormatError, match=f"raise {option}"):
        load(name, content, **{option: 20})
    assert len(read(name, **{option: 10_000})) > 0


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in ["tree", "y"], ["(a b)", 1]:
        book.active.append(row)
    book.active["XFD1000000"].number_format = "0.0"  # a format alone takes no memory
    book.save(tmp_path / "a.xlsx")
    assert len(read(tmp_path / "a.xlsx")) == 1
    book.active["AB1000000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(FormatError, match=r"1,000,000 rows and 28 columns.*raise max_count"):
        read(tmp_path / "a.xlsx")


def test_a_stray_cell_in_an_open_document_sheet_is_refused(tmp_path):
    def save(last):
        text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
        gap = '<table:table-cell table:number-columns-repeated="27"/>'
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr(
                "content.xml",
                f'<table:table table:name="a"><table:table-row>{text("tree")}{text("y")}</table:table-row>'
                f"<table:table-row>{text('(a b)')}{text('z')}{gap}</table:table-row>"
                f'<table:table-row table:number-rows-repeated="999997">{gap}</table:table-row>'
                f"<table:table-row>{gap}{text(last) if last else ''}</table:table-row></table:table>",
            )
        return tmp_path / "a.ods"

    assert len(read(save(""))) == 1
    with pytest.raises(FormatError, match=r"1,000,000 rows and 28 columns.*raise max_count"):
        read(save("x"))


@pytest.mark.parametrize("version", ["V4", "V5"])
def test_a_compressed_arrow_file_is_refused_before_it_expands(tmp_path, version):
    write(parse("(a b)"), tmp_path / "a.arrow")
    table = pa.ipc.open_file(tmp_path / "a.arrow").read_all()
    options = pa.ipc.IpcWriteOptions(compression="zstd", metadata_version=pa.MetadataVersion[version])
    with pa.ipc.new_file(tmp_path / "b.arrow", table.schema, options=options) as writer:
        writer.write_table(table)
    with pytest.raises(FormatError, match="saved again by another program"):
        read(tmp_path / "b.arrow")


def test_an_external_entity_is_never_opened(save):
    with pytest.raises(FormatError, match="never opened"):
        parse(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{save("other.txt", "text")}">]><a>&e;</a>')


def test_an_object_that_holds_itself_is_refused():
    document = {}
    document["self"] = document
    with pytest.raises(FormatError, match="max_depth"):
        parse(document)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of a process")
def test_the_default_limits_refuse_within_a_cap_on_memory_and_time(save):
    names = [
        save("a.txt.gz", gzip.compress(b"(a ") + gzip.compress(b"b" * 2**20) * 4096),  # 4 GB
        save("a.json", "[" * 5_000_000),
        save("a.xml", ENTITIES),
        save("b.xml", "<a>" * 5_000_000),
        save("a.aig", "aig 9000000000 9000000000 0 0 0\n"),
    ]
    program = """if True:
        import resource, sys
        from rootward.formats import read
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for name in sys.argv[1:]:
            try:
                read(name)
            except ValueError as error:
                print(str(error).split("raise ")[1].split(".")[0])
    """
    done = subprocess.run([sys.executable, "-c", program, *names], capture_output=True, text=True)
    assert done.stdout.split() == ["max_record_size", "max_depth", "max_entity_size", "max_depth", "max_count"], (
        done.stderr
    )
