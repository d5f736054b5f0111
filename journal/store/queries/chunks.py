"""Storing a large value as a tree of chunks, of which each is stored once in its scope.

The value's own column gets a reference, and a *hold* keeps its root. A chunk counts its uses by
holds and by other chunks, and goes in the transaction that ends the last. Whoever changes a
scope's chunks has its lock.
"""

import contextlib
import hashlib
import io
import secrets
import struct
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from journal.model.codec import MAX_BYTES, large
from journal.model.codec.large import REFERENCE, Chunk, Large, Reference
from journal.model.errors import StorageError, Unreadable
from journal.store.database import Tx
from journal.store.schema.chunks import chunk_data, chunks, holds, scopes
from journal.store.sql import Statement, among_ids, as_json, assignments, param

T = TypeVar("T")
Holder = int | str
"""An intent's id, or a name for anything else that has values."""
Key = tuple[int, int]

_PIECES_AT_ONCE, _LONGEST_NAME = 128, 200
_c, _h = chunks.c, holds.c
_halves = struct.Struct(">qq").unpack
_children = msgspec.json.Decoder(list[int]).decode


class Damaged(Unreadable):
    """A large value cannot be put together from its chunks."""

    def __init__(self, why: object) -> None:
        super().__init__(
            f"a large value is damaged ({why}); run `journal doctor`, and restore a backup"
        )


class _Hold(NamedTuple):
    intent_id: int
    holder: str
    name: str
    scope: int
    root: int


def _insert(table: sa.Table, *without: str) -> Statement:
    names = [each.name for each in table.c if each.name not in without]
    return Statement(lambda: table.insert().values(assignments(table, names)))


def _are(*columns: sa.Column[Any]) -> list[sa.ColumnElement[bool]]:
    return [each == param(each.name) for each in columns]


def _chosen() -> sa.ColumnElement[bool]:
    # The sum keeps a planner from searching by scope, which would read all of that.
    return sa.and_(among_ids(_c.id, "ids"), _c.scope + 0 == param("scope"))


_ADD_SCOPE, _ADD_DATA, _ADD_HOLD = map(_insert, (scopes, chunk_data, holds))
_ADD_CHUNK = _insert(chunks, "id")
_SALT = Statement(lambda: sa.select(scopes.c.salt).where(scopes.c.id == param("scope")))
_BY_KEY = Statement(
    lambda: sa.select(_c.key, _c.key_rest, _c.id).where(*_are(_c.scope), among_ids(_c.key, "keys"))
)
_SCOPE_OF = Statement(lambda: sa.select(_c.scope).where(*_are(_c.id)))
_LISTS = Statement(
    lambda: sa.select(_c.id, _c.children).where(among_ids(_c.id, "ids"), _c.children.is_not(None))
)
_DATA = Statement(lambda: sa.select(chunk_data).where(among_ids(chunk_data.c.id, "ids")))
_COUNT = Statement(lambda: chunks.update().where(_chosen()).values(uses=_c.uses + param("more")))
_UNUSED = Statement(lambda: sa.select(_c.id, _c.children).where(_chosen(), _c.uses <= 0))
_DELETES = [
    Statement(lambda: chunks.delete().where(among_ids(_c.id, "ids"))),
    Statement(lambda: chunk_data.delete().where(among_ids(chunk_data.c.id, "ids"))),
]
_DELETE_EMPTY_SCOPE = Statement(
    lambda: scopes.delete().where(
        scopes.c.id == param("scope"), ~sa.exists().where(*_are(_c.scope))
    )
)
_HOLD = Statement(lambda: sa.select(holds).where(*_are(*holds.primary_key)))
_HOLDS = Statement(lambda: sa.select(holds).where(*_are(_h.intent_id, _h.holder)))
_HOLDS_OF_INTENTS = Statement(lambda: sa.select(holds).where(among_ids(_h.intent_id, "ids")))
_DELETE_HOLD = Statement(lambda: holds.delete().where(*_are(*holds.primary_key)))


def of_subject(domain: str, subject: str) -> str:
    return as_json(["subject", domain, subject])


def put(tx: Tx, scope: str, holder: Holder, name: str, stored: str) -> str:
    """Make `stored` the holder's value of that name, and return the text for its column.

    A value that is stored already, as in a fork, keeps the chunks that it has.
    """
    place = {**lock(tx, holder), "name": _short(name)}
    old = [_Hold(*each) for each in tx.all(_HOLD, **place)]
    if not stored.startswith(REFERENCE):
        _release(tx, old)
        return stored
    if type(stored) is Large and stored.levels:
        home = _halves(_digest(scope.encode()))[0]
        _lock_scopes(tx, [home, *(each.scope for each in old)])
        root = _store(tx, home, stored, stored.levels[-1][0])
        stored.stored_as = msgspec.structs.replace(stored.reference, root=root).text
        stored = stored.stored_as
    elif found := _share(tx, stored, old):
        home, root = found
    else:
        return str(stored)
    _release(tx, old)
    tx.run(_ADD_HOLD, **place, scope=home, root=root)
    return str(stored)


def _share(tx: Tx, text: str, old: list[_Hold]) -> tuple[int, int] | None:
    """None if there is nothing to change: it is held already, or damaged, as a read will say."""
    try:
        root = Reference.parse(text).root
    except ValueError:
        return None
    if (old and old[0].root == root) or not (found := tx.one(_SCOPE_OF, id=root)):
        return None
    _lock_scopes(tx, [found[0], *(each.scope for each in old)])
    if not _count_uses(tx, found[0], {root: 1}):
        raise StorageError("a large value was deleted while it was being copied; try again")
    return found[0], root


def _store(tx: Tx, scope: int, value: Large, tree: Chunk) -> int:
    """Count one more use of the root. Goes down only as far as chunks are new."""
    if (salt := salt_of(tx, scope)) is None:
        tx.run(_ADD_SCOPE, id=scope, salt=(salt := secrets.token_bytes(16)))
    ids: dict[bytes, int] = {}
    uses, new_by_level = Counter([tree.digest]), []
    level = {tree.digest: tree}
    while level:
        ids |= _find(tx, scope, salt, level)
        new_by_level.append(new := [each for each in level.values() if each.digest not in ids])
        below = [child for each in new for child in each.children or ()]
        uses.update(each.digest for each in below)
        level = {each.digest: each for each in below}
    _count_uses(tx, scope, {chunk_id: uses[digest] for digest, chunk_id in ids.items()})
    for new in filter(None, reversed(new_by_level)):
        rows = []
        for each in new:
            key, rest = key_of(salt, each.digest)
            children = each.children and as_json([ids[child.digest] for child in each.children])
            row = {"scope": scope, "key": key, "key_rest": rest, "uses": uses[each.digest]}
            rows.append(row | {"children": children})
        tx.run_each(_ADD_CHUNK, rows)
        ids |= _find(tx, scope, salt, (each.digest for each in new))
        for some in batches([each for each in new if not each.children]):
            tx.run_each(
                _ADD_DATA, [{"id": ids[e.digest], "data": value.stored_form(e)} for e in some]
            )
    return ids[tree.digest]


def _find(tx: Tx, scope: int, salt: bytes, digests: Iterable[bytes]) -> dict[bytes, int]:
    wanted = {key_of(salt, each): each for each in digests}
    rows = tx.all(_BY_KEY, scope=scope, keys=as_json([key for key, _ in wanted]))
    return {wanted[key, rest]: found for key, rest, found in rows if (key, rest) in wanted}


def salt_of(tx: Tx, scope: int) -> bytes | None:
    found = tx.one(_SALT, scope=scope)
    return found[0] if found else None


def key_of(salt: bytes, digest: bytes) -> Key:
    """Without the salt, which is encrypted with the data, a key confirms no guess of the data."""
    return _halves(_digest(digest, salt))


def get(tx: Tx, text: str) -> str:
    """What was given to `put`, for the text that it returned. Verifies every byte."""
    if not text.startswith(REFERENCE) or type(text) is Large:
        return text
    try:
        reference = Reference.parse(text)
        found = Large.of(reference, _read(tx, reference), [])
    except (ValueError, TypeError) as error:
        raise Damaged(error) from None
    found.stored_as = text
    return found


def get_if_small(tx: Tx, text: str) -> str:
    """`get`, but leaves the reference of one that is damaged, or too large to keep in memory."""
    with contextlib.suppress(Unreadable, ValueError):
        if Reference.parse(text).size <= large.IN_MEMORY_BYTES:
            return get(tx, text)
    return text


def shown(tx: Tx, text: str) -> str:
    """JSON for people to look at: the value, or a sentence on why it is not there."""
    try:
        if text.startswith(REFERENCE) and (size := Reference.parse(text).size) > MAX_BYTES:
            return as_json(f"[a value of {size:,} bytes]")
        return large.as_json(get(tx, text))
    except (Unreadable, ValueError) as error:
        return as_json(f"[{error}]")


def _read(tx: Tx, reference: Reference) -> bytes:
    levels: list[dict[int, list[int]]] = []
    ids = [reference.root]
    while lists := {n: _children(each) for n, each in tx.all(_LISTS, ids=as_json(ids))}:
        if missing := [each for each in ids if each not in lists]:
            raise ValueError(f"chunk {missing[0]} is missing")
        levels.append(lists)
        ids = [child for each in ids for child in lists[each]]
        if len(ids) > reference.size or len(levels) > 64:
            raise ValueError("its chunks form a circle")
    content, digests = io.BytesIO(), {}
    for some in batches(ids):
        found = pieces(tx, some)
        for each in some:
            if (piece := found.get(each)) is None:
                raise ValueError(f"chunk {each} is missing or changed")
            digests[each] = large.digest_of_piece(piece)
            content.write(piece)
    for lists in reversed(levels):
        digests = {n: large.digest_of_list(map(digests.__getitem__, e)) for n, e in lists.items()}
    if digests[reference.root].hex() != reference.digest:
        raise ValueError(f"chunk {reference.root}, or one in it, has changed")
    return content.getvalue()


def pieces(tx: Tx, ids: list[int]) -> dict[int, bytes]:
    """The data of those that are there and can be decompressed."""
    found = {}
    for chunk_id, stored in tx.all(_DATA, ids=as_json(ids)):
        try:
            found[chunk_id] = large.unpack(stored)
        except (ValueError, TypeError):
            continue
    return found


def drop(tx: Tx, holder: Holder, name: str | None = None) -> None:
    """Let go of one of a holder's values, or of all. Call it before their rows are deleted."""
    place = lock(tx, holder)
    found = tx.all(_HOLDS, **place) if name is None else tx.all(_HOLD, **place, name=_short(name))
    _release(tx, [_Hold(*each) for each in found])


def drop_under(tx: Tx, holder: Holder, first_words: Collection[str]) -> None:
    """`drop` for each value whose name begins with one of these words."""
    found = (_Hold(*each) for each in tx.all(_HOLDS, **lock(tx, holder)))
    _release(tx, [each for each in found if each.name.partition(" ")[0] in first_words])


def drop_of_intents(tx: Tx, ids: Collection[int]) -> None:
    _release(tx, [_Hold(*each) for each in tx.all(_HOLDS_OF_INTENTS, ids=as_json(list(ids)))])


def copy(tx: Tx, source: str, target: str) -> None:
    """Have `target` hold the values of `source` too, except under names that it has already."""
    theirs, own = lock(tx, source), lock(tx, target)
    taken = {_Hold(*each).name for each in tx.all(_HOLDS, **own)}
    new = [e for e in map(_Hold._make, tx.all(_HOLDS, **theirs)) if e.name not in taken]
    for scope, roots in _locked_roots(tx, new).items():
        _count_uses(tx, scope, roots)
    tx.run_each(_ADD_HOLD, [each._asdict() | own for each in new])


def _release(tx: Tx, going: list[_Hold]) -> None:
    if not going:
        return
    by_scope = _locked_roots(tx, going)
    tx.run_each(_DELETE_HOLD, [each._asdict() for each in going])
    for scope, ended in by_scope.items():
        while ended:
            _count_uses(tx, scope, {chunk_id: -count for chunk_id, count in ended.items()})
            if not (unused := tx.all(_UNUSED, scope=scope, ids=as_json(list(ended)))):
                break
            for statement in _DELETES:
                tx.run(statement, ids=as_json([chunk_id for chunk_id, _ in unused]))
            ended = Counter(child for _, each in unused for child in children_in(each))
        tx.run(_DELETE_EMPTY_SCOPE, scope=scope)


def children_in(text: str | None) -> list[int]:
    """A damaged list must not stop a deletion."""
    try:
        return _children(text) if text else []
    except (ValueError, TypeError):
        return []


def _count_uses(tx: Tx, scope: int, changes: Mapping[int, int]) -> int:
    by_change: dict[int, list[int]] = {}
    for chunk_id, more in changes.items():
        by_change.setdefault(more, []).append(chunk_id)
    return sum(
        tx.run(_COUNT, scope=scope, more=more, ids=as_json(ids)) for more, ids in by_change.items()
    )


def _locked_roots(tx: Tx, some: list[_Hold]) -> dict[int, Counter[int]]:
    roots: dict[int, Counter[int]] = {}
    for each in some:
        roots.setdefault(each.scope, Counter())[each.root] += 1
    _lock_scopes(tx, roots)
    return roots


def _lock_scopes(tx: Tx, scope_ids: Iterable[int]) -> None:
    tx.lock(*(f"chunks {each}" for each in scope_ids))


def lock(tx: Tx, holder: Holder) -> dict[str, Any]:
    """Returns the holder's columns. One who changes an intent's values has locked its row."""
    if isinstance(holder, int):
        return {"intent_id": holder, "holder": ""}
    tx.lock(f"chunks of {holder}")
    return {"intent_id": 0, "holder": _short(holder)}


def _short(name: str) -> str:
    """Fits into an index."""
    return name if len(data := name.encode()) <= _LONGEST_NAME else _digest(data).hex()


def _digest(data: bytes, salt: bytes = b"") -> bytes:
    return hashlib.blake2b(data, digest_size=16, key=salt).digest()


def batches(items: list[T]) -> Iterator[list[T]]:
    return (items[n : n + _PIECES_AT_ONCE] for n in range(0, len(items), _PIECES_AT_ONCE))
