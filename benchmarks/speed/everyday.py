"""What applications run: options, async steps, models, waits and chats. Ours, and DBOS's."""

import asyncio
import contextlib
import itertools
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.speed import ours
from benchmarks.speed.arena import one_by_one, seconds_each
from benchmarks.speed.orchestration import STEPS
from benchmarks.speed.peers import Turns, effect, launch_dbos, payload
from journal import Intent, Journal


@contextlib.contextmanager
def with_options(directory: Path, count: int, *names: str) -> Turns:
    with Journal(directory / "journal.db") as journal:
        operation, keys = journal.operation("op")(ours.handler), itertools.count()

        def run(number: int) -> None:
            options = {"key": f"order {next(keys)}", "priority": 5, "deadline": 3600}
            options |= {"group": f"tenant {number % 10}", "subject": f"customer {number % 100}"}
            operation.run(payload(number), **{name: options[name] for name in names})

        yield one_by_one(count, run)


@contextlib.contextmanager
def dbos_with_options(directory: Path, count: int) -> Turns:
    """A key and a timeout. DBOS has priorities and groups only on a queue, which it polls."""
    from dbos import DBOS, SetWorkflowID, SetWorkflowTimeout

    (workflow, _), keys = launch_dbos(directory, sys_db_pool_size=2), itertools.count()

    def run(number: int) -> None:
        with SetWorkflowID(f"order {next(keys)}"), SetWorkflowTimeout(3600):
            workflow(payload(number))

    yield one_by_one(count, run)
    DBOS.destroy()


async def _async_effect(value: object) -> None:
    effect(value)


def _on_one_loop(count: int, start: Any, each: int = 1) -> Any:
    async def turn() -> None:
        for number in range(count):
            await start(number)

    loop = asyncio.new_event_loop()
    return lambda: seconds_each(count * each, lambda: loop.run_until_complete(turn()))


@contextlib.contextmanager
def async_steps(directory: Path, operations: int) -> Turns:
    with Journal(directory / "journal.db") as journal:

        @journal.operation("agent")
        async def agent(intent: Intent, _: int) -> None:
            for number in range(STEPS):
                await intent.astep(f"step {number}", _async_effect, payload(number))

        yield _on_one_loop(operations, agent.arun, STEPS)


@contextlib.contextmanager
def dbos_async_steps(directory: Path, operations: int) -> Turns:
    from dbos import DBOS

    step = DBOS.step(name="step")(_async_effect)

    @DBOS.workflow(name="agent")
    async def agent(_: int) -> None:
        for number in range(STEPS):
            await step(payload(number))

    launch_dbos(directory, sys_db_pool_size=2)
    yield _on_one_loop(operations, agent, STEPS)
    DBOS.destroy()


class Item(BaseModel):
    sku: str
    count: int
    price: float


class Order(BaseModel):
    number: int
    placed_at: datetime
    items: list[Item]


def _order(number: int) -> Order:
    items = [Item(sku=f"sku {each}", count=each, price=9.5) for each in range(10)]
    return Order(number=number, placed_at=datetime.now(UTC), items=items)


def _price(order: Order) -> Order:
    return order


@contextlib.contextmanager
def models(directory: Path, count: int) -> Turns:
    """A model of ten items as the payload, as a step's result and as the result."""
    with Journal(directory / "journal.db") as journal:

        @journal.operation("order")
        def place(intent: Intent, order: Order) -> Order:
            return intent.step("price", _price, order)

        yield one_by_one(count, lambda number: place.run(_order(number)))


@contextlib.contextmanager
def dbos_models(directory: Path, count: int) -> Turns:
    from dbos import DBOS

    price = DBOS.step(name="price")(lambda order: _price(order))
    place = DBOS.workflow(name="order")(lambda order: price(order))
    launch_dbos(directory, sys_db_pool_size=2)
    yield one_by_one(count, lambda number: place(_order(number)))
    DBOS.destroy()


@contextlib.contextmanager
def receives(directory: Path, count: int) -> Turns:
    """From the first message to the last result, for operations that were all waiting."""
    with Journal(directory / "journal.db") as journal:
        waits = journal.operation("wait")(lambda intent, name: intent.receive(name))
        numbers = itertools.count()

        def turn() -> float:
            names = [f"inbox {next(numbers)}" for _ in range(count)]
            for name in names:
                waits.submit(name, key=name)
            journal.recover()

            def answer() -> None:
                for name in names:
                    journal.messages.send(name, 1)
                journal.recover()

            seconds = seconds_each(count, answer)
            assert [journal.get("wait", name).result for name in names] == [1] * count
            return seconds

        yield turn


@contextlib.contextmanager
def dbos_receives(directory: Path, count: int) -> Turns:
    from dbos import DBOS

    waits = DBOS.workflow(name="wait")(lambda: DBOS.recv(timeout_seconds=3600))
    launch_dbos(directory, sys_db_pool_size=2, notification_listener_polling_interval_sec=0.02)

    def turn() -> float:
        handles = [DBOS.start_workflow(waits) for _ in range(count)]
        while not all(DBOS.list_workflow_steps(each.workflow_id) for each in handles):
            time.sleep(0.05)

        def answer() -> None:
            for each in handles:
                DBOS.send(each.workflow_id, 1)
            assert [each.get_result() for each in handles] == [1] * count

        return seconds_each(count, answer)

    yield turn
    DBOS.destroy()


def _message(role: str, number: int) -> dict[str, str]:
    return {"role": role, "text": f"Message {number} of the {role}. " * 50}


def _reply(history: list[dict[str, str]]) -> dict[str, str]:
    return _message("agent", len(history))


@contextlib.contextmanager
def conversations(directory: Path, turns: int) -> Turns:
    with Journal(directory / "journal.db") as journal:

        @journal.operation("turn")
        def turn(intent: Intent, said: dict[str, str]) -> dict[str, str]:
            history = [*intent.state.get("history", []), said]
            reply = intent.step("reply", _reply, history)
            intent.state.set("history", [*history, reply])
            return reply

        def converse(subject: str) -> None:
            for number in range(turns):
                turn.run(_message("user", number), subject=subject)

        chats = itertools.count()
        yield lambda: seconds_each(turns, lambda: converse(f"chat {next(chats)}"))


@contextlib.contextmanager
def dbos_conversations(directory: Path, turns: int) -> Turns:
    """DBOS has no state. Each turn is given the history, which its caller keeps in memory."""
    from dbos import DBOS

    reply = DBOS.step(name="reply")(lambda history: _reply(history))
    turn = DBOS.workflow(name="turn")(lambda history: reply(history))
    launch_dbos(directory, sys_db_pool_size=2)

    def converse() -> None:
        history: list[dict[str, str]] = []
        for number in range(turns):
            history.append(_message("user", number))
            history.append(turn(history))

    yield lambda: seconds_each(turns, converse)
    DBOS.destroy()


@contextlib.contextmanager
def cpu_of_steps(directory: Path, contender: Any, operations: int) -> Turns:
    """The CPU time of each step, over all threads."""
    with contender(directory, operations) as turn:

        def measured() -> float:
            began = time.process_time()
            turn()
            return (time.process_time() - began) / (operations * STEPS)

        yield measured
