"""The fields that each kind hides, stored so that commands without its code hide them too."""

from collections.abc import Iterable

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.incidents import redactions
from journal.store.sql import Statement, assignments, param, unless_present

_c = redactions.c
_ADD = unless_present(lambda: redactions.insert().values(assignments(redactions, _c.keys())))
_FIELDS = Statement(lambda: sa.select(_c.kind, _c.field).where(_c.domain == param("domain")))


def add(tx: Tx, domain: str, kind: str, fields: Iterable[str]) -> None:
    """Fields are only ever added, so that a rollback of the code reveals nothing."""
    for field in fields:
        tx.run(_ADD, domain=domain, kind=kind, field=field)


def by_kind(tx: Tx, domain: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for kind, field in tx.all(_FIELDS, domain=domain):
        found.setdefault(kind, set()).add(field)
    return found
