"""`journal db copy`: moving a journal between SQLite and PostgreSQL."""

import contextlib
import json
import os
import sqlite3
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa
from operating import scenes
from operating.stored import agency, helpdesk
from operating.stored.shop import open_shop
from support import EVERY_CUT, sql

from journal import InvalidInput, Journal, SchemaError, StorageError, admin
from journal.admin import relocation
from journal.model import crash_points
from journal.store.format import drift, transfer
from journal.store.schema.core import intents
from journal.store.sql import Time

FILE = "state/journal.db"


@pytest.fixture
def released():
    """The journal and the files that the release of format 0005 left at `FILE`."""
    stored = json.loads((scenes.STORED / "shop.json").read_text())
    for name, content in stored["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, "latin-1")
    with contextlib.closing(sqlite3.connect(FILE)) as connection:
        connection.executescript("\n".join(stored["database"]))


@pytest.fixture(params=["to postgres", "to sqlite"])
def route(request, postgres_url):
    """A source with an intent in every state, and an empty target."""
    ends = [str(Path("journal.db").absolute()), postgres_url]
    source, target = ends if request.param == "to postgres" else reversed(ends)
    scenes.load_stored(source, scenes.HEAD)
    return source, target


def copy(source, target, **options):
    return admin.copy(Journal(source), Journal(target), **options)


def is_usable(target):
    """Whether it holds the journal, and would run its rows."""
    try:
        admin.status(Journal(target))
        with Journal(target):
            return True
    except SchemaError:
        return False


def rows_of(target, *left_out):
    found, bookkeeping = scenes.contents(target), ("journal_standing", "sqlite_sequence")
    return {name: rows for name, rows in found.items() if name not in (*bookkeeping, *left_out)}


@pytest.mark.parametrize("stops", ["postgres", "postgres, home", "postgres, elsewhere"])
def test_a_released_journal_is_upgraded_moved_and_finishes_its_work(
    cli, released, postgres_url, stops
):
    assert "journal db upgrade" in cli("db", "copy", FILE, postgres_url).err
    assert cli("db", "upgrade", FILE).code == 0
    places = {"postgres": postgres_url, "home": FILE, "elsewhere": "other/place/new.db"}
    here = FILE
    for stop in stops.split(", "):
        ran = cli("db", "copy", here, places[stop], "--machine=worker-1")
        assert (ran.code, ran.err) == (0, "")
        assert not is_usable(here)
        here = places[stop]
    assert len(set(scenes.states(here).values())) == 7
    listed = sql(here, "SELECT id, subjects FROM journal_intents WHERE subjects IS NOT NULL")
    assert set(sql(here, "SELECT intent_id, subject FROM journal_subjects")) == {
        (number, subject[:200]) for number, each in listed for subject in json.loads(each)
    }

    shop = open_shop(here, machine="worker-1")
    with shop.journal as journal:
        assert journal.processes.get("server").status == "exited"
        journal.messages.send("approval", "granted")
        assert journal.files.read(["site/a", "site/b"]) == {"site/a": b"new", "site/b": b"\x00\xff"}
        report = journal.recover()
        assert [entry.key for entry in report.stuck] == ["uncertain"]
        assert sorted(report.interrupted) == ["late", "working"]
        shop.tasks.complete(shop.tasks.resume("working"), "built")
        assert [each.result for each in shop.tasks.messages("root")] == ["all green", "built"]
        with journal.messages.claim("inbox", timeout=0) as message:
            assert message.body == {"hello": "w\u00f6rld\t\\N"}
        admin.resolve(journal, journal.get("charge", "uncertain").id, "done", reason="it was paid")
        journal.recover()
        assert journal.processes.get("server") is None
        assert Path("site/page").read_text() == "edited since"  # Not the replayed parent's draft.
        Path("site/page").unlink()
        journal.files.write({"site/page": "edited since"}, key="edit")
        assert sorted(os.listdir("site")) == ["a", "b"]
    assert sql(here, "SELECT id FROM journal_intents WHERE settled_at IS NULL") == []
    assert Path("state/tasks/late/history_item.json").exists()
    effects = Counter(Path("effects").read_text().splitlines())
    assert set(effects.values()) == {1}
    assert {"finish pending", "finish running", "finish blocked", "publish granted"} < {*effects}
    assert cli("doctor", here).code == 0


@pytest.mark.slow
def test_open_work_of_every_type_survives_a_move_a_restore_and_the_move_back(postgres_server):
    there, restored = postgres_server.new_database(), postgres_server.new_database()
    agency.begin(FILE)
    helpdesk.begin(FILE)
    before = rows_of(FILE, "journal_owners")
    copy(FILE, there)
    scenes.shell(restored, admin.backup(Journal(there), "backup.sql").read_text())
    assert scenes.contents(restored) == scenes.contents(there)
    copy(restored, "back.db")
    admin.backup(Journal("back.db"), "backup.db")
    assert rows_of("backup.db", "journal_owners") == before
    for each in there, "backup.db":
        agency.finish(each)
        helpdesk.finish(each)
        assert admin.doctor(Journal(each, agency.DOMAIN)).ok


def test_a_handlers_record_of_a_nested_write_is_renamed_with_its_key(postgres_url):
    def named_in(target):
        [(key,)] = sql(target, "SELECT key FROM journal_intents WHERE kind = 'files.write'")
        return key.removeprefix("intent:1/")

    with Journal(FILE) as journal:
        journal.operation("draft")(lambda *_: journal.files.write({"page": "draft"})).run(None)
    sql(FILE, "DELETE FROM journal_steps WHERE intent_id = 1")
    sql(
        FILE,
        "INSERT INTO journal_steps (intent_id, name, sort, result, finished_at)"
        f" VALUES (1, '{named_in(FILE)}', 'child', '2', '2020-01-01 00:00:00.000')",
    )
    copy(FILE, postgres_url)
    recorded = sql(postgres_url, "SELECT name, result FROM journal_steps WHERE intent_id = 1")
    assert recorded == [(named_in(postgres_url), "2")] != [(named_in(FILE), "2")]


def sample(column, number):
    """A value that tries the column's type."""
    if column.type is Time:
        return ["1970-01-01 00:00:00.001", "9999-12-31 23:59:59.999"][number]
    return {
        bool: [False, True],
        int: [1, 2**31 - 1 if type(column.type) is sa.Integer else 2**62],
        float: [0.1, 1e300],
        bytes: [b"", b"\\x00\x00\xff"],
        str: ["", "\\N\t\\.\r\n\u2019\U0001f600 %s"],
    }[column.type.python_type][number]


def test_every_column_of_every_table_comes_back_as_it_was(postgres_url):
    tables = [t for t in drift.all_tables().sorted_tables if t.name != "journal_standing"]
    server = sa.make_url(postgres_url)
    sql(postgres_url, f"ALTER DATABASE {server.database} SET TimeZone = 'Asia/Kathmandu'")
    sql(postgres_url, f"ALTER DATABASE {server.database} SET DateStyle = 'ISO, DMY'")
    for each in FILE, postgres_url:
        admin.upgrade(Journal(each), create=True)
    # Without the checks, which such values would not pass.
    checks = "SELECT conrelid::regclass, conname FROM pg_constraint WHERE conname LIKE 'journal%'"
    for table, name in sql(postgres_url, f"{checks} AND contype = 'c'"):
        sql(postgres_url, f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    source, target, back = FILE, postgres_url, "back.db"
    admin.upgrade(Journal(back), create=True)

    with contextlib.ExitStack() as stack:
        first, middle, last = (
            stack.enter_context(Journal(each)._engine.database.migrating())
            for each in (source, target, back)
        )
        for each in first, last:
            each.exec_driver_sql("PRAGMA ignore_check_constraints=ON")
        for table in tables:
            rows = [tuple(sample(column, number) for column in table.c) for number in (0, 1)]
            insert = f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.c))})"
            first.exec_driver_sql(insert, rows)
            sent = transfer.copy(first, middle, table, lambda _: None)
            assert transfer.copy(middle, last, table, lambda _: None) == sent, table.name
            assert sent.rows == 2
    assert rows_of(back) == rows_of(source)
    assert sql(target, "SELECT extract(epoch FROM min(at)) * 1000 FROM journal_history") == [(1,)]


def test_a_round_trip_changes_nothing_and_no_id_returns(released, postgres_url):
    admin.upgrade(Journal(FILE))
    sql(FILE, "UPDATE sqlite_sequence SET seq = 5000")  # As after pruning.
    before = rows_of(FILE, "journal_owners")
    moves = []
    there = copy(FILE, postgres_url, progress=lambda *done: moves.append(done))
    assert moves == sorted(moves) and moves[-1] == (2 * sum(there.rows.values()),) * 2
    assert there.rows["journal_intents"] == len(before["journal_intents"])
    assert sql(postgres_url, "SELECT nextval('journal_intents_id_seq')") == [(5001,)]
    copy(postgres_url, "state/again.db")
    assert rows_of("state/again.db", "journal_owners") == before
    with Journal("state/again.db") as journal:
        assert scenes.operations(journal).job.submit("ok").id == 5002


def test_a_kill_at_any_point_never_leaves_both_usable(route, postgres_server):
    source, target = route
    expected, points = scenes.states(source), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crash_points, "watcher", points.append)
        rehearsal = postgres_server.new_database() if scenes.is_postgres(target) else "other.db"
        copy(source, rehearsal)
    admin.reopen(Journal(source))
    assert len(points) > 20

    def copy_until(point):
        scenes.die_at(point.__eq__)
        copy(source, target)

    tables = [point for point in points if point.startswith("after copying")]
    skipped = [] if EVERY_CUT else tables[1:-1]
    for number, point in enumerate(each for each in points if each not in skipped):
        scenes.killed_in(lambda point=point: copy_until(point))
        assert not is_usable(target), point
        assert is_usable(source) == (point != points[-1]), point
        if is_usable(source):  # What it takes meanwhile must arrive too.
            with Journal(source) as journal:
                scenes.operations(journal).job.submit("ok", key=f"late {number}")
            expected[f"late {number}"] = "pending"
    for _ in "finish", "and again, when nothing is left to do":
        copy(source, target)
        assert (is_usable(source), is_usable(target)) == (False, True)
        assert scenes.states(target) == expected


def test_a_rehearsal_leaves_the_source_as_it_was(cli, route):
    source, target = route
    before = scenes.contents(source)
    assert "would run in both" in cli("db", "copy", source, target, "--keep-source").out
    assert scenes.contents(source) == before
    assert is_usable(source) and is_usable(target)
    assert scenes.states(target) == scenes.states(source)


def test_a_source_moves_to_an_empty_journal_only_once_it_is_idle_and_tells_its_monitor(cli, route):
    source, target = route
    cli("db", "upgrade", target, "--create")
    with Journal(source) as journal:
        job = scenes.operations(journal).job
        job.run("ok")
        assert f"in use (pid {os.getpid()} " in cli("db", "copy", source, target).err
        job.run("ok")
    assert cli("db", "copy", source, target).code == 0
    for command, *options in ["status"], ["health", "--max-stuck=100"]:
        ran = cli(command, source, *options)
        assert ran.code == 1
        assert "takes no work: it was moved to" in ran.out.splitlines()[0]
        assert "takes no work" not in cli(command, target).out


def test_a_writer_that_starts_during_the_copy_gets_nothing_in(route, monkeypatch):
    source, target = route
    ended = []

    def write():
        with pytest.raises(StorageError, match="lock"):
            scenes.operations(journal).job.submit("ok", key="late")
        ended.append(True)

    monkeypatch.setattr(
        crash_points, "watcher", lambda at: at == "after filling the target" and write()
    )
    with Journal(source, busy_timeout=0.2) as journal:
        copy(source, target)
    assert ended and "late" not in scenes.states(source)


def test_a_target_in_use_is_refused_untouched(cli, route):
    source, target = route
    with Journal(target) as journal:
        scenes.operations(journal).job.submit("ok")
    before = scenes.contents(source), scenes.contents(target)
    assert "is taken (it holds a journal)" in cli("db", "copy", source, target).err
    assert (scenes.contents(source), scenes.contents(target)) == before


def test_a_moved_source_goes_nowhere_else_and_an_unfinished_target_takes_no_other(
    cli, postgres_server
):
    one, two = postgres_server.new_database(), postgres_server.new_database()
    for name in "a.db", "b.db":
        scenes.load_stored(name, scenes.HEAD)
    scenes.killed_in(lambda: (scenes.die_at("before opening the target".__eq__), copy("a.db", one)))
    assert "was moved to" in cli("db", "copy", "a.db", two).err
    assert scenes.contents(two) == {}
    assert "an unfinished copy of" in cli("db", "copy", "b.db", one).err
    assert "an unfinished copy of" in cli("db", "reopen", one).err
    assert "an unfinished copy of" in cli("db", "copy", one, "c.db").err
    assert cli("db", "copy", "a.db", one).code == 0


@pytest.mark.parametrize("fault", ["a changed value", "a lost row"])
def test_a_copy_that_differs_is_caught(route, monkeypatch, fault):
    source, target = route

    def faulty(connection, table, batch, write=transfer._write):
        if table is intents:
            first = tuple("other" if value == "default" else value for value in batch[0])
            batch = batch[1:] if fault == "a lost row" else [first, *batch[1:]]
        write(connection, table, batch)

    monkeypatch.setattr(transfer, "_write", faulty)
    with pytest.raises(StorageError, match="journal_intents did not arrive as it was"):
        copy(source, target)
    assert (is_usable(source), is_usable(target)) == (True, False)


def test_what_cannot_be_copied_is_named_and_loses_nothing(cli, postgres_url):
    assert "no such file" in cli("db", "copy", "absent.db", postgres_url).err
    scenes.load_stored("journal.db", scenes.HEAD)
    assert "journal backup" in cli("db", "copy", "journal.db", "other.db").err
    sql("journal.db", "ALTER TABLE journal_steps ADD COLUMN mine text")
    assert "journal_steps.mine" in cli("db", "copy", "journal.db", postgres_url).err
    assert scenes.contents(postgres_url) == {}
    sql("journal.db", "ALTER TABLE journal_steps DROP COLUMN mine")
    for value in "'yesterday at noon'", "'a' || char(0)":
        sql("journal.db", f"UPDATE journal_history SET at = {value}")
        ran = cli("db", "copy", "journal.db", postgres_url)
        assert (ran.code, "journal_history" in ran.err, ran.err.count("\n")) == (2, True, 1)
    assert is_usable("journal.db")


def test_a_live_child_is_still_known_and_other_machines_work_is_refused(postgres_url):
    with Journal(FILE) as journal:
        pid = journal.processes.start("server", ["sleep", "600"]).pid
    try:
        admin.copy(Journal(FILE), Journal(postgres_url, machine="worker-1"))
        with pytest.raises(InvalidInput, match="processes on 'worker-1'"):
            admin.copy(Journal(postgres_url, machine="worker-2"), Journal("other.db"))
        assert not Path("other.db").exists()
    except BaseException:
        os.kill(pid, 9)
        raise
    with Journal(postgres_url, machine="worker-1") as journal:
        assert journal.processes.start("server", ["sleep", "600"]).pid == pid
        journal.processes.stop("server")


def test_the_copy_knows_which_kinds_belong_to_a_machine():
    with open_shop(FILE).journal as journal:
        kinds = journal._engine.kinds
    engine = sa.create_engine("sqlite://")
    with engine.connect() as connection:
        for name, kind in kinds.items():
            assert connection.scalar(sa.select(relocation.is_local(sa.literal(name)))) == kind.local
    engine.dispose()


def test_memory_does_not_grow_with_the_journal(route):
    source, target = route
    text = "repeat('x', 400000)" if scenes.is_postgres(source) else "hex(zeroblob(200000))"
    sql(
        source,
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 75)"
        " INSERT INTO journal_steps (intent_id, name, finished_at, result)"
        f" SELECT 1, 'large ' || i, current_timestamp, {text} FROM n",
    )
    peaks = []

    def watch(done, total):
        if not tracemalloc.is_tracing():
            tracemalloc.start()
        peaks.append(tracemalloc.get_traced_memory()[1])

    try:
        copy(source, target, progress=watch)
    finally:
        tracemalloc.stop()
    assert max(peaks) < 20_000_000  # Of 30 MB.
