"""Run as a child under the shim: fill the disk at each write in turn, and check what is left."""

import errno
import itertools
import shutil
import sys
from pathlib import Path
from unittest import mock

import ready_made
from storage.shim import Fault, intercepting, size_of_write
from support import EVERY_CUT, sql

from journal import Journal, JournalError, RetryPolicy, Unsettled
from journal.store.format import revisions

FRAME_HEADER_BYTES = 24


class Program:
    def __init__(self, directory):
        self.path = directory / "journal.db"
        self.pair = [directory / "a", directory / "b"]
        self.effects = []

    def open(self):
        self.journal = Journal(self.path)

        @self.journal.operation("ship", retry=RetryPolicy(attempts=5, delay=0))
        def ship(intent, key):
            intent.step("pack", self.effects.append, key)

        self.calls = {
            "run": lambda: ship.run("run", key="run"),
            "submit": lambda: ship.submit("submit", key="submit", subject="account"),
            "write": lambda: self.journal.files.write(dict.fromkeys(self.pair, "new"), key="write"),
        }


def error_of(call):
    try:
        call()
    except JournalError as error:
        return error


def check(directory, fault):
    program = Program(directory)
    program.open()
    with intercepting(fault):
        errors = {key: error_of(call) for key, call in program.calls.items()}
        program.journal.close()
    before_recovery = dict(states(program)) if program.path.exists() else {}
    program.open()
    with program.journal as journal:
        journal.recover()
        written = set(journal.files.read(program.pair).values())
    after_recovery = dict(states(program))

    assert sql(program.path, "PRAGMA integrity_check") == [("ok",)]
    assert written == {b"new" if after_recovery.get("write") == "done" else None}
    for key, error in errors.items():
        if error is None:
            assert before_recovery[key] == ("pending" if key == "submit" else "done")
            assert after_recovery[key] == "done"
            continue
        assert "full" in str(error) or "No space" in str(error), error
        if not isinstance(error, Unsettled):
            assert after_recovery.get(key) in (None, "rejected"), error
    for key in "run", "submit":
        assert (key in program.effects) == (key in after_recovery)
        assert after_recovery.get(key) in (None, "done")
    return any(errors.values())


def states(program):
    if not sql(program.path, "SELECT 1 FROM sqlite_master WHERE name = 'journal_intents'"):
        return []
    return sql(program.path, "SELECT key, state FROM journal_intents")


def distinct_writes(directory):
    """The numbers of the writes to fail. JOURNAL_EVERY_CUT=1 fails them all.

    SQLite writes a commit as a run of frame headers and pages, and a failure anywhere inside that
    run leaves the same incomplete commit. So this takes the first and the last frame of each run.
    """
    [(page_bytes,)], calls = sql(directory / "journal.db", "PRAGMA page_size"), []
    check(directory, lambda call: calls.append(size_of_write() if call == "write" else None))
    numbers, chosen = itertools.count(1), []
    for are_frames, run in itertools.groupby(calls, {FRAME_HEADER_BYTES, page_bytes}.__contains__):
        writes = [next(numbers) for size in run if size is not None]
        chosen += writes[:2] + writes[2:][-2:] if are_frames and not EVERY_CUT else writes
    return chosen


def sweep(root, lasting):
    with Journal(root / "template" / "journal.db"):
        pass
    refusals = 0
    for nth in distinct_writes(shutil.copytree(root / "template", root / "rehearsal")):
        fault = Fault("write", errno.ENOSPC, nth, lasting)
        print(f"full at write {nth}", file=sys.stderr)
        refusals += check(shutil.copytree(root / "template", root / str(nth)), fault)
    return refusals


def sweep_set_up(root):
    """Setting up writes two blocks for each page of the schema, which all fail alike."""
    for refusals, nth in enumerate(itertools.chain(range(1, 16), itertools.count(16, 23))):
        fault = Fault("write", errno.ENOSPC, nth, lasting=True)
        program = Program(root / str(nth))
        program.open()
        with intercepting(fault):
            error = error_of(program.journal.__enter__)
        if error is None:
            return refusals
        assert "full" in str(error) or "No space" in str(error), error
        with mock.patch.object(revisions, "run", ready_made.run):  # Only the failure needs Alembic.
            program.calls["run"]()
        program.journal.close()
        assert states(program) == [("run", "done")]


if __name__ == "__main__":
    root, mode = Path(sys.argv[1]), sys.argv[2]
    print(sweep_set_up(root) if mode == "set-up" else sweep(root, lasting=mode == "stays full"))
