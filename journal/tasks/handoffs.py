"""The intents that call the host: who may claim one, when, and what its end does to the task."""

import asyncio
import contextlib
import dataclasses
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, get_args

import msgspec

from journal.engine import extension
from journal.engine.extension import Engine, Intent, Kind, block_on, prepare
from journal.model import crash_points
from journal.model.errors import Cancelled, Rejected
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.store.database import Tx
from journal.store.queries import intents, subject_queues
from journal.store.queries import tasks as store
from journal.tasks import rules
from journal.tasks.hosts import Host
from journal.tasks.records import Task, TransitionRefused
from journal.tasks.stored import StoredTree
from journal.tasks.tree import Call, HandOff, Tree
from journal.tasks.writer import Writer

PREFIX = "tasks.host."
DEFAULT_RETRY = RetryPolicy(attempts=5, delay=0.05, max_delay=60)

Change = Callable[[Tx, Callable[[Tree], None]], None]


class Turn(msgspec.Struct, omit_defaults=True):
    """A `HandOff` as a payload. The call is in the name of the kind."""

    task: str
    generation: int
    turn: int
    owner: int | None = None
    action: str | None = None


def hand_off_of(row: Row) -> HandOff:
    turn = msgspec.json.decode(row.payload, type=Turn)
    call: Any = row.kind.removeprefix(PREFIX)
    return HandOff(call, *msgspec.structs.astuple(turn))


@dataclasses.dataclass(eq=False)
class StartWaiter:
    """A caller that will raise the failure of the start that it asked for."""

    intent_id: int
    thread: int
    fence: int | None = None
    """The fence of the caller's last attempt. It does not report another process's attempt."""

    def will_report(self, row: Row) -> bool:
        return (row.id, row.fence) == (self.intent_id, self.fence)


class HandOffs:
    def __init__(self, engine: Engine, writer: Writer, change: Change) -> None:
        """`change` applies a transition inside a transaction that the engine has begun."""
        self._engine, self._writer, self._change = engine, writer, change
        self._waiters: set[StartWaiter] = set()
        self.host: Host | None = None
        self.loop: asyncio.AbstractEventLoop | None = None
        """Where an async host's methods run."""
        self._kinds = {call: self._register(call) for call in get_args(Call)}

    def _register(self, call: Call) -> Kind:
        def handler(intent: Intent, turn: Turn) -> None:
            self._call_host(intent, HandOff(call, *msgspec.structs.astuple(turn)))

        kind = Kind(PREFIX + call, handler, DEFAULT_RETRY)
        kind.gate, kind.on_claim, kind.on_settle = self._gate, self._claimed, self.ended
        return self._engine.register(kind)

    @property
    def retry(self) -> RetryPolicy:
        return self._kinds["start"].retry

    @retry.setter
    def retry(self, policy: RetryPolicy) -> None:
        for kind in self._kinds.values():
            kind.retry = policy

    def enclosing(self) -> int | None:
        """The hand-off from which the host is calling back, if it is."""
        rows = extension.held_rows(self._engine)
        return next((row.id for row in rows if row.kind.startswith(PREFIX)), None)

    @contextlib.contextmanager
    def waiting_for(self, intent_id: int) -> Iterator[StartWaiter]:
        self._waiters.add(waiter := StartWaiter(intent_id, threading.get_ident()))
        try:
            yield waiter
        finally:
            self._waiters.remove(waiter)

    def record(self, tree: StoredTree, hand_off: HandOff, within: int | None) -> int:
        engine, node = self._engine, tree.get(hand_off.task_id)
        earlier = node.action_replays - 1 if node and hand_off.call == "replay" else 0
        delay = self.retry.backoff(earlier) if earlier > 0 else 0
        kind, turn = self._kinds[hand_off.call], Turn(*hand_off[1:])
        request = prepare(engine, kind, turn, delay=delay, nest=False)
        request.submitted_by = within
        row = extension.record(tree.tx, request).row
        store.add_handoff(tree.tx, engine.domain, hand_off.task_id, row.id)
        return row.id

    def _gate(self, tx: Tx, row: Row) -> str | None:
        engine, hand_off = self._engine, hand_off_of(row)
        tree = StoredTree(engine, tx)
        if rules.subject_of(tree, hand_off) is None:
            return None  # Anyone may cancel it.
        if self.host is None:
            return "only a process with a host can take it"
        owner_id = hand_off.owner_id
        # The task's owner gets the first chance, but only for one lease. Otherwise an owner that
        # never looks for work would block the task for ever.
        is_reserved = abs(tx.now - row.created_at) < engine.owner.lease
        if is_reserved and owner_id not in (None, tree.me) and not tree.owner_is_gone(owner_id):
            return f"the task's owner, {owner_id}, has the first chance"
        for other_id in store.handoffs(tx, engine.domain, hand_off.task_id):
            other = intents.peek(tx, other_id) if other_id < row.id else None
            is_stop = other and not other.is_settled and other.kind == f"{PREFIX}stop"
            if other and (is_stop or other.state == "running"):
                return f"it comes after {other.label}"
        write_id = subject_queues.head(tx, engine.domain, self._writer.subject(hand_off.task_id))
        if hand_off.call != "stop" and write_id is not None and write_id < row.id:
            return f"it comes after intent {write_id}, which writes the task's files"
        return None

    def _claimed(self, tx: Tx, row: Row) -> None:
        hand_off = hand_off_of(row)

        def claim(tree: Tree) -> None:
            name_for = getattr(self.host, "process_name", None)
            if hand_off.call in ("start", "resume") and (node := rules.subject_of(tree, hand_off)):
                name = name_for(node.snapshot()) if name_for else None
                rules.claim(tree, hand_off, name if isinstance(name, str) else None)

        self._change(tx, claim)

    def ended(self, tx: Tx, row: Row) -> None:
        hand_off, why = hand_off_of(row), row.error or row.state
        is_reported = any(each.will_report(row) for each in list(self._waiters))
        self._change(
            tx, lambda tree: rules.end(tree, hand_off, row.state, why, caller_hears=is_reported)
        )
        store.drop_handoff(tx, row.id)

    def _call_host(self, intent: Intent, hand_off: HandOff) -> None:
        def arguments(tx: Tx) -> tuple[Task, *tuple[Any, ...]] | None:
            tree = StoredTree(self._engine, tx)
            if (node := rules.subject_of(tree, hand_off)) is None:
                return None
            task = node.snapshot()
            match hand_off.call:
                case "resume":
                    return task, tree.unread(task.id)
                case "replay":
                    return task, task.pending_action
            return (dataclasses.replace(task, generation=hand_off.generation, turn=hand_off.turn),)

        found = self._engine.database.read(arguments)
        if found is None or self.host is None:
            raise Cancelled(f"task {hand_off.task_id!r} has moved on")
        crash_points.reached("before the host's {} of {!r}", hand_off.call, hand_off.task_id)
        for waiter in list(self._waiters):
            if (waiter.intent_id, waiter.thread) == (intent.id, threading.get_ident()):
                waiter.fence = intent.fence
        try:
            if inspect.isawaitable(value := getattr(self.host, hand_off.call)(*found)):
                self._wait_for(value)
        except TransitionRefused as refusal:
            if hand_off.call != "replay":
                raise
            raise Rejected(str(refusal)) from refusal

    def _wait_for(self, launch: Awaitable[object]) -> None:
        """On the caller's loop, so that what the host spawns there outlives the hand-off."""

        async def main() -> None:
            await launch

        loop = self.loop
        if loop is None or not loop.is_running() or loop is running_loop():
            block_on(main())
        else:
            asyncio.run_coroutine_threadsafe(main(), loop).result()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
