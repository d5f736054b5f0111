"""Every error that the journal raises, and the signals that a handler may raise."""

from datetime import timedelta
from typing import TypeVar

Duration = float | timedelta
"""A number stands for seconds."""


class JournalError(Exception):
    """The base of every error of this library."""

    _is_misuse = False
    """A handler broke a rule of replay, so trying it again would only fail again."""


E = TypeVar("E", bound=JournalError)


def misuse(error: E) -> E:
    error._is_misuse = True
    return error


class InvalidInput(JournalError, ValueError):
    """An argument was refused before anything was recorded."""


class Refused(InvalidInput):
    """An action on an intent would not be safe, or would change nothing. Nothing was changed.

    Args:
        why: The message.
        instead: The name of an action that would work, if there is one.
        instead_id: The intent to take that action on.
    """

    def __init__(
        self, why: str = "", instead: str | None = None, instead_id: int | None = None
    ) -> None:
        super().__init__(why)
        self.instead, self.instead_id = instead, instead_id


class KeyConflict(JournalError):
    """The key already belongs to an intent with another payload."""


class Closed(JournalError):
    """The journal is closed, or closing, and takes no new work."""


class StorageError(JournalError):
    """The database could not be read or written. The message says if anything was recorded."""


class SchemaError(StorageError):
    """The database is not a journal of the format that this release uses."""


class Unreadable(StorageError):
    """A stored value is damaged, or is encrypted with a key that this process lacks.

    An intent that needs the value is held, and spends no attempt.
    """


class IntentError(JournalError):
    """An operation did not succeed. Both arguments are kept as attributes.

    Args:
        why: The message.
        intent_id: The intent, if one is known to have been recorded.
    """

    def __init__(self, why: str = "", intent_id: int | None = None) -> None:
        super().__init__(why)
        self.why = why
        self.intent_id = intent_id


class Rejected(IntentError):
    """A final no. Raise it from a handler, and the operation is never retried."""


class Failed(IntentError):
    """The journal gave up. The effect may still have happened, in whole or in part."""


class Cancelled(IntentError):
    """The operation was cancelled before it finished."""


class Uncertain(IntentError):
    """Whether the effect happened cannot be proven. The row waits for a probe or a person."""


class Unsettled(IntentError):
    """The call ended while the row is, or may be, still open. Recovery will finish it."""


class Defer(JournalError):
    """Raise it from a handler to run again later, without spending an attempt.

    Args:
        seconds: How long to wait, as from a Retry-After header.
        limit: The name of a shared limit under which no one else may start until then either.
        why: A reason, for the intent's timeline.
    """

    limit: str | None = None
    why = ""

    def __init__(self, seconds: Duration, *, limit: str | None = None, why: str = "") -> None:
        super().__init__(seconds)
        self.seconds = check_seconds(seconds, "Defer's seconds")
        if limit is not None and not (isinstance(limit, str) and limit.isprintable() and limit):
            raise InvalidInput(f"Defer's limit must be a limit's name, not {limit!r:.80}")
        self.limit, self.why = limit, str(why)


LONGEST_WAIT_S = 100 * 365 * 86_400


def check_seconds(value: Duration, what: str) -> float:
    """Return a length of time as seconds that every database can add to a date, or refuse it."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if not is_number or not 0 <= seconds <= LONGEST_WAIT_S:
        raise InvalidInput(
            f"{what} must be a number of seconds or a timedelta, from 0 to 100 years: {value!r}"
        )
    return float(seconds)


def check_seconds_or_none(value: Duration | None, what: str) -> float | None:
    return None if value is None else check_seconds(value, what)
