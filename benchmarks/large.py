"""Training from disk, kills, and memory over many predictions, as docs/large-runs.md reports them. Linux only.

    python benchmarks/large.py [--folder SCRATCH] [--nodes 100000000] [TASK ...]

The trees of `from_disk` are synthetic: 100 nodes each, with a category and a number, and a label that depends on both.
"""

import argparse
import gzip
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from rootward import Structures, formats, storage

EXAMPLE = Path(__file__).parents[1] / "examples" / "data" / "plans.jsonl.gz"
ROOTWARD = [sys.executable, "-m", "rootward"]
TRAIN = [*ROOTWARD, "train", EXAMPLE, "--target", "Execution Time", "--no-baseline"]
SIZE, CHUNK = 100, 2500  # nodes in a tree, and trees made at once
KINDS = np.array([f"kind{number}" for number in range(20)], object)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def synthetic(seed):
    rng = np.random.default_rng(seed)
    children = np.tile(np.arange(1, SIZE), CHUNK)
    kinds, numbers = rng.integers(len(KINDS), size=CHUNK * SIZE), rng.normal(size=CHUNK * SIZE).astype(np.float32)
    return Structures(
        [(SIZE, SIZE - 1)] * CHUNK,
        np.column_stack([children, rng.integers(children)]),
        nodes={"kind": KINDS[kinds], "number": numbers},
        globals={"total": (numbers * (kinds % 3 - 1)).reshape(CHUNK, SIZE).sum(1)},
    )


def private_megabytes(process):
    """Resident memory that is not a file's pages, which the system can drop at any time."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def peak_of(command):
    with subprocess.Popen(command) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, private_megabytes(process))
            time.sleep(0.02)
    assert process.returncode == 0
    return peak


def from_disk(folder, arguments):
    data, model = folder / "trees.arrow", folder / "model.safetensors"
    formats.write(map(synthetic, range(arguments.nodes // (SIZE * CHUNK))), data)
    print(f"{arguments.nodes:,} nodes in {data.stat().st_size / 1e9:.2f} GB", flush=True)
    options = "--target", "total", "--epochs", "1", "--hidden", str(arguments.hidden), "--no-baseline", "-o", model
    print(f"one epoch: at most {peak_of([*ROOTWARD, 'train', data, *options]):,.0f} MB private", flush=True)


def kills(folder, arguments):
    """One run is killed 20 times: at a random moment after its first save, or every other time in its next save."""
    options = "--hidden", "16", "--batch-size", "4", "--epochs", "20", "--ensemble", "3", "--checkpoint-every", "0"
    command = [*TRAIN, *options, "--resume", "-o"]
    start = time.perf_counter()
    subprocess.run([*command, folder / "unbroken"], check=True, **QUIET)
    longest = (time.perf_counter() - start) / 16  # so that the kills spread over most of the run
    checkpoint, steps, drafts, moments = folder / "broken.checkpoint", [], 0, random.Random(0)

    def stamp():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    for number in range(20):
        before = stamp()
        with subprocess.Popen([*command, folder / "broken"], **QUIET) as process:
            while stamp() == before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(moments.uniform(0, longest))
            while number % 2 and not any(folder.glob(".*.part")) and process.poll() is None:
                time.sleep(0.0002)
            assert process.poll() is None, "the run ended before it could be killed"
            process.kill()
        steps.append(sum(member["step"] for member in storage.load(checkpoint)[0]["members"]))
        drafts += any(folder.glob(".*.part"))
    subprocess.run([*command, folder / "broken"], check=True, **QUIET)
    np.testing.assert_equal(storage.load(folder / "broken"), storage.load(folder / "unbroken"))
    print(f"killed after steps {steps}, {drafts} times within a save: the model has the same bits")


def predictions(folder, arguments):
    """Every line has a constant of its own, so that no cache can hide behind repeats."""
    subprocess.run([*TRAIN, "--epochs", "1", "-o", model := folder / "model"], check=True, **QUIET)
    plans = zip(range(100_000), itertools.cycle(gzip.decompress(EXAMPLE.read_bytes()).splitlines()), strict=False)
    lines = (line.replace(b'"Filter": "', b'"Filter": "(n > %d) AND ' % at, 1) + b"\n" for at, line in plans)
    with subprocess.Popen([*ROOTWARD, "predict", model, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        writer = threading.Thread(target=lambda: (server.stdin.writelines(lines), server.stdin.flush()))
        writer.start()
        for count in range(1, 100_001):
            assert "prediction" in json.loads(server.stdout.readline())
            if count in (1000, 10_000, 25_000, 50_000, 100_000):
                print(f"after {count:,} answers: {private_megabytes(server):.1f} MB private", flush=True)
        writer.join()


TASKS = {task.__name__: task for task in (from_disk, kills, predictions)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--folder", help="for temporary files; it must be on a disk")
    parser.add_argument("--nodes", type=int, default=100_000_000)
    parser.add_argument("--hidden", type=int, default=16)
    arguments = parser.parse_args()
    for name in arguments.tasks or TASKS:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            TASKS[name](Path(scratch), arguments)
