"""How an operator's calls reach a journal without creating or upgrading it."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Protocol, TypeVar

from journal.engine.core import Engine
from journal.model.errors import InvalidInput, SchemaError
from journal.model.records import Row
from journal.store.database import Database, Tx
from journal.store.format import upgrade
from journal.store.opening import open_database
from journal.store.queries import intents

T = TypeVar("T")
Age = float | timedelta


class JournalLike(Protocol):
    """A `Journal`. It need not be open."""

    _engine: Engine


@contextlib.contextmanager
def read_only(journal: JournalLike) -> Iterator[Database]:
    """The journal's database, through connections that cannot write to it."""
    own = journal._engine.database
    target = own.path or own.url  # type: ignore[attr-defined]
    with contextlib.closing(open_database(target, read_only=True, keys=own.keys)) as database:
        yield database


def existing_format(database: Database) -> str:
    """The format of a journal that must already be there, and be known to this release."""
    revision = database.revision()
    if revision is None:
        absent = database.path is not None and not database.path.exists()
        cause = "there is no such file" if absent else "it has no journal tables"
        raise SchemaError(f"{database.name} is not a journal: {cause}; check the name")
    upgrade.check_known(database, revision)
    return revision


def format_or_none(database: Database, may_be_new: bool) -> str | None:
    return None if may_be_new and database.revision() is None else existing_format(database)


@contextlib.contextmanager
def reading(journal: JournalLike) -> Iterator[Database]:
    """`read_only`, for a journal that exists and has this release's format."""
    with read_only(journal) as database:
        upgrade.check_current(database, existing_format(database))
        yield database


def read(journal: JournalLike, work: Callable[[Tx], T]) -> T:
    """Call `work` on one snapshot."""
    with reading(journal) as database:
        return database.read(work)


def for_writing(journal: JournalLike) -> Engine:
    """The engine of a journal that exists and has this release's format."""
    with reading(journal):
        return journal._engine


def row_of(engine: Engine, tx: Tx, intent_id: int) -> Row:
    """The row that an operator named; in a writing transaction, locked."""
    is_id = type(intent_id) is int and 0 < intent_id < 2**63
    row = intents.load(tx, intent_id) if is_id else None
    if row is None:
        raise InvalidInput(f"there is no intent {intent_id!r}")
    if row.domain != engine.domain:
        raise InvalidInput(
            f"intent {intent_id} is in the domain {row.domain!r}, not {engine.domain!r}"
        )
    return row
