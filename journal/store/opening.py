"""How a path, a URL or a connection string names a database."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from journal import system
from journal.model.errors import InvalidInput
from journal.store.database import Database, Target
from journal.store.encryption.keys import Key
from journal.store.format import enrolment
from journal.store.sqlite.database import Sqlite

_POSTGRES_URL = re.compile(r"postgres(ql)?(\+\w+)?://")
_KEYWORDS = re.compile(
    r"\s*(\w+\s*=.*\s)?(host|hostaddr|port|dbname|user|password|service)\s*=", re.DOTALL
)


def open_database(
    target: Target, *, busy_timeout: float = 30, read_only: bool = False, keys: Sequence[Key] = ()
) -> Database:
    """The database that a path, a URL or libpq's `key=value` pairs name. Opens nothing."""
    database = _named_by(target, busy_timeout, read_only)
    database.keys = keys
    enrolment.forget(database)
    return database


def _named_by(target: Target, busy_timeout: float, read_only: bool) -> Database:
    if isinstance(target, str | sa.URL) and _names_postgres(target):
        try:
            with system.no_fork:
                from journal.store.postgres.database import Postgres
        except ImportError as error:
            raise InvalidInput(
                f"PostgreSQL needs the 'postgres' extra of intent-journal: {error}"
            ) from error
        return Postgres(target, busy_timeout, read_only)
    if isinstance(target, sa.URL) or (isinstance(target, str) and _is_url(target)):
        try:
            url = sa.make_url(target)
        except (sa.exc.ArgumentError, ValueError):
            # Not chained: the cause may quote a password.
            raise InvalidInput("the journal's URL cannot be parsed; check its form") from None
        if (backend := url.get_backend_name()) != "sqlite":
            raise InvalidInput(f"{backend!r} is not supported; use SQLite or PostgreSQL")
        target = url.database or ""
    if not isinstance(target, str | os.PathLike):
        raise InvalidInput(f"a journal is named by a path or a URL, not a {type(target).__name__}")
    if os.fspath(target) in ("", ":memory:") or "\0" in os.fspath(target):
        raise InvalidInput(f"a journal must be a file that outlives a crash, not {target!r}")
    try:
        system.real_path(os.fsdecode(target))
    except ValueError as error:
        raise InvalidInput(f"{target!r} cannot name a journal: {error}") from error
    return Sqlite(Path(target).absolute(), busy_timeout, read_only)


def _is_url(target: str) -> bool:
    """`C://state/journal.db` is none, where that is a drive."""
    return "://" in target and not os.path.splitdrive(target)[0]


def _names_postgres(target: str | sa.URL) -> bool:
    if isinstance(target, sa.URL):
        return target.get_backend_name() in ("postgresql", "postgres")
    if _POSTGRES_URL.match(target):
        return True
    # A journal that is already in a file such as `user=7/journal.db` stays there.
    return bool(_KEYWORDS.match(target)) and not os.path.exists(target)
