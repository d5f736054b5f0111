"""SQLite's locks belong to the process: a stray close or a fork must not cost it a commit."""

import os

import pytest
from support import run_python, sql

from journal import InvalidInput, Journal

SUFFIXES = ["", "-wal", "-shm"]


def visit_from_another_process(path):
    """A visitor that believes itself the last connection removes the WAL as it leaves."""
    source = """
        import sqlite3, sys
        connection = sqlite3.connect(sys.argv[1])
        print(connection.execute("SELECT count(*) FROM journal_intents").fetchone()[0])
        connection.close()
    """
    return int(run_python(source, path).stdout)


def assert_refused(journal, own, other):
    for call in (
        lambda: journal.files.read([own]),
        lambda: journal.files.write({own: "x"}),
        lambda: journal.files.write({own: None}),
        lambda: journal.files.write({other: "x"}, expect={own: "x"}),
    ):
        with pytest.raises(InvalidInput, match="journal"):
            call()


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["name", "symlink", "hard link"])
def test_files_refuses_the_databases_own_paths(path, link):
    with Journal(path) as journal:
        note = journal.operation("note")(lambda intent, _: None)
        note.run(1)
        for suffix in SUFFIXES:
            own = f"{path}{suffix}"
            if link:
                link(own, own := path.with_name(f"alias{suffix}"))
            assert_refused(journal, own, path.with_name("other"))
        assert visit_from_another_process(path) == 1
        note.run(2)
        assert visit_from_another_process(path) == 2


def test_files_refuses_the_owners_locks_and_allows_a_similar_name(path):
    with Journal(path) as journal:
        journal.files.write({f"{path}-notes": "fine"})
        [lock] = path.with_name("journal.db-owners").iterdir()
        assert_refused(journal, lock, path.with_name("other"))
    assert path.with_name("journal.db-notes").read_text() == "fine"


def test_a_second_journal_on_the_same_file_leaves_the_first_its_locks(path):
    with Journal(path) as journal:
        note = journal.operation("note")(lambda intent, _: None)
        note.run(1)
        with Journal(path, "other") as second:
            second.recover()
        assert visit_from_another_process(path) == 1
        note.run(2)
        assert visit_from_another_process(path) == 2


@pytest.mark.slow
def test_a_forked_childs_commits_outlive_its_parents_close(path):
    source = """
        import os, sys
        from journal import Journal

        journal = Journal(sys.argv[1])
        note = journal.operation("note")(lambda intent, _: None)
        note.run(None, key="parent")
        journal.get("note", "parent")
        child_wrote, parent_closed = os.pipe(), os.pipe()
        if os.fork() == 0:
            try:
                note.run(None, key="child, before")
            finally:
                os.write(child_wrote[1], b".")
            os.read(parent_closed[0], 1)
            note.run(None, key="child, after")
            os._exit(0)
        os.read(child_wrote[0], 1)
        journal.close()
        os.write(parent_closed[1], b".")
        sys.exit(os.wait()[1])
    """
    parent = run_python(source, path)
    assert parent.returncode == 0, parent.stderr
    assert sql(path, "SELECT key FROM journal_intents WHERE state = 'done' ORDER BY id") == [
        ("parent",),
        ("child, before",),
        ("child, after",),
    ]


@pytest.mark.slow
def test_forking_while_other_threads_write_loses_and_repeats_nothing(path):
    source = """
        import os, sys, threading
        from journal import Journal

        journal = Journal(sys.argv[1])
        note = journal.operation("note")(lambda intent, _: None)
        note.run("first")
        stop, counted = threading.Event(), []

        def keep_writing():
            while not stop.is_set():
                counted.append(note.run("thread"))

        threads = [threading.Thread(target=keep_writing, daemon=True) for _ in range(4)]
        for thread in threads:
            thread.start()
        for _ in range(10):
            if os.fork() == 0:
                note.run("child")
                os._exit(0)
            assert os.wait()[1] == 0
        stop.set()
        for thread in threads:
            thread.join()
        print(len(counted))
    """
    parent = run_python(source, path)
    assert parent.returncode == 0, parent.stderr
    done = sql(
        path, "SELECT payload, count(*) FROM journal_intents WHERE state = 'done' GROUP BY 1"
    )
    assert dict(done) == {'"first"': 1, '"child"': 10, '"thread"': int(parent.stdout)}
