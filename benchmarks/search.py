"""Batched search and decoding against plain PyTorch on one example at a time, as docs/search.md reports them.

    python -m benchmarks.search TREEBANK

The treebank gives the sentences, and trains a parser for a moment: speed does not depend on how good it is.
"""

import argparse
import time

import numpy as np
import torch

import rootward as rw
from rootward.training.treebanks import Brackets
from tests.engine.search.plain import Grower, Merger, grow, merges_of

HIDDEN = 128
ARITIES = [0, 2, 2, 1, 0]


def best_time(function, repeats=5):
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), function()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(name, batched, count, as_plain, plain, plain_count):
    """The plain version does only the first `plain_count` examples, on its better number of threads."""
    ours, (trees, _) = best_time(batched)
    threads, runs = torch.get_num_threads(), []
    for number in {1, threads}:
        torch.set_num_threads(number)
        runs.append(best_time(lambda: list(map(plain, range(plain_count))), 2))
    torch.set_num_threads(threads)
    share = trees.sizes[:plain_count].sum() / trees.num_nodes  # of the work
    theirs, same = (
        min(seconds for seconds, _ in runs) / share,
        sum(a == as_plain(b) for a, b in zip(runs[0][1], trees, strict=False)),
    )
    rates = f"{count / ours:10,.0f}/s {count / theirs:9,.1f}/s {theirs / ours:6.1f}x"
    print(f"{name:26}{rates}  {same} of {plain_count} the same", flush=True)


def merging(name, cell, structures, search, width, plain_count):
    x = torch.randn(structures.num_nodes, HIDDEN)
    rows, edges = x.split(structures.sizes.tolist()), [one.ends.tolist() for one in structures[:plain_count]]

    def plain(number):
        merger, size = Merger(cell, rows[number]), len(rows[number])
        return merger.beam(size, edges[number], width) if width else merger.chart(size)

    def batched():
        return rw.merge(cell, structures, search, beam=width or 1, backend="compiled", x=x)

    compare(name, batched, len(structures), lambda tree: set(merges_of(tree)), plain, plain_count)


def decoding(count, plain_count):
    cell, codes = Grower(HIDDEN, len(ARITIES)), torch.randn(count, HIDDEN)
    cell.to_logits.bias += torch.tensor(ARITIES) * 0.1
    compare(
        "unfold, up to 63 nodes",
        lambda: rw.unfold(cell, ARITIES, 63, backend="compiled", code=codes),
        count,
        lambda tree: tree.nodes["kind"].tolist(),
        lambda number: grow(cell, ARITIES, codes[number], 63),
        plain_count,
    )


def parsing(parser, treebank):
    gold = Brackets.of(treebank)
    sentences = [list(words) for words in np.split(gold.words, gold.lengths.cumsum()[:-1])]
    words, network = rw.Structures.from_lengths(gold.lengths), parser.network_
    x = network.leaves(parser._encoded(gold.lengths, gold.words))
    merged, whole = (
        best_time(work)[0] for work in (lambda: rw.merge(network.phrase, words, x=x), lambda: parser.parse(sentences))
    )
    alone = best_time(lambda: [parser.parse([sentence]) for sentence in sentences[:100]])[0] / 100
    print(
        f"Parser: {len(words) / merged:,.0f} sentences a second from leaf vectors, {len(words) / whole:,.0f} from words"
    )
    print(f"to labelled trees; {alone * 1000:.1f} ms for a sentence alone. {gold.lengths.mean():.1f} words a sentence.")


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("treebank")
    treebank = rw.read(options.parse_args().treebank)
    treebank = treebank[np.random.default_rng(0).permutation(len(treebank))]
    parser = rw.Parser(epochs=1).fit(treebank[:300])
    torch.manual_seed(0)
    torch.set_grad_enabled(False)

    cell, lengths = rw.cells.Scored(rw.cells.Basic(HIDDEN, HIDDEN, inner_inputs=False)), Brackets.of(treebank).lengths
    sentences, grid = rw.Structures.from_lengths(lengths), np.arange(192).reshape(12, 16)
    edges = np.concatenate([np.column_stack([side[:-1].ravel(), side[1:].ravel()]) for side in (grid, grid.T)])
    print(f"{'':26}{'batched':>12} {'plain':>11}")
    merging("greedy, sentences", cell, sentences, "greedy", 1, 300)
    merging("greedy, 32 sentences", cell, sentences[:32], "greedy", 1, 32)
    merging("beam of 8, sentences", cell, sentences[:1000], "beam", 8, 100)
    merging("chart, sentences", cell, sentences[:16], "chart", 0, 16)
    merging("greedy, 12 x 16 grids", cell, rw.Structures.from_edges([edges] * 32), "greedy", 1, 8)
    decoding(2000, 200)
    parsing(parser, treebank)


if __name__ == "__main__":
    main()
