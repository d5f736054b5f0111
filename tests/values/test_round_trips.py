"""A declared value returns exactly. Any other is refused, or its change is announced."""

import collections
import dataclasses
import enum
import functools
import os
import subprocess
import sys
import typing
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from journal import InvalidInput
from journal.model.codec import Codec, ValueChanged, same_value

pytestmark = pytest.mark.filterwarnings("error")

BERLIN, PARIS = ZoneInfo("Europe/Berlin"), ZoneInfo("Europe/Paris")
MORNING = datetime(2027, 3, 27, 8, tzinfo=BERLIN)
TWICE = datetime(2027, 10, 31, 2, 30, tzinfo=BERLIN)
T = TypeVar("T")


class Level(enum.IntEnum):
    HIGH = 2


class Mood(enum.StrEnum):
    CALM = "calm"


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Meeting:
    at: datetime
    note: str = ""


class Alarm(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    rings_at: datetime
    snooze_count: int = 0


class Point(NamedTuple):
    x: int
    at: datetime | None = None


@dataclass
class Payment:
    cents: int


class Refund(Payment):
    pass


@dataclass(slots=True)
class Transfer(Payment):
    to: str
    original: Payment | None = None


@dataclass
class Approved:
    by: str


@dataclass
class Denied:
    by: str


@dataclass
class Sum:
    left: "Sum | Product | int"
    right: "Sum | Product | int"
    op: Literal["+"] = "+"


@dataclass
class Product:
    left: "Sum | Product | int"
    right: "Sum | Product | int"
    op: Literal["*"] = "*"


@dataclass
class Page(Generic[T]):
    items: list[T]


class State(TypedDict):
    answers: list[Approved | Payment]
    turn: NotRequired[int]


class Connection:
    pass


@dataclass
class Job:
    name: str
    connection: Connection | None = None


EXACT = {
    "a zone": (datetime, MORNING),
    "the first of a repeated hour": (datetime, TWICE),
    "the second of a repeated hour": (datetime, TWICE.replace(fold=1)),
    "a skipped hour": (datetime, datetime(2027, 3, 28, 2, 30, tzinfo=BERLIN)),
    "a naive fold": (datetime, datetime(2027, 10, 31, 2, 30, fold=1)),
    "an old zone": (datetime, datetime(1880, 1, 1, 0, 0, 0, 5, tzinfo=BERLIN)),
    "an offset in seconds": (datetime, datetime(2000, 1, 1, tzinfo=timezone(timedelta(0, 3608)))),
    "a time of day in a zone": (time, time(8, tzinfo=BERLIN)),
    "one instant in two zones": (list[datetime], [MORNING, MORNING.astimezone(PARIS)]),
    "a zone in a key": (dict[datetime, int], {MORNING: 1}),
    "a zone in a set": (frozenset[Meeting], frozenset({Meeting(MORNING)})),
    "a zone in a struct": (Alarm, Alarm(MORNING)),
    "a zone in a named tuple": (Point, Point(1, MORNING)),
    "text that looks like a zone": (Meeting, Meeting(datetime.now(UTC), "08:00[Europe/Berlin]")),
    "a subclass": (Payment, Refund(5)),
    "a subclass with more fields": (list[Payment], [Payment(1), Transfer(2, "b", Refund(3))]),
    "a union of records": (dict[str, Approved | Payment | None], {"a": Payment(1), "b": None}),
    "a union of records of one shape": (list[Approved | Denied], [Denied("a"), Approved("b")]),
    "a union of lists": (list[Approved] | list[Payment], [Payment(1)]),
    "a union with a zone": (Approved | Meeting, Meeting(MORNING)),
    "a union with a dict": (list[Approved | dict[str, int]], [{"by": 1}, Approved("a")]),
    "a deep tree": (Sum, functools.reduce(lambda n, _: Sum(Product(n, 2), 1), range(20), 0)),
    "a generic": (Page[Approved | Payment], Page([Payment(1)])),
    "a typed dict": (State, {"answers": [Payment(1), Approved("a")], "turn": 2}),
    "enums": (tuple[Level, Mood, Colour], (Level.HIGH, Mood.CALM, Colour.RED)),
    "decimals": (list[Decimal], [Decimal("1.10"), Decimal("NaN"), Decimal("sNaN")]),
    "large numbers": (Any, [2**200, -(2**64), -0.0, 1e308, 1.0]),
    "numbers as keys": (dict[int, date], {2: date.min, 1: date.max}),
    "the order of keys": (dict[str, bytes], {"b": b"\xff", "a": b""}),
    "others": (tuple[uuid.UUID, timedelta], (uuid.UUID(int=7), timedelta(-1, 0, 1))),
    "an abstract type": (Iterable[str], ["a"]),
    "a field that is never set": (Job, Job("a")),
}


@pytest.mark.parametrize("case", EXACT)
def test_a_declared_value_returns_exactly(case):
    declared, value = EXACT[case]
    text, first = Codec(declared).encode(value, "it")
    assert repr(first) == repr(Codec(declared).decode(text, whole=True)) == repr(value)
    assert same_value(first, value)


@pytest.mark.slow
def test_any_time_in_a_zone_returns_exactly():
    codec = Codec(list[Meeting])
    zones = st.none() | st.sampled_from([BERLIN, ZoneInfo("Australia/Lord_Howe"), UTC])

    @settings(derandomize=True, deadline=None, database=None, max_examples=100)
    @given(st.lists(st.builds(Meeting, st.datetimes(timezones=zones), st.text()), max_size=3))
    def round_trip(value):
        assert repr(codec.decode(codec.encode(value, "it")[0])) == repr(value)

    round_trip()


def test_a_zone_is_stored_as_rfc_9557_has_it():
    codec = Codec(datetime)
    assert codec.encode(MORNING, "it")[0] == '"2027-03-27T08:00:00+01:00[Europe/Berlin]"'
    assert codec.decode('"2027-10-31T02:30+01:00[Europe/Berlin]"').fold == 1
    for zone in "Mars/Olympus", "Europe", "a/../../etc/passwd":
        with pytest.raises(ValueError):
            codec.decode(f'"2027-03-27T08:00:00+01:00[{zone}]"')


@pytest.mark.parametrize(
    ("declared", "text", "again"),
    [
        (Meeting, '{"at":"2027-03-27T08:00:00+01:00","note":""}', Meeting(MORNING)),
        (datetime, '"2027-10-31T02:30:00+01:00"', TWICE.replace(fold=1)),
        (Payment, '{"cents":5}', Refund(5)),
        (set[str], '["b","a"]', {"a", "b"}),
    ],
)
def test_text_of_the_first_release_still_matches_the_value_that_it_came_from(declared, text, again):
    codec = Codec(declared)
    assert same_value(codec.decode(text, whole=True), codec.encode(again, "it")[1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (True, 1),
        ({1}, {True}),
        (MORNING, MORNING.astimezone(PARIS)),
        (TWICE, TWICE.replace(fold=1)),
        (Approved("a"), Denied("a")),
        (Payment(1), Transfer(1, "b")),
    ],
)
def test_values_that_differ_are_not_the_same(first, second):
    assert not same_value(first, second)


class Seasonal(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (4 <= moment.month <= 10))

    def dst(self, moment):
        return None


@dataclass
class Ticket:
    id: uuid.UUID = field(default_factory=uuid.uuid4)


CHANGED = {
    "tuple comes back as list": (Any, {"a": (1, 2)}, {"a": [1, 2]}),
    "Level comes back as int": (Any, [Level.HIGH], [2]),
    "Mood comes back as str": (dict[str, int], {Mood.CALM: 1}, {"calm": 1}),
    "Counter comes back as dict": (Any, collections.Counter("a"), {"a": 1}),
    "Text comes back as str": (str, type("Text", (str,), {})("a"), "a"),
    "Point comes back as list": (Any, Point(1), [1, None]),
    "bytearray comes back as bytes": (bytes, bytearray(b"a"), b"a"),
    "Denied comes back as Approved": (Approved, Denied("a"), Approved("a")),
    "Seasonal zone comes back with a fixed offset": (
        datetime,
        MORNING.replace(tzinfo=Seasonal()),
        MORNING.astimezone(timezone(timedelta(hours=1))),
    ),
}


@pytest.mark.parametrize("warning", CHANGED)
def test_a_change_of_form_is_announced(warning):
    declared, value, expected = CHANGED[warning]
    with pytest.warns(ValueChanged, match=warning):
        assert repr(Codec(declared).encode(value, "it")[1]) == repr(expected)
    with pytest.raises(InvalidInput, match=warning):  # This module makes warnings errors.
        Codec(declared).encode(value, "it")


def test_a_default_that_each_replay_would_draw_anew_is_refused_or_kept():
    with pytest.raises(InvalidInput, match="differs each time"):
        Codec(Ticket).encode({}, "it")
    text, first = Codec(Ticket, role="step").encode({}, "it")
    assert Codec(Ticket).decode(text) == first


def test_a_zone_beside_text_that_looks_like_one_is_refused_or_kept():
    value = MORNING, "2027-03-27T08:00:00+01:00[Europe/Paris]"
    with pytest.raises(InvalidInput, match="would lose its zone, Europe/Berlin"):
        Codec(tuple[datetime, Any]).encode(value, "it")
    assert repr(Codec(tuple[datetime, Any], role="result").encode(value, "it")[1]) == repr(value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("declared", "given"), [(set[float], {1, 10, 2}), (set[tuple[int]], [(1,), (1,)])]
)
def test_members_of_a_set_are_matched_by_equality(declared, given):
    assert Codec(declared).encode(given, "it")[1] == set(given)


def test_plain_json_becomes_the_declared_type_without_a_word():
    given = [{"ringsAt": "2027-03-27T08:00:00+01:00[Europe/Berlin]", "snoozeCount": 0}]
    assert repr(Codec(tuple[Alarm]).encode(given, "it")[1]) == repr((Alarm(MORNING),))


@dataclass
class Lenient:
    extra: Any = field(compare=False)


@dataclass
class Shifting:
    day: date

    def __post_init__(self):
        self.day += timedelta(1)


@dataclass
class Unfinished:
    total: int = field(init=False)


@pytest.mark.parametrize(
    ("declared", "value", "reason"),
    [
        (Lenient, Lenient(b"x"), r"bytes is not JSON.*at \$.extra"),
        (Shifting, Shifting(date(2027, 1, 1)), "would come back as"),
        (Unfinished, Unfinished(), "total"),
        (Approved, {"by": "a", "why": "b"}, "no field 'why'"),
        (State, {"answers": [], "typo": 1}, "'typo'"),
        (float, 2**70 + 1, "would come back as"),
        (float | None, float("nan"), "no nan"),
        (str, Decimal(1), "Decimal is not JSON"),
        (Any, Colour.RED, "Colour is not JSON"),
        (Any, MORNING, "datetime is not JSON"),
        (Any, 10**5000, "digits"),
        (tuple[list], (functools.reduce(lambda n, _: [n], range(100), []),), "deeper than 100"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_value_that_would_lose_data_is_refused(declared, value, reason):
    with pytest.raises(InvalidInput, match=reason):
        Codec(declared).encode(value, "it")


@pytest.mark.parametrize(
    "declared",
    [
        Connection,
        Path | None,
        list[Connection],
        Page[Connection],
        Approved | Connection | Payment,
        dataclasses.make_dataclass("Holder", [("connection", Connection)]),
        dataclasses.make_dataclass("Unknown", [("x", "Missing")]),
        Callable[[], int],
        typing.Iterator[int],
        dict[tuple[int, int], str],
        str | datetime,
        5,
    ],
    ids=str,
)
def test_a_type_that_cannot_be_stored_is_refused_before_any_value(declared):
    with pytest.raises(InvalidInput, match="cannot be stored as JSON"):
        Codec(declared)


class Row(msgspec.Struct, array_like=True):
    x: int


@pytest.mark.parametrize(
    ("declared", "text", "path"),
    [
        (Payment, '{"cents":1,"currency":"JPY"}', "$.currency"),
        (Payment, '{"cents":1,"currency":null}', "$.currency"),
        (Ticket, '{"currency":"JPY"}', "$.currency"),
        (dict[str, list[Payment]], '{"a":[{"cents":1},{"cents":1,"c":1}]}', "$.a[1].c"),
        (Approved | Payment, '{"cents":1,"currency":"JPY"}', "$.currency"),
        (State, '{"answers":[{"by":"a","why":"b"}]}', "$.answers[0].why"),
        (Alarm, '{"ringsAt":"2027-03-27T08:00+01:00[Europe/Berlin]","loud":1}', "$.loud"),
        (Row, "[1,2]", "$[1]"),
    ],
)
def test_reading_whole_names_a_field_that_would_be_dropped(declared, text, path):
    codec = Codec(declared)
    assert codec.decode(text)
    with pytest.raises(ValueError) as raised:
        codec.decode(text, whole=True)
    assert str(raised.value).endswith(f"would drop {path}")


@pytest.mark.parametrize(
    ("declared", "text", "reason"),
    [
        (Payment, '{"$journal_class":"Path","cents":1}', "none named 'Path'"),
        (Approved | Denied, '{"by":"a"}', "equally well"),
        (Payment | Refund, '{"cents":1}', "equally well"),
        (Any, "[" * 100_000, "deeper|truncated"),
        (Payment, "", "truncated"),
    ],
    ids=["another class", "a guess", "a guess among subclasses", "deep", "empty"],
)
def test_text_that_does_not_fit_is_a_value_error(declared, text, reason):
    with pytest.raises(ValueError, match=reason):
        Codec(declared).decode(text)


SETS = """
import dataclasses, enum, sys
from journal.model.codec import Codec
Colour = enum.Enum("Colour", {name: name for name in "abcdef"})
Tags = dataclasses.make_dataclass("Tags", [("names", frozenset[str])], frozen=True)
value = {Tags(frozenset("abc")), Tags(frozenset("xyz"))}, set(Colour), {1, "b", "a", None}
print(Codec(tuple[set[Tags], set[Colour], set[int | str | None]]).encode(value, "it")[0])
assert "pydantic" not in sys.modules
"""


@pytest.mark.slow
def test_sets_are_stored_alike_by_every_process_and_pydantic_is_not_imported():
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", SETS], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert texts == {
        b'[[{"names":["a","b","c"]},{"names":["x","y","z"]}],'
        b'["a","b","c","d","e","f"],["a","b",1,null]]\n'
    }
