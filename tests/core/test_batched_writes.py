"""Rows that share a statement keep their own ids, keys, payloads and outcomes."""

import asyncio

import pytest
from support import sql
from worker.tools import states

from journal import Failed, JournalError, KeyConflict, Rejected

TEXTS = ["", '"\\', "a\0b", "\N{GRINNING FACE}\u2028", "null", "x" * 2001, "[1]", " 1.0"]
VALUES = [*TEXTS, None, 2**63, 1e300, 1.0, True, {"b": [], "a": {}}]


def test_a_batch_stores_each_value_with_its_own_row(journal, target):
    echo = journal.operation("echo")(lambda intent, value: [intent.id, value])
    results = echo.run_many(VALUES * 25)
    assert repr([value for _, value in results]) == repr(VALUES * 25)
    for number, value in results[::11]:
        assert repr(journal.result(number)) == repr([number, value])
    assert states(target) == {"done": len(results)}


def test_a_worker_stores_each_result_with_its_own_row(journal):
    @journal.operation("echo")
    async def echo(intent, value):
        if value == "null":
            raise Rejected("this one")
        return value

    rows = [(echo.submit(value).id, value) for value in VALUES * 5]
    journal.work(until_idle=True, concurrency=64)
    for number, value in rows:
        if value == "null":
            with pytest.raises(Rejected):
                journal.result(number)
        else:
            assert repr(journal.result(number)) == repr(value)


def test_callers_with_new_known_and_repeated_keys_share_a_commit(journal):
    calls = []

    @journal.operation("echo")
    async def echo(intent, value):
        calls.append(value)
        return [intent.key, value]

    keys = [*(text for text in TEXTS[1:5] if "\0" not in text), "1", "01", "1", None, "old", None]

    async def together():
        await echo.arun("old", key="old")
        clash = echo.arun("other", key="old")
        runs = [echo.arun(key, key=key) for key in keys]
        return await asyncio.gather(clash, *runs, return_exceptions=True)

    clash, *results = asyncio.run(together())
    assert isinstance(clash, KeyConflict)
    assert results == [[key, key] for key in keys]
    assert len(calls) == len(keys) - 1
    assert all(journal.get("echo", key).result == [key, key] for key in filter(None, keys))


@pytest.mark.parametrize("event", ["INSERT", "UPDATE"])
def test_a_row_that_the_database_refuses_harms_no_neighbour(journal, target, event):
    if not target.endswith(".db"):
        state = "true" if event == "INSERT" else "state = 'done'"
        rule = f"ADD CHECK (NOT ({state} AND payload = '13'))"
        sql(target, f"ALTER TABLE journal_intents {rule}")
    else:
        when = "WHEN new.payload = '13' BEGIN SELECT RAISE(ABORT, 'no'); END"
        sql(target, f"CREATE TRIGGER refuse BEFORE {event} ON journal_intents {when}")

    @journal.operation("echo")
    async def echo(intent, value):
        return value

    async def together():
        return await asyncio.gather(*map(echo.arun, range(30)), return_exceptions=True)

    results = asyncio.run(together())
    refused = results.pop(13)
    assert isinstance(refused, JournalError) and not isinstance(refused, Failed)
    assert results == [n for n in range(30) if n != 13]
    assert states(target)["done"] == 29
