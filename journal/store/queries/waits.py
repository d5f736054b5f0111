"""What parked rows wait for, by topic. Column `roused`: it has been woken for that topic."""

from collections.abc import Sequence

import sqlalchemy as sa

from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx
from journal.store.schema.core import seen, waits
from journal.store.sql import Statement, among, among_ids, as_json, assignments, param

_c = waits.c


def _on_topic() -> sa.ColumnElement[bool]:
    return sa.and_(_c.domain == param("domain"), _c.topic == param("topic"))


def _entry() -> sa.ColumnElement[bool]:
    return sa.and_(_c.intent_id == param("intent_id"), _c.topic == param("topic"))


_ADD = Statement(
    lambda: waits.insert().values(assignments(waits, ("intent_id", "topic", "domain"))),
    " ON CONFLICT (intent_id, topic) DO NOTHING",
)
_OF = Statement(lambda: sa.select(_c.topic, _c.roused).where(_c.intent_id == param("intent_id")))
_SOME_OF = Statement(
    lambda: (
        sa.select(_c.topic).where(_c.intent_id == param("intent_id")).order_by(_c.topic).limit(1)
    )
)
_CLEAR = Statement(lambda: waits.delete().where(_c.intent_id == param("intent_id")))
_DROP = Statement(lambda: waits.delete().where(_entry()))
_WAITERS = Statement(
    lambda: sa.select(_c.topic, _c.intent_id).where(
        _c.domain == param("domain"), among(_c.topic, "topics")
    )
)
_WAITING = Statement(
    lambda: sa.select(_c.intent_id).where(among_ids(_c.intent_id, "ids")).distinct()
)
_ADD_SEEN = Statement(
    lambda: seen.insert().values(assignments(seen, ("intent_id", "seen_id"))),
    " ON CONFLICT DO NOTHING",
)
_FIRST = Statement(
    lambda: (
        sa.select(_c.intent_id)
        .where(_on_topic(), _c.roused == param("roused"))
        .order_by(_c.intent_id)
        .limit(1)
    )
)
_MARK_WOKEN = Statement(lambda: waits.update().where(_entry()).values(roused=sa.true()))


def add(tx: Tx, domain: str, intent_id: int, topic: str) -> None:
    tx.run(_ADD, intent_id=intent_id, topic=topic, domain=domain)


def topics(tx: Tx, intent_id: int) -> dict[str, bool]:
    """A row's topics, each with whether it was woken for it."""
    return dict(tx.all(_OF, intent_id=intent_id))


def awaits_a_row(tx: Tx, intent_id: int) -> bool:
    """Whether it has a topic that is not a message's. Those sort first."""
    first = tx.one(_SOME_OF, intent_id=intent_id)
    return first is not None and not first[0].startswith(MESSAGE_TOPIC)


def clear(tx: Tx, intent_id: int) -> None:
    tx.run(_CLEAR, intent_id=intent_id)


def drop(tx: Tx, intent_id: int, topic: str) -> None:
    tx.run(_DROP, intent_id=intent_id, topic=topic)


def waiters(tx: Tx, domain: str, topics: Sequence[str]) -> list[tuple[str, int]]:
    """Each topic that is waited for, with the id of a row that waits for it."""
    return tx.all(_WAITERS, domain=domain, topics=as_json(topics))


def waiting_among(tx: Tx, ids: Sequence[int]) -> set[int]:
    return {each for (each,) in tx.all(_WAITING, ids=as_json(ids))}


def note_seen(tx: Tx, intent_id: int, seen_id: int) -> None:
    """Keep `seen_id` from being pruned or erased while a replay of `intent_id` may ask for it."""
    tx.run(_ADD_SEEN, intent_id=intent_id, seen_id=seen_id)


def first(tx: Tx, domain: str, topic: str, *, woken: bool) -> int | None:
    found = tx.one(_FIRST, domain=domain, topic=topic, roused=woken)
    return found[0] if found else None


def mark_woken(tx: Tx, intent_id: int, topic: str) -> None:
    tx.run(_MARK_WOKEN, intent_id=intent_id, topic=topic)
