"""Doing slow first-time work once, before forking, instead of in each of hundreds of children."""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path

import sqlalchemy as sa

from journal.app import Journal
from journal.store.sql import DialectName, Statement


def warm_up(dialect: DialectName = "sqlite") -> None:
    _load_modules()
    for name in list(sys.modules):
        if name.startswith("journal.store."):
            _compile_statements(name, dialect)


@functools.cache
def _compile_statements(module: str, dialect: DialectName) -> None:
    for statement in vars(sys.modules[module]).values():
        if isinstance(statement, Statement):
            with contextlib.suppress(sa.exc.SQLAlchemyError):  # It is for the other database.
                statement.text[dialect]


@functools.cache
def _load_modules() -> None:
    with tempfile.TemporaryDirectory() as scratch, Journal(Path(scratch, "journal.db")) as journal:
        journal.recover()
