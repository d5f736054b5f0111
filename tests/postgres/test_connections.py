"""URLs, passwords, server settings, locks, and the caller's own transaction."""

import asyncio
import contextlib
import logging
import traceback

import pytest
import sqlalchemy as sa
from support import eventually, run_python, running_python, sql
from worker.tools import NEVER, in_background, reaches, states, working

from journal import InvalidInput, Journal, JournalError, StorageError

PASSWORD = "correct-horse"
WRONG = "battery-staple"


def nothing(intent, payload):
    return None


@pytest.fixture
def guarded_url(postgres_url):
    name = postgres_url.rpartition("/")[2]
    sql(postgres_url, f"CREATE ROLE {name} LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
    return postgres_url.replace("journal@", f"{name}:{PASSWORD}@")


@contextlib.contextmanager
def callers_connection(url, **options):
    driven = url.replace("postgresql:", "postgresql+psycopg:")
    with sa.create_engine(driven, poolclass=sa.NullPool, **options).connect() as connection:
        yield connection


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url.replace(PASSWORD, WRONG),
        lambda url: url.replace(f":{PASSWORD}", "") + f"?password={WRONG}",
        lambda url: url.replace(PASSWORD, f"x@{WRONG}"),
        lambda url: url.replace(PASSWORD, f"x@y/{WRONG}"),
        lambda url: url + "_missing",
        lambda url: url + "?no_such_option=1",
        lambda url: url.replace("127.0.0.1:", "127.0.0.1:port"),
    ],
)
def test_a_url_that_fails_does_not_show_its_password(guarded_url, spoil, caplog):
    url = spoil(guarded_url)
    with caplog.at_level(logging.DEBUG), pytest.raises(JournalError) as caught:
        Journal(url).recover()
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert PASSWORD not in shown
    assert WRONG not in shown


def test_a_worker_that_is_shut_out_logs_no_password_and_comes_back(
    guarded_url, postgres_url, caplog
):
    role = sa.make_url(guarded_url).username
    journal = Journal(guarded_url, busy_timeout=0.1)
    note = journal.operation("note")(nothing)
    note.submit(None, key="before")
    with caplog.at_level(logging.DEBUG), working(journal):
        reaches(journal, "note", "before", "done")
        sql(postgres_url, f"ALTER ROLE {role} NOLOGIN")
        end = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'"
        eventually(lambda: (sql(postgres_url, end), "worker will try again" in caplog.text)[1])
        sql(postgres_url, f"ALTER ROLE {role} LOGIN")
        note.submit(None, key="after")
        reaches(journal, "note", "after", "done")
    assert "***" in repr(journal)
    assert PASSWORD not in caplog.text + repr(journal)


def test_commits_are_flushed_whatever_the_servers_default(postgres_url):
    sql(postgres_url, f"ALTER DATABASE {postgres_url.split('/')[-1]} SET synchronous_commit = off")
    with Journal(postgres_url) as journal, callers_connection(postgres_url) as connection:
        setting = "text DEFAULT current_setting('synchronous_commit')"
        sql(postgres_url, f"ALTER TABLE journal_intents ADD flushed {setting}")
        note = journal.operation("note")(nothing)
        note.run(None)
        note.submit(None, connection=connection)
        connection.commit()
    assert sql(postgres_url, "SELECT flushed FROM journal_intents") == [("on",), ("on",)]


def test_a_lock_held_too_long_is_a_clear_error(postgres_url):
    with Journal(postgres_url, busy_timeout=0.1) as journal:
        note = journal.operation("note")(nothing)
        with callers_connection(postgres_url) as connection:
            note.submit(None, subject="s", connection=connection)
            with pytest.raises(StorageError, match=r"held a lock .* Not recorded"):
                note.run(None, subject="s")
            note.run(None, subject="other")
    assert states(postgres_url) == {"done": 1}


def test_one_transaction_may_lock_more_names_than_the_server_has_room_for(postgres_url):
    def lock_many(tx):
        for n in range(30_000):
            tx.lock(f"name {n}")
        rivals.append(in_background(lambda: journal._engine.write(lock_last, "a test")))
        eventually(lambda: sql(postgres_url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert not rivals[0].done()

    def lock_last(tx):
        tx.lock("name 29999")

    rivals = []
    with Journal(postgres_url) as journal:
        journal._engine.write(lock_many, "a test")
        rivals[0].result(30)


def test_connections_are_few_and_leave_nothing_behind(postgres_url):
    ours = (
        "FROM pg_stat_activity WHERE application_name = 'journal' AND datname = current_database()"
    )

    async def main():
        await asyncio.gather(*(note.arun(n, subject=str(n % 20)) for n in range(100)))

    with Journal(postgres_url) as journal:
        note = journal.operation("note")(nothing)
        asyncio.run(main())
        assert 1 <= len(sql(postgres_url, f"SELECT 1 {ours}")) <= 9
    eventually(lambda: not sql(postgres_url, f"SELECT 1 {ours}"))
    assert sql(postgres_url, "SELECT * FROM journal_receipts") == []


def test_a_forked_child_does_not_keep_its_dead_parents_connections_open(postgres_url):
    source = """
        import os, sys
        from journal import Journal

        Journal(sys.argv[1]).operation("note")(lambda intent, _: None).run(None)
        if os.fork():
            os._exit(0)
        print("forked", flush=True)
        sys.stdin.read()
    """
    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
    with running_python(source, postgres_url) as parent:
        assert parent.stdout.readline() == "forked\n"
        eventually(lambda: not sql(postgres_url, others))


def test_a_forked_child_that_exits_leaves_its_parents_connections_working(postgres_url):
    ended = run_python(
        """
        import os, sys, warnings
        from journal import Journal

        # From 3.12, Python itself warns of any fork beside a thread, such as the lease's.
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        with Journal(sys.argv[1]) as journal:
            note = journal.operation("note")(lambda intent, _: None)
            note.run("before")
            if pid := os.fork():
                os.waitpid(pid, 0)
            note.run("parent" if pid else "child")
        """,
        postgres_url,
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    assert states(postgres_url) == {"done": 3}


def test_an_intent_shares_the_fate_of_the_callers_transaction_and_wakes_a_worker(postgres_url):
    journal = Journal(postgres_url)
    note = journal.operation("note")(nothing)
    with callers_connection(postgres_url) as connection:
        note.submit(None, key="undone", connection=connection)  # Sets the journal up, too.
        connection.rollback()
        with working(journal, poll=NEVER):
            first = note.submit(None, key="kept", subject="s", connection=connection)
            assert note.submit(None, key="kept", connection=connection).id == first.id
            assert journal.get("note", "kept") is None
            connection.commit()
            reaches(journal, "note", "kept", "done")
    assert states(postgres_url) == {"done": 1}


@pytest.mark.parametrize(
    ("isolation", "complaint"),
    [("AUTOCOMMIT", "autocommit"), ("REPEATABLE READ", "use READ COMMITTED")],
)
def test_a_transaction_that_cannot_keep_the_promises_is_refused(postgres_url, isolation, complaint):
    with Journal(postgres_url) as journal:
        note = journal.operation("note")(nothing)
        with callers_connection(postgres_url, isolation_level=isolation) as connection:
            with pytest.raises(InvalidInput, match=complaint):
                note.submit(None, subject="s", connection=connection)
            connection.commit()
    assert states(postgres_url) == {}


def test_a_connection_to_another_journal_is_refused(postgres_server, postgres_url):
    sql(postgres_url, "CREATE SCHEMA other")
    in_schema = f"{postgres_url}?options=-csearch_path%3Dother"
    with Journal(postgres_url) as journal:
        note = journal.operation("note")(nothing)
        for url in postgres_server.new_database(), in_schema:
            with Journal(url), callers_connection(url) as connection:
                with pytest.raises(InvalidInput, match="must be a connection to the journal"):
                    note.submit(None, connection=connection)
                connection.commit()
            assert states(url) == {}
