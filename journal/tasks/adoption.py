"""Taking over a directory of task records that Zoo Code, Roo Code or another journal wrote."""

import contextlib
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from journal.admin import access
from journal.app import Journal
from journal.files import disk
from journal.model.errors import InvalidInput
from journal.model.text import printable, storable
from journal.store.format import upgrade
from journal.tasks import adoption_rules, formats
from journal.tasks.adoption_rules import Found
from journal.tasks.ids import check_id, folded
from journal.tasks.lifecycle import Lifecycle, stale_files
from journal.tasks.records import Node
from journal.tasks.tree import Tree


@dataclass
class Adoption:
    """What `adopt` did, or would do. Print it for a person, or read its fields.

    Attributes:
        adopted: The ids of the tasks that are imported.
        repairs: Each repair, in words.
        skipped: Why each other record was left out, by the name of its directory.
    """

    adopted: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The tasks whose files change. Each changed file is first copied to `<name>.<digest>.bak`."""
    repairs: list[str] = field(default_factory=list)
    quarantined: dict[str, str] = field(default_factory=dict)
    """Why each unusable record was left as it is, by the name of its directory."""
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """True if nothing needs a person."""
        return not self.quarantined

    def __str__(self) -> str:
        lines = [
            f"{len(self.adopted)} adopted, {len(self.changed)} changed, "
            f"{len(self.quarantined)} quarantined, {len(self.skipped)} skipped",
            *(f"  {repair}" for repair in self.repairs),
            *(f"  {name!r} is quarantined: {why}" for name, why in self.quarantined.items()),
            *(f"  {name!r} is skipped: {why}" for name, why in self.skipped.items()),
        ]
        return "\n".join(map(printable, lines))


def adopt(journal: Journal, lifecycle: Lifecycle, directory: Path, *, dry_run: bool) -> Adoption:
    found, scanned = _scan(directory, lifecycle.engine.max_bytes)
    if not dry_run:
        return lifecycle.apply("adopt", lambda tree: _plan(tree, found, scanned))
    with access.read_only(journal) as database:
        if database.revision() is None:
            return _plan(_EmptyTree(0, has_host=False, max_replays=None), found, scanned)
        upgrade.check_current(database, access.existing_format(database))
        database.read(lifecycle.writer.directory)
        return database.read(lambda tx: _plan(lifecycle.tree(tx), found, scanned))


def _scan(directory: Path, max_bytes: int) -> tuple[dict[str, Found], Adoption]:
    try:
        names = sorted(entry.name for entry in os.scandir(directory) if entry.is_dir())
    except OSError as error:
        raise InvalidInput(f"cannot read the task directory: {error}") from error
    if os.path.lexists(directory / formats.RECORD_FILE):
        raise InvalidInput(f"{directory} is one task; name the directory that holds all of them")
    found, scanned = {}, Adoption()
    for name in names:
        path = directory / name / formats.RECORD_FILE
        try:
            if disk.stamp(str(path)) is None:
                scanned.skipped[name] = f"it has no {formats.RECORD_FILE}"
                continue
            check_id(name)
            with path.open("rb") as file:
                node, has_status = formats.parse_record(file.read(max_bytes + 1), max_bytes)
            if node.id != name:
                raise InvalidInput(f"it has the id {node.id!r:.80}, and lies in {name!r}")
            found[name] = Found(node, has_status)
        except (OSError, ValueError) as error:
            scanned.quarantined[name] = storable(f"{formats.RECORD_FILE}: {error}")
    return found, scanned


def _plan(tree: Tree, found: dict[str, Found], scanned: Adoption) -> Adoption:
    report = Adoption(skipped=dict(scanned.skipped))
    spellings = Counter(map(folded, [*found, *scanned.quarantined]))
    new = {}
    for name in sorted([*found, *scanned.quarantined]):
        known = tree.get(name) if name in found or _is_id(name) else None
        if known is not None and known.status != "quarantined":
            if why := _difference(known, found.get(name)):
                report.skipped[name] = why
        elif name not in found:
            report.quarantined[name] = scanned.quarantined[name]
        elif spellings[folded(name)] > 1 or tree.twin(name) not in (None, name):
            report.quarantined[name] = "another task's id differs from it only in case"
        else:
            new[name] = found[name]
    for name in adoption_rules.in_cycles(tree, new):
        report.quarantined[name] = "it is its own ancestor"
        del new[name]
    _add_placeholders(tree, report.quarantined, new)
    adoption_rules.import_records(tree, new)
    report.adopted, report.repairs = list(new), list(tree.notes)
    report.changed = sorted(stale_files(tree)[0])
    return report


def _add_placeholders(tree: Tree, quarantined: dict[str, str], new: dict[str, Found]) -> None:
    """Store each quarantined task, so that its parent keeps waiting and its id stays taken."""
    awaited_by = {child: name for name, (node, _) in new.items() for child in node.awaiting}
    taken = set()
    for name, why in quarantined.items():
        if _is_id(name) and folded(name) not in taken and tree.twin(name) in (None, name):
            taken.add(folded(name))
            node = tree.get(name) or Node(name, "quarantined")
            tree.put(node, reason=why, parent_id=awaited_by.get(name, node.parent_id))


def _difference(known: Node, found: Found | None) -> str | None:
    if known.status == "deleted":
        return "it was deleted, and a deleted task never returns"
    if found is not None and formats.record_of(found.node) == formats.record_of(known):
        return None
    return "the journal has this task, and its record differs; the journal's version counts"


def _is_id(name: str) -> bool:
    with contextlib.suppress(InvalidInput):
        return bool(check_id(name))
    return False


class _EmptyTree(Tree):
    """What a dry run sees where there is no journal yet."""

    def load(self, task_id: str) -> None: ...

    def twin(self, task_id: str) -> None: ...

    def outcome_of(self, task_id: str, action_id: str) -> None: ...

    def load_children(self, task_id: str) -> list[str]:
        return []

    def owner_is_gone(self, owner_id: int) -> bool:
        return True

    def process_is_gone(self, name: str) -> bool:
        return True
