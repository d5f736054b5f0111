"""What a capability cannot see of an agent: where a run is started, and with which arguments."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelMessagesTypeAdapter
from pydantic_ai.agent import AbstractAgent
from pydantic_core import to_json

from journal import Intent, current_intent
from journal.integrations import calls, runs


@dataclass
class Start:
    run: runs.Run
    arguments: dict[str, Any]
    name_by_position: str | None
    """What a row from before format 0010 may know the run by."""
    history: Any = None
    """What it found in `intent.state`, if it keeps its messages there."""


_starting: ContextVar[list[Start]] = ContextVar("journal_starting")
_overrides: ContextVar[dict[int, dict[str, Any]]] = ContextVar("journal_overrides")


def watch(agent: AbstractAgent[Any, Any], name: str, history: str | None) -> None:
    """Give an agent a subclass whose runs say how they started. A copy of it keeps that."""
    if "journal_name" not in vars(agent):
        agent.__class__ = _watched(type(agent))
    vars(agent).update(journal_name=name, journal_history=history)


def start_of_run(intent: Intent, name: str) -> Start:
    if starting := _starting.get([]):
        return starting.pop()
    return Start(runs.Run(intent, name), {}, None)


@functools.cache
def _watched(agent_type: Any) -> Any:
    class Watched(agent_type):  # type: ignore[misc]
        def iter(self, *args: Any, **kwargs: Any) -> Any:
            begin = functools.partial(super().iter, *args)
            return begin(**kwargs) if current_intent() is None else _announced(self, begin, kwargs)

        def run_sync(self, *args: Any, **kwargs: Any) -> Any:
            """Each of a worker's threads would get a loop, and a client cannot change loops."""
            kwargs["infer_name"] = False
            if current_intent() is None or _is_on_a_loop():
                return super().run_sync(*args, **kwargs)
            return calls.block_on(lambda: self.run(*args, **kwargs))

        @contextlib.contextmanager
        def override(self, **kwargs: Any) -> Iterator[None]:
            before = _overrides.get({})
            now = before | {id(self): before.get(id(self), {}) | kwargs}
            with calls.setting(_overrides, now), super().override(**kwargs):
                yield

    Watched.__name__ = Watched.__qualname__ = agent_type.__name__
    return Watched


@contextlib.asynccontextmanager
async def _announced(agent: Any, begin: Any, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
    if (intent := current_intent()) is not None:
        run, label = runs.Run(intent, agent.journal_name), calls.label(agent.journal_name)
        given = {name: value for name, value in kwargs.items() if value is not None}
        given |= _overrides.get({}).get(id(agent), {})
        start = Start(run, given, None if run.is_spawned else intent.unique_name(label))
        _starting.set([start])
        if agent.journal_history is not None:
            stored = start.history = await calls.state_for_history(intent).aget(
                agent.journal_history
            )
            if stored and kwargs.get("message_history") is None:
                messages = ModelMessagesTypeAdapter.validate_json(to_json(stored))
                kwargs = kwargs | {"message_history": messages}
    async with begin(**kwargs) as entered:
        yield entered


def _is_on_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
