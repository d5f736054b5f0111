"""Whether every large value can be read, and every chunk is needed."""

from collections import Counter

import sqlalchemy as sa

from journal.model.codec import large
from journal.model.errors import Unreadable
from journal.store.database import Tx
from journal.store.operator.health import Check, verdict
from journal.store.queries import chunks as stored
from journal.store.schema.chunks import chunk_data, chunks, holds, scopes
from journal.store.schema.core import intents
from journal.store.sql import Statement, param

_c, _h = chunks.c, holds.c

_SCOPES = Statement(lambda: sa.union(*map(sa.select, (scopes.c.id, _c.scope, _h.scope))))
_HOLDS = Statement(lambda: sa.select(_h.scope, _h.root, _h.intent_id, _h.holder))
_CHUNKS = Statement(
    lambda: (
        sa.select(_c.id, _c.key, _c.key_rest, _c.uses, _c.children)
        .where(_c.scope == param("scope"))
        .order_by(_c.id)
    )
)
_OF_NO_INTENT = Statement(
    lambda: (
        sa.select(_h.intent_id)
        .distinct()
        .where(_h.intent_id > 0, ~sa.exists().where(intents.c.id == _h.intent_id))
    )
)
_STRAY_DATA = Statement(
    lambda: sa.select(chunk_data.c.id).where(~sa.exists().where(_c.id == chunk_data.c.id))
)


def check(tx: Tx) -> Check:
    held: dict[int, list[tuple[int, str]]] = {}
    for scope, root, intent_id, holder in tx.all(_HOLDS):
        held.setdefault(scope, []).append((root, holder or f"intent {intent_id}"))
    lost: dict[str, None] = {}
    spare = [f"the deleted intent {each} still holds chunks" for (each,) in tx.all(_OF_NO_INTENT)]
    spare += [f"the data of chunk {each} belongs to nothing" for (each,) in tx.all(_STRAY_DATA)]
    for (scope,) in tx.all(_SCOPES):
        rows, values = tx.all(_CHUNKS, scope=scope), held.get(scope, [])
        try:
            sound = _sound(tx, scope, rows)
        except Unreadable as error:
            if tx.keyring is not None and tx.keyring.lacked():
                return Check("large values", "warning", f"not checked: {error}")
            lost[f"a value of {values[0][1] if values else 'nothing'}: {error}"] = None
            continue
        lost |= {f"a value of {by} is damaged": None for root, by in values if root not in sound}
        needed = Counter(root for root, _ in values)
        needed.update(child for *_, children in rows for child in stored.children_in(children))
        for chunk_id, _, _, uses, _ in rows:
            if uses < needed[chunk_id]:
                lost[f"chunk {chunk_id} counts too few uses, and would be deleted too soon"] = None
            elif uses > needed[chunk_id] or not uses:
                spare.append(f"chunk {chunk_id} counts too many uses, and would never be deleted")
    is_well = f"all {sum(map(len, held.values())):,} can be read"
    return verdict("large values", list(lost) or spare, is_well, "problem" if lost else "warning")


def _sound(tx: Tx, scope: int, rows: list[tuple[int, int, int, int, str | None]]) -> set[int]:
    """The chunks that, with all below them, are what their keys say. A child's id is the lower."""
    salt, digests = stored.salt_of(tx, scope) or b"", dict[int, bytes]()
    for some in stored.batches(rows):
        pieces = stored.pieces(tx, [row[0] for row in some])
        for chunk_id, key, rest, _, children in some:
            if chunk_id in pieces:
                digest = large.digest_of_piece(pieces[chunk_id])
            else:
                below = stored.children_in(children)
                digest = large.digest_of_list(digests.get(each, b"") for each in below)
            if stored.key_of(salt, digest) == (key, rest):
                digests[chunk_id] = digest
    return set(digests)
