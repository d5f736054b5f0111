"""What an error that leaves a handler means for its row. A group means what its members do."""

from journal.model.errors import Cancelled, Defer, JournalError, Rejected, Uncertain
from journal.model.text import describe, storable
from journal.model.transitions import Outcome, Verdict


class Suspended(BaseException):
    """Unwinds a handler that is parked for a long wait. Let it pass: it is no error."""


class Superseded(BaseException):
    """The row was taken over, so this run of its handler must stop. Not an error to retry."""


# The first that any member has decides. Doubt comes first, since it must never be dropped.
_FINAL: tuple[tuple[type[Exception], Verdict], ...] = (
    (Uncertain, "uncertain"),
    (Rejected, "rejected"),
    (Cancelled, "cancelled"),
)


def leaves(error: BaseException) -> list[BaseException]:
    """The error itself, or what its groups hold."""
    found, unopened = [], [error]
    while unopened:
        if isinstance(each := unopened.pop(), BaseExceptionGroup):
            unopened += reversed(each.exceptions)
        else:
            found.append(each)
    return found


def origins(error: BaseException) -> set[int]:
    """The identities of the errors that `error` is, contains or was raised `from`.

    For a `Defer`, the error that it was raised while handling counts too.
    """
    seen: set[int] = set()
    unseen: list[BaseException | None] = [error]
    while unseen:
        if (each := unseen.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        unseen.append(each.__cause__)
        if isinstance(each, Defer):
            unseen.append(each.__context__)
        if isinstance(each, BaseExceptionGroup):
            unseen += each.exceptions
    return seen


def outcome_of(error: BaseException) -> Outcome:
    members = leaves(error)
    if any(isinstance(each, Superseded) for each in members):
        return Outcome("error", "it was taken over")
    for error_type, verdict in _FINAL:
        for each in members:
            if isinstance(each, error_type):
                return Outcome(verdict, message_of(each), each)
    for each in members:
        if isinstance(each, JournalError) and each._is_misuse:
            return Outcome("failed", describe(each), each)
    defers = [each for each in members if isinstance(each, Defer)]
    if defers and all(isinstance(each, Defer | Suspended) for each in members):
        latest = max(defers, key=lambda each: each.seconds)
        return Outcome("deferred", storable(latest.why), latest, latest.seconds)
    return Outcome("error", describe(error), error)


def message_of(error: BaseException) -> str:
    """`str(error)`, made storable, even if its `__str__` is broken."""
    return describe(error).partition(": ")[2]
