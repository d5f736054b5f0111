"""Group commit: writers that arrive during a commit share the next one, and its flush."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from journal.model.errors import InvalidInput
from journal.store import threads
from journal.store.database import Batch, Tx

T = TypeVar("T")

_IDLE_S = 1.0


class Job:
    """One caller's part of a transaction."""

    __slots__ = ("done", "error", "flush", "taken", "value", "what", "work")

    def __init__(
        self,
        work: Callable[[Tx], Any],
        what: str,
        flush: bool,
        done: Callable[[], object] | None = None,
    ) -> None:
        self.work, self.what, self.flush, self.done = work, what, flush, done
        self.value: Any = None
        self.error: BaseException | None = None
        self.taken = threading.Lock()

    def take(self) -> bool:
        """True for exactly one of the committer and a caller that withdraws the job."""
        return self.taken.acquire(False)

    cancel = take

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def grouped(jobs: Sequence[Job]) -> list[list[Job]]:
    """The jobs in order, with those that are batches for one function brought together."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.work.function if type(job.work) is Batch else job, []).append(job)
    return list(groups.values())


def run_group(tx: Tx, group: Sequence[Job]) -> None:
    """Do the work of one of the `grouped` lists, and give each job its value."""
    if len(group) == 1:
        group[0].value = group[0].work(tx)
        return
    batches: list[Any] = [job.work for job in group]
    values = batches[0].function(tx, [item for batch in batches for item in batch.items])
    start = 0
    for job, batch in zip(group, batches, strict=True):
        job.value = values[start : (start := start + len(batch.items))]


class CommitQueue:
    """Runs `commit` on one batch at a time: in the caller's thread if it is alone."""

    def __init__(self, commit: Callable[[list[Job]], None]) -> None:
        self._commit = commit
        self._waiting: deque[Job] = deque()
        self._guard, self._wake_ups = threading.Lock(), queue.SimpleQueue[None]()
        self._has_thread = False
        self.is_draining = False
        self.committer: int | None = None
        self.turn = threading.Lock()

    def refuse_reentry(self) -> None:
        """A signal handler can run in the middle of a commit, and would wait for it for ever."""
        if self.committer == threading.get_ident():
            raise InvalidInput(
                "the journal cannot be used from a signal handler; raise SystemExit there instead"
            )

    def if_free(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """Call `action` in a turn of its own, unless others are committing."""
        if self.is_draining or self.turn.locked():
            return None
        with self.turn:  # Ctrl-C just after a bare acquire() would keep the turn for ever.
            try:
                self.committer = threading.get_ident()
                return action(*arguments)
            finally:
                self.committer = None

    def _commit_alone(self, job: Job) -> bool:
        self._commit([job])
        return True

    def run(self, job: Job) -> Any:
        if self.if_free(self._commit_alone, job):
            return job.result()
        self.refuse_reentry()
        ended = threading.Lock()
        ended.acquire()
        job.done = ended.release
        self.put(job)
        try:
            ended.acquire()
        except BaseException:
            if not job.cancel():
                ended.acquire(timeout=_IDLE_S)
            raise
        return job.result()

    def put(self, job: Job) -> None:
        with self._guard:
            if not self._has_thread:
                threads.start_daemon(self._drain, "journal-commit")
                self._has_thread = True
            self._waiting.append(job)  # Only now: if no thread could start, it must never commit.
            if not self.is_draining:
                self._wake_ups.put(None)
                self.is_draining = True

    def _wait_for_job(self) -> bool:
        with self._guard:
            self.is_draining = bool(self._waiting)
        with contextlib.suppress(queue.Empty):
            while not self._waiting:
                self._wake_ups.get(timeout=_IDLE_S)
        with self._guard:
            self._has_thread = bool(self._waiting)
            return self._has_thread

    def _drain(self) -> None:
        while self._waiting or self._wait_for_job():
            with self.turn:
                batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    self._commit(batch)
                except BaseException as error:  # Its callers must hear of it, whatever it is.
                    for job in batch:
                        job.error = error
            for job in batch:
                if job.done is not None:
                    job.done()
