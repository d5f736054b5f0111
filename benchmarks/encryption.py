"""What encryption adds, as a ratio to a journal without keys in the same run.

    python benchmarks/encryption.py [--rounds 50]

The journals are on a memory file system if there is one, so that no wait for a disk hides the cost.
The clock is this process's CPU time. The two take turns, and the median of the rounds counts.

The exit code is 1 if encryption adds more than 15% to one of the steps.
"""

import argparse
import gc
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from journal import Journal, step

CALLS, MOST = 200, 1.15
SMALL, TEXT = {"id": 7, "status": "paid"}, "Some words of a reply. " * 90


@step
def echo(value):
    return value


def workloads(journal):
    @journal.operation("named")
    def named(intent, value):
        for n in range(CALLS):
            intent.step(f"step {n}", lambda: value)

    @journal.operation("decorated")
    def decorated(intent, value):
        for _ in range(CALLS):
            echo(value)

    whole = journal.operation("whole")(lambda intent, value: value)
    return {
        "a step, small result": lambda: named.run(SMALL),
        "a step, 2 kB result": lambda: named.run(TEXT),
        "a @step, small result": lambda: decorated.run(SMALL),
        "a @step, 2 kB result": lambda: decorated.run(TEXT),
        "a whole operation": lambda: [whole.run(SMALL) for _ in range(CALLS)],
    }


def microseconds(work):
    gc.collect()
    began = time.process_time()
    work()
    return (time.process_time() - began) / CALLS * 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=50)
    rounds, is_met = parser.parse_args().rounds, True
    with (
        tempfile.TemporaryDirectory(
            dir="/dev/shm" if os.path.isdir("/dev/shm") else None
        ) as folder,
        Journal(Path(folder, "plain.db")) as plain,
        Journal(Path(folder, "encrypted.db"), encryption_keys=[os.urandom(32)]) as encrypted,
    ):
        pair = workloads(plain), workloads(encrypted)
        for name in pair[0]:
            times = [[microseconds(each[name]) for each in pair] for _ in range(rounds)]
            without, with_keys = map(statistics.median, zip(*times, strict=True))
            ratio = statistics.median(slower / faster for faster, slower in times)
            print(f"{name:24}{without:7.1f} µs{with_keys:7.1f} µs with keys{ratio:7.2f}")
            is_met &= "step" not in name or ratio <= MOST
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
