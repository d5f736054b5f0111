"""Whatever a handler raises or does, it ends alike in every way, and harms no other row."""

import asyncio
import contextlib
import contextvars
import logging
import multiprocessing
import os
import signal
import threading
import time

import pytest
from replay.tools import AT_ONCE, Flaky, rows
from support import die, eventually, in_child

import journal as api
from journal import Cancelled, Defer, Journal, Rejected, RetryPolicy, Uncertain
from journal.testing import FakeClock

TWICE = RetryPolicy(attempts=2, delay=0)
JOBS = {"before": False, "odd": True, "after": False}


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no words")


class Alien(BaseException):
    pass


def grouped(*errors):
    return lambda: BaseExceptionGroup("group", [error() for error in errors])


# What it raises each time: the state that it ends in, and how often it ran.
RAISED = {
    "error": (Flaky, "failed", 2),
    "unprintable": (Unprintable, "failed", 2),
    "unstorable text": (lambda: Flaky("\0 \ud800"), "failed", 2),
    "stop iteration": (StopIteration, "failed", 2),
    "recursion": (RecursionError, "failed", 2),
    "timeout": (TimeoutError, "failed", 2),
    "asyncio's cancellation": (asyncio.CancelledError, "failed", 2),
    "exit": (SystemExit, "failed", 2),
    "generator exit": (GeneratorExit, "failed", 2),
    "base exception": (Alien, "failed", 2),
    "group": (grouped(Flaky, KeyError), "failed", 2),
    "rejected": (Rejected, "rejected", 1),
    "rejected in a group": (grouped(Flaky, Rejected), "rejected", 1),
    "cancelled": (Cancelled, "cancelled", 1),
    "uncertain": (lambda: Uncertain("who knows"), "uncertain", 1),
}
STOPS = ("asyncio's cancellation", "exit", "generator exit", "base exception")
NOT_FOR_BLOCKS = (*STOPS, "cancelled", "uncertain")


def operation_that(journal, is_async, act, **options):
    async def awaited(intent, payload):
        return act(intent, payload)

    return journal.operation("job", **{"retry": TWICE} | options)(awaited if is_async else act)


def outcomes(journal):
    return [journal.get("job", key).state for key in JOBS]


@pytest.fixture(params=["plain", "async"])
def is_async(request):
    return request.param == "async"


@pytest.mark.parametrize("raised", RAISED)
def test_what_a_handler_raises(journal, way, effects, is_async, raised):
    make, state, runs = RAISED[raised]

    def act(intent, is_odd):
        effects.do(intent.key)
        if is_odd:
            raise make()

    operation = operation_that(journal, is_async, act)
    for _ in range(runs + 1):
        # What is no `Exception` may stop the caller too, who then has to call again.
        with contextlib.suppress(SystemExit, GeneratorExit, Alien):
            way(journal, operation, JOBS)
            break
    assert outcomes(journal) == ["done", state, "done"]
    assert effects == {"before": 1, "odd": runs, "after": 1}


def in_a_claim_block(journal, is_async, handle):
    async def awaited():
        with contextlib.suppress(BaseException):
            async with journal.messages.aclaim("inbox", timeout=30) as message:
                handle(message)

    if is_async:
        return asyncio.run(awaited())
    with contextlib.suppress(BaseException), journal.messages.claim("inbox", timeout=30) as message:
        handle(message)


@pytest.mark.parametrize("raised", [name for name in RAISED if name not in NOT_FOR_BLOCKS])
def test_what_a_claim_block_raises(journal, database, effects, is_async, raised):
    make, state, runs = RAISED[raised]

    def handle(message):
        effects.do(message.key)
        if message.body:
            raise make()

    has_own_clock = database[0].startswith("postgresql")
    with contextlib.nullcontext() if has_own_clock else FakeClock():
        for key, is_odd in JOBS.items():
            journal.messages.send("inbox", is_odd, key=key, attempts=2)
        for _ in range(runs + 2):
            in_a_claim_block(journal, is_async, handle)
    assert rows(database, "messages.deliver") == [("done",), (state,), ("done",)]
    assert effects == {"before": 1, "odd": runs, "after": 1}


@pytest.mark.parametrize("raised", STOPS)
def test_a_claim_block_whose_caller_is_stopped_spends_no_attempt(journal, is_async, raised):
    """A block is the caller's own code, so what is no `Exception` there stops the caller."""

    def handle(message):
        raise RAISED[raised][0]()

    journal.messages.send("inbox", "hello", attempts=1)
    in_a_claim_block(journal, is_async, handle)
    with journal.messages.claim("inbox", timeout=30) as message:
        assert (message.body, message.attempt) == ("hello", 1)


@pytest.mark.parametrize(
    "error", [Defer(0), ExceptionGroup("group", [Defer(0)])], ids=["alone", "grouped"]
)
def test_a_deferred_message_comes_again_and_spends_no_attempt(journal, error):
    journal.messages.send("inbox", "hello", attempts=1)
    with journal.messages.claim("inbox"):
        raise error
    with journal.messages.claim("inbox", timeout=30) as message:
        assert (message.body, message.attempt) == ("hello", 1)


def test_a_deferral_spends_no_attempt(journal, finish, effects, is_async):
    def act(intent, _):
        if effects.do("visit") and effects["visit"] < 4:
            raise Defer(0)
        return intent.attempt

    assert finish(operation_that(journal, is_async, act)).result == 1


def test_a_result_that_cannot_be_stored_is_uncertain(journal, way, effects, is_async):
    def act(intent, is_odd):
        return object() if effects.do(intent.key) and is_odd else None

    way(journal, operation_that(journal, is_async, act), JOBS)
    assert outcomes(journal) == ["done", "uncertain", "done"]
    assert effects == dict.fromkeys(JOBS, 1)


def test_an_undo_and_a_probe_come_at_the_same_turns(journal, finish, is_async):
    calls = []

    def act(intent, _):
        calls.append(("handler", intent.attempt))
        raise Flaky

    operation = operation_that(journal, is_async, act)
    operation.probe(lambda intent, _: calls.append(("probe", intent.attempt)) or False)
    operation.undo(lambda intent, _: calls.append(("undo", intent.attempt)))
    assert finish(operation).state == "failed"
    assert calls == [("handler", 1), ("probe", 2), ("handler", 2), ("probe", 2), ("undo", 1)]


def test_a_context_variable_stays_with_its_attempt(journal, way, is_async):
    tenant, seen = contextvars.ContextVar("tenant", default=None), []

    def act(intent, is_odd):
        seen.append((tenant.get(), api.current_intent() is intent))
        tenant.set(intent.key)
        if is_odd and intent.attempt == 1:
            raise Flaky

    way(journal, operation_that(journal, is_async, act), JOBS)
    assert seen == [(None, True)] * 4
    assert (tenant.get(), api.current_intent()) == (None, None)


def test_a_payload_that_was_changed_is_whole_again_on_the_retry(journal, finish, is_async):
    def act(intent, items):
        items.append(intent.attempt)
        if intent.attempt == 1:
            raise Flaky
        return items

    assert finish(operation_that(journal, is_async, act), ["given"]).result == ["given", 2]


def test_a_plain_handler_may_run_and_close_event_loops(journal, way):
    def act(intent, _):
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(asyncio.sleep(0))
        return asyncio.run(intent.astep("inner", asyncio.sleep, 0, "slept"))

    way(journal, operation_that(journal, False, act), JOBS)
    assert [journal.get("job", key).result for key in JOBS] == ["slept"] * 3


def test_a_handler_that_cancels_its_own_task_has_only_failed(journal, way):
    @journal.operation("job", retry=TWICE)
    async def job(intent, is_odd):
        if is_odd:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)

    way(journal, job, JOBS)
    assert outcomes(journal) == ["done", "failed", "done"]


@pytest.mark.parametrize(("error", "word"), [(Flaky, "gave up"), (Uncertain, "uncertain")])
def test_a_row_that_needs_a_person_is_logged(journal, finish, caplog, error, word):
    def act(intent, _):
        raise error("the reason")

    record = finish(operation_that(journal, False, act))

    def is_logged():
        lines = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
        parts = f"intent {record.id} ", word, "the reason"
        return any(all(part in line for part in parts) for line in lines)

    assert eventually(is_logged)  # A worker's thread logs after the commit that `finish` saw.


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_handler_may_fork(journal, way):
    def act(intent, _):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply_async(time.sleep, [3600])
        return intent.step("after", threading.get_native_id) > 0

    way(journal, operation_that(journal, False, act), {"odd": True})
    assert journal.get("job", "odd").result is True


@pytest.mark.slow
def test_a_handler_that_ends_its_process_fails_alone(database, way):
    """It is killed and it exits by turns: neither runs any of the library's code."""

    def live():
        def act(intent, is_odd):
            if not is_odd:
                return time.sleep(0.02)
            return os._exit(7) if deaths % 2 else die()

        with Journal(*database) as journal:
            way(journal, operation_that(journal, False, act, retry=AT_ONCE), JOBS)

    deaths = 0
    while code := in_child(live):
        assert code == (7 if deaths % 2 else -signal.SIGKILL)
        deaths += 1
        assert deaths <= AT_ONCE.attempts
    with Journal(*database) as journal:
        assert (outcomes(journal), deaths) == (["done", "failed", "done"], AT_ONCE.attempts)
