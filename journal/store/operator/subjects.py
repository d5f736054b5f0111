"""What is known of all the intents on one subject."""

from collections.abc import Iterable

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.queries.catalog import SUBJECT_CHARS
from journal.store.schema.core import intents, seen, steps
from journal.store.schema.incidents import subjects
from journal.store.sql import Statement, among, param, text_list

_c, _s = intents.c, subjects.c


@Statement
def _MAY_HAVE_SEEN() -> sa.ClauseElement:
    child = intents.alias("child")
    has_relatives = _c.parent_id.is_not(None), sa.exists().where(child.c.parent_id == _c.id)
    has_read_others = (
        sa.exists().where(seen.c.intent_id == _c.id),
        sa.exists().where(steps.c.intent_id == _c.id, steps.c.message_id.is_not(None)),
    )
    return (
        sa.select(_c.id)
        .where(_s.domain == param("domain"), _s.subject == param("subject"), _c.id == _s.intent_id)
        .where(sa.or_(among(_c.kind.concat(""), "kinds"), *has_relatives, *has_read_others))
        .limit(1)
    )


def may_have_seen(tx: Tx, domain: str, subject: str, kinds: Iterable[str]) -> bool:
    """Whether an intent on the subject is of one of these kinds, or had values from another."""
    named = {"domain": domain, "subject": subject[:SUBJECT_CHARS], "kinds": text_list(kinds)}
    return tx.one(_MAY_HAVE_SEEN, **named) is not None
