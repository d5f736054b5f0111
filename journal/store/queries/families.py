"""The intents between which a value can travel, and the JSON that they hold."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from journal.model.codec import large
from journal.model.records import plain
from journal.store.database import Tx
from journal.store.queries import chunks
from journal.store.schema.core import events, history, intents, seen, steps
from journal.store.sql import Statement, among_ids, as_json, may_contain, param

ALL = 2**62
_IDS_AT_ONCE = 1000
_c, _s = intents.c, steps.c


@Statement
def _ANCESTORS() -> sa.ClauseElement:
    columns = _c.id, _c.kind, _c.parent_id
    above = sa.select(*columns).where(_c.id == param("id")).cte("above", recursive=True)
    is_parent = _c.id == above.c.parent_id, _c.id < above.c.id
    above = above.union_all(sa.select(*columns).where(*is_parent))
    return sa.select(above.c.id, above.c.kind).limit(param("most"))


@Statement
def _TREE() -> sa.ClauseElement:
    tree = sa.select(_c.id, _c.kind).where(_c.id == param("id")).cte("tree", recursive=True)
    tree = tree.union(sa.select(_c.id, _c.kind).where(_c.parent_id == tree.c.id))
    return sa.select(tree.c.id, tree.c.kind)


_SOME_CHILDREN = Statement(
    lambda: sa.select(_c.id, _c.kind).where(among_ids(_c.parent_id, "ids")).limit(param("most"))
)


def _has_fields(column: sa.Column[str]) -> sa.ColumnElement[bool]:
    return may_contain(column, "{")


def _documents(column: sa.Column[str], owner: sa.Column[int]) -> sa.Select[str]:
    return sa.select(column).where(among_ids(owner, "ids"), _has_fields(column))


_DOCUMENTS = Statement(
    lambda: sa.union_all(
        _documents(_c.payload, _c.id),
        _documents(_c.result, _c.id),
        _documents(_s.result, _s.intent_id),
        _documents(events.c.value, events.c.intent_id),
    )
)
_INPUTS = Statement(
    lambda: sa.select(_s.result).where(
        _s.intent_id == param("id"), _s.sort.in_(["receive", "claim", "result"])
    )
)
_SEEN = Statement(lambda: sa.select(seen.c.seen_id).where(among_ids(seen.c.intent_id, "ids")))
_TAKEN = Statement(
    lambda: sa.select(_s.message_id, sa.case((_s.sort == "claim", _s.result))).where(
        among_ids(_s.intent_id, "ids"), _s.sort.in_(["receive", "claim"]), _s.state == "done"
    )
)
_EVENTS = Statement(
    lambda: sa.select(history.c.detail).where(
        among_ids(history.c.intent_id, "ids"), history.c.event == param("event")
    )
)


def ancestors(tx: Tx, intent_id: int, most: int = ALL) -> dict[int, str]:
    """The kinds of an intent and of those above it, by id."""
    return dict(tx.all(_ANCESTORS, id=intent_id, most=most))


def tree(tx: Tx, intent_id: int, most: int = ALL) -> dict[int, str]:
    """The kinds of an intent and of those below it, by id. With `most`, of the nearest."""
    if most == ALL:
        return dict(tx.all(_TREE, id=intent_id))
    # A recursive query would read all of a row's children before it applied the limit.
    found = level = ancestors(tx, intent_id, min(most, 1))
    while level and len(found) < most:
        level = dict(tx.all(_SOME_CHILDREN, ids=as_json(list(level)), most=most - len(found)))
        level = {each: kind for each, kind in level.items() if each not in found}
        found = found | level
    return found


def sources(tx: Tx, ids: Collection[int]) -> set[int]:
    """The intents whose outcomes these have seen, their messages, and their originals."""
    found = {each for (each,) in _for_ids(tx, _SEEN, ids)}
    return found | messages_taken(tx, ids) | originals(tx, ids)


def messages_taken(tx: Tx, ids: Collection[int]) -> set[int]:
    found = set()
    for received, claimed in _for_ids(tx, _TAKEN, ids):
        message = plain(claimed)
        found.add(message.get("id") if isinstance(message, dict) else received)
    return {each for each in found if isinstance(each, int)}


def originals(tx: Tx, ids: Collection[int]) -> set[int]:
    """The intents of which these are forks."""
    return _named_in_events(tx, ids, "forked")


def forks(tx: Tx, intent_id: int) -> list[int]:
    return sorted(_named_in_events(tx, [intent_id], "fork made"))


def _named_in_events(tx: Tx, ids: Collection[int], event: str) -> set[int]:
    details = _for_ids(tx, _EVENTS, ids, event=event)
    return {int(found[1]) for (each,) in details if (found := re.search(r"intent (\d+)", each))}


def documents(tx: Tx, ids: Collection[int]) -> Iterator[str]:
    """Their payloads, results, steps' results and emitted values, where those have any field."""
    for (each,) in _for_ids(tx, _DOCUMENTS, ids):
        with contextlib.suppress(chunks.Damaged):
            yield large.as_json(chunks.get(tx, each))


def inputs(tx: Tx, intent_id: int) -> list[str]:
    """The messages that an intent has taken, and the results of others that it has waited for."""
    return [each for (each,) in tx.all(_INPUTS, id=intent_id)]


def _for_ids(
    tx: Tx, statement: Statement, ids: Collection[int], **more: str
) -> Iterator[tuple[Any, ...]]:
    ordered = sorted(ids)
    for start in range(0, len(ordered), _IDS_AT_ONCE):
        yield from tx.all(statement, ids=as_json(ordered[start : start + _IDS_AT_ONCE]), **more)
