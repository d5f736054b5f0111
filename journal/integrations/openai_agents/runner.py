"""`durable`, and the start of each run: where its configuration and session are made durable."""

import asyncio
import copy
import functools
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from agents import Agent, ModelProvider, RunContextWrapper, RunState

from journal import InvalidInput, current_intent
from journal.integrations import calls, runs
from journal.integrations.openai_agents import (
    decisions,
    effects,
    failures,
    hooks,
    internals,
    old_rows,
)
from journal.integrations.openai_agents.agent import DurableAgent, adopt, reachable, subclass
from journal.integrations.openai_agents.model import (
    RecordedModel,
    recorded_model,
    recorded_provider,
)
from journal.integrations.openai_agents.run import Run, Settings, within
from journal.integrations.openai_agents.session import DurableSession, id_of

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

_closing: set[asyncio.Task[None]] = set()


def durable(
    agent: AnyAgent,
    *,
    model_provider: ModelProvider | None = None,
    model_step: Mapping[str, Any] | None = None,
) -> AnyAgent:
    """Make an agent durable in place, with every agent that it hands off to or calls.

    Outside an operation, nothing changes.

    Args:
        agent: The agent that runs start with.
        model_provider: Resolves its models' names, in place of the `RunConfig`'s.
        model_step: `Step` options for its model calls.

    Returns:
        The same agent.

    Raises:
        InvalidInput: It has a sandbox, or a tool that acts locally and is not a function.
    """
    if not isinstance(agent, Agent):
        raise InvalidInput(f"durable takes an agents.Agent, not {agent!r:.80}")
    if not isinstance(model_provider, ModelProvider | None):
        raise InvalidInput(f"model_provider must be a ModelProvider, not {model_provider!r:.80}")
    settings = Settings(model_provider, calls.step_options(model_step or {}, "model_step"))
    adopt(agent, settings)
    if model_provider or model_step:
        subclass(agent, settings)
    internals.wrap_runner(_Runner)
    return agent


class _Runner:
    """Passes every run on to the SDK's runner, and only changes those that are durable."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    async def run(self, agent: Agent[Any], input: Any, **options: Any) -> Any:
        if (start := _prepare(agent, input, options)) is None:
            with within(None):
                return await self._inner.run(agent, input, **options)
        return await self._run(start)

    def run_sync(self, agent: Agent[Any], input: Any, **options: Any) -> Any:
        """The SDK would use a loop for each thread, and a shared client's connections with all."""
        if _has_running_loop() or (start := _prepare(agent, input, options)) is None:
            with within(None):
                return self._inner.run_sync(agent, input, **options)
        return calls.block_on(lambda: self._run(start))

    def run_streamed(self, agent: Agent[Any], input: Any, **options: Any) -> Any:
        if (start := _prepare(agent, input, options)) is None:
            with within(None):
                return self._inner.run_streamed(agent, input, **options)
        with within(start.run):
            result = self._inner.run_streamed(agent, input, **options)
        if not start.run.is_old:
            start.run.name = asyncio.create_task(start.find_name())
        result.run_loop_task.add_done_callback(lambda _: _close_soon(start.own_provider))
        events = functools.partial(_with_final_tripwires, result.stream_events)
        vars(result).update(journal_run=start.run, stream_events=events)
        return result

    async def _run(self, start: "_Start") -> Any:
        try:
            if not start.run.is_old:
                start.run.name = await start.find_name()
            with within(start.run):
                result = await self._inner.run(start.agent, start.input, **start.options)
        except failures.TRIPWIRES as tripwire:
            failures.make_rejection(tripwire)
            raise
        finally:
            await _close(start.own_provider)
        vars(result)["journal_run"] = start.run
        return result


async def _with_final_tripwires(events: Callable[[], Any]) -> AsyncIterator[Any]:
    """A streamed run raises its errors from `stream_events`."""
    try:
        async with aclosing(events()) as stream:
            async for event in stream:
                yield event
    except failures.TRIPWIRES as tripwire:
        failures.make_rejection(tripwire)
        raise


@dataclass
class _Start:
    run: Run
    identity: runs.Run
    agent: Agent[Any]
    input: Any
    options: dict[str, Any]
    own_provider: ModelProvider | None
    """One that was made for this run, which must close it."""

    async def find_name(self) -> str:
        agent, prompt, options = self.agent, self.input, self.options
        context, config = options.get("context"), options["run_config"]
        if isinstance(prompt, RunState):
            first_input, saved = internals.read_state(prompt)
            waiting = [(item.call_id, item.arguments) for item in prompt.get_interruptions()]
            prompt, context = [first_input, waiting], saved if context is None else context
        session, model = options.get("session"), config.model
        self.identity.made_of(
            agent,
            agent.name,
            instructions=agent.instructions,
            template=agent.prompt,
            agent_model=vars(agent)["model"],
            agent_settings=agent.model_settings,
            output=agent.output_type,
            tools={tool.name: getattr(tool, "__wrapped__", tool.name) for tool in agent.tools},
            servers=agent.mcp_servers,
            handoffs=[
                getattr(internals.target(each), "instructions", "") for each in agent.handoffs
            ],
        )
        return await self.identity.abegin(
            prompt,
            context=context.context if isinstance(context, RunContextWrapper) else context,
            session=session and {"id": id_of(session), **_names_in(session.original)},
            conversation=options.get("conversation_id") or options.get("previous_response_id"),
            model=model.original if type(model) is RecordedModel else model,
            provider=None if self.own_provider else config.model_provider.original,
            settings=config.model_settings,
            group=config.group_id,
        )


def _prepare(agent: Agent[Any], input: Any, options: dict[str, Any]) -> _Start | None:
    """Make a run's `options` durable in place, if the run is to be durable."""
    if (intent := current_intent()) is None:
        return None
    ahead = reachable(agent, through_tools=False)
    if (first := next((each for each in ahead if isinstance(each, DurableAgent)), None)) is None:
        if effects.is_in_step.get():
            model = getattr(options.get("run_config"), "model", None)
            options["hooks"] = hooks.Reporting(options.get("hooks"), model)
        return None
    adopt(agent, first.journal_settings)
    given, must_close = internals.read_config(options.get("run_config"))
    options["run_config"] = config = copy.copy(given)
    config.model = recorded_model(given.model)
    config.model_provider = recorded_provider(given.model_provider)
    decisions.record_options(config, options)
    if options.get("session") is not None:
        options["session"] = DurableSession(options["session"])
    run, identity = Run(intent, None, old_rows.is_old(intent)), runs.Run(intent, agent.name)
    for each in () if run.is_old else reachable(agent, through_tools=True):
        for tool in each.tools:
            decisions.check_tool(tool)
    return _Start(
        run, identity, agent, input, options, given.model_provider if must_close else None
    )


def _names_in(session: object) -> dict[str, Any]:
    """What tells one session from another. Its items, and the ids that it learns, change."""
    fields = getattr(session, "__dict__", {})
    fields = {name: each for name, each in fields.items() if name not in internals.SESSION_STATE}
    named = {name: value for name, value in fields.items() if isinstance(value, str | UUID | Path)}
    return {"type": type(session), **named}


def _has_running_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


async def _close(provider: ModelProvider | None) -> None:
    if provider is not None:
        with suppress(Exception):  # As in the SDK, this does not cost the run its result.
            await provider.aclose()


def _close_soon(provider: ModelProvider | None) -> None:
    if provider is not None:
        _closing.add(task := asyncio.create_task(_close(provider)))
        task.add_done_callback(_closing.discard)
