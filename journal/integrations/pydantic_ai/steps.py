"""Each call of an agent as a step, with what it changed in its run beside its result."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic_ai import ModelAPIError, RunContext, RunUsage, ToolsetTool
from pydantic_ai import durable_exec as durable
from pydantic_ai.exceptions import RunTimedOut

from journal import Defer, Intent, Rejected, Uncertain, current_intent
from journal.integrations import calls, changes, errors
from journal.integrations.identity import outline
from journal.integrations.pydantic_ai.usage import Share, report
from journal.model import clock
from journal.model.endings import leaves

Options = Mapping[str, Any]

_USAGE = TypeAdapter(RunUsage)
_BESIDE = "journal_beside"


@dataclasses.dataclass
class RunState:
    output_type: object = None
    output_step: Options = dataclasses.field(default_factory=dict)
    is_old: bool = False
    """It began before format 0010, in which a tool's record had nothing beside its result."""
    deadline: float | None = None
    doubt: tuple[str, Exception] | None = None
    """A call that may run only once has failed, and whoever catches that must not go on."""

    def check(self) -> None:
        if self.doubt is not None:
            label, error = self.doubt
            why = f"{label!r} may run only once, and failed in a way that leaves its effect unknown"
            raise Uncertain(f"{why}: {error}") from error


this_run: ContextVar[RunState] = ContextVar("journal_run_state")
_usage: ContextVar[RunUsage] = ContextVar("journal_usage")


class Steps(durable.JournalCallableOperationBackend[Options]):
    def __init__(self, agent_name: str, model_step: Options) -> None:
        config = durable.RoleBasedOperationConfig[Options](
            model=model_step, event={}, capability={}, tool={}, resolve_tool=_tool_options
        )
        super().__init__(agent_name=agent_name, config=config)
        self._prefix = f"{agent_name}__"
        self._is_counted = bool(model_step.get("at_most_once") or model_step.get("limit"))

    def execution_attempt(self) -> int:
        return intent().fence

    def bind(self, operation: durable.DurableOperation[Any, Any, Any]) -> Any:
        async def request(params: Any) -> Any:
            if self._is_counted:  # Or the client would try again inside the step.
                settings = {**(params.model_settings or {}), "max_retries": 0}
                params = dataclasses.replace(params, model_settings=settings)
            result = await calls.on_handlers_loop(lambda: operation.handler(params))
            report(getattr(result, "response", result))  # A stream's has its events beside it.
            return result

        async def call_tool(params: Any) -> Any:
            ctx = _with_usage(params.ctx, _usage.get())
            return await operation.handler(dataclasses.replace(params, ctx=ctx))

        async def compact(params: Any) -> Any:
            report(result := await operation.handler(params))
            return result

        handlers = {
            durable.ModelRequestId: request,
            durable.ModelCompactMessagesId: compact,
            durable.ToolsetCallToolId: call_tool,
        }
        if (handler := handlers.get(type(operation.operation_id))) is None:
            return super().bind(operation)
        return super().bind(dataclasses.replace(operation, handler=handler))

    async def execute(
        self,
        *,
        operation_id: durable.DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        config: Options,
    ) -> object:
        # Concurrent calls start in any order, so each name holds the turn and the tool call.
        ctx: Any = next((part for part in cache_key if isinstance(part, RunContext)), None)
        position = [] if ctx is None else position_of(ctx)
        match operation_id:
            case durable.ModelRequestId():
                return await _request(calls.label("model", *position), config, body)
            case durable.ToolsetCallToolId(toolset_kind=kind):

                async def call(_: RunContext[Any]) -> object:
                    result: Any = await body()
                    if config.get("at_most_once") and _hides_doubt(result, kind):
                        raise RuntimeError(result["message"])
                    return result

                return await tool_step(
                    calls.label("tool", cache_key[0], *position), config, ctx, call
                )
            case durable.EventStreamHandlerId() | durable.CapabilityOperationId():
                data = outline([part for part in cache_key if part is not ctx])
                position.append(calls.digest(data))
        return await plain_step(
            calls.label(name.removeprefix(self._prefix), *position), config, body
        )


def is_in_users_call() -> bool:
    return _usage.get(None) is not None


def position_of(ctx: RunContext[Any]) -> list[object]:
    return [ctx.run_step, *filter(None, [ctx.tool_call_id])]


def _with_usage(ctx: RunContext[Any], usage: RunUsage) -> RunContext[Any]:
    own = copy.copy(ctx)
    own.usage = usage
    return own


def _hides_doubt(result: dict[str, Any], toolset_kind: str) -> bool:
    """Whether it is the text that Pydantic AI makes of a timeout, or of an MCP call's error."""
    if result.get("kind") not in ("model_retry", "tool_failed"):
        return False
    return toolset_kind == "mcp" or result["message"].startswith("Timed out after ")


async def plain_step(label: str, options: Options, body: Callable[[], Awaitable[Any]]) -> Any:
    has_run = False

    async def other_call() -> Any:
        nonlocal has_run
        has_run = True
        return await body()

    result = await intent().astep(
        calls.step_named(intent().unique_name(label), options), other_call
    )
    durable.record_durable_unit(executed=has_run)
    return result


async def tool_step(
    label: str,
    options: Options,
    ctx: RunContext[Any],
    call: Callable[[RunContext[Any]], Awaitable[Any]],
    *,
    has_own_context: bool = False,
    is_hook: bool = False,
) -> Any:
    """A call of the user's code. `call` returns a dict, and may change the run's usage and deps.

    With `has_own_context` it ignores the context that it is given, and uses `ctx` itself.
    """
    running, share, has_run = intent(), Share(ctx.usage), False
    watch = changes.Watch(running, ctx.deps, f"{running.path} > {label}")

    async def call_tool() -> Any:
        nonlocal has_run
        share.take_back()
        watch.start()
        token, before = _usage.set(share), copy.copy(ctx.usage) if has_own_context else None
        try:
            result = await call(_with_usage(ctx, share))
        finally:
            _usage.reset(token)
            if before is not None:
                share.own.incr(ctx.usage - before)
        has_run = True
        used = _USAGE.dump_python(share.own, mode="json") if share.is_used else None
        beside = {name: part for name, part in [("usage", used), ("deps", watch.stop())] if part}
        return result | {_BESIDE: beside}

    def is_delegates(error: Exception) -> bool:
        """Whether an agent that the tool has run met this error, and the tool may run again."""
        are_models = all(isinstance(each, ModelAPIError) for each in leaves(error))
        return are_models and not options.get("at_most_once")

    async def step() -> Any:
        result = _as_record(await _paid(label, options, call_tool, is_delegates, is_hook))
        beside = result.pop(_BESIDE, {})
        watch.restore(beside.get("deps", {}))
        if "usage" in beside and not has_run:
            ctx.usage.incr(_USAGE.validate_python(beside["usage"]))
        durable.record_durable_unit(executed=has_run)
        return result

    return await calls.with_siblings(step)


def _as_record(stored: Any) -> dict[str, Any]:
    """An operator who resolves a call gives only what it returned."""
    mark = "kind" if (run := this_run.get(None)) and run.is_old else _BESIDE
    if isinstance(stored, dict) and (_BESIDE in stored or mark in stored):
        return dict(stored)
    return {"kind": "tool_content_result", "result": stored}


async def _request(label: str, options: Options, body: Callable[[], Awaitable[Any]]) -> object:
    has_run = False

    async def request_model() -> object:
        nonlocal has_run
        has_run = True
        return await body()

    response = await _paid(label, calls.for_model(options), request_model, lambda error: True)
    durable.record_durable_unit(executed=has_run)
    return response


async def _paid(
    label: str,
    options: Options,
    call: Callable[[], Awaitable[Any]],
    is_providers: Callable[[Exception], bool],
    is_hook: bool = False,
) -> Any:
    run, running = this_run.get(None) or RunState(), intent()
    run.check()

    async def check_deadline() -> None:
        """Pydantic AI's own timer starts again with each attempt."""
        if run.deadline is not None:
            name = running.unique_name(f"{label} is late")
            if await running.astep(name, _is_past, run.deadline):
                raise RunTimedOut("The run's timeout has passed.")

    try:
        return await errors.request(
            running, label, options, call, is_providers, check_deadline, is_hook=is_hook
        )
    except (Defer, Rejected):
        raise
    except Exception as error:
        is_answer = is_providers(error) and all(map(errors.status_of, leaves(error)))
        if options.get("at_most_once") and not is_answer:
            run.doubt = label, error
        raise


async def _is_past(deadline: float) -> bool:
    return clock.now() > deadline


async def deadline_in(seconds: float) -> float:
    return clock.now() + seconds


def _tool_options(
    operation_id: durable.DurableOperationId, tool: object | None, name: str
) -> Options | Literal[False]:
    metadata = tool.tool_def.metadata if isinstance(tool, ToolsetTool) else None
    options = options_in(metadata, name)
    # Checking a tool's arguments has no effect, so only the call itself takes the options.
    return options if not options or isinstance(operation_id, durable.ToolsetCallToolId) else {}


def options_in(metadata: Mapping[str, Any] | None, tool: str) -> Options | Literal[False]:
    options = (metadata or {}).get("journal", {})
    if options is False:
        return False
    return calls.step_options(options, f"the 'journal' metadata of tool {tool!r}")


def intent() -> Intent:
    running = current_intent()
    assert running is not None, "Pydantic AI dispatches steps only inside an operation"
    return running
