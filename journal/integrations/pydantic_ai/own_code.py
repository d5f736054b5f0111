"""The user's code that Pydantic AI leaves to us: toolsets of their own class, and outputs."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, get_type_hints

import pydantic_ai as ai
from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_ai import durable_exec as durable
from pydantic_ai.exceptions import ToolRetryError
from pydantic_ai.output import OutputContext
from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from journal import InvalidInput
from journal.integrations import calls
from journal.integrations.pydantic_ai import private, steps
from journal.integrations.traits import digest_of

_TOOLS = TypeAdapter(dict[str, tuple[ai.ToolDefinition, int]])
_ANY_ARGUMENTS = SchemaValidator(core_schema.any_schema())


def record_if_custom(toolset: ai.AbstractToolset[Any]) -> ai.AbstractToolset[Any]:
    is_frameworks = any(
        each.__module__.startswith("pydantic_ai.") and "call_tool" in vars(each)
        for each in type(toolset).__mro__
        if each is not ai.AbstractToolset
    )
    return toolset if is_frameworks else _Recorded(toolset)


class _Recorded(ai.WrapperToolset[Any]):
    async def get_tools(self, ctx: ai.RunContext[Any]) -> dict[str, ai.ToolsetTool[Any]]:
        """A replay gets the recorded list, with today's validators for the tools that remain."""
        tools = await self.wrapped.get_tools(ctx)
        listed = {name: (tool.tool_def, tool.max_retries) for name, tool in tools.items()}
        for name, tool in tools.items():
            steps.options_in(tool.tool_def.metadata, name)

        async def list_tools() -> Any:
            hidden = {"__all__": {0: {"metadata"}}}
            return _TOOLS.dump_python(listed, mode="json", exclude=hidden)

        label = calls.label(
            "tools of", self.wrapped.id or type(self.wrapped).__name__, ctx.run_step
        )
        recorded = _TOOLS.validate_python(await steps.plain_step(label, {}, list_tools))
        return {
            name: tools.get(name)
            or ai.ToolsetTool(
                toolset=self.wrapped,
                tool_def=definition,
                max_retries=retries,
                args_validator=_ANY_ARGUMENTS,
            )
            for name, (definition, retries) in recorded.items()
        }

    async def call_tool(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: ai.RunContext[Any],
        tool: ai.ToolsetTool[Any],
    ) -> Any:
        options = steps.options_in(tool.tool_def.metadata, name)
        if options is False or tool.tool_def.durable is False:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def call(ctx: ai.RunContext[Any]) -> dict[str, Any]:
            return {"result": await self.wrapped.call_tool(name, tool_args, ctx, tool)}

        label = calls.label("tool", name, *steps.position_of(ctx))
        return (await _step(label, options, ctx, call))["result"]


async def process_output(
    ctx: ai.RunContext[Any],
    context: OutputContext,
    output: Any,
    handler: Callable[[Any], Awaitable[Any]],
) -> Any:
    """An output's function or action and the agent's output validators are one step."""
    declared = _members(steps.this_run.get().output_type)
    has_code = context.has_function or any(map(private.has_actions, declared))
    if ctx.partial_output or not (has_code or private.has_output_validators(ctx.agent)):
        return await handler(output)

    async def call(_: ai.RunContext[Any]) -> dict[str, Any]:
        before = digest_of(output)
        result = await handler(output)
        return {} if result is output and digest_of(result) == before else {"result": result}

    name = context.tool_call.tool_name if context.tool_call else "text"
    label = calls.label("output", name, *steps.position_of(ctx))
    options = steps.this_run.get().output_step
    stored = await _step(label, options, ctx, call, has_own_context=True)
    return stored.get("result", output)


async def _step(
    label: str,
    options: steps.Options,
    ctx: ai.RunContext[Any],
    call: Callable[[ai.RunContext[Any]], Awaitable[dict[str, Any]]],
    *,
    has_own_context: bool = False,
) -> dict[str, Any]:
    """The errors by which a call speaks to the model are its result."""

    async def result_or_signal(ctx: ai.RunContext[Any]) -> dict[str, Any]:
        try:
            with durable.durable_unit_scope():
                return await call(ctx)
        except Exception as error:
            cause = error.__cause__ if isinstance(error, ToolRetryError) else error
            if (signal := _signal(cause)) is None:
                raise
            return {"signal": signal}

    stored: dict[str, Any] = await steps.tool_step(
        label, options, ctx, result_or_signal, has_own_context=has_own_context
    )
    match stored.get("signal"):
        case ["retry", message]:
            raise ai.ModelRetry(message)
        case ["failed", message]:
            raise ai.ToolFailed(message)
        case ["approval", metadata]:
            raise ai.ApprovalRequired(metadata)
        case ["deferred", metadata, kind]:
            raise ai.CallDeferred(metadata, kind=kind)
        case ["invalid", title, details]:
            raise ValidationError.from_exception_data(title, list(map(_detail, details)))
    return stored


def _signal(error: object) -> list[Any] | None:
    match error:
        case ai.ModelRetry():
            return ["retry", error.message]
        case ai.ToolFailed():
            return ["failed", error.message]
        case ai.ApprovalRequired():
            return ["approval", error.metadata]
        case ai.CallDeferred():
            return ["deferred", error.metadata, error.kind]
        case ValidationError():
            return ["invalid", error.title, TypeAdapter(Any).validate_json(error.json())]
    return None


def _detail(stored: dict[str, Any]) -> Any:
    error = PydanticCustomError(stored["type"], "{text}", {"text": stored["msg"]})
    return {"type": error, "loc": tuple(stored["loc"]), "input": stored.get("input")}


def _members(output_type: object) -> Iterator[object]:
    """The types and functions in an `output_type`."""
    if isinstance(output_type, list | tuple):
        for each in output_type:
            yield from _members(each)
    elif isinstance(output_type, ai.ToolOutput):
        yield from _members(output_type.output)
    elif isinstance(output_type, ai.NativeOutput | ai.PromptedOutput):
        yield from _members(output_type.outputs)
    else:
        yield output_type.output_function if isinstance(output_type, ai.TextOutput) else output_type


def check_outputs(output_type: object) -> None:
    for each in _members(output_type):
        if inspect.isfunction(each) or inspect.ismethod(each):
            result_type(each, f"output function {each.__name__!r}")


def result_type(function: Callable[..., Any], whose: str) -> TypeAdapter[Any] | None:
    """What a function declares that it returns. Refuses a type that cannot be stored."""
    try:
        return TypeAdapter(get_type_hints(function).get("return", Any))
    except PydanticSchemaGenerationError as error:
        raise InvalidInput(
            f"the result of {whose} cannot be stored: declare and return plain data, a dataclass"
            " or a pydantic model"
        ) from error
    except (NameError, TypeError):
        return None  # An annotation that cannot be read proves nothing.
