"""Writers on PostgreSQL that last looked at the journal's keys before `encrypt` changed them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from encryption.tools import NEW, OLD, SECRET
from support import connect, eventually, sql

from journal import Journal, StorageError, admin
from journal.engine.heartbeat import Heartbeat
from journal.model import crash_points

pytestmark = pytest.mark.parametrize("target", ["postgres"], indirect=True)


@pytest.fixture
def paused(target, monkeypatch):
    """Makes an owner on another machine that never renews its lease. Returns its operation."""
    monkeypatch.setattr(Heartbeat, "renew_lease", lambda _: None)
    opened = []

    def start(keys=None, lease=0.05):
        opened.append(journal := Journal(target, encryption_keys=keys, lease=lease))
        job = journal.operation("job")(lambda intent, text: text)
        job.submit("early")
        sql(target, "UPDATE journal_owners SET machine = 'far', boot = 'another'")
        return job

    yield start
    for journal in opened:
        journal.close()


def encrypt(url, *keys):
    eventually(lambda: not sql(url, "SELECT 1 FROM journal_owners WHERE lease_until > now()"))
    with Journal(url, encryption_keys=keys) as journal:
        admin.encrypt(journal)


def payloads(url):
    """They are all encrypted, and the new key alone reads them."""
    rows = sql(url, "SELECT id, payload FROM journal_intents ORDER BY id")
    assert all(payload.startswith("enc1:") for _, payload in rows)
    with Journal(url, encryption_keys=[NEW]) as journal:
        return [journal.get(each).payload for each, _ in rows]


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["no key", "a retired key"])
def test_an_owner_whose_lease_has_ended_does_not_write_as_it_did(target, paused, keys):
    job = paused(keys or None)
    encrypt(target, NEW, *keys)
    with connect(target) as connection:
        connection.autocommit = False
        with pytest.raises(StorageError, match="give it the journal's key"):
            job.submit(SECRET, connection=connection)
    with pytest.raises(StorageError, match="give it the journal's key"):
        job.submit(SECRET)
    assert payloads(target) == ["early"]


def test_one_that_has_the_new_key_too_goes_on_with_that(target, paused):
    job = paused([OLD, NEW])
    encrypt(target, NEW, OLD)
    job.submit(SECRET)
    assert payloads(target) == ["early", SECRET]


def test_a_write_that_began_within_the_lease_is_waited_for(target, paused, monkeypatch):
    job, has_written, may_commit = paused(lease=3600), threading.Event(), threading.Event()

    def pause_once(label):
        if label.startswith("before committing") and not has_written.is_set():
            has_written.set()
            may_commit.wait(60)

    monkeypatch.setattr(crash_points, "watcher", pause_once)
    with ThreadPoolExecutor() as pool:
        submitting = pool.submit(job.submit, SECRET)
        assert has_written.wait(60)
        sql(target, "UPDATE journal_owners SET lease_until = now()")
        encrypting = pool.submit(encrypt, target, NEW)
        eventually(lambda: sql(target, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        may_commit.set()
        submitting.result(), encrypting.result()
    assert payloads(target) == ["early", SECRET]


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["no key", "a retired key"])
def test_a_transaction_with_an_older_snapshot_is_refused(target, paused, keys):
    job = paused(keys or None)
    with connect(target) as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        encrypt(target, NEW, *keys)
        with pytest.raises(StorageError, match="roll your transaction back"):
            job.submit(SECRET, connection=connection)
        connection.execute("COMMIT")
    assert payloads(target) == ["early"]
