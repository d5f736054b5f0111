"""What a wait costs, counted in replays, and how progress restarts the count of attempts."""

import asyncio
import signal
import threading

import pytest
from replay import ways
from replay.tools import AT_ONCE, Flaky, from_outside, states
from support import die, eventually, in_child
from worker.tools import working

from journal import Journal, RetryPolicy


@pytest.mark.slow
@pytest.mark.parametrize("taken", [ways.run, ways.arun, ways.work, ways.awork])
def test_a_loop_whose_messages_come_promptly_is_seldom_replayed(journal, effects, taken):
    turns = 60

    @journal.operation("chat")
    def chat(intent, _):
        def ask(turn):
            threading.Timer(0.005, journal.messages.send, ["user", turn]).start()

        effects.do("visit")
        heard = []
        for turn in range(turns):
            intent.step(f"ask {turn}", ask, turn)
            heard.append(intent.receive("user"))
        return heard

    assert ways.outcome(taken, journal, chat).result == list(range(turns))
    assert effects["visit"] <= turns / 10


def test_one_message_resumes_one_of_the_operations_that_wait_for_it(journal, database, effects):
    @journal.operation("waits")
    def waits(intent, _):
        effects.do("visit")
        return intent.receive("shared")

    for number in range(30):
        waits.submit(number)
    journal.recover()
    for sent, count in enumerate([1, 2], 1):
        effects.clear()
        for _ in range(count):
            journal.messages.send("shared", sent)
        journal.recover()
        assert effects == {"visit": count}
    assert states(database, "waits") == {"done": 3, "pending": 27}


def test_a_message_passes_on_from_a_waiter_that_is_cancelled(journal, database):
    @journal.operation("waits")
    def waits(intent, _):
        return intent.receive("shared")

    first, _ = waits.submit(1), waits.submit(2)
    journal.recover()
    journal.messages.send("shared", "hello")
    journal.cancel(first.id)
    journal.recover()
    assert states(database, "waits") == {"cancelled": 1, "done": 1}


@pytest.mark.slow
def test_parked_operations_hold_no_thread_and_no_slot(journal, database):
    @journal.operation("waits")
    def waits(intent, number):
        return intent.receive(f"inbox {number}") if number % 2 else intent.sleep("long", 3600)

    @journal.operation("other")
    def other(intent, _):
        return threading.active_count()

    threads = threading.active_count()
    for number in range(40):
        waits.submit(number)
    other.submit(None, key="other")
    with working(journal, concurrency=8):
        assert eventually(lambda: journal.get("other", "other").result) < threads + 30
        eventually(lambda: states(database, "waits") == {"pending": 40})


@pytest.mark.slow
def test_recover_returns_with_a_parent_and_its_waiting_child_parked(database):
    def register(journal, on_wait=lambda: None):
        @journal.operation("child")
        def child(intent, _):
            on_wait()
            return intent.receive("answer")

        @journal.operation("parent")
        def parent(intent, _):
            return child.run(None)

        return parent

    killed = in_child(lambda: register(Journal(*database), die).run(None, key="parent"))
    assert killed == -signal.SIGKILL
    with Journal(*database) as journal:
        register(journal)
        report = journal.recover()
        assert (report.ok, report.settled) == (True, [])
        assert states(database, "parent") == states(database, "child") == {"pending": 1}
        journal.messages.send("answer", "yes")
        journal.recover()
        assert journal.get("parent", "parent").result == "yes"


@pytest.mark.slow
@pytest.mark.parametrize("taken", [ways.run, ways.recover, ways.awork])
def test_a_parent_that_progresses_between_kills_finishes(database, taken):
    def live(last_child):
        journal = Journal(*database)

        @journal.operation("child")
        def child(intent, number):
            return number

        @journal.operation("parent", retry=AT_ONCE)
        def parent(intent, _):
            return sum(die() if n == last_child else child.run(n) for n in range(50))

        with journal:
            return ways.outcome(taken, journal, parent)

    for last_child in range(7, 50, 7):
        assert in_child(lambda last_child=last_child: live(last_child)) == -signal.SIGKILL
    assert live(None).result == sum(range(50))


@pytest.mark.parametrize("call", ["step", "child", "sleep", "receive"])
def test_progress_restarts_the_count_of_attempts(journal, finish, effects, call):
    @journal.operation("child")
    def child(intent, number):
        return number

    @journal.operation("long", retry=RetryPolicy(attempts=2, delay=0))
    def long(intent, _):
        for turn in range(4):
            match call:
                case "step":
                    intent.step(f"step {turn}", int)
                case "child":
                    child.run(turn)
                case "sleep":
                    intent.sleep(f"sleep {turn}", 0.002)
                case "receive":
                    from_outside(journal.messages.send, "inbox", turn, key=f"turn {turn}")
                    intent.receive("inbox")
            effects.do(turn, fails=1)

    assert finish(long).state == "done"


def test_a_step_that_succeeds_at_last_is_progress_though_it_skips_a_branch(journal, effects):
    @journal.operation("long", retry=RetryPolicy(attempts=2, delay=0))
    def long(intent, _):
        try:
            intent.step("fetch", effects.do, "fetch", fails=1)
        except Flaky:
            intent.step("alert", int)
            raise
        return effects.do("end", fails=1)

    assert long.run(None) == "end"


def test_replaying_finished_calls_is_no_progress(journal, finish, effects):
    @journal.operation("child")
    def child(intent, _):
        pass

    @journal.operation("stuck", retry=RetryPolicy(attempts=3, delay=0))
    def stuck(intent, _):
        intent.step("step", int)
        child.run(None)
        intent.sleep("sleep", 0)
        intent.receive("silence", timeout=0)
        if effects.do("end") and effects["end"] < 20:
            raise Flaky

    assert (finish(stuck).state, effects["end"]) == ("failed", 3)


def test_two_waits_side_by_side_each_end_on_their_own_cue(journal, effects):
    @journal.operation("both")
    async def both(intent, _):
        async def branch(name):
            return await intent.astep(name, effects.do, await intent.areceive(name))

        return await asyncio.gather(branch("left"), branch("right"))

    both.submit(None, key="both")
    journal.recover()
    journal.messages.send("right", "second")
    journal.recover()
    assert effects == {"second": 1}
    journal.messages.send("left", "first")
    journal.recover()
    assert journal.get("both", "both").result == ["first", "second"]


def test_a_shielded_wait_lets_recovery_return_like_any_other(journal):
    @journal.operation("shielded")
    async def shielded(intent, _):
        return await asyncio.shield(intent.areceive("news"))

    shielded.submit(None, key="k")
    assert len(journal.recover().waiting) == 1
    journal.messages.send("news", "rain")
    journal.recover()
    assert journal.get("shielded", "k").result == "rain"
