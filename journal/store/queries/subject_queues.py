"""The queue that open intents form on each subject.

A position (column `place`) is a string of digits, and the queue is their sorted order. A nested
intent's position extends its ancestor's, so it comes before everyone behind that ancestor, and
ignores the ancestor itself. A delayed intent has no position until it falls due.
"""

import hashlib
import json
from collections.abc import Sequence

import sqlalchemy as sa

from journal.model.records import Row
from journal.model.text import MAX_NAME_BYTES
from journal.store.database import Tx
from journal.store.queries import catalog
from journal.store.schema.core import lines
from journal.store.sql import Statement, assignments, param, time_param

_WIDTH = 12
_c = lines.c


def _in_queue() -> sa.ColumnElement[bool]:
    return sa.and_(_c.domain == param("domain"), _c.subject == param("subject"))


def _entry() -> sa.ColumnElement[bool]:
    return sa.and_(_c.intent_id == param("intent_id"), _c.subject == param("subject"))


def ahead_of(mine: sa.FromClause, other: sa.FromClause) -> sa.ColumnElement[bool]:
    """Whether the entry `other` must end before the entry `mine` may run."""
    return sa.and_(
        other.c.domain == mine.c.domain,
        other.c.subject == mine.c.subject,
        other.c.place < mine.c.place,
        sa.func.substr(mine.c.place, 1, sa.func.length(other.c.place)) != other.c.place,
    )


@Statement
def _BLOCKER() -> sa.ClauseElement:
    other = lines.alias("other")
    first = sa.select(other.c.intent_id).where(ahead_of(lines, other)).order_by(other.c.place)
    head = first.limit(1).correlate(lines).scalar_subquery()
    return sa.select(head).where(_c.intent_id == param("intent_id"))


_ADD = Statement(lambda: lines.insert().values(assignments(lines, lines.c.keys())))


@Statement
def _LAST() -> sa.ClauseElement:
    """The last position in a queue, and whether any row has yet to be given one."""
    last = sa.select(sa.func.max(_c.place)).where(_in_queue()).scalar_subquery()
    return sa.select(last, sa.exists().where(_in_queue(), _c.place.is_(None)))


_POSITION = Statement(lambda: sa.select(_c.place).where(_entry()))
_FALLEN_DUE = Statement(
    lambda: (
        sa.select(_c.intent_id)
        .where(_in_queue(), _c.place.is_(None), _c.joins_at <= time_param("now"))
        .order_by(_c.joins_at, _c.intent_id)
    )
)
_ADMIT = Statement(
    lambda: lines.update().where(_entry()).values(place=param("place"), joins_at=sa.null())
)
_DELAYED_IN = Statement(
    lambda: sa.select(_c.domain, _c.subject).where(
        _c.intent_id == param("intent_id"), _c.place.is_(None)
    )
)
_LEAVE = Statement(lambda: lines.delete().where(_c.intent_id == param("intent_id")))
_MEMBERS = Statement(
    lambda: sa.select(_c.intent_id).where(_in_queue(), _c.place.is_not(None)).order_by(_c.place)
)
_HEAD = Statement(
    lambda: (
        sa.select(_c.intent_id)
        .where(_in_queue(), _c.place.is_not(None))
        .order_by(_c.place)
        .limit(1)
    )
)


def _indexable(subject: str) -> str:
    data = subject.encode()
    return subject if len(data) <= MAX_NAME_BYTES else f"sha256:{hashlib.sha256(data).hexdigest()}"


def subjects_of(row: Row) -> list[str]:
    return json.loads(row.subjects) if row.subjects else []


def lock(tx: Tx, domain: str, subjects: Sequence[str]) -> None:
    """Keep others from joining these queues until the transaction ends."""
    tx.lock(*(f"line {domain} {_indexable(subject)}" for subject in subjects))


def join(tx: Tx, row: Row, *, within: Sequence[int] = (), joins_at: float | None = None) -> None:
    """Enter a row's queues: at the back, at the position of a row it runs `within`, or later."""
    subjects = subjects_of(row)
    lock(tx, row.domain, subjects)
    catalog.note_subjects(tx, row.domain, row.id, subjects)
    for subject in map(_indexable, subjects):
        position = None
        if joins_at is None:
            position = _inherited(tx, subject, within, row.id) or _back(tx, row.domain, subject)
        tx.run(
            _ADD,
            intent_id=row.id,
            subject=subject,
            domain=row.domain,
            place=position,
            joins_at=joins_at,
        )


def rejoin_at_front(tx: Tx, row: Row) -> None:
    """Put a row that had reached the head of its queues back there."""
    for subject in map(_indexable, subjects_of(row)):
        front = f"{0:0{_WIDTH}}{row.id:0{_WIDTH}}"
        tx.run(
            _ADD, intent_id=row.id, subject=subject, domain=row.domain, place=front, joins_at=None
        )


def admit_delayed(tx: Tx, row: Row) -> None:
    """Give a position to a delayed row that is due, after those that fell due before it."""
    delayed = {subject for _, subject in tx.all(_DELAYED_IN, intent_id=row.id)}
    # By the row's own list, which raises if it is damaged, so that such a row is never claimed.
    for subject in map(_indexable, subjects_of(row)):
        if subject in delayed:
            lock(tx, row.domain, [subject])
            back = _back(tx, row.domain, subject)
            if tx.one(_POSITION, intent_id=row.id, subject=subject) == (None,):  # Made due early.
                tx.run(_ADMIT, intent_id=row.id, subject=subject, place=back)


def _inherited(tx: Tx, subject: str, ancestors: Sequence[int], intent_id: int) -> str | None:
    for ancestor in ancestors:
        if (entry := tx.one(_POSITION, intent_id=ancestor, subject=subject)) and entry[0]:
            return f"{entry[0]}{intent_id:0{_WIDTH}}"
    return None


def _back(tx: Tx, domain: str, subject: str) -> str:
    [(last, has_delayed)] = tx.all(_LAST, domain=domain, subject=subject)
    number = int(last[:_WIDTH]) + 1 if last else 1
    due = tx.all(_FALLEN_DUE, domain=domain, subject=subject, now=tx.now) if has_delayed else ()
    for (delayed,) in due:
        tx.run(_ADMIT, intent_id=delayed, subject=subject, place=f"{number:0{_WIDTH}}")
        number += 1
    return f"{number:0{_WIDTH}}"


def blocker(tx: Tx, intent_id: int) -> int | None:
    """The row at the head of a queue in which this one must still wait."""
    heads = (head for (head,) in tx.all(_BLOCKER, intent_id=intent_id) if head is not None)
    return min(heads, default=None)


def ahead_or_will_be(tx: Tx, intent_id: int) -> list[int]:
    """The rows that this one waits for in its queues, or will once its delay is over."""
    heads = [head(tx, *each) for each in tx.all(_DELAYED_IN, intent_id=intent_id)]
    return [each for each in (blocker(tx, intent_id), *heads) if each is not None]


def leave(tx: Tx, intent_id: int) -> None:
    tx.run(_LEAVE, intent_id=intent_id)


def members(tx: Tx, domain: str, subject: str) -> list[int]:
    """The open rows in a queue, in order."""
    return [each for (each,) in tx.all(_MEMBERS, domain=domain, subject=_indexable(subject))]


def head(tx: Tx, domain: str, subject: str) -> int | None:
    first = tx.one(_HEAD, domain=domain, subject=_indexable(subject))
    return first[0] if first else None
