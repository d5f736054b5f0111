"""Cron lines, zones and intervals: what is refused, and when the rest tick."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import ready_made
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sql

from journal import InvalidInput, Journal
from journal.schedules.timing import timing_of


@pytest.fixture
def target(tmp_path):
    return str(ready_made.copy_to(tmp_path / "journal.db"))


REFUSED = [
    ({}, "either cron="),
    ({"cron": "@daily", "every": 5}, "either cron="),
    ({"cron": ""}, "non-empty string"),
    ({"cron": 5}, "non-empty string"),
    ({"cron": "* " * 100_000}, "longer than"),
    ({"cron": "30 2 * *"}, "has 4 fields, and takes five"),
    ({"cron": "0 30 2 * * *"}, "for seconds, pass every="),
    ({"cron": "60 * * * *"}, "bad minute"),
    ({"cron": "*/0 * * * *"}, "bad minute"),
    ({"cron": "² * * * *"}, "is wrong"),
    ({"cron": "0 24 * * *"}, "bad hour"),
    ({"cron": "0 0 32 * *"}, "bad day-of-month"),
    ({"cron": "0 0 * * funday"}, "bad day-of-week"),
    ({"cron": "@reboot"}, "unknown; there are @hourly"),
    ({"cron": "0 0 30 2 *"}, "never fires"),
    ({"cron": "0 0 31 apr,jun *"}, "never fires"),
    ({"cron": "0 0 30,31 2 *"}, "never fires"),
    ({"cron": "0 0 */31 * mon#2"}, "never fires"),
    ({"cron": "* 2 8-14 3 */7", "zone": "America/New_York"}, "never fires in America/New_York"),
    ({"cron": "@daily", "zone": "America/NewYork"}, "such as 'America/New_York'"),
    ({"cron": "@daily", "zone": "America"}, "time zone 'America' is unknown"),
    ({"cron": "@daily", "zone": "../zone"}, "is unknown"),
    ({"cron": "@daily", "zone": None}, "zone must be"),
    ({"every": 0}, "at least 0.01 s"),
    ({"every": -1}, "number of seconds"),
    ({"every": float("nan")}, "number of seconds"),
    ({"every": "5m"}, "number of seconds"),
    ({"every": 86_400, "zone": "Europe/Berlin"}, "for a time of day, pass cron="),
    ({"every": 1, "overlap": "replace"}, "'skip', 'queue' or 'allow'"),
    ({"every": 1, "catch_up": True}, "catch_up must be"),
    ({"every": 1, "payload": "seven"}, "the payload"),
]


def test_a_wrong_declaration_is_refused_with_its_cause_and_changes_nothing(journal, target):
    @journal.operation("op")
    def op(intent, payload: int | None): ...

    journal.schedule("s", op, every=3600)
    before = sql(target, "SELECT * FROM journal_schedules, journal_intents")
    for options, cause in REFUSED:
        with pytest.raises(InvalidInput, match=cause):
            journal.schedule("s", op, **options)
    attended = journal.operation("attended", attended=True)(op.__wrapped__)
    foreign = Journal(target).operation("op")(op.__wrapped__)
    for name, operation, cause in [
        ("", op, "name must be"),
        ("s" * 181, op, "longer than 180"),
        ("s", "op", "an operation of this journal"),
        ("s", foreign, "an operation of this journal"),
        ("s", attended, "is attended"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            journal.schedule(name, operation, every=1)
    assert sql(target, "SELECT * FROM journal_schedules, journal_intents") == before


def test_a_schedule_is_put_in_plain_words(journal, target):
    op = journal.operation("schedules.mine")(lambda intent, _: None)
    for options, words in [
        ({"cron": " @Daily\r\n"}, "At 00:00 every day, UTC"),
        (
            {"cron": "30 9 * * mon-fri", "zone": ZoneInfo("Asia/Tokyo")},
            "At 09:30 on Monday through Friday, Asia/Tokyo",
        ),
        ({"every": timedelta(hours=1)}, "Every hour"),
        ({"every": 5400}, "Every 90 minutes"),
        ({"every": 0.25}, "Every 0.25 seconds"),
    ]:
        journal.schedule("s", op, **options)
        assert sql(target, "SELECT runs FROM journal_scheduled") == [(words,)]


CHANGES = [
    ("America/New_York", datetime(2027, 3, 14, 7, tzinfo=UTC)),
    ("America/New_York", datetime(2027, 11, 7, 6, tzinfo=UTC)),
    ("America/Santiago", datetime(2027, 9, 5, 4, tzinfo=UTC)),  # Midnight does not exist.
    ("America/Santiago", datetime(2027, 4, 4, 3, tzinfo=UTC)),
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["0", "30", "45", "0,30", "*/20"]),
    st.sampled_from(["*", "0", "1", "2", "23", "1-3", "*/2"]),
    st.sampled_from(CHANGES),
    st.integers(-7200, 7200),
)
def test_around_a_clock_change_the_next_tick_does_not_depend_on_when_one_asks(
    minute, hour, change, offset
):
    zone, at = change
    timing, asked = timing_of(f"{minute} {hour} * * *", None, zone), at.timestamp() + offset
    ticks = [timing.after(asked - 3 * 86_400)]
    while ticks[-1] <= asked:
        ticks.append(timing.after(ticks[-1]))
    assert timing.after(asked) == ticks[-1]
    assert timing.latest(ticks[0], asked) == ticks[-2]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(10, 10**9), st.integers(10**12, 4 * 10**12))
def test_an_interval_loses_no_tick_to_rounding(length_ms, now_ms):
    timing = timing_of(None, length_ms / 1000, "UTC")
    first = timing.after(now_ms / 1000)
    assert 0 < round(first * 1000) - now_ms <= length_ms
    assert round((timing.after(first) - first) * 1000) == length_ms
    assert timing.after(first - 0.001) == first


@pytest.mark.parametrize(
    ("line", "part", "expected"),
    [
        ("0 8 * * SAT-SUN", "%a", "Sat Sun"),
        ("0 8 * * Mon-Sun", "%a", "Mon Tue Wed Thu Fri Sat Sun"),
        ("0 8 * * fri-mon,wed", "%a", "Fri Sat Sun Mon Wed"),
        ("0 8 * * 6-0", "%a", "Sat Sun"),
        ("0 8 * * 7-1", "%a", "Sun Mon"),
        ("0 8 * * mon-sun/2", "%a", "Mon Wed Fri Sun"),
        ("0 8 * * sun-sun", "%a", "Sun"),
        ("0 22-02 * * *", "%H", "22 23 00 01 02"),
        ("0 0 1 Nov-Feb *", "%m", "11 12 01 02"),
        ("0 0 */2 * fri", "%a", "Fri"),
        ("0 0 13 * fri", "%a", "Mon Tue Wed Thu Fri Sat Sun"),
    ],
)
def test_ranges_wrap_around_and_day_fields_combine_as_in_cron(line, part, expected):
    timing, moment, found = timing_of(line, None, "UTC"), 1_900_000_000, set()
    for _ in range(100):
        moment = timing.after(moment)
        found.add(datetime.fromtimestamp(moment, UTC).strftime(part))
    assert found == set(expected.split())
