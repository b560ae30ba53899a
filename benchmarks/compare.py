"""Times Rootward and every peer that is installed, interleaved, and prints the table of ratios.

    python benchmarks/compare.py --data DATA
    python benchmarks/compare.py --data DATA --python dynet=dynet-env/bin/python    # a peer in its own environment

Each round runs every variant of every peer once on a workload; a figure is the best of its rounds.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from workloads import WORKLOADS

TREES = ("sst", "ast", "plans")
# name: the module that it needs, its variants, and the workloads that it can finish
PEERS = {
    "torch_levels": ("torch", ("distinct", "deferred", "autograd"), tuple(WORKLOADS)),
    "dynet": ("dynet_config", ("agenda", "depth", "off"), tuple(WORKLOADS)),
    "dgl": ("dgl", ("hoisted", "per_level"), TREES),
    "treelstm": ("treelstm", ("default",), ("ast", "plans")),
    "torch_nodes": ("torch", ("default",), TREES),
    "rootward": ("rootward", ("plain", "shared"), tuple(WORKLOADS)),
}
OURS = PEERS["rootward"][1]


def runs(peer, workload, batches):
    """The variants and batch sizes worth running. Those left out take minutes and never win."""
    _, variants, workloads = PEERS[peer]
    sizes = [1] if workload == "circuit" or peer == "torch_nodes" else batches
    slow = ("autograd",) if workload == "circuit" else ()
    return [(variant, sizes) for variant in variants if workload in workloads and variant not in slow]


def measure(args, pythons):
    """times[workload, mode, batch][peer, or our variant] in milliseconds."""
    times, checks = defaultdict(dict), {}
    for workload in args.workloads:
        for _ in range(args.rounds):
            for peer, python in pythons.items():
                for variant, sizes in runs(peer, workload, args.batch):
                    command = [python, Path(__file__).with_name(f"peer_{peer}.py"), "--workload", workload]
                    command += ["--variant", variant, "--batch", *sizes, "--mode", "train", "infer"]
                    command += ["--seconds", args.seconds, "--device", args.device]
                    command += ["--data", args.data] * bool(args.data) + ["--hidden", args.hidden] * bool(args.hidden)
                    print(workload, peer, variant, file=sys.stderr)
                    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
                    for row in map(json.loads, output.stdout.splitlines()):
                        for name, value in checks.setdefault(workload, row["check"]).items():
                            if not math.isclose(row["check"][name], value, rel_tol=2e-3):
                                raise SystemExit(f"{peer} does other work: {row['check']}, not {checks[workload]}")
                        found, name = (
                            times[workload, row["mode"], row["batch"]],
                            variant if peer == "rootward" else peer,
                        )
                        found[name] = min(found.get(name, math.inf), row["ms_per_batch"])
    return times


def report(times, peers):
    print("| row |", " | ".join([*peers, *OURS]), "| fastest peer over plain / shared |")
    print("|---" * (len(peers) + 4) + "|")
    ratios = []
    for (workload, mode, batch), found in sorted(
        times.items(), key=lambda item: (list(WORKLOADS).index(item[0][0]), item[0][1] != "train")
    ):
        ratios.append([min(found[peer] for peer in peers if peer in found) / found[variant] for variant in OURS])
        cells = [f"{float(f'{found[name]:.3g}'):g}" if name in found else "" for name in [*peers, *OURS]]
        print(f"| {workload} {mode} {batch} |", " | ".join(cells), "| {:.1f} / {:.1f} |".format(*ratios[-1]))
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("| geometric mean", "| " * (len(peers) + 2) + "| **{:.1f} / {:.1f}** |".format(*means))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="the folder of data sets; without it, only `ast` runs")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--peers", nargs="+", choices=[peer for peer in PEERS if peer != "rootward"])
    parser.add_argument("--python", nargs="+", default=[], metavar="PEER=PATH")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 25, 256])
    parser.add_argument("--hidden", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    args.workloads = args.workloads or (list(WORKLOADS) if args.data else ["ast"])

    pythons = dict.fromkeys([*args.peers, "rootward"] if args.peers else PEERS, sys.executable)
    pythons |= dict(pair.split("=", 1) for pair in args.python)
    probe = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"
    pythons = {
        peer: path for peer, path in pythons.items() if subprocess.call([path, "-c", probe, PEERS[peer][0]]) == 0
    }
    report(measure(args, pythons), [peer for peer in pythons if peer != "rootward"])


if __name__ == "__main__":
    main()
