"""Reading several files as they stand between writes, never in the middle of one."""

import os

import msgspec

from journal.engine import extension
from journal.engine.extension import Engine, Intent, Kind, prepare
from journal.files import disk
from journal.files.names import Names
from journal.model.errors import Uncertain
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.store.database import Tx
from journal.store.queries import intents, subject_queues


class Ticket(msgspec.Struct):
    token: str
    owner_id: int


class Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._wanted: dict[str, list[str]] = {}
        self._found: dict[str, list[bytes | None]] = {}
        retry = RetryPolicy(attempts=3, delay=0.005)
        self._kind = engine.register(
            Kind("files.read", self._read_in_turn, retry, local=True, gate=self._gate)
        )

    def read(self, names: Names, wanted: list[str]) -> list[bytes | None]:
        paths = [names.path(name) for name in wanted]
        subjects = sorted({names.subject(name) for name in wanted})
        # A write that overlaps the reading is either still open after it, or has changed a stamp.
        stamps = [disk.stamp(path) for path in paths]
        contents = [disk.read(path) for path in paths]
        quiet = self._engine.read(lambda tx: self._is_quiet(tx, subjects))
        if quiet and [(disk.stamp(path), disk.read(path)) for path in paths] == list(
            zip(stamps, contents, strict=True)
        ):
            return contents
        return self._queue_up(paths, subjects)

    def _is_quiet(self, tx: Tx, subjects: list[str]) -> bool:
        heads = {subject_queues.head(tx, self._engine.domain, subject) for subject in subjects} - {
            None
        }
        for row in filter(None, (intents.peek(tx, head) for head in heads if head)):
            if row.state == "uncertain":
                why = f"{row.label} may be half applied ({row.error}); see `journal resolve`"
                raise Uncertain(why, row.id)
        return not heads

    def _queue_up(self, paths: list[str], subjects: list[str]) -> list[bytes | None]:
        """Take a place among the writers, which also finishes any write that a crash left."""
        engine, token = self._engine, os.urandom(12).hex()
        with engine.admit():
            engine.start()
        self._wanted[token] = paths
        try:
            ticket = Ticket(token, engine.owner.id)
            request = prepare(engine, self._kind, ticket, key=token, subjects=subjects)
            extension.run(request)
            return self._found[token]
        finally:
            del self._wanted[token]
            self._found.pop(token, None)

    def _gate(self, tx: Tx, row: Row) -> str | None:
        reader = msgspec.json.decode(row.payload, type=Ticket).owner_id
        presence = self._engine.owner
        if reader != presence.id and presence.liveness(tx, reader) != "exited":
            return f"owner {reader} is about to read"
        return None

    def _read_in_turn(self, intent: Intent, ticket: Ticket) -> None:
        if (paths := self._wanted.get(ticket.token)) is not None:
            self._found[ticket.token] = [disk.read(path) for path in paths]
