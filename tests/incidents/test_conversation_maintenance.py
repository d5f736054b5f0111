"""What `erase`, `prune`, `backup` and `db copy` do with all that a conversation leaves."""

import contextlib
from pathlib import Path

import pytest
from operating import scenes
from support import connect, sql
from values.large import assert_no_chunks, diagnosis, noise

from journal import Journal, admin
from journal.admin import Filter

TEXT = noise(40_000)
QUICKLY = {"reason": "r", "vacuum": False}


def chat(journal):
    @journal.operation("turn")
    def turn(intent, said):
        history = [*intent.state.get("history", [TEXT]), said]
        intent.set_status(said)
        intent.log.warning("heard %s", said)
        assert intent.step("echo", lambda: history) == history
        if said == "ask":
            history.append(intent.ask("sure", f"{history[1]}?"))
        intent.state.set("history", history)
        if said == "Ada":
            intent.state.set("name", said)
        return intent.id

    return turn


def everything(target):
    with contextlib.closing(connect(target)) as connection:
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if scenes.is_postgres(target):
            listing = "SELECT tablename FROM pg_tables"
        names = [name for (name,) in connection.execute(listing) if name.startswith("journal_")]
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}


def answered_conversation(journal):
    turn = chat(journal)
    turn.run("Ada", subject="chat")
    turn.submit("ask", subject="chat")
    journal.recover()
    journal.answer(journal.questions()[0].token, "Ada says yes")
    journal.recover()


def test_erasing_a_subject_leaves_none_of_its_words(journal, target):
    answered_conversation(journal)
    erased = admin.erase(journal, Filter(subject="chat"), **QUICKLY)
    assert (len(erased.ids), erased.state_erased, erased.state_left) == (2, ["chat"], [])
    assert "Ada" not in repr(everything(target))
    assert_no_chunks(target)


def test_pruning_leaves_only_the_state_and_a_subject_alone_reaches_that(journal, target, cli):
    answered_conversation(journal)
    admin.prune(journal, 0)
    assert journal.state("chat")["history"] == [TEXT, "Ada", "ask", "Ada says yes"]
    left = {name for name, rows in everything(target).items() if rows}
    assert {name for name in left if "chunk" not in name} <= {
        *("journal_state_values", "journal_owners", "journal_receipts", "journal_kinds"),
        *("journal_version", "journal_standing"),
    }
    assert not admin.erase(journal, Filter(subject="chat", kind="turn"), **QUICKLY).state_erased
    assert "would erase state of 'chat'" in cli("erase", target, "--subject=chat", "--dry-run").out
    assert journal.state("chat")
    ran = cli("erase", target, "--subject=chat", "--yes", "--no-vacuum", "--reason=r")
    assert (ran.code, journal.state("chat")) == (0, {})
    assert_no_chunks(target)


def test_a_value_goes_with_its_last_writer_and_the_rest_is_reported(journal):
    turn = chat(journal)
    first, second, _ = (turn.run(said, subject="chat") for said in ("Ada", "hello", "bye"))
    erased = admin.erase(journal, Filter(ids=[second]), **QUICKLY)
    assert (erased.state_erased, erased.state_left) == ([], ["chat"])
    erased = admin.erase(journal, Filter(ids=[first]), **QUICKLY)
    assert (erased.state_erased, erased.state_left) == (["chat"], ["chat"])
    assert list(journal.state("chat")) == ["history"]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_state_that_an_open_intent_has_used_is_not_erased(journal, is_pruned):
    turn = chat(journal)
    turn.run("hello", subject="chat")
    waiting = turn.submit("ask", subject="chat")
    journal.recover()
    if is_pruned:
        admin.prune(journal, 0)
    erased = admin.erase(journal, Filter(subject="chat"), **QUICKLY)
    assert any(f"still needed by intent {waiting.id}" in each.why for each in erased.refused)
    assert (erased.ok, erased.state_left) == (False, ["chat"])
    journal.answer(journal.questions()[0].token, "yes")
    journal.recover()
    assert journal.state("chat")["history"] == [TEXT, "hello", "ask", "yes"]


@pytest.mark.slow
def test_an_open_conversation_survives_a_move_backups_and_the_move_back(postgres_server):
    there, restored = postgres_server.new_database(), postgres_server.new_database()
    with Journal("first.db") as journal:
        turn = chat(journal)
        turn.run("Ada", subject="chat")
        turn.submit("ask", subject="chat")
        journal.recover()
    admin.copy(Journal("first.db"), Journal(there))
    scenes.shell(restored, admin.backup(Journal(there), "backup.sql").read_text())
    admin.copy(Journal(restored), Journal("back.db"))
    admin.backup(Journal("back.db"), Path("backup.db"))
    for each in there, "backup.db":
        with Journal(each) as journal:
            chat(journal)
            journal.answer(journal.questions()[0].token, "yes")
            journal.recover()
            assert journal.state("chat")["history"] == [TEXT, "Ada", "ask", "yes"]
            assert diagnosis(journal).level == "ok"
            assert sql(each, "SELECT count(*) FROM journal_chunk_scopes") == [(1,)]
