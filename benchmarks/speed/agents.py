"""One Pydantic AI agent with tools, on the real OpenAI client: under each engine, and none."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.speed.arena import beside, seconds_each, spawn
from benchmarks.speed.peers import Turns, launch_dbos
from journal import Intent, Journal
from journal.integrations.pydantic_ai import JournalDurability
from tests.providers.server import Call, Provider, Request

ROUNDS = 3


def _script(request: Request) -> object:
    """Two tools side by side in each round, and then the answer."""
    if request.round == ROUNDS:
        return "the answer"
    return [Call("search", query=f"query {request.round}"), Call("fetch", page=request.round)]


def _serve(pipe: Connection) -> None:
    with Provider(_script) as provider:
        pipe.send(provider.openai_url)
        threading.Event().wait()


@contextlib.contextmanager
def provider() -> Iterator[str]:
    """The address of a provider in a process of its own."""
    mine, theirs = spawn.Pipe()
    with beside(_serve, theirs):
        yield mine.recv()


async def search(query: str) -> list[str]:
    return [f"hit {number} for {query}" for number in range(10)]


async def fetch(page: int) -> str:
    return f"page {page}. " * 100


def _agent(url: str, tools: list[Any], *capabilities: Any) -> Agent:
    model = OpenAIChatModel("m", provider=OpenAIProvider(url, api_key="none"))
    return Agent(model, name="researcher", tools=tools, capabilities=capabilities)


def _turns(count: int, ask: Any) -> Any:
    async def turn() -> None:
        for number in range(count):
            assert await ask(f"question {number}") == "the answer"

    loop = asyncio.new_event_loop()
    return lambda: seconds_each(count, lambda: loop.run_until_complete(turn()))


@contextlib.contextmanager
def no_engine(directory: Path, count: int, url: str) -> Turns:
    agent = _agent(url, [search, fetch])

    async def ask(question: str) -> str:
        return (await agent.run(question)).output

    yield _turns(count, ask)


@contextlib.contextmanager
def on_journal(directory: Path, count: int, url: str) -> Turns:
    agent = _agent(url, [search, fetch], JournalDurability())
    with Journal(directory / "journal.db") as journal:

        @journal.operation("ask")
        async def ask(intent: Intent, question: str) -> str:
            return (await agent.run(question)).output

        yield _turns(count, ask.arun)


@contextlib.contextmanager
def on_dbos(directory: Path, count: int, url: str) -> Turns:
    """Its adapter leaves tools as they are, so each is made a step, as its manual advises."""
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    agent = _agent(url, [DBOS.step()(search), DBOS.step()(fetch)], DBOSDurability())

    @DBOS.workflow(name="ask")
    async def ask(question: str) -> str:
        return (await agent.run(question)).output

    launch_dbos(directory, sys_db_pool_size=2)
    yield _turns(count, ask)
    DBOS.destroy()
