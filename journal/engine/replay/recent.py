"""The large state values that this process last used, so that a turn need not read its history.

What is here is used only if the database has its very reference, which includes its digest.
"""

import threading
import weakref

from journal.engine.owner import Owner
from journal.model.codec.large import Large

_MOST_BYTES = 32 * 2**20


class Recent:
    def __init__(self) -> None:
        self._values: dict[tuple[str, str], Large] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, subject: str, name: str) -> Large | None:
        return self._values.get((subject, name))

    def note(self, subject: str, name: str, text: str | None) -> None:
        with self._lock:
            if (old := self._values.pop((subject, name), None)) is not None:
                self._bytes -= len(old.data)
            if type(text) is Large and len(text.data) <= _MOST_BYTES:
                self._values[subject, name] = text
                self._bytes += len(text.data)
            while self._bytes > _MOST_BYTES:
                self._bytes -= len(self._values.pop(next(iter(self._values))).data)


_by_owner = weakref.WeakKeyDictionary[Owner, Recent]()


def of(owner: Owner) -> Recent:
    """A forked child has an owner of its own, and so does not wait for its parent's lock."""
    return _by_owner.get(owner) or _by_owner.setdefault(owner, Recent())
