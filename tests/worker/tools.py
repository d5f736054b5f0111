"""Running a worker beside a test."""

import contextlib
import multiprocessing
import threading
from concurrent.futures import Future

from support import eventually, sql

NEVER = 3600
"""A `poll` that no test waits out, to show that something else woke the worker."""


def in_background(call):
    future = Future()

    def run():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextlib.contextmanager
def working(journal, **options):
    """A worker on a thread. The journal is closed when the block ends."""
    worker = in_background(lambda: journal.work(**{"poll": 0.02} | options))
    try:
        yield worker
    finally:
        journal.close()
        worker.result(30)


@contextlib.contextmanager
def running_fork(function, *arguments):
    """A forked child, which is killed when the block ends. It saves a new interpreter's imports."""
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


def reaches(journal, kind, key, state):
    return eventually(lambda: (row := journal.get(kind, key)) and row.state == state and row)


def states(target):
    return dict(sql(target, "SELECT state, count(*) FROM journal_intents GROUP BY state"))


def count_calls(monkeypatch, owner, name):
    """A list that grows by one with each call of a method."""
    calls, original = [], getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)
    return calls
