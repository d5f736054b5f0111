"""Where an operation's time goes: python -m benchmarks.speed.breakdown [DIR]

It times every SQL statement and every flush of a file, which slows the whole a little.
"""

import collections
import contextlib
import functools
import os
import resource
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.speed import everyday, orchestration, ours, peers
from journal import system
from journal.files import flushes

ROUNDS = 7
ENTRIES = {
    "floor": (peers.floor, 1000),
    "journal": (ours.operations, 1000),
    "flush_result=False": (ours.operations, 1000, "one", False),
    "run_many": (ours.batches, 1000),
    "64 threads": (ours.operations, 6400, "threads"),
    "step": (orchestration.steps, 10),
    "async step": (everyday.async_steps, 10),
    "plain pair write": (peers.plain_pair_write, 200),
    "pair write": (ours.pair_write, 200),
}
PARTS = ("commits", "other SQL", "file flushes")

seconds: collections.defaultdict[str, float] = collections.defaultdict(float)


def timed(part: str, function: Any, *arguments: Any) -> Any:
    start = time.perf_counter()
    value = function(*arguments)
    seconds[part] += time.perf_counter() - start
    return value


class TimedConnection(sqlite3.Connection):
    def execute(self, sql: str, parameters: Any = ()) -> sqlite3.Cursor:
        autocommits = not self.in_transaction and sql.startswith(("INSERT", "UPDATE"))
        part = "commits" if sql == "COMMIT" or autocommits else "other SQL"
        return timed(part, super().execute, sql, parameters)


def timed_connection(
    connect: Any, *arguments: Any, factory: type = sqlite3.Connection, **options: Any
) -> Any:
    return connect(*arguments, factory=type("Timed", (TimedConnection, factory), {}), **options)


def sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def measure(turn: Any, count: int) -> list[float]:
    """For each operation: microseconds in all, in each part and in the rest, and then sleeps."""
    seconds.clear()
    before = sleeps()
    whole = turn() * 1e6
    parts = [seconds[part] * 1e6 / count for part in PARTS]
    return [whole, *parts, whole - sum(parts), (sleeps() - before) / count]


def main() -> None:
    with contextlib.ExitStack() as stack:
        connect = functools.partial(timed_connection, sqlite3.connect)
        stack.enter_context(mock.patch("sqlite3.connect", connect))
        # The journal's flushes overlap, so it is the wait for each set of them that is timed.
        for module, name in (system, "flush"), (system.files, "flush"):
            stack.enter_context(mock.patch.object(module, name, os.fsync))
        together = functools.partial(timed, "file flushes", flushes._call_all)
        stack.enter_context(mock.patch.object(flushes, "_call_all", together))
        flush = functools.partial(timed, "file flushes", os.fsync)
        stack.enter_context(mock.patch("os.fsync", flush))
        parent = sys.argv[1] if sys.argv[1:] else "."
        turns = {}
        for name, (contender, count, *options) in ENTRIES.items():
            own = stack.enter_context(tempfile.TemporaryDirectory(prefix=".bench-", dir=parent))
            turn = stack.enter_context(contender(Path(own), count, *options))
            turns[name] = turn, count * (orchestration.STEPS if name.endswith("step") else 1)
        rounds = [[measure(*each) for each in turns.values()] for _ in range(ROUNDS)]
    print(" " * 20, *(f"{title:>13}" for title in ("microseconds", *PARTS, "the rest", "sleeps")))
    for name, measures in zip(turns, zip(*rounds, strict=True), strict=True):
        print(f"{name:20}", *(f"{each:13.1f}" for each in sorted(measures)[ROUNDS // 2]))


if __name__ == "__main__":
    main()
