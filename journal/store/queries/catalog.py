"""How intents are found by subject and by kind long after they have settled.

An index on the kind would add a page to every commit on SQLite. Instead, once in `BLOCK` ids, the
kinds that occur in the finished block are noted. SQLite gives out ids in order, so such a
block gains no rows. PostgreSQL promises no such order, and has the index instead.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.core import intents
from journal.store.schema.incidents import kind_blocks, subjects
from journal.store.sql import Statement, assignments, param, unless_present

BLOCK = 1024
SUBJECT_CHARS = 200
"""Only this many of a subject's first characters are indexed."""

_MOST_BLOCKS_AT_ONCE = 32
_b, _c = kind_blocks.c, intents.c


def _is_mark() -> sa.ColumnElement[bool]:
    """The row that holds the first block not yet noted. No domain is named by the empty string."""
    return sa.and_(_b.domain == "", _b.kind == "")


@Statement
def _NOTE_KINDS() -> sa.ClauseElement:
    kinds = sa.select(_c.domain, _c.kind, _c.id // BLOCK).distinct()
    within = kinds.where(_c.id >= param("start"), _c.id < param("end"))
    return kind_blocks.insert().from_select(_b.keys(), within)


_MARK = Statement(lambda: sa.select(_b.block).where(_is_mark()))
_UNMARK = Statement(lambda: kind_blocks.delete().where(_is_mark()))
_SET_MARK = Statement(lambda: kind_blocks.insert().values(domain="", kind="", block=param("block")))
_FIRST_FROM = Statement(lambda: sa.select(sa.func.min(_c.id)).where(_c.id >= param("start")))
_BLOCKS = Statement(
    lambda: sa.select(_b.block).where(_b.domain == param("domain"), _b.kind == param("kind"))
)
_ADD_SUBJECT = unless_present(
    lambda: subjects.insert().values(assignments(subjects, subjects.c.keys()))
)


def note_subjects(tx: Tx, domain: str, intent_id: int, names: Iterable[str]) -> None:
    for name in names:
        tx.run(_ADD_SUBJECT, domain=domain, subject=name[:SUBJECT_CHARS], intent_id=intent_id)


def begins_block(intent_id: int) -> bool:
    return not intent_id % BLOCK


def note_kinds(tx: Tx, new_id: int) -> None:
    """Note the kinds in the blocks before `new_id`, including any that an earlier call missed."""
    if tx.dialect != "sqlite" or (unnoted := first_unnoted(tx)) >= new_id:
        return
    [(start,)] = tx.all(_FIRST_FROM, start=unnoted)
    block = min((start or new_id) // BLOCK + _MOST_BLOCKS_AT_ONCE, new_id // BLOCK)
    tx.run(_NOTE_KINDS, start=start, end=block * BLOCK)
    tx.run(_UNMARK)
    tx.run(_SET_MARK, block=block)


def first_unnoted(tx: Tx) -> int:
    """The first id whose block is not noted yet. A search must read the rows from there on."""
    mark = tx.one(_MARK)
    return mark[0] * BLOCK if mark else 0


def blocks_of(tx: Tx, domain: str, kind: str) -> list[range]:
    """The ranges of ids in which a kind occurs, in order."""
    blocks = sorted(each for (each,) in tx.all(_BLOCKS, domain=domain, kind=kind))
    return [range(each * BLOCK, (each + 1) * BLOCK) for each in blocks]
