"""`intent.set_status`, `intent.log` and `intent.replaying`."""

import asyncio
import dataclasses
import logging
import threading

import pytest
from support import eventually, running_python, sql

from journal import Failed, InvalidInput, Journal, RetryPolicy, Step, admin

AT_ONCE = RetryPolicy(delay=0)


def kept(journal, intent_id):
    return [line.message for line in admin.show(journal, intent_id).log]


def passed_on(caplog):
    return [record for record in caplog.records if record.name == "journal.intent"]


@dataclasses.dataclass
class Count:
    done: int
    of: int


def test_a_settled_intent_has_its_last_status_and_lines_wherever_it_is_read(journal):
    @journal.operation("count")
    def count(intent, most: int) -> None:
        for n in range(most):
            intent.set_status(Count(n + 1, most))
            intent.log.info("at %d", n)
        intent.log.debug("not kept")

    assert count.submit(3, key="k").status is None
    count.run(3, key="k")
    record = journal.get("count", "k")
    ways = (
        record,
        journal.get(record.id),
        count.submit(3, key="k"),
        admin.show(journal, record.id).intent,
    )
    assert [each.status for each in ways] == [{"done": 3, "of": 3}] * 4
    assert kept(journal, record.id) == ["at 0", "at 1", "at 2"]


def test_they_can_be_read_while_the_handler_makes_no_write(journal, target):
    go_on = threading.Event()

    @journal.operation("slow")
    def slow(intent, _) -> None:
        intent.set_status("half way")
        intent.log.warning("still here")
        go_on.wait(60)

    record = slow.submit(None)
    (worker := threading.Thread(target=journal.recover)).start()
    try:
        with Journal(target) as other:
            eventually(lambda: kept(other, record.id) == ["still here"])
            assert other.get(record.id).status == "half way"
            assert other.cancel(record.id).status == "half way"
    finally:
        go_on.set()
        worker.join()
    assert kept(journal, record.id) == ["still here"]


def test_a_replay_repeats_no_line_and_takes_no_status_back(journal, caplog):
    caplog.set_level(logging.INFO)
    seen = []

    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _) -> None:
        def inner():
            intent.set_status("inside")
            intent.log.info("inner")

        def outer():
            intent.log.info("outer begins")
            intent.step("inner", inner)
            seen.append(intent.replaying)
            if len(seen) < 3:
                raise OSError("once")

        seen.append(intent.replaying)
        intent.set_status("starting")
        intent.log.info("begins")
        intent.step("first", int)
        intent.step("outer", outer)
        intent.log.info("ends")

    job.run(None, key="k")
    record = journal.get("job", "k")
    assert seen == [False, False, True, False]
    assert record.status == "inside"
    lines = [(line.step, line.message) for line in admin.show(journal, record.id).log]
    expected = [
        (None, "begins"),
        ("outer", "outer begins"),
        ("outer > inner", "inner"),
        (None, "ends"),
    ]
    assert lines == expected
    assert [(r.intent_step, r.getMessage()) for r in passed_on(caplog)] == [
        (step, f"intent {record.id}: {message}") for step, message in expected
    ]
    assert {(r.intent_id, r.filename) for r in passed_on(caplog)} == {
        (record.id, "test_status_and_log.py")
    }


def test_a_steps_next_try_is_silent_up_to_its_recorded_calls(journal):
    tries = []

    @journal.operation("job")
    def job(intent, _) -> None:
        def outer():
            intent.log.info("begins")
            intent.step("inner", int)
            intent.log.info("try %d", len(tries))
            tries.append(1)
            assert len(tries) == 2

        intent.step(Step("outer", retry=AT_ONCE), outer)

    job.run(None)
    assert kept(journal, 1) == ["begins", "try 0", "try 1"]


def test_a_failure_hook_gets_the_last_status_and_an_undo_can_log(journal):
    told = []
    journal.on_failure(lambda intent, record: told.append(record.status))

    @journal.operation("job", retry=RetryPolicy(1))
    def job(intent, _) -> None:
        intent.set_status("half way")
        raise OSError("no further")

    job.undo(lambda intent, _: intent.log.info("undoing"))
    record = job.submit(None)
    eventually(lambda: journal.recover() is None or told)
    assert (told, kept(journal, record.id)) == (["half way"], ["undoing"])


def test_they_are_encrypted_with_the_rest(target):
    with Journal(target, encryption_keys=[b"k" * 32]) as journal:

        @journal.operation("job")
        def job(intent, _) -> None:
            intent.set_status("planted")
            intent.log.info("planted")

        job.run(None)
        assert (journal.get(1).status, kept(journal, 1)) == ("planted", ["planted"])
    stored = sql(target, "SELECT value, message FROM journal_statuses, journal_logs")
    assert len(stored) == 1 and "planted" not in str(stored)


def test_each_line_is_logged_once_across_parks(journal):
    @journal.operation("chat")
    async def chat(intent, _) -> None:
        for turn in range(3):
            intent.log.info("waiting for %d", turn)
            intent.log.info("got %s", await intent.areceive("said"))
            await asyncio.gather(intent.astep(f"a{turn}", int), intent.astep(f"b{turn}", int))

    record = chat.submit(None)
    for word in "xyz":
        journal.recover()
        admin.answer(journal, record.id, word, reason="test")
    journal.recover()
    assert journal.get(record.id).state == "done"
    assert kept(journal, record.id) == [
        line for n, word in enumerate("xyz") for line in (f"waiting for {n}", f"got {word}")
    ]


def test_the_log_keeps_its_latest_lines_across_attempts_and_cuts_long_ones(journal, target):
    @journal.operation("noisy", retry=RetryPolicy(2, delay=0))
    def noisy(intent, _) -> None:
        for n in range(600):
            intent.log.info("%d/%d", intent.attempt, n)
        intent.set_status("s" * 100_000)
        try:
            raise OSError("x" * 100_000)
        except OSError:
            intent.log.exception("m\0" * 100_000)
            raise

    with pytest.raises(Failed):
        noisy.run(None, key="k")
    details = admin.show(journal, journal.get("noisy", "k").id)
    assert sql(target, "SELECT count(*) FROM journal_logs") == [(1000,)]
    assert details.log_is_cut
    assert [line.message for line in (details.log[0], details.log[-2])] == ["1/202", "2/599"]
    assert (details.log[0].attempt, details.log[-1].attempt, details.log[-1].level) == (
        1,
        2,
        "ERROR",
    )
    assert len(details.log[-1].message) < 10_000 and "xxx" in details.log[-1].message
    assert details.intent.status == "s" * 4000


def test_a_bad_status_is_refused_and_a_bad_line_costs_nothing(journal):
    @journal.operation("job")
    def job(intent, _) -> None:
        intent.set_status(1)
        for bad in object(), list(range(100_000)):
            with pytest.raises(InvalidInput, match="the status"):
                intent.set_status(bad)
        intent.log.info("%d pages", "many")
        intent.log.info("GET https://api.invalid/?api_key=%(key)s", {"key": "hunter22"})

    job.run(None, key="k")
    record = journal.get("job", "k")
    unfit, request = kept(journal, record.id)
    assert record.status == 1
    assert unfit.startswith("%d pages (it could not be formatted: TypeError")
    assert request == "GET https://api.invalid/?api_key=[redacted]"


def test_redacted_values_reach_neither_an_operator_nor_the_standard_logger(journal, target, caplog):
    card = "4242-4242-4242-4242"

    @journal.operation("pay", redact=["card"])
    def pay(intent, order: dict) -> int:
        intent.log.warning("paying with %s", order["card"])
        return journal.submit("charge", order["card"]).id

    with Journal(target) as other:  # Its code redacts nothing.

        @other.operation("charge")
        async def charge(intent, number: str) -> None:
            intent.set_status({"trying": number})
            try:
                raise ValueError(f"{number} was declined")
            except ValueError:
                intent.log.exception("could not charge %s", number)

        child = pay.run({"card": card})
        other.recover()
        details = admin.show(other, child)
    assert details.intent.status == {"trying": "[redacted]"}
    assert details.log[0].message.endswith("ValueError: [redacted] was declined")
    assert card not in repr(details) + repr([vars(each) for each in passed_on(caplog)])
    assert "paying with [redacted]" in caplog.text and "could not charge [redacted]" in caplog.text


def test_a_check_of_a_deploy_logs_nothing(journal, caplog):
    @journal.operation("job")
    def job(intent, _) -> None:
        intent.log.warning("before")
        intent.receive("go")

    record = job.submit(None)
    journal.recover()
    admin.check_deploy(journal)
    assert len(passed_on(caplog)) == 1 and kept(journal, record.id) == ["before"]


KILLED = """
    import sys, time
    from journal import Journal

    journal = Journal(sys.argv[1])

    @journal.operation("job")
    def job(intent, _):
        intent.set_status("first")
        intent.log.info("before the step")
        intent.step("a", int)
        if sys.argv[2] == "hang":
            print("recorded", flush=True)
            time.sleep(60)

    job.run(None, key="k")
"""


@pytest.mark.slow
def test_what_a_replay_will_pass_in_silence_survives_a_kill(journal, target):
    with running_python(KILLED, target, "hang") as child:
        assert child.stdout.readline() == "recorded\n"
    with running_python(KILLED, target, "finish") as child:
        assert child.wait(60) == 0
    record = journal.get("job", "k")
    assert (record.state, record.status) == ("done", "first")
    assert kept(journal, record.id) == ["before the step"]
