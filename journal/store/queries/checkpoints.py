"""Storing, finding and deleting LangGraph's checkpoints. Their values are opaque here.

A large value is in chunks, which its thread holds. Its type then has a prefix that says so.
"""

import functools
import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.model.codec import large
from journal.store.database import Tx
from journal.store.queries import chunks
from journal.store.schema.checkpoints import checkpoint_writes, checkpoints
from journal.store.sql import Statement, as_json, assignments, param, unless_present


class Address(NamedTuple):
    domain: str
    thread_id: str
    namespace: str
    checkpoint_id: str


class Heading(NamedTuple):
    """A checkpoint without its value."""

    address: Address
    parent_id: str | None
    metadata: tuple[str, bytes]


class Write(NamedTuple):
    task_path: str
    task_id: str
    position: int
    """Negative for an error, an interrupt or an answer, of which only the latest counts."""
    channel: str
    value_type: str
    value: Any
    """Bytes. To store it, it may be `prepared`."""


class Saved(NamedTuple):
    heading: Heading
    value: tuple[str, bytes]
    writes: list[Write]


_c = checkpoints.c
_TABLES = (checkpoints, checkpoint_writes)
_THREAD = ("domain", "thread_id")
_HEADING = (*Address._fields, "parent_id", "metadata_type", "metadata")
_ALL = 2**62
_IN_CHUNKS = "chunks of "


def _matching(table: sa.Table, names: Iterable[str]) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == param(name) for name in names))


def _insert(table: sa.Table) -> sa.Insert:
    return table.insert().values(assignments(table, table.c.keys()))


def _replacing(table: sa.Table) -> Statement:
    key = ", ".join(column.name for column in table.primary_key)
    rest = ", ".join(f"{c.name} = excluded.{c.name}" for c in table.c if not c.primary_key)
    return Statement(lambda: _insert(table), f" ON CONFLICT ({key}) DO UPDATE SET {rest}")


def _deleting(table: sa.Table, names: Iterable[str]) -> Statement:
    return Statement(lambda: table.delete().where(_matching(table, names)))


def _copying(table: sa.Table) -> Statement:
    copied = (param("target") if column.name == "thread_id" else column for column in table.c)
    source = sa.select(*copied).where(_matching(table, _THREAD))
    return unless_present(lambda: table.insert().from_select(table.c.keys(), source))


@functools.cache
def _newest_first(columns: tuple[str, ...], known: tuple[str, ...]) -> Statement:
    conditions = (
        _c.checkpoint_id < param(name) if name == "before" else _c[name] == param(name)
        for name in known
    )
    query = sa.select(*_c[columns]).where(*conditions).order_by(_c.checkpoint_id.desc())
    return Statement(lambda: query.limit(param("most")))


_PUT = _replacing(checkpoints)
_ADD_WRITE = unless_present(lambda: _insert(checkpoint_writes))
_REPLACE_WRITE = _replacing(checkpoint_writes)
_WRITES = Statement(
    lambda: sa.select(*checkpoint_writes.c[Write._fields]).where(
        _matching(checkpoint_writes, Address._fields)
    )
)
_NOTES = Statement(
    lambda: sa.select(*checkpoint_writes.c[Write._fields]).where(
        _matching(checkpoint_writes, _THREAD),
        checkpoint_writes.c.checkpoint_id >= param("since"),
        checkpoint_writes.c.position < 0,
    )
)
_EXISTS = Statement(lambda: sa.select(1).where(_matching(checkpoints, Address._fields)))
_CHILD = Statement(
    lambda: sa.select(sa.func.max(_c.checkpoint_id)).where(
        _matching(checkpoints, (*_THREAD, "namespace")),
        _c.checkpoint_id > param("checkpoint_id"),  # Ids rise, so this is usually no row at all.
        _c.parent_id == param("checkpoint_id"),
    )
)
_DELETE = [_deleting(table, Address._fields) for table in _TABLES]
_DELETE_THREAD = [_deleting(table, _THREAD) for table in _TABLES]
_COPY_THREAD = [_copying(table) for table in _TABLES]


def prepared(value: bytes) -> bytes | large.Large:
    """What `put` and `put_writes` take. Call it before the transaction."""
    return large.cut(value, "bytes") if len(value) >= large.LARGE_BYTES else value


def put(
    tx: Tx, heading: Heading, run_id: str | None, value_type: str, value: bytes | large.Large
) -> None:
    tx.run(
        _PUT,
        **heading.address._asdict(),
        **_columns(tx, heading.address, (), value_type, value),
        parent_id=heading.parent_id,
        run_id=run_id,
        metadata_type=heading.metadata[0],
        metadata=heading.metadata[1],
    )


def put_writes(tx: Tx, address: Address, writes: Iterable[Write]) -> None:
    where = address._asdict()
    for write in writes:
        row, which = where | write._asdict(), (write.task_id, write.position)
        replaces = write.position < 0
        if replaces and write.channel:
            chunks.drop(tx, _holder(*address[:2]), _hold_name(address, which))
        elif type(write.value) is large.Large:  # The first stands, and must keep its chunks.
            chunks.lock(tx, _holder(*address[:2]))
            if not tx.execute(_ADD_WRITE, row | {"value": b""}).rowcount:
                continue
            replaces = True
        row |= _columns(tx, address, which, write.value_type, write.value)
        tx.execute(_REPLACE_WRITE if replaces else _ADD_WRITE, row)


def _columns(
    tx: Tx, address: Address, which: tuple[object, ...], value_type: str, value: bytes | large.Large
) -> dict[str, object]:
    if isinstance(value, large.Large):
        thread = _holder(*address[:2])
        reference = chunks.put(tx, thread, thread, _hold_name(address, which), value)
        value_type, value = _IN_CHUNKS + value_type, reference.encode()
    return {"value_type": value_type, "value": value}


def _whole(tx: Tx, value_type: str, value: bytes) -> tuple[str, bytes]:
    if not value_type.startswith(_IN_CHUNKS):
        return value_type, value
    found = chunks.get(tx, value.decode(errors="replace"))
    if not isinstance(found, large.Large):
        raise chunks.Damaged("its reference has changed")
    return value_type.removeprefix(_IN_CHUNKS), found.data


def _holder(domain: str, thread_id: str) -> str:
    return as_json(["thread", domain, thread_id])


def _hold_name(address: Address, which: tuple[object, ...]) -> str:
    """A word for the checkpoint, and another for which of its writes it is."""
    parts = (as_json(each).encode() for each in (address[2:], which) if each)
    return " ".join(hashlib.blake2b(each, digest_size=12).hexdigest() for each in parts)


def _write(tx: Tx, row: tuple[Any, ...]) -> Write:
    return Write._make((*row[:-2], *_whole(tx, *row[-2:])))


def _heading(row: tuple[object, ...]) -> Heading:
    return Heading(Address(*row[:4]), row[4], row[5:7])  # type: ignore[arg-type]


def headings(tx: Tx, most: int | None = None, **known: str) -> list[Heading]:
    """The newest first, of those with these column values, and with ids below `before`."""
    rows = tx.all(
        _newest_first(_HEADING, tuple(known)), **known, most=_ALL if most is None else most
    )
    return [_heading(row) for row in rows]


def newest(tx: Tx, **known: str) -> Saved | None:
    row = tx.one(_newest_first((*_HEADING, "value_type", "value"), tuple(known)), **known, most=1)
    if row is None:
        return None
    heading = _heading(row)
    return Saved(heading, _whole(tx, *row[-2:]), writes(tx, heading.address))


def writes(tx: Tx, address: Address) -> list[Write]:
    """Sorted here, in the order in which LangGraph applies them: a collation might differ."""
    return sorted(_write(tx, each) for each in tx.all(_WRITES, **address._asdict()))


def notes(tx: Tx, domain: str, thread_id: str, since: str) -> list[Write]:
    """The errors, interrupts and answers in all of a thread's namespaces, from a checkpoint on."""
    return [_write(tx, e) for e in tx.all(_NOTES, domain=domain, thread_id=thread_id, since=since)]


def exists(tx: Tx, address: Address) -> bool:
    return tx.one(_EXISTS, **address._asdict()) is not None


def child(tx: Tx, address: Address) -> str | None:
    """The id of the newest checkpoint that was made from this one."""
    found: str | None = tx.all(_CHILD, **address._asdict())[0][0]
    return found


def delete(tx: Tx, addresses: Iterable[Address]) -> None:
    by_thread: dict[str, dict[str, Address]] = {}
    for address in addresses:
        by_thread.setdefault(_holder(*address[:2]), {})[_hold_name(address, ())] = address
    for thread, going in by_thread.items():
        chunks.drop_under(tx, thread, going)
        for address in going.values():
            for statement in _DELETE:
                tx.run(statement, **address._asdict())


def delete_thread(tx: Tx, domain: str, thread_id: str) -> None:
    chunks.drop(tx, _holder(domain, thread_id))
    for statement in _DELETE_THREAD:
        tx.run(statement, domain=domain, thread_id=thread_id)


def copy_thread(tx: Tx, domain: str, thread_id: str, target: str) -> None:
    chunks.copy(tx, _holder(domain, thread_id), _holder(domain, target))
    for statement in _COPY_THREAD:
        tx.run(statement, domain=domain, thread_id=thread_id, target=target)
