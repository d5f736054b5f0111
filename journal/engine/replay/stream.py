"""The values that one attempt emits, on their way to disk.

Emitting only appends to a list. Whatever has gathered while one commit flushes goes into the next,
so a reader sees nothing that a power cut could take back.
"""

import threading
from collections import Counter
from collections.abc import Callable

from journal.model.endings import Superseded
from journal.model.records import Row
from journal.store.database import Database, Pending, Tx
from journal.store.queries import events, intents
from journal.store.queries.events import Emitted

_MOST_EVENTS, _MOST_CHARS = 10_000, 16 * 1024 * 1024


class Stream:
    def __init__(
        self, database: Database, row: Row, on_stored: Callable[[], None], earlier: list[str]
    ) -> None:
        """`earlier` is what the handler itself has emitted in other attempts."""
        self._database, self._row, self._on_stored = database, row, on_stored
        self._lock = threading.RLock()
        self._waiting: list[Emitted] = []
        self._sent = self._chars = 0
        self._follows: int | None = None
        """The cursor before the first that waits, once a write of that has been tried."""
        self._write: Pending | None = None
        self._earlier, self._unmatched = Counter(earlier), len(earlier)
        self.added = self.stored = 0
        self.error: BaseException | None = None

    def is_repeat(self, value: str, *, is_replaying: bool) -> bool:
        """Whether an earlier attempt has emitted this, of the handler's own values.

        Before its last recorded call a handler only retraces its steps, whatever it now emits.
        From there on it may go another way, so only an equal value is a repeat.
        """
        with self._lock:
            if self._earlier[value] > 0:
                self._earlier[value] -= 1
            elif not (is_replaying and self._unmatched > 0):
                return False
            self._unmatched -= 1
            return True

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= _MOST_EVENTS or self._chars >= _MOST_CHARS

    def add(self, event: Emitted) -> None:
        with self._lock:
            self._waiting.append(event)
            if self.error is not None:
                raise self.error
            self._chars += len(event.value)
            self.added += 1
            if self._write is None:
                self._start()

    def _start(self) -> None:
        what = f"what {self._row.kind!r} emitted"
        self._write = self._database.start_write(self._store, what, True, self._after_write)

    def _store(self, tx: Tx) -> None:
        if intents.status(tx, self._row) is None:
            raise Superseded
        self.store_waiting(tx)

    def store_waiting(self, tx: Tx) -> None:
        """After an `error`, the next record's transaction calls this, with the row locked.

        A step whose result is kept never emits again, so its values must be kept with it. The
        write that failed may have committed all the same, which the last cursor shows.
        """
        batch, last = self._waiting[:], events.last_cursor(tx, self._row.id)
        self._sent, self._follows = len(batch), last if self._follows is None else self._follows
        events.append(tx, self._row.id, batch[last - self._follows :], last)

    def _after_write(self) -> None:
        with self._lock:
            write, self._write = self._write, None
            try:
                assert write is not None
                write.result()
                self._chars -= sum(len(each.value) for each in self._waiting[: self._sent])
                del self._waiting[: self._sent]
                self.stored, self._follows = self.stored + self._sent, None
                if self._waiting:
                    self._start()
            except BaseException as error:
                self.error = error
        self._on_stored()
