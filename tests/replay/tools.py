"""Small tools for writing handlers whose effects are counted."""

import asyncio
import contextvars
import threading
from collections import Counter

from support import sql

from journal import RetryPolicy

AT_ONCE = RetryPolicy(delay=0)


class Flaky(Exception):
    pass


class Effects(Counter):
    """How often each outside effect really began."""

    def __init__(self):
        super().__init__()
        self._lock, self._running = threading.Lock(), Counter()
        self.most_at_once = Counter()

    def do(self, name, fails=0):
        """Fails the first `fails` times, and then returns the name."""
        with self._lock:
            self[name] += 1
            if self[name] <= fails:
                raise Flaky(f"{name} failed on run {self[name]}")
        return name

    async def slowly(self, name, seconds=0.05):
        with self._lock:
            self[name] += 1
            self._running[name] += 1
            self.most_at_once[name] = max(self.most_at_once[name], self._running[name])
        try:
            await asyncio.sleep(seconds)
        finally:
            with self._lock:
                self._running[name] -= 1
        return name

    def without(self, *names):
        return {name: count for name, count in self.items() if name not in names}


def from_outside(function, *arguments, **options):
    """Call it as code that is inside no operation, although a handler gives the cue."""
    return contextvars.Context().run(function, *arguments, **options)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


def rows(database, kind, columns="state"):
    target, domain = database
    query = f"SELECT {columns} FROM journal_intents WHERE domain = '{domain}' AND kind = '{kind}'"
    return sql(target, f"{query} ORDER BY id")


def stuck(database, kind):
    """The states of the rows that `journal status` calls stuck."""
    ids = {each for (each,) in sql(database[0], "SELECT id FROM journal_stuck")}
    return [state for each, state in rows(database, kind, "id, state") if each in ids]


def states(database, kind):
    return Counter(state for (state,) in rows(database, kind))
