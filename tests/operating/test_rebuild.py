"""Format 0010 rebuilds SQLite's table of intents, and converts the rows that were open."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from operating import scenes
from support import sql

from journal import Journal, SchemaError, admin

CHECKOUT = Path(__file__).parents[2]
FILE = "journal.db"

APPLICATION = """
    CREATE TABLE orders (intent_id integer REFERENCES journal_intents (id) ON DELETE CASCADE);
    INSERT INTO orders VALUES (1), (2);
    CREATE TABLE audit (note text);
    CREATE VIEW order_states AS
        SELECT state FROM orders JOIN journal_intents ON id = intent_id ORDER BY id;
    CREATE VIEW alarms AS SELECT id FROM journal_stuck;
    CREATE INDEX by_age ON journal_intents (created_at) WHERE kind <> ':kind';
    CREATE TRIGGER on_insert AFTER INSERT ON Journal_Intents
        BEGIN INSERT INTO audit VALUES ('new:\t100% ' || new.kind); END;
    CREATE TRIGGER on_update AFTER UPDATE OF next_attempt_at ON journal_intents
        BEGIN INSERT INTO audit VALUES ('changed'); END;
    CREATE TRIGGER on_order AFTER INSERT ON orders
        BEGIN INSERT INTO audit SELECT state FROM journal_intents WHERE id = new.intent_id; END;
    CREATE TRIGGER on_view INSTEAD OF DELETE ON journal_stuck BEGIN SELECT 1; END;
"""


def by_command(cli):
    assert cli("db", "upgrade", FILE).code == 0


def run_enforcing_foreign_keys(script):
    with contextlib.closing(sqlite3.connect(FILE)) as connection:
        connection.executescript(f"PRAGMA foreign_keys = ON; {script}")


def by_printed_sql(cli):
    run_enforcing_foreign_keys(cli("db", "upgrade", FILE, "--sql").out)


def by_alembics_sql(cli):
    command = [sys.executable, "-m", "alembic", "-c", CHECKOUT / "alembic.ini"]
    command += ["upgrade", "0009:head", "--sql"]
    environment = os.environ | {"JOURNAL_DB": FILE}
    run_enforcing_foreign_keys(subprocess.check_output(command, env=environment, text=True))


def applications_own():
    found = sql(FILE, "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%journal%'")
    return {name: text.strip() for name, text in found}


@pytest.mark.parametrize(
    "upgrade", [by_command, by_printed_sql, pytest.param(by_alembics_sql, marks=pytest.mark.slow)]
)
def test_what_an_application_has_attached_to_the_table_survives(cli, upgrade):
    scenes.load_stored(FILE, "0009")
    run_enforcing_foreign_keys(APPLICATION)
    before = applications_own()
    upgrade(cli)
    assert applications_own() == before
    assert sql(FILE, "SELECT * FROM order_states") == [("done",), ("rejected",)]
    assert (5,) in sql(FILE, "SELECT * FROM alarms")
    assert sql(FILE, "PRAGMA foreign_key_check") == sql(FILE, "SELECT * FROM audit") == []
    with Journal(FILE) as journal:
        journal.submit("later", None)
    sql(FILE, "INSERT INTO orders VALUES (1)")
    assert sql(FILE, "SELECT * FROM audit") == [("new:\t100% later",), ("done",)]
    assert cli("db", "check", FILE).code == 0


def test_an_added_column_stops_the_upgrade(cli):
    scenes.load_stored(FILE, "0009")
    sql(FILE, "ALTER TABLE journal_intents ADD COLUMN tenant text")
    before = scenes.contents(FILE)
    for how in [], ["--sql"]:
        ran = cli("db", "upgrade", FILE, *how)
        assert (ran.code, ran.out, "(tenant)" in ran.err) == (2, "", True)
    assert (scenes.contents(FILE), list(Path().glob("*.bak"))) == (before, [])


def test_a_sqlite_that_enforces_foreign_keys_by_default_deletes_no_ones_rows(monkeypatch):
    def enforcing(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    scenes.load_stored(FILE, "0009")
    run_enforcing_foreign_keys(APPLICATION)
    before = scenes.contents(FILE)
    monkeypatch.setattr(sqlite3, "connect", enforcing)
    with pytest.raises(SchemaError, match="foreign key of orders"):
        admin.upgrade(Journal(FILE))
    assert scenes.contents(FILE) == before


def test_an_applications_view_of_the_journals_views_survives(target):
    scenes.load_stored(target, "0009")
    sql(target, "CREATE VIEW alarms AS SELECT id FROM journal_stuck WHERE trouble = 'uncertain'")
    admin.upgrade(Journal(target))
    assert sql(target, "SELECT * FROM alarms") == [(5,)]


@pytest.mark.parametrize("left", [3, 0])
def test_the_ids_of_pruned_rows_do_not_come_back(target, left):
    scenes.load_stored(target, "0009")
    [(last,)] = sql(target, "SELECT max(id) FROM journal_intents")
    sql(target, f"DELETE FROM journal_intents WHERE id > {left}")
    with Journal(target) as journal:
        assert journal.submit("later", None).id > last


def add_rows(target, table, rows):
    """Each of the rows is a dict."""
    engine = scenes.application(target)
    with engine.begin() as connection:
        for row in rows:
            values = ", ".join(f"'{value}'" for value in row.values())
            connection.execute(sa.text(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})"))
    engine.dispose()


def pending(intent_id, year=2020, **columns):
    times = {
        "created_at": "2020-01-01 00:00:00.000",
        "next_attempt_at": f"{year}-01-01 00:00:00.000",
    }
    usual = {"domain": "old", "kind": "job", "state": "pending", "payload": "null"}
    return {"id": intent_id} | usual | times | columns


def test_only_a_wait_with_no_end_loses_its_due_time(target):
    endless = {
        "intent 7 (job)": {"waiting_on": "intent 7 (job)"},
        "a message to inbox": {"waiting_for": "inbox"},
        "its caller to ask again": {"abandoned": 1},
    }
    timed = [
        (2120, {}),  # A delay.
        (2120, {"waiting_on": "the end of sleep night"}),
        (2120, {"waiting_on": "the end of a deferral: closed"}),
        (2090, {"waiting_on": "a message to inbox", "waiting_for": "inbox"}),  # A timeout.
        (2030, {"abandoned": 1, "deadline_at": "2030-01-01 00:00:00.000"}),
    ]
    rows = [pending(100 + n, 2120, **each) for n, each in enumerate(endless.values())]
    rows += [pending(200 + n, year, **each) for n, (year, each) in enumerate(timed)]
    scenes.load_stored(target, "0009")
    add_rows(target, "journal_intents", rows)
    kept = "SELECT id, next_attempt_at, waiting_on FROM journal_intents WHERE id >= 200 ORDER BY id"
    before = sql(target, kept)
    admin.upgrade(Journal(target))
    assert sql(target, kept) == before
    converted = "SELECT waiting_on FROM journal_intents WHERE id >= 100 AND next_attempt_at IS NULL"
    assert sorted(words for (words,) in sql(target, converted)) == sorted(endless)


def test_what_old_rows_have_seen_is_noted_and_the_starts_of_limits_are_counted(target):
    def record(name, sort, result="null"):
        at = "2020-01-01 00:00:00.000"
        return {"intent_id": 100, "name": name, "sort": sort, "result": result, "finished_at": at}

    scenes.load_stored(target, "0009")
    add_rows(target, "journal_intents", [pending(100), pending(101, parent_id=100)])
    topics = "intent:7", "intent:101", "intent:9999", "message:intent:6", "map:100:abc"
    waits = [{"intent_id": 100, "topic": each, "domain": "old"} for each in topics]
    add_rows(target, "journal_waits", waits)
    records = [record("step 5 > result 1#12", "result"), record("result 7#1", "result")]
    records += [record("job#1", "child", "2"), record("result 3#1", "step", "3")]
    add_rows(target, "journal_steps", records)
    admin.upgrade(Journal(target))
    assert sorted(sql(target, "SELECT * FROM journal_seen")) == [(100, 1), (100, 2), (100, 7)]
    assert sql(target, "SELECT name, starts_kept FROM journal_limits") == [("llm", 2)]
