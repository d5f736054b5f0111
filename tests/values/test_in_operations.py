"""Values on their way through handlers, steps, keys and messages."""

import asyncio
import functools
import sys
import threading
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, PositiveInt
from support import sql

from journal import InvalidInput, Journal, RetryPolicy, Step, Uncertain, ValueChanged
from journal.model.codec import Codec

MORNING = datetime(2027, 3, 27, 8, tzinfo=ZoneInfo("Europe/Berlin"))
AT_ONCE = RetryPolicy(delay=0)


class Slot(BaseModel):
    at: datetime
    seats: PositiveInt = 1


class Full(BaseModel):
    why: str


@dataclass
class Unfinished:
    total: int = field(init=False)


class Connection:
    pass


@pytest.mark.filterwarnings("error::journal.ValueChanged")
def test_models_and_zones_survive_a_payload_a_step_a_message_a_replay_and_a_result(journal):
    seen = []

    @journal.operation("book", retry=AT_ONCE)
    def book(intent, slot: Slot) -> list[Slot | Full]:
        later = intent.step(
            Step("later", returns=Slot | Full), lambda: Slot(at=slot.at + timedelta(1))
        )
        answers = intent.receive("answers", returns=list[Slot | Full])
        seen.append(repr([slot, later, *answers]))
        if len(seen) == 1:
            raise ConnectionError
        return [slot, later, *answers]

    answers = [Full(why="a"), Slot(at=MORNING)]
    journal.messages.send("answers", answers)
    results = [repr(book.run(Slot(at=MORNING), key="k")) for _ in range(2)]
    expected = [Slot(at=MORNING), Slot(at=MORNING.replace(day=28)), *answers]
    assert seen == results == [repr(expected)] * 2


def test_a_field_that_was_never_set_costs_one_effect(journal):
    effects = []

    @journal.operation("op", retry=AT_ONCE)
    def op(intent, payload: Unfinished | None) -> Unfinished:
        effects.append(1)
        return Unfinished()

    with pytest.raises(InvalidInput, match="total"):
        op.run(Unfinished())
    with pytest.raises(Uncertain, match="total"):
        op.run(None)
    assert effects == [1]


def test_a_result_type_that_cannot_be_stored_is_refused_before_the_effect(journal):
    def connect(intent, payload) -> Connection:
        pytest.fail("it ran")

    with pytest.raises(InvalidInput, match="Connection has no JSON form"):
        journal.operation("op")(connect).run(None)


def test_an_old_worker_leaves_a_payload_with_a_new_field(journal, target):
    class NewSlot(Slot):
        currency: str

    @journal.operation("book")
    def old(intent, slots: list[Slot]) -> str:
        return "dropped"

    with Journal(target) as release:

        @release.operation("book")
        def new(intent, slots: list[NewSlot]) -> str:
            return slots[0].currency

        new.submit([NewSlot(at=MORNING, currency="JPY")], key="k")
        (stuck,) = journal.recover().stuck
        assert "currency" in stuck.reason
        assert sql(target, "SELECT state FROM journal_intents") == [("pending",)]
        release.recover()
        assert release.get("book", "k").result == "JPY"


def test_a_tuple_in_a_payload_of_no_declared_type_is_a_list_but_not_in_silence(journal):
    echo = journal.operation("op")(lambda intent, payload: payload)
    with pytest.warns(ValueChanged, match="tuple comes back as list"):
        assert echo.run((1, 2)) == [1, 2]


def test_an_attribute_that_is_no_field_reaches_the_handler_or_is_refused(journal):
    @dataclass
    class Order:
        cents: int
        discount = 0

    class Locked(Order):
        def __post_init__(self):
            self.lock = threading.Lock()

    @journal.operation("charge")
    def charge(intent, order: Order) -> int:
        return order.cents - order.discount

    order, locked = Order(1000), dataclass(Locked)(1000)
    assert charge.run(locked) == 1000
    order.discount = locked.discount = 900
    assert charge.run(locked) == 100
    locked.file = sys.stdin
    with pytest.raises(InvalidInput, match=r"is no field, and .* has no JSON form"):
        charge.run(locked)
    intent_id = charge.submit(order).id
    journal.recover()
    assert journal.result(intent_id) == 100
    with pytest.raises(InvalidInput, match=r"Order\.discount is no field"):
        journal.messages.send("orders", order)


@pytest.mark.parametrize("declared", [Any, list[list], Slot])
def test_a_value_far_past_the_limit_is_refused_without_being_written(declared):
    endless = functools.reduce(lambda inner, _: [inner, inner], range(60), "x")
    wide = [dict.fromkeys(["k" * 60_000])] * 10**4
    for value in endless, wide, (endless,), Slot.model_construct(at=endless):
        for codec in Codec(declared, 2**16), Codec(declared, 2**16, "result"):
            with pytest.raises(InvalidInput, match="the limit is 65,536"):
                codec.encode(value, "it")
    with pytest.raises(InvalidInput, match="the limit is 65,536"):
        Codec.by_example(endless, 2**16).encode(endless, "it")


def test_a_child_among_tasks_is_known_again_whatever_is_noted_beside_its_payload(journal):
    calls = []

    @dataclass
    class Stamped:
        slot: Slot

        def __post_init__(self):
            self.made = uuid.uuid4()

    @journal.operation("child")
    async def child(intent, payload: Stamped) -> None:
        calls.append(payload.made)

    @journal.operation("parent", retry=AT_ONCE)
    async def parent(intent, _):
        await asyncio.gather(child.arun(Stamped(Slot(at=MORNING))))
        if intent.attempt == 1:
            raise ConnectionError

    parent.run(None)
    assert len(calls) == 1
