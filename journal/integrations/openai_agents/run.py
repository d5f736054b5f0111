"""One `Runner.run` inside an operation."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import ModelProvider

from journal import Intent, current_intent


@dataclass(frozen=True)
class Settings:
    """What `durable` was given for an agent."""

    model_provider: ModelProvider | None = None
    model_step: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Run:
    intent: Intent
    name: "str | asyncio.Task[str] | None"
    """Of its steps' scope. A streamed run starts before it is known, and so does an old row's."""
    is_old: bool = False
    settings: Settings = Settings()
    """Those of the agent whose turn it is."""
    turn: int = 0
    tries: int = 0
    """How often the model has been called in this turn."""
    running_tools: set[asyncio.Event] = field(default_factory=set)
    listed: dict[int, Any] = field(default_factory=dict)
    """Each MCP server's latest list of tools."""

    @asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        if isinstance(self.name, asyncio.Task):
            self.name = await asyncio.shield(self.name)
        assert self.name is not None
        with self.intent.scope(self.name) if self.name else nullcontext():
            yield


_run: ContextVar[Run | None] = ContextVar("journal_agent_run", default=None)


def current_run() -> Run | None:
    """The run whose SDK code is calling. Inside a tool or a guardrail there is none."""
    run = _run.get()
    # A run that has outlived its attempt is still a run: its next step stops it.
    return run if run is not None and current_intent() in (run.intent, None) else None


@contextmanager
def within(run: Run | None) -> Iterator[None]:
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)
