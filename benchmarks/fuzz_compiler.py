"""Random cells on random structures against the float64 reference, with guard pages around every buffer.

    python -m benchmarks.fuzz_compiler --seconds 600

A stray access ends the process; the last line printed names its seed.
"""

import argparse
import itertools
import time

from tests.engine.guard_zones import guard_zones
from tests.engine.random_cells import check_random_cell


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600, help="of processor time")
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    args, failed = parser.parse_args(), []
    for seed in itertools.count(args.first):
        if time.process_time() > args.seconds:
            break
        print(f"seed {seed}", end="\r", flush=True)
        try:
            with guard_zones(at_end=seed % 4 > 0):
                check_random_cell(seed)
        except Exception as error:
            failed.append(seed)
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    print(f"{seed - args.first} cells, {len(failed)} failed")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
