"""What a node can learn of the graph's task that runs it, and of the durable calls around it."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver

from journal import Intent, InvalidInput, Uncertain
from journal.integrations.calls import label
from journal.integrations.langgraph import private
from journal.integrations.langgraph.saver import JournalSaver


@dataclasses.dataclass
class Invocation:
    """An operation's call of a graph that has a checkpointer."""

    intent: Intent
    context: Context
    """In which the operation's steps for this call are made."""
    call: str | None
    """With which it signs what it writes."""
    runs: Counter[str] = dataclasses.field(default_factory=Counter)
    """By task: how often it has run to a result or to an interrupt."""


class OnceTool(NamedTuple):
    """The call of a tool that may run only once."""

    call_id: str | None
    schema: str
    """The name of the model that checks its arguments."""


@dataclasses.dataclass
class Answers:
    """What models have told a task, over the tries of its `retry_policy`."""

    kept: dict[object, Any] = dataclasses.field(default_factory=dict)
    rejected: int = 0
    """How often it has had them, and raised `ValueError`."""


@dataclasses.dataclass(eq=False)
class Running:
    """A durable node, while it runs."""

    namespace: str
    intent: Intent | None
    step: object
    """The step or the handler that its own code runs in."""
    own_intent: Intent | None = None
    """If it is an intent, and not a step of the one around it."""
    emit: Callable[[str], object] | None = None
    """Where its tokens go, if not to the current intent."""
    once: OnceTool | None = None
    answers: Answers = dataclasses.field(default_factory=Answers)
    doubt: Uncertain | None = None
    """Set once it has failed in a way that leaves its effect unknown."""


invocation: ContextVar[Invocation | None] = ContextVar("journal_invocation", default=None)
running: ContextVar[Running | None] = ContextVar("journal_node", default=None)
records_all = ContextVar("journal_records_all", default=False)
"""No checkpoint holds what the graph's edges and tasks return, so they are steps too."""
is_reading = ContextVar("journal_is_reading", default=False)
"""Inside the step that records a `get_state`."""


def leave_outer_graph(intent: Intent | None) -> None:
    """An operation that a node has called runs its graphs as it would on a worker.

    It may have inherited the node's context, which would make them subgraphs. Each attempt has a
    copy of that context, so nothing needs to be put back.
    """
    outer = running.get() or invocation.get()
    if intent is not None and outer is not None and outer.intent is not intent:
        for variable in var_child_runnable_config, running, invocation:
            variable.set(None)
        records_all.set(False)


def is_in_call_of(intent: Intent | None) -> bool:
    return (call := invocation.get()) is not None and call.intent is intent


def journal_saver(checkpointer: object) -> JournalSaver | None:
    if isinstance(checkpointer, JournalSaver):
        return checkpointer
    if isinstance(checkpointer, BaseCheckpointSaver):
        raise InvalidInput(
            f"a durable node cannot keep its steps with {type(checkpointer).__name__}; compile the "
            "graph with checkpointer=JournalSaver(journal)"
        )
    return None


def saver_of(config: RunnableConfig) -> JournalSaver | None:
    return journal_saver(private.checkpointer(config))


def checkpoints_of(config: RunnableConfig) -> dict[str, str]:
    """By namespace, those that a task was made from. A `@task` lists its caller's a second time."""
    first = {id: name for name, id in reversed(config["configurable"]["checkpoint_map"].items())}
    return {name: id for id, name in reversed(first.items())}


def position_in_graph(config: RunnableConfig) -> str:
    """A name for the task that a second run from the same input gives again, unlike its id."""
    about = config["metadata"]
    graphs = (part.partition(":")[0] for part in about["langgraph_checkpoint_ns"].split("|"))
    numbers = [about["langgraph_step"], *_numbers_in(about["langgraph_path"])]
    return label(".".join(graphs), ".".join(map(str, numbers)))


def _numbers_in(path: Any) -> list[object]:
    """A task's index among the `Send`s, or among its caller's calls and then the caller's own."""
    if not isinstance(path, tuple):
        return [path] if type(path) is int else []
    return [number for part in path for number in _numbers_in(part)]
