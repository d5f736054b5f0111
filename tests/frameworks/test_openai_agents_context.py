"""What tools do to a run's context is there again in a replay, or the row is held."""

import asyncio
import copy
import enum
import os
import random
import threading
import uuid
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest
import sqlalchemy
from agents import Agent, RunContextWrapper, Runner, function_tool
from frameworks.helpers import twice
from frameworks.test_openai_agents import AT_ONCE, scripted
from pydantic import BaseModel, SecretStr

from journal import Uncertain
from journal.integrations.openai_agents import durable

Point = namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


class Line(BaseModel):
    item: str
    count: int = 1


class Tag(msgspec.Struct, frozen=True):
    name: str


class Plain:
    def __init__(self):
        self._items, self.total = [], 0

    def __repr__(self):
        return repr(vars(self))


@dataclass
class State:
    items: list = field(default_factory=list)
    by_name: dict = field(default_factory=dict)
    seen: set = field(default_factory=set)
    queue: deque = field(default_factory=deque)
    line: Line = field(default_factory=lambda: Line(item="lamp"))
    plain: Plain = field(default_factory=Plain)
    count: int = 0
    anything: object = None
    token: str = field(default="", repr=False)


VALUES = [None, True, 2**70, float("inf"), "text", b"\xff", Decimal("1.10"), uuid.UUID(int=7)]
VALUES += [datetime(2027, 3, 27, tzinfo=ZoneInfo("Europe/Berlin")), timedelta(1), Path("a/b")]
VALUES += [Colour.RED, Point(1, (2,)), Line(item="x"), Tag("t"), {(1, 2): [3]}, Counter("aab")]
VALUES += [[{"a": 1}]]
EDITS = [
    lambda state, value: state.items.append(value),
    lambda state, value: state.items.insert(0, value),
    lambda state, value: state.items and state.items.pop(0),
    lambda state, value: state.items.reverse(),
    lambda state, value: state.by_name.update({len(state.items): value}),
    lambda state, value: state.by_name.setdefault("list", []).append(value),
    lambda state, value: state.by_name and state.by_name.popitem(),
    lambda state, value: state.seen.symmetric_difference_update({state.count % 3}),
    lambda state, value: state.queue.appendleft(value),
    lambda state, value: setattr(state.line, "count", state.line.count + 1),
    lambda state, value: state.plain._items.append(value),
    lambda state, value: setattr(state, "count", state.count + 1),
    lambda state, value: setattr(state, "anything", value),
]


def agent_of(change, *turns):
    @function_tool(failure_error_function=None)
    async def edit(context: RunContextWrapper, n: int) -> None:
        await change(context.context, n)

    calls = [[("edit", {"n": n}) for n in turn] for turn in turns]
    return durable(Agent("clerk", model=scripted(*calls), tools=[edit]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("JOURNAL_CONTEXT_SEEDS", 5))))
def test_a_replay_ends_with_the_context_that_parallel_tools_left(local, seed):
    draw = random.Random(seed)

    async def change(state, n):
        for _ in range(draw.randrange(6)):
            draw.choice(EDITS)(state, copy.deepcopy(draw.choice(VALUES)))
            await asyncio.sleep(draw.choice([0, 0, 0.002]))

    agent = agent_of(change, range(3), range(1), range(4))

    async def run(intent):
        await Runner.run(agent, "go", context=(state := State()))
        return repr(state), state.line.model_fields_set

    first, replay = twice(local, run)
    assert replay == first != (repr(State()), {"item"})


def test_only_what_changed_is_stored_and_restored(local):
    async def change(state, n):
        state.items.append("new")
        state.token = state.by_name["library"].token = "a secret"

    agent = agent_of(change, [0])

    async def run(intent):
        state = State(items=["private"], anything=(request := uuid.uuid4()))
        state.by_name["library"] = sqlalchemy.MetaData()
        await Runner.run(agent, "go", context=state)
        return state.items, state.anything == request

    assert twice(local, run) == [(["private", "new"], True)] * 2
    stored = repr(local.steps(local.get("twice", "it").id))
    assert "new" in stored and "private" not in stored and "a secret" not in stored


def test_an_object_that_outlives_the_attempt_is_not_set_back(local):
    async def change(state, n):
        state["shared"].count += 1
        state["own"] = n

    agent, shared = agent_of(change, [7]), State()

    async def run(intent):
        await Runner.run(agent, "go", context=(state := {"shared": shared}))
        shared.count += 10
        return state["own"]

    assert twice(local, run) == [7, 7] and shared.count == 21


@pytest.mark.parametrize("value", [threading.Lock(), SecretStr("hidden")], ids=["lock", "secret"])
def test_a_change_that_is_no_data_holds_the_replay(local, value):
    async def change(state, n):
        state.anything = value

    agent = agent_of(change, [0])
    with pytest.raises(Uncertain, match=r"cannot restore .* cannot be stored"):
        twice(local, lambda intent: Runner.run(agent, "go", context=State()))
    assert "hidden" not in repr(local.steps(local.get("twice", "it").id))


@pytest.mark.parametrize("before_failing", [False, True])
def test_a_change_that_a_failed_tool_may_have_made_is_not_made_twice(local, before_failing):
    began, ran = asyncio.Event(), Counter()

    async def change(state, n):
        ran[n] += 1
        if n == 1:
            await began.wait()
        if n == 1 or before_failing or ran[n] > 1:
            state.items.append(n)
        began.set()
        while ran[n] == 1 and n == 0:
            if any(s.state == "done" and "edit" in s.name for s in await steps()):
                raise ConnectionError("down")

    async def steps():
        return await asyncio.to_thread(local.steps, local.get("ask", "k").id)

    agent = agent_of(change, [0, 1])

    @local.operation("ask", retry=AT_ONCE)
    async def ask(intent, _):
        await Runner.run(agent, "go", context=(state := State()))
        return sorted(state.items)

    if before_failing:
        with pytest.raises(Uncertain, match=r"may have changed context\.items twice"):
            ask.run(None, key="k")
    else:
        assert ask.run(None, key="k") == [0, 1]
