"""A subject's state, as operators see it."""

from typing import Any

from journal.admin.large_values import LargeValues
from journal.engine.redactor import Redactor
from journal.model.records import Row, plain
from journal.model.redaction import HIDDEN
from journal.store.database import Tx
from journal.store.operator import subjects
from journal.store.queries import state

MOST_VALUES = 50


def shown_state(
    tx: Tx, row: Row, subject: str, redactor: Redactor, large: LargeValues
) -> tuple[dict[str, Any], int]:
    """The first values by name, and how many there are.

    State gathers what many intents have seen, and outlasts them. Their secrets cannot all be
    looked up, so where there may be any, each value is hidden whole.
    """
    stored = state.of_subject(tx, row.domain, subject)
    first = list(stored)[:MOST_VALUES]
    kinds = redactor.redacting_kinds
    if stored and kinds and subjects.may_have_seen(tx, row.domain, subject, kinds):
        return {redactor.text(row, name): HIDDEN for name in first}, len(stored)
    return {name: plain(large.shown(stored[name])) for name in first}, len(stored)
