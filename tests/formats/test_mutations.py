"""Damaged input gives structures or one of our errors. `benchmarks/fuzz_readers.py` searches much harder."""

import random
from contextlib import suppress

import pytest

from rootward.errors import RootwardError
from rootward.structures import Structures
from tests.formats.samples import SAMPLES, WHOLE_FILES

FILES = {
    format: (each.name, each.first + each.second) for format, each in SAMPLES.items() if format not in ("smiles", "sdf")
}
FILES |= {format: (each.name, each.first) for format, each in WHOLE_FILES.items()}
FILES |= {"parents": ("a.csv", "id,parent,y\n1,,0.5\n2,1,3\n"), "edges": ("a.csv", "source,target\na,b\nb,c\n")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FILES)
def test_mutated_files(load, format):
    (name, text), chance, readable = FILES[format], random.Random(0), 0
    for _ in range(100):
        at, origin = chance.randrange(len(text)), chance.randrange(len(text))
        mutated = text[:at] + text[origin : origin + chance.randrange(4)] + text[at + chance.randrange(4) :]
        with suppress(RootwardError):
            got = load(name, mutated, format=format, on_error="skip")
            Structures(got.counts, got.ends, got.nodes, got.edges, got.globals)  # checks every index and length
            readable += 1
    assert readable > 0
