"""Reading and changing tasks, their results, settled actions, hand-offs and directories."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import msgspec
import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.schema.tasks import (
    OPEN,
    task_actions,
    task_directories,
    task_handoffs,
    task_results,
    tasks,
)
from journal.store.sql import Statement, assignments, param, unless_present

Values = dict[str, Any]

_c = tasks.c
_FIELDS = tuple(
    each.name for each in _c if each.name not in ("domain", "folded_id", "created_at", "updated_at")
)
_BULKY = ("child_ids", "action_data", "summary", "result", "data")
_OUTLINE = tuple(name for name in _FIELDS if name not in _BULKY)
_LISTS = frozenset({"awaiting", "child_ids"})
_RESULT = ("child_id", "outcome", "result", "error")


def _where(table: sa.Table, *names: str) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == param(name) for name in ("domain", *names)))


def _select(table: sa.Table, fields: tuple[str, ...], *names: str) -> sa.Select[Any]:
    return sa.select(*table.c[fields]).where(_where(table, *names))


def _insert(table: sa.Table, *, skip: str = "") -> sa.Insert:
    return table.insert().values(assignments(table, (c.name for c in table.c if c.name != skip)))


_LOAD = Statement(lambda: _select(tasks, _FIELDS, "id"))
_TWIN = Statement(lambda: _select(tasks, ("id",), "folded_id"))
_CHILDREN = Statement(lambda: _select(tasks, ("id",), "parent_id"))
_ALL = Statement(lambda: _select(tasks, _OUTLINE).order_by(_c.created_at, _c.id))
# The statuses are spelled out so that SQLite prefers the index over open tasks to the key.
_OPEN = Statement(
    lambda: _select(tasks, _OUTLINE).where(
        OPEN, _c.status.in_(("active", "delegated", "interrupted"))
    )
)
_ADD = Statement(lambda: _insert(tasks))
_ADD_RESULT = unless_present(lambda: _insert(task_results, skip="id"))
_RESULTS = Statement(lambda: _select(task_results, _RESULT, "task_id").order_by(task_results.c.id))
_ONE_RESULT = Statement(lambda: _select(task_results, _RESULT, "task_id", "child_id"))
_DROP_RESULTS = Statement(lambda: task_results.delete().where(_where(task_results, "task_id")))
_ADD_ACTION = unless_present(lambda: _insert(task_actions))
_ACTION = Statement(lambda: _select(task_actions, ("outcome",), "task_id", "action_id"))
_DROP_ACTIONS = Statement(lambda: task_actions.delete().where(_where(task_actions, "task_id")))
_ADD_HANDOFF = Statement(lambda: _insert(task_handoffs))
_DROP_HANDOFF = Statement(
    lambda: task_handoffs.delete().where(task_handoffs.c.intent_id == param("intent_id"))
)
_HANDOFFS = Statement(lambda: _select(task_handoffs, ("intent_id",), "task_id"))
_DOMAIN_HANDOFFS = Statement(lambda: _select(task_handoffs, ("intent_id",)))
_OPEN_INTENTS = Statement(
    lambda: sa.select(intents.c.id).where(
        open_in_domain(), sa.func.substr(intents.c.kind, 1, 6) == "tasks."
    )
)
_DIRECTORY = Statement(lambda: _select(task_directories, ("directory",), "machine"))
_ADD_DIRECTORY = Statement(lambda: _insert(task_directories))
_DROP_DIRECTORY = Statement(
    lambda: task_directories.delete().where(_where(task_directories, "machine"))
)


_encode_ids = json.JSONEncoder(ensure_ascii=False).encode
_decode_ids = msgspec.json.Decoder(tuple[str, ...]).decode


@functools.cache
def _update(*names: str) -> Statement:
    changes = assignments(tasks, (*names, "updated_at"))
    return Statement(lambda: tasks.update().where(_where(tasks, "id")).values(changes))


def _values(names: tuple[str, ...], row: tuple[Any, ...]) -> Values:
    values = dict(zip(names, row, strict=True))
    for name in _LISTS:
        if name in values:
            values[name] = _decode_ids(values[name])
    for name in "external", "hosted", "lost":
        values[name] = bool(values[name])
    return values


def _params(tx: Tx, domain: str, values: Values) -> Values:
    lists = {name: _encode_ids(values[name]) for name in _LISTS if name in values}
    return {**values, **lists, "domain": domain, "updated_at": tx.now}


def load(tx: Tx, domain: str, task_id: str) -> Values | None:
    row = tx.one(_LOAD, domain=domain, id=task_id)
    return None if row is None else _values(_FIELDS, row)


def open_outlines(tx: Tx, domain: str) -> list[Values]:
    """The tasks that have not ended, without their data."""
    return [_values(_OUTLINE, row) for row in tx.all(_OPEN, domain=domain)]


def all_outlines(tx: Tx, domain: str) -> list[Values]:
    """Every task, oldest first, without its data."""
    return [_values(_OUTLINE, row) for row in tx.all(_ALL, domain=domain)]


def with_folded_id(tx: Tx, domain: str, folded_id: str) -> str | None:
    row = tx.one(_TWIN, domain=domain, folded_id=folded_id)
    return row[0] if row else None


def children(tx: Tx, domain: str, task_id: str) -> list[str]:
    return sorted(child for (child,) in tx.all(_CHILDREN, domain=domain, parent_id=task_id))


def add(tx: Tx, domain: str, values: Values, folded_id: str) -> None:
    tx.execute(_ADD, _params(tx, domain, values) | {"folded_id": folded_id, "created_at": tx.now})


def update(tx: Tx, domain: str, task_id: str, changes: Values) -> None:
    tx.execute(_update(*changes), _params(tx, domain, changes) | {"id": task_id})


def add_result(tx: Tx, domain: str, task_id: str, values: Mapping[str, Any]) -> bool:
    """False if this child's result was there already."""
    return bool(tx.run(_ADD_RESULT, domain=domain, task_id=task_id, at=tx.now, **values))


def results(tx: Tx, domain: str, task_id: str) -> list[tuple[Any, ...]]:
    return tx.all(_RESULTS, domain=domain, task_id=task_id)


def result(tx: Tx, domain: str, task_id: str, child_id: str) -> tuple[Any, ...] | None:
    return tx.one(_ONE_RESULT, domain=domain, task_id=task_id, child_id=child_id)


def settle_action(tx: Tx, domain: str, values: Mapping[str, Any]) -> None:
    tx.run(_ADD_ACTION, domain=domain, at=tx.now, **values)


def action_outcome(tx: Tx, domain: str, task_id: str, action_id: str) -> str | None:
    row = tx.one(_ACTION, domain=domain, task_id=task_id, action_id=action_id)
    return row[0] if row else None


def forget(tx: Tx, domain: str, task_id: str) -> None:
    """Drop the results and actions of a deleted task."""
    for statement in _DROP_RESULTS, _DROP_ACTIONS:
        tx.run(statement, domain=domain, task_id=task_id)


def add_handoff(tx: Tx, domain: str, task_id: str, intent_id: int) -> None:
    tx.run(_ADD_HANDOFF, domain=domain, task_id=task_id, intent_id=intent_id)


def drop_handoff(tx: Tx, intent_id: int) -> None:
    tx.run(_DROP_HANDOFF, intent_id=intent_id)


def handoffs(tx: Tx, domain: str, task_id: str | None = None) -> list[int]:
    """The intents that hand one task, or any, to a host, oldest first."""
    if task_id is None:
        return sorted(each for (each,) in tx.all(_DOMAIN_HANDOFFS, domain=domain))
    return sorted(each for (each,) in tx.all(_HANDOFFS, domain=domain, task_id=task_id))


def open_intents(tx: Tx, domain: str) -> list[int]:
    """The open file writes and hand-offs of all tasks, oldest first."""
    return sorted(each for (each,) in tx.all(_OPEN_INTENTS, domain=domain))


def directory(tx: Tx, domain: str, machine: str | None) -> str | None:
    row = tx.one(_DIRECTORY, domain=domain, machine=machine or "")
    return row[0] if row else None


def set_directory(tx: Tx, domain: str, machine: str | None, name: str) -> None:
    tx.run(_DROP_DIRECTORY, domain=domain, machine=machine or "")
    tx.run(_ADD_DIRECTORY, domain=domain, machine=machine or "", directory=name)


def broken_links(tx: Tx, domain: str) -> list[str]:
    """One line for each wait on a child that will never report."""
    found = {task["id"]: task for task in open_outlines(tx, domain)}
    lines = []
    for parent_id, parent in found.items():
        for child_id in parent["awaiting"]:
            child = found.get(child_id) or load(tx, domain, child_id) or {"status": "missing"}
            if child_id not in found or child["parent_id"] != parent_id:
                state = "not its child" if child_id in found else child["status"]
                lines.append(f"task {parent_id!r} awaits {child_id!r}, which is {state}")
    return lines
