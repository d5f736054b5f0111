"""The records of durable calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict

from journal.model.codec.large import REFERENCE
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import chunks, families
from journal.store.queries.intents import peek, still_held
from journal.store.queries.subject_queues import subjects_of
from journal.store.schema.core import intents, steps
from journal.store.sql import Statement, assignments, param, readable

_FIELDS = CallRecord.__struct_fields__
_MARKED = slice(len(REFERENCE))
_REPLACED = ", ".join(f"{name} = excluded.{name}" for name in _FIELDS[1:])


def _save(*, if_wanted: bool) -> sa.Insert:
    values: dict[str, Any] = assignments(steps, _FIELDS) | {"intent_id": param("id")}
    if not if_wanted:
        return steps.insert().values(values)
    wanted = sa.select(intents.c.id).where(
        still_held(fence="held"), ~intents.c.cancel_requested, ~intents.c.abandoned
    )
    wanted = wanted.where(intents.c.budgets.is_(None))
    chosen = sa.select(*values.values()).where(wanted.with_for_update().exists())
    return steps.insert().from_select(list(values), chosen)


_SAVE, _SAVE_IF_WANTED = (
    Statement(
        functools.partial(_save, if_wanted=if_wanted),
        f" ON CONFLICT (intent_id, name) DO UPDATE SET {_REPLACED}",
    )
    for if_wanted in (False, True)
)
_ALL = Statement(
    lambda: sa.select(*readable(steps, _FIELDS)).where(steps.c.intent_id == param("id"))
)
_DROP = Statement(
    lambda: steps.delete().where(steps.c.intent_id == param("id"), steps.c.name == param("name"))
)


def save(tx: Tx, records: Sequence[tuple[Row, CallRecord]], *, if_wanted: bool = False) -> int:
    """Add or replace records, each for the row beside it, and return how many were written.

    `if_wanted` skips those whose row has lost its fence, has been told to stop, or is under a
    budget. That spares the caller a read of the row. It writes none if one is large: chunks need
    that read first.
    """
    each = []
    for row, record in records:
        each.append(params := asdict(record))
        params["id"], params["held"] = row.id, row.fence
        params["finished_at"] = record.finished_at or tx.now
        if record.result[_MARKED] == REFERENCE:
            if if_wanted:
                return 0
            params["result"] = chunks.put(tx, _scope(tx, row), row.id, record.name, record.result)
    statement = _SAVE_IF_WANTED if if_wanted else _SAVE
    count: int = (
        tx.execute(statement, params).rowcount if len(each) == 1 else tx.run_each(statement, each)
    )
    return count


def _scope(tx: Tx, row: Row) -> str:
    """Where its large results share chunks: in its one subject, or else with its tree's root."""
    if len(subjects_of(row)) != 1 and row.parent_id is not None:
        row = peek(tx, min(families.ancestors(tx, row.id))) or row
    subjects = subjects_of(row)
    return chunks.of_subject(row.domain, subjects[0]) if len(subjects) == 1 else f"tree {row.id}"


def drop(tx: Tx, intent_id: int, name: str) -> None:
    tx.run(_DROP, id=intent_id, name=name)


def records(
    tx: Tx, intent_id: int, read_large: Callable[[Tx, str], str] | None = None
) -> list[CallRecord]:
    """In the order in which the calls first began. `read_large` is given each reference."""
    found = [CallRecord(*values) for values in tx.all(_ALL, id=intent_id)]
    for record in found:
        if read_large and record.result[_MARKED] == REFERENCE:
            record.result = read_large(tx, record.result)
    return sorted(found, key=lambda record: (record.seq, record.finished_at))
