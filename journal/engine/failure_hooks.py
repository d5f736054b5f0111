"""Failure hooks: operations that are recorded in the transaction that makes an intent fail.

A hook's payload is the failed intent's `Record` of that moment, since the intent may be retried
before the hook runs. Its row is a child of the failed one, which nothing waits for. That is how
redaction and erasure reach the copy, and how a failure is known to descend from a hook.
"""

import functools
from dataclasses import fields
from typing import Any

from msgspec.structs import replace

from journal.engine import lifecycle
from journal.engine.core import Engine
from journal.engine.kind import Kind, stand_in
from journal.engine.operation import Operation
from journal.engine.redactor import Redactor
from journal.engine.request import Request
from journal.model.codec import Codec
from journal.model.errors import InvalidInput
from journal.model.flow import LARGEST
from journal.model.records import Record, Row, snapshot
from journal.model.redaction import HIDDEN
from journal.model.retry import RetryPolicy
from journal.store.database import Tx
from journal.store.queries import failure_hooks, families

DEFAULT_KIND = "on_failure"


@functools.cache
def _records() -> Codec:
    """It has no limit of its own: a record is a little larger than the payload that it holds."""
    return Codec(Record, LARGEST)


class Hook(Kind):
    """Its payload is a `Record`, whatever its handler declares."""

    @functools.cached_property
    def payloads(self) -> Codec:
        return _records()


def adopt(engine: Engine, name: str) -> Operation[Record, Any]:
    """Make a hook of an operation that has just been registered."""
    plain = engine.kinds[name]
    hook = engine.kinds[name] = Hook(**{e.name: getattr(plain, e.name) for e in fields(plain)})
    engine.declare(lambda tx, domain: failure_hooks.add(tx, domain, name))
    return Operation(engine, hook)


def record(engine: Engine, tx: Tx, row: Row) -> None:
    """Record each hook for a row that has just become failed or uncertain."""
    if Hook not in tx.memo:
        in_code = (kind.name for kind in list(engine.kinds.values()) if isinstance(kind, Hook))
        tx.memo[Hook] = failure_hooks.kinds(tx, row.domain).union(in_code)
    hooks: set[str] = tx.memo[Hook]
    if not hooks or not hooks.isdisjoint(families.ancestors(tx, row.id).values()):
        return
    payload = _encoded(_redacted(engine, tx, row))
    # Above the failed intent's priority, so that an alert does not wait behind its backlog.
    priority = min(max(row.priority, 0) + 1, LARGEST)
    for name in sorted(hooks):
        if (kind := engine.kinds.get(name)) is None:
            kind = stand_in(name, 1, RetryPolicy().attempts, False)
            kind.default_retry = True
        request = Request(engine, kind, payload, None, priority=priority, submitted_by=row.id)
        lifecycle.insert(tx, [request])


def _redacted(engine: Engine, tx: Tx, row: Row) -> Record:
    """In a family too large to be read for each failure, the whole payload is hidden."""
    redactor = Redactor(engine, tx)
    for_storing, for_a_log = redactor.scrubs(row, [])
    if for_a_log is for_storing:
        return redactor.record(row)
    return replace(snapshot(row), payload=HIDDEN, error=row.error and for_a_log(row.error))


def _encoded(failed: Record) -> str:
    """A payload that cannot be nested in a record must not keep the failure from being stored."""
    try:
        return _records().encode(failed, "the record")[0]
    except InvalidInput:
        return _records().encode(replace(failed, payload=None), "the record")[0]
