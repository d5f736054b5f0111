"""A value that cannot be decrypted holds its intent, and gives no one other data."""

import pytest
from encryption.tools import NEW, OLD, OTHER, SECRET
from support import eventually, sql

from journal import Defer, Journal, RetryPolicy, SchemaError, StorageError, Unreadable, admin

ONCE = RetryPolicy(attempts=1)
STANDING = "SELECT state, attempt FROM journal_intents WHERE kind = 'job' ORDER BY id"


def with_job(target, keys, calls):
    journal = Journal(target, encryption_keys=keys)
    journal.operation("job", retry=RetryPolicy(attempts=2))(lambda intent, text: calls.append(text))
    return journal


@pytest.mark.parametrize("keys", [None, [OTHER]], ids=["none", "wrong"])
def test_without_the_key_nothing_runs_and_nothing_is_written(target, keys, caplog):
    with with_job(target, [OLD], calls := []) as journal:
        waiting = journal.submit("job", SECRET, key="k")
        journal.submit("job", SECRET)
        journal.submit("doubted", SECRET)
    sql(target, "UPDATE journal_intents SET error = payload WHERE key IS NULL")
    sql(target, "UPDATE journal_intents SET state = 'uncertain' WHERE kind = 'doubted'")
    with with_job(target, keys, calls) as journal:
        report = journal.recover()
        assert [("encrypted with key" in each.reason) for each in report.stuck] == [True] * 3
        assert "no intent can run here" in caplog.text
        with pytest.raises(Unreadable, match="which this process lacks"):
            journal.get(waiting.id)
        with pytest.raises(StorageError, match="nothing was recorded"):
            journal.submit("job", SECRET, key="k")
    assert (calls, sql(target, STANDING)) == ([], [("pending", 0)] * 2)
    with with_job(target, [OLD], calls) as journal:
        assert (len(journal.recover().stuck), calls) == (1, [SECRET] * 2)


def test_a_worker_passes_over_what_a_newer_key_wrote(target):
    with with_job(target, [OLD], calls := []) as older:
        older.submit("job", "old")
        with with_job(target, [NEW, OLD], calls) as newer:
            newer.submit("job", "new")
        older.work(until_idle=True)
    assert (calls, sql(target, STANDING)) == (["old"], [("done", 1), ("pending", 0)])


def test_what_a_newer_key_wrote_holds_up_only_those_that_need_it(target):
    with with_job(target, [OLD], calls := []) as older:
        older.submit("job", "old")
        with with_job(target, [NEW, OLD], calls) as newer:
            newer.messages.send("inbox", SECRET)
            admin.pause(newer, "other", reason=SECRET)
        with pytest.raises(Unreadable), older.messages.claim("inbox"):
            pass
        older.recover()
        assert calls == ["old"]
        assert "which this process lacks" in admin.pauses(older)[0].why


def test_a_reader_that_opened_the_journal_before_it_was_encrypted_gets_no_ciphertext(target):
    with Journal(target) as journal:
        job = journal.submit("job", SECRET).id
    keyless, keyed = Journal(target), Journal(target, encryption_keys=[OLD])
    try:
        assert keyless.get(job).payload == keyed.get(job).payload == SECRET
        admin.encrypt(keyed)
        assert keyed.get(job).payload == SECRET
        with pytest.raises(Unreadable):
            keyless.get(job)
    finally:
        keyless.close()
        keyed.close()


def test_keys_do_not_lock_a_program_out_of_a_journal_that_is_not_encrypted(target):
    with Journal(target) as journal:
        journal.limit("api", concurrency=1)
        with pytest.raises(SchemaError, match="a process without keys has it open"):
            Journal(target, encryption_keys=[OLD]).submit("job", None)
        journal.submit("job", None)
    with pytest.raises(SchemaError, match="run `journal db encrypt`"):
        Journal(target, encryption_keys=[OLD]).submit("job", None)
    assert sql(target, "SELECT * FROM journal_keys") == []


PLACES = {
    "step": ("journal_steps", "result", "name = 'paid'"),
    "payload": ("journal_intents", "payload", "kind = 'job'"),
    "child's result": ("journal_intents", "result", "kind = 'child'"),
    "message": ("journal_intents", "payload", "kind = 'messages.deliver'"),
    "state": ("journal_state_values", "value", "true"),
}


def careless(target, paid, is_ready):
    """Its handler would swallow any error, and return something else."""
    journal = Journal(target, encryption_keys=[OLD])
    child = journal.operation("child")(lambda intent, _: "from the child")
    setter = journal.operation("set")(lambda intent, _: intent.state.set("it", "from the state"))

    @journal.operation("job", retry=ONCE)
    def job(intent, payload):
        try:
            found = [payload, intent.step("paid", lambda: paid.append(1) or "from the step")]
            if is_ready:
                return [
                    *found,
                    child.run(None, key="c"),
                    intent.receive("m"),
                    intent.state.get("it"),
                ]
        except Exception:
            return "other data"
        raise Defer(0.001)

    return journal, job, child, setter


@pytest.mark.parametrize("place", PLACES)
def test_a_damaged_value_holds_the_intent_until_it_is_restored(target, place):
    journal, job, child, setter = careless(target, paid := [], is_ready=False)
    with journal:
        child.run(None, key="c")
        setter.run(None, subject="s")
        journal.messages.send("m", "from the message")
        held = job.submit("from the payload", subject="s").id
        journal.recover()
    table, column, where = PLACES[place]
    [(good,)] = sql(target, f"SELECT {column} FROM {table} WHERE {where}")
    bad = good[:30] + ("A" if good[30] != "A" else "B") + good[31:]
    sql(target, f"UPDATE {table} SET {column} = '{bad}' WHERE {where}")

    with careless(target, paid, is_ready=True)[0] as journal:
        stuck = eventually(lambda: (it := journal.recover()).stuck or it.settled)
        assert {each.id: "damaged" in each.reason for each in stuck}[held], stuck
    assert sql(target, STANDING) == [("pending", 0)]

    sql(target, f"UPDATE {table} SET {column} = '{good}' WHERE {where}")
    with careless(target, paid, is_ready=True)[0] as journal:
        eventually(lambda: journal.recover().settled)
        sources = "payload", "step", "child", "message", "state"
        assert (journal.get(held).result, paid) == ([f"from the {it}" for it in sources], [1])
