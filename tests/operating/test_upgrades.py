"""Formats: the revisions, the stored journals of each, and the guards around an upgrade."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from operating import scenes
from operating.stored import agency, helpdesk
from support import eventually, sql

from journal import Closed, Journal, SchemaError, admin, system
from journal.model import crash_points
from journal.store.format import drift, revisions
from journal.store.opening import open_database
from journal.store.queries import owners
from journal.store.schema.core import REVISIONS, VERSION_TABLE, intents

HEAD, OLDEST = REVISIONS[-1], REVISIONS[0]
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def another(target, request):
    """A second empty database of the same type."""
    if scenes.is_postgres(target):
        return request.getfixturevalue("postgres_server").new_database()
    return "another.db"


@pytest.fixture
def old(target):
    scenes.load_stored(target, OLDEST)
    return scenes.contents(target)


def format_of(target):
    return sql(target, f"SELECT * FROM {VERSION_TABLE}")[0][0]


def backups():
    return list(Path().glob("*.format-*"))


def assert_rows_kept(target, before):
    """Revisions add columns at the end, so the earlier ones must be as they were.

    The exception is a due time a century ahead, which stood for a wait with no end.
    """
    after = scenes.contents(target)
    column = intents.c.keys().index("next_attempt_at")
    rows = (
        (*row[:column], None, *row[column + 1 :]) if str(row[column]).startswith("21") else row
        for row in before["journal_intents"]
    )
    before = before | {"journal_intents": sorted(rows, key=repr)}
    for table in before.keys() - {VERSION_TABLE, "journal_standing"}:
        width = max(map(len, before[table]), default=0)
        assert sorted((row[:width] for row in after[table]), key=repr) == before[table]


def shape(target):
    """Everything that the database knows of its tables."""
    with drift.connect(open_database(target)) as connection:
        look = sa.inspect(connection)
        found = {
            name: [
                look.get_columns(name),
                look.get_pk_constraint(name),
                look.get_check_constraints(name),
                look.get_unique_constraints(name),
                look.get_foreign_keys(name),
                [
                    index
                    | {
                        "dialect_options": {
                            k: str(v) for k, v in index.get("dialect_options", {}).items()
                        }
                    }
                    for index in look.get_indexes(name)
                ],
            ]
            for name in look.get_table_names()
            if name != VERSION_TABLE
        }
    if not scenes.is_postgres(target):
        for name in found:
            [(text,)] = sql(target, f"SELECT sql FROM sqlite_master WHERE name = '{name}'")
            found[name].append(re.findall("AUTOINCREMENT|WITHOUT ROWID", text))
    return {name: repr(parts) for name, parts in found.items()}


@pytest.mark.slow
def test_the_revisions_make_exactly_the_declared_tables(cli, journal, target, another):
    with contextlib.closing(open_database(another)) as database:
        database.prepare()
        with database.migrating() as connection:
            drift.all_tables().create_all(connection)
    assert shape(target) == shape(another)
    assert all(name.startswith("journal_") for name in shape(target))
    with drift.connect(open_database(target)) as connection:
        assert set(sa.inspect(connection).get_view_names()) == set(drift.VIEWS)
    assert tuple(revisions.summaries()) == REVISIONS
    assert cli("db", "check", target).code == 0


def test_check_notices_alterations_and_not_an_applications_own_tables(cli, journal, target):
    sql(target, "CREATE TABLE journal_entries (id integer)")
    sql(target, "CREATE INDEX my_own ON journal_intents (created_at)")
    assert cli("db", "check", target).code == 0
    sql(target, "DROP VIEW journal_stuck")
    sql(target, "ALTER TABLE journal_intents DROP COLUMN trace")
    ran = cli("db", "check", target, "--json")
    assert ran.code == 1
    assert ran.json["problems"] == [
        "view journal_stuck is missing",
        "column journal_intents.trace is missing",
    ]


@pytest.mark.parametrize("revision", scenes.STORED_FORMATS)
def test_a_stored_journal_of_each_format_opens_and_replays(cli, target, revision):
    scenes.load_stored(target, revision)
    before = scenes.contents(target)
    assert len(set(scenes.states(target).values())) == 7
    with Journal(target) as journal:
        assert_rows_kept(target, before)
        scenes.operations(journal, fixed=True)
        report = journal.recover()
    assert {(e.key, e.state) for e in report.settled} == {("pending", "done"), ("running", "done")}
    assert [entry.key for entry in report.stuck] == ["uncertain"]
    assert len(backups()) == (revision != HEAD)
    assert cli("db", "check", target).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("revision", [each for each in scenes.STORED_FORMATS if each > "0005"])
def test_stored_maps_waits_limits_and_schedules_go_on(target, revision):
    scenes.load_stored(target, revision)
    agency.finish(target)
    if revision > "0009":
        helpdesk.finish(target)


def test_this_format_has_a_stored_journal():
    assert HEAD in scenes.STORED_FORMATS, "run tests/operating/stored/make.py"


def test_the_commands_take_an_old_journal_forward(cli, target, old):
    assert cli("db", "current", target, "--json").json == {"current": OLDEST, "latest": HEAD}
    applied = [each["applied"] for each in cli("db", "history", target, "--json").json]
    assert applied == [revision == OLDEST for revision in REVISIONS]
    assert cli("db", "check", target).code == 1
    done = cli("db", "upgrade", target, "--backup=way back", "--json").json
    assert done == {"before": OLDEST, "after": HEAD, "backup": str(Path("way back").absolute())}
    assert cli("db", "upgrade", target, "--json").json["backup"] is None
    assert_rows_kept(target, old)


def test_an_old_journal_is_left_alone_unless_asked(cli, target, old):
    with pytest.raises(SchemaError, match="journal db upgrade"):
        Journal(target, migrate=False).recover()
    for command in "status", "list", "recover":
        assert "journal db upgrade" in cli(command, target).err
    assert scenes.contents(target) == old


def test_a_newer_journal_is_refused_untouched(cli, target):
    scenes.load_stored(target, HEAD)
    sql(target, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    before = scenes.contents(target)
    with pytest.raises(SchemaError, match="newer release"):
        Journal(target).recover()
    for command in ["status"], ["recover"], ["db", "upgrade", "--create"]:
        assert "newer release" in cli(*command, target).err
    assert scenes.contents(target) == before


@pytest.mark.slow
def test_the_printed_sql_does_the_same(cli, target, old, another):
    scenes.shell(target, cli("db", "upgrade", target, "--sql").out)
    scenes.shell(another, cli("db", "upgrade", another, "--sql", "--create").out)
    assert cli("db", "check", target).code == cli("db", "check", another).code == 0
    assert_rows_kept(target, old)


def test_create_sets_up_a_new_journal_with_no_backup(cli, target):
    assert cli("db", "upgrade", target, "--create").code == 0
    assert (format_of(target), backups()) == (HEAD, [])


def test_no_backup_means_no_upgrade(cli, target, old):
    assert "--backup FILE" in cli("db", "upgrade", target, "--backup=no/such/place").err
    assert scenes.contents(target) == old


def test_an_upgrade_that_would_lose_a_row_is_rolled_back(target, old, monkeypatch):
    def careless(connection, revision, run=revisions.run):
        run(connection, revision)
        connection.exec_driver_sql("DELETE FROM journal_intents WHERE key = 'done'")

    monkeypatch.setattr(revisions, "run", careless)
    with pytest.raises(SchemaError, match="would lose rows"):
        Journal(target).recover()
    assert (scenes.contents(target), backups()) == (old, [])


@pytest.mark.slow
def test_a_kill_at_any_point_leaves_the_old_format_whole(target, old):
    def upgrade_until(is_the_point):
        scenes.die_at(is_the_point)
        sa.event.listen(
            sa.Engine, "after_cursor_execute", lambda *run: is_the_point(run[2]) and scenes.die()
        )
        admin.upgrade(Journal(target))

    points = ["naming the backup", "after the backup", "CREATE VIEW journal_stuck"]
    points += ["journal_intents_partitions"]  # On SQLite, the table has just been rebuilt.
    points += [f"SET version_num='{revision}'" for revision in REVISIONS[1:]]
    for point in [*points, "before committing an upgrade"]:
        scenes.killed_in(lambda point=point: upgrade_until(lambda label: point in label))
        assert scenes.contents(target) == old, point
    assert admin.upgrade(Journal(target)).before == OLDEST
    assert_rows_kept(target, old)


def test_processes_that_upgrade_together_all_succeed_and_one_does_it(target, old):
    gate, opener = os.pipe()

    def open_and_write():
        os.read(gate, 1)
        with Journal(target, busy_timeout=300) as journal:
            scenes.operations(journal).job.run("ok")

    children = [scenes.start_child(open_and_write) for _ in range(4)]
    os.write(opener, b"open")
    assert [ended() for ended in children] == [0] * 4
    assert (format_of(target), len(backups())) == (HEAD, 1)


@contextlib.contextmanager
def older_release_running(target, machine=None):
    """A paused process that has become an owner, in the way of every release so far."""
    heard, told = os.pipe()

    def run():
        database, token = open_database(target), os.urandom(12).hex()
        if directory := owners.lock_directory(database):
            directory.mkdir(exist_ok=True)
            system.take_lock(directory / token)
        me = ("default", token, machine or system.machine_name(), *system.identify(os.getpid()))
        database.write(
            lambda tx: owners.add(tx, owners.Owner(0, *me, tx.now, tx.now + 600, None)), "an owner"
        )
        os.write(told, str(os.getpid()).encode())
        os.kill(os.getpid(), signal.SIGSTOP)

    ended = scenes.start_child(run)
    os.close(told)
    pid = int(os.read(heard, 20))
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        ended()


def test_an_old_process_that_still_runs_stops_the_upgrade(cli, target, old):
    with older_release_running(target) as pid:
        assert f"pid {pid} " in cli("db", "upgrade", target).err
        with pytest.raises(SchemaError, match=f"pid {pid} "):
            Journal(target).recover()
        assert (format_of(target), backups()) == (OLDEST, [])
    assert cli("db", "upgrade", target).code == 0


@pytest.mark.parametrize("by", ["library", "command"])
def test_a_dead_process_that_gave_this_machine_a_name_does_not_stop_it(cli, postgres_url, by):
    scenes.load_stored(postgres_url, OLDEST)
    with older_release_running(postgres_url, "worker-1") as pid:
        assert f"pid {pid} on worker-1" in cli("db", "upgrade", postgres_url).err
    boot = system.pid_space()[0]
    move = "UPDATE journal_owners SET boot = '{}' WHERE machine = 'worker-1'"
    sql(postgres_url, move.format("another machine"))  # There only its lease can tell.
    assert f"pid {pid} on worker-1" in cli("db", "upgrade", postgres_url).err
    sql(postgres_url, move.format(boot))
    if by == "command":
        assert cli("db", "upgrade", postgres_url).code == 0
    else:
        with Journal(postgres_url, machine="worker-1") as journal:
            journal.recover()
    assert format_of(postgres_url) == HEAD


def test_an_old_process_that_starts_during_the_backup_stops_it_too(postgres_url, monkeypatch):
    scenes.load_stored(postgres_url, OLDEST)

    def slip_in(label):
        if label == "before naming the backup":
            with older_release_running(postgres_url):
                pass

    monkeypatch.setattr(crash_points, "watcher", slip_in)
    with pytest.raises(SchemaError, match="during the backup"):
        admin.upgrade(Journal(postgres_url))
    assert format_of(postgres_url) == OLDEST


def test_an_old_process_that_has_only_read_may_not_write_afterwards(journal, target):
    sql(target, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(SchemaError, match="restart"):
        scenes.operations(journal).job.run("ok")
    assert sql(target, "SELECT * FROM journal_intents") == []


def test_an_old_process_that_outslept_its_lease_stops_when_it_wakes(postgres_url):
    def refuses_work():
        try:
            job.submit("ok")
        except Closed:
            return True

    with Journal(postgres_url, lease=0.2) as journal:
        job = scenes.operations(journal).job
        job.run("ok")
        sql(postgres_url, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        assert eventually(refuses_work)


@pytest.mark.slow
def test_plain_alembic_upgrades_with_the_same_backup(target, old):
    def alembic(*arguments):
        command = [sys.executable, "-m", "alembic", "-c", CHECKOUT / "alembic.ini", *arguments]
        environment = os.environ | {"JOURNAL_DB": target}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    assert alembic("current").stdout.strip() == OLDEST
    assert "CREATE VIEW journal_open" in alembic("upgrade", f"{OLDEST}:head", "--sql").stdout
    assert alembic("upgrade", "head").returncode == 0
    assert (format_of(target), len(backups())) == (HEAD, 1)
    assert alembic("check").returncode == 0
    assert "restore a backup" in alembic("downgrade", "-1").stdout
