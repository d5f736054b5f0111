"""Journals in known conditions, made by really running and killing operations."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import sqlalchemy as sa
from support import connect, python_command, sql

from journal import Journal, JournalError, Rejected, RetryPolicy, admin
from journal.model import crash_points
from journal.store.schema.core import REVISIONS

SIGKILL = 9  # On Windows `os.kill` ends a process outright, with the number as its exit code.
HEAD = REVISIONS[-1]
STORED = Path(__file__).parent / "stored"
STORED_FORMATS = [each for each in REVISIONS if (STORED / f"{each}.sqlite.sql").exists()]


def is_postgres(target):
    return str(target).startswith("postgresql://")


def application(target):
    """An application's own SQLAlchemy engine on the journal's database."""
    if is_postgres(target):
        return sa.create_engine(target.replace("postgresql:", "postgresql+psycopg:"))
    return sa.create_engine(f"sqlite:///{target}?timeout=60")


def die(*_):
    os.kill(os.getpid(), SIGKILL)


def die_at(is_the_point):
    crash_points.watcher = lambda label: is_the_point(label) and die()


def start_child(work):
    """Run `work` in a fork. The function that is returned waits for its exit code."""
    pid = os.fork()
    if pid == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed_in(work):
    if os.name == "posix":
        assert start_child(work)() == -SIGKILL
        return
    source = "import pickle, sys; sys.path[:] = sys.argv[1:]; pickle.load(sys.stdin.buffer)()"
    command = python_command(source, *sys.path)
    assert subprocess.run(command, input=cloudpickle.dumps(work), timeout=120).returncode == SIGKILL


def operations(journal, *, fixed=False):
    """`job` and `charge` do what their payload says. Once `fixed`, they always succeed."""

    def handler(intent, payload):
        intent.step("prepare", str, "ready")
        if not fixed and payload == "die":
            die()
        if not fixed and payload == "fail":
            raise OSError("the line is down")
        if not fixed and payload == "reject":
            raise Rejected("no such customer")
        return "ran"

    return SimpleNamespace(
        job=journal.operation("job", retry=RetryPolicy(attempts=2, delay=0))(handler),
        charge=journal.operation("charge", at_most_once=True)(handler),
    )


def attempt(operation, payload, **options):
    with contextlib.suppress(JournalError):
        operation.run(payload, **options)


def every_state(target):
    """Each key is the name of its intent's state, except `blocked`, which is pending."""

    def work():
        journal = Journal(target)
        ops = operations(journal)
        attempt(ops.job, "ok", key="done")
        attempt(ops.job, "reject", key="rejected")
        attempt(ops.job, "fail", key="failed")
        journal.cancel(ops.job.submit("ok", key="cancelled").id)
        attempt(ops.charge, "fail", key="uncertain", subject="account")
        ops.job.submit("ok", key="blocked", subject="account")
        ops.job.submit("ok", key="pending")
        ops.job.run("die", key="running")

    killed_in(work)
    return {entry.key: entry.id for entry in admin.list_intents(Journal(target))}


def states(target):
    return dict(sql(target, "SELECT key, state FROM journal_intents WHERE key IS NOT NULL"))


def contents(target):
    """Every row of every table."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if is_postgres(target):
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    with contextlib.closing(connect(target)) as connection:
        return {
            name: sorted(connection.execute(f"SELECT * FROM {name}"), key=repr)
            for (name,) in connection.execute(listing).fetchall()
        }


def shell(target, script):
    """Run SQL in the database's stock shell, and return what it prints."""
    command = ["sqlite3", "-bail", str(target)]
    if is_postgres(target):
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", target]
    ran = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (0, ""), script
    return ran.stdout


def load_stored(target, revision):
    """Make `target` the journal that a release of that format left behind."""
    if is_postgres(target):
        shell(target, (STORED / f"{revision}.postgresql.sql").read_text())
    else:
        with contextlib.closing(sqlite3.connect(target)) as connection:
            connection.executescript((STORED / f"{revision}.sqlite.sql").read_text())
            connection.execute("PRAGMA journal_mode=WAL")


@contextlib.contextmanager
def read_only_copy(paths):
    """A directory that any user may read and none may write."""
    with tempfile.TemporaryDirectory() as name:
        for path in filter(Path.is_file, paths):
            os.chmod(shutil.copy(path, name), 0o444)
        os.chmod(name, 0o555)
        yield Path(name)
