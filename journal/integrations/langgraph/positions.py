"""A thread's position, and how to finish a call that began at an earlier one."""

import dataclasses
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from journal.integrations.langgraph import private, values
from journal.integrations.langgraph.saver import JournalSaver
from journal.store.database import Tx
from journal.store.queries import checkpoints

SIGNATURE = "journal_call"
"""The key in a checkpoint's metadata that names the call which wrote it."""

_ADDRESS = frozenset({"checkpoint_id", "checkpoint_ns", "checkpoint_map"})


@dataclasses.dataclass
class Position:
    checkpoint_id: str | None
    writes: int
    interrupts: list[str]
    call: str | None = None
    """The call that begins here, or in a thread's present position, the one that led to it."""
    askers: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """For each interrupt: its task, and the tasks that called that one's subgraph."""
    answers: dict[str, int] = dataclasses.field(default_factory=dict)
    """For each task: how many answers it has saved."""


def latest(config: RunnableConfig) -> RunnableConfig:
    given = config["configurable"].items()
    return {**config, "configurable": {name: v for name, v in given if name not in _ADDRESS}}


def read(saver: JournalSaver, config: RunnableConfig) -> Position:
    """It leaves the thread's state unread. If there are `writes`, go on to `add_interrupts`."""
    thread = {"domain": saver.storage.domain, "thread_id": saver.thread_of(config)}

    def newest(tx: Tx) -> Position:
        for address, _, metadata in checkpoints.headings(tx, 1, **thread, namespace=""):
            call = values.decode(saver.serde, metadata).get(SIGNATURE)
            return Position(address.checkpoint_id, len(checkpoints.writes(tx, address)), [], call)
        return Position(None, 0, [])

    return saver.storage.read(newest)


def add_interrupts(
    saver: JournalSaver, config: RunnableConfig, position: Position, state: StateSnapshot
) -> None:
    ids = position.interrupts = sorted({each.id for each in state.interrupts})
    thread, since = (saver.storage.domain, saver.thread_of(config)), position.checkpoint_id or ""
    for each in saver.storage.read(lambda tx: checkpoints.notes(tx, *thread, since)) if ids else ():
        if each.channel == private.INTERRUPT:
            for question in values.decode(saver.serde, each[-2:]):
                position.askers.setdefault(question.id, []).append(each.task_id)
        elif each.channel == private.RESUME:
            given = values.decode(saver.serde, each[-2:])
            position.answers[each.task_id] = len(given) if isinstance(given, list) else 1


def what_is_left(input: Any, config: RunnableConfig, then: Position, now: Position) -> Any:
    """The input and config that finish a call which began when the thread stood at `then`."""
    has_moved = now.checkpoint_id != then.checkpoint_id
    if not isinstance(input, Command) or config["configurable"].get("checkpoint_id"):
        return (None, latest(config)) if has_moved else (input, config)

    def is_open(id: str) -> bool:
        """A task that has saved its answer, and is given it again, takes it for the next one."""
        tasks = then.askers.get(id, ())
        return id in now.interrupts and all(
            now.answers.get(t) == then.answers.get(t) for t in tasks
        )

    answers: Any = input.resume
    is_by_id = isinstance(answers, dict) and bool(answers) and answers.keys() <= {*then.interrupts}
    if answers is not None and not is_by_id and len(then.interrupts) == 1:
        # An answer without an id stays in the thread, where a later question could take it.
        answers, is_by_id = {then.interrupts[0]: answers}, True
    if not has_moved and now.writes == then.writes and all(map(is_open, then.interrupts)):
        return dataclasses.replace(input, resume=answers), config
    unused = {id: answer for id, answer in answers.items() if is_open(id)} if is_by_id else {}
    return Command(resume=unused) if unused else None, config
