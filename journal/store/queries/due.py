"""What a worker asks besides its queue partitions: what has expired, and when to look again."""

from collections.abc import Iterable

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain, select_rows
from journal.store.schema.core import REVISIONS, intents
from journal.store.schema.flow import failure_hooks
from journal.store.sql import Statement, among, epoch, param, text_list, time_param

GATHERING_S = 1.0
"""How long a worker leaves a woken parent, so that one replay serves many children's ends."""

_c = intents.c


def _pending() -> sa.ColumnElement[bool]:
    return sa.and_(open_in_domain(), _c.state == "pending")


def is_due() -> sa.ColumnElement[bool]:
    return sa.and_(_pending(), _c.next_attempt_at <= time_param("now"))


def _later() -> sa.ColumnElement[bool]:
    return sa.and_(_pending(), _c.next_attempt_at > time_param("now"))


def runs_here() -> sa.ColumnElement[bool]:
    is_local = sa.or_(_c.machine.is_(None), _c.machine == param("machine"))
    return sa.and_(
        is_local,
        ~_c.attended,
        sa.or_(_c.needs_format.is_(None), _c.needs_format <= REVISIONS[-1]),
    )


_LOCK_IF_FREE = Statement(
    lambda: select_rows().where(_c.id == param("id")).with_for_update(skip_locked=True)
)
_NEXT_TIME = Statement(lambda: sa.select(epoch(sa.func.min(_c.next_attempt_at))).where(_later()))
_A_RETRY = Statement(
    lambda: (
        sa.select(_c.id)
        .where(_later(), sa.or_(_c.backoff_s > 0, _c.woken), runs_here())
        # Wrapped to stay a filter on the index by time.
        .where(sa.func.coalesce(among(_c.kind, "kinds"), sa.false()))
        .limit(1)
    )
)
_NEXT_RESUMPTION = Statement(
    lambda: sa.select(epoch(sa.func.min(_c.next_attempt_at))).where(
        _later(),
        _c.started_at.is_not(None),
        runs_here(),
        sa.func.coalesce(among(_c.kind, "kinds"), sa.false()),
    )
)
_EXPIRED = Statement(
    lambda: sa.select(_c.id).where(
        _c.domain == param("domain"),
        _c.state == "pending",
        _c.deadline_at <= time_param("now"),
        _c.ending.is_(None),
    )
)
_TIMED_BY_OLD_CLOCK = Statement(
    lambda: sa.select(_c.id).where(
        _later(), sa.or_(_c.backoff_s > 0, _c.created_at > time_param("now"))
    )
)


@Statement
def _RELATED() -> sa.ClauseElement:
    hooks = sa.select(failure_hooks.c.kind).where(failure_hooks.c.domain == param("domain"))
    is_own = sa.or_(_c.scheduled_for.is_not(None), _c.kind.in_(hooks))
    return sa.select(_c.id, _c.parent_id, is_own).where(
        is_due(), sa.or_(_c.linked, _c.parent_id.is_not(None), _c.scheduled_for.is_not(None))
    )


_WOKEN = Statement(
    lambda: sa.select(_c.id, _c.parent_id, sa.false()).where(
        _later(), _c.next_attempt_at <= time_param("soon"), _c.woken
    )
)
_IN_DOUBT = Statement(
    lambda: sa.select(_c.id).where(open_in_domain(), _c.state == "uncertain", _c.in_doubt)
)


def related(tx: Tx, domain: str) -> list[tuple[int, int | None, bool]]:
    """Due rows that another may have recorded, woken or let in.

    Each has its id, its parent, and whether it is a tick or a failure hook.
    """
    due = tx.all(_RELATED, domain=domain, now=tx.now)
    return due + tx.all(_WOKEN, domain=domain, now=tx.now, soon=tx.now + GATHERING_S)


def lock_if_free(tx: Tx, intent_id: int) -> Row | None:
    values = tx.one(_LOCK_IF_FREE, id=intent_id)
    return Row(*values) if values else None


def seconds_to_next(tx: Tx, domain: str) -> float | None:
    """How long until the next pending row falls due."""
    [(when,)] = tx.all(_NEXT_TIME, domain=domain, now=tx.now)
    return None if when is None else max(when - tx.now, 0.001)


def seconds_to_resumption(
    tx: Tx, domain: str, machine: str | None, kinds: Iterable[str]
) -> float | None:
    """How long until a backoff, a sleep or a timeout ends for a row of these kinds."""
    params = {"domain": domain, "machine": machine, "now": tx.now, "kinds": text_list(kinds)}
    [(when,)] = tx.all(_NEXT_RESUMPTION, **params)
    return None if when is None else max(when - tx.now, 0.001)


def has_retry(tx: Tx, domain: str, machine: str | None, kinds: Iterable[str]) -> bool:
    """Whether a row of these kinds is backing off after a failed attempt, or was woken."""
    return bool(
        tx.all(_A_RETRY, domain=domain, machine=machine, now=tx.now, kinds=text_list(kinds))
    )


def expired(tx: Tx, domain: str) -> list[int]:
    """Pending rows whose deadline has passed."""
    return _ids(tx, _EXPIRED, domain)


def timed_by_old_clock(tx: Tx, domain: str) -> list[int]:
    """Rows that may look early only because the clock was set back."""
    return _ids(tx, _TIMED_BY_OLD_CLOCK, domain)


def in_doubt(tx: Tx, domain: str) -> list[int]:
    """Uncertain rows that a probe could settle."""
    return _ids(tx, _IN_DOUBT, domain)


def _ids(tx: Tx, statement: Statement, domain: str) -> list[int]:
    return [each for (each,) in tx.all(statement, domain=domain, now=tx.now)]
