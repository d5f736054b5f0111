"""The engine's CPU time, as ratios to hand-written sqlite3 code measured in the same run.

    python benchmarks/cpu.py [--only rows|growth] [--rounds 9] [--sizes 100 1000 10000]

The databases are on a memory file system, where a flush costs nothing, so what is left is the
engine's own work. The clock is this process's CPU time, over all its threads.

For rows, each round runs every contender once, in a shuffled order and on a new database, and each
contender's best round counts: other load on the machine only ever adds time. For growth, a smaller
size is repeated, and its mean counts, so that it meets as much of that load as a larger one.

The exit code is 1 if a ratio is above its target.
"""

import argparse
import asyncio
import contextlib
import gc
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from journal import Journal, Step

SLOTS = 64
MOST_GROWTH = 1.2
"""How much faster than the work its cost may grow from one size to the next."""


def payload(number):
    return {"order": number, "to": "ada@example.com"}


def encode(value):
    """With the library that the journal uses, so that JSON costs both sides the same."""
    return msgspec.json.encode(value).decode()


def cpu_seconds(function):
    gc.collect()
    began = time.process_time()
    function()
    return time.process_time() - began


# Each contender takes a new database's path and a count, and returns its CPU seconds.


@contextlib.contextmanager
def simple_table(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode=WAL;
            PRAGMA synchronous=FULL;
            CREATE TABLE jobs (id INTEGER PRIMARY KEY, state TEXT, payload TEXT, result TEXT);
        """)
        yield database


INSERT = "INSERT INTO jobs (state, payload) VALUES (?, ?)"
SETTLE = "UPDATE jobs SET state = 'done', result = ? WHERE id = ?"


def one_insert(path, count):
    with simple_table(path) as database:

        def loop():
            for number in range(count):
                database.execute(INSERT, ("done", encode(payload(number))))

        return cpu_seconds(loop)


def two_statements(path, count):
    with simple_table(path) as database:

        def loop():
            for number in range(count):
                row = ("running", encode(payload(number)))
                id = database.execute(INSERT, row).lastrowid
                database.execute(SETTLE, (encode(number), id))

        return cpu_seconds(loop)


def claiming_loop(path, count):
    """Each transaction settles the last batch, and claims the next."""
    with simple_table(path) as database:
        database.execute("CREATE INDEX due ON jobs (id) WHERE state = 'pending'")
        database.execute("BEGIN")
        database.executemany(INSERT, [("pending", encode(payload(n))) for n in range(count)])
        database.execute("COMMIT")
        due = f"SELECT id, payload FROM jobs WHERE state = 'pending' ORDER BY id LIMIT {SLOTS}"
        claim = "UPDATE jobs SET state = 'running' WHERE state = 'pending' AND id <= ?"

        def loop():
            results = []
            while True:
                database.execute("BEGIN IMMEDIATE")
                database.executemany(SETTLE, results)
                if batch := database.execute(due).fetchall():
                    database.execute(claim, (batch[-1][0],))
                database.execute("COMMIT")
                if not batch:
                    return
                results = [(encode(msgspec.json.decode(text)["order"]), id) for id, text in batch]

        seconds = cpu_seconds(loop)
    check_all_done(path, "jobs", count)
    return seconds


def check_all_done(path, table, count):
    with contextlib.closing(sqlite3.connect(path)) as database:
        states = database.execute(f"SELECT state, count(*) FROM {table} GROUP BY state").fetchall()
    assert states == [("done", count)], states


def handler(intent, order):
    return order["order"]


async def async_handler(intent, order):
    return order["order"]


def runs(**options):
    def measure(path, count):
        with Journal(path) as journal:
            job = journal.operation("job")(handler)
            job.run(payload(0), **options)

            def loop():
                for number in range(count):
                    job.run(payload(number), **options)

            seconds = cpu_seconds(loop)
        check_all_done(path, "journal_intents", count + 1)
        return seconds

    return measure


def steps(path, count):
    with Journal(path) as journal:

        @journal.operation("job")
        def job(intent, count):
            for number in range(count):
                intent.step(f"step {number}", payload, number)

        job.run(1)
        return cpu_seconds(lambda: job.run(count))


def async_steps(path, count):
    with Journal(path) as journal:

        @journal.operation("job")
        async def job(intent, count):
            for number in range(count):
                await intent.astep(f"step {number}", echo, payload(number))

        job.run(1)
        return cpu_seconds(lambda: job.run(count))


def worker(function):
    def measure(path, count):
        with Journal(path) as journal:
            job = journal.operation("job")(function)
            job.run(payload(0))
            for number in range(count):
                job.submit(payload(number))
            seconds = cpu_seconds(lambda: journal.work(concurrency=SLOTS, until_idle=True))
        check_all_done(path, "journal_intents", count + 1)
        return seconds

    return measure


CONTENDERS = {
    "one insert": one_insert,
    "two statements": two_statements,
    "claiming loop": claiming_loop,
    "run": runs(),
    "run with a priority": runs(priority=5),
    "run with a deadline": runs(deadline=3600),
    "step": steps,
    "async step": async_steps,
    "worker, blocking handler": worker(handler),
    "worker, async handler": worker(async_handler),
}
# What is measured, what it is set against, and the highest ratio allowed.
RATIOS = (
    ("run", "two statements", 2.5),
    ("run with a priority", "run", 1.2),
    ("run with a deadline", "run", 1.2),
    ("step", "one insert", None),
    ("async step", "step", None),
    ("worker, blocking handler", "claiming loop", 8),
    ("worker, async handler", "claiming loop", 8),
)


async def echo(number):
    return number


FAN_OUTS = {
    "gathered limited steps": lambda intent, child, numbers: asyncio.gather(
        *(intent.astep(Step(f"ask {n}", limit="llm"), echo, n) for n in numbers)
    ),
    "gathered limited children": lambda intent, child, numbers: asyncio.gather(
        *map(child.arun, numbers)
    ),
    "mapped limited children": lambda intent, child, numbers: intent.amap("all", child, numbers),
}


def fan_out(start):
    def measure(path, count):
        with Journal(path) as journal:
            journal.limit("llm", concurrency=8)

            @journal.operation("child", limit="llm")
            async def child(intent, number):
                return number

            @journal.operation("parent")
            async def parent(intent, count):
                return sum(await start(intent, child, range(count)))

            def run():
                assert parent.run(count) == sum(range(count))

            parent.run(2)
            return cpu_seconds(run)

    return measure


def on_a_new_database(options, contender, count):
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        return contender(Path(directory, "cpu.db"), count)


def report(text, ratio, target):
    """Print one comparison, and return whether it meets its target."""
    is_met = target is None or ratio <= target
    verdict = "" if target is None else f" ({'within' if is_met else 'OVER'} {target:g})"
    print(f"{text}: {ratio:5.2f} times{verdict}", flush=True)
    return is_met


def compare_rows(options):
    best = dict.fromkeys(CONTENDERS, float("inf"))
    for _ in range(options.rounds):
        for name in random.sample(list(CONTENDERS), len(CONTENDERS)):
            seconds = on_a_new_database(options, CONTENDERS[name], options.rows)
            best[name] = min(best[name], seconds / options.rows * 1e6)
    for name, base, target in RATIOS:
        text = f"{name:25} {best[name]:6.1f} us, against {base:14} {best[base]:6.1f} us"
        yield report(text, best[name] / best[base], target)


def compare_growth(options):
    for name, start in FAN_OUTS.items():
        smaller = None
        for size in sorted(options.sizes):
            repeats = min(max(options.sizes) // size, options.rounds)
            seconds = statistics.fmean(
                on_a_new_database(options, fan_out(start), size) for _ in range(repeats)
            )
            if smaller is not None:
                count, cost = smaller
                text = f"{name:25} {count:5} in {cost:6.3f} s, {size:6} in {seconds:7.3f} s"
                yield report(text, seconds / cost, MOST_GROWTH * size / count)
            smaller = size, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["rows", "growth"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--rows", type=int, default=20 * SLOTS, help="for each contender and round")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--directory", type=Path, default="/dev/shm", help="a memory file system")
    options = parser.parse_args()
    if not options.directory.is_dir():
        parser.error(f"there is no {options.directory}: name a memory file system in --directory")
    if min(options.rounds, options.rows, *options.sizes) < 1:
        parser.error("rounds, rows and sizes must be at least 1")
    met = []
    if options.only != "growth":
        met += compare_rows(options)
    if options.only != "rows":
        met += compare_growth(options)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
