"""The records and constants for processes that the POSIX and Windows code share."""

from typing import NamedTuple

TERMINATE, KILL = 15, 9
"""For `send_signal`: SIGTERM and SIGKILL, or what stands for them on Windows."""

MARK = "JOURNAL_PROCESS"
"""The variable that holds the token of a supervised process, which its descendants inherit."""


class Identity(NamedTuple):
    """A pid, with what it takes to tell it from a later process of the same number."""

    pid: int
    boot: str
    namespace: str
    started: str | None


class Members(NamedTuple):
    """What is left of a supervised process and its descendants."""

    alive: list[Identity]
    unverified: list[int]
    """The pids that may belong, and may be alive."""
