"""The `files.write` intent: roll every file forward, unless that would overwrite someone's edit."""

import msgspec

from journal.engine.extension import Engine, Intent, Kind, read_back
from journal.files import disk
from journal.files.flushes import Flushes
from journal.files.names import Names, names_of
from journal.model.errors import Rejected, Uncertain
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.store.database import Tx
from journal.store.queries import file_changes, intents, subject_queues
from journal.store.queries.file_changes import FileChange

KIND = "files.write"


class Plan(msgspec.Struct, omit_defaults=True):
    """Digests by file name. The contents are in their own table, and go when the row settles."""

    write: dict[str, str]
    expect: dict[str, str] = {}


class Writer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.kind = engine.register(
            Kind(
                KIND,
                self._apply,
                retry=RetryPolicy(attempts=8, delay=0.005, max_delay=1),
                undo=self._undo,
                local=True,
                protected=True,
                on_settle=lambda tx, row: file_changes.drop(tx, row.id),
            )
        )

    def attach(
        self,
        tx: Tx,
        row: Row,
        plan: Plan,
        contents: dict[str, bytes | None],
        seen: dict[str, tuple[disk.Stamp, str]],
    ) -> None:
        """Store the contents, and what each file may hold when this write's turn comes."""
        names = names_of(self._engine)
        ancestors = intents.with_waiting_ancestors(tx, row.parent_id) if row.parent_id else []
        for name, (stamp, digest) in seen.items():
            ahead = [
                _digest_written_by(names, other, name)
                for other_id in subject_queues.members(tx, row.domain, names.subject(name))
                if other_id not in ancestors
                and (other := intents.peek(tx, other_id))
                and other.kind == KIND
            ]
            path = names.path(name)
            found = digest if disk.stamp(path) == stamp else disk.digest_of_file(path)
            if not ahead and plan.expect.get(name, found) != found:
                raise _expectation_error(path)
            replaces = " ".join([found, *ahead])
            file_changes.add(tx, row.id, FileChange(name, replaces, contents.get(name)))

    def _apply(self, intent: Intent, plan: Plan) -> None:
        names = names_of(self._engine)
        changes = read_back(self._engine, lambda tx: file_changes.of(tx, intent.id))
        if changes.keys() != plan.write.keys() | plan.expect.keys():
            raise Rejected("its contents were dropped when it was settled; write the files anew")
        paths = {name: names.path(name) for name in changes}
        found = {name: disk.digest_of_file(path) for name, path in paths.items()}
        if any(" " in changes[name].replaces for name in plan.expect):
            # Writes were ahead of this one, so only now can `expect` be judged, and only once.
            stale = intent.step("expect", _first_mismatch, plan.expect, found)
            if stale is not None:
                raise _expectation_error(paths[stale])
        contents = {paths[name]: changes[name].content for name in plan.write}
        for name, path in paths.items():
            if name in plan.write and disk.digest(changes[name].content) != plan.write[name]:
                raise Uncertain(f"the stored content for {path} is damaged")
            if found[name] not in (*changes[name].replaces.split(), plan.write.get(name)):
                disk.remove_temporaries(contents, str(intent.id))
                raise Uncertain(f"{path} was changed by someone else, and was not overwritten")
        with Flushes() as flushes:
            disk.replace_all(contents, str(intent.id), flushes)

    def _undo(self, intent: Intent, plan: Plan) -> None:
        """Remove the temporary files, and raise `Uncertain` if some file was already replaced.

        A write may end as rejected or failed only if it changed nothing.
        """
        names = names_of(self._engine)
        row, changes = self._engine.database.read(
            lambda tx: (intents.peek(tx, intent.id), file_changes.of(tx, intent.id))
        )
        disk.remove_temporaries({names.path(name): None for name in plan.write}, str(intent.id))
        if row is None or row.ending == "rejected":
            return
        written = [
            names.path(name)
            for name, digest in plan.write.items()
            if changes[name].replaces != digest and disk.digest_of_file(names.path(name)) == digest
        ]
        if written:
            raise Uncertain(f"only partly proven: wrote {', '.join(written)}, then {row.error}")


def _digest_written_by(names: Names, row: Row, name: str) -> str:
    """The digest that another write gives this file, which on Windows it may spell otherwise."""
    write, subject = msgspec.json.decode(row.payload, type=Plan).write, names.subject(name)
    same_file = (digest for each, digest in write.items() if names.subject(each) == subject)
    return write.get(name) or next(same_file, "")


def _first_mismatch(expected: dict[str, str], found: dict[str, str]) -> str | None:
    return next((name for name, digest in expected.items() if found[name] != digest), None)


def _expectation_error(path: str) -> Rejected:
    return Rejected(f"{path} does not hold what was expected; read it again. Nothing was written")
