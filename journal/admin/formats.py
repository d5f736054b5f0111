"""A journal as a whole: backing it up, upgrading its format, and moving it."""

import contextlib
import os
from pathlib import Path

import msgspec

from journal import system
from journal.admin import access
from journal.admin.access import JournalLike
from journal.model.errors import InvalidInput
from journal.store.database import Database
from journal.store.format import backup as backups
from journal.store.format import upgrade as upgrades
from journal.store.format.backup import Progress
from journal.store.opening import open_database


class Upgraded(msgspec.Struct, frozen=True):
    """What `upgrade` did.

    Attributes:
        before: The format that the journal had. None if it was created.
        after: The format that it has now.
        backup: The backup that was taken first. None if there was nothing to change, or nothing to
            lose.
    """

    before: str | None
    after: str
    backup: Path | None


class Copied(msgspec.Struct, frozen=True):
    """What `copy` did.

    Attributes:
        source: The name of the journal that was copied.
        target: The name of the copy.
        machine: The name that the SQLite journal's machine has on PostgreSQL.
        rows: How many rows each table of the target holds.
    """

    source: str
    target: str
    machine: str
    rows: dict[str, int]


def backup(
    journal: JournalLike, destination: str | os.PathLike[str], *, progress: Progress | None = None
) -> Path:
    """Write a verified copy of the journal, while others go on working.

    Args:
        journal: The journal, which need not be open.
        destination: A file that does not exist yet.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        The file's absolute path.

    Raises:
        InvalidInput: The destination exists.
        StorageError: The copy could not be written, or did not pass its verification.
    """
    path = Path(destination).absolute()
    with access.read_only(journal) as database:
        access.existing_format(database)
        backups.write(database, path, progress)
    return path


def upgrade(
    journal: JournalLike,
    *,
    backup_to: str | os.PathLike[str] | None = None,
    create: bool = False,
    progress: Progress | None = None,
) -> Upgraded:
    """Bring the journal to this release's format.

    An upgrade that only adds is applied while others write. Any other needs every writer stopped,
    and always follows a verified backup.

    Args:
        journal: The journal, which need not be open.
        backup_to: Where to write a backup first.
        create: Create the journal if there is none.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        The formats before and after, and the backup's path.

    Raises:
        SchemaError: The upgrade needs every writer stopped, and one may still be running.
    """
    with access.read_only(journal) as seen:
        found = access.format_or_none(seen, create)
    if found is not None and upgrades.is_current(found):
        return Upgraded(found, found, None)
    database = journal._engine.database
    database.prepare()
    path = None if backup_to is None else Path(backup_to).absolute()
    with upgrades.guarded(database, path, progress, journal._engine.owner.machine) as guard:
        if guard.is_needed:
            upgrades.run_revisions(guard.connection)
    return Upgraded(guard.found, max(guard.found or "", upgrades.HEAD), guard.backup)


def copy(
    source: JournalLike,
    target: JournalLike,
    *,
    keep_source: bool = False,
    progress: Progress | None = None,
) -> Copied:
    """Move every domain of a journal from SQLite to PostgreSQL, or back, and verify it.

    If this is interrupted, call it again. The PostgreSQL journal's `machine=` names the machine
    that the SQLite one serves.

    Args:
        source: The journal to move. Afterwards it refuses writers.
        target: A journal on the other type of database.
        keep_source: Leave the source open to writers.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        What was copied, and where to.

    Raises:
        InvalidInput: Both are on the same type of database, the target already has a journal in
            use, or a live process has written to the source.
        SchemaError: The source has another format, or its tables were altered.
    """
    old, new = source._engine, target._engine
    if old.database.is_local == new.database.is_local:
        raise InvalidInput(
            "a copy leads from SQLite to PostgreSQL, or back; between two of one type, "
            "restore a `journal backup`"
        )
    with system.no_fork:
        from journal.admin.relocation import Relocation
        from journal.store.format.moving import Move

    relocation = Relocation(old, new)
    with _apart(source) as origin, _apart(target) as destination:
        access.existing_format(origin)
        move = Move(origin, destination, progress)
        rows = move.run(keep_source=keep_source, check=relocation.check, adjust=relocation.apply)
    return Copied(origin.name, destination.name, old.machine or new.machine or "", rows)


def reopen(journal: JournalLike) -> str | None:
    """Let a journal that `copy` moved take work again, as it stood then.

    Whatever was open in it runs again, even if the copy has finished it since.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Where it had been moved to, or None if it had not been.
    """
    with system.no_fork:
        from journal.store.format import sealing

    with _apart(journal) as database:
        access.existing_format(database)
        return sealing.reopen(database)


def _apart(journal: JournalLike) -> contextlib.AbstractContextManager[Database]:
    """The journal's database, through connections of its own."""
    own = journal._engine.database
    return contextlib.closing(open_database(own.path or own.url))  # type: ignore[attr-defined]
