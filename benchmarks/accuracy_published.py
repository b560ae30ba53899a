"""Accuracy of the published models, as docs/accuracy-published.md reports it.

    python benchmarks/accuracy_published.py --data DATA [--seeds 3] [TASK ...]

DATA holds the folders sst, circuits_epfl, gum_const, inex, query_plans_imdb and ud_english_ewt. With --tune, each
task is scored on validation data, and no test label is used.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from published import baselines, circuits, sentiment, terms

TASKS = sentiment.TASKS | terms.TASKS | circuits.TASKS | baselines.TASKS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"some of: {', '.join(TASKS)}; by default all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep contextual vectors between runs")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--params", type=json.loads, default={}, help='for the estimators, such as {"epochs": 5}')
    arguments = parser.parse_args()
    if arguments.cache:
        sentiment.keep_contextual_vectors(arguments.cache)

    for task in arguments.tasks or TASKS:
        start, runs = time.process_time(), []
        for seed in range(arguments.seeds):
            runs.append(TASKS[task](arguments.data, arguments.params | {"random_state": seed}, arguments.tune))
            print(f"{task}, seed {seed}: {next(iter(runs[-1].values())):.4f}", file=sys.stderr)
        print(f"{task} ({(time.process_time() - start) / len(runs):.0f} s of CPU a seed)")
        for name in runs[0]:
            each = [run[name] for run in runs]
            print(f"  {name:28}{np.mean(each):8.4f}   ({', '.join(f'{value:.4f}' for value in each)})", flush=True)


if __name__ == "__main__":
    main()
