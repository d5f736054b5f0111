"""Store the journals that `test_released_journal.py` opens.

Run it with a release installed, never with later code: the dumps stand for the journals that users
have. Commit 54255c4 writes format 0005, and commit 3845dec format 0009.
`python tests/replay/stored/make.py`
"""

import contextlib
import datetime
import os
import re
import signal
import sqlite3
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from postgres_server import PostgresServer, find_binaries  # noqa: E402
from replay.stored import stories  # noqa: E402
from support import in_child, sql  # noqa: E402

from journal import Journal, admin  # noqa: E402


class Release:
    is_upgraded = False

    def __init__(self, kills_at_waits):
        self.kills_at_waits = kills_at_waits

    def do(self, name):
        return f"old {name}"

    def fail(self, name):
        raise ConnectionError(f"old {name}")

    def stop(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def stop_soon(self):
        """Once the wait that is unwinding has been recorded."""
        if self.kills_at_waits:
            threading.Timer(1, self.stop).start()

    def end(self, intent, result):
        raise AssertionError("every story is to be left open")


def later_stories():
    from replay.stored import stories_0009  # It imports names that the first release lacks.

    return stories_0009


def register(journal, is_later):
    world = Release(kills_at_waits=not is_later)
    operations = stories.register(journal, world)
    return operations | later_stories().register(journal, world) if is_later else operations


def fill(target):
    """Returns the format."""
    with Journal(target) as journal:
        journal.recover()
        [(written,)] = sql(target, "SELECT * FROM journal_version")
        assert written in ("0005", "0009"), "this is not a release"
        is_later = written == "0009"
        operations, parked = register(journal, is_later), stories.PARKED
        if is_later:
            later_stories().prepare(journal)
            parked += (
                *later_stories().PARKED,
                "waiting child",
            )  # Since 0009, its parent parks too.
        journal.messages.send("answers", "first answer")
        journal.messages.send("votes", "first vote")
        for name in parked:
            operations.pop(name).submit(None, key="open")
        journal.recover()
        journal.messages.send("late", "too late")

    for name in operations:

        def run(name=name):
            register(Journal(target), is_later)[name].run(None, key="open")

        assert in_child(run) == -signal.SIGKILL, name
    sql(
        target,
        "UPDATE journal_owners SET machine = 'host', pid = 100, boot = 'boot',"
        " namespace = 'namespace', start_ticks = '1', token = 'owner' || id",
    )
    over = "name LIKE '%night' OR name = 'receive silence#1 timeout'"
    sql(target, f"UPDATE journal_steps SET result = '1577836800.0' WHERE {over}")
    sql(target, "DELETE FROM journal_receipts")
    return written


def dump(target, scratch):
    if target.startswith("postgresql"):
        text = admin.backup(Journal(target), scratch / "dump.sql").read_text()
    else:
        with contextlib.closing(sqlite3.connect(target)) as connection:
            text = "\n".join(connection.iterdump()) + "\n"
    # Long ago on any machine's clock. Waits with no timeout stay a century ahead.
    today = datetime.datetime.now(datetime.UTC).date()
    for day in today, today + datetime.timedelta(days=1):
        text = text.replace(f"{day} ", "2020-01-01 ")
    return re.sub(r'(?<=File ")[^"]*/(?=tests/|journal/)', "", text)  # In tracebacks.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, PostgresServer(find_binaries()) as server:
        for dialect, target in ("sqlite", f"{name}/j.db"), ("postgresql", server.new_database()):
            written = fill(target)
            (HERE / f"{written}.{dialect}.sql").write_text(dump(target, Path(name)))
