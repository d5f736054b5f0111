"""Once the journal's path no longer leads to the files that are open, no call reports success."""

import os
import shutil
import time

import pytest
import sqlalchemy as sa
from support import run_python, running_python, sql

from journal import Journal, StorageError, Unsettled


def replace_by_a_copy(name):
    """In another process, since closing the file here would drop SQLite's locks on it."""
    run_python("import shutil, sys; shutil.copy(*sys.argv[1:])", name, f"{name}.copy", check=True)
    os.replace(f"{name}.copy", name)


def rename(name):
    os.rename(name, f"{name}.moved")


def note_in(journal, ran):
    return journal.operation("note")(lambda intent, value: ran.append(value))


def let_the_directory_age(note):
    """A directory that has just changed is checked in another way than one that has not."""
    note.run("before")
    time.sleep(0.06)
    note.run("before")


def assert_refuses_everything(journal, note, ran):
    ran.clear()
    for _ in range(3):
        with pytest.raises(Unsettled, match="deleted or moved"):
            note.run("after")
    with pytest.raises(StorageError, match="deleted or moved"):
        journal.get("note", "any")
    assert ran == []


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
@pytest.mark.parametrize("accident", [os.unlink, rename, replace_by_a_copy])
def test_the_next_call_raises(path, suffix, accident):
    with Journal(path) as journal:
        let_the_directory_age(note := note_in(journal, ran := []))
        accident(f"{path}{suffix}")
        assert_refuses_everything(journal, note, ran)


def test_the_next_call_raises_in_a_directory_that_keeps_changing(path):
    with Journal(path) as journal:
        note = note_in(journal, ran := [])
        path.with_name("other").touch()
        note.run("before")
        path.unlink()
        assert_refuses_everything(journal, note, ran)


@pytest.mark.parametrize("accident", [rename, shutil.rmtree])
@pytest.mark.parametrize("directory", ["a", "a/b"])
def test_the_next_call_raises_when_a_directory_goes(tmp_path, directory, accident):
    with Journal(tmp_path / "a/b/journal.db") as journal:
        let_the_directory_age(note := note_in(journal, ran := []))
        accident(tmp_path / directory)
        assert_refuses_everything(journal, note, ran)


@pytest.mark.parametrize("deleted", ["link/journal.db", "real/journal.db", "real/journal.db-shm"])
def test_the_next_call_raises_through_a_link(tmp_path, deleted):
    (tmp_path / "link").mkdir()
    (link := tmp_path / "link/journal.db").symlink_to(tmp_path / "real/journal.db")
    with Journal(link) as journal:
        let_the_directory_age(note := note_in(journal, ran := []))
        (tmp_path / deleted).unlink()
        assert_refuses_everything(journal, note, ran)


def test_a_file_that_goes_during_the_effect_makes_the_call_raise(path):
    with Journal(path) as journal, pytest.raises(Unsettled, match="deleted or moved"):
        journal.operation("tidy")(lambda intent, _: path.unlink()).run(None)


def test_a_callers_transaction_is_refused_too(path):
    engine = sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool)
    with Journal(path) as journal, engine.connect() as connection:
        note = note_in(journal, [])
        note.submit("before", connection=connection)
        connection.commit()
        os.unlink(f"{path}-shm")
        with pytest.raises(StorageError, match="deleted or moved"):
            note.submit("after", connection=connection)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_putting_the_file_back_repairs_it(path, suffix):
    with Journal(path) as journal:
        let_the_directory_age(note := note_in(journal, ran := []))
        rename(f"{path}{suffix}")
        assert_refuses_everything(journal, note, ran)
        os.rename(f"{path}{suffix}.moved", f"{path}{suffix}")
        note.run("mended")
    assert sql(path, "SELECT state FROM journal_intents") == [("done",)] * 3


def test_closing_saves_the_commits_of_a_deleted_wal(path):
    with Journal(path) as journal:
        note_in(journal, []).run("before")
        os.unlink(f"{path}-wal")
        os.unlink(f"{path}-shm")
    assert sql(path, "SELECT state FROM journal_intents") == [("done",)]


WRITER = """
    import os, sys
    from journal import Journal, JournalError

    journal = Journal(sys.argv[1])
    note = journal.operation("note")(lambda intent, _: None)
    for line in map(str.strip, sys.stdin):
        if line == "close":
            journal.close()
        elif line == "exit":
            break
        elif line == "die":
            os._exit(0)
        else:
            try:
                note.run(None, key=line)
                print("returned", flush=True)
            except JournalError:
                print("raised", flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first_ends", "second_ends"), [("close", "close"), ("exit", "die"), ("die", "exit")]
)
def test_no_returned_call_is_lost_when_another_process_makes_a_new_index(
    path, first_ends, second_ends
):
    returned = []

    def call(process, key):
        print(key, file=process.stdin, flush=True)
        if process.stdout.readline() == "returned\n":
            returned.append(key)

    with running_python(WRITER, path) as first, running_python(WRITER, path) as second:
        for n in range(10):
            call(first, f"early {n}")
        os.unlink(f"{path}-shm")
        for n in range(10):
            call(second, f"second {n}")
            call(first, f"late {n}")
        for process, ending in (second, second_ends), (first, first_ends):
            process.communicate(f"{ending}\n", timeout=60)
    assert returned == [f"{who} {n}" for who in ("early", "second") for n in range(10)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    done = sql(path, "SELECT key FROM journal_intents WHERE state = 'done' ORDER BY id")
    assert [key for (key,) in done] == returned


def test_a_second_journal_in_the_process_does_not_trust_the_new_index(path):
    with Journal(path) as journal:
        note_in(journal, []).run("before")
        os.unlink(f"{path}-shm")
        assert run_python(WRITER, path, input="other\n").stdout == "returned\n"
        with pytest.raises(StorageError, match="deleted or moved"):
            Journal(path, "second").recover()
    with Journal(path) as reopened:
        note_in(reopened, []).run("after")
    assert sql(path, "SELECT state FROM journal_intents") == [("done",)] * 3
