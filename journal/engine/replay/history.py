"""What earlier attempts have recorded of a row's durable calls, and what this one adds."""

import functools

from journal.engine.inherited import Inherited
from journal.engine.replay.changes import Changes
from journal.engine.replay.legacy import Children, OldRecords
from journal.model import paths
from journal.model.history import CallRecord, CallType
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import chunks, events, intents, steps


class History:
    """Made on first use, and guarded by its execution's lock."""

    def __init__(self, row: Row, root: str, tx: Tx | None) -> None:
        """`root` is the path that the attempt starts at. Without `tx`, there is nothing to read."""
        self._row = row
        self.read_at = tx.now if tx else 0.0
        stored = steps.records(tx, row.id, chunks.get_if_small) if tx else []
        is_fork = any(each.fence < 0 for each in stored)
        self.inherited = Inherited(tx, row, stored) if tx and is_fork else None
        self.seq = max((each.seq for each in stored), default=0)
        old = [each for each in stored if each.began is None]
        self.old: OldRecords | tuple[()] = OldRecords(old) if old else ()
        self.replaced = self.old.replaced if self.old else []
        self.records = {each.name: each for each in stored if each.began is not None}
        self.bodies: dict[str | None, dict[str, CallRecord]] = {}
        self._made_good: dict[str, str] = {}
        """For a name that was used again after it failed: the path of the use that succeeded."""
        for record in stored:
            self.bodies.setdefault(record.body, {})[record.name] = record
            if record.state == "done" and not record.interrupted:
                self._made_good[paths.first_use(record.name) or ""] = record.name
        self.changes = Changes(stored, self.bodies) if stored else None
        self.names: dict[str, str] = {}
        """What each name that the journal has made up was given for, by path."""
        self.names_for: dict[tuple[str, str], list[str]] = {}
        """The reverse: how those names end, in order, by their stem and what they were for."""
        self.modules: dict[str, set[str]] = {}
        """For each stem, the modules of the functions that were called under it."""
        for record in stored:
            if record.about is not None:
                self.note_name(record.name.removesuffix(paths.ABOUT), record.about)

        self.unsaved: dict[str, CallRecord] = {}
        """Records that have changed. The attempt's next write carries them, or else its outcome."""
        self.staged: set[str] = set()
        """Those that a transaction is writing in a newer form than memory has yet."""

        self.children = self._children(tx, stored) if tx else {}
        self.lookalikes: dict[tuple[str, str], dict[str, list[tuple[str, Row]]]] = {}
        """Keyless children that have no position, by kind and scope, then by payload."""
        self.emitters = events.scopes(tx, row.id) if tx else set()
        self.emitted = events.in_scope(tx, row.id, root) if tx and root in self.emitters else []
        """What the handler itself has emitted, outside its steps."""

    def _children(self, tx: Tx, stored: list[CallRecord]) -> Children:
        """Its own, those that it shares with others, and those that a fork has kept."""
        own = intents.keyed_children(tx, self._row.id)
        called = {
            int(each.result): each.name.removesuffix(paths.CHILD)
            for each in stored
            if each.sort == "child" and each.state == "done" and each.result != "null"
        }
        found = {(row.kind, row.key): row for row in own}
        for row in intents.load_all(tx, list(called.keys() - {row.id for row in own})):
            found[row.kind, row.key] = found[
                row.kind, f"intent:{self._row.id}/{called[row.id]}"
            ] = row
        return found

    def find(
        self,
        path: str,
        sort: CallType,
        flat_name: str | None = None,
        body: str = "",
        is_own: bool = False,
    ) -> CallRecord:
        """A call's record, or a new one. The last three arguments are for older formats."""
        if self.inherited and (kept := self.records.get(self.inherited.name_for(path, use=True))):
            path = self.records.setdefault(path, kept).name
        if self.changes is not None:
            self.changes.unreached.pop(path, None)
        if (record := self.records.get(path)) is None:
            record = self.old.convert(path, sort, flat_name, body, is_own) if self.old else None
            if record is not None:
                self.unsaved[path] = record
            record = self.records[path] = record or CallRecord(path, sort)
            if not record.seq:
                record.seq = self.seq = self.seq + 1
        return record

    def note_name(self, path: str, about: str) -> None:
        if path not in self.names:
            digest, _, module = about.partition(" ")
            stem = path.rpartition("#")[0].removesuffix(f"@{digest}")
            self.names[path] = about
            self.names_for.setdefault((stem, about), []).append(path[len(stem) :])
            self.modules.setdefault(stem, set()).add(module)

    def note(self, path: str, result: str = "null", about: str | None = None) -> CallRecord:
        """Keep something that is no call. The next write carries it."""
        record = self.unsaved[path] = self.find(path, "note")
        record.result, record.about = result, about
        return record

    def notes_for_hold(self) -> tuple[CallRecord, ...]:
        """All that a held run leaves: the order stays as it was, for a rollback to follow.

        The names that it made up stay bound to their arguments, as an answer will be to the names.
        """
        for record in list(self.unsaved.values()):
            if record.about is not None and record.sort != "note" and not record.finished_at:
                self.note(record.name + paths.ABOUT, about=record.about)
        return tuple(each for each in self.unsaved.values() if each.sort == "note")

    def has_old_children(self) -> bool:
        """Whether it has children that no call has come to. Earlier formats kept no record."""
        called = {each.result for each in self.records.values() if each.sort == "child"}
        return any(str(each.id) not in called for each in self.children.values())

    def alias(self, path: str) -> str:
        """The recorded path that an operator has said this one is, or else itself."""
        return path if self.changes is None else self.changes.aliases.get(path, path)

    def path_of_use(self, path: str, use: int) -> str:
        """A use that would run again gives way to a later one that has succeeded."""
        own = paths.again(path, use)
        if (later := self._made_good.get(path)) is None:
            return own
        record = self.records.get(own) or next((e for e in self.old if e.name == own), None)
        stands = record and (record.interrupted or record.state not in ("begun", "retry"))
        return own if stands else later

    def paid_use(self, path: str) -> CallRecord | None:
        """Another use of the same name that has a result.

        Either the one before, whose result came after it was cancelled, or one that followed a
        cancellation which has not happened again.
        """
        before = self.records.get(paths.use_before(path) or "")
        if before is not None and before.interrupted and before.state == "done":
            return before
        return self.records.get(self._made_good.get(paths.first_use(path) or path, ""))

    def take_unsaved(self) -> dict[str, CallRecord]:
        taken = {name: each for name, each in self.unsaved.items() if name not in self.staged}
        for name in taken:
            del self.unsaved[name]
        return taken

    @functools.cached_property
    def entered(self) -> set[str]:
        """The paths of all the steps that earlier attempts got into."""
        own, names = f"intent:{self._row.id}/", [*self.records, *(each.name for each in self.old)]
        inner = [
            *names,
            *self.emitters,
            *((key or "").removeprefix(own) for _, key in self.children),
        ]
        return {outer for path in inner for outer in paths.surrounding(path)} | {
            *names,
            *self.emitters,
        }

    @functools.cached_property
    def spawned_children(self) -> dict[tuple[str, str], list[tuple[str, Row]]]:
        """The children that spawned tasks called, with their keys, by kind and stem, in order."""
        found: dict[tuple[str, str], list[tuple[str, Row]]] = {}
        for (kind, key), row in sorted(self.children.items(), key=lambda each: each[1].id):
            found.setdefault((kind, (key or "").rpartition("@")[0]), []).append((key or "", row))
        return found

    @functools.cached_property
    def receives(self) -> dict[tuple[str, str], list[int]]:
        """The numbers of the receives in spawned tasks, by name and by the call before each."""
        found: dict[tuple[str, str], list[int]] = {}
        for record in [*self.old, *self.records.values()]:
            if record.follows is not None:
                stem, _, number = record.name.removesuffix(" timeout").rpartition("#")
                found.setdefault((stem, record.follows), []).append(int(number))
        return found
