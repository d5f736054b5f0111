"""What is recorded of a durable call: how it ended, and where it stands in its handler's order."""

from typing import Literal

import msgspec

CallType = Literal[
    "step",
    "sleep",
    "receive",
    "question",
    "claim",
    "result",
    "map",
    "child",
    "children",
    "alarm",
    "note",
]
"""An "alarm" is no call of its own: it holds the time at which another's `timeout` ends.

Nor is a "note", which stays "begun". The end of its name says what it holds: see `paths`.
"""

CallState = Literal[
    "begun",  # it has no outcome yet
    "started",  # it may run only once, and has begun to
    "done",  # it has a result
    "caught",  # it raised, and a replay raises the same
    "retry",  # it raised, and will run again
]


class CallRecord(msgspec.Struct, eq=False):
    """One row of `journal_steps`."""

    name: str
    """Its path."""
    sort: CallType = "step"
    state: CallState = "begun"
    result: str = "null"
    """JSON: the value, the error to rebuild, a child's id, or the time at which a wait ends."""
    error: str | None = None
    seq: int = 0
    """Rises in the order in which an intent's calls first began. It is for showing them."""
    fence: int = 0
    """The fence of the attempt that stored its outcome, or else its beginning."""
    tries: int = 0
    follows: str | None = None
    """For a receive in a spawned task: that task's call before it."""
    started_at: float | None = None
    finished_at: float = 0.0

    body: str | None = None
    """The path of the step that made the call, or of the handler. Each has an order of its own."""
    began: int | None = 0
    """The number of its beginning in that order. 0 if it has none, and None in an older format."""
    ended: int = 0
    """The number under which its outcome was handed over. 0 if that has not happened."""
    began_s: float = 0.0
    ended_s: float = 0.0
    """The times of those two events, in seconds since the first call of its body."""
    prompt: bool = False
    """It began as a direct reaction to the event before it, so no timer led to it."""
    spawned: bool = False
    """It was made from a task or thread that its body had started."""
    interrupted: bool = False
    """Its outcome is that its caller cancelled it. `state` says how far it had come by then."""

    after_child: int = 0
    """Older formats kept no record of a child. This is the newest that had been called."""

    function: str | None = None
    """What it calls, to tell whether a new call looks like it. None if that must not be asked."""
    once: bool = False
    """It is `at_most_once`."""
    about: str | None = None
    """For a call with no name of its own: its arguments' digest, then its function's module."""
    given: str | None = None
    """JSON: the errors that came before it and are being tried again, as digests by path."""
    message_id: int | None = None
    """The message that a receive took."""
