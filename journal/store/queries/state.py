"""The values that belong to subjects. A value's version is the id of the intent that wrote it."""

import json
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from journal.model.codec.large import Large
from journal.store.database import Tx
from journal.store.queries import chunks
from journal.store.queries.catalog import SUBJECT_CHARS
from journal.store.schema.conversations import state_values
from journal.store.schema.core import intents, steps
from journal.store.schema.incidents import subjects as by_subject
from journal.store.sql import Statement, among, among_ids, as_json, assignments, param

ABSENT = 0
"""The version of a name that has no value."""

_c, _on = state_values.c, by_subject.c


def _of_subject() -> sa.ColumnElement[bool]:
    return sa.and_(_c.domain == param("domain"), _c.subject == param("subject"))


def _named() -> sa.ColumnElement[bool]:
    return sa.and_(_of_subject(), _c.name == param("name"))


_GET = Statement(lambda: sa.select(_c.intent_id, _c.value).where(_named()))
_VERSION = Statement(lambda: sa.select(_c.intent_id).where(_named()))
_ALL = Statement(lambda: sa.select(_c.name, _c.value).where(_of_subject()))
_PUT = Statement(
    lambda: state_values.insert().values(assignments(state_values, _c.keys())),
    " ON CONFLICT (domain, subject, name) DO UPDATE SET"
    " intent_id = excluded.intent_id, updated_at = excluded.updated_at, value = excluded.value",
)
_DELETE = Statement(lambda: state_values.delete().where(_named()))
_ERASE = Statement(lambda: state_values.delete().where(_of_subject()))
_WITH_NOTE = Statement(
    lambda: sa.select(sa.func.min(intents.c.id)).where(
        among_ids(intents.c.id, "ids"),
        intents.c.subjects == param("subjects"),
        steps.c.intent_id == intents.c.id,
        steps.c.name == param("note"),
    )
)
_SUBJECTS_OF = Statement(
    lambda: (
        sa.select(intents.c.subjects)
        .where(among_ids(intents.c.id, "ids"), intents.c.subjects.is_not(None))
        .distinct()
    )
)
_LATEST_OF_KINDS = Statement(
    lambda: (
        sa.select(intents.c.id, intents.c.kind)
        .where(_on.domain == param("domain"), _on.subject == param("subject"))
        .where(intents.c.id == _on.intent_id, among(intents.c.kind.concat(""), "kinds"))
        .order_by(_on.intent_id.desc())
        .limit(param("most"))
    )
)


def holder(domain: str, subject: str) -> str:
    """The name under which a subject holds the chunks of its large values."""
    return f"state {chunks.of_subject(domain, subject)}"


def lock(tx: Tx, domain: str, subject: str) -> None:
    chunks.lock(tx, holder(domain, subject))


def version(tx: Tx, domain: str, subject: str, name: str) -> int:
    found = tx.one(_VERSION, domain=domain, subject=subject, name=name)
    return found[0] if found else ABSENT


def get(
    tx: Tx, domain: str, subject: str, name: str, at_hand: Large | None = None
) -> tuple[int, str | None]:
    """A value's version and its stored text. If that is the one `at_hand`, no chunk is read."""
    found = tx.one(_GET, domain=domain, subject=subject, name=name)
    if found and at_hand and at_hand.stored_as == found[1]:
        return found[0], at_hand
    return (found[0], chunks.get(tx, found[1])) if found else (ABSENT, None)


def of_subject(tx: Tx, domain: str, subject: str) -> dict[str, str]:
    """Each value's column, for `chunks.get` or `chunks.shown`, in the order of their names."""
    return dict(sorted(tx.all(_ALL, domain=domain, subject=subject)))


def put(tx: Tx, domain: str, subject: str, name: str, text: str, writer_id: int) -> None:
    text = chunks.put(tx, chunks.of_subject(domain, subject), holder(domain, subject), name, text)
    named = {"domain": domain, "subject": subject, "name": name}
    tx.run(_PUT, **named, value=text, intent_id=writer_id, updated_at=tx.now)


def delete(tx: Tx, domain: str, subject: str, name: str) -> None:
    chunks.drop(tx, holder(domain, subject), name)
    tx.run(_DELETE, domain=domain, subject=subject, name=name)


def erase(tx: Tx, domain: str, subject: str) -> int:
    """Delete all of a subject's values, and return how many there were."""
    chunks.drop(tx, holder(domain, subject))
    return tx.run(_ERASE, domain=domain, subject=subject)


def first_with_note(tx: Tx, ids: Sequence[int], subjects: str, note: str) -> int | None:
    """The oldest of these intents that has the same `subjects`, and a record of this name."""
    [(found,)] = tx.all(_WITH_NOTE, ids=as_json(ids), subjects=subjects, note=note)
    return found  # type: ignore[no-any-return]


def subjects_of(tx: Tx, ids: Iterable[int]) -> set[str]:
    found = tx.all(_SUBJECTS_OF, ids=as_json(list(ids)))
    return {subject for (listed,) in found for subject in json.loads(listed)}


def latest_of_kinds(
    tx: Tx, domain: str, subject: str, kinds: Sequence[str], most: int
) -> dict[int, str]:
    """The kinds of the latest intents on a subject that have one of these kinds, by id."""
    named = {"domain": domain, "subject": subject[:SUBJECT_CHARS], "most": most}
    return dict(tx.all(_LATEST_OF_KINDS, kinds=as_json(kinds), **named))
