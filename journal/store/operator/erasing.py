"""Removing what users put into an intent, and what it left behind in a SQLite file."""

import contextlib
import functools
import hashlib
import os
import re
import sqlite3
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from journal.model.errors import StorageError
from journal.model.redaction import ERASED
from journal.store.database import Database, Tx
from journal.store.operator.inspection import unsuccessful_in_domain
from journal.store.queries import checkpoints, chunks, usage
from journal.store.queries.intents import open_in_domain
from journal.store.queries.messages import messages
from journal.store.schema.checkpoints import checkpoint_writes
from journal.store.schema.checkpoints import checkpoints as checkpoint_table
from journal.store.schema.conversations import questions, state_values
from journal.store.schema.core import (
    events,
    file_changes,
    history,
    intents,
    map_members,
    seen,
    steps,
    waits,
)
from journal.store.schema.flow import limits
from journal.store.schema.incidents import failures
from journal.store.schema.progress import logs, statuses, steps_in_flight
from journal.store.schema.tasks import task_handoffs
from journal.store.sql import Statement, among_ids, as_json, param
from journal.store.sqlite.file import explain, patiently

_PATIENCE_S = 30.0
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_c = intents.c

_THREAD_STEP_ENDING = " > start"
_THREAD_STEP = re.compile(r"(?:.* > |undo/)?thread ([^@#>]*)(?:@\w+)?#\d+ > start", re.DOTALL)
"""The step with which the LangGraph adapter begins a run. It has the thread's id or its digest."""


def _chosen(column: sa.Column[int]) -> sa.ColumnElement[bool]:
    return among_ids(column, "ids")


def _delete_by(column: sa.Column[int]) -> Statement:
    return Statement(lambda: sa.delete(column.table).where(_chosen(column)))


@Statement
def _BLANK() -> sa.ClauseElement:
    return (
        intents.update()
        .where(_chosen(_c.id))
        .values(
            payload=param("erased"),
            result=sa.case((_c.result.is_not(None), param("erased"))),
            error=sa.case((_c.error.is_not(None), "erased")),
            fence=_c.fence + 1,
            **dict.fromkeys(("trace", "debounce", "waiting_on", "waiting_for"), sa.null()),
        )
    )


_l, _h = limits.c, history.c
_DEFERRALS = Statement(
    lambda: sa.select(_l.domain, _l.name, _l.deferred_why).where(_l.deferred_why.is_not(None))
)
_DEFERRED = Statement(
    lambda: sa.select(_h.detail).where(_chosen(_h.intent_id), _h.event == "deferred")
)
_FORGET_DEFERRAL = Statement(
    lambda: (
        limits.update()
        .where(_l.domain == param("domain"), _l.name == param("name"))
        .values(deferred_why=sa.null())
    )
)


def _forget_deferrals(tx: Tx, ids: Collection[int]) -> None:
    """A limit keeps the reason of its latest `Defer`, with which the intent's event ends."""
    details = tx.all(_DEFERRED, ids=as_json(list(ids)))
    for domain, name, why in tx.all(_DEFERRALS) if details else ():
        if any(detail.endswith(why) for (detail,) in details):
            tx.run(_FORGET_DEFERRAL, domain=domain, name=name)


_ERASURES = (
    _BLANK,
    Statement(lambda: history.update().where(_chosen(history.c.intent_id)).values(detail="")),
    Statement(
        lambda: messages.update().where(_chosen(messages.c.intent_id)).values(slot=sa.null())
    ),
    *(
        _delete_by(each.c.intent_id)
        for each in (steps, events, failures, file_changes, seen, waits)
    ),
    *(_delete_by(each.c.intent_id) for each in (questions, statuses, logs, steps_in_flight)),
    _delete_by(map_members.c.parent_id),
)
_UNERASED = Statement(
    lambda: sa.select(_c.id).where(_chosen(_c.id), _c.payload != param("erased")).order_by(_c.id)
)
_WATCHED = Statement(
    lambda: sa.union(
        *(
            sa.select(each).where(_chosen(each))
            for each in (seen.c.seen_id, task_handoffs.c.intent_id)
        )
    )
)


def _thread_steps(which: sa.ColumnElement[bool]) -> sa.Select[int, str]:
    name = steps.c.name
    ending = sa.func.substr(name, sa.func.length(name) - len(_THREAD_STEP_ENDING) + 1)
    return sa.select(steps.c.intent_id, name).where(which, ending == _THREAD_STEP_ENDING)


@Statement
def _THREAD_STEPS_THAT_COULD_REPLAY() -> sa.ClauseElement:
    ids = (sa.select(_c.id).where(each) for each in (open_in_domain(), unsuccessful_in_domain()))
    return sa.union_all(*(_thread_steps(steps.c.intent_id.in_(each)) for each in ids))


_THREAD_STEPS = Statement(lambda: _thread_steps(_chosen(steps.c.intent_id)))
_THREAD_IDS = Statement(
    lambda: sa.union(
        *(
            sa.select(table.c.thread_id).where(table.c.domain == param("domain"))
            for table in (checkpoint_table, checkpoint_writes)
        )
    )
)


@Statement
def _WRITERS() -> sa.ClauseElement:
    value = state_values.c
    is_whole = sa.exists().where(_c.id == value.intent_id, _c.payload != param("erased"))
    of_subject = value.domain == param("domain"), value.subject == param("subject")
    return sa.select(value.name, sa.case((is_whole, value.intent_id))).where(*of_subject)


def state_writers(tx: Tx, domain: str, subject: str) -> dict[str, int | None]:
    """The last writer of each of a subject's values, or None if that was pruned or erased."""
    return dict(tx.all(_WRITERS, domain=domain, subject=subject, erased=ERASED))


def erase(tx: Tx, ids: Collection[int]) -> None:
    _forget_deferrals(tx, ids)
    for statement in _ERASURES:
        tx.run(statement, ids=as_json(list(ids)), erased=ERASED)
    chunks.drop_of_intents(tx, ids)
    usage.forget_steps(tx, ids)


def unerased(tx: Tx, ids: Collection[int]) -> list[int]:
    return [each for (each,) in tx.all(_UNERASED, ids=as_json(list(ids)), erased=ERASED)]


def watched(tx: Tx, ids: Collection[int]) -> set[int]:
    """Those that another intent has seen or waits for, or that hand off a task."""
    return {each for (each,) in tx.all(_WATCHED, ids=as_json(list(ids)))}


class Threads:
    """The LangGraph threads that intents have run, known by their labels. For one transaction."""

    def __init__(self, tx: Tx, domain: str) -> None:
        self._tx, self._domain = tx, domain

    def of(self, ids: Collection[int]) -> set[str]:
        return set(_by_label(self._tx.all(_THREAD_STEPS, ids=as_json(list(ids)))))

    @functools.cached_property
    def users(self) -> dict[str, list[int]]:
        """For each thread, the intents that have run it, and are open or could be retried."""
        return _by_label(self._tx.all(_THREAD_STEPS_THAT_COULD_REPLAY, domain=self._domain))

    def delete(self, label: str) -> None:
        _, is_digest, digest = label.partition("~")
        if (thread_id := self._by_digest.get(digest) if is_digest else label) is not None:
            checkpoints.delete_thread(self._tx, self._domain, thread_id)

    @functools.cached_property
    def _by_digest(self) -> dict[str, str]:
        return {
            hashlib.sha256(ascii(f"thread {each}").encode()).hexdigest()[:12]: each
            for (each,) in self._tx.all(_THREAD_IDS, domain=self._domain)
        }


def _by_label(named_steps: list[tuple[Any, ...]]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for intent_id, name in named_steps:
        if match := _THREAD_STEP.fullmatch(name):
            found.setdefault(match[1], []).append(intent_id)
    return found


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
