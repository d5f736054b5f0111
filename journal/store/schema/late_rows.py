"""The index of rows that took long to settle.

An index of all rows by `settled_at` would add a page to every commit. A search for what has settled
lately finds the quick ones by their ids instead, which follow the clock.
"""

import sqlalchemy as sa

from journal.store.schema.core import intents

LATE_S = 600
IS_LATE = {
    "sqlite": sa.text(
        "settled_at IS NOT NULL AND substr(settled_at, 1, 15) <> substr(created_at, 1, 15)"
    ),
    "postgresql": sa.text(
        "settled_at IS NOT NULL AND settled_at - created_at >= interval '10 minutes'"
    ),
}
"""True of every row that took `LATE_S` or longer, and of few quick ones."""

sa.Index(
    "journal_intents_late",
    *(intents.c.domain, intents.c.settled_at),
    sqlite_where=IS_LATE["sqlite"],
    info={"postgresql": {"where": IS_LATE["postgresql"]}},
)
