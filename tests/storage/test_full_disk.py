"""A full disk gives an error that is true, and recovery finishes what was recorded."""

import subprocess
import sys

import pytest
from support import run_python, sql

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("mode", "at_least"), [("stays full", 30), ("full once", 30), ("set-up", 10)]
)
def test_a_disk_that_fills_at_each_write_in_turn_loses_nothing(tmp_path, shimmed, mode, at_least):
    command = [sys.executable, "-m", "storage.filling_disk", tmp_path, mode]
    child = subprocess.run(command, env=shimmed, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-4000:]
    assert int(child.stdout) >= at_least


def test_a_disk_that_fills_in_mid_transaction_commits_no_part_of_it(path, shimmed):
    """A transaction that outgrows the cache writes early, and SQLite then rolls it back itself."""
    source = """
        import errno, sys
        from journal import Journal, StorageError
        from storage.shim import Fault, intercepting

        with Journal(sys.argv[1]) as journal:
            note = journal.operation("note")(lambda intent, text: print(text[:6]))
            note.run("before")
            try:
                with intercepting(Fault("write", errno.ENOSPC, first=20)):
                    note.run_many(["x" * 1_000_000] * 8)
            except StorageError as error:
                print(error)
            note.run("after")
    """
    before, refusal, after = run_python(source, path, env=shimmed).stdout.splitlines()
    assert (before, after) == ("before", "after")
    assert "disk is full" in refusal and "Not recorded" in refusal
    assert sql(path, "SELECT payload FROM journal_intents") == [('"before"',), ('"after"',)]
