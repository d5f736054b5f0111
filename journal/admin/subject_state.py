"""A subject's state, as operators see it."""

from collections.abc import Iterable
from typing import Any

from journal.admin.large_values import LargeValues
from journal.engine.redactor import Redactor
from journal.model.records import Row, plain
from journal.model.redaction import HIDDEN
from journal.store.database import Tx
from journal.store.operator import erasing, subjects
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
    if stored and kinds and _may_hold_secrets(tx, row.domain, subject, kinds):
        return {redactor.text(row, name): HIDDEN for name in first}, len(stored)
    return {name: plain(large.shown(stored[name])) for name in first}, len(stored)


def _may_hold_secrets(tx: Tx, domain: str, subject: str, kinds: Iterable[str]) -> bool:
    """Of a writer that was pruned, not even the kind is known."""
    has_lost_a_writer = None in erasing.state_writers(tx, domain, subject).values()
    return has_lost_a_writer or subjects.may_have_seen(tx, domain, subject, kinds)
