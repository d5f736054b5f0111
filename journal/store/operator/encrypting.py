"""Bringing every stored value under a process's first key.

It stores no progress: a value's header says whether it is done. Each batch is an ordinary
write, so processes that write with the same key go on working meanwhile.
"""

import functools
from collections.abc import Callable
from typing import Any

import msgspec
import sqlalchemy as sa

from journal.model import crash_points
from journal.model.errors import InvalidInput, Refused, StorageError, Unreadable
from journal.model.redaction import ERASED
from journal.store.database import Database, Tx
from journal.store.encryption.keyring import Keyring, Locked, Writer
from journal.store.encryption.keys import HEADER_CHARS, KEYS_VARIABLE
from journal.store.format import compatibility, enrolment
from journal.store.operator import erasing
from journal.store.schema.encryption import PLAINTEXT, keys
from journal.store.sql import Comparable, Private, Statement, among, param, text_list

_BATCH_ROWS, _BATCH_BYTES = 500, 4 * 2**20

_k = keys.c
_RETIRE_OTHERS = Statement(
    lambda: (
        keys.update()
        .where(_k.state != "retired")
        .values(state=sa.case((_k.id == param("id"), "active"), else_="retiring"))
    )
)
_RETIRING = Statement(lambda: sa.select(_k.id).where(_k.state == "retiring").order_by(_k.id))
_END_RETIRING = Statement(lambda: keys.update().where(among(_k.id, "ids")).values(state="retired"))
_FORGET_PLAINTEXT = Statement(lambda: keys.delete().where(_k.id == PLAINTEXT))


@Statement
def _IS_UNUSED() -> sa.ClauseElement:
    """Neither the table nor that of its long values has a page."""
    c = sa.table("pg_class", sa.column("oid"), sa.column("reltoastrelid")).c
    sizes = sa.func.pg_relation_size(c.oid), sa.func.pg_relation_size(c.reltoastrelid)
    is_it = c.oid == sa.func.to_regclass(param("name"))
    return sa.select(c.oid).where(is_it, sa.func.greatest(*sizes) == 0)


class Encrypted(msgspec.Struct, frozen=True):
    """What `encrypt` did.

    Attributes:
        key: The id of the key that all values now have.
        rewritten: How many values this call encrypted.
        retired: The ids of the keys that the journal no longer needs.
        had_plaintext: Whether it held values from before it was encrypted.
    """

    key: str
    rewritten: int
    retired: list[str]
    had_plaintext: bool


def rewrite(database: Database, machine: str, progress: Callable[[int, int], None]) -> Encrypted:
    if not database.keys:
        raise InvalidInput(
            f"there is no key to encrypt with; set {KEYS_VARIABLE}, or give the Journal its "
            "encryption_keys"
        )
    first, keyring = database.keys[0].id, enrolment.forget(database)

    def begin(tx: Tx) -> list[str]:
        compatibility.check_writable(database, tx)
        enrolment.lock(tx)
        enrolment.choose_writer(database, tx, machine, may_have_data=True)
        if lacked := keyring.lacked():
            raise Refused(
                f"journal {database.name} has values under key {', '.join(lacked)}; "
                "give that key after the new one"
            )
        if keyring.known.states[first] == "retired":
            raise Refused(f"key {first} was retired from {database.name}; put a new key first")
        if running := enrolment.writers_without(database, tx, machine, first):
            raise Refused(
                f"a process still writes to {database.name} with another key ({running}); "
                f"restart it with key {first} first in its list"
            )
        tx.run(_RETIRE_OTHERS, id=first)
        return [name for (name,) in tx.all(_RETIRING)]

    def writer_in(tx: Tx) -> Writer:
        writer = enrolment.choose_writer(database, tx, machine)
        if writer.key is not database.keys[0]:
            raise Refused(f"another command has begun to give {database.name} a different key")
        return writer

    def end(tx: Tx) -> None:
        enrolment.lock(tx)
        writer_in(tx)
        tx.run(_FORGET_PLAINTEXT)
        tx.run(_END_RETIRING, ids=text_list(others))

    others = database.write(begin, "the journal's key")
    columns, total = [*map(_Column, enrolment.private_columns())], 0
    while True:  # Until a pass finds nothing, since SQL may have copied a value behind the last.
        before = total
        for number, column in enumerate(columns):
            progress(number, len(columns))
            total += column.rewrite(database, keyring, writer_in)
        if total == before:
            break
    if faults := [fault for column in columns for fault in column.faults.values()]:
        raise Unreadable(
            f"{len(faults)} of the values in {database.name} could not be decrypted, so keep the "
            f"older keys. All others now have key {first}. The first is {faults[0]}"
        )
    crash_points.reached("before removing what was left of the old values")
    _remove_remains(database, columns, had_plaintext=PLAINTEXT in others)
    database.write(end, "the end of the older keys")
    return Encrypted(first, total, [e for e in others if e != PLAINTEXT], PLAINTEXT in others)


class _Column:
    """Works on stored forms, so it names the table in a way that hides the private types."""

    def __init__(self, column: sa.Column[Any]) -> None:
        self.column, self.faults = column, dict[tuple[Any, ...], str]()
        self._names = [each.name for each in column.table.primary_key]
        self._is_text = isinstance(column.type, Private)
        table = sa.table(column.table.name, *map(sa.column, (*self._names, column.name)))
        position, value = [table.c[name] for name in self._names], table.c[column.name]
        given = [param(f"at_{name}") for name in self._names]
        is_here = sa.tuple_(*position) == sa.tuple_(*given)
        stale = sa.select(*position, sa.func.length(value)).order_by(*position).limit(_BATCH_ROWS)
        stale = stale.where(sa.func.substr(value, 1, HEADER_CHARS) != param("header"))
        stale = stale.where(sa.func.length(value) > 0, value != param("erased"))
        self._first = Statement(lambda: stale)
        self._next = Statement(lambda: stale.where(sa.tuple_(*position) > sa.tuple_(*given)))
        self._lock = Statement(lambda: sa.select(value).where(is_here).with_for_update())
        self._save = Statement(lambda: table.update().where(is_here).values({value: param("new")}))

    def _at(self, position: tuple[Any, ...]) -> dict[str, Any]:
        return {f"at_{name}": each for name, each in zip(self._names, position, strict=False)}

    def rewrite(
        self, database: Database, keyring: Keyring, writer_in: Callable[[Tx], Writer]
    ) -> int:
        header, count, last = keyring.keys[0].header(keyring.known.tag), 0, ()
        wanted: dict[str, Any] = {"header": header, "erased": b""}
        if self._is_text:
            wanted = {"header": header.decode(), "erased": ERASED}
        while found := database.read(functools.partial(self._stale, wanted, last)):
            positions, size = [], 0
            for *position, length in found:
                positions.append(last := tuple(position))
                if (size := size + length) >= _BATCH_BYTES:
                    break
            work = functools.partial(self._rewrite_batch, keyring, writer_in, positions)
            count += database.write(work, "a batch of encrypted values", flush=False)
        return count

    def _stale(self, wanted: dict[str, Any], after: tuple[Any, ...], tx: Tx) -> list[Any]:
        return tx.all(self._next if after else self._first, **wanted, **self._at(after))

    def _rewrite_batch(
        self,
        keyring: Keyring,
        writer_in: Callable[[Tx], Writer],
        positions: list[tuple[Any, ...]],
        tx: Tx,
    ) -> int:
        writer = writer_in(tx)
        changes, is_comparable = [], isinstance(self.column.type, Comparable)
        for position in positions:
            [stored] = tx.one(self._lock, **(at := self._at(position))) or [None]
            if type(value := keyring.decrypt(stored)) is Locked:
                where = ", ".join(map("{} = {!r}".format, self._names, position))
                self.faults[position] = f"{self.column} where {where}: {value.why}"
            elif value is not None:
                changes.append(at | {"new": writer.encrypt(value, is_comparable)})
        return tx.run_each(self._save, changes)


def _remove_remains(database: Database, columns: list[_Column], *, had_plaintext: bool) -> None:
    """The old forms are still in free pages, the WAL, or PostgreSQL's dead rows and statistics."""
    try:
        if database.is_local:
            erasing.rewrite_file(database)
        elif had_plaintext:
            for name in sorted({each.column.table.name for each in columns}):
                if not database.read(functools.partial(_is_unused, name)):
                    _rewrite_table(database, name)
    except StorageError as error:
        raise StorageError(
            f"the values in {database.name} are encrypted, but their earlier bytes remain. End any "
            "long transaction, see that there is room for a copy of the journal, and run this again"
        ) from error


def _is_unused(name: str, tx: Tx) -> bool:
    return tx.one(_IS_UNUSED, name=name) is not None


def _rewrite_table(database: Database, name: str) -> None:
    """As `VACUUM FULL` would, but in a transaction, so that no setting outlasts it."""
    with database.migrating() as connection:
        index = sa.inspect(connection).get_pk_constraint(name)["name"]
        for statement in (
            "SET LOCAL lock_timeout = '30s'",
            f'CLUSTER {name} USING "{index}"',
            f"ALTER TABLE {name} SET WITHOUT CLUSTER",
            f"ANALYZE {name}",
        ):
            connection.exec_driver_sql(statement)
