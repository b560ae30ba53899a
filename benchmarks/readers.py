"""Our readers beside NLTK, Biopython and conllu, on the same uncompressed files, and as their input grows.

python benchmarks/readers.py --data DATA
"""

import argparse
import gzip
import json
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import conllu
import nltk
from Bio import Phylo

from rootward.formats import parser, read


def with_nltk(path, separator):
    return [nltk.Tree.fromstring(text) for text in path.read_text("utf-8").split(separator) if text.strip()]


def with_biopython(path):
    return list(Phylo.parse(path, "newick"))


PEERS = {
    "sst/train.txt.gz": ("NLTK", partial(with_nltk, separator="\n")),
    "gum_const/train.ptb.gz": ("NLTK", partial(with_nltk, separator="\n\n")),
    "phylogenies/Smith_2001_angiosperms.newick.gz": ("Biopython", with_biopython),
    "phylogenies/Bininda-emonds_2007_mammals.newick.gz": ("Biopython", with_biopython),
    "ud_english_ewt/en_ewt-ud-dev.conllu.gz": ("conllu", lambda path: conllu.parse(path.read_text("utf-8"))),
}

WORD = "{}\tw\tw\tX\t_\t_\t{}\tdep\t_\t_\n"
SHAPES = {
    "deep.ptb": lambda n: "(a " * n + "b" + ")" * n,
    "wide.ptb": lambda n: "(a " + "(b c)" * n + ")",
    "many.ptb": lambda n: "(a (b c))\n" * n,
    "deep.nwk": lambda n: "(a," * n + "b" + ")" * n + ";",
    "wide.nwk": lambda n: "(" + "a:1," * n + "b);",
    "deep.terms": lambda n: "f(" * n + "a" + ")" * n,
    "deep.json": lambda n: '{"a":' * n + "1" + "}" * n,
    "wide.json": lambda n: json.dumps({"a": list(range(n))}),
    "deep.xml": lambda n: "<a>" * n + "</a>" * n,
    "wide.xml": lambda n: "<a>" + "<b>c</b>" * n + "</a>",
    "deep.conllu": lambda n: "".join(WORD.format(k + 1, k) for k in range(n)),
    "deep.csv": lambda n: "id,parent\n" + "".join(f"{k + 1},{k}\n" for k in range(n)),
    "deep.bench": lambda n: "INPUT(g0)\n" + "".join(f"g{k + 1} = NOT(g{k})\n" for k in range(n)),
    "many.conllu": lambda n: (WORD.format(1, 0) + WORD.format(2, 1) + "\n") * (n // 2),
    "wide.terms": lambda n: "f(" + "a," * n + "b)",
    "many.inex": lambda n: "1:2(3($))\n" * (n // 2),
    "deep.sexp": lambda n: "(a " * n + "b" + ")" * n,
    "many.jsonl": lambda n: '{"a": 1}\n' * (n // 2),
    "deep.plan": lambda n: '{"Plan": ' + '{"Node Type": "Sort", "Plans": [' * n + "]}" * n + "}",
    "many.plan": lambda n: '[{"Plan": {"Node Type": "Result", "Total Cost": 1.5}}]\n' * n,
    "wide.html": lambda n: "<html><body>" + "<p>a</p>" * n,
    "edges.csv": lambda n: "source,target\n" + "".join(f"{k + 1},{k // 3}\n" for k in range(n)),
    "deep.aag": lambda n: f"aag {n + 1} 1 0 0 {n}\n2\n" + "".join(f"{2 * k + 4} {2 * k + 2} 2\n" for k in range(n)),
    "deep.obo": lambda n: "ontology: o\n\n" + "".join(f"[Term]\nid: T{k + 1}\nis_a: T{k}\n\n" for k in range(n)),
    "many.smi": lambda n: "CCCCCCCCCO\n" * (n // 10),
    "wide.py": lambda n: "x = [" + "1," * n + "]",
    "wide.c": lambda n: "int x[] = {" + "1," * n + "};",
}


def fastest(functions, repeats):
    """The least CPU time of each function, taking turns."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for place, function in enumerate(functions):
            start = time.process_time()
            result = function()
            best[place] = min(best[place], time.process_time() - start)
            del result  # freeing it is not reading
    return best


def beside_peers(data, folder, repeats):
    print("| file | peer | peer, ms | Rootward, ms | ratio |\n|---|---|---|---|---|")
    for name, (peer, theirs) in PEERS.items():
        path = folder / Path(name).stem
        path.write_bytes(gzip.decompress((data / name).read_bytes()))
        assert len(theirs(path)) == len(read(path))
        slow, quick = fastest([partial(theirs, path), partial(read, path)], repeats)
        print(f"| {name} | {peer} | {slow * 1e3:.0f} | {quick * 1e3:.1f} | {slow / quick:.1f}x |")


def one_plan(data, repeats):
    with gzip.open(data / "query_plans_tpch/query_10_plans.json.gz", "rt") as file:
        lines = file.readlines()
    parse, objects = parser("plans"), list(map(json.loads, lines))
    times = fastest([lambda: list(map(parse, objects)), lambda: list(map(parse, lines))], repeats)
    print("\nOne TPC-H plan: {:.0f} us parsed, {:.0f} us from its text.".format(*(t / len(lines) * 1e6 for t in times)))


def growth(folder, repeats, size, memory):
    print(f"\n| input | ms at {size:,} nodes | time at 10x | memory at 10x |\n|---|---|---|---|")
    for name, make in SHAPES.items():
        runs, peaks = [], []
        for count in size, 10 * size:
            path = folder / f"{count}{name}"
            path.write_text(make(count))
            quick = {"descriptors": False} if name.endswith(".smi") else {}
            runs.append(partial(read, path, max_depth=30 * size, **quick))
        small, large = fastest(runs, repeats)
        for run in runs if memory else ():
            tracemalloc.start()
            run()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        space = f"{peaks[1] / peaks[0]:.1f}x" if memory else ""
        print(f"| {name} | {small * 1e3:.1f} | {large / small:.1f}x | {space} |")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, help="without it, only the table of growth is printed")
    options.add_argument("--repeats", type=int, default=5)
    options.add_argument(
        "--nodes", type=int, default=10_000, help="the smaller size in the table of growth; 0 skips it"
    )
    options.add_argument("--no-memory", action="store_true", help="skip tracing memory, which takes most of the time")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.data:
            beside_peers(arguments.data, Path(temporary), arguments.repeats)
            one_plan(arguments.data, arguments.repeats)
        if arguments.nodes:
            growth(Path(temporary), arguments.repeats, arguments.nodes, not arguments.no_memory)
