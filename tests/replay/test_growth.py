"""Ten times the work costs at most twelve times the instructions of SQLite's virtual machine."""

import asyncio
import sqlite3

import pytest

from journal import Journal, Step

pytestmark = pytest.mark.slow

SMALL, MOST_TIMES = 50, 12


@pytest.fixture
def cost(tmp_path, monkeypatch):
    """`cost(register, count)` is what `register(journal)(count)` costs in a new journal."""
    ticks, connect = [], sqlite3.dbapi2.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: ticks.append(None), 20)
        return connection

    for module in sqlite3, sqlite3.dbapi2:
        monkeypatch.setattr(module, "connect", counting)

    def measure(register, count):
        with Journal(tmp_path / f"{count}.db") as journal:
            run = register(journal)
            ticks.clear()
            assert run(count) == list(range(count))
            assert ticks, "nothing was counted"
            return len(ticks)

    return measure


async def echo(number):
    return number


FAN_OUTS = {
    "gathered steps": lambda intent, child, numbers: asyncio.gather(
        *(intent.astep(Step(f"ask {n}", limit="llm"), echo, n) for n in numbers)
    ),
    "gathered children": lambda intent, child, numbers: asyncio.gather(*map(child.arun, numbers)),
    "mapped children": lambda intent, child, numbers: intent.amap("all", child, numbers),
}


@pytest.mark.parametrize("fan_out", FAN_OUTS)
def test_a_fan_out_under_a_limit(cost, fan_out):
    def register(journal):
        journal.limit("llm", concurrency=4)

        @journal.operation("child", limit="llm")
        async def child(intent, number):
            return number

        @journal.operation("parent")
        async def parent(intent, count):
            return await FAN_OUTS[fan_out](intent, child, range(count))

        return lambda count: parent.run(count, timeout=120)

    assert cost(register, 10 * SMALL) <= MOST_TIMES * cost(register, SMALL)


@pytest.mark.parametrize("limited", ["operation", "step"])
def test_starts_within_one_window_of_a_rate(cost, limited):
    def register(journal):
        journal.limit("quota", rate=1_000_000, per=86_400)
        if limited == "operation":
            call = journal.operation("call", limit="quota")(lambda intent, number: number)
        else:
            step = Step("call", limit="quota", returns=int)
            call = journal.operation("call")(lambda intent, n: intent.step(step, lambda: n))
        return lambda count: [call.run(number) for number in range(count)]

    assert cost(register, 10 * SMALL) <= MOST_TIMES * cost(register, SMALL)
