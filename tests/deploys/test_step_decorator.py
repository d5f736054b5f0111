"""`@step`, as its users see it."""

import asyncio
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, make_dataclass
from datetime import timedelta

import msgspec
import pytest
from pydantic import BaseModel
from support import run_python

from journal import (
    Defer,
    Failed,
    Happened,
    InvalidInput,
    Journal,
    RetryPolicy,
    Step,
    Uncertain,
    step,
)

TWICE = RetryPolicy(attempts=2, delay=0)
calls = []


@dataclass
class Receipt:
    cents: int
    notes: list[str] = field(default_factory=list)


@step
def charge(cents: int, currency: str = "eur") -> Receipt:
    """Take the money."""
    calls.append(cents)
    return Receipt(cents)


@step
async def double(n: int) -> int:
    calls.append(n)
    return 2 * n


@pytest.fixture
def journal():
    calls.clear()
    with Journal("journal.db") as opened:
        yield opened


def names(journal):
    return [each.name for each in journal.steps(1)]


def test_outside_an_operation_it_is_a_plain_call():
    assert charge(5) == Receipt(5)
    assert asyncio.run(double(2)) == 4
    assert list(inspect.signature(charge).parameters) == ["cents", "currency"]
    assert (charge.__name__, charge.__doc__) == ("charge", "Take the money.")
    assert inspect.iscoroutinefunction(double)


@pytest.mark.usefixtures("with_tables")
def test_each_call_runs_once_and_is_replayed_with_its_type(target):
    calls.clear()
    with Journal(target) as journal:

        @journal.operation("order", retry=TWICE)
        def order(intent, _) -> int:
            first = charge(5) if intent.attempt == 1 else charge(cents=5)
            total = first.cents + charge(5).cents + charge(7).cents
            assert intent.attempt == 2
            return total

        assert order.run(None) == 17
        assert (calls, names(journal)) == ([5, 5, 7], ["charge#1", "charge#2", "charge#3"])


def test_tasks_and_threads_get_their_own_results_in_any_order(journal):
    @journal.operation("tasks", retry=TWICE)
    async def tasks(intent, _):
        numbers = [1, 2, 3][:: 1 if intent.attempt == 1 else -1]
        assert await asyncio.gather(*map(double, numbers)) == [2 * n for n in numbers]
        assert intent.attempt == 2

    @journal.operation("threads", retry=TWICE)
    def threads(intent, _):
        numbers = [4, 5, 6][:: 1 if intent.attempt == 1 else -1]
        with ThreadPoolExecutor(3) as pool:
            assert [each.cents for each in pool.map(charge, numbers)] == numbers
        assert intent.attempt == 2

    tasks.run(None)
    threads.run(None)
    assert sorted(calls) == [1, 2, 3, 4, 5, 6]


class Account:
    def __init__(self, name):
        self.name, self.uses, self.lock = name, 0, threading.Lock()

    @step
    def debit(self, cents: int) -> str:
        self.uses += 1
        return f"{self.name} {cents}"

    @classmethod
    @step
    def bank(cls) -> str:
        calls.append("bank")
        return cls.__name__


def test_a_method_is_told_by_its_objects_name_and_not_by_its_state(journal):
    accounts = [Account("ann"), Account("bob")]

    @journal.operation("order", retry=TWICE)
    def order(intent, _):
        accounts.reverse()
        assert [each.debit(5) for each in accounts] == [f"{each.name} 5" for each in accounts]
        assert Account.bank() == "Account"
        assert intent.attempt == 2

    order.run(None)
    assert ([each.uses for each in accounts], calls) == ([1, 1], ["bank"])
    assert names(journal) == ["Account.debit#1", "Account.debit#2", "Account.bank#1"]


def test_calls_side_by_side_that_cannot_be_told_apart_are_refused(journal):
    @journal.operation("order")
    async def order(intent, _):
        await asyncio.gather(*(asyncio.to_thread(Account(None).debit, 5) for _ in range(2)))

    with pytest.raises(Failed, match="differ only in which Account they get"):
        order.run(None)


class Model(BaseModel):
    n: int


class Struct(msgspec.Struct):
    n: int


def circular():
    (value := [1]).append(value)
    return value


SAME = [
    ({"a": 1, "b": {2, "x"}}, {"b": {"x", 2}, "a": 1}),
    ((1, 2), [1, 2]),
    (Receipt(1), make_dataclass("Receipt", ["cents", ("added", int, 0)])(1)),
    (threading.Lock(), threading.Lock()),
    (circular(), circular()),
]
DIFFERENT = [
    (1, True),
    (1, "1"),
    ("\ud800", "\ud801"),
    (Model(n=1), Model(n=2)),
    (Struct(1), Struct(2)),
    (Struct(1), Model(n=1)),
    (Receipt(1), Receipt(1, ["note"])),
    (timedelta(1), timedelta(2)),
    (bytearray(b"a"), bytearray(b"b")),
    (ValueError("a"), ValueError("b")),
    (functools.partial(print, 1), functools.partial(print, 2)),
    (min, max),
]


@pytest.mark.parametrize("n", range(len(SAME + DIFFERENT)))
def test_a_result_is_handed_over_only_for_the_same_arguments(journal, n):
    values = list((SAME + DIFFERENT)[n])

    @step
    def use(value) -> None:
        calls.append("used")

    @journal.operation("order")
    def order(intent, _):
        use(values.pop(0))
        if values:
            raise Defer(0)

    order.submit(None)
    journal.recover()
    journal.recover()
    assert (journal.get(1).state, calls) == ("done" if n < len(SAME) else "pending", ["used"])


def test_with_a_name_it_is_one_step_whatever_its_arguments_and_keeps_its_options(journal):
    @step(retry=TWICE)
    def flaky(n: int) -> int:
        calls.append(n)
        assert len(calls) > 1
        return n

    @journal.operation("order", retry=TWICE)
    def order(intent, _):
        found = intent.step("n", flaky, intent.attempt), intent.step("d", Account("a").debit, 1)
        assert intent.attempt == 2
        return list(found)

    assert (order.run(None), calls, names(journal)) == ([1, "a 1"], [1, 1], ["n", "d"])


def test_options_and_durations(journal):
    @step(name="slow", timeout=timedelta(milliseconds=10), at_most_once=True)
    async def wait() -> None:
        await asyncio.Event().wait()

    @journal.operation("order")
    async def order(intent, _):
        await intent.asleep("nap", timedelta(milliseconds=1))
        assert await intent.areceive("none", timeout=timedelta(0), returns=int) is None
        await wait()

    with pytest.raises(Uncertain, match=r"step 'slow#1' took more than 0\.01 s"):
        order.run(None)


def test_a_step_that_is_tried_again_does_not_hand_over_for_other_arguments(journal):
    numbers = [1, 2]

    def outer() -> int:
        n = numbers.pop(0)
        assert charge(n).cents == n
        assert not numbers
        return n

    order = journal.operation("order")(lambda i, _: i.step(Step("outer", retry=TWICE), outer))
    assert (order.run(None), calls) == (2, [1, 2])


def test_a_probe_asks_afresh_and_a_fork_keeps_what_came_before(journal):
    @step
    def is_paid(intent) -> bool:
        calls.append("asked")
        return calls.count("asked") > 2

    @journal.operation("order", retry=RetryPolicy(delay=0))
    def order(intent, _):
        is_paid(intent)
        charge(1)
        assert intent.id > 1

    order.probe(lambda intent, _: is_paid(intent) and Happened(None))
    order.run(None)
    fork = journal.fork(1, from_step="charge#1")
    journal.recover()
    assert (journal.get(fork.id).state, calls) == ("done", ["asked", 1, "asked", "asked", 1])


MODULE = (
    "from journal import step\n@step\ndef send(to):\n    print(__name__)\n    return __name__\n"
)
SCRIPT = """
    import sys
    from journal import Defer, Journal
    modules = [__import__(name) for name in sys.argv[1:]]
    with Journal("journal.db") as journal:
        @journal.operation("order")
        def order(intent, _):
            print([each.send("ann") for each in modules])
            raise Defer(0)
        order.submit(None, key="k")
        journal.recover()
"""


@pytest.mark.slow
def test_namesakes_in_two_modules_stay_apart_and_a_function_may_move(tmp_path):
    for name in "mail", "sms", "moved":
        (tmp_path / f"{name}.py").write_text(MODULE)
    assert run_python(SCRIPT, "mail", "sms").stdout == "mail\nsms\n['mail', 'sms']\n"
    assert run_python(SCRIPT, "sms", "mail").stdout == "['sms', 'mail']\n"
    assert run_python(SCRIPT, "moved", "sms").stdout == "['mail', 'sms']\n"


def test_bad_input():
    with pytest.raises(InvalidInput, match=r"@step\(name=\.\.\.\)"):
        step("charge")
    with pytest.raises(InvalidInput, match="right above the def"):
        step(staticmethod(print))
    with pytest.raises(InvalidInput, match="cannot be a generator"):
        step(lambda: (yield))
    with pytest.raises(InvalidInput, match="timeout"):
        step(timeout=-1)
