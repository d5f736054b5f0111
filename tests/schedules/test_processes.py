"""Schedules under kills, and under many processes."""

import collections
import contextlib
import multiprocessing
import os
import random
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from support import eventually, in_child, sql
from worker.tools import running_fork

from journal import Journal, RetryPolicy
from journal.testing import crash_test

pytestmark = pytest.mark.slow

DAY = 86_400
NEW_YORK = ZoneInfo("America/New_York")
FORK = multiprocessing.get_context("fork")


def application(target, log, **options):
    """Each attempt at a tick leaves a line in `log`."""
    journal = Journal(target, lease=10**9)

    @journal.operation("op", retry=RetryPolicy(attempts=None, delay=0))
    def op(intent, _):
        with open(log, "a") as file:
            file.write(f"{intent.scheduled_for.timestamp()} {intent.id} {intent.attempt}\n")

    if options:
        journal.schedule("s", op, **options)
    return journal, op


def runs_by_tick(log):
    """The ids of each tick's runs, having checked that no attempt was made twice."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    assert len(set(lines)) == len(lines)
    found = collections.defaultdict(set)
    for tick, intent_id, _ in map(str.split, lines):
        found[float(tick)].add(intent_id)
    return found


def open_kinds(target):
    return [kind for (kind,) in sql(target, "SELECT kind FROM journal_open")]


def test_a_kill_at_any_point_of_catching_up_loses_and_doubles_no_tick(target, clock, tmp_path):
    log, options = tmp_path / "log", {"cron": "@daily", "catch_up": 30 * DAY}
    with Journal(target):
        start = clock.now

    def setup(_):
        for table in "intents", "lines", "schedules":
            sql(target, f"DELETE FROM journal_{table}")
        log.unlink(missing_ok=True)
        clock.set(start)
        application(target, log, **options)[0].close()

    def restart_after(days):
        def run(_):
            clock.set(start + timedelta(days))
            with application(target, log, **options, payload=days)[0] as journal:
                journal.work(until_idle=True) if days > 2 else journal.recover()

        return run

    def check(_):
        runs = runs_by_tick(log)
        assert [datetime.fromtimestamp(tick, UTC).day for tick in runs] == list(range(7, 16))
        assert all(len(ids) == 1 for ids in runs.values())
        assert open_kinds(target) == ["schedules.timer"]

    assert len(crash_test(restart_after(2), restart_after(9), check, setup=setup)) > 10


def test_a_run_that_died_for_good_is_not_in_the_way_of_what_was_missed(target, clock):
    journal, ran = Journal(target, lease=10**9), []

    @journal.operation("op", retry=RetryPolicy(attempts=1))
    def op(intent, _):
        if intent.scheduled_for.day == 7:
            os.kill(os.getpid(), signal.SIGKILL)
        ran.append(intent.scheduled_for.day)

    with journal:
        journal.schedule("s", op, cron="@daily", catch_up=30 * DAY)
        clock.advance(DAY)
        assert in_child(journal.recover) == -signal.SIGKILL
        clock.advance(3 * DAY)
        journal.recover()
    assert ran == [8, 9, 10]


@pytest.mark.parametrize("first_day", [(3, 8), (11, 1)], ids=["forward", "back"])
def test_processes_that_race_and_die_run_each_day_once_when_the_clocks_change(
    target, clock, tmp_path, first_day
):
    log, midnight = tmp_path / "log", datetime(2031, *first_day, tzinfo=NEW_YORK)

    def start_up(dies_after=None):
        journal, op = application(target, log)
        for hour in 1, 2:
            journal.schedule(f"at {hour}", op, cron=f"30 {hour} * * *", zone=NEW_YORK)
        if dies_after is not None:
            signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            signal.setitimer(signal.ITIMER_REAL, dies_after)
        journal.recover()

    clock.set(midnight)
    with application(target, log)[0] as survivor:
        assert in_child(start_up) == 0
        chance = random.Random(1)
        for hours in 1.5, 2.5, 25.5, 26, 26.5, 27.5, 48.5, 49.5, 50.5, 51.5:
            clock.set(midnight.astimezone(UTC) + timedelta(hours=hours))
            racers = [FORK.Process(target=start_up, args=[chance.uniform(0.001, 0.08)])]
            racers.append(FORK.Process(target=start_up))
            for racer in racers:
                racer.start()
            for racer in racers:
                racer.join()
            assert racers[1].exitcode == 0
            survivor.work(until_idle=True)
    runs = runs_by_tick(log)
    days = [datetime.fromtimestamp(tick, NEW_YORK).day - midnight.day for tick in runs]
    assert days == [0, 0, 1, 1, 2, 2]
    assert all(len(ids) == 1 for ids in runs.values())


def test_eight_workers_that_are_killed_and_replaced_make_one_run_for_each_tick(target, tmp_path):
    log, options = tmp_path / "log", {"every": 0.1, "catch_up": 3600, "overlap": "queue"}
    Journal(target).__enter__().close()

    def start():
        return stack.enter_context(
            running_fork(lambda: application(target, log, **options)[0].work())
        )

    with contextlib.ExitStack() as stack:
        workers = collections.deque(start() for _ in range(8))
        for _ in range(8):
            enough = len(runs_by_tick(log)) + 5
            eventually(lambda enough=enough: len(runs_by_tick(log)) >= enough, 120)
            assert all(worker.is_alive() for worker in workers)
            (victim := workers.popleft()).kill()
            victim.join()
            workers.append(start())
    with application(target, log)[0] as journal:
        assert journal.unschedule("s")
        journal.work(until_idle=True)
    runs = runs_by_tick(log)
    tenths = [round(tick * 10) for tick in runs]
    assert len(tenths) >= 40
    assert tenths == list(range(tenths[0], tenths[-1] + 1))
    assert all(len(ids) == 1 for ids in runs.values())
    assert open_kinds(target) == []


def test_a_worker_becomes_idle_though_runs_outlast_the_interval(journal, target, clock):
    journal.schedule("s", journal.operation("slow")(lambda *_: clock.advance(72)), every=60)
    clock.advance(60)
    journal.work(until_idle=True)
    assert sql(target, "SELECT last_run_state FROM journal_scheduled") == [("done",)]
