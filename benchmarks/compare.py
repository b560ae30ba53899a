"""Times Rootward and every peer that is installed, interleaved, and prints the table of ratios.

    python benchmarks/compare.py --data DATA
    python benchmarks/compare.py --data DATA --untuned                              # other data, and other widths
    python benchmarks/compare.py --data DATA --python dynet=dynet-env/bin/python    # a peer in its own environment

Each round runs every variant of every peer once on a workload; a figure is the best of its rounds.
"""

import argparse
import ctypes
import json
import math
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from untuned import UNTUNED, export
from workloads import WORKLOADS

FORESTS = ("sst", "ast", "plans", "dependencies", "documents", "molecules")
# name: the module that it needs, its variants, and the workloads that it can finish
PEERS = {
    "torch_levels": ("torch", ("distinct", "deferred", "autograd"), (*WORKLOADS, *UNTUNED)),
    "dynet": ("dynet_config", ("agenda", "depth", "off"), (*WORKLOADS, *UNTUNED)),
    "dgl": ("dgl", ("hoisted", "per_level"), FORESTS[:3]),
    "treelstm": ("treelstm", ("default",), ("ast", "plans")),
    "torch_nodes": ("torch", ("default",), FORESTS[:3]),
    "rootward": ("rootward", ("plain", "shared"), (*WORKLOADS, *UNTUNED)),
}
OURS = PEERS["rootward"][1]


def runs(peer, workload, batches):
    """The variants and batch sizes worth running. Those left out take minutes and never win."""
    _, variants, workloads = PEERS[peer]
    for variant in variants if workload in workloads else ():
        is_unbatched = peer == "torch_nodes" or (variant == "off" and workload in ("sst", "ast", "dependencies"))
        if workload in FORESTS or variant != "autograd":
            yield variant, batches if workload in FORESTS and not is_unbatched else [1]


def measure(args, pythons, folder):
    """times[workload, width, mode, batch][peer, or our variant] in milliseconds, with each row's "operations"."""
    times, checks = defaultdict(dict), {}
    for workload in args.workloads:
        options = ["--workload", workload, *["--data", args.data] * bool(args.data)]
        if workload in UNTUNED:
            options = ["--workload", export(workload, args.data, folder), "--structures", max(50, *args.batch)]
        if widths := args.hidden or (workload in UNTUNED and UNTUNED[workload][2]):
            options += ["--hidden", *widths]
        options += ["--mode", "train", "infer", "--seconds", args.seconds, "--device", args.device]
        for peer, python in [*pythons.items()] * args.rounds:
            for variant, sizes in runs(peer, workload, args.batch):
                script = Path(__file__).with_name(f"peer_{peer}.py")
                command = [python, script, *options, "--variant", variant, "--batch", *sizes]
                output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
                print(output.stdout, end="", file=sys.stderr)
                for row in map(json.loads, output.stdout.splitlines()):
                    first = checks.setdefault((workload, row["hidden"]), row["check"])
                    if not all(math.isclose(row["check"][name], first[name], rel_tol=2e-3) for name in first):
                        raise SystemExit(f"{peer} does other work: {row['check']}, not {first}")
                    found = times[workload, row["hidden"], row["mode"], row["batch"]]
                    name, found["operations"] = variant if peer == "rootward" else peer, row["operations"]
                    found[name] = min(found.get(name, math.inf), row["ms_per_batch"])
    return times


def peak():
    """Operations a second when every core does nothing but multiply and add in its widest registers.

    A large product in NumPy or PyTorch is no measure of this: on some processors they reach half of it.
    """
    from llvmlite import ir

    from rootward.engine.backends.cpu import machine
    from rootward.engine.backends.cpu.code import Code, Variable

    target, cores, turns = machine.host(), os.cpu_count(), 10_000_000
    code = Code(module := ir.Module(), "spin", 1)
    factor = (out := code.arguments[0].pointer()).load(target.lanes)
    totals = [Variable(factor + number) for number in range(12)]
    for _ in code.loop(0, turns):
        for total in totals:
            total.set(total.get().times_plus(factor, factor))
    for number, total in enumerate(totals):
        (out + (number + 1) * target.lanes).store(total.get())
    code.finish()
    loaded, memory = machine.Loaded(machine.emit(module, target), target), np.full((cores, 1024), 0.5, np.float32)
    spin = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(loaded.address("spin"))
    with ThreadPoolExecutor(cores) as pool:
        seconds = timeit.repeat(lambda: [*pool.map(spin, [row.ctypes.data for row in memory])], number=1, repeat=30)
    return 2 * target.lanes * len(totals) * turns * cores / min(seconds)


def report(times, peers, rate):
    """The last column is the time that the row's products take at `rate`, over ours without sharing."""
    heads = ["row", "width", *peers, *OURS, "fastest peer over plain / shared", "GFLOP", "share of peak"]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    ratios, first = [], list(dict.fromkeys(key[:2] for key in times))
    for key in sorted(times, key=lambda key: (first.index(key[:2]), key[2] != "train")):
        (workload, width, mode, batch), found = key, times[key]
        ratios.append([min(found[peer] for peer in peers if peer in found) / found[variant] for variant in OURS])
        cells = [f"{float(f'{found[name]:.3g}'):g}" if name in found else "" for name in [*peers, *OURS]]
        cells += ["{:.1f} / {:.1f}".format(*ratios[-1]), f"{found['operations'] / 1e9:.2g}"]
        cells += [f"{1e3 * found['operations'] / rate / found['plain']:.0%}" if rate else ""]
        print(f"| {workload} {mode} {batch} | {width} |", " | ".join(cells), "|")
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("| geometric mean", "| " * (len(peers) + 3) + "| **{:.1f} / {:.1f}** | | |".format(*means))
    if rate:
        print(f"\nThe measured peak is {rate / 1e9:.0f} GFLOP/s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets; without it, only `ast` runs")
    parser.add_argument("--untuned", action="store_true", help="run the workloads of untuned.py")
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, *UNTUNED])
    parser.add_argument("--peers", nargs="+", choices=[peer for peer in PEERS if peer != "rootward"])
    parser.add_argument("--python", nargs="+", default=[], metavar="PEER=PATH")
    parser.add_argument("--batch", type=int, nargs="+")
    parser.add_argument("--hidden", type=int, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    args.workloads = args.workloads or (list(UNTUNED if args.untuned else WORKLOADS) if args.data else ["ast"])
    args.batch = args.batch or ([1, 25] if args.untuned else [1, 25, 256])

    pythons = dict.fromkeys([*args.peers, "rootward"] if args.peers else PEERS, sys.executable)
    pythons |= dict(pair.split("=", 1) for pair in args.python)
    probe = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"
    pythons = {
        peer: path for peer, path in pythons.items() if subprocess.call([path, "-c", probe, PEERS[peer][0]]) == 0
    }
    os.environ["AST_SOURCE"] = sysconfig.get_path("stdlib")  # a peer's own Python may have another library
    with tempfile.TemporaryDirectory() as folder:
        times = measure(args, pythons, Path(folder))
    peers = [peer for peer in pythons if peer != "rootward" and any(peer in found for found in times.values())]
    report(times, peers, args.device == "cpu" and peak())


if __name__ == "__main__":
    main()
