"""Pending rows by partition. These are held back together, so a search can skip them unread."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries.due import is_due, runs_here
from journal.store.queries.intents import select_rows
from journal.store.queries.subject_queues import ahead_of
from journal.store.schema.core import PARTITION, intents, lines
from journal.store.sql import Statement, among, epoch, param, text_list, time_param

_c = intents.c
_AFTER_ALL_TIMES = "'9999-12-31 23:59:59.999'"


class Queue(NamedTuple):
    """What the partitions of all groups have in common."""

    kind: str
    version: int
    priority: int
    awaited_limit: str


Head = tuple[Queue, str, float]
"""A partition, as its queue and its group, and when the first of its rows fell due."""


def _pending(table: sa.FromClause) -> sa.ColumnElement[bool]:
    # With no word on `settled_at`, only the index over partitions can answer it.
    has_due_time = table.c.next_attempt_at.is_not(None)
    return sa.and_(table.c.state == "pending", has_due_time, table.c.domain == param("domain"))


def _heads() -> sa.CTE:
    """Hops along the index, from each partition's first row to the next partition's."""
    columns, other = (*PARTITION, "next_attempt_at"), intents.alias("other")
    in_order = [other.c[name] for name in columns]
    first = sa.select(other.c.id).where(_pending(other)).order_by(*in_order).limit(1)
    chosen = [_c[name] for name in ("id", *columns)]
    heads = sa.select(*chosen).where(_c.id == first.scalar_subquery()).cte("heads", recursive=True)
    # SQLite would step through the whole partition if the comparison stopped short of the time,
    # or if it had bare columns on both sides, of which it seeks by the first alone.
    partition = (
        each + (0 if isinstance(each.type, sa.Integer) else "") for each in heads.c[PARTITION]
    )
    end = sa.tuple_(*partition, sa.literal_column(_AFTER_ALL_TIMES))
    following = first.where(sa.tuple_(*in_order) > end).correlate(heads).scalar_subquery()
    return heads.union_all(sa.select(*chosen).select_from(heads.join(intents, _c.id == following)))


@Statement
def _SAMPLES() -> sa.ClauseElement:
    heads = _heads()
    by_time = heads.c.next_attempt_at.desc()
    return sa.select(heads.c.kind, heads.c.version, heads.c.id).order_by(by_time)


@Statement
def _HEADS() -> sa.ClauseElement:
    heads = _heads()
    return sa.select(*(heads.c[name] for name in PARTITION), epoch(heads.c.next_attempt_at)).where(
        heads.c.next_attempt_at <= time_param("now")
    )


@Statement
def _ARRIVALS() -> sa.ClauseElement:
    recent = sa.select(*(_c[name] for name in PARTITION), _c.next_attempt_at)
    # The order keeps the planner on the index by time.
    recent = recent.where(is_due(), _c.next_attempt_at >= time_param("since"))
    rows = recent.order_by(_c.next_attempt_at).limit(2**62).subquery()
    partition = [rows.c[name] for name in PARTITION]
    return sa.select(*partition, epoch(sa.func.min(rows.c.next_attempt_at))).group_by(*partition)


def _runnable() -> sa.Select[Any]:
    other = lines.alias("other")
    first_ahead = sa.select(other.c.intent_id).where(ahead_of(lines, other)).order_by(other.c.place)
    blocker = first_ahead.limit(1).correlate(lines).scalar_subquery()
    waits = sa.select(lines.c.intent_id).where(lines.c.intent_id == _c.id, blocker.is_not(None))
    return (
        select_rows()
        .where(_pending(intents), *(_c[name] == param(name) for name in PARTITION))
        .where(_c.next_attempt_at.between(time_param("since"), time_param("now")))
        .where(runs_here(), ~among(sa.cast(_c.id, sa.Text), "skipped"))
        .where(sa.or_(_c.subjects.is_(None), waits.limit(1).scalar_subquery().is_(None)))
        .order_by(_c.next_attempt_at)
        .limit(param("most"))
    )


_RUNNABLE = Statement(_runnable)
_LOCK_RUNNABLE = Statement(lambda: _runnable().with_for_update(skip_locked=True, of=intents))


def heads(tx: Tx, domain: str, since: float | None = None) -> list[Head]:
    """The partitions that have a due row, or one that fell due at `since` or later."""
    found = tx.all(_HEADS if since is None else _ARRIVALS, domain=domain, now=tx.now, since=since)
    return [(Queue(*values[:4]), values[4], values[5]) for values in found]


def samples(tx: Tx, domain: str) -> dict[tuple[str, int], int]:
    """For each kind and version that has pending rows, the id of the one that is due first."""
    return {(kind, version): each for kind, version, each in tx.all(_SAMPLES, domain=domain)}


def runnable(
    tx: Tx, domain: str, machine: str | None, head: Head, skipped: Iterable[int], most: int
) -> list[Row]:
    """A partition's due rows from `head` on that no subject holds back, longest due first.

    A writing transaction locks them, and passes over those that another has locked.
    """
    queue, group, since = head
    found = tx.all(
        _LOCK_RUNNABLE if tx.writing else _RUNNABLE,
        **queue._asdict(),
        group_name=group,
        domain=domain,
        machine=machine,
        now=tx.now,
        since=since - 0.001,  # A time that was read back may have been rounded up.
        skipped=text_list(map(str, skipped)),
        most=most,
    )
    return [Row(*values) for values in found]
