"""A journal can get its database after its operations, and be opened again after a close."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from support import eventually, run_python, sql

from journal import Closed, Defer, InvalidInput, Journal, JournalError, Unsettled
from journal.testing import temporary_journal


def unopened(**options):
    journal = Journal(**options)
    return journal, journal.operation("echo")(lambda intent, value: value)


def test_operations_come_first_and_the_database_later(target):
    journal, echo = unopened()
    with journal.open(target, domain="shop") as opened:
        assert (opened, echo.run("hello", key="k")) == (journal, "hello")
    assert sql(target, "SELECT domain, state FROM journal_intents") == [("shop", "done")]


USES = {
    "run": lambda journal, echo: echo.run(1),
    "arun": lambda journal, echo: asyncio.run(echo.arun(1)),
    "submit": lambda journal, echo: echo.submit(1),
    "get": lambda journal, echo: journal.get(1),
    "recover": lambda journal, echo: journal.recover(),
    "work": lambda journal, echo: journal.work(until_idle=True),
    "limit": lambda journal, echo: journal.limit("llm", concurrency=1),
    "send": lambda journal, echo: journal.messages.send("inbox", 1),
    "with": lambda journal, echo: journal.__enter__(),
}


@pytest.mark.parametrize("use", USES)
def test_a_journal_that_was_never_opened_says_so_and_can_still_be(use, tmp_path):
    journal, echo = unopened()
    with pytest.raises(InvalidInput, match=r"never opened; call journal\.open"):
        USES[use](journal, echo)
    with journal.open(tmp_path / "journal.db"):
        assert echo.run(1) == 1


def test_opening_twice_is_refused_and_changes_nothing(tmp_path):
    journal, echo = unopened()
    with journal.open(tmp_path / "first.db"):
        with pytest.raises(InvalidInput, match=r"already open on .*first\.db; close it first"):
            journal.open(tmp_path / "second.db", max_payload=1)
        assert echo.run("still here") == "still here"
    assert not (tmp_path / "second.db").exists()


def test_a_setting_that_is_missing_is_no_database():
    with pytest.raises(InvalidInput, match="not a NoneType"):
        Journal(None)
    with pytest.raises(TypeError, match="no option 'leese'"):
        Journal(leese=1)


def test_a_closed_journal_opens_on_another_database_with_other_options(tmp_path):
    journal, echo = unopened()
    with journal.open(tmp_path / "a" / "journal.db"):
        echo.run("x" * 100, key="k")
        journal.files.write({tmp_path / "a" / "note": "one"})
    with journal.open(tmp_path / "b" / "journal.db", max_payload=50):
        assert journal.get("echo", "k") is None
        with pytest.raises(InvalidInput, match="limit is 50"):
            echo.run("x" * 100)
        with pytest.raises(InvalidInput, match="belongs to the journal itself"):
            journal.files.write({tmp_path / "b" / "journal.db": ""})


def test_a_second_with_block_opens_it_again(target):
    journal = Journal(target)
    echo = journal.operation("echo")(lambda intent, value: value)
    with journal:
        record = echo.submit("later")
    with pytest.raises(Closed):
        echo.run(1)
    with journal:
        journal.work(until_idle=True)
        assert journal.get(record.id).result == "later"


def test_it_stays_closed_while_one_of_its_handlers_runs(tmp_path):
    journal, started, release = Journal(tmp_path / "j.db"), threading.Event(), threading.Event()
    journal.operation("slow")(lambda intent, _: started.set() or release.wait(30)).submit(None)
    worker = threading.Thread(target=journal.work)
    worker.start()
    assert started.wait(30)
    journal.close(0)
    with pytest.raises(Closed, match="still closing"):
        journal.open(tmp_path / "j.db")
    release.set()
    worker.join()


def test_a_test_keeps_its_own_database_whatever_the_application_opens(tmp_path):
    journal, echo = unopened()
    with temporary_journal(journal):
        for _ in range(2):
            with journal.open(tmp_path / "production.db"):
                echo.run(1, key="k")
        with journal:
            assert journal.get("echo", "k").state == "done"
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(InvalidInput, match="never opened"):
        echo.run(1)


@pytest.mark.slow
def test_a_command_opens_the_app_on_its_own_database(tmp_path):
    app = "from journal import Journal\nj = Journal()\nj.operation('twice')(lambda i, n: 2 * n)\n"
    (tmp_path / "jobs.py").write_text(app)
    with Journal(tmp_path / "journal.db") as journal:
        record = journal.submit("twice", 21)
        command = "worker", "journal.db", "--app", "jobs:j", "--until-idle"
        ran = run_python("from journal.cli import main; main()", *command, cwd=tmp_path)
        assert (ran.stderr, journal.get(record.id).result) == ("", 42)


def test_get_takes_an_id_of_its_own_domain(journal, target):
    record = journal.submit("job", 1)
    assert (journal.get(record.id), journal.get(record.id + 1)) == (record, None)
    assert asyncio.run(journal.aget(record.id)) == record
    with Journal(target, "other") as other:
        assert other.get(record.id) is None
    with pytest.raises(InvalidInput, match="or a kind and a key"):
        journal.get(str(record.id))


@dataclass
class Point:
    x: int


def test_a_result_comes_as_the_type_that_is_asked_for(journal):
    record = journal.operation("job")(lambda intent, x: {"x": x}).submit(3)
    journal.recover()
    assert journal.result(record.id, returns=Point) == Point(3)
    with pytest.raises(JournalError, match="does not fit returns="):
        journal.result(record.id, returns=list[int])


def test_a_follower_gets_heartbeats_while_nothing_comes(journal):
    talk = journal.operation("talk")(lambda intent, _: intent.emit("word"))
    record = talk.submit(None)
    events = journal.follow(record.id, heartbeat=timedelta(milliseconds=5))
    assert [next(events), next(events)] == [None, None]

    async def first():
        return await anext(journal.afollow(record.id, heartbeat=0.005))

    assert asyncio.run(first()) is None
    journal.recover()
    assert [event.value for event in events if event] == ["word"]


def test_every_duration_takes_a_timedelta(tmp_path):
    moment, hour = timedelta(milliseconds=20), timedelta(hours=1)
    journal = Journal(tmp_path / "journal.db", busy_timeout=hour, lease=hour)
    journal.limit("slow", rate=1, per=hour)

    @journal.operation("later", attempt_timeout=hour, limit="slow")
    def later(intent, _):
        raise Defer(hour)

    def in_an_hour(record):
        return abs(record.next_attempt_at - datetime.now(UTC) - hour) < timedelta(minutes=5)

    assert in_an_hour(later.submit(1, delay=hour))
    assert in_an_hour(later.submit(2, delay=2 * hour, debounce="d", max_delay=hour))
    with pytest.raises(Unsettled):
        later.run(3, key="k", timeout=moment)
    assert eventually(lambda: in_an_hour(journal.get("later", "k")))
    with pytest.raises(Unsettled):
        journal.result(1, timeout=moment)
    with journal.messages.claim("inbox", timeout=moment) as message:
        assert message is None
    journal.work(until_idle=True, poll=moment)
    assert journal.close(hour).ok
