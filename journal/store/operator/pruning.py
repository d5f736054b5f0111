"""Finding and deleting what is old, a batch at a time."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.operator import retention
from journal.store.operator.id_lists import IdList
from journal.store.operator.inspection import unsuccessful_in_domain
from journal.store.queries import catalog, chunks, failure_hooks, usage
from journal.store.queries.intents import open_in_domain
from journal.store.queries.messages import messages, senders
from journal.store.schema.conversations import questions
from journal.store.schema.core import (
    events,
    file_changes,
    history,
    intents,
    lines,
    map_members,
    owners,
    receipts,
    seen,
    steps,
    waits,
)
from journal.store.schema.flow import places, requests
from journal.store.schema.incidents import failures, kind_blocks, subjects
from journal.store.schema.progress import logs, statuses, steps_in_flight
from journal.store.schema.tasks import task_handoffs
from journal.store.sql import Statement, param, time_param

BATCH = retention.MOST_IDS

# A process that was only paused may still come back to its lease, or to look up a commit.
_LONGEST_PAUSE_S = 7 * 86_400

_c = intents.c
_IDS = IdList(BATCH)


class Candidate(NamedTuple):
    id: int
    state: str
    fence: int
    subjects: str | None
    parent_id: int | None
    kind: str
    budgets: str | None
    living_parent: int | None
    is_wanted: bool
    """By a task that it hands off, an intent that waits for it or has seen it, or an open fork."""


def _is_wanted() -> sa.ColumnElement[bool]:
    handoff = sa.select(task_handoffs.c.intent_id).where(task_handoffs.c.intent_id == _c.id)
    topic = sa.literal("intent:").concat(sa.cast(_c.id, sa.Text))
    waiter = sa.select(waits.c.intent_id).where(waits.c.domain == _c.domain, waits.c.topic == topic)
    return sa.or_(*(each.limit(1).scalar_subquery().is_not(None) for each in (handoff, waiter)))


def _candidates() -> sa.Select[*tuple[Any, ...]]:
    parent = intents.alias("parent")
    living_parent = sa.select(parent.c.id).where(parent.c.id == _c.parent_id).scalar_subquery()
    own = _c.id, _c.state, _c.fence, _c.subjects, _c.parent_id, _c.kind, _c.budgets
    return sa.select(*own, living_parent, _is_wanted())


def _delete_by(column: sa.Column[Any]) -> Statement:
    return Statement(lambda: sa.delete(column.table).where(_IDS.holds(column)))


def _delete_some(key: sa.Column[Any], where: Callable[[], sa.ColumnElement[bool]]) -> Statement:
    def build() -> sa.Delete:
        some = sa.select(key).where(where()).limit(BATCH).correlate(None)
        return sa.delete(key.table).where(key.in_(some))

    return Statement(build)


_OLD = Statement(
    lambda: (
        _candidates()
        .where(_c.id > param("after"), _c.id <= param("until"), _c.domain == param("domain"))
        .where(_c.settled_at <= time_param("before"))
        .order_by(_c.id)
    )
)
_NEXT_ID = Statement(lambda: sa.select(sa.func.min(_c.id)).where(_c.id > param("after")))
_FENCES = Statement(
    lambda: sa.select(_c.id, _c.fence).where(_IDS.holds(_c.id)).order_by(_c.id).with_for_update()
)
_WANTED = Statement(lambda: sa.select(_c.id).where(_IDS.holds(_c.id), _is_wanted()))
_IS_WANTED = Statement(lambda: sa.select(_is_wanted()).where(_c.id == param("id")))
_FORGET_SUBJECT = Statement(
    lambda: subjects.delete().where(*(column == param(column.name) for column in subjects.c))
)


def _kept_by_forks(*which: sa.ColumnElement[bool]) -> sa.ClauseElement:
    is_fork = sa.exists().where(history.c.intent_id == _c.id, history.c.event == "forked")
    forks = sa.select(_c.id).where(*which, _c.linked, is_fork)
    calls = sa.or_(steps.c.sort == "child", steps.c.sort == "map"), steps.c.state == "done"
    return sa.select(steps.c.sort, steps.c.result).where(steps.c.intent_id.in_(forks), *calls)


_KEPT_BY_OPEN_FORKS = Statement(lambda: _kept_by_forks(open_in_domain()))
_KEPT_BY_FAILED_FORKS = Statement(
    lambda: _kept_by_forks(unsuccessful_in_domain(), _c.settled_at > time_param("before"))
)


@Statement
def _DESCENDANTS() -> sa.ClauseElement:
    below = sa.select(_c.id).where(_c.parent_id == param("id")).cte("below", recursive=True)
    below = below.union(sa.select(_c.id).where(_c.parent_id == below.c.id))
    could_run = sa.and_(_c.state != "done", ~_c.attended)
    stays = sa.or_(_c.settled_at.is_(None), _c.settled_at > time_param("before"), _is_wanted())
    return sa.select(_c.id, could_run, stays).where(_c.id.in_(sa.select(below.c.id)))


@Statement
def _FORGET_BLOCKS() -> sa.ClauseElement:
    block, size = kind_blocks.c.block, catalog.BLOCK
    in_use = sa.exists().where(_c.id >= block * size, _c.id < (block + 1) * size)
    return kind_blocks.delete().where(kind_blocks.c.domain == param("domain"), ~in_use)


_ATTACHED = (
    *(steps, history, lines, file_changes, messages, events),
    *(waits, map_members, failures, places, requests, seen),
    *(questions, statuses, logs, steps_in_flight),
)
_DELETES = [*(_delete_by(table.c.intent_id) for table in _ATTACHED), _delete_by(_c.id)]
LEFTOVERS = {
    "owners": _delete_some(
        owners.c.id,
        lambda: sa.and_(
            owners.c.domain == param("domain"),
            owners.c.ended_at <= time_param("before"),
            sa.or_(owners.c.lease_until.is_(None), owners.c.ended_at <= time_param("long_ago")),
        ),
    ),
    "senders": _delete_some(
        senders.c.id,
        lambda: sa.and_(
            senders.c.domain == param("domain"),
            senders.c.retired_at <= time_param("before"),
            ~sa.exists().where(messages.c.sender_id == senders.c.id),
        ),
    ),
    "receipts": _delete_some(
        receipts.c.connection, lambda: receipts.c.at <= time_param("long_ago")
    ),
}


def old_rows(tx: Tx, domain: str, before: float, after: int) -> tuple[list[Candidate], int]:
    """The rows that settled by `before` in the next `BATCH` ids, and the last of those ids."""
    [(first,)] = tx.all(_NEXT_ID, after=after)
    until = (first or after + 1) + BATCH - 1
    found = tx.all(_OLD, domain=domain, before=before, after=after, until=until)
    rows = [Candidate(*values) for values in found]
    needed = _needed_for_replays(tx, domain, rows, before)
    return [row._replace(is_wanted=True) if row.id in needed else row for row in rows], until


def used_by_forks(tx: Tx, domain: str) -> set[int]:
    """The children of other intents whose results the open forks have kept, by their ids."""
    return _children_in(tx.all(_KEPT_BY_OPEN_FORKS, domain=domain))


def used_by_failed_forks(tx: Tx, domain: str, before: float) -> set[int]:
    """The same for forks that could be retried, and that ended too late to be pruned."""
    return _children_in(tx.all(_KEPT_BY_FAILED_FORKS, domain=domain, before=before))


def _children_in(calls: Sequence[tuple[Any, ...]]) -> set[int]:
    found: set[int] = set()
    for sort, result in calls:
        found.update(json.loads(result)[1] if sort == "map" else [int(result)])
    return found


def _needed_for_replays(tx: Tx, domain: str, rows: Sequence[Candidate], before: float) -> set[int]:
    children = {row.id for row in rows if row.parent_id is not None}
    by_forks = children and children & used_by_forks(tx, domain)
    hooks = failure_hooks.kinds(tx, domain)
    hooks_and_budgets = (
        row.id for row in rows if row.kind in hooks or row.id in json.loads(row.budgets or "[]")
    )
    by_descendants = {each for each in hooks_and_budgets if _is_outlasted(tx, domain, each, before)}
    by_readers = retention.kept_for_readers(tx, [row.id for row in rows], before)
    return by_forks | by_descendants | by_readers


def _is_outlasted(tx: Tx, domain: str, intent_id: int, before: float) -> bool:
    """Whether something below it could still run, or be retried, once it was gone.

    Such a descendant still needs this intent's budget. Or, if this is a failure hook, its failure
    must be known to come from a hook, so that it triggers no other.
    """
    below = tx.all(_DESCENDANTS, id=intent_id, before=before)
    if not any(could_run for _, could_run, _ in below):
        return False
    if any(stays for *_, stays in below):
        return True
    ids = [each for each, *_ in below]
    batches = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
    if any(retention.kept_for_readers(tx, batch, before) for batch in batches):
        return True
    return not used_by_forks(tx, domain).isdisjoint(ids)


def is_wanted(tx: Tx, intent_id: int) -> bool:
    return bool(tx.all(_IS_WANTED, id=intent_id)[0][0])


def delete(tx: Tx, domain: str, rows: Sequence[Candidate], before: float) -> bool:
    """Delete rows with all that hangs on them; or none, if one is needed since it was read."""
    batch = _IDS.of([row.id for row in rows])
    if tx.all(_FENCES, **batch) != [(row.id, row.fence) for row in rows]:
        return False
    if tx.all(_WANTED, **batch) or _needed_for_replays(tx, domain, rows, before):
        return False
    for row in rows:
        for subject in json.loads(row.subjects or "[]"):
            filed = subject[: catalog.SUBJECT_CHARS]
            tx.run(_FORGET_SUBJECT, domain=domain, subject=filed, intent_id=row.id)
    chunks.drop_of_intents(tx, [row.id for row in rows])
    usage.drop_of_intents(tx, [row.id for row in rows])
    for statement in _DELETES:
        tx.execute(statement, batch)
    return True


def delete_leftovers(tx: Tx, name: str, domain: str, before: float) -> int:
    long_ago = min(before, tx.now - _LONGEST_PAUSE_S)
    return tx.run(LEFTOVERS[name], domain=domain, before=before, long_ago=long_ago)


def forget_empty_blocks(tx: Tx, domain: str) -> None:
    tx.run(_FORGET_BLOCKS, domain=domain)
