"""`transact` is one ordinary transaction, whatever its function or the database does to it."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from support import connect, eventually, sql

from journal import Failed, InvalidInput, Journal, RetryPolicy, StorageError
from journal.store.opening import open_database
from journal.store.transact import transact

ONCE = RetryPolicy(attempts=1)


def run(journal, function):
    name = os.urandom(4).hex()
    return journal.operation(name, retry=ONCE)(lambda i, _: i.transact("t", function)).run(None)


def driver(connection):
    return connection.connection.driver_connection


def execute(*statements):
    def function(connection):
        for statement in statements:
            connection.exec_driver_sql(statement)

    return function


def assert_all_or_nothing(journal, target, interruption, words, catching=Exception):
    sql(target, "CREATE TABLE IF NOT EXISTS books (entry TEXT)")

    def function(connection):
        connection.exec_driver_sql("INSERT INTO books VALUES ('debit')")
        with contextlib.suppress(catching):
            interruption(connection)
        with contextlib.suppress(catching):
            connection.exec_driver_sql("INSERT INTO books VALUES ('credit')")

    with pytest.raises(Failed, match=words):
        run(journal, function)
    assert sql(target, "SELECT * FROM books") == []


ENDINGS = [
    *map(execute, ["COMMIT", " -- done\n/* now */ end;", "ROLLBACK"]),
    execute("ROLLBACK", "BEGIN"),
    lambda connection: connection.commit(),
    lambda connection: connection.rollback(),
    lambda connection: connection.close(),
    lambda connection: driver(connection).commit(),
    lambda connection: driver(connection).rollback(),
    lambda connection: driver(connection).cursor().execute("COMMIT"),
]


@pytest.mark.parametrize("catching", [Exception, ()], ids=["caught", "raised"])
def test_a_function_cannot_end_the_transaction(journal, target, catching):
    if target.startswith("postgresql"):
        own = map(execute, ["SELECT 1; COMMIT", "SELECT 1; ROLLBACK; BEGIN", "ROLLBACK AND CHAIN"])
    else:
        own = [
            lambda connection: driver(connection).executescript("SELECT 1"),
            lambda connection: setattr(driver(connection), "isolation_level", None),
        ]
    for ending in *ENDINGS, *own:
        assert_all_or_nothing(journal, target, ending, "commits for you", catching)
    assert run(journal, execute("INSERT INTO books VALUES ('later')")) is None
    assert sql(target, "SELECT * FROM books") == [("later",)]


def test_a_caught_error_that_aborted_the_transaction_leaves_nothing(journal, target):
    clause = "" if target.startswith("postgresql") else "ON CONFLICT ROLLBACK"
    sql(target, f"CREATE TABLE payees (name TEXT UNIQUE {clause})")
    twice = execute(*["INSERT INTO payees VALUES ('bob')"] * 2)
    assert_all_or_nothing(journal, target, twice, "aborted the transaction")
    assert sql(target, "SELECT * FROM payees") == []


def test_a_savepoint_contains_an_error(journal, target):
    sql(target, "CREATE TABLE payees (name TEXT UNIQUE)")

    def function(connection):
        for name in "ann", "ann", "bob":
            with contextlib.suppress(sa.exc.IntegrityError), connection.begin_nested():
                connection.exec_driver_sql(f"INSERT INTO payees VALUES ('{name}')")

    run(journal, function)
    assert sql(target, "SELECT * FROM payees ORDER BY name") == [("ann",), ("bob",)]


@pytest.mark.parametrize("when", ["", "DEFERRABLE INITIALLY DEFERRED"], ids=["at once", "deferred"])
def test_foreign_keys_hold(journal, target, when):
    sql(target, "CREATE TABLE orders (id INTEGER PRIMARY KEY)")
    sql(target, f"CREATE TABLE items (id INTEGER REFERENCES orders ON DELETE CASCADE {when})")
    with pytest.raises(Failed, match=r"(?i)foreign key"):
        run(journal, execute("INSERT INTO orders VALUES (1)", "INSERT INTO items VALUES (2)"))
    run(journal, execute("INSERT INTO orders VALUES (1)", "INSERT INTO items VALUES (1)"))
    run(journal, execute("DELETE FROM orders"))
    assert sql(target, "SELECT * FROM items") == []


@contextlib.contextmanager
def database_at(target, **options):
    with Journal(target), contextlib.closing(open_database(target, **options)) as database:
        yield database


@pytest.mark.timeout(25)  # Shorter than the default `busy_timeout`.
def test_it_waits_for_a_lock_no_longer_than_busy_timeout(target, with_tables):
    sql(target, "CREATE TABLE books (entry TEXT)")
    write = execute("INSERT INTO books VALUES ('debit')")
    with (
        database_at(target, busy_timeout=0.05) as database,
        contextlib.closing(connect(target)) as other,
    ):
        is_sqlite = database.dialect == "sqlite"
        other.execute("BEGIN IMMEDIATE" if is_sqlite else "BEGIN; LOCK TABLE books")
        error = StorageError if is_sqlite else sa.exc.OperationalError
        with pytest.raises(error, match=r"raise busy_timeout|lock timeout"):
            transact(database, lambda connection, _: write(connection), "a debit")
        other.execute("ROLLBACK")


def test_a_refusal_that_was_caught_still_prevents_the_commit(path):
    def work(connection, tx):
        with contextlib.suppress(InvalidInput):
            connection.exec_driver_sql("ROLLBACK")

    with database_at(path) as database, pytest.raises(InvalidInput, match="commits for you"):
        transact(database, work, "nothing")


def test_it_announces_work_to_other_processes_on_sqlite(path):
    os.mkdir(owners := f"{path}-owners")
    with database_at(path) as database:
        os.utime(owners, (0, 0))
        transact(database, lambda _, tx: tx.announce(), "news")
        assert os.stat(owners).st_mtime > 0


def test_it_locks_names_and_announces_work_on_postgresql(postgres_url):
    def work(_, tx):
        tx.lock("a name")
        tx.announce()
        held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode ~ 'Exclusive'"
        assert other.execute(held).fetchall() == [(1,)]

    with database_at(postgres_url) as database, connect(postgres_url) as other:
        other.execute("LISTEN journal_work")
        transact(database, work, "news")
        assert len(list(other.notifies(timeout=30, stop_after=1))) == 1


OURS = "FROM pg_stat_activity WHERE application_name = 'journal' AND datname = current_database()"


def test_many_at_once_share_a_few_connections_and_may_each_submit(postgres_url):
    three_at_once = threading.Barrier(3, timeout=30)
    with Journal(postgres_url) as journal:
        ship = journal.operation("ship")(lambda intent, _: None)

        def function(connection):
            three_at_once.wait()
            ship.submit(None, connection=connection)
            return list(connection.exec_driver_sql(f"SELECT pid {OURS}").scalars())

        load = journal.operation("load", retry=ONCE)(lambda i, _: i.transact("t", function))
        with ThreadPoolExecutor(30) as callers:
            assert len({pid for pids in callers.map(load.run, range(30)) for pid in pids}) <= 9
    shipped = "SELECT count(*) FROM journal_intents WHERE kind = 'ship'"
    assert sql(postgres_url, shipped) == [(30,)]


def test_stuck_functions_hold_up_neither_a_fourth_nor_writes_nor_closing(postgres_url):
    inside, leave = threading.Barrier(4, timeout=30), threading.Event()

    def stuck(*_):
        inside.wait()
        leave.wait(30)

    with database_at(postgres_url, busy_timeout=0.2) as database:
        threads = [threading.Thread(target=transact, args=(database, stuck, n)) for n in "abc"]
        for thread in threads:
            thread.start()
        inside.wait()
        with pytest.raises(StorageError, match="no connection came free"):
            transact(database, stuck, "a fourth")
        assert database.write(lambda tx: tx.writing, "a write")
    assert all(thread.is_alive() for thread in threads)
    leave.set()
    for thread in threads:
        thread.join()
    eventually(lambda: sql(postgres_url, f"SELECT count(*) {OURS}") == [(0,)])


def test_what_a_function_sets_does_not_outlast_it_and_a_dead_connection_is_replaced(postgres_url):
    seen = []

    def work(connection, _):
        query = "SELECT pg_backend_pid(), current_setting('search_path')"
        seen.append(connection.exec_driver_sql(query).one())
        execute("CREATE TEMP TABLE scratch (n int)", "SET search_path = nowhere")(connection)

    with database_at(postgres_url) as database:
        database.revision()
        for _ in range(3):
            transact(database, work, "a setting")
        assert seen[1] == seen[2]
        sql(postgres_url, f"SELECT pg_terminate_backend(pid) {OURS}")
        eventually(lambda: sql(postgres_url, f"SELECT count(*) {OURS}") == [(0,)])
        transact(database, work, "a setting")
    assert seen[3][0] != seen[2][0]
    assert len({search_path for _, search_path in seen}) == 1
