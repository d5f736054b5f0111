"""Checkpoints lose no commit, and keep the WAL small."""

import contextlib
import sqlite3
import tempfile

import pytest
from support import run_python, running_python, sql

from journal import Journal, admin

MIB = 1024 * 1024

# Stops at the start of each checkpoint, and again between the checkpoint's reading of the WAL's
# header and its use of it. SQLite unmaps the database there, if it was mapped.
CHECKPOINTER = """
    import os, sqlite3, sys
    from journal import Journal
    from storage.shim import intercepting

    path, writer = sys.argv[1:]
    plain_connect = sqlite3.connect

    def connect_mapped(*args, **options):
        connection = plain_connect(*args, **options)
        connection.execute("PRAGMA mmap_size=100000000")
        connection.execute("SELECT count(*) FROM rival").fetchall()
        return connection

    def pause(call):
        if call in ("checkpoint", "unmap"):
            print(call, flush=True)
            input()

    sqlite3.connect = connect_mapped
    if writer == "journal":
        write = Journal(path).operation("note")(lambda intent, text: None).submit
    else:
        connection = sqlite3.connect(path, isolation_level=None)
        write = lambda text: connection.execute("INSERT INTO filler VALUES (?)", [text])
    with intercepting(pause):
        for _ in range(60):
            write("x" * 100_000)
        os._exit(0)
"""


def race_checkpoints(path, writer, environment):
    """Commit at the worst moments. Returns the commits lost, and the pauses that let one in."""
    with Journal(path):
        sql(path, "CREATE TABLE rival (n)")
        sql(path, "CREATE TABLE filler (text)")
    pauses, committed = [], 0
    with (
        contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as rival,
        running_python(CHECKPOINTER, path, writer, env=environment) as child,
    ):
        rival.execute("PRAGMA wal_autocheckpoint=0")
        for pause in map(str.strip, child.stdout):
            if pause == "checkpoint" or (pauses and pauses[-1] == ("checkpoint", True)):
                try:
                    rival.execute("INSERT INTO rival VALUES (1)")
                except sqlite3.OperationalError:
                    pauses.append((pause, False))
                else:
                    committed += 1
                    pauses.append((pause, True))
                    if pause == "checkpoint":
                        rival.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            print(file=child.stdin, flush=True)
        assert child.wait() == 0
    tables = "rival", "filler", "journal_intents"
    kept = sum(sql(path, f"SELECT count(*) FROM {table}")[0][0] for table in tables)
    return committed + 60 - kept, pauses


@pytest.mark.slow
def test_the_race_is_real_for_a_plain_connection(path, shimmed):
    lost, pauses = race_checkpoints(path, "sqlite3", shimmed)
    assert ("unmap", True) in pauses
    if sqlite3.sqlite_version_info < (3, 44, 6):
        assert lost > 0


@pytest.mark.slow
def test_no_commit_can_race_the_journals_checkpoint(path, shimmed):
    lost, pauses = race_checkpoints(path, "journal", shimmed)
    assert set(pauses) == {("checkpoint", False)}
    assert lost == 0


def wal_size(path):
    return path.with_name(f"{path.name}-wal").stat().st_size


@pytest.mark.slow
def test_the_wal_stays_bounded(path):
    with Journal(path) as journal:
        note = journal.operation("note")(lambda intent, text: None)
        sizes = [note.run("x" * 50_000) or wal_size(path) for _ in range(400)]
    assert max(sizes) < 6 * MIB


@pytest.mark.slow
def test_the_wal_shrinks_once_a_long_reader_has_gone(path):
    with Journal(path) as journal, contextlib.closing(sqlite3.connect(path)) as reader:
        note = journal.operation("note")(lambda intent, text: None)
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM journal_intents").fetchall()
        for _ in range(120):
            note.submit("x" * 100_000)
        assert wal_size(path) > 12_000_000
        reader.rollback()
        for _ in range(100):
            note.submit("")
        assert wal_size(path) <= 4 * MIB


@pytest.mark.slow
def test_the_wal_stays_bounded_under_large_payloads(path):
    with Journal(path) as journal:
        note = journal.operation("note")(lambda intent, text: None)
        sizes = [note.submit("x" * 4 * MIB) and wal_size(path) for _ in range(12)]
    assert max(sizes) < 13 * MIB


def test_a_backup_holds_the_commits_that_a_plain_copy_misses(path):
    with Journal(path):
        pass
    with Journal(path) as journal:
        journal.operation("note")(lambda intent, _: None).run(None)
        admin.backup(journal, backup := path.with_name("backup.db"))
        copy = "import shutil, sys; shutil.copy(*sys.argv[1:])"
        run_python(copy, path, plain := path.with_name("plain.db"))
    count = "SELECT count(*) FROM journal_intents"
    assert (sql(backup, count), sql(plain, count)) == ([(1,)], [(0,)])


@pytest.mark.slow
def test_reading_through_a_link_in_a_read_only_directory_misses_no_commit():
    source = """
        import os, sys
        from pathlib import Path
        from journal import Journal, admin

        directory = Path(sys.argv[1])
        path, link = directory / "journal.db", directory / "links" / "journal.db"
        with Journal(path):
            pass
        journal = Journal(path)
        journal.operation("note")(lambda intent, _: None).run(None)
        admin.status(journal)  # Loads every module, which the next user may not read.
        link.parent.mkdir()
        link.symlink_to(path)
        link.parent.chmod(0o555)
        if os.getuid() == 0:  # Modes do not bind root.
            for each in directory, *directory.glob("journal.db*"):
                os.chown(each, 65534, 65534)
            os.setuid(65534)
        print(admin.status(Journal(link)).counts["done"])
    """
    with tempfile.TemporaryDirectory() as directory:
        child = run_python(source, directory)
    assert child.stdout == "1\n", child.stderr


def test_a_callers_connection_makes_no_checkpoints_of_its_own(tmp_path):
    path = tmp_path / "journal.db"
    with Journal(path) as journal, contextlib.closing(sqlite3.connect(path)) as connection:
        with connection:
            journal.submit("ship", "kettle", connection=connection)
        assert connection.execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]
