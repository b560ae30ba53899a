"""Whole jobs from the command line, start-up included: training on SST beside a PyTorch script, and one prediction.

    python benchmarks/jobs.py --data DATA [--epochs 4]

The commands take turns; a figure is the best of its rounds.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOTWARD = [sys.executable, "-m", "rootward"]
HERE = Path(__file__).parent


def seconds(commands, rounds):
    def timed(command):
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
        return time.perf_counter() - start

    return [min(each) for each in zip(*(list(map(timed, commands)) for _ in range(rounds)), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=1, help="of training; the short commands get five")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, sst = Path(name), args.data / "sst"
        train = [*ROOTWARD, "train", sst / "train.txt.gz", "--valid", sst / "dev.txt.gz", "--target", "label"]
        train += ["--epochs", args.epochs, "-o", model := folder / "model.safetensors"]
        script = [sys.executable, HERE / "job_torch_levels.py", args.data, args.epochs, folder / "model.pt"]
        whole, ours, theirs = seconds([train, [*train, "--no-baseline"], script], args.rounds)
        print(f"Training for {args.epochs} epochs: {ours:.1f} s, and {whole:.1f} s with the baselines.")
        print(f"The PyTorch script: {theirs:.1f} s, or {theirs / ours:.1f} and {theirs / whole:.1f} times as long.")

        small = folder / "small.txt"
        small.write_bytes(b"".join(gzip.decompress((sst / "test.txt.gz").read_bytes()).splitlines(True)[:10]))
        commands = [[*ROOTWARD, "predict", model, small, "-o", folder / "out.csv"], [*ROOTWARD, "--help"]]
        predict, usage, torch = seconds([*commands, [sys.executable, "-c", "import torch"]], 5)
        print(
            f"Predicting ten trees: {predict:.2f} s, of which `import torch` is {torch:.2f} s. --help: {usage:.2f} s."
        )


if __name__ == "__main__":
    main()
