"""What reporting usage adds to a step, and what reading it costs as a journal grows.

    python benchmarks/usage_scale.py [steps] [tree] [page] [--only sqlite|postgresql]

Each line is a ratio of medians, from rounds that take turns. A step waits for its flush, so the
first ratio depends on the disk: set TMPDIR to one that is like yours.
"""

import argparse
import contextlib
import functools
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from large_journal import fill
from postgres_server import PostgresServer, find_binaries
from starlette.testclient import TestClient
from support import sql

from journal import Journal, console

ROUNDS, STEPS = 15, 256


def compare(what, first, second, count=1):
    def seconds(work):
        began = time.perf_counter(), time.process_time()
        work()
        return time.perf_counter() - began[0], time.process_time() - began[1]

    rounds = [(*seconds(first), *seconds(second)) for _ in range(ROUNDS)]
    a, a_cpu, b, b_cpu = (statistics.median(each) / count for each in zip(*rounds, strict=True))
    print(f"  {what:<44}{a * 1e6:9,.0f} µs{b * 1e6:9,.0f} µs{b / a:6.2f}x{b_cpu / a_cpu:6.2f}x CPU")


def steps(new_target):
    with Journal(new_target()) as journal:

        @journal.operation("agent")
        def agent(intent, reports: bool):
            def call():
                return intent.spend("model", tokens=120, usd=0.002) if reports else None

            for n in range(STEPS):
                intent.step(f"turn {n}", call)

        plain, reporting = functools.partial(agent.run, False), functools.partial(agent.run, True)
        compare("a step, and one that reports", plain, reporting, STEPS)
        bound = functools.partial(reporting, budget={"tokens": 10**9})
        compare("a step, and one that reports under a budget", plain, bound, STEPS)


def tree(new_target):
    def grown(journal, size):
        @journal.operation("leaf")
        def leaf(intent, _: int):
            intent.spend(tokens=1)

        @journal.operation("root")
        def root(intent, count: int):
            leaf.run_many(range(count))

        root.run(size)
        assert journal.usage(1) == {"tokens": size}
        return functools.partial(journal.usage, 1)

    with Journal(new_target()) as small, Journal(new_target()) as large:
        # Both have as many recent spends, which are added up as they are read.
        compare("usage of a tree of 1,000, and of 10,088", grown(small, 1000), grown(large, 10_088))


def page(new_target):
    """Each intent has spent, and one in ten has a budget. 50 groups share 30 days."""

    def opened(rows):
        fill(target := new_target(), rows)
        amounts = """'{"tokens":1000000000}'"""
        sql(target, f"INSERT INTO journal_usage_trees SELECT id, {amounts} FROM journal_intents")
        sql(
            target,
            "INSERT INTO journal_usage_steps"
            " SELECT intent_id, 1, 'call', 'model', amounts FROM journal_usage_trees",
        )
        tenth = "SELECT * FROM journal_usage_trees WHERE intent_id % 10 = 0"
        sql(target, f"INSERT INTO journal_budgets {tenth}")
        day = "CAST(current_date - CAST(id % 30 AS integer) AS text)"
        day = day if "://" in target else "date('now', -(id % 30) || ' days')"
        sql(
            target,
            f"INSERT INTO journal_usage_days SELECT domain, {day}, kind, 'group' || (id / 30 % 50),"
            " 'model', 'tokens', count(*), 0 FROM journal_intents GROUP BY 1, 2, 3, 4",
        )
        if "://" in target:
            sql(target, "ANALYZE")
        application = console.app(Journal(target), authorize=lambda *_: True)
        client = TestClient(application, base_url="http://127.0.0.1")
        assert f"{rows:,}" in client.get("/usage").text
        return functools.partial(client.get, "/usage")

    compare("the page on 100,000 rows, and on 1,000,000", opened(100_000), opened(1_000_000))


def main():
    parts = {each.__name__: each for each in (steps, tree, page)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    for dialect in [options.only] if options.only else ["sqlite", "postgresql"]:
        print(dialect)
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            new_target = map(f"{scratch}/{{}}.db".format, itertools.count()).__next__
            if dialect == "postgresql":
                binaries = find_binaries() or sys.exit("needs the PostgreSQL server's binaries")
                new_target = stack.enter_context(PostgresServer(binaries)).new_database
            for name in options.parts:
                parts[name](new_target)


if __name__ == "__main__":
    main()
