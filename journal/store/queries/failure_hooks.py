"""The kinds that are recorded for each failure, stored so that a process without the code can."""

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.flow import failure_hooks
from journal.store.sql import Statement, assignments, param, unless_present

_c = failure_hooks.c
_ADD = unless_present(lambda: failure_hooks.insert().values(assignments(failure_hooks, _c.keys())))
_KINDS = Statement(lambda: sa.select(_c.kind).where(_c.domain == param("domain")))
_REMOVE = Statement(
    lambda: failure_hooks.delete().where(_c.domain == param("domain"), _c.kind == param("kind"))
)


def add(tx: Tx, domain: str, kind: str) -> None:
    tx.run(_ADD, domain=domain, kind=kind)


def remove(tx: Tx, domain: str, kind: str) -> bool:
    return tx.run(_REMOVE, domain=domain, kind=kind) > 0


def kinds(tx: Tx, domain: str) -> set[str]:
    return {each for (each,) in tx.all(_KINDS, domain=domain)}
