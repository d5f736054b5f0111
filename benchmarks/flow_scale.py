"""How well limits are used, what rows that are held back cost others, and how groups take turns.

    python benchmarks/flow_scale.py [--rows 1000000] [--only sqlite|postgresql]

Shares and turns are read from the effects' own log, not from the journal.
"""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.speed.arena import Sample, beside, seconds_each, spawn, take_turns
from benchmarks.speed.results import Check, verdict
from journal import Journal, Step
from tests.postgres_server import PostgresServer, find_binaries
from tests.support import sql

PROCESSES, SLOTS = 3, 4
EFFECT_S = 0.1
LIMITS = {"concurrency": 8, "rate": 50}
"""Each is less than the workers could do without it."""
STALLED_S = 300


def multiply(target, record, rows):
    """Copy a pending row by SQL until there are `rows` of it."""
    columns = (
        "domain, kind, state, max_attempts, next_attempt_at, created_at, payload, group_name,"
        " limit_name"
    )
    sql(
        target,
        f"WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
        f" INSERT INTO journal_intents ({columns})"
        f" SELECT {columns} FROM n, journal_intents WHERE id = {record.id}",
    )
    if "://" in target:
        sql(target, "VACUUM ANALYZE")  # As autovacuum would have, while the rows came in.


def define(journal, log, effect_s=EFFECT_S):
    def effect(name):
        start = time.perf_counter()
        time.sleep(effect_s)
        os.write(log, f"{name} {start} {time.perf_counter()}\n".encode())

    journal.operation("free")(lambda intent, name: effect(name))
    journal.operation("operation", limit="llm")(lambda intent, name: effect(name))
    journal.operation("step")(
        lambda intent, name: intent.step(Step("ask", limit="llm"), effect, name)
    )


def serve(target, log, ready, effect_s):
    with Journal(target) as journal:
        define(journal, os.open(log, os.O_WRONLY | os.O_APPEND), effect_s)
        ready.wait()
        journal.work(concurrency=SLOTS)


@contextlib.contextmanager
def workers(target, effect_s=EFFECT_S):
    """Yields, once they are at work, a function that reads each effect's name, start and end."""
    with tempfile.NamedTemporaryFile() as log, contextlib.ExitStack() as stack:

        def effects():
            lines = Path(log.name).read_text().split("\n")[:-1]
            return [(name, float(start), float(end)) for name, start, end in map(str.split, lines)]

        ready = spawn.Barrier(PROCESSES)
        for _ in range(PROCESSES):
            stack.enter_context(beside(serve, target, log.name, ready, effect_s))
        wait_until(effects)
        time.sleep(1)
        yield effects


def wait_until(condition):
    give_up_at = time.monotonic() + STALLED_S
    while not (found := condition()):
        assert time.monotonic() < give_up_at, "the workers have stalled"
        time.sleep(0.05)
    return found


def allowance(target, bound, kind, seconds, effect_s=EFFECT_S):
    allowed = LIMITS[bound]
    with Journal(target) as journal:
        define(journal, None)
        journal.limit("llm", **{bound: allowed})
        multiply(target, journal.submit(kind, "ask"), 200 * (seconds + 10))
    with workers(target, effect_s) as effects:
        opens = time.perf_counter()
        time.sleep(seconds + 1)  # An effect is logged only when it ends.
        spans, closes = [each[1:] for each in effects()], opens + seconds
    if bound == "concurrency":
        used = sum(max(0, min(end, closes) - max(start, opens)) for start, end in spans)
        most = max(sum(start <= at < end for start, end in spans) for at, _ in spans)
    else:
        used = sum(opens <= start < closes for start, _ in spans)
        most = max(sum(at <= start < at + 1 for start, _ in spans) for at, _ in spans)
    title = f"{bound}={allowed}, on each {kind} of {effect_s:g} s"
    yield Check(f"{title}: % used", Sample([100 * used / (allowed * seconds)]), at_least=90)
    yield Check(f"{title}: the most seen", Sample([most]), at_most=allowed)


def turns(target, rows, trials):
    with Journal(target) as journal:
        multiply(target, journal.submit("free", "big", group="big"), rows)
        with workers(target) as effects:

            def starts_ahead(name):
                journal.submit("free", name, group=name)
                submitted = time.perf_counter()
                [began] = wait_until(lambda: [at for each, at, _ in effects() if each == name])
                time.sleep(2 * EFFECT_S)
                return sum(submitted < at < began for _, at, _ in effects())

            most = max(starts_ahead(f"small{number}") for number in range(trials))
    title = f"Behind {rows:,} of one group: the most starts before another's, in {trials} trials"
    yield Check(title, Sample([most]), at_most=PROCESSES * SLOTS)


@contextlib.contextmanager
def other_work(_, target):
    """Seconds for each row beside those held back: submitted one by one, and as a backlog."""
    started = threading.Semaphore(0)

    def wait_for(count):
        for _ in range(count):
            assert started.acquire(timeout=STALLED_S), "the worker has stalled"

    def one_by_one(count):
        for _ in range(count):
            other.submit(None)
            wait_for(1)

    def backlog(count):
        journal.resume(other)
        wait_for(count)

    def turn():
        single = seconds_each(50, lambda: one_by_one(50))
        journal.pause(other)
        for _ in range(200):
            other.submit(None)
        return single, seconds_each(200, lambda: backlog(200))

    with Journal(target) as journal:
        define(journal, os.open(os.devnull, os.O_WRONLY))
        other = journal.operation("other")(lambda intent, _: started.release())
        worker = threading.Thread(target=journal.work)
        worker.start()
        yield turn
    worker.join()


def held_back(empty, full, directory, rows, rounds):
    def compare(cause):
        entries = {"empty": (other_work, empty), "full": (other_work, full)}
        measures = take_turns(directory, entries, rounds)
        for position, manner in enumerate(("one by one", "as a backlog")):
            base, beside_rows = (Sample([each[position] for each in measures[n]]) for n in entries)
            title = f"{rows:,} behind {cause}: other work {manner} / on an empty journal"
            yield Check(title, beside_rows / base, at_most=1.5)
        waiting = (
            "SELECT count(*) FROM journal_intents WHERE kind = 'operation' AND state = 'pending'"
        )
        assert sql(full, waiting) == [(rows,)], "a row was not held back"

    with Journal(full) as journal:
        define(journal, os.open(os.devnull, os.O_WRONLY))
        journal.limit("llm", rate=1, per=86_400)
        journal.submit("operation", "spends the allowance")
        journal.recover()
        multiply(full, journal.submit("operation", "held"), rows)
        yield from compare("a limit")
        journal.pause("operation")
        journal.limit("llm", concurrency=SLOTS)
        yield from compare("a pause")


def measure(new, directory, options):
    for bound, kind in itertools.product(LIMITS, ("operation", "step")):
        yield from allowance(new(), bound, kind, options.seconds)
    # To hand a permit over takes a fixed time, which counts for less beside a longer effect.
    yield from allowance(new(), "concurrency", "step", options.seconds, 5 * EFFECT_S)
    yield from turns(new(), options.rows // 10, options.rounds)
    yield from held_back(new(), new(), directory, options.rows, options.rounds)


@contextlib.contextmanager
def databases(dialect, directory):
    """Yields a function that names a new, empty database."""
    if dialect == "sqlite":
        numbers = itertools.count()
        yield lambda: str(directory / f"{next(numbers)}.db")
        return
    binaries = find_binaries() or sys.exit("needs the PostgreSQL server's binaries")
    with PostgresServer(binaries) as server:
        yield server.new_database


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=15, help="to watch each limit for")
    options = parser.parse_args()
    # Each worker is a new process, which would compile all that it imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for dialect in [options.only] if options.only else ["sqlite", "postgresql"]:
        print(dialect)
        with tempfile.TemporaryDirectory() as scratch, databases(dialect, Path(scratch)) as new:
            for check in measure(new, Path(scratch), options):
                print(" ", verdict(check), flush=True)


if __name__ == "__main__":
    main()
