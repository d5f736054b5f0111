"""Which intents must be kept because another one has seen their outcome.

A replay finds such an intent again, by its key or its id. If it had been pruned, its effect would
run a second time; if it had been erased, the replay would fail. So it stays for as long as one
that saw it, a *reader*, could be replayed: while that is open, or could be retried.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from journal.model.redaction import ERASED
from journal.store.database import Tx
from journal.store.operator.id_lists import IdList
from journal.store.schema.core import history, intents, seen
from journal.store.sql import Statement, param, time_param

MOST_IDS = 500

_IDS = IdList(MOST_IDS)
_c = intents.c


def _with_readers(*which: sa.ColumnElement[bool]) -> sa.Select[int, int]:
    was_undone = sa.exists().where(history.c.intent_id == _c.id, history.c.event == "undoing")
    could_replay = sa.or_(_c.settled_at.is_(None), sa.and_(_c.state != "done", ~was_undone))
    # Not a join, for which a planner might start from all the intents that are not done.
    reader = sa.select(_c.id).where(_c.id == seen.c.intent_id, could_replay).scalar_subquery()
    return sa.select(seen.c.seen_id, seen.c.intent_id).where(*which, reader.is_not(None))


_READERS = Statement(
    lambda: _with_readers(seen.c.seen_id == param("id")).order_by(seen.c.intent_id)
)
_READERS_OF_MANY = Statement(lambda: _with_readers(_IDS.holds(seen.c.seen_id)))
_IS_OLD_AND_PARENT = Statement(
    lambda: sa.select(_c.settled_at <= time_param("before"), _c.parent_id).where(
        _c.id == param("id")
    )
)


@Statement
def _LOST() -> sa.ClauseElement:
    is_whole = sa.exists().where(_c.id == seen.c.seen_id, _c.payload != param("erased"))
    return sa.select(sa.func.min(seen.c.seen_id)).where(seen.c.intent_id == param("id"), ~is_whole)


def readers(tx: Tx, intent_id: int) -> list[int]:
    """The intents that have seen this one, and that are open or could be retried."""
    return [reader for _, reader in tx.all(_READERS, id=intent_id)]


def kept_for_readers(tx: Tx, ids: Sequence[int], before: float) -> set[int]:
    """Those of at most `MOST_IDS` intents with a reader that outlasts a pruning up to `before`."""
    kept: set[int] = set()
    going: set[int] = set()
    for seen_id, reader in tx.all(_READERS_OF_MANY, **_IDS.of(ids)) if ids else ():
        if seen_id not in kept and _outlasts(tx, reader, before, going):
            kept.add(seen_id)
    return kept


def _outlasts(tx: Tx, intent_id: int, before: float, going: set[int]) -> bool:
    """Whether it is open or too young to be pruned, or is kept for a parent or a reader that is.

    Merely having a reader is not enough: two failed intents that saw each other would then keep
    each other for ever. `going` collects those found not to outlast, so none is searched twice.
    """
    reached, unvisited = {intent_id}, [] if intent_id in going else [intent_id]
    while unvisited:
        current = unvisited.pop()
        if (found := tx.one(_IS_OLD_AND_PARENT, id=current, before=before)) is None:
            continue  # A parent that has been pruned.
        is_old, parent_id = found
        if not is_old:
            return True
        keepers = {*readers(tx, current), parent_id or current} - reached - going
        reached |= keepers
        unvisited += keepers
    going |= reached
    return False


def first_lost(tx: Tx, intent_id: int) -> int | None:
    """An intent that this one has seen, and that has since been pruned or erased."""
    found: int | None = tx.all(_LOST, id=intent_id, erased=ERASED)[0][0]
    return found
