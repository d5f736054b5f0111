"""`intent.state`: what commits, what a replay sees, and what is refused."""

import asyncio
import contextlib
import random
import threading
from dataclasses import dataclass
from datetime import date

import pytest
from support import sql

from journal import (
    Cancelled,
    Failed,
    Happened,
    InvalidInput,
    Journal,
    Rejected,
    RetryPolicy,
    StorageError,
    Uncertain,
    admin,
)
from journal.store.sqlite.database import Sqlite

AT_ONCE = RetryPolicy(delay=0)
ONCE = RetryPolicy(attempts=1)


@dataclass
class Message:
    text: str
    on: date = date(2030, 1, 31)


def appender(journal):
    @journal.operation("append")
    def append(intent, word: str):
        intent.state.set("words", [*intent.state.get("words", []), word])

    return append


def test_each_turn_finds_what_the_last_left(journal, target):
    @journal.operation("turn")
    async def turn(intent, said: str) -> int:
        history = intent.state.get("history", [], returns=list[Message])
        assert all(each.on == date(2030, 1, 31) for each in history)
        intent.state.set("history", [*history, Message(said)])
        return len(await intent.state.aget("history"))

    assert [turn.run(each, subject="chat") for each in "abc"] == [1, 2, 3]
    assert turn.run("z", subject="other") == 1
    assert [each["text"] for each in journal.state("chat")["history"]] == ["a", "b", "c"]
    assert asyncio.run(journal.astate("nobody")) == {}
    rows = sql(target, "SELECT subject, name, kind, value FROM journal_state ORDER BY 1")
    assert rows[1] == ("other", "history", "turn", '[{"text":"z","on":"2030-01-31"}]')
    with Journal(target, "elsewhere") as other_domain:
        assert other_domain.state("chat") == {}


def test_values_are_copies_and_none_is_a_value(journal):
    @journal.operation("change")
    def change(intent, _):
        intent.state.set("kept", words := ["a"])
        words.append("after set")
        intent.state.get("kept").append("after get")
        intent.state.set("none", None)
        intent.state.set("bytes", b"\xff")
        intent.state.set("gone", 1)

    @journal.operation("look")
    def look(intent, _):
        intent.state.get("kept").clear()
        intent.state.delete("gone")
        intent.state.delete("never there")
        assert intent.state.get("bytes") == b"\xff"
        return [intent.state.get(name, "default") for name in ("kept", "none", "gone")]

    change.run(None, subject="s")
    assert look.run(None, subject="s") == [["a"], None, "default"]
    assert list(journal.state("s")) == ["bytes", "kept", "none"]


def test_a_replay_starts_from_the_state_as_it_was_found(journal):
    appender(journal).run("first", subject="s")
    seen = []

    @journal.operation("flaky", retry=AT_ONCE)
    def flaky(intent, _):
        seen.append(words := intent.state.get("words"))
        intent.state.set("words", [*words, "second"])
        intent.step("look", lambda: seen.append(journal.state("s")["words"]))
        if intent.attempt == 1:
            raise OSError

    flaky.run(None, subject="s")
    assert seen == [["first"]] * 3
    assert journal.state("s") == {"words": ["first", "second"]}


@pytest.mark.parametrize("ending", [Failed, Rejected, Cancelled, Uncertain])
def test_no_other_ending_changes_it(journal, ending):
    seen = []

    @journal.operation("end", retry=ONCE)
    def end(intent, _):
        intent.state.set("words", ["changed"])
        if ending is Cancelled:
            journal.cancel(intent.id)
            return intent.cancelled
        raise OSError if ending is Failed else ending("no")

    @end.undo
    def undo(intent, _):
        seen.append(intent.state.get("words"))
        with pytest.raises(InvalidInput, match="in an undo"):
            intent.state.delete("words")

    appender(journal).run("first", subject="s")
    with pytest.raises(ending):
        end.run(None, subject="s")
    assert journal.state("s") == {"words": ["first"]}
    assert seen == ([] if ending is Uncertain else [["first"]])


@pytest.mark.parametrize("happened", [True, False])
def test_only_a_probe_that_settles_the_intent_changes_it(journal, happened):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        intent.state.set("handler", intent.attempt)
        if intent.attempt == 1:
            raise OSError

    @pay.probe
    def probe(intent, _):
        intent.state.set("probe", True)
        return happened and Happened(None)

    pay.run(None, subject="s")
    assert journal.state("s") == ({"probe": True} if happened else {"handler": 2})


def test_misuse_fails_at_once_and_says_why(journal):
    misuses = {
        "in a step": lambda i: i.step("save", i.state.set, "n", 1),
        "cannot be stored": lambda i: i.state.set("n", threading.Lock()),
        "Expected `int`": lambda i: (i.state.get("n", returns=int), i.state.set("n", "one")),
        "pass subject=": lambda i: i.state.get("n"),
    }
    misuse = journal.operation("misuse")(lambda intent, why: misuses[why](intent))
    for why in misuses:
        with pytest.raises(Failed, match=why):
            misuse.run(why, key=why, subject=None if "subject" in why else "s")
        assert journal.get("misuse", why).attempt == 1
    assert journal.state("s") == {}


def test_a_value_of_another_type_holds_the_intent(journal):
    appender(journal).run("a", subject="s")

    @journal.operation("count")
    def count(intent, _):
        with contextlib.suppress(BaseException):
            intent.state.get("words", returns=int)
        intent.state.set("words", 0, returns=int)

    held = count.submit(None, subject="s")
    journal.recover()
    assert journal.get(held.id).state == "pending"
    assert "does not fit" in journal.get(held.id).error
    assert journal.state("s") == {"words": ["a"]}


def test_children_on_the_same_subject_take_turns_with_their_parent(journal):
    append = appender(journal)

    @journal.operation("parent", retry=ONCE)
    async def parent(intent, then: str):
        await append.arun("child", subject="s")
        words = intent.state.get("words")
        intent.state.set("count", len(words))
        if then:
            await append.arun(then, subject="s")

    parent.run("", subject="s")
    parent.run("", subject="s")  # What was read ahead for it is out of date after its child.
    assert journal.state("s") == {"count": 2, "words": ["child"] * 2}
    with pytest.raises(Failed, match=r"under intent \d+, which has used it"):
        parent.run("too late", subject="s", key="k")
    assert journal.state("s") == {"count": 2, "words": ["child"] * 3}


def failing_turn(journal, calls):
    @journal.operation("turn", retry=ONCE)
    def turn(intent, word: str):
        words = intent.state.get("words", [])
        reply = intent.step("reply", lambda: f"{word} after {len(words)}")
        intent.step("send", lambda: calls.append(reply) or 1 / (len(calls) - 1))
        intent.state.set("words", [*words, reply])

    with pytest.raises(Failed):
        turn.run("failed", subject="s", key="k")
    return journal.get("turn", "k").id


@pytest.mark.parametrize("how", ["retry", "fork"])
def test_a_failed_turn_goes_on_while_the_state_is_as_it_found_it(journal, how):
    failed = failing_turn(journal, [])
    if how == "retry":
        admin.retry(journal, failed, reason="mended")
    else:
        journal.fork(failed, from_step="send")
    journal.recover()
    assert journal.state("s") == {"words": ["failed after 0"]}


def test_a_failed_turn_never_overwrites_later_ones(journal):
    append, calls = appender(journal), []
    failed = failing_turn(journal, calls)
    append.submit("later", subject="s")
    queued = journal.fork(failed, from_step="send")
    journal.recover()
    assert journal.get(queued.id).state == "failed"
    assert "has changed since" in journal.get(queued.id).error
    with pytest.raises(admin.Refused, match="could overwrite"):
        admin.retry(journal, failed, reason="mended")
    with pytest.raises(admin.Refused, match="fork it from its start"):
        journal.fork(failed, from_step="send")
    assert (journal.state("s"), calls) == ({"words": ["later"]}, ["failed after 0"])

    journal.fork(failed)
    journal.recover()
    assert journal.state("s") == {"words": ["later", "failed after 1"]}


def test_a_value_that_goes_while_a_turn_runs_is_not_written_back(journal, target):
    appender(journal).run("private", subject="s")

    @journal.operation("turn")
    def turn(intent, _):
        intent.state.set("words", [*intent.state.get("words"), "more"])
        sql(target, "DELETE FROM journal_state_values")

    with pytest.raises(Failed, match="has changed since"):
        turn.run(None, subject="s")
    assert journal.state("s") == {}


def test_a_damaged_value_holds_the_intent_even_if_it_catches_the_error(journal, target):
    @journal.operation("turn")
    async def turn(intent, _):
        try:
            text = intent.state.get("text", "")
        except Exception:
            text = "other data"
        intent.state.set("text", text + random.Random(1).randbytes(20_000).hex())

    turn.run(None, subject="s")
    journal.close()
    sql(target, "DELETE FROM journal_chunk_data")
    journal.open(target)
    held = turn.submit(None, subject="s")
    journal.recover()
    held = journal.get(held.id)
    assert (held.state, held.attempt, "damaged" in held.error) == ("pending", 0, True)
    with pytest.raises(StorageError, match="damaged"):
        journal.state("s")


def test_the_file_grows_with_the_text(tmp_path):
    chance, sizes = random.Random(1), []
    journal = Journal(path := tmp_path / "journal.db")
    append = appender(journal)
    for _ in range(2):
        with journal:
            for _ in range(30):
                append.run(chance.randbytes(2000).hex(), subject="s")
        sizes.append(path.stat().st_size)
    assert sizes[1] - sizes[0] < 4 * 30 * 4000


def test_a_secret_that_the_state_carries_stays_hidden_in_later_turns(journal):
    @journal.operation("sign up", redact=["card"])
    def sign_up(intent, form):
        intent.state.set("notes", f"pays with {form['card']}")

    @journal.operation("turn", retry=ONCE)
    def turn(intent, _):
        intent.emit(notes := intent.state.get("notes"))
        raise ValueError(notes)

    sign_up.run({"card": "4111111111111111"}, subject="s")
    with pytest.raises(Failed):
        turn.run(None, subject="s")
    assert journal.get(2).error.endswith("pays with [redacted]")
    assert "4111" not in repr((admin.show(journal, 2), admin.stream(journal, 2)))


def test_workers_lose_no_update(journal):
    append = appender(journal)
    for number in range(24):
        append.submit(str(number), subject=f"s{number % 3}")
    journal.work(until_idle=True)
    assert journal.state("s1") == {"words": [str(each) for each in range(1, 24, 3)]}


def test_checking_a_deploy_changes_nothing(journal, target):
    @journal.operation("turn")
    def turn(intent, _):
        intent.state.set("n", intent.state.get("n", 0) + 1)
        intent.step("think", int)
        intent.ask("go", "Go on?")

    turn.submit(None, subject="s")
    journal.recover()
    tables = "journal_steps", "journal_questions", "journal_state"
    before = [sql(target, f"SELECT * FROM {each}") for each in tables]
    assert admin.check_deploy(journal).ok
    assert [sql(target, f"SELECT * FROM {each}") for each in tables] == before


def test_an_async_handler_reads_on_its_loop_only_the_first_time(tmp_path, monkeypatch):
    readers, read = [], Sqlite.read
    monkeypatch.setattr(
        Sqlite, "read", lambda *args: readers.append(threading.get_ident()) or read(*args)
    )
    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("turn")
        async def turn(intent, _):
            readers.clear()
            intent.state.set("n", intent.state.get("n", 0) + 1)
            return readers.count(threading.get_ident())

        assert [turn.run(None, subject=each) for each in "aab"] == [1, 0, 0]
        assert journal.state("a") == {"n": 2}
