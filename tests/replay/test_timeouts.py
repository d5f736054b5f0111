"""A timeout is true: nothing is tried again while what timed out may still run."""

import asyncio
import signal
import threading
import time

import pytest
from replay import ways
from replay.tools import AT_ONCE, states, stuck
from support import die, eventually, in_child
from worker.tools import in_background

from journal import Failed, InvalidInput, Journal, RetryPolicy, Step

TWICE = RetryPolicy(attempts=2, delay=0)


@pytest.mark.parametrize("retried_by", ["the step", "the operation"])
@pytest.mark.parametrize(("late", "runs"), [("returns", 1), ("raises", 2)])
def test_a_thread_past_its_steps_timeout_is_stuck_until_it_ends(
    journal, database, effects, retried_by, late, runs
):
    release = threading.Event()

    def call():
        effects.do("call")
        release.wait(60)
        return effects.do("answer", fails=late == "raises")

    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _):
        policy = AT_ONCE if retried_by == "the step" else None
        return intent.step(Step("call", timeout=0.02 if not effects else 60, retry=policy), call)

    outcome = in_background(lambda: job.run(None))
    try:
        assert eventually(lambda: effects and stuck(database, "job")) == ["running"]
        journal.recover()
        assert effects == {"call": 1}
    finally:
        release.set()
    assert outcome.result(30) == "answer"
    assert (effects["answer"], stuck(database, "job")) == (runs, [])


def test_a_timeout_that_nothing_catches_is_retried(journal, finish, effects):
    @journal.operation("job", retry=TWICE)
    async def job(intent, _):
        await intent.astep(Step("call", timeout=0.01), effects.slowly, "call", 3600)

    record = finish(job)
    assert (record.state, effects) == ("failed", {"call": 2})
    assert "step 'call' took more than 0.01 s" in record.error


def test_a_plain_handler_past_its_attempt_timeout_starts_no_new_call(journal, finish, effects):
    @journal.operation("job", retry=TWICE, attempt_timeout=0.02)
    def job(intent, _):
        effects.do("visit")
        eventually(lambda: intent.cancelled)
        intent.step("next", effects.do, "next")

    record = finish(job)
    assert (record.state, effects) == ("failed", {"visit": 2})
    assert "TimeoutError" in record.error


@pytest.mark.slow
def test_a_retry_waits_for_the_thread_of_an_attempt_that_timed_out(journal, finish):
    order = []

    def slow():
        order.append("began")
        time.sleep(0.6)
        order.append("ended")
        return "paid"

    @journal.operation("job", retry=AT_ONCE, attempt_timeout=0.3)
    async def job(intent, _):
        order.append("visit")
        return await intent.astep("slow", slow)

    assert finish(job).result == "paid"
    assert order[order.index("began") :][:3] == ["began", "ended", "visit"]
    assert order.count("began") == 1


@pytest.mark.slow
@pytest.mark.parametrize("by", ["run", "map"])
def test_an_attempt_that_times_out_stops_its_children(journal, database, effects, by):
    @journal.operation("child")
    async def child(intent, _):
        await effects.slowly("child", 3600)

    @journal.operation("parent", retry=TWICE, attempt_timeout=0.3)
    async def parent(intent, _):
        await (child.arun(None) if by == "run" else intent.amap("children", child, [None]))

    with pytest.raises(Failed, match="TimeoutError"):
        asyncio.run(parent.arun(None))
    journal.work(until_idle=True)
    assert states(database, "child") == {"cancelled": 1}
    assert effects.most_at_once["child"] <= 1


def test_the_time_that_an_operation_is_parked_does_not_count(journal):
    @journal.operation("job", retry=RetryPolicy(attempts=1), attempt_timeout=0.4)
    def job(intent, _):
        intent.sleep("nap", 0.45)

    assert ways.outcome(ways.run, journal, job).state == "done"


@pytest.mark.slow
def test_a_steps_own_tries_are_counted_on_disk(database, tmp_path):
    def live(last_try):
        def call():
            with open(tmp_path / "tries", "a") as tries:
                tries.write("x")
            if (tmp_path / "tries").read_text() == last_try:
                die()
            raise ConnectionError("busy")

        with Journal(*database) as journal:
            step = Step("call", retry=RetryPolicy(attempts=4, delay=0))
            job = journal.operation("job")(lambda intent, _: intent.step(step, call))
            return ways.outcome(ways.run, journal, job)

    assert in_child(lambda: live("xxx")) == -signal.SIGKILL
    assert "a step gave up" in live(None).error
    assert (tmp_path / "tries").read_text() == "xxxxx"  # Four errors, and the try that was killed.


@pytest.mark.parametrize(
    "options",
    [{"timeout": 0}, {"timeout": -1}, {"timeout": "1"}, {"retry": 3}, {"was": ""}, {"was": 1}],
    ids=str,
)
def test_an_option_that_makes_no_sense_is_refused(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Step("name", **options)


@pytest.mark.parametrize("seconds", [0, -1, "1", float("nan")])
def test_an_attempt_timeout_that_makes_no_sense_is_refused(tmp_path, seconds):
    with pytest.raises(InvalidInput, match="attempt_timeout"):
        Journal(tmp_path / "journal.db").operation("job", attempt_timeout=seconds)
