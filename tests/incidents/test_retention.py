"""What pruning and erasing leave of an orchestration."""

import threading
from datetime import timedelta

import pytest
from incidents.outages import fail, shop
from operating import scenes
from support import eventually, sql

from journal import Defer, Journal, RetryPolicy, admin
from journal.admin import Filter
from journal.admin.pruning import prune_expired

SECRET = "tell-no-one"


def finish(journal):
    eventually(lambda: journal.recover() and not admin.list_intents(journal, state="open"))


def ids_left(target):
    return [each for (each,) in sql(target, "SELECT id FROM journal_intents ORDER BY id")]


def use_everything(journal):
    provider = shop(journal)

    @journal.operation("research")
    def research(intent, topic):
        intent.emit(topic)
        intent.map("all", provider.charge, [topic] * 3, concurrency=1, return_exceptions=True)
        intent.step("note", str, intent.receive("approval"))

    research.submit(SECRET, subject="desk")
    eventually(lambda: journal.recover() and admin.show(journal, 1).waits == ["message:approval"])
    admin.answer(journal, 1, SECRET, reason="fine")
    finish(journal)


@pytest.mark.slow
def test_pruning_leaves_no_row_of_an_intent_in_any_table(journal, target):
    use_everything(journal)
    assert admin.prune(journal, 0).intents == 5
    filled = {name for name, rows in scenes.contents(target).items() if rows}
    of_no_intent = "owners", "receipts", "version", "standing", "limits", "limit_starts"
    assert filled <= {"sqlite_sequence", *(f"journal_{name}" for name in of_no_intent)}


def test_erasing_leaves_none_of_its_data_in_any_table(journal, target):
    use_everything(journal)
    assert SECRET in repr(scenes.contents(target))
    assert len(admin.erase(journal, Filter(newer_than=3600), reason="asked").ids) == 5
    assert SECRET not in repr(scenes.contents(target))


@pytest.mark.slow
@pytest.mark.parametrize("generations", [1, 2])
def test_the_children_that_an_open_fork_reads_are_kept(journal, generations):
    paid = []
    read = journal.operation("read")(lambda intent, page: paid.append(page) or page)

    @journal.operation("research")
    def research(intent, _):
        notes = [read.run("cover"), *intent.map("all", read, ["a", "b"])]
        return intent.step("write", list, notes)

    research.run(None)
    latest = 1
    for _ in range(generations):
        finish(journal)
        latest = journal.fork(latest, from_step="write").id
    erased = admin.erase(journal, Filter(kind="read"), reason="asked")
    assert (erased.ids, len(erased.refused)) == ([], 3)
    for _ in range(2):
        assert admin.prune(journal, 0).kept >= 3
    finish(journal)
    assert (journal.result(latest), sorted(paid)) == (["cover", "a", "b"], ["a", "b", "cover"])
    admin.prune(journal, 0)
    assert admin.list_intents(journal) == []


@pytest.mark.slow
def test_a_worker_keeps_what_is_open_or_young_and_prunes_the_rest(journal, target):
    use_everything(journal)
    waiting = journal.submit("later", None, delay=3600).id
    sql(target, "UPDATE journal_intents SET settled_at = '2020-01-01 00:00:00.000' WHERE id <= 5")
    with Journal(target, keep=timedelta(days=1)) as keeping:
        young = keeping.operation("young")(lambda intent, _: None).submit(None).id
        worker = threading.Thread(target=keeping.work, kwargs={"poll": 0.05})
        worker.start()
        keeping.result(young, timeout=60)
        eventually(lambda: ids_left(target) == [waiting, young])
    worker.join()
    assert sql(target, "SELECT * FROM journal_events") == []


def test_expiry_goes_batch_by_batch_past_what_must_stay(journal, target):
    provider = shop(journal)
    provider.mail.submit(None, delay=3600)
    provider.down = False
    provider.charge.run_many(range(3))
    for _ in range(9):
        sql(
            target,
            "INSERT INTO journal_intents (domain, kind, state, created_at, settled_at, payload)"
            " SELECT domain, kind, state, created_at, settled_at, payload FROM journal_intents"
            " WHERE state = 'done'",
        )
    long_ago = "'2020-01-01 00:00:00.000'"
    sql(target, f"UPDATE journal_intents SET created_at = {long_ago}")
    sql(target, f"UPDATE journal_intents SET settled_at = {long_ago} WHERE state = 'done'")
    [young] = fail(journal, provider.charge, 1)
    sizes = [len(ids_left(target))]
    while prune_expired(journal._engine, 3600):
        sizes.append(len(ids_left(target)))
    assert sizes[:5] == [1538, 1039, 539, 39, 2]
    assert ids_left(target) == [1, young]


def test_erasing_removes_the_reason_that_the_intent_left_on_a_limit(journal, target):
    deferred = set()

    @journal.operation("call")
    def call(intent, pair: tuple[str, str]):
        if intent.id not in deferred:
            deferred.add(intent.id)
            raise Defer(0, limit=pair[0], why=f"429 for {pair[1]}")

    for limit, who in ("mine", SECRET), ("theirs", "someone else"):
        journal.limit(limit, concurrency=1)
        call.run((limit, who), key=limit)
    assert admin.erase(journal, Filter(key="mine"), reason="asked").ids == [1]
    reasons = sql(target, "SELECT deferred_why FROM journal_limits ORDER BY name")
    assert reasons == [(None,), ("429 for someone else",)]


def test_a_failed_fork_can_be_retried_after_its_original_is_pruned(journal, target):
    paid, broken = [], [True]
    read = journal.operation("read")(lambda intent, page: paid.append(page) or page)

    @journal.operation("research", retry=RetryPolicy(attempts=1))
    def research(intent, _):
        notes = [read.run("cover"), *intent.map("all", read, ["a"])]
        return intent.step("write", lambda: 1 / 0 if broken else notes)

    research.submit(None)
    finish(journal)
    sql(target, "UPDATE journal_intents SET settled_at = '2020-01-01 00:00:00.000'")
    fork = journal.fork(1, from_step="write").id
    finish(journal)
    assert (admin.prune(journal, 3600).kept, ids_left(target)) == (2, [2, 3, fork])
    broken.clear()
    admin.retry(journal, fork, reason="fixed")
    finish(journal)
    assert (journal.result(fork), paid) == (["cover", "a"], ["cover", "a"])
    assert admin.prune(journal, 0).intents == 3
