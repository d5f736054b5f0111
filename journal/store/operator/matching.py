"""Which of some rows meet a search's conditions."""

import fnmatch
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.model.codec import notes, same_value
from journal.store.database import Tx
from journal.store.operator import error_groups, rates
from journal.store.operator.id_lists import IdList
from journal.store.schema.core import intents
from journal.store.sql import Statement, among, may_contain, param, text_list, time_param

PAGE = 200

_IDS = IdList(PAGE)
_c = intents.c


class Wanted(NamedTuple):
    domain: str
    states: Sequence[str]
    kind: str | None = None
    key: str | None = None
    key_like: str | None = None
    subject: str | None = None
    parent: int | None = None
    error: str | None = None
    payload: Mapping[str, Any] | None = None
    created_before: float | None = None
    created_since: float | None = None
    settled_since: float | None = None
    due: bool | None = None
    group: str | None = None


class Match(NamedTuple):
    id: int
    parent_id: int | None
    state: str


def _contains(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    return sa.or_(sa.cast(param(name), sa.Text) == "", may_contain(column, param(name)))


@functools.cache
def _statement(given: frozenset[str], order: str | None) -> Statement:
    """Columns are wrapped in expressions, so that no planner prefers another index to the id."""
    ended = sa.func.coalesce(_c.settled_at, time_param("settled_since"))
    # A schedule's timer always waits for its next tick, and the backlog does not count that.
    part = sa.case(
        (_c.state != "pending", param("due")),
        (rates.is_due(), "due"),
        (_c.kind != "schedules.timer", "waiting"),
    )
    conditions = {
        "domain": _c.domain.concat("") == param("domain"),
        "states": among(_c.state.concat(""), "states"),
        "kind": _c.kind.concat("") == param("kind"),
        "key": _c.key.concat("") == param("key"),
        "key_like": sa.and_(_c.key.concat("").is_not(None), _contains(_c.key, "key_like")),
        "subject": _contains(_c.subjects, "subject"),
        "group": _c.group_name.concat("") == param("group"),
        "parent": _c.parent_id + 0 == param("parent"),
        "error": error_groups.is_in_group("error"),
        "payload": _contains(_c.payload, "payload"),
        "created_before": _c.created_at <= time_param("created_before"),
        "created_since": _c.created_at >= time_param("created_since"),
        "settled_since": ended >= time_param("settled_since"),
        "due": part == param("due"),
    }
    texts = {"key_like": _c.key, "subject": _c.subjects, "payload": _c.payload}
    query = sa.select(
        _c.id,
        _c.parent_id,
        _c.state,
        *(text if name in given else sa.null() for name, text in texts.items()),
    ).where(*(condition for name, condition in conditions.items() if name in given))
    if order is None:
        return Statement(lambda: query.where(_IDS.holds(_c.id)))
    within = query.where(_c.id >= param("start"), _c.id < param("stop")).limit(PAGE)
    return Statement(lambda: within.order_by(_c.id if order == "up" else _c.id.desc()))


def of_ids(tx: Tx, wanted: Wanted, ids: Sequence[int]) -> list[Match]:
    """Of at most `PAGE` ids, in no order."""
    return _exact(wanted, _likely(tx, wanted, None, _IDS.of(ids)))


def in_range(tx: Tx, wanted: Wanted, ids: range, oldest_first: bool) -> tuple[list[Match], range]:
    """The first matches in a range, and the part of it that is still to be read."""
    ends = {"start": ids.start, "stop": ids.stop}
    rows = _likely(tx, wanted, "up" if oldest_first else "down", ends)
    return _exact(wanted, rows), remainder(ids, [row[0] for row in rows], oldest_first)


def remainder(ids: range, page: Sequence[int], oldest_first: bool) -> range:
    if len(page) < PAGE:
        return range(0)
    return range(page[-1] + 1, ids.stop) if oldest_first else range(ids.start, page[-1])


def _likely(tx: Tx, wanted: Wanted, order: str | None, ids: dict[str, int]) -> list[Any]:
    """SQL narrows patterns and JSON down by a piece of text that any match must contain."""
    values = {name: value for name, value in wanted._asdict().items() if value is not None}
    values["states"] = text_list(wanted.states)
    if wanted.due is not None:
        values |= {"due": "due" if wanted.due else "waiting", "now": tx.now}
    if wanted.key_like is not None:
        values["key_like"] = max(re.split(r"[*?]", wanted.key_like), key=len)
    if wanted.subject is not None:
        values["subject"] = json.dumps(wanted.subject, ensure_ascii=False)
    if wanted.payload is not None:
        plain = [str(each) for each in wanted.payload.values() if type(each) in (str, int)]
        values["payload"] = max(re.findall(r"[\w@.-]*", " ".join(plain), re.ASCII), key=len)
    return tx.all(_statement(frozenset(values), order), **values, **ids)


def _exact(wanted: Wanted, rows: list[Any]) -> list[Match]:
    pattern = wanted.key_like and wanted.key_like.replace("[", "[[]")
    return [
        Match(intent_id, parent_id, state)
        for intent_id, parent_id, state, key, subjects, payload in rows
        if (pattern is None or fnmatch.fnmatchcase(key, pattern))
        and (wanted.subject is None or _has(_parsed(subjects), [], wanted.subject))
        and (wanted.payload is None or has_fields(_parsed(payload), wanted.payload))
    ]


def _parsed(text: str) -> Any:
    try:
        return json.loads(notes.detach(text)[1])
    except (ValueError, RecursionError):
        return text


def has_fields(value: Any, fields: Mapping[str, Any]) -> bool:
    return all(
        _has(value, [] if path == "." else path.split("."), wanted)
        for path, wanted in fields.items()
    )


def _has(node: Any, path: list[str], wanted: Any) -> bool:
    """A list matches if any item does. Text also matches the number, boolean or null it spells."""
    if isinstance(node, list) and any(_has(each, path, wanted) for each in node):
        return True
    if path:
        return isinstance(node, dict) and path[0] in node and _has(node[path[0]], path[1:], wanted)
    if isinstance(wanted, str) and not isinstance(node, str | list | dict):
        return json.dumps(node) == wanted
    return same_value(node, wanted)
