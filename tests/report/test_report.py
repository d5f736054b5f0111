"""What the page says about intents, and the command that writes it."""

import contextlib
import sqlite3
import stat

import pytest
from report.incident import stage
from report.page import Page, cells, drawn, extent, text
from support import run_python, sql

from journal import Failed, InvalidInput, Journal, RetryPolicy, Uncertain, admin
from journal.cli import main

HOSTILE = "</td></style>\"'><script>alert(1)</script><img src=x onerror=alert(1)>&amp;"


def leave_uncertain(journal, *keys, kind="charge", error="declined?"):
    @journal.operation(kind, at_most_once=True)
    def charge(intent, _):
        raise OSError(error)

    for key in keys:
        with pytest.raises(Uncertain):
            charge.run("card 4242", key=key)


def command(*arguments):
    with pytest.raises(SystemExit) as end:
        main(["report", *map(str, arguments)])
    return end.value.code


@pytest.mark.slow
@pytest.mark.usefixtures("with_tables")
def test_real_crashes_show_as_attempts_takeovers_and_lost_processes(target, tmp_path):
    stage(target, tmp_path)
    page = Page(Journal(target))

    assert page.body.find("main/section").get("id") == "stuck"
    charge, refund, task = page.rows("stuck")
    assert charge[0].endswith("charge order-42") and "journal resolve" in charge[3]
    assert refund[0].endswith("refund order-40") and "which is uncertain" in refund[2]
    assert (task[0], task[1], task[3]) == ("task invoice-42", "interrupted", "resume or abandon it")
    assert {name: drawn(lane, "bar") for name, lane in page.lanes.items()} == {
        "reserve order-41": ["error", "error", "done"],
        "ship order-41": ["crash", "done"],
        "charge order-42": ["crash"],
        "refund order-40": [],
        "refund order-39": ["rejected", "undo"],
    }
    ship = page.lanes["ship order-41"]
    assert drawn(ship, "mark") == ["step", "takeover", "step"]
    events = [row[1] for row in cells(ship)]
    assert events == ["recorded", "step finished", "taken over", "step finished", "done"]
    processes = page.body.findall(".//div[@class='process row']")
    assert [drawn(each, "bar") for each in processes] == [["lost"], ["lost"], ["ended"]]
    for link in page.body.iter("a"):
        assert page.body.find(f".//*[@id='{link.get('href')[1:]}']") is not None


@pytest.mark.slow
def test_a_crash_that_no_one_has_recovered_is_stuck_and_reading_changes_nothing(tmp_path):
    source = """
        import os, sys
        from journal import Journal
        Journal(sys.argv[1]).operation("ship")(lambda intent, _: os._exit(1)).run(None)
    """
    run_python(source, path := tmp_path / "journal.db")
    files = [path, tmp_path / "journal.db-wal"]
    before = [each.read_bytes() for each in files]
    page = Page(Journal(path))
    [[name, state, why, remedy]] = page.rows("stuck")
    assert (name, state, remedy) == ("#1 ship", "running", "journal recover")
    assert "owner 1 is gone" in why
    assert drawn(page.lanes["ship"], "bar") == ["crash"]
    assert [each.read_bytes() for each in files] == before


def test_a_healthy_journal_says_so_and_shows_its_latest_intents(journal):
    assert "No recent intents" in text(Page(journal).section("timeline"))
    journal.operation("mail")(lambda intent, _: None).run(None, key="sent")
    pages = []
    journal.operation("look")(lambda intent, _: pages.append(Page(journal))).run(None)
    assert text(pages[0].section("stuck")) == "Nothing is stuck"
    bars = {name: drawn(lane, "bar") for name, lane in pages[0].lanes.items()}
    assert bars == {"mail sent": ["done"], "look": ["running"]}


def test_an_operators_word_is_a_mark_and_not_an_attempt(journal):
    leave_uncertain(journal, "k")
    admin.resolve(journal, journal.get("charge", "k").id, "done", reason="the bank confirmed")
    lane = Page(journal).lanes["charge k"]
    assert (drawn(lane, "bar"), drawn(lane, "mark")) == (["error"], ["operator"])
    assert cells(lane)[-1][-1] == "the bank confirmed"


@pytest.mark.usefixtures("with_tables")
def test_stored_text_is_shown_as_text_and_payloads_are_not_shown(target):
    with Journal(target, HOSTILE, machine=HOSTILE) as journal:
        leave_uncertain(journal, HOSTILE, kind=HOSTILE, error=f"{HOSTILE}\x1b[2J\u202e")
        page = Page(journal)
    [[name, _, why, _]] = page.rows("stuck")
    assert name == f"#1 {HOSTILE} {HOSTILE}"
    assert f"{HOSTILE}\\x1b[2J\\u202e" in why
    assert not {"script", "img", "style"} & {element.tag for element in page.body.iter()}
    assert "card 4242" not in page.source


@pytest.mark.usefixtures("with_tables")
def test_a_field_is_hidden_even_in_what_was_stored_before_it_was_redacted(target):
    def charge(intent, order):
        account = intent.step("look up", lambda: {"card": "5555-5555"})
        intent.step(f"check {order['card']}", lambda: None)
        raise OSError(f"{order['card']} and {account['card']} were refused")

    for redact in [], ["card"]:
        with Journal(target) as journal, pytest.raises(Uncertain):
            operation = journal.operation("charge", at_most_once=True, redact=redact)(charge)
            operation.run({"card": "4242-4242"})
    timeline = text(Page(Journal(target)).section("timeline"))
    assert "[redacted] and [redacted] were refused" in timeline
    assert "4242" not in timeline and "5555" not in timeline


def test_steps_give_a_shape_to_an_intent_that_waits(journal):
    @journal.operation("order")
    def order(intent, _):
        with contextlib.suppress(ZeroDivisionError):
            intent.step("divide", lambda: 1 / 0)
        intent.step("pack", lambda: None)
        intent.receive("courier", timeout=600)

    order.submit(None)
    journal.recover()
    lane = Page(journal).lanes["order"]
    assert (drawn(lane, "bar"), drawn(lane, "span")) == ([], ["step", "step"])
    assert [row[1] for row in cells(lane)] == ["recorded", "step failed", "step finished"]


def test_steps_of_one_instant_are_shown_in_the_order_in_which_they_ran(journal, target):
    names = ["fetch", "write", "check", "send"]
    journal.operation("order")(lambda intent, _: [intent.step(each, str) for each in names]).run(0)
    sql(
        target,
        "UPDATE journal_steps SET finished_at = (SELECT max(finished_at) FROM journal_steps)",
    )
    rows = cells(Page(journal).lanes["order"])
    assert [row[-1] for row in rows if row[1] == "step finished"] == names
    in_sql = "SELECT detail FROM journal_timeline WHERE event = 'step finished' ORDER BY at, seq"
    assert [name for (name,) in sql(target, in_sql)] == names


def test_the_page_needs_nothing_else_and_names_no_directory(tmp_path):
    with Journal(tmp_path / "journal.db") as journal:
        leave_uncertain(journal, "k")
        source = admin.report(journal)
    for outside in "://", "src=", "url(", "@import", "<link", "<script", str(tmp_path):
        assert outside not in source


def test_another_domain_is_not_shown(target, journal):
    leave_uncertain(journal, "k")
    page = Page(Journal(target, "other"))
    assert (page.rows("stuck"), page.lanes) == ([], {})


@pytest.mark.usefixtures("with_tables")
def test_an_old_stuck_intent_does_not_squeeze_out_the_rest(target):
    with Journal(target) as journal:
        leave_uncertain(journal, "old", "new")
    for key, day in ("old", "2020-01-01"), ("new", "2021-01-01"):
        start, end = f"'{day} 00:00:00.000'", f"'{day} 00:00:10.000'"
        chosen = f"(SELECT id FROM journal_intents WHERE key = '{key}')"
        sql(target, f"UPDATE journal_intents SET created_at = {start} WHERE id = {chosen}")
        times = f"started_at = {start}, at = {end}"
        sql(target, f"UPDATE journal_history SET {times} WHERE intent_id = {chosen}")
    page = Page(journal)
    old, new = (extent(lane.find(".//i[@class='bar error']")) for lane in page.lanes.values())
    assert old[1] < new[0] and new[1] <= 100
    assert old[1] - old[0] == pytest.approx(new[1] - new[0], abs=0.05)
    assert old[1] - old[0] > 10
    assert "365 days" in text(page.section("timeline"))


def test_times_that_were_edited_into_nonsense_cost_only_their_bars(tmp_path):
    with Journal(path := tmp_path / "journal.db") as journal:
        leave_uncertain(journal, "k")
    sql(path, "UPDATE journal_intents SET created_at = 'soon', started_at = ''")
    sql(path, "UPDATE journal_history SET at = 'later'")
    lane = Page(journal).lanes["charge k"]
    assert drawn(lane, "bar") == []
    assert [row[:2] for row in cells(lane)][-1] == ["unknown", "uncertain"]


def test_what_is_left_out_is_said(journal):
    leave_uncertain(journal, *map(str, range(25)), error="long " * 2000)
    flaky = journal.operation("flaky", retry=RetryPolicy(attempts=40, delay=0))(lambda i, _: 1 / 0)
    with pytest.raises(Failed):
        flaky.run(None)
    page = Page(journal, limit=21)
    assert "Stuck: 25 intents" in text(page.section("stuck"))
    assert "And 5 more" in text(page.section("stuck"))
    assert "Only 21 are shown" in text(page.section("timeline"))
    assert len(page.lanes) == 21
    assert "Only the last 30 events" in text(page.lanes["flaky"])
    assert len(page.source) < 200_000


@pytest.mark.slow
def test_the_work_does_not_grow_with_the_settled_rows(tmp_path, monkeypatch):
    path, plain_connect, work = tmp_path / "journal.db", sqlite3.connect, []
    with Journal(path) as journal:
        leave_uncertain(journal, "k")

    def counting_connect(*args, **options):
        connection = plain_connect(*args, **options)
        connection.set_progress_handler(lambda: work.append(1), 1000)
        return connection

    def work_after_adding(rows):
        with contextlib.closing(plain_connect(path)) as connection:
            connection.executescript(f"""
                WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
                INSERT INTO journal_intents (domain, kind, state, created_at, settled_at, payload)
                SELECT 'default', 'mail', 'done', datetime(), datetime(), '1' FROM n;
                INSERT INTO journal_history (intent_id, at, event, attempt, detail)
                SELECT id, created_at, 'attempt failed', 1, 'busy' FROM journal_intents
                ORDER BY id DESC LIMIT {rows};
            """)
        work.clear()
        assert admin.report(journal).count("<details>") == 100
        return len(work)

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    small = work_after_adding(60_000)
    assert 0 < work_after_adding(180_000) < 1.1 * small


@pytest.mark.parametrize("limit", [0, 2001, 1.5, True])
def test_a_bad_limit_is_refused(tmp_path, limit):
    with pytest.raises(InvalidInput, match="limit must be"):
        admin.report(Journal(tmp_path / "journal.db"), limit=limit)


def test_the_command_writes_a_private_file_and_prints_its_name(
    target, journal, tmp_path, monkeypatch, capsys
):
    leave_uncertain(journal, "заказ")
    monkeypatch.chdir(tmp_path)
    assert command(target) == 0
    written = tmp_path / capsys.readouterr().out.strip()
    assert "заказ" in written.read_text("utf-8")
    assert stat.S_IMODE(written.stat().st_mode) == 0o600
    assert command(target, "-o", "-") == 0
    assert capsys.readouterr().out.startswith("<!doctype html>")


def test_the_command_overwrites_nothing_and_creates_no_journal(tmp_path, capsys):
    path = tmp_path / "journal.db"
    assert command(path, "-o", tmp_path / "report.html") == 2
    assert list(tmp_path.iterdir()) == []
    with Journal(path):
        pass
    before = path.read_bytes()
    assert command(path, "-o", path) == 2
    assert path.read_bytes() == before
    missing, exists = capsys.readouterr().err.splitlines()
    assert "no such file" in missing and "name a new file" in exists
