"""An attempt: a claimed row and all that this process knows of it, until its outcome is stored."""

import asyncio
import contextlib
import itertools
from typing import Any, Protocol

import msgspec

from journal.engine.kind import Kind
from journal.engine.runners import Runner
from journal.model.decision import Phase
from journal.model.records import Row
from journal.model.redaction import Scrub
from journal.model.transitions import Outcome
from journal.model.usage import Meter

STORED: Any = object()
"""In place of a payload: decode it from the row."""

UNSTARTED = Outcome("unstarted")
DROPPED = Outcome("crashed", "its owner dropped it")


class Permit(msgspec.Struct, eq=False):
    """The right to work under a shared limit, which a handler or a step holds or needs."""

    limit: str
    label: str
    units: int = 1
    is_held: bool = False
    is_start: bool = True
    """Acquiring it counts against the limit's rate, unlike coming back from a wait."""
    is_dated: bool = False
    """A rate has counted its start, for a time by which the work must begin."""
    turn: int = 0
    start_id: int | None = None
    spent: float | None = None
    """What its step has reported under the limit's name, and `units` was an estimate of."""
    since: float | None = None
    """When it was first asked for, while it is waited for."""

    @property
    def key(self) -> str:
        """New each time that it is acquired, so that a late release cannot free a later permit."""
        return f"{self.label}#{self.turn}"

    def give_up(self) -> tuple[str, str]:
        """Returns the key and the limit under which to release it in the database."""
        key, self.is_held, self.is_start = self.key, False, False
        self.turn += 1
        return key, self.limit


class Claimant(Protocol):
    """What an attempt needs of the `Scheduler` that claimed it."""

    has_caller: bool
    """Someone waits for the result."""
    has_left: bool
    worker: Any
    """The `WorkerLimits` of the worker that it runs under, if it does."""

    def accept(self, row: Row, kind: Kind, phase: Phase) -> "Attempt | None":
        """Take on a claimed row, in the transaction that claims it. None if there is no room."""

    def linger(self) -> float:
        """The seconds for which a wait may stay in place before it unwinds the handler."""

    def is_being_cancelled(self) -> bool: ...

    def rest(self, attempt: "Attempt") -> None:
        """The handler only waits, and stays in memory to do so. Its slot is free meanwhile."""

    async def resume(self, attempt: "Attempt", runner: Runner) -> None:
        """Get a resting attempt its slot again."""

    async def hand_back(self, runner: Runner) -> None:
        """Release the rows that were claimed along with this one, as it may wait for them."""

    def end(self, attempt: "Attempt") -> None: ...


class Attempt(msgspec.Struct, eq=False):
    row: Row
    """As it was claimed."""
    kind: Kind
    phase: Phase
    scheduler: Claimant
    outer: Any = None
    """The `Execution` of the handler inside which it runs, if any."""
    payload: Any = STORED
    outcome: Outcome = msgspec.field(default_factory=itertools.repeat(UNSTARTED).__next__)
    """What to store if it ended now."""
    execution: Any = None
    """The current run of its handler."""
    progress: Any = None
    """Its `Progress`, once it has a status, a line in its log or a slow step."""
    meter: Meter | None = None
    """Once it has spent something."""
    scrub: Scrub = str
    """Takes redacted values out of its error, for a log or a trace. `str` if there can be none."""

    permit: Permit | None = None
    """Under its operation's limit."""
    reserved: tuple[Permit, ...] = ()
    """What its claim took for the step which it was parked for. One of them may be `permit`."""

    loop: asyncio.AbstractEventLoop | None = None
    task: asyncio.Task[None] | None = None
    stopped_by: Outcome | None = None
    """Why the engine has cancelled its task."""
    stops_caller: BaseException | None = None
    """Ctrl-C, or the like, which came out of its handler but is meant for the program."""

    can_rest: bool = True
    """False if it runs in the thread of a scheduler that has other things to do."""
    is_resting: bool = False
    has_ended: bool = False
    is_dropped: bool = False
    """No scheduler will store its outcome, so whoever comes across the row does."""
    is_cancelled: bool = False
    """Its handler has been told of a cancellation, so whatever it returns is partial."""
    was_cut_short: bool = False
    """It was unwound to wait, and one of its tasks turned out to have more to do."""

    def __repr__(self) -> str:
        """Short, since a task's `repr` includes it, and anyio takes that on every cancellation."""
        return f"<Attempt at {self.row.label}>"

    def stop(self, outcome: Outcome) -> None:
        """From any thread: cancel an async handler where it waits, and end in `outcome`."""
        if self.stopped_by is None and self.loop is not None:
            self.stopped_by = outcome
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                self.loop.call_soon_threadsafe(lambda: self.task and self.task.cancel())
