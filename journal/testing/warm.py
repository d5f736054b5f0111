"""Doing slow first-time work once, before forking, instead of in each of hundreds of children."""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path

import sqlalchemy as sa

from journal.app import Journal
from journal.store.sql import Statement


def warm_up() -> None:
    _load_modules()
    for name, module in list(sys.modules.items()):
        if name.startswith("journal.store."):
            for statement in vars(module).values():
                if isinstance(statement, Statement):
                    with contextlib.suppress(sa.exc.SQLAlchemyError):  # It is for PostgreSQL.
                        statement.text["sqlite"]


@functools.cache
def _load_modules() -> None:
    with tempfile.TemporaryDirectory() as scratch, Journal(Path(scratch, "journal.db")) as journal:
        journal.recover()
