"""An `at_most_once` handler never starts twice, whatever it waits for and whoever submitted it."""

import signal

import pytest
from replay.replaying import PATIENCE_S, working
from replay.tools import AT_ONCE
from support import die, eventually, in_child

from journal import Journal, RetryPolicy, Step

pytestmark = pytest.mark.timeout(30)  # A `recover()` that waits with the handler never returns.

WAITS = ("receive", "child", "map", "result")


def charging(journal, effects, wait="receive"):
    """An operation that pays outside any step, and then waits for the bank."""
    confirm = journal.operation("confirm")(lambda intent, _: intent.receive("bank"))

    @journal.operation("charge", at_most_once=True, retry=AT_ONCE)
    def charge(intent, _):
        effects.do("charge")
        if wait == "child":
            return confirm.run(None)
        if wait == "map":
            return intent.map("all", confirm, [None])[0]
        if wait == "result":
            return intent.result(confirm.submit(None).id)
        return intent.receive("bank")

    return charge


@pytest.mark.parametrize("wait", WAITS)
def test_it_waits_in_place_and_recover_still_returns(journal, effects, wait):
    record = charging(journal, effects, wait).submit(None, key="job")
    assert journal.recover().ok
    assert journal.get("charge", "job").state == "running"
    journal.messages.send("bank", "confirmed")
    journal.recover()
    assert (journal.result(record.id, timeout=PATIENCE_S), effects) == ("confirmed", {"charge": 1})


def test_an_async_one_waits_in_place_too(journal, effects):
    @journal.operation("charge", at_most_once=True)
    async def charge(intent, _):
        effects.do("charge")
        return await intent.areceive("bank")

    record = charge.submit(None)
    journal.recover()
    journal.messages.send("bank", "confirmed")
    journal.recover()
    assert (journal.result(record.id, timeout=PATIENCE_S), effects) == ("confirmed", {"charge": 1})


@pytest.mark.slow
def test_it_sleeps_in_place_under_a_worker(journal, effects):
    @journal.operation("charge", at_most_once=True)
    def charge(intent, _):
        effects.do("charge")
        intent.sleep("settle", 1.5)

    with working(journal):
        journal.result(charge.submit(None).id, timeout=PATIENCE_S)
    assert effects == {"charge": 1}


def assert_uncertain_and_not_started_again(database, effects):
    before = dict(effects)
    with Journal(*database) as journal:
        charging(journal, effects)
        journal.messages.send("bank", "confirmed")
        journal.recover()
        assert (journal.get("charge", "job").state, effects) == ("uncertain", before)


def test_it_is_uncertain_if_its_process_closes_during_the_wait(database, effects):
    with Journal(*database) as journal:
        charging(journal, effects).submit(None, key="job")
        journal.recover()
    assert effects == {"charge": 1}
    assert_uncertain_and_not_started_again(database, effects)


def test_it_is_uncertain_if_its_process_dies_during_the_wait(database, effects):
    def wait_and_die():
        journal = Journal(*database)
        charging(journal, effects).submit(None, key="job")
        journal.recover()
        die()

    assert in_child(wait_and_die) == -signal.SIGKILL
    assert_uncertain_and_not_started_again(database, effects)


def test_marking_the_step_instead_lets_the_wait_outlast_its_process(database, effects):
    def register(journal):
        @journal.operation("charge")
        def charge(intent, _):
            intent.step(Step("pay", at_most_once=True), effects.do, "charge")
            return intent.receive("bank")

        return charge

    with Journal(*database) as journal:
        register(journal).submit(None, key="job")
        journal.recover()
    with Journal(*database) as journal:
        journal.messages.send("bank", "confirmed")
        assert register(journal).run(None, key="job", timeout=PATIENCE_S) == "confirmed"
    assert effects == {"charge": 1}


def submit_by_name(database):
    """As a web process does, which has no handler."""
    with Journal(*database) as web:
        return web.submit("charge", None, key="job")


def test_a_submit_by_name_gets_the_handlers_at_most_once(journal, database, finish, effects):
    submit_by_name(database)

    @journal.operation("charge", at_most_once=True, retry=AT_ONCE)
    def charge(intent, _):
        effects.do("charge", fails=1)

    assert (finish(charge).state, effects) == ("uncertain", {"charge": 1})


def test_a_submit_by_name_is_not_repeated_after_a_kill(database, effects):
    def start_and_die():
        journal = Journal(*database)
        journal.operation("charge", at_most_once=True)(lambda intent, _: die())
        journal.recover()

    submit_by_name(database)
    assert in_child(start_and_die) == -signal.SIGKILL
    assert_uncertain_and_not_started_again(database, effects)


@pytest.mark.parametrize("attempts", [1, 7])
def test_a_submit_by_name_gets_the_handlers_attempts(journal, database, effects, attempts):
    submit_by_name(database)

    @journal.operation("charge", retry=RetryPolicy(attempts=attempts, delay=0))
    def charge(intent, _):
        effects.do("charge", fails=99)

    with working(journal):
        eventually(lambda: journal.get("charge", "job").state == "failed", PATIENCE_S)
    assert effects == {"charge": attempts}
