"""All that the adapter uses of LangGraph beyond its documented names.

Each function here has a test in `test_langgraph_private.py`, and the supported versions are those
that pass it.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import CONFIG_KEY_CHECKPOINTER, TAG_HIDDEN
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

AnyRunnable = Runnable[Any, Any]

_CALL, _READ, _SCRATCHPAD = "__pregel_call", "__pregel_read", "__pregel_scratchpad"
INTERRUPT, RESUME = "__interrupt__", "__resume__"
"""The channels in which a task saves its open questions, and the list of its answers so far."""
_ONE_CALL = "tool_call_with_context"


def checkpointer(config: RunnableConfig) -> object:
    return config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)


def is_task(config: RunnableConfig) -> bool:
    """Whether `config` is that of a running node or `@task`."""
    return _SCRATCHPAD in config.get("configurable", {})


def saves_only_at_exit(config: RunnableConfig) -> bool:
    return config["configurable"].get("__pregel_durability") == "exit"


def is_time_travel(config: RunnableConfig) -> bool:
    """Whether the graph was told to run again from one of its checkpoints."""
    return config["configurable"].get("__pregel_replay_state") is not None


def task_handle(config: RunnableConfig) -> object:
    """An object that is made for one task, is shared by its retries, and allows weak references."""
    return config["configurable"][_READ]


def channels(config: RunnableConfig) -> Mapping[str, object]:
    """Those of the graph that runs the task."""
    found: Mapping[str, object] = config["configurable"][_READ].args[1]
    return found


def reducer(channel: object) -> object:
    return getattr(channel, "operator", None) or getattr(channel, "reducer", None)


def writes(update: object) -> list[tuple[str, Any]]:
    """The channels and values in an update of any form: a dict, pairs, a dataclass or a model."""
    return list(Command(update=update)._update_as_tuples())


class _Hook:
    """Takes the place of a function in a task's config, where a retry finds it again."""

    def __init__(self, original: Any, hook: Callable[..., Any]) -> None:
        self.original: Any = original.original if isinstance(original, _Hook) else original
        self._hook = hook

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._hook(self.original, *args, **kwargs)


def before_interrupts(config: RunnableConfig, check: Callable[[], None]) -> None:
    """Have the task's `interrupt()` call `check` first, whether or not its answer has come."""

    def count(original: Callable[[], int]) -> int:
        check()
        return original()

    given = config["configurable"]
    counter = _Hook(given[_SCRATCHPAD].interrupt_counter, count)
    given[_SCRATCHPAD] = dataclasses.replace(given[_SCRATCHPAD], interrupt_counter=counter)


def wrap_tasks(config: RunnableConfig, wrap: Callable[[Any], Any]) -> None:
    """Have each `@task` that this task calls run `wrap(function)` in place of its function."""

    def call(original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        return original(wrap(function), *args, **kwargs)

    config["configurable"][_CALL] = _Hook(config["configurable"][_CALL], call)


def start_task(
    config: RunnableConfig, function: Callable[..., Any], args: Any, pool: Executor | None
) -> Any:
    """Call `function` as a `@task` that sends no update to the graph's stream. Returns its future.

    It runs in `pool`, or else on the event loop. In the graph's own executor it could wait for
    ever for a slot, since its caller holds one.
    """

    def submit(run: Any, task: Any, *more: Any, **options: Any) -> Any:
        options = {name: each for name, each in options.items() if not name.startswith("__")}

        def hide() -> None:  # Not sooner, or its subgraphs would inherit the tag.
            task.config["tags"] = [*(task.config.get("tags") or ()), TAG_HIDDEN]

        def blocking() -> Any:
            result = run(task, *more, **options)
            hide()
            return result

        async def awaited() -> Any:
            result = await run(task, *more, **options)
            hide()
            return result

        return pool.submit(blocking) if pool else asyncio.ensure_future(awaited())

    call = config["configurable"][_CALL]
    call = call.original if isinstance(call, _Hook) else call
    return call(function, (args, {}), callbacks=config["callbacks"], submit=lambda: submit)


def with_router(writer: AnyRunnable, wrap: Callable[[AnyRunnable], AnyRunnable]) -> AnyRunnable:
    """One of a node's writers. If it is a conditional edge, its function is wrapped."""
    edge: Any = writer
    branch = getattr(getattr(edge, "func", None), "__self__", None)
    if branch is None or not hasattr(branch, "path"):
        return writer
    wrapped: AnyRunnable = branch._replace(path=wrap(branch.path)).run(**edge.kwargs)
    return wrapped


def functions_of(node: object) -> tuple[object, object]:
    """The plain and the async function that LangGraph has made a runnable of."""
    return getattr(node, "func", None), getattr(node, "afunc", None)


def messages_key(node: ToolNode) -> str:
    return node._messages_key


def one_call(call: ToolCall, state: object) -> dict[str, object]:
    """The input that makes a `ToolNode` run one call alone."""
    return {"__type": _ONE_CALL, "tool_call": call, "state": state}


def call_in(input: object) -> ToolCall | None:
    """The reverse of `one_call`."""
    is_one = isinstance(input, dict) and input.get("__type") == _ONE_CALL
    return input["tool_call"] if is_one else None  # type: ignore[index]
