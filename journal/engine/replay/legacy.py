"""Records from formats before 0010. Each is converted when a replay first asks for it.

They have no order, and a migration cannot give them one, since only the handler knows which of
the names in a path are steps. A converted record is like a result that has just arrived: it is
numbered as it is handed over, the earliest first.

Format 0005 also knew a step by its own name alone, and numbered nested operations as they came.
"""

import hashlib
from collections.abc import Iterator, Sequence

from journal.model import paths
from journal.model.history import CallRecord, CallType
from journal.model.records import Row
from journal.model.text import MAX_NAME_BYTES, storable

_WIDEST_GAP = 16
"""A refused call left a gap in the positions of format 0005."""

Children = dict[tuple[str, str | None], Row]


class OldRecords:
    def __init__(self, records: Sequence[CallRecord]) -> None:
        self._by_path = {each.name: each for each in records if each.seq}
        self._flat = {each.name: each for each in records if not each.seq}
        self._reached: dict[str, float] = {}
        """For each body of format 0005: when the last of its calls that were found had ended."""
        self.replaced: list[str] = []
        """Names to delete, as their records have moved."""

    def __iter__(self) -> Iterator[CallRecord]:
        return iter([*self._by_path.values(), *self._flat.values()])

    def __bool__(self) -> bool:
        return bool(self._by_path or self._flat)

    def convert(
        self, path: str, sort: CallType, flat_name: str | None, body: str, is_own: bool
    ) -> CallRecord | None:
        """The record of a call, in today's form. `is_own`: it is made by its body's own task."""
        old_path = path.removesuffix(paths.CHILD)
        record = self._by_path.get(old_path)
        if record is not None and (old_path == path or record.sort == "child"):
            del self._by_path[old_path]
        elif (record := self._take_flat(flat_name, body, is_own)) is None:
            return None
        if record.name != path:
            self.replaced.append(record.name)
        if not record.fence:  # Format 0005 did not say of what type it was.
            record.sort = sort
        if str(record.state) == "pinned":
            record.state = "caught"
        record.name, record.began = path, 0
        return record

    def _take_flat(self, name: str | None, body: str, is_own: bool) -> CallRecord | None:
        """Steps in different scopes could share a name. One cannot have ended before it began."""
        if (record := self._flat.get(name or "")) is None:
            return None
        around = ("", paths.UNDO, *paths.surrounding(body), body)
        if record.finished_at < max(self._reached.get(each, 0.0) for each in around):
            return None
        if is_own:
            self._reached[body] = record.finished_at
        return self._flat.pop(record.name)


def child_at(children: Children, parent: Row, kind: str, stem: str, position: int) -> Row | None:
    """The nested operation that had this position in format 0005."""
    name = f"{stem}#{position}"
    if len(name) > MAX_NAME_BYTES // 5:
        name = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return children.get((kind, f"intent:{parent.id}/{storable(name)}"))


def numbered_children(children: Children, parent: Row, kind: str, stem: str) -> Iterator[Row]:
    position = last = 0
    while (position := position + 1) <= last + _WIDEST_GAP:
        if (row := child_at(children, parent, kind, stem, position)) is not None:
            last = position
            yield row
