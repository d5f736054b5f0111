"""Rows to which a later release gave a meaning. This one leaves them as they are."""

import contextlib

import pytest
from operating import scenes
from support import sql

from journal import Journal, JournalError, admin

OPEN = "pending", "running", "uncertain"


@pytest.fixture
def later(target, ids):
    sql(target, "UPDATE journal_intents SET needs_format = '9999'")
    with Journal(target) as journal:
        yield journal


def rows(target):
    columns = "id, state, attempt, fence, result, settled_at"
    return sql(target, f"SELECT {columns} FROM journal_intents ORDER BY id")


def test_they_are_not_run_taken_over_probed_or_expired(later, target, ids):
    operations = scenes.operations(later, fixed=True)
    operations.charge.probe(lambda intent, _: True)
    sql(target, "UPDATE journal_intents SET deadline_at = created_at WHERE key = 'blocked'")
    sql(target, "UPDATE journal_intents SET in_doubt = true WHERE key = 'uncertain'")
    before = rows(target)
    assert {*OPEN} <= {each.key for each in later.recover().stuck}
    later.work(until_idle=True)
    with pytest.raises(JournalError, match="format 9999"):
        operations.job.run("ok", key="pending", timeout=10)
    assert rows(target) == before
    assert "format 9999" in repr(admin.explain(later, ids["pending"]))
    assert operations.job.run("ok") == "ran"


def test_no_operator_settles_or_repeats_them(later, target, ids):
    before = rows(target)
    for key, change in {
        "pending": lambda number: admin.cancel(later, number, reason="why not"),
        "failed": lambda number: admin.retry(later, number, reason="why not"),
        "running": lambda number: admin.retry(later, number, reason="why not"),
        "uncertain": lambda number: admin.resolve(later, number, "done", reason="why not"),
        "done": later.fork,
    }.items():
        with pytest.raises(JournalError, match="format 9999"):
            change(ids[key])
    with contextlib.suppress(JournalError):
        later.cancel(ids["pending"])  # At most a request, for the later release to carry out.
    assert rows(target) == before
