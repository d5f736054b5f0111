"""A search for what has settled lately finds it, however long ago it was recorded."""

import pytest
from support import sql

from journal import admin


@pytest.mark.parametrize("kind", [None, "op"])
def test_old_intents_that_were_just_done_are_found_among_many_old_ones(journal, target, kind):
    op, long_ago = journal.operation("op")(lambda *_: None), "'2020-01-01 00:00:00.000'"
    op.run(None)
    sql(target, f"UPDATE journal_intents SET created_at = {long_ago}")
    sql(
        target,
        f"""
        WITH RECURSIVE ids (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < 3000)
        INSERT INTO journal_intents (domain, kind, state, created_at, settled_at, payload)
        SELECT 'default', 'op', 'done', {long_ago}, {long_ago}, 'null' FROM ids
        """,
    )
    op.run(None)
    found = admin.list_intents(journal, state="done", since=3600, kind=kind)
    assert [each.id for each in found] == [3002, 1]
    found = admin.list_intents(journal, since=3600, kind=kind, older_than=86_400)
    assert [each.id for each in found] == [1]
