"""The `processes.stop` intent: SIGTERM once, then SIGKILL, then proof of the exit or none."""

import time

import msgspec

from journal import system
from journal.engine import extension
from journal.engine.extension import Engine, Intent, Kind, Request, looks, prepare
from journal.model import crash_points
from journal.model.errors import JournalError
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.processes import family
from journal.processes.children import Children
from journal.processes.family import Family
from journal.store.database import Tx
from journal.store.queries import processes
from journal.store.queries.processes import Entry

DEFAULT_TIMEOUT_S = 10.0
_MIN_KILL_WAIT_S, _MAX_KILL_WAIT_S = 0.25, 2.0


class Stop(msgspec.Struct):
    """Names one record by its token, so that a replay never touches a later process."""

    name: str
    token: str
    pid: int
    timeout: float


class Unconfirmed(JournalError):
    """The exit could not be proven. The probe repeats this, which makes the row uncertain."""


class Stopper:
    def __init__(self, engine: Engine, children: Children) -> None:
        self._engine, self._children = engine, children
        # No subject: a stop must not hold up a new start of the name, nor a more urgent stop.
        self._kind = engine.register(
            Kind(
                "processes.stop",
                self._stop,
                retry=RetryPolicy(attempts=5, delay=0.01, max_delay=1),
                at_most_once=True,
                probe=self._probe,
                local=True,
                protected=True,
                on_settle=self._retire,
            )
        )

    def request(self, entry: Entry, timeout: float = DEFAULT_TIMEOUT_S) -> Request:
        stop = Stop(entry.name, entry.token, entry.pid, timeout)
        return prepare(self._engine, self._kind, stop, nest=False)

    def run(self, entry: Entry, timeout: float = DEFAULT_TIMEOUT_S) -> int | None:
        """Stop a process and retire its record, or raise. Returns the exit code, if known."""
        code: int | None = extension.run(self.request(entry, timeout))
        self._children.drop(entry.token)
        return code

    def _stop(self, intent: Intent, stop: Stop) -> int | None:
        began = time.monotonic()
        if (entry := self._find_entry(stop)) is not None:
            remaining = family.find(entry)
            if not remaining.is_gone and system.liveness(entry.identity) != "unknown":
                entry, is_first = self._save_progress(entry, remaining)
                if is_first:
                    remaining.ask_to_end(entry.identity)
                    crash_points.reached("after SIGTERM was sent to {!r}", stop.name)
                remaining = _wait_then_kill(
                    entry.with_descendants(remaining.alive), stop.timeout, began
                )
            if not remaining.is_gone:
                why = _why_unconfirmed(entry, remaining)
                self._save_progress(entry, remaining, unconfirmed=why)
                raise Unconfirmed(why)
        return self._children.exit_code(stop.token)

    def _save_progress(
        self, entry: Entry, remaining: Family, unconfirmed: str | None = None
    ) -> tuple[Entry, bool]:
        """Store the descendants: once a parent is killed, its children can no longer be traced.

        Also returns whether this stop is the one to send SIGTERM. That is settled before sending,
        because many programs take a second one as an order to quit uncleanly.
        """

        def save(tx: Tx) -> tuple[Entry, bool]:
            if (fresh := processes.reload(tx, entry)) is None:
                return entry, False
            is_first = fresh.terminated_at is None and unconfirmed is None
            when = tx.now if is_first else fresh.terminated_at
            fresh = fresh._replace(terminated_at=when, unconfirmed=unconfirmed)
            return processes.save(tx, fresh.with_descendants(remaining.alive)), is_first

        return self._engine.write(save, f"the progress of stopping {entry.name!r}")

    def _probe(self, intent: Intent, stop: Stop) -> bool:
        entry = self._find_entry(stop)
        if entry is None or family.find(entry).is_gone:
            self._children.exit_code(stop.token)
            return True
        if entry.unconfirmed is not None:
            raise Unconfirmed(entry.unconfirmed)
        return False

    def _find_entry(self, stop: Stop) -> Entry | None:
        engine = self._engine
        entry = engine.read(lambda tx: processes.find(tx, engine.domain, stop.name))
        return entry if entry is not None and entry.token == stop.token else None

    def _retire(self, tx: Tx, row: Row) -> None:
        if row.state == "done":
            stop = self._kind.stored_payload(row)
            processes.retire(tx, row.domain, stop.name, stop.token)


def _wait_then_kill(entry: Entry, timeout: float, began: float) -> Family:
    kill_wait = min(max(timeout / 3, _MIN_KILL_WAIT_S), _MAX_KILL_WAIT_S)
    known = [entry.identity, *entry.seen_descendants()]
    for _ in looks(began + timeout - kill_wait - time.monotonic()):
        # The whole process table is read only when no known member is left to wait for.
        if not any(system.liveness(each) == "alive" for each in known):
            if (remaining := family.find(entry)).is_gone:
                return remaining
            known = remaining.alive
    remaining = family.find(entry)
    for _ in looks(kill_wait):
        entry = entry.with_descendants(remaining.alive)
        remaining.kill()
        crash_points.reached("after SIGKILL was sent to {!r}", entry.name)
        if (remaining := family.find(entry)).is_gone:
            break
    return remaining


def _why_unconfirmed(entry: Entry, remaining: Family) -> str:
    parts = []
    if remaining.alive:
        parts.append(
            f"SIGKILL has not ended pid {_format_pids([each.pid for each in remaining.alive])}"
        )
    if remaining.unverified:
        cause = "it cannot be verified"
        if entry.start_ticks is None:
            cause = "the record has no start time"
        elif entry.namespace != system.pid_space()[1]:
            cause = "it is of another pid namespace"
        parts.append(
            f"pid {_format_pids(remaining.unverified)} was not signalled, as {cause}; "
            f"once you know that it is gone, call processes.forget({entry.name!r})"
        )
    return f"the exit of {entry.name!r} is unconfirmed: {'; '.join(parts)}"


def _format_pids(pids: list[int]) -> str:
    return ", ".join(map(str, sorted(pids)[:20]))
