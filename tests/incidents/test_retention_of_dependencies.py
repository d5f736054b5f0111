"""Pruning and erasing, where one intent has seen the outcome of another that is not its child.

The links are written by hand here, to reach every arrangement. `replay/` has handlers make them.
"""

import pytest
from incidents.outages import ONCE, fail, shop
from support import sql

from journal import admin
from journal.admin import Filter


def note(target, *pairs):
    for reader, other in pairs:
        sql(target, f"INSERT INTO journal_seen VALUES ({reader}, {other})")


def age(target, *ids):
    chosen = ", ".join(map(str, ids))
    long_ago = "'2020-01-01 00:00:00.000'"
    sql(target, f"UPDATE journal_intents SET settled_at = {long_ago} WHERE id IN ({chosen})")


def prune(journal, target):
    admin.prune(journal, 3600)
    return [each for (each,) in sql(target, "SELECT id FROM journal_intents ORDER BY id")]


def erase(journal, *ids, **options):
    return admin.erase(journal, Filter(ids=ids), reason="asked", vacuum=False, **options)


@pytest.fixture
def make(journal):
    """`make(state)` gives the id of a new intent in that state."""
    provider = shop(journal)
    succeed = journal.operation("succeed")(lambda intent, _: None)
    undone = journal.operation("undone", retry=ONCE)(lambda intent, _: 1 / 0)
    undone.undo(lambda intent, _: None)

    def make(state):
        if state == "pending":
            return succeed.submit(None, delay=3600).id
        operation = {"done": succeed, "failed": provider.mail, "undone": undone}[state]
        return fail(journal, operation, 1)[0]

    return make


@pytest.mark.parametrize(
    ("state", "is_kept"), [("pending", True), ("failed", True), ("done", False), ("undone", False)]
)
def test_an_outcome_stays_while_an_intent_that_saw_it_could_replay(
    journal, target, make, state, is_kept
):
    shared, reader = make("done"), make(state)
    note(target, (reader, shared))
    age(target, shared)
    refused = erase(journal, shared, dry_run=True).refused
    assert [f"needed by intent {reader} " in each.why for each in refused] == [True] * is_kept
    assert (shared in prune(journal, target)) == is_kept


def test_old_failures_go_with_what_they_saw_even_if_they_saw_each_other(journal, target, make):
    ids = shared, first, second = make("done"), make("failed"), make("failed")
    note(target, (first, shared), (first, second), (second, first))
    age(target, *ids)
    assert prune(journal, target) == sql(target, "SELECT * FROM journal_seen") == []


@pytest.mark.parametrize("kept_as", ["a child", "a seen outcome"])
def test_an_old_failure_that_is_kept_keeps_what_it_saw(journal, target, make, kept_as):
    ids = shared, keeper, failed = make("done"), make("pending"), make("failed")
    note(target, (failed, shared))
    if kept_as == "a child":
        sql(target, f"UPDATE journal_intents SET parent_id = {keeper} WHERE id = {failed}")
    else:
        note(target, (keeper, failed))
    age(target, shared, failed)
    assert prune(journal, target) == list(ids)
    erased = erase(journal, shared, failed)
    assert (erased.ids, [each.id for each in erased.refused]) == ([], [shared, failed])


def test_one_erasure_takes_a_failed_intent_and_what_it_saw(journal, target, make):
    ids = shared, first, second = make("done"), make("failed"), make("failed")
    note(target, (first, shared), (first, second), (second, first))
    assert "erase that one too" in erase(journal, shared).refused[0].why
    assert erase(journal, *ids, dry_run=True).ids == erase(journal, *ids).ids == list(ids)
    assert sql(target, "SELECT * FROM journal_seen") == []


@pytest.mark.parametrize("how", ["pruned", "erased"])
def test_no_retry_once_what_it_saw_has_gone_before_it(journal, target, make, how):
    """As when a pruning or an erasure of both is stopped between its transactions."""
    shared, reader = make("done"), make("failed")
    age(target, shared)
    prune(journal, target) if how == "pruned" else erase(journal, shared)
    note(target, (reader, shared))
    with pytest.raises(admin.Refused, match=f"outcome of intent {shared}, which has been pruned"):
        admin.retry(journal, reader, reason="fixed")


def test_the_children_of_an_open_parent_are_not_erased(journal):
    child = journal.operation("child")(lambda intent, _: None)

    @journal.operation("parent")
    def parent(intent, _):
        child.run(1), child.run(2, key="own key"), child.submit(3)
        intent.receive("approval")

    parent.submit(None)
    journal.recover()
    erased = admin.erase(journal, Filter(kind="child", state="done"), reason="asked", vacuum=False)
    assert erased.ids == []
    assert ["its open parent" in each.why for each in erased.refused] == [True] * 3
