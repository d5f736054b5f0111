"""Store a journal of this release's format: `python tests/operating/stored/make.py`.

Run it before a release that adds a revision. Never remake the dump of a released format: it stands
for the journals that users have.
"""

import contextlib
import re
import sqlite3
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from operating import scenes
from operating.stored import agency, helpdesk
from postgres_server import PostgresServer, find_binaries
from support import sql

from journal import Journal, admin
from journal.tasks import Tasks


def fill(target, scratch):
    scenes.every_state(target)
    with Journal(target, machine="host") as journal:
        journal.messages.send("inbox", {"hello": "world"}, key="message", slot="greeting")
        tasks = Tasks(journal, scratch / "tasks")
        root = tasks.create("root")
        tasks.complete(tasks.delegate(root, "finished"), "all green")
        tasks.delegate(tasks.get("root"), "working")
        tasks.delete(tasks.create("deleted").id)
    agency.begin(target)
    helpdesk.begin(target)
    sql(target, "UPDATE journal_task_directories SET directory = 'tasks'")
    sql(
        target,
        "UPDATE journal_owners SET machine = 'host', pid = 100, boot = 'boot',"
        " namespace = 'namespace', start_ticks = '1', token = 'owner' || id",
    )
    sql(target, "DELETE FROM journal_receipts")


def dump(target, scratch):
    if scenes.is_postgres(target):
        return admin.backup(Journal(target), scratch / "dump.sql").read_text()
    with contextlib.closing(sqlite3.connect(target)) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def store(dialect, server):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        target = server.new_database() if dialect == "postgresql" else str(scratch / "journal.db")
        fill(target, scratch)
        text = dump(target, scratch)
    # Long ago on any machine's clock, so that every lease is over and every retry is due.
    text = text.replace(f"{datetime.now(UTC):%F} ", "2020-01-01 ")
    return re.sub(r'(?<=File ")[^"]*/(?=tests/|journal/)', "", text)  # In tracebacks.


if __name__ == "__main__":
    with PostgresServer(find_binaries()) as server:
        for dialect in "sqlite", "postgresql":
            if not (path := scenes.STORED / f"{scenes.HEAD}.{dialect}.sql").exists():
                path.write_text(store(dialect, server))
                print("wrote", path.name)
