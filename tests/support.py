"""Small tools that tests share."""

import contextlib
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time

EVERY_CUT = bool(os.environ.get("JOURNAL_EVERY_CUT"))


def connect(target):
    """A connection from outside the library, on which each statement commits."""
    if str(target).startswith("postgresql://"):
        import psycopg

        return psycopg.connect(target, autocommit=True)
    return sqlite3.connect(target, isolation_level=None, timeout=30)


def sql(target, statement):
    """Run one statement from outside the library, and return its rows."""
    with contextlib.closing(connect(target)) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def python_command(source, *arguments):
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]


def run_python(source, *arguments, **options):
    """Run a program in a new process, to its end."""
    command = python_command(source, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@contextlib.contextmanager
def running_python(source, *arguments, **options):
    """A child with pipes to its input and output, which is killed when the block ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(source, *arguments), **pipes | options) as child:
        try:
            yield child
        finally:
            child.kill()


def eventually(condition, timeout=30):
    """Wait until `condition()` is true, and return its value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, "the condition never became true"
        time.sleep(min(0.01 + waited / 10, 0.06))  # Each look may cost a new connection.
    return value


def about_the_work(label):
    """For `crash_test(where=...)`. Leaves out the owner's own rows, the same in every scenario."""
    return EVERY_CUT or "owner" not in label


def once_for_each_commit(label):
    """For `crash_test(where=...)` in a costly sweep of kills. JOURNAL_EVERY_CUT=1 cuts everywhere.

    A kill just after a commit leaves the same database as a kill just before the next one. The
    later kill is the harder to recover from, since the effects in between have happened.
    """
    return EVERY_CUT or (about_the_work(label) and not label.startswith("after committing"))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def throw(error):
    raise error


def in_child(function):
    """Call `function` in a forked process, and return its exit code (negative for a signal)."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    try:
        child.join(120)
        return child.exitcode
    finally:
        child.kill()
