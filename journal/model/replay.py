"""The rules of replay: how a durable call is named, and which of its errors are history.

A call is known by its path: the steps around it, then its name. What came of it is an `Entry`.
An error is recorded as soon as it is raised, since the handler may catch it and go on. If the
handler, or the step around the call, then fails, `to_forget` says which errors are tried again.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from journal.model.errors import Closed, Defer, StorageError

SEPARATOR = " > "
UNDO = "undo/"
"""The path at which an undo starts. The handler's own is empty."""

# PostgreSQL indexes a value of up to about 2,700 bytes.
_LONGEST_PATH_BYTES, _KEPT_CHARS = 2000, 150
_LATER_USE = re.compile(r"(.*[^>](?:>>)*)>\d+", re.DOTALL)

Sort = Literal["step", "sleep", "receive", "alarm", "result", "map", "child"]
EntryState = Literal[
    "done",
    "caught",  # it raised, and a replay raises the same
    "pinned",  # the same, and the handler has acted on it, so its own error does not undo that
    "retry",  # it raised, and will run again
    "started",  # it may run only once, and has begun
]


class Entry(msgspec.Struct):
    """One row of `journal_steps`."""

    name: str
    sort: Sort = "step"
    state: EntryState = "done"
    result: str = "null"
    """JSON: the value, the error to rebuild, or the time at which a wait ends."""
    error: str | None = None
    seq: int = 0
    """Rises in the order in which calls began. 0 in format 0005, whose names are flat."""
    fence: int = 0
    tries: int = 0
    after_child: int = 0
    """The newest child that the handler had called when this began."""
    follows: str | None = None
    """For a receive in a spawned task: that task's call before it."""
    started_at: float | None = None
    finished_at: float = 0.0


def join(path: str, name: str) -> str:
    """The path of `name` inside `path`. No two different nestings give the same one."""
    part = name.replace(">", ">>")
    if not path:
        return f">{part}" if part.startswith(UNDO) else part
    whole = path + part if path == UNDO else path + SEPARATOR + part
    if len(whole) * 4 > _LONGEST_PATH_BYTES and len(whole.encode()) > _LONGEST_PATH_BYTES:
        return f"{path[:_KEPT_CHARS]}…{digest(path)}{SEPARATOR}{part}"
    return whole


def again(path: str, use: int) -> str:
    """The path of a name's next use, after the earlier ones failed."""
    return path if use == 1 else f"{path}>{use}"


def first_use(path: str) -> str | None:
    """The reverse of `again`. None if this is no later use."""
    found = _LATER_USE.fullmatch(path) if ">" in path and path[-1].isdigit() else None
    return found[1] if found else None


def use_before(path: str) -> str | None:
    """The path of the failed use that this one follows."""
    first = first_use(path)
    return first and again(first, int(path.rpartition(">")[2]) - 1)


def surrounding(path: str) -> Iterator[str]:
    """The paths of the steps and scopes around a call."""
    end = 0
    while (end := path.find(SEPARATOR, end + 1)) > 0:
        yield path[:end]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]


class Failure(msgspec.Struct, eq=False):
    """An error that a durable call raised in this attempt."""

    entry: Entry
    error: Exception
    is_replayed: bool
    went_unseen: Callable[[], bool]
    """Whether it was left behind in a task whose sibling failed first."""
    ending: Literal["failed", "uncertain"] | None = None
    """What it makes of the row if no one catches it, when the call may not be tried again."""
    is_in_named_scope: bool = False
    """Frameworks fall back outside their `except` blocks, so there any caught error is kept."""
    late_result: Callable[[], str | None] | None = None
    """What its thread returned after its time was up."""


def leaves(error: BaseException) -> list[BaseException]:
    """The error itself, or what its groups hold."""
    found, unopened = [], [error]
    while unopened:
        if isinstance(each := unopened.pop(), BaseExceptionGroup):
            unopened += reversed(each.exceptions)
        else:
            found.append(each)
    return found


def tree(error: BaseException, *, with_context: bool = False) -> set[int]:
    """The identities of an error, of what its groups hold, and of their causes."""
    seen: set[int] = set()
    unseen: list[BaseException | None] = [error]
    while unseen:
        if (each := unseen.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        unseen.append(each.__cause__)
        if with_context or isinstance(each, Defer):
            unseen.append(each.__context__)
        if isinstance(each, BaseExceptionGroup):
            unseen += each.exceptions
    return seen


def behind(error: BaseException, failures: Iterable[Failure]) -> list[Failure]:
    """The failures that `error` is, holds, or was raised from."""
    trees = tree(error), tree(error, with_context=True)
    return [each for each in failures if id(each.error) in trees[each.is_in_named_scope]]


def to_forget(
    error: BaseException, failures: Sequence[Failure], unrecorded: Sequence[BaseException]
) -> list[Failure]:
    """Which of a scope's failures are tried again, now that the scope itself ends in `error`."""
    causes, raised = set(behind(error, failures)), {id(each.error) for each in failures}
    raised.update(map(id, unrecorded))
    # Collecting failures and then raising an error of one's own asks for all to be tried again.
    is_own = any(
        isinstance(leaf, Exception)
        and id(leaf) not in raised
        and not isinstance(leaf, StorageError | Closed)
        for leaf in leaves(error)
    )

    def is_loose(failure: Failure) -> bool:
        is_asked_for = is_own and not failure.is_in_named_scope
        return failure.entry.state != "pinned" and (is_asked_for or failure.went_unseen())

    return [each for each in failures if each in causes or is_loose(each)]
