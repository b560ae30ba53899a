"""How the time and memory of a fold grow, and what a busy core costs.

    python benchmarks/scaling.py [--data DATA]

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


def stepper(structures, hidden=WIDTH):
    cell = rw.cells.Fed(rw.cells.ChildSumLSTM(WIDTH, hidden), Tokens(50, WIDTH))
    token = np.random.default_rng(0).integers(50, size=structures.num_nodes)

    def step(chosen=slice(None)):
        batch, start = structures[chosen], time.perf_counter()  # a fresh batch, so that it is scheduled anew
        states = rw.fold(cell, batch, token=token[: batch.num_nodes], at="root", only=["h"], share=False)
        states.h.sum().backward()
        return time.perf_counter() - start

    return step


def resident(field):
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, scale):
    """The seconds of a training step, its megabytes, and those of the whole process."""
    stepper(comb(2, 2))()  # compiles
    step, before = stepper(SHAPES[name](scale) if name in SHAPES else rw.read(name)), resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    seconds = min(step() for _ in range(4))
    return seconds, resident("VmHWM") - before, resident("VmHWM")


def in_fresh_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


def busy_core():
    step = stepper(rw.Structures.concatenate([comb(12, 8)] * 25), 128)

    def mean_seconds():
        times, end = [], time.perf_counter() + 3
        while time.perf_counter() < end:
            times.append(step())
        return statistics.mean(times)

    step()
    quiet = mean_seconds()
    with subprocess.Popen([sys.executable, "-c", "import time\nwhile time.process_time() < 10: pass"]) as other:
        busy = mean_seconds()
        other.kill()
    print(
        f"\nOne of {torch.get_num_threads()} cores busy: {1e3 * busy:.2f} ms a step, {busy / quiet:.1f}x the quiet time."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    print("| ten times the | ms | time grows by | MB | memory grows by |\n|---|---|---|---|---|")
    for name in SHAPES:
        (short, small, _), (long, large, _) = (in_fresh_process(name, scale) for scale in (1, 10))
        print(
            f"| {name} | {1e3 * short:.0f} to {1e3 * long:.0f} | {long / short:.1f} | {small:.0f} to {large:.0f} | {large / small:.1f} |"
        )
    if args.data:
        seconds, _, megabytes = in_fresh_process(str(args.data / "circuits_epfl/hyp.aig*"), 1)
        print(f"\nThe hyp circuit: {seconds:.2f} s a step, {megabytes:.0f} MB for the whole process.")
    busy_core()


if __name__ == "__main__":
    main()
