"""Which key a process writes with.

A journal is encrypted once `journal_keys` has a row. A process may add its first key there if it
also has one that is there already, or if the journal holds no data yet. So a wrong key cannot mix
its values with the right one's, and a key that is set by accident cannot lock a program out.
"""

import os
from collections.abc import Iterator

import sqlalchemy as sa

from journal import system
from journal.model.errors import SchemaError
from journal.store.database import Database, Tx
from journal.store.encryption.keyring import STORED_KEYS, Keyring
from journal.store.encryption.keys import KEYS_VARIABLE
from journal.store.encryption.plans import is_private
from journal.store.format import drift  # noqa: F401  # It declares every table.
from journal.store.queries import owners
from journal.store.schema.core import owners as owners_table
from journal.store.schema.encryption import PLAINTEXT, key_users, keys
from journal.store.sql import Statement, assignments, metadata, param, unless_present

LOCK = "encryption keys"

_ADD = Statement(
    lambda: keys.insert().values(assignments(keys, ("id", "tag", "added_at")) | {"starts": 1}),
    " ON CONFLICT (id) DO UPDATE SET starts = journal_keys.starts + 1",
)
_ADD_USER = unless_present(
    lambda: key_users.insert().values(assignments(key_users, key_users.c.keys()))
)
_USERS = Statement(lambda: sa.select(key_users))


@Statement
def _DROP_ENDED_USERS() -> sa.ClauseElement:
    c = owners_table.c
    is_present = sa.exists().where(c.id == key_users.c.owner_id, c.ended_at.is_(None))
    return key_users.delete().where(~is_present, key_users.c.owner_id != param("owner_id"))


@Statement
def _HAS_DATA() -> sa.ClauseElement:
    each = (sa.exists().where(column.is_not(None)) for column in private_columns())
    return sa.select(sa.or_(*each))


def private_columns() -> Iterator[sa.Column[object]]:
    for table in metadata.sorted_tables:
        yield from (column for column in table.c if is_private(column.type))


def enrol(database: Database, tx: Tx, owner_id: int, machine: str) -> None:
    """Have an owner write as the journal requires: plaintext, with its first key, or nothing."""
    tx.lock(LOCK)
    if not database.keys and not tx.all(STORED_KEYS):
        database.keyring = None  # No one encrypts the journal while this owner lives.
        return
    if add_first_key(database, tx, machine, but=owner_id):
        tx.run(_DROP_ENDED_USERS, owner_id=owner_id)
        tx.run(_ADD_USER, owner_id=owner_id, key_id=database.keys[0].id)


def add_first_key(
    database: Database, tx: Tx, machine: str, *, but: int = 0, may_have_data: bool = False
) -> bool:
    """False if this process has none of the journal's keys. The caller holds `LOCK`."""
    keyring = database.keyring = database.keyring or Keyring(database.keys, database.dialect)
    keyring.learn(tx.all(STORED_KEYS))
    if keyring.why_it_cannot_write():
        return False
    if not (tag := keyring.known.tag):
        tag = os.urandom(4).hex()
        if not may_have_data and tx.all(_HAS_DATA)[0][0]:
            raise SchemaError(
                f"journal {database.name} is not encrypted, and holds data. Stop its processes and "
                f"run `journal db encrypt` on it, or give no keys, also not in {KEYS_VARIABLE}"
            )
        if running := writers_without(database, tx, machine, None, but):
            raise SchemaError(
                f"journal {database.name} cannot be encrypted while a process without keys has it "
                f"open ({running}); stop that first"
            )
        if may_have_data:
            tx.run(_ADD, id=PLAINTEXT, tag=tag, added_at=tx.now)
    tx.run(_ADD, id=database.keys[0].id, tag=tag, added_at=tx.now)
    keyring.learn(tx.all(STORED_KEYS))
    return True


def writers_without(
    database: Database, tx: Tx, machine: str, key_id: str | None, but: int = 0
) -> str:
    """The live processes that write with another key, in words. For None, all that write."""
    used = dict(tx.all(_USERS))
    return ", ".join(
        f"pid {owner.pid} on {owner.machine}"
        for owner in owners.present(tx)
        if owner.id != but
        and (key_id is None or used.get(owner.id, key_id) != key_id)
        and owners.liveness(database, owner, tx.now, _name_for(owner, machine)) != "exited"
    )


def _name_for(owner: owners.Owner, machine: str) -> str:
    return owner.machine if system.is_this_boot(owner.boot) else machine
