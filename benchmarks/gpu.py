"""Time and peak memory on a GPU beside level-batched PyTorch, and an epoch of SST, as docs/gpu.md reports them.

    python benchmarks/gpu.py [--data DATA]

Without DATA, only the `ast` workload runs. PyTorch's figure in a row is that of its fastest variant.
"""

import argparse
import itertools
import math
import multiprocessing
import statistics
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from peer_rootward import Rootward
from peer_torch_levels import TorchLevels
from workloads import WORKLOADS, make_weights

import rootward as rw

OURS = ("plain", "shared")
THEIRS = ("distinct", "deferred", "autograd")


def made(kind, variant, workload, structures, dense=False):
    _, cell, width, hidden = WORKLOADS[workload]
    weights = make_weights(cell, 1 + max(int(each.token.max()) for each in structures), width, hidden)
    peer = kind(weights, cell, SimpleNamespace(variant=variant, device="cuda", workload=workload))
    if dense:  # as Adam needs
        next(x for x in peer.cell.modules() if isinstance(x, torch.nn.Embedding)).sparse = False
    return peer


def compile_kernels(workload, data, train, dense=False):
    """Triton keeps them on disk, so each can be compiled by its own process."""
    structures = WORKLOADS[workload][0](data)
    peer = made(Rootward, "plain", workload, structures, dense)
    peer.step([peer.prepare(structures[0])], train)


def measured(peer, batches, train):
    """Milliseconds a batch, and the most megabytes held besides the weights and cuBLAS's workspace."""
    if len(batches) > 1 or isinstance(peer, Rootward):  # PyTorch takes seconds on the circuit, and is warm already
        peer.step(batches[0], train)
    for weight in peer.p.values():
        weight.grad = None
    torch.cuda.reset_peak_memory_stats()
    held, passes = torch.cuda.memory_allocated(), []
    while sum(passes) < 0.2 or (len(passes) < 3 and sum(passes) < 1):
        start = time.perf_counter()
        for batch in batches:
            peer.step(batch, train)  # it reads the loss, which waits for the device
        passes.append(time.perf_counter() - start)
    return 1e3 * statistics.median(passes) / len(batches), (torch.cuda.max_memory_allocated() - held) / 1e6


def rows(workload, structures):
    """found[row][variant] is a time and a memory."""
    chosen = [structures[index] for index in np.random.default_rng(0).permutation(len(structures))[:1024]]
    found, expected = {}, None
    for variant in (*THEIRS[: 2 if workload == "circuit" else 3], *OURS):  # `autograd` is quadratic in the depth
        peer = made(Rootward if variant in OURS else TorchLevels, variant, workload, structures)
        items = [peer.prepare(structure) for structure in chosen]
        if variant == THEIRS[0] or variant in OURS:
            check = [peer.step(items[:8], True), *(np.linalg.norm(peer.gradient(x)) for x in ("U", "W", "embedding"))]
            np.testing.assert_allclose(check, expected := expected or check, 2e-3, err_msg=f"{variant} does other work")
        for mode in ("train", "infer"):
            for size in [1] if workload == "circuit" else [1, 25, 256]:
                batches = [items[start : start + size] for start in range(0, len(items) - size + 1, size)][:10]
                found.setdefault(f"{workload} {mode} {size}", {})[variant] = measured(peer, batches, mode == "train")
        if variant in OURS:
            peer.switch(train=True)  # leaves inference mode
    return found


def epoch(structures):
    """Seconds for all of SST's training trees in shuffled batches of 256, with Adam on every weight."""
    peer = made(Rootward, "plain", "sst", structures, dense=True)
    items, optimiser = [peer.prepare(x) for x in structures], torch.optim.Adam(peer.p.values(), fused=True)
    times = []
    for seed in range(6):
        start = time.perf_counter()
        order = np.random.default_rng(seed).permutation(len(items)).tolist()
        for first in range(0, len(order), 256):
            peer.step([items[index] for index in order[first : first + 256]], True)
            optimiser.step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def huge_levels(device="cuda", trees=(64, 1024, 16_384), widths=(64, 256)):
    """The eager backend, which calls cuBLAS for each level, over the kernels. Under 1, cuBLAS is the better."""
    print("\n| width | rows in a level | eager over compiled, training |\n|---|---|---|")
    for width, count in itertools.product(widths, trees):
        cell, chains = rw.cells.ChildSumLSTM(width, width).to(device), rw.Structures.from_lengths([8] * count)
        x, times = torch.randn(chains.num_nodes, width, device=device), {}
        for backend in ["eager", "compiled"] * 4:
            start = time.perf_counter()
            rw.fold(cell, chains, x=x, at="root", backend=backend, share=False).h.sum().backward()
            cell.from_sum.weight.grad[0, 0].item()  # waits for the device
            times[backend] = min(times.get(backend, math.inf), time.perf_counter() - start)
        print(f"| {width} | {count:,} | {times['eager'] / times['compiled']:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    loaded = {name: WORKLOADS[name][0](data) for name in (WORKLOADS if data else ["ast"])}
    jobs = [(name, data, train) for name in loaded for train in (True, False)]
    jobs += [("sst", data, True, True)] * bool(data)
    with multiprocessing.get_context("spawn").Pool(min(len(jobs), multiprocessing.cpu_count())) as pool:
        pool.starmap(compile_kernels, jobs, 1)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; pairs are without / with sharing\n")
    print("| row | PyTorch, ms | Rootward, ms | ratio | PyTorch, MB | Rootward, MB |\n" + "|---" * 6 + "|")
    ratios = []
    for workload, structures in loaded.items():
        for row, found in rows(workload, structures).items():
            theirs, memory = min(found[variant] for variant in THEIRS if variant in found)
            times, memories = zip(*(found[variant] for variant in OURS), strict=True)
            ratios.append([theirs / ours for ours in times])
            cells = map(_figures, ([theirs], times, ratios[-1], [memory], memories))
            print(f"| {row} |", " | ".join(cells), "|", flush=True)
    print(f"| geometric mean | | | **{_figures(map(statistics.geometric_mean, zip(*ratios, strict=True)))}** | | |")
    if data:
        print(f"\nAn epoch of SST: {epoch(loaded['sst']):.3f} s")
    huge_levels()


def _figures(numbers):
    return " / ".join(f"{number:.{max(0, 2 - math.floor(math.log10(number)))}f}" for number in numbers)


if __name__ == "__main__":
    main()
