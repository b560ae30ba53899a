"""Coverage-guided fuzzing of the parsers written here (pip install atheris).

    python benchmarks/fuzz_readers.py newick CORPUS -max_total_time=120

Any input must give valid structures or one of our own errors. `auto` also fuzzes the choice of format. Further
arguments go to libFuzzer, which saves an input that fails as `crash-*`; pass that file to run it again, or a folder
in which to keep the corpus between runs.
"""

import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests' samples are the seeds

with atheris.instrument_imports(include=["rootward.formats"]):
    from rootward.formats import FORMATS, read

    for module in {module for module, *_ in FORMATS.values() if module}:
        __import__(f"rootward.formats.{module}")

from rootward.errors import RootwardError
from rootward.structures import Structures
from tests.formats.samples import SAMPLES, WHOLE_FILES

SEEDS = {format: [each.first, each.second, each.bad] for format, each in (SAMPLES | WHOLE_FILES).items()}
SEEDS["aiger"].append("aig 3 2 0 1 1\n7\n\x01\x03i0 a\n")
SEEDS["json"].append('[\n {"id": 1, "a": {"b": "2020-01-02"}},\n {"a": {"b": [1.5]}}\n]')
SEEDS["plans"].append('LOG: duration: 1.5 ms  plan:\n\t{"Plan": {"Node Type": "Result"}}\n')
SEEDS["html"] = ['<!doctype html><p class="a">b<br>1.5<ul><li>c</ul>']
SEEDS["table"] = [
    'Title\nid;tree;y;when\n1;"(a,b);";1,5;25/03/2021\n',
    "tree,id,parent,y\ns,1,,0.5\ns,2,1,$3\n",
    "source,target,w\na,b,1\n",
]
SEEDS["auto"] = [seed for format, seeds in SEEDS.items() if format not in ("smiles", "sdf") for seed in seeds]
TU_FILES = (
    "A",
    "graph_indicator",
    "node_labels",
    "edge_attributes",
    "graph_labels",
)  # parts of an input, between |
SEEDS["tu"] = ["1, 2\n2, 1\n|1\n1\n2\n|0\n1\n0\n|0.5, 1\n2, 3\n|1\n-1\n", "|1\n"]


def main(format, *flags):
    with tempfile.TemporaryDirectory() as temporary:
        corpus, path = Path(temporary, "corpus"), Path(temporary, "input")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS[format]):
            (corpus / str(number)).write_text(seed, "utf-8")

        def check(data):
            if format == "tu":
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir()
                for name, content in zip(TU_FILES, data.split(b"|"), strict=False):
                    (path / f"x_{name}.txt").write_bytes(content)
            else:
                path.write_bytes(data)
            start = time.process_time()  # libFuzzer's own timeout would also count the time spent waiting for a core
            with suppress(RootwardError):
                got = read(path, None if format == "auto" else format, on_error="skip", target="a.b", max_count=10**5)
                try:
                    Structures(got.counts, got.ends, got.nodes, got.edges, got.globals)
                except RootwardError as error:
                    raise AssertionError("the reader made invalid structures") from error
            assert time.process_time() - start < 5, "the reader is too slow on this input"

        replaying = any(Path(flag).is_file() for flag in flags)
        atheris.Setup([sys.argv[0], *flags, *([] if replaying else [str(corpus)])], check)
        atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in SEEDS:
        sys.exit(f"{__doc__}\nFormats: {', '.join(SEEDS)}")
    main(*sys.argv[1:])
