"""One operation's call at a time on a thread.

A call that fails or is killed leaves its thread halfway, to go on from there when it is replayed.
If another call came in between, the first would lose its input, or take the other's answer. So a
call first writes its name into the thread, and the next waits until the history of that intent
shows that the call is over. Nothing has to be released, so a crash leaves nothing behind.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from journal import Intent
from journal.integrations.langgraph.errors import refusal
from journal.integrations.langgraph.storage import Storage, in_thread, intents_around, own_records
from journal.model import paths
from journal.model.errors import IntentError
from journal.store.database import Tx
from journal.store.queries import checkpoints, intents, steps
from journal.store.queries.checkpoints import Address, Write

START, RESULT = "start", "result"
"""The steps of a call."""

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 60.0


class Turn(NamedTuple):
    storage: Storage
    thread_id: str
    intent: Intent
    path: str
    """Of the scope that holds the call's steps."""

    def take(self) -> None:
        """Waits for the other intent, since that also runs it where no worker does."""
        for seconds in _waits():
            if (other := self._try_to_take()) is None:
                return
            try:
                self.intent.result(other, timeout=seconds)
            except IntentError as error:
                if error.intent_id != other:
                    raise
                if self._is_uncertain(other):
                    self.intent.sleep(self.intent.unique_name("wait"), seconds)

    async def atake(self) -> None:
        for seconds in _waits():
            if (other := await in_thread(self._try_to_take)) is None:
                return
            try:
                await self.intent.aresult(other, timeout=seconds)
            except IntentError as error:
                if error.intent_id != other:
                    raise
                if await in_thread(self._is_uncertain, other):
                    await self.intent.asleep(self.intent.unique_name("wait"), seconds)

    def _is_uncertain(self, intent_id: int) -> bool:
        row = self.storage.read(lambda tx: intents.peek(tx, intent_id))
        return row is not None and row.state == "uncertain"

    def _try_to_take(self) -> int | None:
        """Returns the intent whose turn it still is, if any."""
        address = Address(self.storage.domain, self.thread_id, "journal", "turn")
        own, other = (self.thread_id, self.intent.id, self.path), list[int | None]()
        records = own_records()

        def has_returned(intent_id: int, path: str) -> bool:
            """Spares a handler that makes many calls from reading all its records for each."""
            record = records.get(paths.join(path, RESULT)) if intent_id == self.intent.id else None
            return record is not None and record.state == "done" and bool(record.ended)

        def work(tx: Tx) -> None:
            # Writing a row first makes those who come together queue up on PostgreSQL.
            checkpoints.put_writes(tx, address, [Write("", "lock", -1, "", "null", b"")])
            stored = [each for each in checkpoints.writes(tx, address) if each.task_id == "holder"]
            thread_id, intent_id, path = holder = (*json.loads(stored[0].value),) if stored else own
            is_copy = thread_id != self.thread_id
            is_free = holder == own or is_copy or has_returned(intent_id, path)
            is_free = is_free or _is_over(tx, intent_id, path)
            other.append(None if is_free else intent_id)
            if is_free:
                name = json.dumps(own).encode()
                checkpoints.put_writes(tx, address, [Write("", "holder", -1, "", "bytes", name)])

        self.storage.write(work, "a call's turn on a graph's thread")
        if other[-1] in intents_around():
            raise refusal(
                f"this operation has another call on the thread {self.thread_id!r:.80} that has "
                "not ended; let one end before the next begins, or give each its own thread_id"
            )
        return other[-1]


def _waits() -> Iterator[float]:
    seconds = _FIRST_WAIT_S
    while True:
        yield seconds
        seconds = min(2 * seconds, _LONGEST_WAIT_S)


def _is_over(tx: Tx, intent_id: int, path: str) -> bool:
    """Whether a call has its result, or its handler has gone on without one, or has ended."""
    row = intents.peek(tx, intent_id)
    if row is None or row.is_settled:
        return True
    records = {each.name: each for each in steps.records(tx, intent_id)}
    last = records.get(paths.join(path, RESULT)) or records.get(paths.join(path, START))
    if last is None or not (last.interrupted or last.state == "caught"):
        return last is not None and last.state == "done" and last.name.endswith(RESULT)
    return any(e.body == last.body and (e.began or 0) > last.ended for e in records.values())
