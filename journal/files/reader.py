"""Reading several files without seeing half of a write.

The usual read stores nothing: it reads the files twice, and checks in between that no write to them
is open. If one is, or the two reads differ, it records a `files.read` intent, which waits in the
files' subject queues behind the writes.
"""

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


class ReadRequest(msgspec.Struct):
    token: str
    owner_id: int


class Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._paths_by_token: dict[str, list[str]] = {}
        self._contents_by_token: dict[str, list[bytes | None]] = {}
        retry = RetryPolicy(attempts=3, delay=0.005)
        self._kind = engine.register(
            Kind("files.read", self._read_files, retry, local=True, gate=self._gate)
        )

    def read(self, names: Names, wanted: list[str]) -> list[bytes | None]:
        paths = [names.path(name) for name in wanted]
        subjects = sorted({names.subject(name) for name in wanted})
        # A write that overlaps the reading is either still open after it, or has changed a stamp.
        stamps = [disk.stamp(path) for path in paths]
        contents = [disk.read(path) for path in paths]
        no_open_write = self._engine.read(lambda tx: self._has_no_open_write(tx, subjects))
        if no_open_write and [(disk.stamp(path), disk.read(path)) for path in paths] == list(
            zip(stamps, contents, strict=True)
        ):
            return contents
        return self._read_through_queue(paths, subjects)

    def _has_no_open_write(self, tx: Tx, subjects: list[str]) -> bool:
        heads = {subject_queues.head(tx, self._engine.domain, subject) for subject in subjects} - {
            None
        }
        for row in filter(None, (intents.peek(tx, head) for head in heads if head)):
            if row.state == "uncertain":
                why = f"{row.label} may be half applied ({row.error}); see `journal resolve`"
                raise Uncertain(why, row.id)
        return not heads

    def _read_through_queue(self, paths: list[str], subjects: list[str]) -> list[bytes | None]:
        """Wait in the files' subject queues. That also finishes any write that a crash left."""
        engine, token = self._engine, os.urandom(12).hex()
        with engine.admit():
            engine.start()
        self._paths_by_token[token] = paths
        try:
            read_request = ReadRequest(token, engine.owner.id)
            request = prepare(engine, self._kind, read_request, key=token, subjects=subjects)
            extension.run(request)
            return self._contents_by_token[token]
        finally:
            del self._paths_by_token[token]
            self._contents_by_token.pop(token, None)

    def _gate(self, tx: Tx, row: Row) -> str | None:
        reader = msgspec.json.decode(row.payload, type=ReadRequest).owner_id
        owner = self._engine.owner
        if reader != owner.id and owner.liveness(tx, reader) != "exited":
            return f"owner {reader} is about to read"
        return None

    def _read_files(self, intent: Intent, read_request: ReadRequest) -> None:
        if (paths := self._paths_by_token.get(read_request.token)) is not None:
            self._contents_by_token[read_request.token] = [disk.read(path) for path in paths]
