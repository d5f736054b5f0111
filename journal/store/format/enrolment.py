"""Which key a process writes with.

A journal is encrypted once `journal_keys` has a row. A process may add its first key there if it
also has one that is active there, or if the journal holds no data yet. So a wrong key cannot mix
its values with the right one's, and a key that is set by accident cannot lock a program out.
"""

import functools
import logging
import os
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from journal import system
from journal.model.errors import SchemaError
from journal.store.database import Database, Tx
from journal.store.encryption.keyring import STORED_KEYS, Keyring, Writer
from journal.store.encryption.keys import KEYS_VARIABLE
from journal.store.encryption.plans import is_private
from journal.store.format import drift  # noqa: F401  # It declares every table.
from journal.store.queries import owners
from journal.store.schema.core import owners as owners_table
from journal.store.schema.core import receipts
from journal.store.schema.encryption import PLAINTEXT, key_users, keys
from journal.store.sql import Statement, assignments, metadata, unless_present

_ADD = unless_present(lambda: keys.insert().values(assignments(keys, keys.c.keys())))
_HOLD = Statement(lambda: STORED_KEYS.build().with_for_update(read=True))  # type: ignore[attr-defined]
# Each of the journal's own writes begins with its receipt.
_LOCK = Statement(
    lambda: sa.text(f"LOCK TABLE {receipts.name}, {keys.name} IN ACCESS EXCLUSIVE MODE")
)
_SET_USER = Statement(
    lambda: key_users.insert().values(assignments(key_users, key_users.c.keys())),
    " ON CONFLICT (owner_id) DO UPDATE SET key_id = excluded.key_id",
)
_USERS = Statement(lambda: sa.select(key_users))


@Statement
def _DROP_ENDED_USERS() -> sa.ClauseElement:
    c = owners_table.c
    is_present = sa.exists().where(c.id == key_users.c.owner_id, c.ended_at.is_(None))
    return key_users.delete().where(~is_present)


@Statement
def _HAS_DATA() -> sa.ClauseElement:
    each = (sa.exists().where(column.is_not(None)) for column in private_columns())
    return sa.select(sa.or_(*each))


def private_columns() -> Iterator[sa.Column[Any]]:
    for table in metadata.sorted_tables:
        yield from (column for column in table.c if is_private(column.type))


def lock(tx: Tx) -> None:
    """Wait for the transactions that have chosen how to write, and keep others from choosing."""
    if tx.dialect == "postgresql":
        tx.run(_LOCK)


def forget(database: Database) -> Keyring:
    """From now on, this process is no owner, and takes nothing about the keys for granted."""
    database.keyring = Keyring(database.keys, functools.partial(choose_writer, database))
    return database.keyring


def enrol(database: Database, tx: Tx, owner_id: int, machine: str) -> None:
    """Settle how an owner writes. No one changes that while it lives, or while its lease lasts."""
    if not database.is_local:
        tx.memo[owners.Owner] = owners.load(tx, owner_id)
    writer = choose_writer(database, tx, machine, but=owner_id)
    if writer.key is not None:
        tx.run(_DROP_ENDED_USERS)
        tx.run(_SET_USER, owner_id=owner_id, key_id=writer.key.id)
    if writer == Writer():
        database.keyring = None
    else:
        keyring = database.keyring or forget(database)
        if writer.refusal and writer != keyring.writer:
            logging.getLogger("journal").error("no intent can run here: %s", writer.refusal)
        keyring.writer = writer


def choose_writer(
    database: Database, tx: Tx, machine: str = "", *, but: int = 0, may_have_data: bool = False
) -> Writer:
    """How this transaction must write. Adds the process's first key to the journal's, if it may."""
    keyring = database.keyring or Keyring(database.keys)
    known = keyring.learn(tx.all(_HOLD))
    if database.keys and not known.states:
        lock(tx)
        if not (known := keyring.learn(tx.all(_HOLD))).states:
            _check_may_encrypt(database, tx, machine, but, may_have_data)
            tag = os.urandom(4).hex()
            if may_have_data:
                tx.run(_ADD, id=PLAINTEXT, tag=tag, added_at=tx.now, state="retiring")
            return _add_first_key(keyring, tx, tag)
    writer = keyring.writer_for(known)
    if writer.key is None or database.keys[0].id in known.states:
        return writer
    return _add_first_key(keyring, tx, known.tag)


def _add_first_key(keyring: Keyring, tx: Tx, tag: str) -> Writer:
    tx.run(_ADD, id=keyring.keys[0].id, tag=tag, added_at=tx.now, state="active")
    return keyring.writer_for(keyring.learn(tx.all(_HOLD)))


def _check_may_encrypt(
    database: Database, tx: Tx, machine: str, but: int, may_have_data: bool
) -> None:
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
    return owner.machine if system.is_this_boot(owner.boot) else machine or system.machine_name()
