"""Record, act, settle for a transition: one commit, then the files, then the hand-offs."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from journal.engine import extension
from journal.engine.extension import Caller, Decided, Engine, log
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import intents, subject_queues
from journal.store.queries import tasks as store
from journal.tasks import formats
from journal.tasks.handoffs import PREFIX, HandOffs, hand_off_of
from journal.tasks.records import TransitionRefused
from journal.tasks.stored import StoredTree
from journal.tasks.tree import HandOff, Tree
from journal.tasks.writer import Update, Writer

T = TypeVar("T")


@dataclass
class Recorded:
    """The intents that a commit left to carry out."""

    claimed: Decided | None = None
    writes: list[int] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    launches: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Lifecycle:
    """The task machinery of one journal."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.writer = Writer(engine)
        self.hand_offs = HandOffs(engine, self.writer, self._change)

    def tree(self, tx: Tx) -> StoredTree:
        """On PostgreSQL, a domain's transitions take turns from here to their commit."""
        if tx.writing:
            tx.lock(f"tasks {self.engine.domain}")
        has_host, replays = self.hand_offs.host is not None, self.hand_offs.retry.attempts
        return StoredTree(self.engine, tx, has_host=has_host, max_replays=replays)

    def apply(
        self,
        cause: str,
        transition: Callable[[StoredTree], T],
        *,
        on_refusal: Callable[[Tree, str], None] | None = None,
        awaits_start: bool = False,
    ) -> T:
        """Commit a transition and carry out its effects. `on_refusal` commits with a refusal."""
        engine, within = self.engine, self.hand_offs.enclosing()

        def work(tx: Tx) -> tuple[Any, Recorded]:
            try:
                return transition(tree := self.tree(tx)), self.commit(tree, cause, caller, within)
            except TransitionRefused as refusal:
                if on_refusal is None:
                    raise
                on_refusal(tree := self.tree(tx), str(refusal))
                if not tree.changed:
                    raise
                return refusal, self.commit(tree, "reject", caller, within)

        with extension.calling(engine) as caller:
            engine.start()
            value, recorded = engine.database.write(work, f"the transition {cause!r}")
            for note in recorded.notes:
                log.info("%s", note)
            try:
                self._carry_out(recorded, caller, awaits_start)
            except Unsettled as error:
                what = f"refused ({value})" if isinstance(value, TransitionRefused) else "recorded"
                raise Unsettled(f"{cause} is {what}, but {error}", error.intent_id) from error
        if isinstance(value, TransitionRefused):
            raise value
        result: T = value
        return result

    def commit(
        self,
        tree: StoredTree,
        cause: str,
        caller: Caller | None = None,
        within: int | None = None,
    ) -> Recorded:
        """Store a draft with the intents of its effects. A `caller` claims the first file write.

        New hand-offs are children of the one that the host is calling back from `within`.
        """
        tx, recorded = tree.tx, Recorded(notes=tree.notes)
        if not tree.changed and caller is not None:
            # Nothing changed, so this repeats an earlier call. Return that call's open intents, so
            # that this one too waits for their effects.
            task_ids = [task_id for task_id, node in tree.before.items() if node]
            recorded.writes = self._open_writes(tx, task_ids)
            parents = [node.parent_id for node in tree.before.values() if node and node.parent_id]
            recorded.launches = self._open_hand_offs(tx, task_ids + parents)
            return recorded
        sent = tree.write()
        hand_offs = [effect for effect in tree.effects if isinstance(effect, HandOff)]
        if any(each.call == "stop" for each in hand_offs):
            caller = None
        stale, deleted = stale_files(tree)
        if (stale or deleted or cause == "adopt") and (directory := self.writer.directory(tx)):
            # Deletions are separate intents, so that a directory that cannot be removed does not
            # block the parent's update.
            requests = self.writer.requests(
                "release" if cause == "delete" else cause, directory, stale, sent
            ) + self.writer.requests("delete", directory, deleted)
            for request in requests:
                decided = extension.record(tx, request, None if recorded.writes else caller)
                recorded.writes.append(decided.row.id)
                if decided.attempt is not None:
                    recorded.claimed = decided
        for hand_off in hand_offs:
            group = recorded.stops if hand_off.call == "stop" else recorded.launches
            group.append(self.hand_offs.record(tree, hand_off, within))
        return recorded

    def run(self, ids: list[int], *, patient: bool = True) -> dict[int, Row]:
        """Run what is due of these intents, and what they lead to. The host is never re-entered."""
        if not ids or self.hand_offs.enclosing() is not None:
            return {}  # Whoever runs that hand-off goes on with its children.
        return extension.carry_out(self.engine, ids, self._follow_ups, patient=patient)

    def _change(self, tx: Tx, transition: Callable[[Tree], None]) -> None:
        transition(tree := self.tree(tx))
        self.commit(tree, "release")

    def _carry_out(self, recorded: Recorded, caller: Caller, awaits_start: bool) -> None:
        engine, done, left_open = self.engine, None, []
        if recorded.claimed is not None:
            done = extension.attempt(caller, recorded.claimed).row
        self.run(recorded.stops)  # A run may be writing to its directory.
        for intent_id in recorded.writes:
            is_tried = done is not None and done.id == intent_id
            row = (
                done
                if done and is_tried
                else extension.complete(engine, intent_id, patient=False).row
            )
            if row.state != "done":
                left_open.append(row)
        if awaits_start and recorded.launches and self.hand_offs.enclosing() is None:
            self._start(recorded.launches)
        else:
            self.run(recorded.launches)
        for row in left_open:
            why = row.error or "an earlier write to these files is still open"
            raise Unsettled(f"{row.label} is left open, for recovery to finish: {why}", row.id)

    def _start(self, launches: list[int]) -> None:
        """The first is the start that the caller asked for, so its failure is raised."""
        with self.hand_offs.waiting_for(launches[0]) as waiter:
            row = self.run(launches).get(launches[0])
        if row and waiter.will_report(row) and row.is_settled and row.state != "done":
            task_id = hand_off_of(row).task_id
            raise TransitionRefused(f"task {task_id!r} was not started: {row.error}")

    def _follow_ups(self, tx: Tx, row: Row) -> list[int]:
        """The open intents that an attempt at a row may have recorded or freed."""
        if not row.kind.startswith(PREFIX):
            ids = msgspec.json.decode(row.payload, type=Update).tasks if row.is_settled else []
            return self._open_hand_offs(tx, ids)
        found = sorted(each for each, _, is_open in intents.children(tx, row.id) if is_open)
        ids = [hand_off_of(row).task_id] if row.is_settled else []
        if ids and row.state != "done":  # Its end was a transition.
            if (task := store.load(tx, row.domain, ids[0])) and task["parent_id"]:
                ids.append(task["parent_id"])
            found += self._open_writes(tx, ids)
        return found + self._open_hand_offs(tx, ids)

    def _open_writes(self, tx: Tx, task_ids: Iterable[str]) -> list[int]:
        members = functools.partial(subject_queues.members, tx, self.engine.domain)
        return sorted({each for task in task_ids for each in members(self.writer.subject(task))})

    def _open_hand_offs(self, tx: Tx, task_ids: Iterable[str]) -> list[int]:
        domain = self.engine.domain
        return sorted({each for task in task_ids for each in store.handoffs(tx, domain, task)})


def stale_files(tree: Tree) -> tuple[list[str], list[str]]:
    """The tasks of a draft whose record must be written, and those whose directory must go."""
    stale, deleted = [], []
    for node in tree.changed.values():
        before = tree.before[node.id]
        if node.status == "deleted":
            deleted.append(node.id)
        elif node.exists and (not before or formats.in_record(before) != formats.in_record(node)):
            stale.append(node.id)
    return stale, deleted
