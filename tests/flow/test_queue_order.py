"""Who goes first: priorities, groups, pauses and debouncing."""

import asyncio
from datetime import timedelta

import pytest
from flow.tools import Gate
from support import eventually, sql
from worker.tools import in_background, reaches, states, working

from journal import Cancelled, InvalidInput, Journal, Unsettled, admin
from journal.testing import FakeClock


@pytest.fixture(params=["worker", "recover"])
def drain(request, journal):
    if request.param == "recover":
        return journal.recover
    return lambda: journal.work(concurrency=1, until_idle=True)


def noting(journal, kind="note", **options):
    ran = []
    return journal.operation(kind, **options)(lambda intent, name: ran.append(name)), ran


def test_a_higher_priority_starts_first(journal, drain):
    note, ran = noting(journal)
    urgent = journal.operation("urgent", priority=5)(lambda intent, name: ran.append(name))
    note.submit("low", priority=-1)
    note.submit("plain 1")
    urgent.submit("demoted", priority=0)
    note.submit("plain 2")
    urgent.submit("urgent")
    note.submit("first", priority=9)
    drain()
    assert ran[:2] == ["first", "urgent"] and ran[-1] == "low"
    assert ran.index("plain 1") < ran.index("plain 2")


def test_a_priority_never_reorders_a_queue(journal, drain):
    note, ran = noting(journal)
    for n in range(120):
        note.submit(n, subject="s", priority=n, group=f"g{n % 3}")
    drain()
    assert ran == list(range(120))


def test_children_inherit_priority_and_group(journal, target):
    leaf, _ = noting(journal, "leaf")
    bulk, _ = noting(journal, "bulk", priority=-5)

    @journal.operation("parent")
    def parent(intent, _):
        leaf.run("run")
        leaf.submit("submit")
        intent.map("m", leaf, ["map"])
        leaf.run("own", priority=1, group="other")
        bulk.run("declared")

    parent.run("parent", key="k", priority=7, group="acme")
    journal.fork(journal.get("parent", "k").id)
    assert sql(target, "SELECT payload, priority, group_name FROM journal_intents ORDER BY id") == [
        *((f'"{name}"', 7, "acme") for name in ("parent", "run", "submit", "map")),
        ('"own"', 1, "other"),
        ('"declared"', -5, "acme"),
        ('"parent"', 7, "acme"),
    ]


def test_groups_take_turns_whatever_their_kinds(journal, drain):
    note, ran = noting(journal)
    other = journal.operation("other")(lambda intent, name: ran.append(name))
    for op, group, count in (note, "a", 6), (note, "b", 2), (other, "c", 2):
        for _ in range(count):
            op.submit(group, group=group)
    drain()
    assert sorted(ran[:3]) == sorted(ran[3:6]) == ["a", "b", "c"]


def test_groups_take_turns_under_a_limit_while_other_work_goes_on(journal):
    journal.limit("llm", concurrency=1)
    ask, ran = noting(journal, "ask", limit="llm")
    filler, _ = noting(journal)
    for group in "aaaabbbb":
        ask.submit(group, group=group)
        filler.submit(None)
    journal.work(until_idle=True)
    assert "".join(ran) == "abababab"


@pytest.mark.slow
def test_a_backlog_of_one_group_does_not_starve_another(journal, target):
    gate = Gate()
    note = journal.operation("note")(lambda intent, group: gate(group))
    note.submit("big", group="big")
    columns = "domain, kind, state, next_attempt_at, created_at, payload, group_name"
    sql(
        target,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000) "
        f"INSERT INTO journal_intents ({columns}) SELECT {columns} FROM journal_intents, n",
    )
    with working(journal, concurrency=4):
        eventually(lambda: len(gate.inside) == 4)
        small = note.submit("small", group="small")
        gate.open()
        journal.result(small.id, timeout=60)
    claimed_before = (
        "SELECT count(*) FROM journal_intents WHERE started_at <"
        " (SELECT started_at FROM journal_intents WHERE group_name = 'small')"
    )
    assert sql(target, claimed_before)[0][0] <= 4 + 4


def test_a_pause_lets_running_work_end_and_starts_nothing(journal, target):
    gate = Gate()
    note = journal.operation("note")(lambda intent, name: gate(name))
    other, _ = noting(journal, "other")
    note.submit("running", key="running")
    with working(journal):
        eventually(lambda: gate.inside)
        journal.pause("note", why="the provider is down")
        held = note.submit("held", key="held")
        gate.open()
        reaches(journal, "note", "running", "done")
        journal.result(other.submit(None).id, timeout=30)
        assert admin.explain(journal, held.id).decision.reason == "paused: the provider is down"
        assert journal.get("note", "held").attempt == 0
        journal.resume(note)
        reaches(journal, "note", "held", "done")


def test_a_pause_is_stored_and_binds_every_way_to_run(journal, target):
    note, ran = noting(journal)
    assert note.run("before", key="before") is None
    with Journal(target) as operator:
        asyncio.run(operator.apause("note"))
    note.run("before", key="before")
    for key in None, "k":
        with pytest.raises(Unsettled, match="paused"):
            note.run("run", key=key, timeout=0.01)
    parent = journal.operation("parent")(lambda intent, _: note.run("child"))
    callers = [in_background(lambda: note.run_many(["many"])), in_background(lambda: parent.run(0))]
    eventually(lambda: states(target) == {"done": 1, "pending": 5})
    report = journal.recover()
    journal.work(until_idle=True)
    assert (ran, report.ok) == (["before"], True)
    assert [each.reason for each in report.waiting if each.kind == "note"] == ["paused"] * 4
    journal.resume("note")
    assert [each.result(30) for each in callers] == [[None], None]
    journal.recover()
    assert sorted(ran) == ["before", "child", "many", "run", "run"]


def test_a_deadline_and_a_cancellation_end_a_paused_row(journal):
    note, ran = noting(journal)
    journal.pause(note)
    note.submit(None, key="late", deadline=0.05)
    assert journal.cancel(note.submit(None).id).state == "cancelled"
    with working(journal):
        assert "deadline" in reaches(journal, "note", "late", "failed").error
    assert ran == []


def test_the_last_payload_of_a_debounced_name_wins(journal):
    note, ran = noting(journal)
    first, *_ = (note.submit(n, debounce="doc 1") for n in range(3))
    note.submit("apart", debounce="doc 2")
    journal.recover()
    assert ran == [2, "apart"]
    with pytest.raises(Cancelled, match=f"replaced by intent {first.id + 1}"):
        journal.result(first.id)
    note.submit("again", debounce="doc 1")
    journal.recover()
    assert ran[-1] == "again"


def test_max_delay_bounds_how_long_a_debounce_puts_work_off(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal:
        note, ran = noting(journal)
        for second in range(0, 64, 4):
            note.submit(second, debounce="doc", delay=5, max_delay=30)
            clock.advance(4)
            journal.recover()
        assert ran == [28, 60]


def test_a_debounce_leaves_alone_what_has_started_and_what_its_key_already_recorded(journal):
    @journal.operation("save")
    def save(intent, n):
        intent.sleep("nap", 3600)

    save.submit(1, key="started", debounce="doc")
    journal.recover()
    save.submit(2, key="old", debounce="doc")
    save.submit(3, key="new", debounce="doc")
    save.submit(2, key="old", debounce="doc")
    found = [journal.get("save", key).state for key in ("started", "old", "new")]
    assert found == ["pending", "cancelled", "pending"]


def test_debounced_submits_from_many_threads_leave_one_intent(journal, target):
    note, _ = noting(journal)
    for each in [in_background(lambda: note.submit(0, debounce="d", delay=60)) for _ in range(12)]:
        each.result(30)
    assert states(target) == {"pending": 1, "cancelled": 11}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priority": 1.5}, "priority must be a whole number"),
        ({"priority": 2**40}, "fits 32 bits"),
        ({"group": ""}, "group must be a non-empty string"),
        ({"debounce": 5}, "debounce must be a non-empty string"),
        ({"max_delay": 5}, "give both"),
        ({"debounce": "d", "max_delay": -1}, "max_delay must be a number of seconds"),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, cause):
    note, _ = noting(Journal(tmp_path / "j.db"))
    with pytest.raises(InvalidInput, match=cause):
        note.submit(None, **options)


def test_the_journals_own_kinds_cannot_be_paused(tmp_path):
    with pytest.raises(InvalidInput, match="cannot be paused"):
        Journal(tmp_path / "j.db").pause("files.write")


def test_workers_prune_what_settled_longer_ago_than_keep(tmp_path):
    path = tmp_path / "j.db"
    with FakeClock() as clock, Journal(path, keep=timedelta(days=7)) as journal:
        note, _ = noting(journal)
        note.run_many(range(1200))
        note.submit(None, key="open", delay=30 * 86_400)
        clock.advance(6 * 86_400)
        note.run(None, key="young")
        clock.advance(2 * 86_400)
        journal.recover()
        assert states(path) == {"done": 1201, "pending": 1}
        journal.work(until_idle=True)
        assert sql(path, "SELECT key FROM journal_intents ORDER BY id") == [("open",), ("young",)]


@pytest.mark.parametrize("keep", [30, timedelta(0), timedelta(days=-1), "7d"])
def test_a_keep_that_could_be_misread_is_refused(tmp_path, keep):
    with pytest.raises(InvalidInput, match="keep must be a positive timedelta"):
        Journal(tmp_path / "j.db", keep=keep)
