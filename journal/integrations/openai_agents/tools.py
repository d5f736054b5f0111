"""Tools whose calls are steps."""

import asyncio
import copy
import dataclasses
import functools
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

import agents
from agents import FunctionTool, RunContextWrapper, Tool
from agents.tool_context import ToolContext
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from journal import InvalidInput, JournalError, Uncertain
from journal.integrations import calls, objects
from journal.integrations.openai_agents import decisions, effects, failures, internals
from journal.integrations.openai_agents.run import Run, within
from journal.integrations.openai_agents.stand_in import StandIn

_OPTIONS = "journal_step"
_CONTENT = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
_NOT_RECORDED = (
    agents.ApplyPatchTool,
    agents.ComputerTool,
    agents.CustomTool,
    agents.LocalShellTool,
)
_UNDECLARED = TypeAdapter[Any](Any)

_result_types = WeakKeyDictionary[Callable[..., Any], TypeAdapter[Any]]()


def tool_step(**options: Any) -> Callable[[FunctionTool], FunctionTool]:
    """Give a function tool `Step` options. Put it above `@function_tool`.

    Args:
        **options: Any of `at_most_once`, `timeout`, `retry` and `limit`.

    Returns:
        The decorator.

    Raises:
        InvalidInput: An option is unknown, or the tool is an agent.
    """

    def mark(tool: FunctionTool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise InvalidInput(f"put @tool_step above @function_tool; it got {tool!r:.80}")
        if internals.sub_agent(tool) is not None:
            raise InvalidInput(f"{tool.name!r} is an agent, not one step: mark its tools instead")
        setattr(tool, _OPTIONS, calls.step_options(options, f"tool_step of {tool.name!r}"))
        return tool

    return mark


def check(tool: Tool, agent_name: str) -> None:
    """Refuse a tool that acts in this process and is not a function. Hosted ones need no step."""
    if isinstance(tool, _NOT_RECORDED) or (isinstance(tool, agents.ShellTool) and tool.executor):
        raise InvalidInput(
            f"agent {agent_name!r} cannot be made durable: a replay would run its"
            f" {type(tool).__name__} again. Offer that as a function tool"
        )


def recorded(tool: Tool, run: Run) -> Tool:
    decisions.record_tool(tool)  # An MCP server's tools are made anew in each turn.
    if not isinstance(tool, FunctionTool):
        return tool
    outer = object.__new__(type(tool))  # `copy.copy` would rebuild its schema, in every turn.
    vars(outer).update(vars(tool))
    outer.timeout_seconds = None  # It applies inside the step, so that a replay times out too.
    outer.on_invoke_tool = _RecordedCall(tool, run)
    return outer


class _RecordedCall(StandIn):
    def __init__(self, tool: FunctionTool, run: Run) -> None:
        self._tool, self._run, self._turn = tool, run, run.turn
        self._options = getattr(tool, _OPTIONS, {})
        self._is_once = self._options.get("at_most_once", False)

    @functools.cached_property
    def _inner(self) -> FunctionTool:
        """Made only if the model calls the tool."""
        inner = internals.set_error_function(copy.copy(self._tool), self._explain)
        if self._is_once:
            inner.timeout_behavior = "raise_exception"
        return inner

    @property
    def original(self) -> Any:
        return self._inner.on_invoke_tool

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # The SDK must read this `__call__`, to pass a `ToolContext`.
            raise AttributeError(name)
        return super().__getattr__(name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.original if internals.validates_arguments(self.original) else self)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            with calls.siblings(self._run.running_tools):
                return await calls.with_siblings(lambda: self._call(context, arguments))
        except JournalError as error:
            raise failures.for_the_handler(error) from error

    async def _call(self, context: ToolContext[Any], arguments: str) -> Any:
        run, tool = self._run, self._tool
        label = calls.label("tool", tool.name, self._turn, context.tool_call_id)
        if internals.sub_agent(tool) is not None:
            # A sub-agent is replayed from its own steps, which restores its usage and approvals.
            await self._check_enabled(context)
            async with run.scope():
                with (
                    run.intent.scope(run.intent.unique_name(label)),
                    within(None),
                    calls.setting(effects.sub_agents_caller, dataclasses.replace(run, name="")),
                ):
                    return await self._invoke(context, arguments)

        async def invoke_and_store(own: ToolContext[Any]) -> dict[str, Any]:
            await self._check_enabled(own)
            return _store(await self._invoke(own, arguments), tool)

        try:
            stored = await effects.step(run, label, context, invoke_and_store, self._options)
        except Exception as error:
            if isinstance(error, JournalError) and failures.is_for_the_journal(error):
                raise
            if self._is_once:
                raise Uncertain(
                    f"tool {tool.name!r} may run only once, and whether it had its effect is not"
                    f" known: it raised {type(error).__name__}"
                ) from error
            if "retry" not in self._options or (text := await self._text(context, error)) is None:
                raise
            return text
        output = _load(stored, tool)
        if tool.output_json_schema is not None and isinstance(output, str):
            # A result was checked inside the step, and an error's text is not to be.
            internals.skip_output_check(context)
        return output

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            return await internals.invoke_tool(
                function_tool=self._inner, context=context, arguments=arguments
            )
        except asyncio.CancelledError as error:
            # The SDK would tell the model of a tool that cancelled itself, outside the step.
            if (task := asyncio.current_task()) is None or task.cancelling():
                raise
            if self._is_once:
                raise Uncertain(f"tool {self._tool.name!r} was cancelled as it ran") from None
            if (text := await self._text(context, error)) is None:
                raise
            return text

    async def _check_enabled(self, context: ToolContext[Any]) -> None:
        """The SDK checks this again just before a call, but not for a copy of the agent's tool."""
        enabled: Any = self._tool.is_enabled
        if not await calls.awaited(
            enabled(context, context.agent) if callable(enabled) else enabled
        ):
            raise agents.ModelBehaviorError(f"Tool {self._tool.name} is currently disabled.")

    async def _explain(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        """The tool's own text for the model, unless the error is for the journal to act on."""
        is_for_the_step = self._is_once or "retry" in self._options
        if is_for_the_step and not internals.is_about_arguments(error, self._tool.name):
            raise error
        return await self._text(context, error)

    async def _text(self, context: RunContextWrapper[Any], error: BaseException) -> Any:
        if failures.is_for_the_journal(error):
            raise error
        return await internals.explain_error(function_tool=self._tool, context=context, error=error)


def _store(output: Any, tool: FunctionTool) -> dict[str, Any]:
    """The output as data, if that rebuilds it exactly; else as the text that the model gets."""
    parts = output if isinstance(output, list | tuple) else [output]
    if tool.output_json_schema is not None or any(isinstance(part, _CONTENT) for part in parts):
        return {"data": to_jsonable_python(output, by_alias=True)}
    with suppress(ValueError):
        declared = _declared_result(tool)
        text = declared.dump_json(output, by_alias=True, warnings="error")
        if repr(declared.validate_json(text)) == repr(output):
            return {"declared": json.loads(text)}
    with suppress(InvalidInput):
        if repr(copied := objects.stored_copy(output)) == repr(output):
            return {"data": copied}
    return {"data": str(output)}


def _load(stored: dict[str, Any], tool: FunctionTool) -> Any:
    if "declared" not in stored:
        return stored.get("data", stored.get("resolved"))
    return _declared_result(tool).validate_json(json.dumps(stored["declared"]))


def _declared_result(tool: FunctionTool) -> TypeAdapter[Any]:
    try:
        if (function := tool.__wrapped__) not in _result_types:
            _result_types[function] = TypeAdapter(get_type_hints(function)["return"])
        return _result_types[function]
    except (AttributeError, KeyError, NameError, TypeError):
        return _UNDECLARED
