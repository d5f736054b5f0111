"""doctor, backup and prune."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from operating import scenes
from support import eventually, sql

from journal import Defer, Journal, JournalError, RetryPolicy, admin
from journal.store.operator.pruning import BATCH
from journal.tasks import Tasks
from journal.testing import crash_test


def problems_of(cli, target):
    ran = cli("doctor", target, "--json")
    problems = {c["name"]: c["detail"] for c in ran.json["checks"] if c["level"] == "problem"}
    assert ran.code == bool(problems)
    return problems


def count(target, table):
    return sql(target, f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def restored(target, request):
    def restore(backup):
        if not scenes.is_postgres(target):
            return backup
        url = request.getfixturevalue("postgres_server").new_database()
        scenes.shell(url, f"\\i {backup}")
        return url

    return restore


@pytest.mark.slow
def test_doctor_finds_dead_owners_stale_queue_entries_and_altered_tables(cli, target, ids):
    assert f"intent {ids['running']} is held by dead owner" in problems_of(cli, target)["owners"]
    cli("cancel", target, ids["running"], "--reason=x")
    assert problems_of(cli, target) == {}
    sql(target, "DELETE FROM journal_intents WHERE key = 'uncertain'")
    sql(target, "DROP INDEX journal_history_intent")
    problems = problems_of(cli, target)
    assert problems.keys() == {"lines", "format"}
    assert "journal_history_intent is missing" in problems["format"]


@pytest.mark.slow
def test_doctor_finds_a_parent_that_waits_for_a_missing_child(cli, journal, target):
    tasks = Tasks(journal, "tasks")
    tasks.delegate(tasks.create("root"), "child")
    assert problems_of(cli, target) == {}
    sql(target, "DELETE FROM journal_tasks WHERE id = 'child'")
    assert "child" in problems_of(cli, target)["task links"]


def test_doctor_finds_an_unlogged_table(cli, postgres_url):
    scenes.load_stored(postgres_url, scenes.HEAD)
    sql(postgres_url, "ALTER TABLE journal_steps SET UNLOGGED")
    assert "journal_steps is unlogged" in problems_of(cli, postgres_url)["integrity"]


@pytest.mark.slow
def test_doctor_warns_of_a_wal_that_a_forgotten_reader_lets_grow():
    def wal():
        return next(c.level for c in admin.doctor(journal).checks if c.name == "WAL size")

    with Journal("journal.db") as journal, contextlib.closing(sqlite3.connect("journal.db")) as db:
        job = scenes.operations(journal).job
        assert wal() == "ok"
        db.executescript("BEGIN; SELECT * FROM journal_intents")
        for _ in range(5):
            job.submit("x" * 15_000_000)
        assert wal() == "warning"


@pytest.mark.slow
def test_a_damaged_file_is_a_problem_and_gives_no_backup(cli, tmp_path):
    scenes.load_stored("journal.db", scenes.HEAD)
    place = "SELECT rootpage FROM sqlite_master WHERE name = 'journal_intents_key'"
    [(page,)], [(size,)] = sql("journal.db", place), sql("journal.db", "PRAGMA page_size")
    with open("journal.db", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert problems_of(cli, "journal.db").keys() & {"integrity", "reading"}
    assert cli("backup", "journal.db", "copy.db").code == 2
    assert not list(tmp_path.glob("copy*"))


@pytest.mark.slow
def test_a_backup_holds_every_row_and_recovers(cli, target, ids, restored):
    with Journal(target) as journal:
        journal.operation("odd")(lambda *_: None).submit("\\.\nCOPY x\té", key="\\.\nCOPY \r")
        journal.cancel(last := scenes.operations(journal).job.submit("ok").id)
    sql(target, f"DELETE FROM journal_intents WHERE id = {last}")
    assert cli("backup", target, "copy").code == 0
    assert Path("copy").stat().st_mode & 0o777 == 0o600
    copy = restored("copy")
    assert scenes.contents(copy) == scenes.contents(target)
    assert cli("db", "check", copy).code == 0
    with Journal(copy) as journal:
        assert scenes.operations(journal, fixed=True).job.submit("ok").id > last
        assert {"pending", "running"} <= {entry.key for entry in journal.recover().settled}


def test_a_backup_never_replaces_a_file(cli, target, ids):
    Path("taken").write_text("mine")
    for name in "taken", "journal.db-journal", "no/such/place":
        assert cli("backup", target, name).code == 2
    assert Path("taken").read_text() == "mine"


@pytest.mark.slow
def test_a_copy_without_the_wal_omits_commits_and_a_backup_does_not():
    scenes.load_stored("journal.db", scenes.HEAD)
    scenes.killed_in(lambda: scenes.operations(Journal("journal.db")).job.run("die", key="new"))
    shutil.copy("journal.db", "plain.db")
    admin.backup(Journal("journal.db"), "backup.db")
    assert "new" not in scenes.states("plain.db")
    assert "new" in scenes.states("backup.db")


def test_prune_takes_settled_rows_with_all_that_hangs_on_them(cli, target, ids):
    with Journal(target, "other") as other:
        scenes.operations(other).job.run("ok", key="foreign")
    assert cli("prune", target, "--older-than=1d", "--json").json["intents"] == 0
    assert cli("prune", target, "--older-than=0s", "--json").json["intents"] == 4
    assert scenes.states(target).keys() == {"uncertain", "blocked", "pending", "running", "foreign"}
    left = {each for (each,) in sql(target, "SELECT id FROM journal_intents")}
    for table in "journal_steps", "journal_history":
        owning = {each for (each,) in sql(target, f"SELECT intent_id FROM {table}")}
        assert {ids["uncertain"]} <= owning <= left


def test_prune_clears_ended_owners_and_old_receipts(journal, target):
    for _ in range(3):
        with Journal(target) as other:
            scenes.operations(other).job.run("ok")
    old = "'2020-01-01 00:00:00.000'"
    sql(target, f"UPDATE journal_owners SET ended_at = {old} WHERE id < 3")
    sql(target, f"INSERT INTO journal_receipts VALUES ('gone', 1, {old})")
    pruned = admin.prune(journal, 3600)
    assert (pruned.owners, pruned.receipts, count(target, "journal_owners")) == (2, 1, 2)


def test_prune_keeps_what_an_open_operation_would_otherwise_run_again(journal):
    ran = []
    leaf = journal.operation("leaf")(lambda intent, _: ran.append("leaf"))
    middle = journal.operation("middle")(lambda intent, _: leaf.run(None))

    @journal.operation("outer")
    def outer(intent, _):
        middle.run(None)
        if "pruned" not in ran:
            raise Defer(86_400)

    record = outer.submit(None)
    journal.recover()
    pruned = admin.prune(journal, 0)
    assert (pruned.intents, pruned.kept) == (0, 2)
    ran.append("pruned")
    admin.retry(journal, record.id, reason="now")
    journal.recover()
    assert ran == ["leaf", "pruned"]
    assert admin.prune(journal, 0).intents == 3


def test_prune_keeps_the_evidence_that_refuses_a_retry(journal):
    job = scenes.operations(journal).job

    @journal.operation("outer")
    def outer(intent, _):
        scenes.attempt(job, "fail", subject="s")
        raise Defer(86_400)

    outer.submit(None)
    journal.recover()
    job.run("ok", subject="s")
    assert admin.prune(journal, 0).intents == 0
    with pytest.raises(admin.Refused, match="could overwrite"):
        admin.retry(journal, 2, reason="x")


def test_prune_keeps_tombstones_and_undelivered_messages(journal, target):
    tasks = Tasks(journal, "tasks")
    tasks.create("gone")
    tasks.delete("gone")
    journal.messages.send("inbox", 1, slot="s")
    journal.messages.send("inbox", 2, slot="s")
    assert admin.prune(journal, 0).intents >= 3
    assert count(target, "journal_messages") == count(target, "journal_intents") == 1
    with pytest.raises(JournalError):
        tasks.create("gone")


@pytest.mark.slow
@pytest.mark.usefixtures("with_tables")
def test_after_a_kill_during_pruning_a_key_inherits_no_old_steps(request, target):
    server = request.getfixturevalue("postgres_server") if scenes.is_postgres(target) else None
    keys, seen = ["first", "last"], set()

    def open_in(directory):
        return Journal((directory / "target").read_text())

    def stamp(journal, value):
        return journal.operation("stamp")(lambda intent, _: intent.step("stamp", str, value))

    def setup(directory):
        where, skip_ids = f"{directory}/journal.db", f"UPDATE sqlite_sequence SET seq = {2 * BATCH}"
        if server is not None:
            sql(server.url(), f"CREATE DATABASE prune_{os.getpid()}")
            where = server.url(f"prune_{os.getpid()}")
            skip_ids = f"SELECT setval('journal_intents_id_seq', {2 * BATCH})"
        (directory / "target").write_text(where)
        with open_in(directory) as journal:
            old = stamp(journal, "old")
            old.run(None, key="first")
            sql(where, skip_ids)  # Puts the two in different batches.
            old.run(None, key="last")

    def scenario(directory):
        with open_in(directory) as journal:
            admin.prune(journal, 0)

    def recover(directory):
        with open_in(directory) as journal:
            journal.recover()

    def check(directory):
        with open_in(directory) as journal:
            new = stamp(journal, "new")
            expected = tuple("old" if journal.get("stamp", key) else "new" for key in keys)
            assert tuple(new.run(None, key=key) for key in keys) == expected
        seen.add(expected)

    crash_test(scenario, recover, check, setup=setup, where=lambda cut: "pruned batch" in cut)
    assert seen == {("old", "old"), ("new", "old"), ("new", "new")}


@pytest.mark.slow
def test_prune_and_backup_run_beside_a_busy_writer(target, journal, restored, tmp_path):
    def write():
        with Journal(target) as own:
            job = own.operation("job", retry=RetryPolicy(attempts=1))(lambda intent, n: n)
            while not (tmp_path / "stop").exists():
                assert job.run(7) == 7

    journal.operation("old")(lambda intent, n: n).run_many(range(2 * BATCH + 1))
    ended = scenes.start_child(write)
    try:
        eventually(lambda: admin.list_intents(journal, kind="job"))
        admin.backup(journal, "copy")
        assert admin.prune(journal, 0).intents > 2 * BATCH
    finally:
        (tmp_path / "stop").touch()
        assert ended() == 0
    assert count(restored("copy"), "journal_intents") > 2 * BATCH + 1
    assert admin.list_intents(journal, kind="old") == []
