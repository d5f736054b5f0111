"""Hooks, instructions and the functions that prepare tools, as steps.

Pydantic AI calls these outside its durable units, and a capability cannot surround another's. So
the methods that call them are wrapped, once. Outside a durable run they act as before.
"""

import contextlib
import dataclasses
import functools
from abc import ABC
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic

import pydantic_ai as ai
from pydantic_ai import capabilities
from pydantic_ai.models import Model

from journal import Intent, current_intent
from journal.integrations import callbacks, calls, changes
from journal.integrations.pydantic_ai import private, steps
from journal.integrations.pydantic_ai.usage import Reporting
from journal.model import paths

_STAGES = ("run", "node_run", "model_request", "tool_validate", "tool_execute")
_STAGES += ("output_validate", "output_process")  # type: ignore[assignment]
_RECORDED = (
    *(name for s in _STAGES for name in (f"before_{s}", f"after_{s}", f"on_{s}_error")),
    *("prepare_tools", "prepare_output_tools", "prepare_model_request", "process_history"),
    *("compact_history", "handle_deferred_tool_calls"),
)
_REFUSED = {f"wrap_{stage}": "surrounds other calls" for stage in _STAGES}
_REFUSED |= dict.fromkeys(["on_event", "wrap_run_event_stream"], "follows a stream of events")
_OPAQUE = (ai.RunContext, ai.agent.AbstractAgent, Model, ai.AbstractToolset)

_in_method: ContextVar[tuple[int, str] | None] = ContextVar("journal_hook", default=None)


def begin_run(ctx: ai.RunContext[Any], name: str, path: str) -> None:
    """Record this run's hooks from now on, or refuse those that cannot be."""
    if ctx.root_capability is not None:
        ctx.root_capability.apply(_adopt)
    calls.kept_for_attempt("runs with hooks")[ctx.run_id] = name, path


def _is_users(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return callable(function) and not (_is_frameworks(function) or callbacks.is_replayed(function))


def _is_frameworks(code: object) -> bool:
    return str(getattr(code, "__module__", "")).startswith(("pydantic_ai", "journal."))


def _adopt(capability: Any) -> None:
    bases = (each for each in type(capability).__mro__ if each not in (ABC, Generic, object))
    is_subclass = not all(map(_is_frameworks, bases))
    for name, why in _REFUSED.items():
        functions = [getattr(type(capability), name)] if is_subclass else []
        functions += private.hooks_in(capability, name)
        if name == "on_event":
            functions += private.listeners_of(capability)
        for function in filter(_is_users, functions):
            raise callbacks.refusal(function, why)
    for name in _RECORDED if is_subclass else ():
        owner = next(each for each in type(capability).__mro__ if name in vars(each))
        method = vars(owner)[name]
        if _is_users(method) and not private.is_durable_operation(method):
            _record(owner, name, functools.partial(_method_of, name))


def _method_of(name: str, capability: Any) -> list[Any]:
    return [getattr(capability, name)]


def _record(kind: type, name: str, functions_of: Callable[[Any], list[Any]]) -> None:
    """Make a method a step wherever `functions_of` its object has one that is the user's."""
    if hasattr(original := getattr(kind, name), "journal_wrapper"):
        return

    @functools.wraps(original)
    async def method(self: Any, ctx: ai.RunContext[Any], *args: Any, **kwargs: Any) -> Any:
        def call(own: ai.RunContext[Any]) -> Any:
            return original(self, own, *args, **kwargs)

        function = next(filter(_is_users, functions_of(self)), None)
        if function is None or _in_method.get() == (id(self), name):  # Through `super()`.
            return await call(ctx)
        tool = [self.name] if isinstance(self, ai.Tool) else []
        with calls.setting(_in_method, (id(self), name)):
            return await _step([name, *tool], function, ctx, [*args, kwargs], call)

    method.journal_wrapper = method  # type: ignore[attr-defined]
    setattr(kind, name, method)


async def _step(
    words: list[Any],
    function: Any,
    ctx: ai.RunContext[Any],
    given: list[Any],
    call: Callable[[ai.RunContext[Any]], Any],
) -> Any:
    intent = current_intent()
    if intent is None or not (run := calls.kept_for_attempt("runs with hooks").get(ctx.run_id)):
        return await calls.awaited(call(ctx))
    of_run = [ctx.messages, ctx.pending_messages, ctx.metadata]
    outcome = callbacks.Outcome(function, [*of_run, *given], _OPAQUE)
    label = calls.label(*words, callbacks.name_of(function), *steps.position_of(ctx))
    with _in_scope_of(intent, *run), calls.setting(steps.this_run, steps.RunState()):
        owner = changes.Watch(intent, getattr(function, "__self__", None), f"{intent.path} {label}")

        async def record(own: ai.RunContext[Any]) -> dict[str, Any]:
            owner.start()
            return await outcome.record(lambda: call(own)) | {"self": owner.stop()}

        stored = await steps.tool_step(label, {}, ctx, record, is_hook=True)
    owner.restore(stored["self"])
    return outcome.of(stored)


def _in_scope_of(intent: Intent, name: str, path: str) -> contextlib.AbstractContextManager[None]:
    """The last hooks of a run come after its scope has been left."""
    return contextlib.nullcontext() if paths.is_within(intent.path, path) else intent.scope(name)


def _record_field(kind: type, field: str) -> None:
    """For a toolset that has a function choose among the tools of another."""
    original = kind.get_tools  # type: ignore[attr-defined]

    @functools.wraps(original)
    async def get_tools(self: Any, ctx: ai.RunContext[Any]) -> Any:
        if current_intent() is None or not _is_users(function := getattr(self, field)):
            return await original(self, ctx)

        def recorded(ctx: ai.RunContext[Any], tools: Any) -> Any:
            words = ["prepare", getattr(tools, "name", "tools")]
            return _step(words, function, ctx, [tools], lambda own: function(own, tools))

        return await original(dataclasses.replace(self, **{field: recorded}), ctx)

    kind.get_tools = get_tools  # type: ignore[attr-defined]


def _record_approval_policy() -> None:
    original = ai.ApprovalRequiredToolset.call_tool

    @functools.wraps(original)
    async def call_tool(self: Any, name: str, args: Any, ctx: Any, tool: Any) -> Any:
        policy = self.approval_required_func
        if current_intent() is not None and _is_users(policy) and not ctx.tool_call_approved:
            answer = await _step(
                ["needs approval"], policy, ctx, [], lambda c: bool(policy(c, tool.tool_def, args))
            )
            self = dataclasses.replace(self, approval_required_func=lambda *_: answer)
        return await original(self, name, args, ctx, tool)

    ai.ApprovalRequiredToolset.call_tool = call_tool  # type: ignore[method-assign, assignment]


def _count_delegates() -> None:
    original = ai.Agent.iter

    @functools.wraps(original)
    def iter(agent: Any, *args: Any, **kwargs: Any) -> Any:
        if steps.is_in_users_call() and "journal_name" not in vars(agent):
            kwargs["capabilities"] = [*(kwargs.get("capabilities") or ()), Reporting()]
        return original(agent, *args, **kwargs)

    ai.Agent.iter = iter  # type: ignore[method-assign, assignment]


@functools.cache
def install() -> None:
    _count_delegates()
    for name in _RECORDED:
        if name in vars(capabilities.Hooks):
            _record(capabilities.Hooks, name, functools.partial(private.hooks_in, name=name))
    _record(private.PromptRunner, "run", lambda self: [self.function])
    _record(ai.Tool, "prepare_tool_def", lambda self: [self.prepare])
    _record(capabilities.ProcessHistory, "process_history", lambda self: [self.processor])
    _record(capabilities.PrepareTools, "prepare_tools", lambda self: [self.prepare_func])
    _record(capabilities.PrepareOutputTools, "prepare_output_tools", lambda s: [s.prepare_func])
    _record(capabilities.HandleDeferredToolCalls, "handle_deferred_tool_calls", private.inline_in)
    _record_field(ai.PreparedToolset, "prepare_func")
    _record_field(ai.FilteredToolset, "filter_func")
    _record_approval_policy()
