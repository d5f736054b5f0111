"""The tree in a transaction: where a transition's draft is read from, and written to."""

from msgspec.structs import asdict, astuple

from journal.engine.extension import Engine
from journal.messages import mailbox
from journal.store.database import Tx
from journal.store.queries import processes
from journal.store.queries import tasks as store
from journal.tasks.ids import folded
from journal.tasks.records import Completion, Node, Report
from journal.tasks.tree import Acknowledge, Send, Settle, Tree


class StoredTree(Tree):
    def __init__(
        self, engine: Engine, tx: Tx, *, has_host: bool = False, max_replays: int | None = None
    ) -> None:
        super().__init__(engine.owner.id, has_host=has_host, max_replays=max_replays)
        self._engine, self.tx, self._domain = engine, tx, engine.domain
        self._gone: dict[int, bool] = {}
        self._stored: dict[str, Node | None] = {}

    def load(self, task_id: str) -> Node | None:
        values = store.load(self.tx, self._domain, task_id)
        node = self._stored[task_id] = None if values is None else Node(**values)
        return node

    def load_children(self, task_id: str) -> list[str]:
        return store.children(self.tx, self._domain, task_id)

    def twin(self, task_id: str) -> str | None:
        return store.with_folded_id(self.tx, self._domain, folded(task_id))

    def outcome_of(self, task_id: str, action_id: str) -> str | None:
        return store.action_outcome(self.tx, self._domain, task_id, action_id)

    def owner_is_gone(self, owner_id: int) -> bool:
        if owner_id not in self._gone:
            self._gone[owner_id] = self._engine.owner.liveness(self.tx, owner_id) == "exited"
        return self._gone[owner_id]

    def process_is_gone(self, name: str) -> bool:
        return processes.liveness(self.tx, self._domain, name, self._engine.machine) == "exited"

    def unread(self, task_id: str) -> list[Completion]:
        """The completion messages that no hand-off has brought to a task yet."""
        waiting = mailbox.undelivered(self._engine, self.tx, _recipient(task_id))
        children = (each.body.get("child") for each in waiting if isinstance(each.body, dict))
        found = (store.result(self.tx, self._domain, task_id, str(child)) for child in children)
        return [Report(*values).decoded() for values in found if values]

    def write(self) -> list[tuple[str, str]]:
        """Store the draft, but for its hand-offs. Returns each recipient, with its child."""
        engine, tx, domain, sent = self._engine, self.tx, self._domain, []
        for node in self.changed.values():
            self._save(node)
            if node.status == "deleted":
                store.forget(tx, domain, node.id)
        acknowledged_at = {
            effect.task_id: position
            for position, effect in enumerate(self.effects)
            if isinstance(effect, Acknowledge)
        }
        for position, effect in enumerate(self.effects):
            match effect:
                case Settle():
                    store.settle_action(tx, domain, effect._asdict())
                case Send(task_id, report):
                    if not store.add_result(tx, domain, task_id, report._asdict()):
                        continue
                    sent.append((task_id, report.child_id))
                    # The mailbox holds what a hand-off has yet to deliver. A message that this
                    # same draft acknowledges would be settled before anyone could see it there.
                    if acknowledged_at.get(task_id, -1) < position:
                        body = {"child": report.child_id, "outcome": report.outcome}
                        mailbox.post(engine, tx, _recipient(task_id), body)
                case Acknowledge(task_id):
                    self._acknowledge(task_id)
        return sent

    def _save(self, node: Node) -> None:
        """Write only the columns that have changed, which spares the indexes over the others."""
        stored = self._stored[node.id] if node.id in self._stored else self.load(node.id)
        if stored is None:
            store.add(self.tx, self._domain, asdict(node), folded(node.id))
        else:
            fields = zip(Node.__struct_fields__, astuple(stored), astuple(node), strict=True)
            changes = {name: new for name, old, new in fields if new != old}
            store.update(self.tx, self._domain, node.id, changes)
        self._stored[node.id] = node

    def _acknowledge(self, task_id: str) -> None:
        engine, node = self._engine, self.get(task_id)
        for message in mailbox.undelivered(engine, self.tx, _recipient(task_id)):
            if node is not None and node.exists:
                mailbox.acknowledge(engine, self.tx, message.id)
            else:
                mailbox.withdraw(engine, self.tx, message.id, "its task was deleted")


def _recipient(task_id: str) -> str:
    return f"tasks:{task_id}"
