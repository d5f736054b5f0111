"""What the engine asks of a database."""

import abc
import functools
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import msgspec
import sqlalchemy as sa

from journal.store.callers_connection import CallersConnection
from journal.store.encryption.keyring import Keyring
from journal.store.encryption.keys import Key
from journal.store.sql import DialectName, Statement

T = TypeVar("T")
Target = str | os.PathLike[str] | sa.URL

Topic = int | str
"""Something that a waiter in this process can be woken for: an intent's id, or a name."""
WORK: Topic = "work"
"""Some row may have become ready to run."""


def caution(text: str) -> None:
    """Tell of a risky setup that is not refused. The log alone is silent until it is configured."""
    logging.getLogger("journal").warning("%s", text)
    warnings.warn(text, RuntimeWarning, stacklevel=2)


class Tx:
    """One transaction. The function that gets it may be called again after a rollback."""

    dialect: DialectName
    writing: bool
    now: float
    """The database's clock, in seconds since the epoch."""
    topics: list[Topic]
    """Append to it what has changed. Its waiters in this process are woken after the commit."""
    keyring: Keyring | None = None
    """Its database's, through which it runs each statement."""
    has_news = False
    """Whether other processes are to be told of the commit."""

    @functools.cached_property
    def exited_owners(self) -> set[int | None]:
        """Those proven gone in this transaction, so that each of their rows need not ask again."""
        return set()

    @functools.cached_property
    def memo(self) -> dict[type, Any]:
        """What has been read once for all the rows of this transaction."""
        return {}

    @abc.abstractmethod
    def execute(self, statement: Statement, params: dict[str, Any]) -> Any:
        """Run a statement, and return the driver's cursor."""

    @abc.abstractmethod
    def insert(self, statement: Statement, params: dict[str, Any]) -> int | None:
        """Run an insert, and return the new `id`, or None if `unless_present` skipped it."""

    @abc.abstractmethod
    def insert_all(self, statement: Statement, params: dict[str, Any]) -> Sequence[int]:
        """Run an insert of several rows, and return their ids in order."""

    def run_each(self, statement: Statement, each: Sequence[dict[str, Any]]) -> int:
        """Run a change once for each set of parameters, and return how many rows it touched."""
        count = 0
        for params in each:
            count += self.execute(statement, params).rowcount
        return count

    def all(self, statement: Statement, /, **params: Any) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = self.execute(statement, params).fetchall()
        return rows

    def one(self, statement: Statement, /, **params: Any) -> tuple[Any, ...] | None:
        # Fetching all ends the cursor: an unfinished one would block SQLite's checkpoints.
        rows = self.execute(statement, params).fetchall()
        return rows[0] if rows else None

    def run(self, statement: Statement, /, **params: Any) -> int:
        """Run a change, and return how many rows it touched."""
        count: int = self.execute(statement, params).rowcount
        return count

    def lock(self, *names: str) -> None:
        """Exclude others that lock these names until the end. SQLite's one writer already does."""

    def announce(self) -> None:
        """On commit, tell workers that there is work: in other processes too, if possible."""
        self.has_news = True
        self.topics.append(WORK)

    def announce_progress(self) -> None:
        """On commit, tell other processes that what they watch has moved on, if that is cheap."""


class Batch(msgspec.Struct, Generic[T], gc=False):
    """Work on a list of items, which returns a value for each.

    When callers share a commit, those with the same `function` also share one call of it, and so
    its statements.
    """

    function: Callable[[Tx, Sequence[Any]], Sequence[T]]
    items: Sequence[Any]
    is_one_statement: bool = False
    """Its first statement, if that changes anything, is its last. It then needs no BEGIN and
    COMMIT, which on SQLite would cost a third as much again."""

    def __call__(self, tx: Tx) -> Sequence[T]:
        return self.function(tx, self.items)


class Pending(Protocol):
    """A write that was handed to another thread. A `concurrent.futures.Future` is one."""

    def cancel(self) -> bool: ...
    def result(self) -> Any: ...


class Database(abc.ABC):
    """A journal's database. It connects on first use, and is safe to share between threads."""

    dialect: DialectName
    name: str
    """For messages: a path, or a URL without its password."""
    path: Path | None = None
    """The file, if there is one."""
    keys: Sequence[Key] = ()
    keyring: Keyring | None = None
    """None once this process is an owner of a journal that is not encrypted."""
    on_commit: Callable[[list[Topic]], None] | None = None
    """Called with the topics of each commit that has any."""

    @property
    def is_local(self) -> bool:
        """Whether all its users are on one machine, and it goes by that machine's clock."""
        return self.path is not None

    @abc.abstractmethod
    def read(self, work: Callable[[Tx], T]) -> T:
        """Call `work` on one consistent snapshot."""

    def glance(self, work: Callable[[Tx], T]) -> T | None:
        """`read` for one small query, if that needs no wait. Even an event loop may call it."""
        return None

    @abc.abstractmethod
    def write(self, work: Callable[[Tx], T], what: str, flush: bool = True) -> T:
        """Call `work` in a transaction and commit it, or raise and leave nothing of it.

        `what` names the change for people, as in "the intent of 'publish'". `Unsettled` means
        that it cannot be known whether the commit took place.
        """

    @abc.abstractmethod
    def start_write(
        self, work: Callable[[Tx], Any], what: str, flush: bool, done: Callable[[], object]
    ) -> Pending:
        """Like `write`, without waiting. `done` is called, on any thread, when it has ended."""

    @abc.abstractmethod
    def revision(self) -> str | None:
        """The stored format version, or None if the journal is not set up. Creates nothing."""

    @abc.abstractmethod
    def prepare(self) -> None:
        """Make the database ready for writing: create its file, set its modes."""

    @abc.abstractmethod
    def migrating(self) -> AbstractContextManager[sa.Connection]:
        """A SQLAlchemy connection in a transaction that excludes every other migration."""

    @abc.abstractmethod
    def join_transaction(self, connection: CallersConnection) -> Tx:
        """The caller's own transaction, after checking that it is on this database."""

    def listening(self, wake: Callable[[], None]) -> AbstractContextManager[object]:
        """While the block runs, call `wake` when another process announces work, if it can."""
        return nullcontext()

    def listen_awhile(self, wake: Callable[[], None]) -> None:  # noqa: B027
        """For a second, call `wake` when another process announces anything, if that is cheap."""

    @abc.abstractmethod
    def close(self) -> None:
        """Wait for the commit in progress, and refuse all later use."""
