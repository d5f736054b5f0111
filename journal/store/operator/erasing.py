"""Removing what users put into an intent, and what it left behind in a SQLite file."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

import sqlalchemy as sa

from journal.model.errors import StorageError
from journal.model.redaction import ERASED
from journal.store.database import Database, Tx
from journal.store.schema.core import events, file_changes, history, intents, seen, steps
from journal.store.schema.flow import limits
from journal.store.schema.incidents import failures
from journal.store.sql import Statement, param
from journal.store.sqlite.file import explain, patiently

_PATIENCE_S = 30.0
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_c = intents.c


def _delete_from(table: sa.Table) -> Statement:
    return Statement(lambda: table.delete().where(table.c.intent_id == param("id")))


@Statement
def _BLANK() -> sa.ClauseElement:
    return (
        intents.update()
        .where(_c.id == param("id"))
        .values(
            payload=param("erased"),
            result=sa.case((_c.result.is_not(None), param("erased"))),
            error=sa.case((_c.error.is_not(None), "erased")),
            trace=sa.null(),
            fence=_c.fence + 1,
        )
    )


@Statement
def _FORGET_DEFERRALS() -> sa.ClauseElement:
    """A limit keeps the reason of its latest `Defer`, with which the intent's event ends."""
    why, detail = limits.c.deferred_why, history.c.detail
    ending = sa.func.substr(detail, sa.func.length(detail) - sa.func.length(why) + 1)
    gave_it = history.c.intent_id == param("id"), history.c.event == "deferred", ending == why
    return limits.update().where(sa.exists().where(*gave_it)).values(deferred_why=sa.null())


_ERASURES = (
    _BLANK,
    _FORGET_DEFERRALS,
    Statement(lambda: history.update().where(history.c.intent_id == param("id")).values(detail="")),
    *map(_delete_from, (steps, events, failures, file_changes, seen)),
)


def erase(tx: Tx, intent_id: int) -> None:
    for statement in _ERASURES:
        tx.run(statement, id=intent_id, erased=ERASED)


def rewrite_file(database: Database) -> None:
    """Leave no deleted byte in a SQLite file or its WAL.

    `secure_delete` would not do: earlier updates and page splits have left copies of their own.
    """
    assert database.path is not None
    try:
        with (
            contextlib.closing(database.connect()) as writer,  # type: ignore[attr-defined]
            contextlib.closing(database.connect()) as checkpointer,  # type: ignore[attr-defined]
        ):
            writer.executescript("PRAGMA temp_store=FILE; PRAGMA journal_size_limit=0")
            patiently(lambda: writer.execute("VACUUM"), _PATIENCE_S)
            _start_wal_afresh(writer, checkpointer, Path(f"{database.path.resolve()}-wal"))
    except sqlite3.Error as error:
        again = "The intents are erased, but their bytes may remain; run this again"
        raise explain(database.path, error, again) from error


def _start_wal_afresh(
    writer: sqlite3.Connection, checkpointer: sqlite3.Connection, wal: Path
) -> None:
    """A TRUNCATE checkpoint may go on without the write lock, and then lose a racing commit.

    So checkpoint under that lock, and commit: a commit to a WAL that is wholly checkpointed starts
    it again, with a new header, and cuts it to the size limit. Another writer may get in first.
    """
    [(page_bytes,)] = writer.execute("PRAGMA page_size").fetchall()
    old, give_up_at = _header(wal), time.monotonic() + _PATIENCE_S
    while time.monotonic() < give_up_at:
        patiently(lambda: writer.execute("BEGIN IMMEDIATE"), _PATIENCE_S)
        [(_, frames, copied)] = checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        in_use = _WAL_HEADER_BYTES + frames * (page_bytes + _FRAME_HEADER_BYTES)
        is_clean = _header(wal) != old and os.path.getsize(wal) <= in_use
        writer.rollback()
        if is_clean:
            return
        if copied < frames:
            time.sleep(0.01)  # A reader is still in the past.
            continue
        patiently(lambda: writer.execute("BEGIN IMMEDIATE"), _PATIENCE_S)
        [(version,)] = writer.execute("PRAGMA user_version").fetchall()
        writer.execute(f"PRAGMA user_version={version}")
        writer.commit()
    raise StorageError(
        f"the intents are erased, but their bytes remain in {wal}, because a connection keeps a "
        "transaction open; end it, and run this again"
    )


def _header(wal: Path) -> bytes:
    with wal.open("rb") as file:  # SQLite keeps no lock on this file that closing it could drop.
        return file.read(_WAL_HEADER_BYTES)
