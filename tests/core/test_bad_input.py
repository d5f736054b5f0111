"""Arguments that are refused before any row is written, and results that cannot be stored."""

import enum
import functools
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import ready_made
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sql

from journal import InvalidInput, Journal, RetryPolicy, Uncertain


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth - 1), [])


circular = []
circular.append(circular)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Order:
    count: int
    price: float | None = None
    colour: Colour = Colour.RED
    at: datetime | None = None
    total: Decimal | None = None
    blob: bytes = b""
    extra: dict | None = None


@pytest.fixture
def target(tmp_path):
    return ready_made.copy_to(tmp_path / "journal.db")


BAD_PAYLOADS = {
    "an object": (object(), "unsupported"),
    "a set": ({1}, "set is not JSON"),
    "bytes": ({"a": [b"x"]}, "bytes is not JSON"),
    "a time": (datetime.now(UTC), "datetime is not JSON"),
    "an undeclared record": (Order(1), "Order is not JSON"),
    "a number as a key": ({1: 2}, "not a string"),
    "nan": ([float("nan")], "no nan"),
    "infinity": ({"a": float("inf")}, "no inf"),
    "a lone surrogate": ("\udcff", "surrogate"),
    "just too deep": (nested(101), "deeper than 100"),
    "far too deep": (nested(5000), "deeper than 100"),
    "circular": (circular, "circular"),
    "too large": ("x" * 16 * 1024 * 1024, "limit is 16,777,216"),
}


@pytest.mark.parametrize("case", BAD_PAYLOADS)
def test_a_payload_that_is_not_json_is_refused_before_any_row(journal, target, case):
    payload, reason = BAD_PAYLOADS[case]
    echo = journal.operation("op")(lambda intent, payload: payload)
    with pytest.raises(InvalidInput, match=reason):
        echo.run(payload)
    assert sql(target, "SELECT * FROM journal_intents") == []


@pytest.mark.parametrize(
    "payload",
    [
        Order("1"),
        Order(1, float("nan")),
        Order(1, extra={"a": b"x"}),
        {"count": 1, "typo": 2},
        {},
        3,
    ],
)
def test_a_payload_that_is_not_of_its_declared_type_is_refused(journal, payload):
    @journal.operation("op")
    def order(intent, payload: Order): ...

    with pytest.raises(InvalidInput, match="the payload cannot be stored"):
        order.submit(payload)


def test_a_typed_record_returns_as_it_went_in(journal):
    @journal.operation("op")
    def echo(intent, payload: Order) -> Order:
        return payload

    order = Order(2**70, 0.1, Colour.RED, datetime.now(UTC), Decimal("1.10"), b"\0\xff")
    assert echo.run(order, key="k") == echo.run(order, key="k") == order


@pytest.mark.slow
def test_any_json_value_returns_as_it_went_in(journal):
    echo = journal.operation("op", flush_result=False)(lambda intent, payload: payload)
    scalars = st.none() | st.booleans() | st.integers() | st.text()
    scalars |= st.floats(allow_nan=False, allow_infinity=False)

    @settings(derandomize=True, deadline=None, database=None, max_examples=60)
    @given(st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v)))
    def round_trip(value):
        assert echo.submit(value).payload == echo.run(value) == value

    round_trip()
    assert echo.run(nested(100)) == nested(100)


@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_result_that_cannot_be_stored_is_uncertain_and_not_retried(journal, in_a_step):
    calls = []

    def effect():
        calls.append(1)
        return object()

    job = journal.operation("op")(lambda i, _: i.step("s", effect) if in_a_step else effect())
    with pytest.raises(Uncertain, match="ran, but its result cannot be stored"):
        job.run(None)
    assert calls == [1]


@pytest.mark.parametrize(
    "options",
    [
        {"key": ""},
        {"key": 7},
        {"key": "a\0b"},
        {"key": "\udcff"},
        {"key": "é" * 257},
        {"subject": ""},
        {"delay": -1},
        {"delay": float("nan")},
        {"delay": float("inf")},
        {"deadline": "soon"},
        {"deadline": datetime(2030, 1, 1)},
        {"connection": "not one"},
    ],
    ids=ascii,
)
def test_a_bad_option_is_refused_by_name(journal, target, options):
    job = journal.operation("op")(lambda intent, payload: None)
    with pytest.raises(InvalidInput, match=next(iter(options))):
        job.submit(None, **options)
    assert sql(target, "SELECT * FROM journal_intents") == []


@pytest.mark.parametrize(
    "mistake",
    [
        lambda journal: Journal(":memory:"),
        lambda journal: Journal("sqlite://"),
        lambda journal: Journal("mysql://localhost/db"),
        lambda journal: Journal(None),
        lambda journal: RetryPolicy(attempts=0),
        lambda journal: RetryPolicy(delay=-1),
        lambda journal: journal.operation("files.write"),
        lambda journal: journal.operation(print),
        lambda journal: journal.operation("op")(lambda only_one: None),
        lambda journal: journal.operation("op", at_most_once=True, flush_result=False),
        lambda journal: [journal.operation("op")(lambda i, p: None) for _ in range(2)],
        lambda journal: journal.cancel(99),
    ],
)
def test_a_mistake_in_setting_up_is_refused(journal, mistake):
    with pytest.raises(InvalidInput):
        mistake(journal)


@pytest.mark.parametrize(
    "edit",
    [
        "state = 'finished'",
        "state = 'done'",
        "state = 'running'",
        "state = 'uncertain'",
        "attempt = -1",
        "next_attempt_at = NULL",
    ],
)
def test_the_table_refuses_an_impossible_row_by_the_name_of_its_rule(journal, target, edit):
    journal.operation("op")(lambda intent, payload: None).submit(None)
    with pytest.raises(Exception, match="CHECK constraint failed: journal_"):
        sql(target, f"UPDATE journal_intents SET {edit}")
