"""An operator's questions, shaped so that their cost follows the open rows, not all rows."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.operator.id_lists import IdList
from journal.store.queries.catalog import SUBJECT_CHARS
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import history, intents
from journal.store.schema.incidents import subjects
from journal.store.sql import Quoting, Statement, Time, epoch, param, readable, time_param

DONE_WINDOW = 10_000
"""No index covers successes, so they are counted among this many of the latest intents."""

_OVERDUE_S = 300
_PAGE, _IDS_A_READ = 20, 100
_IDS = IdList(_IDS_A_READ)
_c = intents.c
_stuck = sa.table(
    "journal_stuck",
    sa.column("reason", Quoting),
    *map(sa.column, ("id", "domain", "remedy", "trouble")),
)
_open = sa.table(
    "journal_open",
    sa.column("next_attempt_at", Time),
    sa.column("reason", Quoting),
    *map(sa.column, ("id", "domain", "kind", "trouble", "held_by")),
)
_timeline = sa.table(
    "journal_timeline",
    sa.column("at", Time),
    sa.column("detail", Quoting),
    *map(sa.column, ("intent_id", "seq", "event", "attempt", "owner_id")),
)


def unsuccessful_in_domain() -> sa.ColumnElement[bool]:
    return sa.and_(_c.settled_at.is_not(None), _c.state != "done", _c.domain == param("domain"))


_OPEN_GROUPS = Statement(
    lambda: (
        sa.select(_c.kind, _c.state, sa.func.count(), epoch(sa.func.min(_c.created_at)))
        .where(open_in_domain())
        .group_by(_c.kind, _c.state)
    )
)
_OPEN_ELSEWHERE = Statement(
    lambda: (
        sa.select(_c.domain, sa.func.count())
        .where(_c.settled_at.is_(None), _c.domain != param("domain"))
        .group_by(_c.domain)
    )
)
_UNSUCCESSFUL = Statement(
    lambda: sa.select(_c.state, sa.func.count()).where(unsuccessful_in_domain()).group_by(_c.state)
)
_ID_RANGE = Statement(
    lambda: sa.select(
        *(sa.select(end(_c.id)).scalar_subquery() for end in (sa.func.min, sa.func.max))
    )
)
_EDGES = Statement(
    lambda: sa.select(
        *(
            sa.select(end(_c.id))
            .where(_c.id >= param("start"), _c.id < param("stop"))
            .scalar_subquery()
            for end in (sa.func.min, sa.func.max)
        )
    )
)
_DONE_SINCE = Statement(
    lambda: sa.select(sa.func.count()).where(
        _c.id > param("after"), _c.state == "done", _c.domain.concat("") == param("domain")
    )
)
_STUCK = Statement(
    lambda: sa.select(_stuck.c.id, _stuck.c.reason, _stuck.c.remedy, _stuck.c.trouble).where(
        _stuck.c.domain == param("domain")
    )
)
_HELD = Statement(
    lambda: (
        sa.select(_open.c.kind, _open.c.held_by, sa.func.count(), sa.func.min(_open.c.reason))
        .where(_open.c.domain == param("domain"), _open.c.held_by.is_not(None))
        .group_by(_open.c.kind, _open.c.held_by)
    )
)
_NEXT_IN_TURN = Statement(
    lambda: sa.select(_open.c.id).where(
        _open.c.domain == param("domain"),
        _open.c.reason.like("waiting: limit %, for its turn"),
        _open.c.next_attempt_at <= time_param("before"),
    )
)
_TROUBLES = Statement(
    lambda: sa.select(_stuck.c.id, _stuck.c.reason, _stuck.c.remedy, _stuck.c.trouble).where(
        _IDS.holds(_stuck.c.id)
    )
)
_TIMELINE = Statement(
    lambda: (
        sa.select(*readable(_timeline, ("at", "event", "attempt", "owner_id", "detail")))
        .add_columns(sa.func.count().over())
        .where(_timeline.c.intent_id == param("id"))
        .order_by(_timeline.c.at.desc(), _timeline.c.seq.desc())
        .limit(param("limit"))
    )
)
_HAS_EVENT = Statement(
    lambda: (
        sa.select(history.c.id)
        .where(history.c.intent_id == param("id"), history.c.event == param("event"))
        .limit(1)
    )
)


def _on_subject(side: sa.ColumnElement[bool], ran_later: sa.ColumnElement[bool]) -> Statement:
    filed = subjects.c
    row = sa.select(_c.subjects).where(_c.id == filed.intent_id, ran_later).scalar_subquery()
    return Statement(
        lambda: (
            sa.select(filed.intent_id, row)
            .where(filed.domain == param("domain"), filed.subject == param("subject"))
            .where(filed.intent_id > param("after"), side, row.is_not(None))
            .order_by(filed.intent_id)
            .limit(_PAGE)
        )
    )


_BEHIND = _on_subject(
    sa.true(), sa.or_(_c.started_at.is_not(None), _c.settled_at.is_(None), _c.state == "done")
)
_AHEAD_YET_LATER = _on_subject(
    subjects.c.intent_id < param("id"), _c.started_at > time_param("started_at")
)


def open_groups(tx: Tx, domain: str) -> list[tuple[Any, ...]]:
    """Each kind and state of open rows, with their number and the time of the oldest."""
    return sorted(tx.all(_OPEN_GROUPS, domain=domain), key=lambda group: group[:2])


def open_elsewhere(tx: Tx, domain: str) -> dict[str, int]:
    return dict(tx.all(_OPEN_ELSEWHERE, domain=domain))


def unsuccessful(tx: Tx, domain: str) -> dict[str, int]:
    return dict(tx.all(_UNSUCCESSFUL, domain=domain))


def id_range(tx: Tx) -> tuple[int, int]:
    [(first, last)] = tx.all(_ID_RANGE)
    return first or 0, last or 0


def edge_of(tx: Tx, ids: range, lowest: bool) -> int | None:
    """The lowest or the highest id in a range that a row has."""
    edges: tuple[int | None, ...] = tx.all(_EDGES, start=ids.start, stop=ids.stop)[0]
    return edges[0 if lowest else 1]


def recently_done(tx: Tx, domain: str) -> tuple[int, bool]:
    """The successes among the latest intents, and whether those are all the intents."""
    first, last = id_range(tx)
    after = last - DONE_WINDOW
    [(count,)] = tx.all(_DONE_SINCE, domain=domain, after=after)
    return count, first > after


def stuck(tx: Tx, domain: str) -> dict[int, tuple[str, str, str]]:
    """The reason, the remedy and the trouble of each row of `journal_stuck`."""
    return {values[0]: values[1:] for values in tx.all(_STUCK, domain=domain)}


def held(tx: Tx, domain: str) -> list[tuple[Any, ...]]:
    """For each kind and what holds it back: the number of rows, and the reason of one."""
    return sorted(tx.all(_HELD, domain=domain))


def overdue_under_limits(tx: Tx, domain: str) -> list[int]:
    """The rows that the view would call overdue, if it knew that no worker is left."""
    return [each for (each,) in tx.all(_NEXT_IN_TURN, domain=domain, before=tx.now - _OVERDUE_S)]


def stuck_among(tx: Tx, ids: Sequence[int]) -> dict[int, tuple[str, str, str]]:
    pages = (_IDS.of(ids[start : start + _IDS_A_READ]) for start in range(0, len(ids), _IDS_A_READ))
    return {values[0]: values[1:] for page in pages for values in tx.all(_TROUBLES, **page)}


def timeline(tx: Tx, intent_id: int, limit: int) -> tuple[list[tuple[Any, ...]], int]:
    """The latest events, oldest first, and how many there are in all."""
    found = tx.all(_TIMELINE, id=intent_id, limit=limit)
    return [each[:-1] for each in reversed(found)], found[0][-1] if found else 0


def has_event(tx: Tx, intent_id: int, event: str) -> bool:
    return tx.one(_HAS_EVENT, id=intent_id, event=event) is not None


def later_on_subject(tx: Tx, row: Row, subject: str) -> Iterator[int]:
    """The rows on a subject that ran after this one, or are due to."""
    named = {"domain": row.domain, "id": row.id, "started_at": row.started_at}
    for query, after in (_BEHIND, row.id), (_AHEAD_YET_LATER, 0):
        while page := tx.all(query, subject=subject[:SUBJECT_CHARS], after=after, **named):
            yield from (each for each, its_own in page if subject in json.loads(its_own))
            after = page[-1][0]
