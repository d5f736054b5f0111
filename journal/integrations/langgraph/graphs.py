"""A graph that an operation may invoke, and invoke again when it is replayed.

The thread remembers more than the operation's steps do. So the operation first records where the
thread stands. A replay that finds it moved goes on from there, and does not repeat the input.
"""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from contextvars import copy_context
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from journal import Intent, InvalidInput, Step, current_intent
from journal.integrations.calls import digest, label
from journal.integrations.identity import outline
from journal.integrations.langgraph import context
from journal.integrations.langgraph.outcomes import Outcome
from journal.integrations.langgraph.saver import JournalSaver

Graph = Pregel[Any, Any, Any, Any]


@dataclasses.dataclass
class Standing:
    """Where a thread stands."""

    checkpoint_id: str | None
    writes: int
    interrupts: list[str]


def _standing(saved: CheckpointTuple | None, state: StateSnapshot) -> Standing:
    if saved is None:
        return Standing(None, 0, [])
    ids = sorted({each.id for each in state.interrupts})
    return Standing(saved.checkpoint["id"], len(saved.pending_writes or ()), ids)


def _what_is_left(input: Any, config: RunnableConfig, then: Standing, now: Standing) -> Any:
    """The input and config that finish a call which began when the thread stood at `then`."""
    if not isinstance(input, Command) or config["configurable"].get("checkpoint_id"):
        has_begun = now.checkpoint_id != then.checkpoint_id
        return (None, _latest(config)) if has_begun else (input, config)
    answers: Any = input.resume
    is_by_id = isinstance(answers, dict) and bool(answers) and answers.keys() <= {*then.interrupts}
    if answers is not None and not is_by_id and len(then.interrupts) == 1:
        # An answer without an id stays in the thread, where a later question could take it.
        answers, is_by_id = {then.interrupts[0]: answers}, True
    if now == then:
        return dataclasses.replace(input, resume=answers), config
    unused = {id: answers[id] for id in now.interrupts if id in answers} if is_by_id else {}
    return Command(resume=unused) if unused else None, config


def _latest(config: RunnableConfig) -> RunnableConfig:
    given = {name: each for name, each in config["configurable"].items() if name != "checkpoint_id"}
    return {**config, "configurable": given}


def _fingerprint(input: object) -> str:
    def data(value: object) -> object:  # LangGraph gives messages random ids.
        return [value.type, value.content] if isinstance(value, BaseMessage) else outline(value)

    return digest(json.dumps(input, default=data, skipkeys=True))


@contextlib.contextmanager
def _setting(variable: Any, value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


_RESULT = Step("result", resumes=True)


class Resuming(Graph):
    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        invoke = super().invoke
        with self._call(input, config, options) as call:
            if call is None:
                return invoke(input, config, **options)
            intent, saver, given = call
            outcome, latest = Outcome(saver.serde), _latest(given)

            def standing() -> Standing:
                return _standing(saver.get_tuple(latest), self.get_state(latest))

            def finish() -> Any:
                left = _what_is_left(input, given, then, standing())
                return outcome.record(invoke(*left, **options))

            then = intent.step("start", standing)
            return outcome.of(intent.step(_RESULT, finish))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        invoke = super().ainvoke
        with self._call(input, config, options) as call:
            if call is None:
                return await invoke(input, config, **options)
            intent, saver, given = call
            outcome, latest = Outcome(saver.serde), _latest(given)

            async def standing() -> Standing:
                return _standing(await saver.aget_tuple(latest), await self.aget_state(latest))

            async def finish() -> Any:
                left = _what_is_left(input, given, then, await standing())
                return outcome.record(await invoke(*left, **options))

            then = await intent.astep("start", standing)
            return outcome.of(await intent.astep(_RESULT, finish))

    @contextlib.contextmanager
    def _call(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Iterator[tuple[Intent, JournalSaver, RunnableConfig] | None]:
        """Gives the call a scope. Yields None unless it must resume a thread on a replay."""
        intent, inherited = current_intent(), ensure_config()
        given = ensure_config(config)
        given["configurable"] = (self.config or {}).get("configurable", {}) | given["configurable"]
        is_nested = "checkpoint_map" in inherited["configurable"]
        saver = (
            context.saver_of(inherited) if is_nested else context.journal_saver(self.checkpointer)
        )
        if intent is None or (is_nested and saver and self.checkpointer is not False):
            yield None
        elif is_nested or saver is None:
            caller = [context.place_in_graph(inherited)] if is_nested else []
            node = context.running.get()
            with (
                intent.scope(
                    intent.unique_name(label(*caller, self.name), about=_fingerprint(input))
                ),
                _setting(context.running, node and dataclasses.replace(node, own_intent=None)),
            ):
                yield None
        else:
            self._refuse_breakpoints(options)
            thread = label("thread", given["configurable"].get("thread_id"))
            with (
                intent.scope(intent.unique_name(thread)),
                _setting(context.invocation, context.Invocation(intent, copy_context())),
            ):
                yield intent, saver, given

    def _refuse_breakpoints(self, options: dict[str, Any]) -> None:
        given = options.get("interrupt_before") or options.get("interrupt_after")
        if given or self.interrupt_before_nodes or self.interrupt_after_nodes:
            raise InvalidInput(
                "inside an operation, a replay could run past interrupt_before or interrupt_after; "
                "call interrupt() in a node instead"
            )


@functools.cache
def resuming(graph_class: type[Graph]) -> type[Graph]:
    if issubclass(graph_class, Resuming):
        return graph_class
    return type(graph_class.__name__, (Resuming, graph_class), {})
