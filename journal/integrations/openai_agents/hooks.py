"""Hooks, dynamic instructions, filters and formatters, as steps."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from agents import AgentBase, Model, RunConfig, RunContextWrapper
from agents.lifecycle import AgentHooksBase, RunHooksBase

from journal import Step
from journal.integrations import callbacks, calls
from journal.integrations.changes import Watch
from journal.integrations.openai_agents import effects
from journal.integrations.openai_agents.run import Run, current_run, within
from journal.integrations.openai_agents.stand_in import StandIn

_OPAQUE = (AgentBase, Model, RunConfig, RunContextWrapper)


async def call(run: Run, function: Any, role: str, *arguments: Any) -> Any:
    """Call one of the user's functions with the SDK's arguments, as a step."""
    if run.is_old or callbacks.is_replayed(function):
        return await calls.awaited(function(*arguments))
    context, outcome = _context_in(arguments), callbacks.Outcome(function, [*arguments], _OPAQUE)
    call_ids = (getattr(context, "tool_call_id", None), getattr(arguments[0], "call_id", None))
    label = calls.label(role, run.turn, *filter(None, call_ids))
    owner = Watch(run.intent, getattr(function, "__self__", None), f"{id(run)} {label}")

    async def record(own: RunContextWrapper[Any]) -> dict[str, Any]:
        owner.start()
        own.context  # noqa: B018  It may get at that through another argument, so watch it.
        given = [own if each is context else each for each in arguments]
        return await outcome.record(lambda: function(*given)) | {"self": owner.stop()}

    stored = await effects.step(run, label, context, record, is_hook=True)
    owner.restore(stored["self"])
    return outcome.of(stored)


def call_plainly(run: Run, function: Any, role: str, *arguments: Any) -> Any:
    """For the few callbacks that the SDK does not await."""
    if callbacks.is_replayed(function):
        return function(*arguments)
    outcome, intent = callbacks.Outcome(function, [*arguments], _OPAQUE), run.intent

    def record() -> dict[str, Any]:
        with within(None):
            return outcome.record_result(function(*arguments))

    with intent.scope(str(run.name)):
        return outcome.of(intent.step(Step(intent.unique_name(role), returns=Any), record))


def _context_in(arguments: tuple[Any, ...]) -> RunContextWrapper[Any]:
    first = arguments[0]
    for each in (
        first,
        *(getattr(first, n, None) for n in ("run_context", "context_wrapper", "context")),
    ):
        if isinstance(each, RunContextWrapper):
            return each
    return RunContextWrapper(
        getattr(first, "context", None) if dataclasses.is_dataclass(first) else None
    )


class RecordedHooks(StandIn):
    """Only the methods that the user has written are steps."""

    def __getattr__(self, name: str) -> Any:
        found, run = super().__getattr__(name), current_run()
        inherited = (getattr(base, name, ...) for base in (AgentHooksBase, RunHooksBase))
        if run is None or not name.startswith("on_") or not callable(found):
            return found
        if getattr(found, "__func__", None) in inherited:
            return found
        whose = "agent" if isinstance(self.original, AgentHooksBase) else "run"
        return functools.partial(_call_hook, run, found, f"{whose} {name}")


class Reporting(StandIn):
    """For an agent that is not durable itself, but runs inside a step, as a guardrail's does."""

    def __init__(self, hooks: Any, model: object) -> None:
        super().__init__(hooks or RunHooksBase())
        self._model = model

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        effects.report(self._model or agent.model, response.usage)
        await self.original.on_llm_end(context, agent, response)


async def _call_hook(run: Run, method: Any, role: str, *arguments: Any, **named: Any) -> Any:
    """The SDK passes some arguments by name."""
    if not named:
        return await call(run, method, role, *arguments)
    first, names = len(arguments), list(named)

    @functools.wraps(method)
    def by_name(*given: Any) -> Any:
        return method(*given[:first], **dict(zip(names, given[first:], strict=True)))

    by_name.__self__ = getattr(method, "__self__", None)  # type: ignore[attr-defined]
    return await call(run, by_name, role, *arguments, *named.values())


def recorded(hooks: Any) -> Any:
    return hooks if hooks is None or type(hooks) is RecordedHooks else RecordedHooks(hooks)


def for_sub_agent(function: Callable[..., Any], role: str) -> Callable[..., Any]:
    """A callback of `Agent.as_tool`, which the SDK calls beside the sub-agent's run."""

    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        run = effects.sub_agents_caller.get()
        return function(*arguments) if run is None else call(run, function, role, *arguments)

    wrapper.journal_wrapper = wrapper  # type: ignore[attr-defined]
    return wrapper
