"""What a database says about its own soundness and settings."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
import sqlalchemy as sa

from journal import system
from journal.store.database import Database, Tx
from journal.store.format import drift
from journal.store.schema.core import intents, lines
from journal.store.sql import Statement, param
from journal.store.sqlite.file import WAL_LIMIT_BYTES

Level = Literal["ok", "warning", "problem"]

_LARGE_WAL_BYTES = 16 * WAL_LIMIT_BYTES
_MOST_NAMED = 5


class Check(msgspec.Struct, frozen=True):
    """The outcome of one of `doctor`'s checks.

    Attributes:
        name: What was checked, such as "free space".
        level: "ok", "warning" or "problem".
        detail: What was found, in words.
    """

    name: str
    level: Level
    detail: str


def verdict(name: str, faults: list[str], otherwise: str, level: Level = "problem") -> Check:
    if not faults:
        return Check(name, "ok", otherwise)
    more = f"; and {len(faults) - _MOST_NAMED} more" if faults[_MOST_NAMED:] else ""
    return Check(name, level, "; ".join(faults[:_MOST_NAMED]) + more)


_STALE_QUEUE_ENTRIES = Statement(
    lambda: (
        sa.select(lines.c.intent_id)
        .distinct()
        .select_from(lines.outerjoin(intents, intents.c.id == lines.c.intent_id))
        .where(lines.c.domain == param("domain"))
        .where(sa.or_(intents.c.id.is_(None), intents.c.settled_at.is_not(None)))
    )
)


def stale_queue_entries(tx: Tx, domain: str) -> list[int]:
    """Intents that were settled or deleted by hand, and still hold up a subject queue."""
    return [each for (each,) in tx.all(_STALE_QUEUE_ENTRIES, domain=domain)]


def checks(database: Database) -> Iterator[Check]:
    with drift.connect(database) as connection:
        if database.path is None:
            yield from _postgres(connection)
        else:
            yield from _sqlite(connection, database.path.resolve())


def _sqlite(connection: sa.Connection, path: Path) -> Iterator[Check]:
    ask = connection.exec_driver_sql
    damage = [" ".join(line.split()) for line in ask("PRAGMA integrity_check(10)").scalars()]
    yield verdict("integrity", [] if damage == ["ok"] else damage, "SQLite finds no damage")

    mode = ask("PRAGMA journal_mode").scalar_one()
    not_wal = [] if mode == "wal" else [f"journal_mode is {mode} until the next write opens it"]
    yield verdict("settings", not_wal, "WAL mode", "warning")

    wal = Path(f"{path}-wal")
    size = wal.stat().st_size if wal.exists() else 0
    shown = f"{size / 2**20:.1f} MiB"
    large = f"{shown}; look for a shell or a program that keeps a transaction open"
    yield verdict("WAL size", [large] if size > _LARGE_WAL_BYTES else [], shown, "warning")

    risk = (
        f"SQLite {sqlite3.sqlite_version} can lose a commit that races a checkpoint. The journal's "
        "own are safe; other programs that write to this file need PRAGMA wal_autocheckpoint=0"
    )
    risks = [] if _has_wal_reset_fix(sqlite3.sqlite_version_info) else [risk]
    yield verdict("SQLite version", risks, sqlite3.sqlite_version, "warning")

    if (mode_bits := system.mode_of(path)) is None:
        yield Check("permissions", "ok", "not checked; it has those of its folder")
        return
    exposed = [f"mode {mode_bits:o} lets other users at the payloads"] if mode_bits & 0o007 else []
    yield verdict("permissions", exposed, f"mode {mode_bits:o}", "warning")


def _has_wal_reset_fix(version: tuple[int, ...]) -> bool:
    return version >= {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(
        (version[0], version[1]), (3, 51, 3)
    )


def _postgres(connection: sa.Connection) -> Iterator[Check]:
    def column(query: str) -> list[str]:
        return list(connection.scalars(sa.text(query), {"ours": list(drift.all_tables().tables)}))

    ours = "SELECT to_regclass(name) FROM unnest(CAST(:ours AS text[])) AS name"
    faults = column(
        "SELECT 'index ' || indexrelid::regclass || ' is invalid; REINDEX it' FROM pg_index"
        f" WHERE indrelid IN ({ours}) AND NOT indisvalid UNION ALL"
        " SELECT 'table ' || relname || ' is unlogged, and a crash would empty it' FROM pg_class"
        f" WHERE oid IN ({ours}) AND relpersistence = 'u'"
    )
    yield verdict("integrity", faults, "tables are logged and indexes are valid")

    unsafe = column(
        "SELECT name || ' is off, so a power cut can lose commits' FROM pg_settings"
        " WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'"
    )
    yield verdict("settings", unsafe, "fsync and full_page_writes are on")

    stale = column(
        "SELECT 'server process ' || pid || ' has been in one transaction for over 10 minutes'"
        " FROM pg_stat_activity WHERE datname = current_database()"
        " AND backend_type = 'client backend' AND xact_start < now() - interval '10 minutes'"
    )
    yield verdict("transactions", stale, "none is old", "warning")
