"""`journal db encrypt`: for a journal that holds plaintext, and for a new key."""

import itertools
import os
import signal
import threading

import pytest
import ready_made
from encryption.tools import (
    NEW,
    OLD,
    OTHER,
    SECRET,
    as_text,
    check_all_is_there,
    places_with,
    plant,
)
from support import in_child, sql

from journal import InvalidInput, Journal, Rejected, SchemaError, Unreadable, admin
from journal.model import crash_points


def encrypt(target, *keys, **options):
    return admin.encrypt(Journal(target, encryption_keys=keys), **options)


def header(target):
    return sql(target, "SELECT payload FROM journal_intents ORDER BY id")[0][0][:23]


@pytest.mark.slow
def test_it_leaves_no_plaintext_and_then_nothing_under_the_old_key(target, cli, monkeypatch):
    plant(target, None)
    assert places_with(target, SECRET)
    assert "JOURNAL_ENCRYPTION_KEYS" in cli("db", "encrypt", target).err
    monkeypatch.setenv("JOURNAL_ENCRYPTION_KEYS", as_text(OLD))
    assert "earlier backups still hold plaintext" in cli("db", "encrypt", target).out
    assert places_with(target, SECRET) == []
    old_header = header(target)

    monkeypatch.setenv("JOURNAL_ENCRYPTION_KEYS", as_text(NEW, OLD))
    assert cli("db", "encrypt", target, "--json").json["retired"] == [old_header[14:22]]
    left = places_with(target, old_header)
    assert "dump" not in left if target.startswith("postgresql") else not left
    assert cli("db", "encrypt", target, "--json").json["rewritten"] == 0
    check_all_is_there(target, [NEW])


def small(target, keys):
    journal = Journal(target, encryption_keys=keys)
    return journal, journal.operation("job")(lambda intent, it: intent.step("s", str, it))


@pytest.mark.slow
@pytest.mark.parametrize("before", [None, [OLD]], ids=["plaintext", "old key"])
def test_killed_at_each_point_it_loses_nothing_and_goes_on(target, tmp_path, before):
    # Once here, so that the forked children need not import and compile again.
    encrypt(ready_made.copy_to(tmp_path / "other.db"), NEW)
    journal, job = small(target, before)
    with journal:
        job.run(SECRET, key="k")

    def killed_at(point):
        def watcher(_, passed=itertools.count()):  # noqa: B008
            if next(passed) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        crash_points.watcher = watcher
        encrypt(target, NEW, OLD)

    # A commit that a run survives is not made again, so the same point lies later each time.
    for kills, point in enumerate([0, 1, 2, 3, 2, 3, 2, 3, 2, 3, 4, 5, 6]):
        if not (code := in_child(lambda point=point: killed_at(point))):
            break
        assert code == -signal.SIGKILL
        reader = Journal(target, encryption_keys=[NEW, OLD])
        assert (reader.get(1).result, reader.steps(1)[0].result) == (SECRET, SECRET), kills
        reader.close()
    assert kills > 6 and not code
    assert places_with(target, SECRET) == []
    journal, job = small(target, [NEW])
    with journal:
        assert job.run(SECRET, key="k") == SECRET


def test_it_refuses_writers_with_another_key_and_works_beside_the_rest(target):
    journal, job = small(target, None)
    with journal:
        job.run_many([*map(str, range(30))])
        with pytest.raises(SchemaError, match="a process without keys has it open"):
            encrypt(target, OLD)
    encrypt(target, OLD)
    with Journal(target, encryption_keys=[OLD, NEW]) as journal:
        journal.limit("api", concurrency=1)
        with pytest.raises(admin.Refused, match="still writes"):
            encrypt(target, NEW, OLD)

    journal, job = small(target, [NEW, OLD])
    with journal:
        writer = threading.Thread(target=lambda: [job.run(str(n)) for n in range(30, 60)])
        writer.start()
        assert encrypt(target, NEW, OLD).rewritten == 90
        writer.join()
    with Journal(target, encryption_keys=[NEW]) as journal:
        assert [journal.get(n + 1).result for n in range(60)] == [*map(str, range(60))]


def test_a_retired_key_is_not_written_with_again(target):
    with Journal(target, encryption_keys=[OLD]) as journal:
        journal.submit("job", "first")
    for keys in [NEW], [OTHER, NEW]:
        with pytest.raises(admin.Refused, match="give that key after the new one"):
            encrypt(target, *keys)
    encrypt(target, NEW, OLD)
    with pytest.raises(InvalidInput, match="was retired"):
        encrypt(target, OLD, NEW)
    with Journal(target, encryption_keys=[OLD, NEW]) as journal:
        second = journal.submit("job", "second").id
    with Journal(target, encryption_keys=[NEW]) as journal:
        assert journal.get(second).payload == "second"


def test_plaintext_that_looks_like_another_journals_ciphertext_is_encrypted_as_text(tmp_path):
    with Journal(elsewhere := tmp_path / "other.db", encryption_keys=[OLD]) as journal:
        journal.submit("job", SECRET)
    [(text,)] = sql(elsewhere, "SELECT payload FROM journal_intents")
    with Journal(path := tmp_path / "journal.db") as journal:

        @journal.operation("refuse")
        def refuse(intent, _):
            raise Rejected(text)

        with pytest.raises(Rejected):
            refuse.run(None)
        assert journal.get(1).error == text
    encrypt(path, OLD)
    with Journal(path, encryption_keys=[OLD]) as journal:
        assert journal.get(1).error == text


def test_a_damaged_value_is_named_and_keeps_the_old_key_needed(target, cli):
    with Journal(target, encryption_keys=[OLD]) as journal:
        journal.submit("job", "damaged")
        journal.submit("job", "whole")
    sql(target, "UPDATE journal_intents SET payload = substr(payload, 1, 51) WHERE id = 1")
    with pytest.raises(Unreadable, match=r"keep the older keys.*payload where id = 1"):
        encrypt(target, NEW, OLD)
    with Journal(target, encryption_keys=[NEW]) as journal:
        assert journal.get(2).payload == "whole"
    assert f"may still have key {header(target)[14:22]}" in cli("db", "current", target).out
