"""`doctor`: is this journal sound, and is it kept somewhere safe?"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from journal import system
from journal.admin import access
from journal.admin.access import JournalLike
from journal.engine.core import Engine
from journal.model.errors import StorageError
from journal.store.database import Database, Tx
from journal.store.format import drift, sequences, upgrade
from journal.store.operator import chunk_health, health
from journal.store.operator.health import Check, verdict
from journal.store.queries import intents, owners, tasks

_REMOTE = {"9p", "afpfs", "ceph", "cifs", "glusterfs", "lustre", "nfs", "nfs4", "smb3", "smbfs"}
_REMOTE |= {"fuse.gcsfuse", "fuse.glusterfs", "fuse.rclone", "fuse.s3fs", "fuse.sshfs"}
_REMOTE |= {"network share"}
_IN_MEMORY = {"ramfs", "tmpfs"}
_LITTLE_SPACE_BYTES = 100 * 2**20


class Diagnosis(msgspec.Struct, frozen=True):
    """What `doctor` found.

    Attributes:
        checks: The outcome of each check.
    """

    checks: list[Check]

    @property
    def ok(self) -> bool:
        """True if there are warnings at worst."""
        return all(check.level != "problem" for check in self.checks)


def doctor(journal: JournalLike) -> Diagnosis:
    """Check the database, its settings, its disk, its owners and the references between rows.

    It changes nothing.

    Args:
        journal: The journal, which need not be open.

    Returns:
        The outcome of each check.
    """
    checks: list[Check] = []
    with access.read_only(journal) as database:
        found = access.existing_format(database)
        if database.path is not None:
            checks += _disk(database.path)
        for part in health.checks(database), _contents(journal._engine, database, found):
            try:
                checks += part
            except StorageError as error:
                checks.append(Check("reading", "problem", str(error)))
    return Diagnosis(checks)


def _disk(path: Path) -> Iterator[Check]:
    file_system = system.file_system_of(path)
    if file_system in _REMOTE:
        yield Check(
            "file system", "problem", f"{file_system}: WAL needs a local disk; move the journal"
        )
    elif file_system in _IN_MEMORY:
        yield Check(
            "file system", "warning", f"{file_system}: the journal will not outlive a reboot"
        )
    else:
        yield Check("file system", "ok", file_system)
    free = shutil.disk_usage(path.resolve().parent).free
    yield Check(
        "free space", "warning" if free < _LITTLE_SPACE_BYTES else "ok", f"{free // 2**20:,} MiB"
    )


def _contents(engine: Engine, database: Database, found: str) -> Iterator[Check]:
    faults = drift.format_faults(database, found)
    yield verdict("format", faults, found)
    if upgrade.is_current(found):
        yield verdict("sequences", sequences.stale(database), "every new id is free")
        yield from database.read(lambda tx: list(_references(engine, tx)))
        yield database.read(chunk_health.check)


def _references(engine: Engine, tx: Tx) -> Iterator[Check]:
    domain = engine.domain
    running = intents.running(tx, domain)
    listed = {owner.id for owner in owners.present(tx) if owner.domain == domain}
    at_work = {owner_id for _, _, owner_id in running}
    dead = {each for each in listed | at_work if engine.owner.liveness(tx, each) == "exited"}
    orphans = [f"intent {each} is held by dead owner {by}" for each, _, by in running if by in dead]
    if orphans:
        yield verdict("owners", ["run `journal recover`", *orphans], "")
    elif dead:
        yield Check("owners", "warning", f"{len(dead)} dead; `journal recover` clears them away")
    else:
        yield Check("owners", "ok", f"{len(listed)} alive")

    stale = [
        f"intent {each} is no longer open, yet still has a row in journal_lines; delete that row"
        for each in health.stale_queue_entries(tx, domain)
    ]
    yield verdict("lines", stale, "only open intents are in subject queues")
    yield verdict("task links", tasks.broken_links(tx, domain), "no parent waits in vain")
