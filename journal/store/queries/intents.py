"""Reading and changing intents and their history."""

import functools
import itertools
import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from journal.model.records import Row
from journal.model.text import storable
from journal.store.database import Tx
from journal.store.queries import pauses
from journal.store.schema.core import history, intents
from journal.store.sql import (
    Statement,
    among_ids,
    as_json,
    assignments,
    entries,
    param,
    readable,
    time_param,
    unless_present,
    value_at,
)

_c = intents.c
_FIELDS = Row.__struct_fields__
_CHANGING = (
    *("state", "attempt", "max_attempts", "fence", "owner_id", "started_at", "next_attempt_at"),
    *("backoff_s", "deadline_at", "settled_at", "result", "error", "crashes", "in_doubt"),
    *("cancel_requested", "ending", "undo_attempt", "waiting_for", "waiting_on", "has_probe"),
    *("linked", "woken", "abandoned", "interrupt", "timeout_at", "awaited"),
    *("limit_name", "awaited_limit", "skip_undo"),
)
_SET_BY_CLAIM = (
    *("state", "attempt", "undo_attempt", "fence", "owner_id", "started_at", "timeout_at"),
    *("next_attempt_at", "waiting_for", "waiting_on", "woken", "limit_name", "has_probe"),
    *("has_undo", "at_most_once", "max_attempts", "default_retry"),
)
_claimed_values = operator.attrgetter(*_SET_BY_CLAIM)

# A new row binds only the columns that differ from their defaults, so that an option which it
# does not use costs it nothing.
_BLANK = Row(0, "", "", None, "pending", "", 1, None, False, 0.0)
_NEVER_NEW = (
    *("id", "backoff_s", "settled_at", "result", "error", "crashes", "in_doubt", "ending"),
    *("cancel_requested", "undo_attempt", "waiting_for", "woken", "abandoned", "interrupt"),
    *("needs_format", "awaited_limit", "skip_undo"),
)
_ALWAYS = ("domain", "kind", "created_at", "nonce")
_CONSTANT = (
    *("state", "attempt", "fence", "at_most_once", "awaited", "linked", "attended"),
    *("has_probe", "has_undo", "default_retry"),
)
"""These have few values, which go into the statement's text: SQLite is slow to bind a boolean."""
_OPTIONAL = tuple(
    name for name in _FIELDS if name not in (*_NEVER_NEW, *_ALWAYS, *_CONSTANT, "key", "payload")
)
_constants, _options = operator.attrgetter(*_CONSTANT), operator.attrgetter(*_OPTIONAL)
_DEFAULTS = _options(_BLANK)
_shared_values = operator.attrgetter(*_ALWAYS, *_CONSTANT, *_OPTIONAL)

_LONGEST_SHARED_CHARS = 2000
"""A longer payload or result gains nothing from a statement that it shares with other rows."""
_MOST_RESULTS = 128
"""SQLite finds each result of a shared statement by a walk through the JSON."""


def select_rows() -> sa.Select[Any]:
    """A select whose tuples are the arguments of `Row`."""
    return sa.select(*readable(intents, _FIELDS))


def open_in_domain() -> sa.ColumnElement[bool]:
    """The condition that the index over open rows answers."""
    return sa.and_(_c.settled_at.is_(None), _c.domain == param("domain"))


def still_held(fence: str = "fence") -> sa.ColumnElement[bool]:
    # The state is wrapped so that no planner prefers the index over open rows to the id.
    running = sa.func.coalesce(_c.state, "") == "running"
    return sa.and_(_c.id == param("id"), _c.fence == param(fence), running)


class Status(NamedTuple):
    """What a running handler must know of its own row."""

    cancel_requested: bool
    abandoned: bool
    linked: bool
    budgets: str | None


def _select_status() -> sa.Select[Any]:
    return sa.select(*(_c[name] for name in Status._fields)).where(still_held())


@functools.cache
def _insertion(
    constants: tuple[Any, ...], is_set: tuple[bool, ...], is_keyed: bool, is_many: bool
) -> Statement:
    """For many rows, `payload` is a JSON object: from each key, or any name, to its payload."""
    values = assignments(intents, (*_ALWAYS, *itertools.compress(_OPTIONAL, is_set)))
    values |= {name: _constant(each) for name, each in zip(_CONSTANT, constants, strict=True)}
    conditions: list[sa.ColumnElement[bool]] = [sa.true()]
    if constants[0] == "running":
        conditions = [~sa.exists().where(pauses.of_kind())]
    key, values["payload"] = param("key"), param("payload")
    if is_many:
        each = entries("payload")
        key, values["payload"] = each.c.key, each.c.value
        if is_keyed:  # All or none, since the ids would not tell which were skipped.
            same_kind = _c.domain == param("domain"), _c.kind == param("kind")
            keys = sa.select(entries("payload").c.key)
            conditions.append(~sa.exists().where(*same_kind, _c.key.in_(keys)))
    if is_keyed:
        values["key"] = key
    chosen = sa.select(*(value.label(name) for name, value in values.items())).where(*conditions)
    insert = intents.insert().from_select(list(values), chosen)
    return unless_present(lambda: insert) if is_keyed else Statement(lambda: insert)


def _constant(value: Any) -> sa.ColumnElement[Any]:
    return sa.null() if value is None else sa.literal(value)


def _success(*, is_many: bool, is_linked: bool) -> sa.Update:
    update = intents.update().values(state="done", error=sa.null(), in_doubt=sa.false())
    update = update.values(settled_at=time_param("now"))
    if is_many:
        update = update.where(_held_among()).values(result=value_at(_c.id, "results"))
    else:
        update = update.where(still_held()).values(result=param("result"))
    if is_linked:
        return update.values(abandoned=sa.false())
    return update.where(~_c.linked, ~_c.abandoned)


def _held_among(state: str = "running") -> sa.ColumnElement[bool]:
    """Like `still_held`, for several rows that have the same fence."""
    in_state = sa.func.coalesce(_c.state, "") == state
    return sa.and_(among_ids(_c.id, "ids"), _c.fence == param("fence"), in_state)


_SUCCEED = {
    (many, linked): Statement(functools.partial(_success, is_many=many, is_linked=linked))
    for many in (False, True)
    for linked in (False, True)
}
_SUCCEEDED = Statement(lambda: sa.select(_c.id).where(_held_among("done")))
_CLAIM = Statement(
    lambda: (
        intents.update().where(among_ids(_c.id, "ids")).values(assignments(intents, _SET_BY_CLAIM))
    )
)
_BY_IDS = Statement(lambda: select_rows().where(among_ids(_c.id, "ids")).order_by(_c.id))
_LOCK_BY_IDS = Statement(
    lambda: select_rows().where(among_ids(_c.id, "ids")).order_by(_c.id).with_for_update()
)
_WITH_CHILDREN = Statement(
    lambda: sa.select(_c.parent_id).where(among_ids(_c.parent_id, "ids")).distinct()
)
_UNBLOCK = Statement(
    lambda: (
        intents.update()
        .where(among_ids(_c.id, "ids"), sa.func.coalesce(_c.state, "") == "pending", ~_c.abandoned)
        .values(waiting_for=sa.null(), waiting_on=sa.null())
        .values(
            next_attempt_at=sa.case(
                (_c.next_attempt_at < time_param("now"), _c.next_attempt_at),
                else_=time_param("now"),
            )
        )
    )
)
_BY_ID = Statement(lambda: select_rows().where(_c.id == param("id")))
_LOCK_BY_ID = Statement(lambda: select_rows().where(_c.id == param("id")).with_for_update())
_BY_KEY = Statement(
    lambda: select_rows().where(
        _c.domain == param("domain"), _c.kind == param("kind"), _c.key == param("key")
    )
)
_SAVE = Statement(
    lambda: intents.update().where(_c.id == param("id")).values(assignments(intents, _CHANGING))
)
_OPEN_IDS = Statement(lambda: sa.select(_c.id).where(open_in_domain()))
_OPEN_IN_TURN = Statement(
    lambda: sa.select(_c.id, _c.priority, _c.group_name, _c.subjects).where(open_in_domain())
)
_DEBOUNCED = Statement(
    lambda: (
        select_rows()
        .where(open_in_domain(), _c.kind == param("kind"), _c.debounce == param("name"))
        .where(sa.func.coalesce(_c.state, "") == "pending", _c.started_at.is_(None))
        .with_for_update()
    )
)
_RUNNING = Statement(
    lambda: sa.select(_c.id, _c.fence, _c.owner_id).where(open_in_domain(), _c.state == "running")
)
_CHILDREN = Statement(
    lambda: sa.select(_c.id, _c.awaited, _c.settled_at.is_(None)).where(_c.parent_id == param("id"))
)
_KEYED_CHILDREN = Statement(
    # Wrapped, so that the index over keys is not preferred to the parent's.
    lambda: select_rows().where(
        _c.parent_id == param("id"), sa.func.length(_c.key) > 0, ~_c.attended
    )
)
_INTERRUPTED = Statement(
    lambda: sa.select(_c.id).where(open_in_domain(), _c.state == "running", _c.interrupt)
)
_PARENT = Statement(lambda: sa.select(_c.parent_id).where(_c.id == param("id"), _c.awaited))
_STATUS = Statement(lambda: _select_status())
_LOCK_STATUS = Statement(lambda: _select_status().with_for_update())
_LINK = Statement(lambda: intents.update().where(_c.id == param("id")).values(linked=sa.true()))
_OVERDUE = Statement(
    lambda: intents.update().where(still_held()).values(timeout_at=time_param("when"))
)
_PROGRESS = Statement(
    lambda: (
        intents.update()
        .where(still_held())
        .values(
            attempt=sa.case((_c.ending.is_(None), 1), else_=_c.attempt),
            undo_attempt=sa.case((_c.ending.is_(None), 0), else_=1),
            crashes=0,
        )
    )
)
_ADD_EVENT = Statement(lambda: history.insert().values(assignments(history, history.c.keys()[1:])))


@Statement
def _TRIM_EVENTS() -> sa.ClauseElement:
    other = history.alias("other")
    theirs = sa.select(other.c.id).where(
        other.c.intent_id == param("id"), other.c.event == param("event")
    )
    latest_too_old = theirs.order_by(other.c.id.desc()).limit(1).offset(param("kept"))
    return history.delete().where(
        history.c.intent_id == param("id"),
        history.c.event == param("event"),
        history.c.id <= latest_too_old.scalar_subquery(),
    )


def insert(tx: Tx, rows: Sequence[Row]) -> None:
    """Add rows, and set their ids. Rows that differ only in key and payload share a statement.

    A row keeps the id 0 if its key is taken, or if it is `running` and its kind is paused.
    """
    for alike in [rows] if len(rows) == 1 else _alike(tx, rows):
        first, params = alike[0], asdict(alike[0])
        is_set = tuple(map(operator.ne, _options(first), _DEFAULTS))
        form = _constants(first), is_set, first.key is not None
        if len(alike) == 1:
            first.id = tx.insert(_insertion(*form, False), params) or 0
            continue
        payloads = {row.key or str(number): row.payload for number, row in enumerate(alike)}
        params["payload"] = as_json(payloads)
        ids = tx.insert_all(_insertion(*form, True), params) if len(payloads) == len(alike) else ()
        for row, new_id in zip(alike, ids, strict=False):
            row.id = new_id
        for row in () if ids else alike:
            insert(tx, [row])


def _alike(tx: Tx, rows: Sequence[Row]) -> list[Sequence[Row]]:
    def likeness(row: Row) -> object:
        # On PostgreSQL another transaction could take one of the keys at the same moment.
        may_share = row.key is None or tx.dialect == "sqlite"
        is_small = len(row.payload) <= _LONGEST_SHARED_CHARS
        return (_shared_values(row), row.key is None) if may_share and is_small else object()

    return [list(group) for _, group in itertools.groupby(rows, likeness)]


def save_claims(tx: Tx, rows: Sequence[Row]) -> None:
    """Write what a claim has changed in rows that this transaction has locked."""
    alike: dict[object, list[Row]] = {}
    for row in rows:
        alike.setdefault(_claimed_values(row), []).append(row)
    for group in alike.values():
        tx.execute(_CLAIM, asdict(group[0]) | {"ids": as_json([row.id for row in group])})


def save_successes(tx: Tx, rows: Sequence[Row]) -> set[int]:
    """Write what `transitions.succeeded` has changed, with no read. Returns the ids written.

    A row is left as it is if its fence has moved on, or if it has been linked to others since its
    claim, so that the caller does not know all that its end entails.
    """
    written: set[int] = set()
    alike: dict[object, list[Row]] = {}
    for row in rows:
        is_small = len(row.result or "") <= _LONGEST_SHARED_CHARS
        alike.setdefault((row.fence, row.linked) if is_small else row.id, []).append(row)
    for group in alike.values():
        for start in range(0, len(group), _MOST_RESULTS):
            some = group[start : start + _MOST_RESULTS]
            first, is_many = some[0], len(some) > 1
            params = {"id": first.id, "fence": first.fence, "result": first.result, "now": tx.now}
            ids: Collection[int] = (first.id,)
            if is_many:
                ids = results = {row.id: row.result for row in some}
                params |= {"ids": as_json(list(results)), "results": as_json(results)}
            if tx.execute(_SUCCEED[is_many, first.linked], params).rowcount == len(some):
                written.update(ids)
            elif is_many:  # Whoever else settles a row moves its fence on.
                written.update(each for (each,) in tx.all(_SUCCEEDED, **params))
    return written


def unblock(tx: Tx, ids: Sequence[int]) -> None:
    """Make these rows due, if they are parked."""
    tx.run(_UNBLOCK, ids=as_json(ids), now=tx.now)
    tx.topics += ids
    tx.announce()


def load_all(tx: Tx, ids: Sequence[int]) -> list[Row]:
    """Those of these rows that exist, in the order given; in a writing transaction, locked."""
    found = tx.all(_LOCK_BY_IDS if tx.writing else _BY_IDS, ids=as_json(ids)) if ids else ()
    rows = {values[0]: Row(*values) for values in found}
    return [rows[each] for each in ids if each in rows]


def with_children(tx: Tx, ids: Sequence[int]) -> set[int]:
    return {each for (each,) in tx.all(_WITH_CHILDREN, ids=as_json(ids))}


def load(tx: Tx, intent_id: int) -> Row | None:
    """Read a row; in a writing transaction, lock it too."""
    values = tx.one(_LOCK_BY_ID if tx.writing else _BY_ID, id=intent_id)
    return Row(*values) if values else None


def peek(tx: Tx, intent_id: int) -> Row | None:
    """Read a row without locking it."""
    values = tx.one(_BY_ID, id=intent_id)
    return Row(*values) if values else None


def find(tx: Tx, domain: str, kind: str, key: str) -> Row | None:
    values = tx.one(_BY_KEY, domain=domain, kind=kind, key=key)
    return Row(*values) if values else None


def save(tx: Tx, row: Row) -> None:
    """Write back a row that `load` returned in this transaction."""
    tx.execute(_SAVE, asdict(row))


def open_ids(tx: Tx, domain: str) -> list[int]:
    return sorted(intent_id for (intent_id,) in tx.all(_OPEN_IDS, domain=domain))


def open_with_order(tx: Tx, domain: str) -> list[tuple[int, int, str, str | None]]:
    """The id, priority, group and subjects of each open row."""
    return sorted(tx.all(_OPEN_IN_TURN, domain=domain))


def debounced(tx: Tx, domain: str, kind: str, name: str) -> list[Row]:
    """The rows of a debounce name that have not started, locked along with the name."""
    tx.lock(f"debounce {domain} {kind} {name}")
    return [Row(*values) for values in tx.all(_DEBOUNCED, domain=domain, kind=kind, name=name)]


def running(tx: Tx, domain: str) -> list[tuple[int, int, int]]:
    """The id, fence and owner of each running row."""
    return tx.all(_RUNNING, domain=domain)


def children(tx: Tx, parent_id: int) -> list[tuple[int, bool, bool]]:
    """Each child's id, whether its parent waits for it, and whether it is open."""
    return tx.all(_CHILDREN, id=parent_id)


def keyed_children(tx: Tx, parent_id: int) -> list[Row]:
    return [Row(*values) for values in tx.all(_KEYED_CHILDREN, id=parent_id)]


def interrupted(tx: Tx, domain: str) -> set[int]:
    """The running rows whose handlers are to be cancelled where they wait."""
    return {each for (each,) in tx.all(_INTERRUPTED, domain=domain)}


def with_waiting_ancestors(tx: Tx, intent_id: int) -> list[int]:
    """A row and the rows that it runs inside of, nearest first."""
    chain = [intent_id]
    while (parent := tx.one(_PARENT, id=chain[-1])) and parent[0] not in chain:
        chain.append(parent[0])
    return chain


def status(tx: Tx, row: Row) -> Status | None:
    """None if the row's fence has moved on. In a writing transaction, it then cannot."""
    values = tx.one(_LOCK_STATUS if tx.writing else _STATUS, id=row.id, fence=row.fence)
    return Status(*values) if values else None


def link(tx: Tx, intent_id: int) -> None:
    tx.run(_LINK, id=intent_id)


def set_timeout(tx: Tx, row: Row, when: float | None) -> None:
    tx.run(_OVERDUE, id=row.id, fence=row.fence, when=when)


def note_progress(tx: Tx, row: Row) -> None:
    """Restart a running row's count of attempts."""
    tx.run(_PROGRESS, id=row.id, fence=row.fence)


def add_event(tx: Tx, row: Row, event: str, detail: str) -> None:
    """Leave a history row about the attempt that `row` shows."""
    tx.run(
        _ADD_EVENT,
        intent_id=row.id,
        at=tx.now,
        event=event,
        attempt=row.attempt,
        owner_id=row.owner_id,
        started_at=row.started_at,
        detail=storable(detail),
    )


def trim_events(tx: Tx, intent_id: int, event: str, kept: int) -> None:
    """Keep only the latest of a row's events of one sort."""
    tx.run(_TRIM_EVENTS, id=intent_id, event=event, kept=kept)
