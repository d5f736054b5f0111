"""New SQLite journals without Alembic, which would take nine tenths of a typical test's time.

The real revisions run once, and what they made is made again. All else about opening a journal
is as in production, and so is every upgrade, PostgreSQL, and a program that a test starts.
"""

import functools
import tempfile
from pathlib import Path
from unittest import mock

import sqlalchemy as sa

from journal import Journal
from journal.store.format import revisions
from journal.store.format.revisions import run as run_revisions
from journal.store.schema.core import REVISIONS, VERSION_TABLE


def run(connection, target):
    is_new = not sa.inspect(connection).has_table(VERSION_TABLE)
    if connection.dialect.name != "sqlite" or target != REVISIONS[-1] or not is_new:
        return run_revisions(connection, target)
    for statement in statements():
        connection.exec_driver_sql(statement)


def copy_to(path):
    """Put a new journal at `path`, unless something is there. Quicker still than `run`."""
    if not path.exists():
        path.touch(0o600)
        path.write_bytes(file())
    return path


@functools.cache
def file():
    with tempfile.TemporaryDirectory() as name, mock.patch.object(revisions, "run", run):
        with Journal(path := Path(name, "journal.db")):
            pass
        return path.read_bytes()


@functools.cache
def statements():
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as connection:
        run_revisions(connection, REVISIONS[-1])
        raw = connection.connection.driver_connection
        # In the order of their making, which decides between indexes that are equally good.
        made = raw.execute(
            "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
        )
        return [sql for (sql,) in made] + [
            line for line in raw.iterdump() if line.startswith("INSERT")
        ]
