"""Every use of a name that the SDK does not document. The package's version bound is for these.

The SDK has no documented hook around a run. Only there can the adapter see the `RunConfig` and the
session, so it takes the place of the default runner, and passes each run on to it.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CellType
from typing import Any

from agents import Agent, Handoff, ModelBehaviorError, RunConfig, RunState, Tool
from agents.memory.session import _current_history_window
from agents.models._retry_runtime import provider_managed_retries_disabled
from agents.run import get_default_agent_runner, set_default_agent_runner
from agents.run_internal.model_provider_lifecycle import _normalize_run_config_for_runner
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)

invoke_tool = invoke_function_tool
explain_error = maybe_invoke_function_tool_failure_error_function
set_error_function = set_function_tool_failure_error_function

DEFER_COMPACTION = "_defer_compaction"
"""A compacting session's method that reads its history."""
SESSION_STATE = (
    "_session_id",
    "_response_id",
    "_deferred_response_id",
    "_last_unstored_response_id",
)
"""What the SDK's sessions remember between calls, such as a conversation that they have opened."""


def wrap_runner(wrapper: Callable[[Any], Any]) -> None:
    runner: object = get_default_agent_runner()
    if type(runner) is not wrapper:
        set_default_agent_runner(wrapper(runner))


def read_config(given: Any) -> tuple[RunConfig, bool]:
    """The run's configuration, and whether the run must close its model provider."""
    return _normalize_run_config_for_runner(given)


def read_state(state: RunState[Any]) -> tuple[Any, Any]:
    """The input and the context of the run that `state` goes on with."""
    return state._original_input, state._context


def without_client_retries() -> AbstractContextManager[None]:
    return provider_managed_retries_disabled(True)


def sub_agent(tool: Tool) -> Agent[Any] | None:
    """The agent behind `Agent.as_tool`."""
    return getattr(tool, "_agent_instance", None)


def callbacks_of_sub_agent(tool: Tool) -> dict[str, CellType]:
    """Where `Agent.as_tool` keeps the functions that it was given, by their arguments' names."""
    if sub_agent(tool) is None:
        return {}
    function = getattr(getattr(tool, "on_invoke_tool", None), "_invoke_tool_impl", None)
    if function is None:
        return {}
    function = inspect.unwrap(function)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    names = "custom_output_extractor", "input_builder", "on_stream"
    return {name: cells[name] for name in names if cells[name].cell_contents is not None}


def target(handoff: Agent[Any] | Handoff[Any, Any]) -> Any:
    """The agent behind `handoff(agent)`. A `Handoff` that was made by hand has none."""
    if isinstance(handoff, Agent):
        return handoff
    return handoff._agent_ref and handoff._agent_ref()


def validates_arguments(invoker: object) -> bool:
    """Whether the SDK asks this invoker for the arguments that an approval policy sees."""
    return hasattr(invoker, "prepare_arguments")


def is_about_arguments(error: Exception, tool_name: str) -> bool:
    """Whether the SDK refused the model's arguments, and so never called the tool."""
    words = f"Invalid JSON input for tool {tool_name}"
    return isinstance(error, ModelBehaviorError) and str(error).partition(":")[0] == words


def skip_output_check(context: Any) -> None:
    context._function_tool_default_failure_handled = True


class SessionCall:
    """What a call on a session does beside its result, which the SDK reads afterwards."""

    def __init__(self, session: Any, method: Any, wrapper: Any) -> None:
        self._session, self._method, self._wrapper = session, method, wrapper
        self._window = _current_history_window.get()
        self._before: dict[str, Any] = {}
        self._generation = 0

    def start(self) -> None:
        self._before = self._state()
        self._generation = getattr(self._session, "_mutation_generation", 0)
        if self._window is not None and self._window.reader is not None:
            self._window.reader = self._method

    def stop(self, wrapper: Any) -> dict[str, Any]:
        return {
            "state": dict(self._state().items() - self._before.items()),
            "writes": getattr(self._session, "_mutation_generation", 0) - self._generation,
            "window": self._window and self._window.limit,
            "compacted": getattr(wrapper, "_session_compaction_completed", False),
        }

    def restore(self, stored: dict[str, Any]) -> None:
        for name, value in stored["state"].items():
            setattr(self._session, name, value)
        if stored["writes"]:
            self._session._mutation_generation += stored["writes"]
        if self._window is not None:
            self._window.limit = stored["window"]
        if stored["compacted"]:
            self._wrapper._session_compaction_completed = True

    def _state(self) -> dict[str, str | None]:
        found = {name: getattr(self._session, name, ...) for name in SESSION_STATE}
        return {name: value for name, value in found.items() if isinstance(value, str | None)}
