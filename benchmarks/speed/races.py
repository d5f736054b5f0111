"""Each race, and the targets that it is held to."""

import math
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed import (
    checkouts,
    flushes,
    orchestration,
    ours,
    peers,
    queues,
    task_trees,
    wake_ups,
)
from benchmarks.speed.arena import Entry, Sample, race, take_turns
from benchmarks.speed.backlog import Queue, drain
from benchmarks.speed.callers import CALLERS
from benchmarks.speed.results import Check, Times

MILLION = 1_000_000
BACKLOG = 20_000


class Run(NamedTuple):
    """What the command line asked for."""

    directory: Path
    memory: Path
    rounds: int
    scale: float
    against: Path | None

    def size(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @property
    def few_rounds(self) -> int:
        """For races whose turns take seconds."""
        return math.ceil(self.rounds / 4)


Results = Iterator[Times | Check]


def _one_caller(run: Run) -> dict[str, Entry]:
    return {
        "floor": (peers.floor, run.size(1000)),
        "journal": (ours.operations, run.size(1000)),
        "journal, flush_result=False": (ours.operations, run.size(1000), "one", False),
        "journal, run_many": (ours.batches, run.size(1000)),
        "Huey": (peers.huey, run.size(1000)),
        "persist-queue": (peers.persist_queue, run.size(500)),
        "DBOS": (peers.dbos, run.size(200)),
    }


def _rates(title: str, times: dict[str, Sample], own: str, targets: dict[str, float]) -> Results:
    for peer, target in targets.items():
        yield Check(f"{title}: rate of {own} / {peer}", times[peer] / times[own], at_least=target)


def one_caller(run: Run) -> Results:
    times = race(run.directory, _one_caller(run), run.rounds)
    floor, journal, unflushed, many, *_ = times.values()
    yield Times("One caller", times)
    yield Check("One caller: time / floor's", journal / floor, at_most=1.2)
    yield from _rates("One caller", times, "journal", {"DBOS": 2.5, "Huey": 1, "persist-queue": 1})
    yield Check("flush_result=False: time / floor's", unflushed / floor, at_most=0.85)
    yield Check("run_many: rate / floor's", floor / many, at_least=10)


def in_memory(run: Run) -> Results:
    if not run.memory.is_dir():
        print("No memory file system was measured: name one with --memory.", file=sys.stderr)
        return
    times = race(run.memory, _one_caller(run), run.rounds)
    yield Times("One caller, on a memory file system", times, plotted=False)
    yield from _rates("In memory", times, "journal", {"DBOS": 1, "Huey": 1, "persist-queue": 1.3})


def concurrent(run: Run) -> Results:
    entries = {}
    for style in ("threads", "asyncio"):
        entries[f"journal, {style}"] = ours.operations, CALLERS * run.size(100), style
        entries[f"DBOS, {style}"] = peers.dbos, CALLERS * run.size(5), style
    times = race(run.directory, entries, run.rounds)
    yield Times("64 concurrent callers", times)
    for style, target in (("threads", 40), ("asyncio", 25)):
        ratio = times[f"DBOS, {style}"] / times[f"journal, {style}"]
        yield Check(f"64 callers, {style}: rate / DBOS's", ratio, at_least=target)


def flush_counts(run: Run) -> Results:
    if shutil.which("strace") is None:
        print("Flushes were not counted: install strace.", file=sys.stderr)
        return
    for title, options, target in (
        ("One caller", ("one",), 2),
        ("flush_result=False", ("one", False), 1),
        ("64 callers, threads", ("threads",), 0.2),
        ("64 callers, asyncio", ("asyncio",), 0.2),
    ):
        # To one decimal above 1: checkpoints add a few flushes for each thousand operations.
        counts = [flushes.per_operation(run.directory, *options) for _ in range(3)]
        sample = Sample([round(count, 1) if count > 1 else count for count in counts])
        yield Check(f"{title}: flushes per operation", sample, at_most=target)


def pair_write(run: Run) -> Results:
    entries = {
        "journal": (ours.pair_write, run.size(200)),
        "plain": (peers.plain_pair_write, run.size(200)),
    }
    times = race(run.directory, entries, run.rounds)
    yield Times("Pair write of two 4 KiB files", times, plotted=False)
    yield Check("Pair write: time / two plain", times["journal"] / times["plain"], at_most=1.6)


def recovery(run: Run) -> Results:
    entries = {
        "journal": (ours.recovery, 10_000),
        "journal, 100,000 rows": (ours.recovery, 100_000),
        "DBOS": (peers.dbos_recovery, 10_000),
    }
    small, large, dbos = take_turns(run.directory, entries, 2, warm_up=False).values()
    seconds = [Sample([each[0] for each in turns]) for turns in (small, large)]
    times = dict(zip(entries, [*seconds, Sample(dbos)], strict=True))
    yield Times("Recovering 10,000 open rows", times, plotted=False)
    yield Check("Recovering 10,000: rate / DBOS's", times["DBOS"] / seconds[0], at_least=10)
    growth = Sample([10 * ratio for ratio in (seconds[1] / seconds[0]).values])
    yield Check("Recovering 100,000: time / 10,000's", growth, at_most=11)
    yield Check("Recovering 100,000: peak MB", Sample([each[1] for each in large]), at_most=200)


def full_journal(run: Run) -> Results:
    for title, contender, arguments in (
        ("an operation", ours.operations, (1000, "one", True)),
        ("an empty recovery", ours.empty_recovery, (200,)),
    ):
        entries = {str(rows): (contender, *arguments, rows) for rows in (1, MILLION)}
        empty, full = race(run.directory, entries, run.rounds).values()
        yield Check(f"A million settled rows: {title} / on an empty journal", full / empty, 1.2)


def start_up(run: Run) -> Results:
    entries = {"journal": (ours.program, ours.START), "bare": (ours.program, "import sqlalchemy")}
    journal, bare = race(run.directory, entries, run.rounds).values()
    yield Check("Import, open and recover / import sqlalchemy", journal / bare, at_most=1.3)


def long_run(run: Run) -> Results:
    [turns] = take_turns(
        run.directory, {"": (ours.long_run, MILLION // 10)}, 10, warm_up=False
    ).values()
    memory, wal, overhead = zip(*turns, strict=True)
    title = "A million operations"
    yield Check(f"{title}: memory / after 100,000", Sample([memory[-1] / memory[0]]), at_most=1.1)
    yield Check(f"{title}: largest WAL, MB", Sample([max(wal)]), at_most=8)
    yield Check(f"{title}: bytes a row beyond the payload", Sample([overhead[-1]]), at_most=300)


def steps(run: Run) -> Results:
    entries = {
        "one flushed insert": (peers.floor, run.size(1000), False),
        "journal": (orchestration.steps, run.size(10)),
        "DBOS": (orchestration.dbos_steps, run.size(3)),
    }
    times = race(run.directory, entries, run.rounds)
    insert, journal, _ = times.values()
    yield Times("Steps, in an operation of 100", times)
    yield Check("A step: time / one flushed insert", journal / insert, at_most=1.2)
    yield from _rates("A step", times, "journal", {"DBOS": 3})


def options(run: Run) -> Results:
    from benchmarks.speed import everyday

    own, count = everyday.with_options, run.size(500)
    entries = {
        "journal, no options": (own, count),
        "journal": (own, count, "key", "deadline"),
        "journal, also a priority and a group": (
            own,
            count,
            "key",
            "deadline",
            "priority",
            "group",
        ),
        "journal, a subject": (own, count, "subject"),
        "DBOS": (everyday.dbos_with_options, run.size(100)),
    }
    times = race(run.directory, entries, run.rounds)
    yield Times("One caller, with a key and a deadline", times, plotted=False)
    yield from _rates("With a key and a deadline", times, "journal", {"DBOS": 2})


def everyday_work(run: Run) -> Results:
    from benchmarks.speed import everyday

    for title, own, peer in (
        ("An async step", (everyday.async_steps, 10), (everyday.dbos_async_steps, 2)),
        ("Pydantic values", (everyday.models, 300), (everyday.dbos_models, 100)),
        ("A parked receive", (everyday.receives, 100), (everyday.dbos_receives, 50)),
        (
            "A turn in a chat of 100",
            (everyday.conversations, 100),
            (everyday.dbos_conversations, 100),
        ),
    ):
        entries = {"journal": (own[0], run.size(own[1])), "DBOS": (peer[0], run.size(peer[1]))}
        times = race(run.directory, entries, run.rounds)
        yield Times(title, times, plotted=False)
        yield from _rates(title, times, "journal", {"DBOS": 2})


def agent(run: Run) -> Results:
    from benchmarks.speed import agents

    contenders = {
        "no engine": agents.no_engine,
        "journal": agents.on_journal,
        "DBOS": agents.on_dbos,
    }
    with agents.provider() as url:
        entries = {name: (each, run.size(10), url) for name, each in contenders.items()}
        times = race(run.directory, entries, run.rounds)
    bare, journal, dbos = times.values()
    yield Times("An agent's turn, with four model calls and six tools", times, plotted=False)
    yield Check("An agent's turn: time added / DBOS's", (journal - bare) / (dbos - bare), 0.2)


def fan_out(run: Run) -> Results:
    entries = {
        "journal": (orchestration.children, run.size(1000)),
        "journal, async": (orchestration.children, run.size(1000), True),
        "DBOS": (orchestration.dbos_children, run.size(250)),
    }
    times = race(run.directory, entries, run.rounds)
    yield Times("Children, 50 at once", times)
    for own in ("journal", "journal, async"):
        yield from _rates("Children", times, own, {"DBOS": 30})


def streams(run: Run) -> Results:
    entries = {
        "one flushed insert": (peers.floor, run.size(1000), False),
        "journal": (orchestration.stream, run.size(20_000)),
    }
    times = race(run.directory, entries, run.rounds)
    yield Times("Stream events from one writer", times)
    yield from _rates("Stream events", times, "journal", {"one flushed insert": 20})


def wake_up(run: Run) -> Results:
    entries = {
        "a submit": (wake_ups.submit, run.size(5)),
        "a message, to claim": (wake_ups.claimed_message, run.size(5)),
        "a message, to receive": (wake_ups.received_message, run.size(5)),
        "a stream event": (wake_ups.stream_event, run.size(5)),
    }
    for name, turns in take_turns(run.directory, entries, run.rounds).items():
        delays = Sample([1000 * delay for turn in turns for delay in turn])
        yield Check(
            f"Wake-up by {name}: ms from the call", delays, at_most=2 if name == "a submit" else 5
        )
    # A turn is long enough to hold the upkeep that comes every tenth poll.
    entry = wake_ups.idle_worker, run.size(5)
    [idle] = race(run.directory, {"": entry}, run.few_rounds).values()
    yield Check("An idle worker: % of a core", idle, at_most=1)


def langgraph(run: Run) -> Results:
    from benchmarks.speed import graphs

    savers = {"journal": graphs.journal_saver, "SqliteSaver": graphs.sqlite_saver}
    for mode, options in {
        "invoke": (False, "async"),  # LangGraph's default durability.
        "invoke, durability=sync": (False, "sync"),
        "ainvoke": (True, "async"),
    }.items():
        entries = {
            name: (graphs.runs, saver, run.size(20), *options) for name, saver in savers.items()
        }
        times = race(run.directory, entries, run.rounds)
        yield Times(f"LangGraph, 10 nodes: {mode}", times, plotted=mode == "invoke")
        yield from _rates(f"LangGraph, {mode}", times, "journal", {"SqliteSaver": 1})


def _drains(run: Run, rivals: dict[str, tuple[Queue, int]], *where: Any) -> dict[str, Sample]:
    own = {"journal": (queues.JOURNAL, BACKLOG), "journal, async": (queues.ASYNC_JOURNAL, BACKLOG)}
    entries = {
        name: (drain, queue, run.size(count), *where)
        for name, (queue, count) in (own | rivals).items()
    }
    return race(run.directory, entries, run.few_rounds, warm_up=False)


def worker(run: Run) -> Results:
    times = _drains(run, {"Huey": (queues.HUEY, 10_000)})
    yield Times("A worker's backlog, on SQLite", times)
    for own in ("journal", "journal, async"):
        yield from _rates("A worker on SQLite", times, own, {"Huey": 5})


def postgres(run: Run) -> Results:
    from tests.postgres_server import PostgresServer, find_binaries

    if (binaries := find_binaries()) is None:
        print("PostgreSQL was not measured: install its server.", file=sys.stderr)
        return
    rivals = {
        "PgQueuer": (queues.PGQUEUER, BACKLOG),
        "Absurd": (queues.ABSURD, 4000),
        "Procrastinate": (queues.PROCRASTINATE, 3000),
        "DBOS": (queues.DBOS, 2500),
    }
    with PostgresServer(binaries) as server:
        times = _drains(run, rivals, 4, server.url())
    title = "Four workers, on PostgreSQL"
    yield Times(title, times)
    # Each peer meets the kind of handler that it runs itself.
    yield from _rates(title, times, "journal, async", {"PgQueuer": 2, "Procrastinate": 1})
    yield from _rates(title, times, "journal", {"Absurd": 1, "DBOS": 8})


def against(run: Run) -> Results:
    if run.against is None:
        return
    for title, entry, is_long in (
        ("One caller", (ours.operations, run.size(1000)), False),
        ("run_many", (ours.batches, run.size(1000)), False),
        ("A worker's backlog", (drain, queues.JOURNAL, run.size(BACKLOG // 2)), True),
    ):
        entries = {
            "this checkout": checkouts.on(checkouts.THIS, entry),
            "the other": checkouts.on(run.against, entry),
        }
        times = race(run.directory, entries, run.few_rounds if is_long else run.rounds, not is_long)
        this, other = times.values()
        yield Times(title, times, plotted=False)
        yield Check(f"{title}: time / the other checkout's", this / other, at_most=1)
    yield from _async_step_against(run, run.against)
    yield from _tasks_against(run, run.against)


def _async_step_against(run: Run, other: Path) -> Results:
    from benchmarks.speed.everyday import async_steps, cpu_of_steps

    entries = {
        "async, here": checkouts.on(checkouts.THIS, (cpu_of_steps, async_steps, 10)),
        "blocking, there": checkouts.on(other, (cpu_of_steps, orchestration.steps, 10)),
    }
    here, there = race(run.memory, entries, run.rounds).values()
    yield Check("An async step: CPU / a blocking one's in the other", here / there, at_most=0.8)


def _tasks_against(run: Run, other: Path) -> Results:
    entry = task_trees.tree, 1000, 100, MILLION
    entries = {"here": checkouts.on(checkouts.THIS, entry), "there": checkouts.on(other, entry)}
    turns = take_turns(run.directory, entries, run.rounds)
    for position, cost in enumerate(("Delegation", "Completion")):
        times = {name: Sample([each[position] for each in turns[name]]) for name in entries}
        yield Times(cost, times, plotted=False)
        yield Check(f"{cost}: time / the other checkout's", times["here"] / times["there"], 0.5)


def tasks(run: Run) -> Results:
    entries = {
        "10,000 tasks": (task_trees.tree, 10_000, 100, MILLION),
        "100,000 tasks": (task_trees.tree, 100_000, 100, MILLION),
        "a chain 1,000 deep": (task_trees.tree, 10_000, 1000, MILLION),
        "a 10 MB message file": (task_trees.tree, 10_000, 100, 10 * MILLION),
    }
    turns = take_turns(run.directory, entries, run.rounds)
    for position, cost in enumerate(("Delegation", "Completion", "Start-up repair")):
        times = {name: Sample([each[position] for each in turns[name]]) for name in entries}
        yield Times(cost, times, plotted=False)
        base, *larger = entries
        # Repair is meant to cost by the open tasks, of which the chain has ten times as many.
        for name in larger[:1] if cost == "Start-up repair" else larger:
            yield Check(f"{cost}: {name} / a tenth of that", times[name] / times[base], at_most=1.2)


RACES: dict[str, Callable[[Run], Results]] = {
    each.__name__: each
    for each in (
        *(one_caller, in_memory, concurrent, pair_write, steps, fan_out, streams, wake_up),
        *(options, everyday_work, agent, langgraph, worker, postgres, against),
        *(flush_counts, recovery, full_journal, start_up, long_run, tasks),
    )
}
