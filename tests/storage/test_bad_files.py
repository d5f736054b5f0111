"""What cannot serve as a journal gets a clear error and stays as it was. Odd names just work."""

import contextlib
import os
import sqlite3
import stat
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from support import run_python, sql

from journal import InvalidInput, Journal, SchemaError, StorageError


def run_once(target, key="k"):
    with Journal(target) as journal:
        return journal.operation("echo")(lambda intent, value: value).run(key, key=key)


def contents(directory):
    return {each.name: each.read_bytes() for each in directory.iterdir() if each.is_file()}


@pytest.mark.parametrize(
    "content",
    [b"7", b"name,total\n", b"\xff" * 8192, b"SQLite format 3\0" + b"\7" * 5000],
    ids=["one byte", "short text", "binary", "only the magic"],
)
def test_a_file_that_is_not_a_database_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(StorageError, match="not a SQLite database") as refusal:
        run_once(path)
    assert str(path) in str(refusal.value)
    assert contents(path.parent) == {path.name: content}


def test_a_truncated_journal_is_reported_as_damaged(path):
    run_once(path)
    os.truncate(path, 10_000)
    with pytest.raises(StorageError, match="damaged"):
        run_once(path)
    assert path.stat().st_size == 10_000


def test_a_directory_or_a_path_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for target in tmp_path, tmp_path / "file" / "journal.db":
        with pytest.raises(StorageError, match=tmp_path.name):
            run_once(target)
    with pytest.raises(StorageError if os.name == "posix" else InvalidInput, match=tmp_path.name):
        run_once(tmp_path / ("x" * 300))


def test_a_file_in_place_of_the_lock_directory_is_a_storage_error(path):
    path.with_name("journal.db-owners").touch()
    with pytest.raises(StorageError, match="db-owners"):
        run_once(path)


@pytest.mark.parametrize("target", ["", ":memory:", "sqlite://", "sqlite:///:memory:", "a\0b"])
def test_a_target_that_cannot_outlive_a_crash_is_refused(target):
    with pytest.raises(InvalidInput, match="must be a file"):
        Journal(target)


def test_a_newer_journal_is_refused_untouched(path):
    run_once(path)
    sql(path, "UPDATE journal_version SET version_num = '9999'")
    sql(path, "PRAGMA journal_mode=DELETE")
    before = contents(path.parent)
    with pytest.raises(SchemaError, match="newer release"):
        run_once(path)
    assert contents(path.parent) == before


@pytest.mark.slow
@pytest.mark.parametrize("read_only", ["file", "directory", "file directory"])
def test_a_read_only_journal_is_refused_and_works_once_the_advice_is_taken(read_only):
    source = """
        import os, sys
        from pathlib import Path
        from journal import Journal, StorageError

        def run_once(path, key):
            journal = Journal(path)
            try:
                journal.operation("echo")(lambda intent, _: print("ran", key)).run(None, key=key)
            finally:
                journal.close()

        directory, read_only = Path(sys.argv[1]), sys.argv[2]
        path = directory / "journal.db"
        run_once(path, "first")  # Also loads every module, which the next user may not read.
        if os.getuid() == 0:  # Modes do not bind root.
            for each in directory, *directory.rglob("*"):
                os.chown(each, 65534, 65534)
            os.setgid(65534)
            os.setuid(65534)
        path.chmod(0o400 if "file" in read_only else 0o600)
        directory.chmod(0o500 if "directory" in read_only else 0o700)
        try:
            run_once(path, "refused")
        except StorageError as error:
            print(error)
        path.chmod(0o600)
        directory.chmod(0o700)
        run_once(path, "last")
    """
    with tempfile.TemporaryDirectory() as directory:
        child = run_python(source, directory, read_only)
    assert child.returncode == 0, child.stderr
    first, refusal, last = child.stdout.splitlines()
    assert (first, last) == ("ran first", "ran last")
    assert "read-only" in refusal


def test_a_lock_held_too_long_is_named_and_nothing_runs(path):
    with (
        Journal(path, busy_timeout=0.1) as journal,
        contextlib.closing(sqlite3.connect(path)) as other,
    ):
        ran = []
        note = journal.operation("note")(lambda intent, value: ran.append(value))
        note.run("before", key="before")
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match=r"held the write lock too long.*Not recorded"):
            note.run("during", key="during")
        assert journal.get("note", "before").state == "done"
        other.rollback()
        note.run("after")
        assert ran == ["before", "after"]
        assert journal.get("note", "during") is None


@pytest.mark.parametrize(
    "name",
    [
        "two words",
        "100%41",
        "what?mode=ro",
        "#1",
        "журнал é",
        'it\'s "so"',
        "a\nb",
        "file:x",
        "[*]",
    ],
)
def test_odd_characters_in_a_path_just_work(tmp_path, name):
    path = tmp_path / name / name
    assert run_once(path) == "k"
    assert run_once(sa.URL.create("sqlite", database=str(path)), "by URL") == "by URL"
    assert os.listdir(tmp_path) == [name]
    assert list(contents(path.parent)) == [name]
    assert sql(path, "SELECT count(*) FROM journal_intents") == [(2,)]


def test_a_relative_path_is_fixed_when_the_journal_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    journal = Journal("state/journal.db")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with journal:
        assert (tmp_path / "state/journal.db").exists()


def test_a_new_journal_is_readable_by_its_owner_only(path):
    umask = os.umask(0)
    try:
        with Journal(path) as journal:
            journal.operation("note")(lambda intent, _: None).run("secret")
            modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()}
    finally:
        os.umask(umask)
    del modes["journal.db-owners"]
    assert modes == {"journal.db": 0o600, "journal.db-wal": 0o600, "journal.db-shm": 0o600}


def test_a_sqlite_that_is_too_old_is_named(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 25, 3))
    with pytest.raises(StorageError, match=r"needs 3\.26\.0 or later"):
        run_once(path)
    assert not path.exists()
    assert "needs SQLite 3.26 " in (Path(__file__).parents[2] / "README.md").read_text("utf-8")


def test_a_sqlite_without_json_functions_is_named(path, monkeypatch):
    without = sqlite3.connect(":memory:")
    without.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_FUNCTION))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "connect", lambda *_: without)
    with pytest.raises(StorageError, match="without the JSON functions"):
        run_once(path)
