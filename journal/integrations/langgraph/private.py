"""All that the adapter uses of LangGraph beyond its documented names.

`test_langgraph_private.py` fails when one of them moves. The supported versions pass it.
"""

import asyncio
import functools
import threading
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


class _Counter:
    def __init__(self, original: Callable[[], int], before: Callable[[], None]) -> None:
        self._original, self._before, self._lock = original, before, threading.Lock()
        self._given: list[int] = []
        self.position = 0

    def __call__(self) -> int:
        self._before()
        with self._lock:
            if self.position == len(self._given):
                self._given.append(self._original())
            self.position += 1
            return self._given[self.position - 1]


class Counters:
    """LangGraph knows a task's interrupts, subgraphs and `@task`s by counting them."""

    def __init__(self, config: RunnableConfig, before_interrupt: Callable[[], None]) -> None:
        """`interrupt()` calls `before_interrupt`, whether or not its answer has come."""
        self._given = given = config["configurable"]
        task = _unhooked(given[_CALL]).args[0]()
        self._counters: list[_Counter] = []
        for scratchpad, name, before in (
            (given[_SCRATCHPAD], "interrupt_counter", before_interrupt),
            (given[_SCRATCHPAD], "subgraph_counter", lambda: None),
            (task.config["configurable"][_SCRATCHPAD], "call_counter", lambda: None),
        ):
            self._counters.append(_Counter(getattr(scratchpad, name), before))
            object.__setattr__(scratchpad, name, self._counters[-1])

    def rewind(self) -> None:
        """The task's code starts again, and is to find what it began the last time."""
        self._given["__pregel_resuming"] = True
        for counter in self._counters:
            counter.position = 0


def wrap_tasks(config: RunnableConfig, wrap: Callable[[Any], Any]) -> None:
    """Have each `@task` that this task calls run `wrap(function)` in place of its function."""
    original = _unhooked(config["configurable"][_CALL])

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        return original(wrap(function), *args, **kwargs)

    config["configurable"][_CALL] = functools.update_wrapper(call, original)


def _unhooked(call: Any) -> Any:
    return getattr(call, "__wrapped__", call)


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

    call = _unhooked(config["configurable"][_CALL])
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
