"""How the time and memory of a fold grow, and what a busy core costs.

    python benchmarks/scaling.py [--data DATA] [--cells 1000]

Each size runs in a fresh process, and its memory is the growth of the peak resident set. With --data, it also takes a
training step on the `hyp` circuit. Linux only.
"""

import argparse
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import rootward as rw

WIDTH = 64


def comb(levels, across):
    """`across` chains of `levels` nodes under one root."""
    return rw.Structures.from_parents(
        [np.maximum(np.arange(levels * across + 1) - across, 0) - (np.arange(levels * across + 1) == 0)]
    )


SHAPES = {
    "nodes": lambda scale: rw.Structures.concatenate([comb(5, 4)] * (1000 * scale)),
    "levels": lambda scale: comb(10_000 * scale, 2),
    "nodes in a level": lambda scale: comb(10, 2000 * scale),
    "children of a node": lambda scale: comb(1, 20_000 * scale),
}


class Tokens(nn.Embedding):
    def forward(self, node):
        return super().forward(node.token)


def stepper(structures, hidden=WIDTH, train=True, budget=None):
    cell = rw.cells.Fed(rw.cells.ChildSumLSTM(WIDTH, hidden), Tokens(50, WIDTH))
    token = np.random.default_rng(0).integers(50, size=structures.num_nodes)

    def step(chosen=slice(None)):
        batch, start = structures[chosen], time.perf_counter()  # a fresh batch, so that it is scheduled anew
        with torch.set_grad_enabled(train):
            h = rw.fold(
                cell, batch, token=token[: batch.num_nodes], at="root", only=["h"], share=False, budget=budget
            ).h
        if train:
            h.sum().backward()
            cell.zero_grad()
        return time.perf_counter() - start

    return step


def resident(field):
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, scale=1, **options):
    """The seconds of a step, its megabytes, and those of the whole process."""
    stepper(comb(2, 2), **options)()  # compiles
    step, before = stepper(SHAPES[name](scale) if name in SHAPES else rw.read(name), **options), resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    seconds = min(step() for _ in range(4))
    return seconds, resident("VmHWM") - before, resident("VmHWM")


def many_cells(count):
    """The resident megabytes after each quarter of `count` cells, which all compile to different kernels."""
    sizes, chain = [], rw.Structures.from_lengths([5])
    for number in range(count):
        cell = rw.cells.Elman(1 + number // 32, 1 + number % 32)
        with torch.no_grad():
            rw.fold(cell, chain, x=torch.ones(5, 1 + number // 32))
        sizes += [round(resident("VmRSS"))] * ((number + 1) % (count // 4) == 0)
    return sizes


def in_fresh_process(function, *arguments, **options):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments, options)


def busy_core():
    step = stepper(rw.Structures.concatenate([comb(12, 8)] * 25), 128)

    plans = rw.read(Path(__file__).parents[1] / "examples/data/plans.jsonl.gz")

    def fit():
        start = time.perf_counter()
        rw.Regressor(epochs=20).fit(plans, "Execution Time")
        return time.perf_counter() - start

    def mean_seconds(work=step):
        times, end = [], time.perf_counter() + 3
        while time.perf_counter() < end:
            times.append(work())
        return statistics.mean(times)

    step(), fit()
    quiet, quiet_fit = mean_seconds(), mean_seconds(fit)
    with subprocess.Popen([sys.executable, "-c", "import time\nwhile time.process_time() < 20: pass"]) as other:
        busy, busy_fit = mean_seconds(), mean_seconds(fit)
        other.kill()
    cores = torch.get_num_threads()
    print(f"\nOne of {cores} cores busy: {1e3 * busy:.2f} ms a step, {busy / quiet:.1f}x the quiet time.")
    print(f"A whole fit: {busy_fit / quiet_fit:.1f}x.")
    torch.set_num_threads(8 * cores)
    print(
        f"With {8 * cores} threads, as in a container that sees more cores than it has: {mean_seconds() / quiet:.1f}x."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cells", type=int, default=1000, help="how many different cells to compile")
    args = parser.parse_args()
    print("| ten times the | ms | time grows by | MB | memory grows by |\n|---|---|---|---|---|")
    for name in SHAPES:
        (short, small, _), (long, large, _) = (in_fresh_process(measure, name, scale) for scale in (1, 10))
        times = f"{1e3 * short:.0f} to {1e3 * long:.0f} | {long / short:.1f}"
        print(f"| {name} | {times} | {small:.0f} to {large:.0f} | {large / small:.1f} |")
    print("\n| step | s | MB | MB of the whole process |\n|---|---|---|---|")
    large = {"2,000,000 nodes, inference": ("nodes in a level", 100, {"train": False})}
    large["2,000,000 nodes, training"] = "nodes in a level", 100, {}
    if args.data:
        hyp = str(args.data / "circuits_epfl/hyp.aig*")
        large |= {"hyp, training": (hyp, 1, {}), "the same, with budget=20_000": (hyp, 1, {"budget": 20_000})}
    for title, (name, scale, options) in large.items():
        print("| {} | {:.2f} | {:.0f} | {:.0f} |".format(title, *in_fresh_process(measure, name, scale, **options)))
    if args.cells:
        print(f"\nMB after each quarter of {args.cells} different cells: {in_fresh_process(many_cells, args.cells)}")
    busy_core()


if __name__ == "__main__":
    main()
