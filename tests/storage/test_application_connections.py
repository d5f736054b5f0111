"""`connection=` with each type of connection that an application may hold."""

import asyncio
import contextlib
import inspect
import sqlite3
import threading

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as aio
from support import eventually, run_python, sql

from journal import InvalidInput, Journal, KeyConflict, StorageError

TRICKY = "100% :name %(x)s $1 '"


def url(target, driver):
    return (
        f"{driver}:///{target}" if "sqlite" in driver else target.replace("postgresql", driver, 1)
    )


def engine(target, driver, **options):
    return sa.create_engine(url(target, driver), poolclass=sa.NullPool, **options)


def async_engine(target, driver, **options):
    return aio.create_async_engine(url(target, driver), poolclass=sa.NullPool, **options)


def sqlite3_with_dicts(target):
    connection = sqlite3.connect(target)
    connection.row_factory = lambda cursor, row: {"row": row}
    return connection


def psycopg_with_dicts(target):
    options = {"row_factory": psycopg.rows.dict_row, "cursor_factory": psycopg.RawCursor}
    return psycopg.connect(target, **options)


def async_scoped(engine):
    return aio.async_scoped_session(aio.async_sessionmaker(engine), asyncio.current_task)


CONNECT = {
    "sqlite-plain": sqlite3_with_dicts,
    "sqlite-session": lambda t: orm.Session(engine(t, "sqlite")),
    "sqlite-scoped": lambda t: orm.scoped_session(orm.sessionmaker(engine(t, "sqlite"))),
    "sqlite-async-connection": lambda t: async_engine(t, "sqlite+aiosqlite").connect(),
    "sqlite-async-session": lambda t: aio.AsyncSession(async_engine(t, "sqlite+aiosqlite")),
    "postgres-plain": psycopg_with_dicts,
    "postgres-session": lambda t: orm.Session(engine(t, "postgresql+psycopg")),
    "postgres-async-plain": psycopg.AsyncConnection.connect,
    "postgres-async-psycopg": lambda t: async_engine(t, "postgresql+psycopg").connect(),
    "postgres-async-asyncpg": lambda t: aio.AsyncSession(async_engine(t, "postgresql+asyncpg")),
    "postgres-async-scoped": lambda t: async_scoped(async_engine(t, "postgresql+asyncpg")),
}
EVERY_TYPE = pytest.mark.parametrize(
    ("target", "connection_type"),
    [(connection_type.split("-")[0], connection_type) for connection_type in CONNECT],
    indirect=["target"],
)


async def done(value):
    return await value if inspect.isawaitable(value) else value


@pytest.fixture
def ship(target):
    """An operation, whose `recover()` runs what was submitted and returns the payloads."""
    sql(target, "CREATE TABLE orders (id integer)")
    with contextlib.closing(Journal(target)) as journal:
        shipped = []
        operation = journal.operation("ship")(lambda intent, order: shipped.append(order))
        operation.recover = lambda: (journal.recover(), shipped)[1]
        yield operation


@contextlib.asynccontextmanager
async def application(target, connection_type, ship):
    """Its connection, and functions that add an order and submit on it."""
    connection = await done(CONNECT[connection_type](target))
    as_statement = str if "plain" in connection_type else sa.text
    submit = ship.asubmit if "async" in connection_type else ship.submit
    try:
        yield (
            connection,
            lambda: done(connection.execute(as_statement("INSERT INTO orders VALUES (7)"))),
            lambda *args, **options: done(submit(*args, **options, connection=connection)),
        )
    finally:
        await done(connection.close())


@EVERY_TYPE
def test_the_intent_shares_the_transactions_fate(target, connection_type, ship):
    async def main():
        async with application(target, connection_type, ship) as (connection, add_order, submit):
            await add_order()
            await submit("rolled back, with the journal's set-up")
            await done(connection.rollback())
            await add_order()
            first = await submit(TRICKY, key=TRICKY, subject=TRICKY, deadline=600)
            assert (await submit(TRICKY, key=TRICKY, subject=TRICKY)).id == first.id
            with pytest.raises(KeyConflict):
                await submit("another", key=TRICKY)
            await submit("second", subject=TRICKY)
            await submit("later", subject=TRICKY, delay=600)
            await done(connection.commit())
            await submit("rolled back, and first in its transaction")
            await done(connection.rollback())

    asyncio.run(main())
    assert ship.recover() == [TRICKY, "second"]
    assert sql(target, "SELECT id FROM orders") == [(7,)]
    assert sql(target, "SELECT count(*) FROM journal_intents") == [(3,)]


@EVERY_TYPE
def test_a_drivers_error_says_to_roll_back(target, connection_type, ship):
    ship.recover()
    sql(target, "ALTER TABLE journal_intents RENAME COLUMN payload TO other")

    async def main():
        async with application(target, connection_type, ship) as (_, _, submit):
            with pytest.raises(StorageError, match=r"payload.*\s*.*roll your transaction back"):
                await submit(1)

    try:
        asyncio.run(main())
    finally:
        sql(target, "ALTER TABLE journal_intents RENAME COLUMN other TO payload")


@pytest.mark.parametrize(
    ("target", "driver"),
    [("sqlite", "sqlite+aiosqlite"), ("postgres", "postgresql+asyncpg")],
    indirect=["target"],
)
class TestOnAnEventLoop:
    def test_autocommit_is_refused(self, target, driver, ship):
        async def main():
            async with async_engine(target, driver, isolation_level="AUTOCOMMIT").begin() as own:
                with pytest.raises(InvalidInput, match="autocommit"):
                    await ship.asubmit(1, connection=own)

        asyncio.run(main())
        assert ship.recover() == []

    def test_many_requests_share_one_loop(self, target, driver, ship):
        database = async_engine(target, driver, connect_args={"timeout": 60})

        async def request(number):
            async with aio.AsyncSession(database) as session, session.begin():
                await ship.asubmit(number, subject="one line", connection=session)

        async def main():
            await asyncio.gather(*map(request, range(12)))

        asyncio.run(main())
        assert sorted(ship.recover()) == list(range(12))

    def test_a_cancelled_call_leaves_no_half_of_an_intent(self, target, driver, ship):
        ship.recover()

        async def main():
            async with async_engine(target, driver).begin() as own:

                @sa.event.listens_for(own.sync_connection, "after_cursor_execute")
                def cancel(connection, cursor, statement, *_):
                    if statement.startswith("INSERT INTO journal_intents"):
                        call.cancel()

                call = asyncio.create_task(ship.asubmit(1, subject="line", connection=own))
                with pytest.raises(asyncio.CancelledError):
                    await call

        asyncio.run(main())
        assert sql(target, "SELECT subject FROM journal_lines") == [("line",)]


@pytest.mark.parametrize("target", ["postgres"], indirect=True)
def test_psycopg_in_autocommit_mode_needs_a_transaction_block(target, ship):
    with psycopg.connect(target, autocommit=True) as connection:
        with pytest.raises(InvalidInput, match="autocommit"):
            ship.submit("refused", connection=connection)
        with connection.transaction():
            ship.submit("kept", connection=connection)
            with connection.transaction(force_rollback=True):
                ship.submit("undone with its savepoint", connection=connection)
    assert ship.recover() == ["kept"]


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
class TestOnSqlite:
    def test_a_deferred_transaction_waits_for_another_writer(self, target, ship):
        ship.recover()
        other = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
        own, statements = sqlite3.connect(target, isolation_level=None, timeout=60), []
        own.set_trace_callback(statements.append)

        def commit_once_awaited():
            eventually(lambda: any(each.startswith(("DELETE", "INSERT")) for each in statements))
            other.execute("COMMIT")

        other.executescript("BEGIN IMMEDIATE; INSERT INTO orders VALUES (1)")
        committer = threading.Thread(target=commit_once_awaited)
        committer.start()
        own.execute("BEGIN")
        ship.submit(1, connection=own)
        own.execute("COMMIT")
        committer.join()
        own.close()
        other.close()
        assert ship.recover() == [1]

    def test_connections_that_cannot_keep_the_promise_are_refused(self, target, ship):
        with contextlib.closing(sqlite3.connect(target, isolation_level=None)) as connection:
            with pytest.raises(InvalidInput, match="autocommit"):
                ship.submit(1, connection=connection)
            connection.executescript("PRAGMA synchronous=NORMAL; BEGIN")
            with pytest.raises(InvalidInput, match="synchronous=FULL"):
                ship.submit(1, connection=connection)
        elsewhere = contextlib.closing(sqlite3.connect(":memory:"))
        with elsewhere as connection, pytest.raises(InvalidInput, match=r"journal\.db"):
            ship.submit(1, connection=connection)
        assert ship.recover() == []

    def test_the_wrong_type_of_object_is_told_what_is_taken(self, target, ship):
        with pytest.raises(InvalidInput, match="Engine here"):
            ship.submit(1, connection=engine(target, "sqlite"))
        with pytest.raises(InvalidInput, match="no default engine"):
            ship.submit(1, connection=orm.Session())
        with pytest.raises(InvalidInput, match="asubmit takes"):
            ship.submit(1, connection=aio.AsyncSession())
        with pytest.raises(InvalidInput, match="Session here"):
            asyncio.run(ship.asubmit(1, connection=orm.Session()))


DJANGO = """
    import contextlib, sys
    import django.conf, sqlalchemy
    from django.db import connection, connections, transaction
    from journal import InvalidInput, Journal

    target = sys.argv[1]
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": target}
    if "://" in target:
        url = sqlalchemy.make_url(target)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.database}
        database |= {"USER": url.username, "HOST": url.host, "PORT": url.port}
        database |= {"PASSWORD": url.password, "OPTIONS": dict(url.query)}
    django.conf.settings.configure(DATABASES={"default": database})
    django.setup()
    ship = Journal(target).operation("ship")(lambda intent, order: order)

    try:
        ship.submit("refused", connection=connection)
    except InvalidInput as error:
        print(error)
    with contextlib.suppress(KeyError), transaction.atomic():
        ship.submit("rolled back", connection=connection)
        raise KeyError
    with transaction.atomic():
        connection.cursor().execute("INSERT INTO orders VALUES (7)")
        ship.submit(sys.argv[2], subject="line", connection=connection)
        with contextlib.suppress(KeyError), transaction.atomic():
            ship.submit("undone with its savepoint", connection=connection)
            raise KeyError
        ship.submit("by alias", subject="line", connection=connections["default"])
"""


@pytest.mark.slow
def test_djangos_connection_inside_atomic(target, ship):
    ran = run_python(DJANGO, target, TRICKY)
    assert (ran.stderr, "transaction.atomic()" in ran.stdout) == ("", True)
    assert ship.recover() == [TRICKY, "by alias"]
    assert sql(target, "SELECT id FROM orders") == [(7,)]
