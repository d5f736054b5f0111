"""What a handler ten times as long, or ten times as wide, costs.

    python benchmarks/replay_scale.py [--size 10000] [--only sqlite|postgresql] [--case TEXT]

Each case runs at `size` and at a tenth of it, in a new journal. The small run is made five times
before the large one and five times after, and its mean counts, so both sides meet the same share of
the machine's slow moments. The exit code is 1 if the large run takes more than 12 times the bytes,
or the CPU time of this process, which other load on the machine moves less than it does the clock.
"""

import argparse
import asyncio
import contextlib
import inspect
import itertools
import queue
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from postgres_server import PostgresServer, find_binaries
from support import sql

from journal import Defer, Journal, Step, step

MOST_TIMES = 12


def conversation(journal, visits):
    """Each turn asks in a step, and receives the answer that another thread then sends."""
    questions = queue.SimpleQueue()

    def answer():
        while True:
            journal.messages.send("answers", questions.get())

    @journal.operation("parent")
    def parent(intent, turns):
        visits.append(intent.attempt)
        total = 0
        for turn in range(turns):
            intent.step(f"ask {turn}", questions.put, turn)
            total += intent.receive("answers")
        return total

    threading.Thread(target=answer, daemon=True).start()
    return parent


def replayed_once(work):
    """A handler that does `work`, and then asks to be run again, so that its replay counts too."""

    def register(journal, visits):
        journal.limit("llm", concurrency=8)

        @journal.operation("child")
        async def child(intent, number):
            return number

        def end(numbers):
            visits.append(1)
            if len(visits) == 1:
                raise Defer(0)
            return sum(numbers)

        async def async_parent(intent, count):
            return end(await work(intent, child, range(count)))

        def parent(intent, count):
            return end(work(intent, child, range(count)))

        is_async = inspect.iscoroutinefunction(work)
        return journal.operation("parent")(async_parent if is_async else parent)

    return register


async def echo(number):
    return number


@step
def zero():
    return 0


def fail(number):
    raise ValueError(number)


def steps(intent, child, numbers):
    return [intent.step(f"step {n}", int, n) for n in numbers]


def unnamed_steps(intent, child, numbers):
    return [zero() + n for n in numbers]


def nested_steps(intent, child, numbers):
    return [intent.step(f"outer {n}", intent.step, "inner", int, n) for n in numbers]


def retried_steps(intent, child, numbers):
    for n in numbers:
        with contextlib.suppress(ValueError):
            intent.step("call", fail, n)
    return [intent.step("call", sum, numbers)]


def reporting_steps(intent, child, numbers):
    def report(number):
        intent.spend(tokens=1)
        intent.emit(number)
        intent.set_status(number)
        intent.log.info("step %d", number)
        return number

    return [intent.step(f"step {n}", report, n) for n in numbers]


def steps_in_threads(intent, child, numbers):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda n: intent.step(f"step {n}", int, n), numbers))


async def gathered_steps(intent, child, numbers):
    return await asyncio.gather(*(intent.astep(f"step {n}", echo, n) for n in numbers))


async def gathered_limited_steps(intent, child, numbers):
    calls = (intent.astep(Step(f"step {n}", limit="llm"), echo, n) for n in numbers)
    return await asyncio.gather(*calls)


async def gathered_sleeps(intent, child, numbers):
    await asyncio.gather(*(intent.asleep(f"sleep {n}", 0.01) for n in numbers))
    return numbers


async def children_in_turn(intent, child, numbers):
    return [await child.arun(n) for n in numbers]


async def mapped_children(intent, child, numbers):
    return await intent.amap("all", child, numbers, concurrency=16)


async def gathered_children(intent, child, numbers):
    return await asyncio.gather(*map(child.arun, numbers))


async def submitted_children(intent, child, numbers):
    records = [await child.asubmit(n) for n in numbers]
    return [await intent.aresult(record.id) for record in records]


def by_its_caller(journal, parent, size):
    return parent.run(size)


def by_a_worker(journal, parent, size):
    worker = threading.Thread(target=journal.work, daemon=True)
    worker.start()
    return journal.result(parent.submit(size).id)


SHAPES = (
    *(steps, unnamed_steps, nested_steps, retried_steps, reporting_steps, steps_in_threads),
    *(gathered_steps, gathered_limited_steps, gathered_sleeps),
    *(children_in_turn, mapped_children, gathered_children, submitted_children),
)
HANDLERS = {"turns": conversation}
HANDLERS |= {work.__name__.replace("_", " "): replayed_once(work) for work in SHAPES}
WAYS = {"caller": by_its_caller, "worker": by_a_worker}


class Cost(NamedTuple):
    seconds: float
    cpu: float
    bytes: int
    visits: int


def size_of(target):
    if "://" in target:
        return sql(target, "SELECT pg_database_size(current_database())")[0][0]
    [(size,)] = sql(
        target, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    return size


def measure(target, register, way, size):
    with Journal(target) as journal:
        visits, empty = [], size_of(target)
        parent = register(journal, visits)
        began, cpu_before = time.perf_counter(), time.process_time()
        assert way(journal, parent, size) == sum(range(size))
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
    return Cost(seconds, cpu, size_of(target) - empty, len(visits))


@contextlib.contextmanager
def new_targets(dialect):
    if dialect == "postgresql":
        with PostgresServer(find_binaries()) as server:
            yield iter(server.new_database, None)
    else:
        with tempfile.TemporaryDirectory() as directory:
            yield (f"{directory}/{number}.db" for number in itertools.count())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    parser.add_argument("--case", default="", help="only those whose name holds this")
    options, worst = parser.parse_args(), 0.0
    for dialect in [options.only] if options.only else ["sqlite", "postgresql"]:
        with new_targets(dialect) as targets:
            for handler, way in itertools.product(HANDLERS, WAYS):
                if options.case not in (name := f"{handler}, {way}"):
                    continue
                sizes = [options.size // 10] * 10
                sizes.insert(5, options.size)
                costs = [measure(next(targets), HANDLERS[handler], WAYS[way], n) for n in sizes]
                large = costs.pop(5)
                small = Cost(*map(statistics.fmean, zip(*costs, strict=True)))
                slower, bigger = large.cpu / small.cpu, large.bytes / small.bytes
                worst = max(worst, slower, bigger)
                print(
                    f"{dialect:10} {name:31} {small.cpu:5.2f} to {large.cpu:5.2f} s of CPU"
                    f" ({slower:4.1f} times), {large.seconds / small.seconds:4.1f} times as long,"
                    f" {bigger:4.1f} times the bytes,"
                    f" {small.visits:g} and {large.visits} calls of the handler",
                    flush=True,
                )
    return worst > MOST_TIMES


if __name__ == "__main__":
    sys.exit(main())
