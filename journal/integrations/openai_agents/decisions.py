"""The callbacks that decide a run's course, as steps: a replay must get the same answers.

These are guardrails, hand-offs, approval policies, `is_enabled` and MCP servers' lists of tools.
Each is wrapped where it stands, since the SDK and its users know their owners by identity. Outside
a durable run, a wrapper only passes the call on.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from agents import (
    Agent,
    GuardrailFunctionOutput,
    Handoff,
    RunConfig,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
)

from journal import InvalidInput, system
from journal.integrations import callbacks, calls, objects
from journal.integrations.calls import awaited
from journal.integrations.openai_agents import effects, failures, hooks, internals
from journal.integrations.openai_agents.run import Run, current_run


def _wrap(owner: Any, attribute: str, record: Callable[..., Any], *details: Any) -> None:
    """Inside a run, have `record(run, original, *details, *arguments)` answer for a callback."""
    original = getattr(owner, attribute, None)
    if not callable(original) or getattr(original, "journal_wrapper", None) is original:
        return

    @functools.wraps(original, updated=())
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if (run := current_run()) is None or run.is_old:
            return original(*arguments, **options)
        return record(run, original, *details, *arguments, **options)

    wrapper.journal_wrapper = wrapper  # type: ignore[attr-defined]
    setattr(owner, attribute, wrapper)


def record_guardrails(guardrails: Iterable[Any] | None) -> None:
    for guardrail in guardrails or ():
        guardrail.name = guardrail.get_name()
        _wrap(guardrail, "guardrail_function", _guard, guardrail.name)


def record_tool(tool: Any) -> None:
    record_guardrails(getattr(tool, "tool_input_guardrails", None))
    record_guardrails(getattr(tool, "tool_output_guardrails", None))
    _wrap(tool, "is_enabled", _is_enabled, tool.name)
    _wrap(tool, "needs_approval", _needs_approval, tool.name)
    _wrap(tool, "on_approval_request", _approve_hosted_call)
    for role, cell in internals.callbacks_of_sub_agent(tool).items():
        if role != "on_stream" and not hasattr(cell.cell_contents, "journal_wrapper"):
            cell.cell_contents = hooks.for_sub_agent(cell.cell_contents, role)


def check_tool(tool: Any) -> None:
    cell = internals.callbacks_of_sub_agent(tool).get("on_stream")
    if cell is not None and not callbacks.is_replayed(cell.cell_contents):
        raise callbacks.refusal(cell.cell_contents, "follows a stream of events")


def record_agent(agent: Agent[Any]) -> None:
    record_guardrails([*agent.input_guardrails, *agent.output_guardrails])
    for name in "instructions", "prompt", "tool_use_behavior":
        _wrap(agent, name, hooks.call, name)


def record_options(config: RunConfig, options: dict[str, Any]) -> None:
    """`config` and `options` are the run's own copies."""
    record_guardrails([*(config.input_guardrails or ()), *(config.output_guardrails or ())])
    filters = "handoff_input_filter", "session_input_callback", "call_model_input_filter"
    for name in *filters, "tool_error_formatter":
        _wrap(config, name, hooks.call, name)
    for name in "handoff_history_mapper", "output_guardrail_blocked_message":
        _wrap(config, name, hooks.call_plainly, name)
    options["hooks"] = hooks.recorded(options.get("hooks"))
    if given := options.get("error_handlers"):
        options["error_handlers"] = vars(handlers := SimpleNamespace(**given))
        for name in given:
            _wrap(handlers, name, hooks.call, f"{name} handler")


def record_handoff(handoff: Handoff[Any, Any]) -> None:
    _wrap(handoff, "is_enabled", _is_enabled, handoff.tool_name)
    _wrap(handoff, "input_filter", hooks.call, "input_filter")
    _wrap(handoff, "failure_error_function", _explain)
    _wrap(handoff, "on_invoke_handoff", _hand_off, handoff)


def record_server(server: Any) -> None:
    _wrap(server, "list_tools", _list_tools, server)


async def _guard(run: Run, function: Any, name: str, first: Any, *rest: Any) -> Any:
    """A run's guardrail takes the context first. A tool's takes one object, which holds it."""
    live = []

    async def call(context: Any) -> dict[str, Any]:
        given = context if rest else dataclasses.replace(first, context=context)
        live.append(verdict := await awaited(function(given, *rest)))
        try:
            info = objects.stored_copy(verdict.output_info)
        except InvalidInput:
            info = str(verdict.output_info)
        outcome = bool(verdict.tripwire_triggered) if rest else dict(verdict.behavior)
        return {"verdict": outcome, "info": info}

    label = calls.label("guardrail", name, *([] if rest else [first.context.tool_call_id]))
    stored = await effects.step(run, label, first if rest else first.context, call)
    if live:
        return live[-1]
    kind = GuardrailFunctionOutput if rest else ToolGuardrailFunctionOutput
    return kind(stored["info"], stored["verdict"])


async def _yes_or_no(run: Run, label: str, function: Any, context: Any, *rest: Any) -> Any:
    async def call(own: Any) -> dict[str, Any]:
        return {"answer": bool(await awaited(function(own, *rest)))}

    return (await effects.step(run, label, context, call))["answer"]


async def _is_enabled(run: Run, function: Any, name: str, context: Any, agent: Any) -> Any:
    return await _yes_or_no(run, calls.label("enabled", name), function, context, agent)


async def _needs_approval(
    run: Run, function: Any, name: str, context: Any, arguments: Any, call_id: str
) -> Any:
    label = calls.label("needs approval", name, call_id)
    return await _yes_or_no(run, label, function, context, arguments, call_id)


async def _approve_hosted_call(run: Run, function: Any, request: Any) -> Any:
    async def call(own: Any) -> dict[str, Any]:
        answer = await awaited(function(dataclasses.replace(request, ctx_wrapper=own)))
        return {"answer": dict(answer)}

    label = calls.label("approve", request.data.name, request.data.id)
    return (await effects.step(run, label, request.ctx_wrapper, call))["answer"]


async def _hand_off(
    run: Run, function: Any, handoff: Handoff[Any, Any], context: Any, *rest: Any
) -> Agent[Any]:
    label, target = calls.label("handoff", handoff.tool_name), internals.target(handoff)
    if target is None:  # It was made by hand, and only its callback can give the agent.
        agent: Agent[Any] = await hooks.call(run, function, label, context, *rest)
        return agent
    chosen = [target]

    async def call(own: Any) -> dict[str, Any]:
        chosen.append(await function(own, *rest))
        return {}

    await effects.step(run, label, context, call)
    return chosen[-1]  # type: ignore[no-any-return]


def _explain(run: Run, function: Any, context: Any, error: Exception) -> Any:
    if failures.is_for_the_journal(error):
        raise error
    return hooks.call(run, function, "handoff failure", context, error)


async def _list_tools(
    run: Run,
    function: Any,
    server: Any,
    run_context: RunContextWrapper[Any] | None = None,
    agent: Any = None,
) -> Any:
    """A list is asked for in every turn, and stored only when it has changed."""
    with system.no_fork:
        from mcp import Tool  # The SDK does not load this until a server is used.

    if run_context is None:
        return await function(run_context, agent)

    async def call(own: Any) -> dict[str, Any]:
        tools = await function(own, agent)
        listed = [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in tools]
        return {} if listed == run.listed.get(id(server)) else {"tools": listed}

    stored = await effects.step(run, "mcp tools", run_context, call)
    if "tools" in stored:
        run.listed[id(server)] = stored["tools"]
    return [Tool.model_validate(tool) for tool in run.listed[id(server)]]
