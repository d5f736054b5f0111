"""What `@step` costs beside `intent.step`, and a check of a deploy beside a recovery.

    python benchmarks/deploys.py [--rows 10000] [--directory DIR]

Both are ratios of this process's CPU time, so waiting for the disk flatters neither. The exit code
is 1 if a `@step` call takes more than 1.2 times as much, if the check takes more than the recovery,
or if ten times the rows take the check more than twice the memory, garbage aside.
"""

import argparse
import gc
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from journal import Defer, Journal, admin, step

CALLS, ROUNDS = 200, 30


def charge(order: str, cents: int) -> int:
    return cents


def cpu(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def step_ratio(path):
    decorated = step(charge)
    with Journal(path) as journal:

        @journal.operation("named")
        def named(intent, _):
            for n in range(CALLS):
                intent.step(f"charge {n}", charge, "order", n)

        @journal.operation("unnamed")
        def unnamed(intent, _):
            for n in range(CALLS):
                decorated("order", n)

        pairs = [(cpu(named.run, None), cpu(unnamed.run, None)) for _ in range(ROUNDS)]
    each = statistics.median(a for a, _ in pairs) / CALLS
    return each, statistics.median(b / a for a, b in pairs)


def check_and_recover(path, rows):
    """Each row has made three steps, and is due."""
    with Journal(path) as journal:

        @journal.operation("order")
        def order(intent, n):
            for name in "reserve", "pay", "pack":
                intent.step(name, charge, name, n)
            if intent.fence == 1:
                raise Defer(0)

        for n in range(rows):
            order.submit(n)
        journal.recover()
        assert admin.check_deploy(journal).replayed == rows
        checking = cpu(admin.check_deploy, journal)
        in_use = []

        def measure(done, _):
            if done % 1000 == 0 or done == rows:
                gc.collect()
                in_use.append(tracemalloc.get_traced_memory()[0])

        tracemalloc.start()
        admin.check_deploy(journal, progress=measure)
        tracemalloc.stop()
        return checking, cpu(journal.recover), max(in_use)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--directory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as name:
        each, ratio = step_ratio(Path(name, "steps.db"))
        print(f"intent.step takes {each * 1e6:.0f} µs, and @step {ratio:.2f} times that")
        *_, small = check_and_recover(Path(name, "few.db"), options.rows // 10)
        checking, recovering, peak = check_and_recover(Path(name, "many.db"), options.rows)
    print(f"{options.rows:,} rows: the check takes {checking:.2f} s, a recovery {recovering:.2f} s")
    print(f"the check holds {peak / 1e6:.2f} MB, and {small / 1e6:.2f} MB for a tenth of them")
    return ratio > 1.2 or checking > recovering or peak > 2 * small


if __name__ == "__main__":
    sys.exit(main())
