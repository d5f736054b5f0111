"""Fanning out with `map`."""

import asyncio
import contextlib
import signal
from dataclasses import dataclass

import pytest
from replay import ways
from replay.tools import AT_ONCE, rows, states, until
from support import die, eventually, in_child
from worker.tools import reaches, working

from journal import Failed, InvalidInput, Journal, Rejected


@dataclass
class Page:
    number: int


def test_results_come_in_order_and_no_more_run_than_allowed(journal, finish, effects):
    @journal.operation("read")
    async def read(intent, page: Page) -> Page:
        if page.number == 0:  # The first ends last.
            await intent.areceive("the last has read")
        await effects.slowly("read", 0.005)
        if page.number == 7:
            await journal.messages.asend("the last has read", None)
        return Page(page.number * 10)

    @journal.operation("parent")
    async def parent(intent, _):
        pages = await intent.amap("read", read, map(Page, range(8)), concurrency=3)
        return [page.number for page in pages] + await intent.amap("none", read, [])

    assert finish(parent).result == [number * 10 for number in range(8)]
    assert (effects["read"], effects.most_at_once["read"] <= 3) == (8, True)


def test_errors_may_stand_in_their_results_places(journal, finish, effects):
    @journal.operation("child", retry=AT_ONCE)
    def child(intent, number):
        if number == 1:
            raise Rejected("no")
        return 2 // (number - 2)

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        results = intent.map("children", child, range(4), return_exceptions=True)
        effects.do("end", fails=1)
        return [type(each).__name__ if isinstance(each, Exception) else each for each in results]

    assert finish(parent).result == [-1, "Rejected", "Failed", 2]


@pytest.mark.parametrize("concurrency", [0, -1, 1.5, "2", True])
def test_a_concurrency_below_one_is_refused(journal, database, concurrency):
    child = journal.operation("child")(lambda intent, _: None)

    @journal.operation("parent")
    def parent(intent, _):
        with pytest.raises(InvalidInput, match="concurrency must be a whole number from 1"):
            intent.map("children", child, [1], concurrency=concurrency)

    parent.run(None)
    assert rows(database, "child") == []


def test_one_bad_payload_among_1000_records_no_child(journal, database):
    @journal.operation("child")
    def child(intent, page: Page):
        pass

    @journal.operation("parent")
    def parent(intent, _):
        pages = [Page("seven" if number == 700 else number) for number in range(1000)]
        with pytest.raises(InvalidInput, match=r"child 700 of map 'pages'.*no child was recorded"):
            intent.map("pages", child, pages)
        with pytest.raises(InvalidInput, match="an operation of this journal"):
            intent.map("pages", print, pages)

    parent.run(None)
    assert rows(database, "child") == []


@pytest.mark.parametrize("changed", [[1], [1, 3]])
def test_a_replay_with_other_payloads_fails_at_once_and_says_why(journal, effects, changed):
    child = journal.operation("child")(lambda intent, number: effects.do(number))

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        intent.map("children", child, changed if effects["end"] else [1, 2])
        effects.do("end", fails=1)

    with pytest.raises(Failed, match=r"compute .*step"):
        parent.run(None)
    assert effects == {1: 1, 2: 1, "end": 1}


def test_a_map_that_its_parent_timed_out_ends(journal, database, finish, effects):
    @journal.operation("child")
    async def child(intent, _):
        await intent.areceive(effects.do("never"))

    @journal.operation("parent")
    async def parent(intent, _):
        call = asyncio.create_task(intent.amap("children", child, range(6), concurrency=2))
        await intent.astep("patience", until, lambda: states(database, "child").total() == 6)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(call, 0)

    assert finish(parent).state == "done"
    journal.work(until_idle=True)
    assert states(database, "child") == {"cancelled": 6}


@pytest.mark.slow
def test_other_workers_finish_the_map_of_a_caller_that_died(database, tmp_path):
    def register(journal, dies_at=None):
        @journal.operation("child", retry=AT_ONCE)
        def child(intent, number):
            intent.step("pay", lambda: (tmp_path / f"paid {number}").touch(exist_ok=False))
            return die() if number == dies_at else number

        @journal.operation("parent", retry=AT_ONCE)
        def parent(intent, _):
            return intent.map("children", child, range(20), concurrency=1)

        return parent

    killed = in_child(lambda: register(Journal(*database), 9).run(None, key="parent"))
    assert (killed, states(database, "child")["done"]) == (-signal.SIGKILL, 9)
    with Journal(*database) as one, Journal(*database) as other:
        register(one), register(other)
        with working(one), working(other):
            assert reaches(one, "parent", "parent", "done").result == list(range(20))


@pytest.mark.slow
@pytest.mark.parametrize("taken", [ways.run, ways.recover, ways.work])
@pytest.mark.parametrize("by", ["run", "map", "result"])
def test_a_deep_tree_needs_one_slot_and_no_deep_stack(journal, taken, by):
    @journal.operation("down")
    def down(intent, depth):
        if not depth:
            return intent.sleep("bottom", 0.01) or 0
        if by == "map":
            return intent.map("below", down, [depth - 1])[0] + 1
        return (
            down.run(depth - 1) if by == "run" else intent.result(down.submit(depth - 1).id)
        ) + 1

    assert ways.outcome(taken, journal, down, 120).result == 120


@pytest.mark.slow
@pytest.mark.parametrize("by", ["map", "gather"])
def test_a_parked_parent_is_not_replayed_for_each_child_that_ends(journal, database, effects, by):
    @journal.operation("child")
    async def child(intent, number):
        return await intent.areceive(f"inbox {number}")

    @journal.operation("parent")
    async def parent(intent, _):
        effects.do("visit")
        if by == "map":
            return await intent.amap("children", child, range(30))
        return await asyncio.gather(*map(child.arun, range(30)))

    parent.submit(None, key="parent")
    journal.recover()
    with working(journal):
        for number in range(30):
            journal.messages.send(f"inbox {number}", number)
            eventually(lambda number=number: states(database, "child")["done"] > number)
        assert reaches(journal, "parent", "parent", "done").result == list(range(30))
    assert effects["visit"] <= (2 if by == "map" else 10)
