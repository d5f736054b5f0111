"""A graph that an operation may call, and call again when it is replayed.

With no checkpointer the graph starts over, and finds its nodes' results among the operation's
steps. With one, the thread remembers more than the steps do. So a call first records where the
thread stands, and signs the checkpoints that it writes. A replay that finds its own signature goes
on from there, and does not repeat the input.
"""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import AsyncIterator, Iterator
from contextvars import copy_context
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from journal import Intent, Step, Uncertain, current_intent
from journal.integrations.calls import label, setting
from journal.integrations.langgraph import (
    context,
    errors,
    identity,
    positions,
    private,
    storage,
    updates,
)
from journal.integrations.langgraph.outcomes import Outcome
from journal.integrations.langgraph.positions import SIGNATURE, Position, what_is_left
from journal.integrations.langgraph.saver import JournalSaver
from journal.integrations.langgraph.storage import in_thread
from journal.integrations.langgraph.turns import RESULT, START, Turn

Graph = Pregel[Any, Any, Any, Any]

_START, _RESULT = Step(START, resumes=True), Step(RESULT, resumes=True)
_IDS = Step("message ids", returns=list[str])
_END: Any = object()


@dataclasses.dataclass
class _ThreadCall:
    """An operation's call that moves a thread."""

    graph: Graph
    intent: Intent
    saver: JournalSaver
    config: RunnableConfig
    run_context: object

    def __post_init__(self) -> None:
        self.thread_id = self.saver.thread_of(self.config)
        self.latest = positions.latest(self.config)
        self.outcome = Outcome(self.saver.serde, self.graph.channels)

    def run(self, input: Any, move: Any) -> Any:
        """`move(then, now, config)` does what is left of the call."""
        intent, found = self.intent, list[Position]()

        def position() -> Position:
            turn.take()
            if (now := positions.read(self.saver, self.latest)).writes:
                state = Pregel.get_state(self.graph, self.latest)
                positions.add_interrupts(self.saver, self.latest, now, state)
            return now

        def start() -> Position:
            found.append(position())
            return dataclasses.replace(found[0], call=uuid.uuid4().hex)

        def finish() -> Any:
            now = found[0] if found else position()
            with self._moving(then, now) as config:
                try:
                    return self.outcome.record(move(then, now, config))
                except Uncertain as doubt:
                    if doubt.intent_id is not None:
                        intent.result(doubt.intent_id)  # So that resolving it resumes this one.
                    raise

        run = self._graph_run(input)
        with intent.scope(run.begin()), errors.ending_retries():
            turn = Turn(self.saver.storage, self.thread_id, intent, intent.path)
            then = intent.step(_START, start)
            return self.outcome.of(intent.step(_RESULT, finish))

    async def arun(self, input: Any, move: Any) -> Any:
        intent, found = self.intent, list[Position]()

        async def position() -> Position:
            await turn.atake()
            if (now := await in_thread(positions.read, self.saver, self.latest)).writes:
                state = await Pregel.aget_state(self.graph, self.latest)
                await in_thread(positions.add_interrupts, self.saver, self.latest, now, state)
            return now

        async def start() -> Position:
            found.append(await position())
            return dataclasses.replace(found[0], call=uuid.uuid4().hex)

        async def finish() -> Any:
            now = found[0] if found else await position()
            with self._moving(then, now) as config:
                try:
                    return self.outcome.record(await move(then, now, config))
                except Uncertain as doubt:
                    if doubt.intent_id is not None:
                        await intent.aresult(doubt.intent_id)
                    raise

        run = self._graph_run(input)
        with intent.scope(await run.abegin()), errors.ending_retries():
            turn = Turn(self.saver.storage, self.thread_id, intent, intent.path)
            then = await intent.astep(_START, start)
            return self.outcome.of(await intent.astep(_RESULT, finish))

    def _graph_run(self, input: Any) -> identity.GraphRun:
        about = self.config, self.run_context, self.thread_id
        return identity.GraphRun(self.intent, self.graph, input, *about)

    @contextlib.contextmanager
    def _moving(self, then: Position, now: Position) -> Iterator[RunnableConfig]:
        if now.checkpoint_id != then.checkpoint_id and now.call != then.call:
            raise Uncertain(
                f"something else has changed the thread {self.thread_id!r:.80} since this call "
                "began, so nothing new was started. Cancel the intent, and submit its input again "
                "if the thread still needs it"
            )
        signature = {SIGNATURE: then.call} if then.call else {}
        invocation = context.Invocation(self.intent, copy_context(), then.call)
        with (
            setting(context.invocation, invocation),
            setting(context.records_all, False),
        ):
            yield {**self.config, "metadata": self.config["metadata"] | signature}

    def state_step(self) -> str:
        return self.intent.unique_name(label("state of thread", self.thread_id))


class DurableGraph(Graph):
    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        invoke = super().invoke
        if (call := self._thread_call(config, options)) is None:
            return invoke(input, config, **options)
        return call.run(
            input, lambda then, now, it: invoke(*what_is_left(input, it, then, now), **options)
        )

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        invoke = super().ainvoke
        if (call := self._thread_call(config, options)) is None:
            return await invoke(input, config, **options)
        return await call.arun(
            input, lambda then, now, it: invoke(*what_is_left(input, it, then, now), **options)
        )

    def bulk_update_state(self, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        """`update_state` comes through here too."""
        update = super().bulk_update_state
        if (call := self._thread_call(config)) is None:
            return update(config, supersteps)

        def move(then: Position, now: Position, signed: RunnableConfig) -> RunnableConfig:
            done = list(call.saver.list(_only_thread(signed), **_written(then, supersteps)))
            left = supersteps[len(done) :]
            return update(_from(signed, done), left) if left else done[0].config

        updated: RunnableConfig = call.run(supersteps, move)
        return updated

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        update = super().abulk_update_state
        if (call := self._thread_call(config)) is None:
            return await update(config, supersteps)

        async def move(then: Position, now: Position, signed: RunnableConfig) -> RunnableConfig:
            found = call.saver.alist(_only_thread(signed), **_written(then, supersteps))
            done = [each async for each in found]
            left = supersteps[len(done) :]
            return await update(_from(signed, done), left) if left else done[0].config

        updated: RunnableConfig = await call.arun(supersteps, move)
        return updated

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """In an operation it is a step, or a replay would see the thread as it is later."""
        get = functools.partial(super().get_state, config, subgraphs=subgraphs)
        if (call := self._thread_call(config)) is None:
            return get()

        def read() -> Any:
            with setting(context.is_reading, True):
                return call.outcome.record_state(get())

        state: StateSnapshot = call.outcome.of(call.intent.step(call.state_step(), read))
        return state

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        get = functools.partial(super().aget_state, config, subgraphs=subgraphs)
        if (call := self._thread_call(config)) is None:
            return await get()

        async def read() -> Any:
            with setting(context.is_reading, True):
                return call.outcome.record_state(await get())

        state: StateSnapshot = call.outcome.of(await call.intent.astep(call.state_step(), read))
        return state

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        if (run := self._run_with_no_thread(input, config, options)) is None:
            return super().stream(input, config, **options)
        return self._stream(run, input, config, options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        if (run := self._run_with_no_thread(input, config, options)) is None:
            return super().astream(input, config, **options)
        return self._astream(run, input, config, options)

    def _stream(
        self, run: identity.GraphRun, input: Any, config: Any, options: Any
    ) -> Iterator[Any]:
        """The caller's own code runs between the chunks, and so outside the run's scope."""
        name = None if run.had_no_scope() else run.begin()
        inside = functools.partial(_starting_over, run.intent, name)
        with inside():
            if self._needs_ids(run, input):
                ids = run.intent.step(_IDS, self._draw_ids, input)
                input = updates.with_message_ids(input, self.channels, ids)
            chunks: Any = super().stream(input, config, **options)
        with contextlib.closing(chunks):
            while True:
                with inside():
                    chunk = next(chunks, _END)
                if chunk is _END:
                    return
                yield chunk

    async def _astream(
        self, run: identity.GraphRun, input: Any, config: Any, options: Any
    ) -> AsyncIterator[Any]:
        name = None if run.had_no_scope() else await run.abegin()
        inside = functools.partial(_starting_over, run.intent, name)
        with inside():
            if self._needs_ids(run, input):
                ids = await run.intent.astep(_IDS, self._draw_ids, input)
                input = updates.with_message_ids(input, self.channels, ids)
            chunks: Any = super().astream(input, config, **options)
        async with contextlib.aclosing(chunks):
            while True:
                with inside():
                    chunk = await anext(chunks, _END)
                if chunk is _END:
                    return
                yield chunk

    def _needs_ids(self, run: identity.GraphRun, input: Any) -> bool:
        """At the top even given ids are recorded, as the handler may draw them afresh."""
        ids = updates.message_ids(input, self.channels)
        return bool(context.records_all.get() and (None in ids if run.is_nested else ids))

    def _draw_ids(self, input: Any) -> Any:
        return [each or str(uuid.uuid4()) for each in updates.message_ids(input, self.channels)]

    def _whole(self, config: RunnableConfig | None) -> RunnableConfig:
        given = ensure_config(config)
        given["configurable"] = (self.config or {}).get("configurable", {}) | given["configurable"]
        return given

    def _thread_call(
        self, config: RunnableConfig | None, options: dict[str, Any] | None = None
    ) -> _ThreadCall | None:
        """None unless an operation's own code calls a graph that has a checkpointer."""
        context.leave_outer_graph(intent := current_intent())
        is_inner = context.is_reading.get() or context.is_in_call_of(intent)
        if intent is None or is_inner or private.is_task(ensure_config()):
            return None
        if (saver := context.journal_saver(self.checkpointer)) is None:
            return None
        if options is not None:
            self._refuse_breakpoints(options)
        return _ThreadCall(self, intent, saver, self._whole(config), (options or {}).get("context"))

    def _run_with_no_thread(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> identity.GraphRun | None:
        """None unless an operation or a node calls a graph that saves no checkpoints."""
        if (intent := current_intent()) is None:
            return None
        context.leave_outer_graph(intent)
        if private.is_task(inherited := ensure_config()):
            if context.saver_of(inherited) and self.checkpointer is not False:
                return None
        elif context.journal_saver(self.checkpointer):
            if not context.is_in_call_of(intent):
                raise errors.refusal(
                    "a replay could not give the chunks of a thread's stream again; call invoke "
                    "or ainvoke, and read the models' text with journal.follow"
                )
            return None
        return identity.GraphRun(intent, self, input, self._whole(config), options.get("context"))

    def _refuse_breakpoints(self, options: dict[str, Any]) -> None:
        given = options.get("interrupt_before") or options.get("interrupt_after")
        if given or self.interrupt_before_nodes or self.interrupt_after_nodes:
            raise errors.refusal(
                "inside an operation, a replay could run past interrupt_before or interrupt_after; "
                "call interrupt() in a node instead"
            )


@contextlib.contextmanager
def _starting_over(intent: Intent, name: str | None) -> Iterator[None]:
    """A run from before format 0010 has no first step, and must go on as it began."""
    node = context.running.get()
    with (
        intent.scope(name) if name else contextlib.nullcontext(),
        setting(context.running, node and dataclasses.replace(node, own_intent=None)),
        setting(context.records_all, bool(name and storage.result_of(identity.STEP))),
    ):
        yield


def _only_thread(config: RunnableConfig) -> RunnableConfig:
    return {"configurable": {"thread_id": config["configurable"]["thread_id"]}}


def _written(then: Position, supersteps: Any) -> dict[str, Any]:
    return {"filter": {SIGNATURE: then.call}, "limit": len(supersteps)}


def _from(config: RunnableConfig, done: list[CheckpointTuple]) -> RunnableConfig:
    address = done[0].config["configurable"] if done else {}
    return {**config, "configurable": config["configurable"] | address}


@functools.cache
def durable_class(graph_class: type[Graph]) -> type[Graph]:
    if issubclass(graph_class, DurableGraph):
        return graph_class
    return type(graph_class.__name__, (DurableGraph, graph_class), {})
