"""The capability: which run is which, its waits, and its text."""

import contextlib
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any

from pydantic import JsonValue, TypeAdapter
from pydantic_ai import (
    AbstractToolset,
    AgentRunResult,
    AgentStreamEvent,
    FunctionToolset,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ToolDefinition,
    UserPromptPart,
)
from pydantic_ai import durable_exec as durable
from pydantic_ai.agent import AbstractAgent, EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.models import Model
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import AgentDepsT
from pydantic_core import from_json, to_json

from journal import Intent, Suspended, Uncertain, current_intent
from journal.integrations import calls, runs
from journal.integrations.identity import outline, outline_as_first_seen
from journal.integrations.pydantic_ai import approvals, hooks, own_code, private, steps
from journal.integrations.pydantic_ai.agent import Start, start_of_run, watch

_IDENTIFYING = (
    *("instructions", "conversation_id", "user_id", "metadata", "model", "model_settings"),
    *("toolsets", "capabilities", "deferred_tool_results"),
)
"""The arguments of a run that may tell whose it is."""


class JournalDurability(private.WithAnyModel[AgentDepsT]):
    """Inside an operation, records the agent's calls as steps. Outside one, does nothing.

    Args:
        stream: Have `agent.run` stream too, so that its text reaches `journal.follow`.
        history: Keep the agent's messages in `intent.state`, so that each run goes on from the
            last one for the same subject. True keeps them as "history", and a string names them.
        model_step: `Step` options for model requests. A tool's go in its metadata, as "journal".
        output_step: `Step` options for output functions.
        models: More models by name, as for Pydantic AI's own durability capabilities.
        event_stream_handler: Gets the run's events, each once.
        name: Stands for the agent's name in its steps.
    """

    engine_spec = durable.DurabilityEngineSpec(
        engine_name="intent-journal",
        durable_unit_noun="step",
        durable_container_noun="operation",
        codec=durable.JSON_CODEC,
        serialization_failure=lambda error: Uncertain(
            f"an agent's call ran, but its result cannot be stored; return plain data: {error}"
        ),
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",  # A replay then starts no server that it does not need.
            "dynamic": "enter-never",
        },
        # Toolsets that arrive with a run are not wrapped, so a replay would call them again.
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        tool_config_key="journal",
        control_flow_error_types=(Suspended,),
    )

    def __init__(
        self,
        *,
        stream: bool = False,
        history: bool | str = False,
        model_step: steps.Options | None = None,
        output_step: steps.Options | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=self._emit_text, name=name)
        self._always_streams = stream
        self._history = "history" if history is True else history or None
        self._users_handler = event_stream_handler
        self._model_step = calls.step_options(model_step or {}, "model_step")
        self._output_step = calls.step_options(output_step or {}, "output_step")
        self._backends: dict[str, steps.Steps] = {}
        """By the agent's name: each agent gets a shallow copy of this capability."""
        self._result_types: dict[str, tuple[object, TypeAdapter[Any] | None]] = {}

    @property
    def in_durable_context(self) -> bool:
        return current_intent() is not None

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return self._users_handler is not None or (self._always_streams and self.in_durable_context)

    def for_agent(self, agent: AbstractAgent[AgentDepsT, Any]) -> AbstractCapability[AgentDepsT]:
        for toolset in agent.toolsets:
            toolset.apply(self._check_tools)
        own_code.check_outputs(agent.output_type)
        watch(agent, name := self.name or agent.name or "", self._history)
        runs.declare(agent, name)
        hooks.install()
        approvals.install()
        return super().for_agent(agent)

    def get_durable_operation_backend(self) -> durable.DurableOperationBackend[steps.Options]:
        if self.name not in self._backends:
            self._backends[self.name] = steps.Steps(self.name, self._model_step)
        return self._backends[self.name]

    def wrap_run_event_stream(
        self, ctx: RunContext[AgentDepsT], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        """A model's text is emitted inside its step. Other events matter only to the user."""
        if self._users_handler is None:
            return stream
        return super().wrap_run_event_stream(ctx, stream=stream)

    def get_default_run_id(self) -> str | None:
        if (intent := current_intent()) is None:
            return None
        seed = f"{intent.token} {intent.path} {intent.unique_name('run id')}"
        return str(uuid.uuid5(uuid.NAMESPACE_OID, seed))

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return durable.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    def get_wrapper_toolset(
        self, toolset: AbstractToolset[AgentDepsT]
    ) -> AbstractToolset[AgentDepsT] | None:
        if self.in_durable_context:
            toolset = toolset.visit_and_replace(own_code.record_if_custom)
        return super().get_wrapper_toolset(toolset) or toolset

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if (intent := current_intent()) is None:
            return await super().wrap_run(ctx, handler=handler)
        start = start_of_run(intent, self.name)
        for toolset in ctx.agent.toolsets if ctx.agent else ():
            toolset.apply(self._check_tools)  # A decorator may have added some since.
        own_code.check_outputs(start.arguments.get("output_type"))
        output_type = start.arguments.get("output_type") or (ctx.agent and ctx.agent.output_type)
        state = steps.RunState(output_type, self._output_step)
        is_instance = isinstance(ctx.model, Model) and ctx.model_id is None
        models: dict[str, Any] = {"model of the run": ctx.model} if is_instance else {}
        with (
            intent.scope(name := await self._begin(intent, start, ctx)),
            calls.setting(steps.this_run, state),
            calls.setting(private.models_of_run, models),
            calls.siblings(set()),
            durable.replay_scope(),
        ):
            state.is_old = start.run.is_old
            if not state.is_old:
                hooks.begin_run(ctx, name, intent.path)
            if (timeout := start.arguments.get("timeout")) is not None:
                state.deadline = await intent.astep("deadline", steps.deadline_in, timeout)
            result = await super().wrap_run(ctx, handler=handler)
        state.check()
        if self._history is not None:
            if (stored := intent.state.get(self._history)) == start.history:
                messages = from_json(result.all_messages_json())
            else:  # A run beside this one has added its own meanwhile.
                messages = [*(stored or ()), *from_json(result.new_messages_json())]
            intent.state.set(self._history, messages)
        return result

    async def _begin(self, intent: Intent, start: Start, ctx: RunContext[AgentDepsT]) -> str:
        history = [part for message in ctx.messages for part in message.parts]
        said = [part.content for part in history if isinstance(part, UserPromptPart)]

        def old_names() -> list[str]:
            deps = outline_as_first_seen(intent, ctx.deps)
            about = [outline(ctx.prompt), outline([sent.parts for sent in ctx.messages]), deps]
            by_input = intent.unique_name(calls.label(self.name), about=about)
            return [*filter(None, [start.name_by_position]), by_input]

        tools: list[object] = []
        for toolset in ctx.agent.toolsets if ctx.agent else ():
            toolset.apply(lambda leaf: tools.append(_functions_in(leaf)))
        own = {"instructions": private.instructions_of(ctx.agent), "tools": tools}
        own["model"] = ctx.agent and ctx.agent.model  # type: ignore[assignment]
        start.run.made_of(ctx.agent, self.name, agent=own)
        return await start.run.abegin(
            outline(said[-1:] if ctx.prompt is None else ctx.prompt),
            old_names,
            deps=ctx.deps,
            history=start.arguments.get("message_history")
            and [getattr(part, "content", None) for part in history],
            **{name: start.arguments.get(name) for name in _IDENTIFYING},
        )

    async def wrap_tool_execute(
        self, ctx: RunContext[AgentDepsT], *, tool_def: ToolDefinition, **others: Any
    ) -> Any:
        """Give hooks and messages the type that the tool declares, in place of its JSON."""
        result = await super().wrap_tool_execute(ctx, tool_def=tool_def, **others)
        _, declared = self._result_types.get(tool_def.name, (None, None))
        if declared and self.in_durable_context:
            with contextlib.suppress(ValueError, TypeError):
                typed = declared.validate_json(to_json(result), strict=True)
                if declared.dump_python(typed, mode="json", by_alias=True) == result:
                    return typed
        return result

    async def wrap_output_process(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        if not self.in_durable_context:
            return await handler(output)
        return await own_code.process_output(ctx, output_context, output, handler)

    def _check_tools(self, toolset: AbstractToolset[Any]) -> None:
        for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
            is_step = (
                steps.options_in(tool.metadata, name) is not False and tool.durable is not False
            )
            if is_step and self._result_types.get(name, (None,))[0] is not tool.function:
                declared = own_code.result_type(tool.function, f"tool {name!r}")
                self._result_types[name] = tool.function, declared

    async def durable_sleep(self, seconds: float) -> None:
        intent = steps.intent()
        await intent.asleep(intent.unique_name("sleep"), max(seconds, 0))

    def external_event_waiter(self) -> durable.ExternalEventWaiter:
        return _Waiter()

    async def _emit_text(
        self, ctx: RunContext[AgentDepsT], events: AsyncIterable[AgentStreamEvent]
    ) -> None:
        passing = _emitting(events)
        if self._users_handler is not None:
            await self._users_handler(ctx, passing)
        async for _ in passing:
            pass


class _Waiter(durable.ExternalEventWaiter):
    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        intent, seconds = steps.intent(), None if timeout is None else timeout.total_seconds()
        unique = intent.unique_name(calls.label("wait", name))
        prompt, returns = approvals.question_for(name)
        answer: JsonValue = await calls.ask_and_wait(intent, unique, ask, seconds, prompt, returns)
        if answer is None:
            raise durable.ExternalEventError(f"No answer arrived within {timeout}.")
        return answer


async def _emitting(events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
    intent = current_intent()
    async for event in events:
        match event:
            case (
                PartStartEvent(part=TextPart(content=text))
                | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
            ) if text and intent is not None:
                await intent.aemit(text)
        yield event


def _functions_in(toolset: AbstractToolset[Any]) -> list[object]:
    tools = toolset.tools.values() if isinstance(toolset, FunctionToolset) else ()
    return [tool.function for tool in tools]
