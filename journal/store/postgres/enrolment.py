"""For how long a process may go by what it has read of the journal's keys.

An owner settles how it writes when it takes or renews its lease. No one changes the keys before
that lease has ended and the writes that began within it have too. So a transaction that begins in
time need not read the keys, and any other does.
"""

import math

import sqlalchemy as sa

from journal.model.errors import StorageError
from journal.store.database import Database, Tx
from journal.store.encryption.keyring import STORED_KEYS, Keyring, Writer
from journal.store.format import enrolment
from journal.store.queries.owners import Owner
from journal.store.schema.encryption import keys
from journal.store.sql import Statement

# A table's size is no part of a snapshot.
_HAS_UNSEEN_KEYS = Statement(
    lambda: sa.select(
        sa.text(f"pg_relation_size('{keys.name}') > 0 AND NOT EXISTS (SELECT FROM {keys.name})")
    )
)


class Enrolment:
    def __init__(self, database: Database) -> None:
        self._database, self._holds_until = database, math.inf

    def note_commit(self, tx: Tx) -> None:
        """Only then, since a lease that was rolled back would keep no one from changing keys."""
        if (owner := tx.memo.get(Owner)) is not None:
            self._holds_until = owner.lease_until

    def keyring_at(self, now: float) -> Keyring | None:
        """For a transaction of the journal's own, which has begun at that time."""
        has_lapsed, keyring = now >= self._holds_until, self._database.keyring
        if has_lapsed and (keyring is None or keyring.writer is not None):
            return enrolment.forget(self._database)
        return keyring

    def keyring_for_caller(self, *, has_snapshot: bool) -> Keyring:
        """The application's transaction may outlast any lease, and even this process's close."""
        database = self._database

        def choose_writer(tx: Tx) -> Writer:
            # A key that has changed since the snapshot is an error of the server's. A new one is
            # only invisible.
            if has_snapshot and tx.all(_HAS_UNSEEN_KEYS)[0][0] and self._is_encrypted():
                raise StorageError(
                    f"nothing was recorded: journal {database.name} was encrypted after this "
                    "transaction began; roll your transaction back"
                )
            return enrolment.choose_writer(database, tx)

        keyring = Keyring(database.keys, choose_writer)
        if (own := database.keyring) is not None:
            keyring.known = own.known
        return keyring

    def _is_encrypted(self) -> bool:
        return bool(self._database.read(lambda tx: tx.all(STORED_KEYS)))
