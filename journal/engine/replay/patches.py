"""A patch: a branch that new code takes, and a row that is past it already does not."""

from journal.engine.replay.execution import Scope
from journal.engine.replay.history import History
from journal.model import paths


def is_patched(scope: Scope, name: str) -> bool:
    """The answer needs no write of its own: whatever is built on it carries it to the disk."""
    execution, path = scope.execution, paths.join("", name) + paths.PATCH
    history, home = execution.history, scope.home or scope
    with execution.lock:
        if (record := history.records.get(path)) is None:
            record = history.note(path, "false" if _has_passed(history, home) else "true")
        return record.result == "true"


def _has_passed(history: History, home: Scope) -> bool:
    """Whether older code made a call in this body that the replay has not come to yet."""
    if history.old or history.has_old_children():
        return True  # Earlier formats do not say where those calls were made.
    is_ordered = home.open_body().order is not None
    return history.changes is not None and any(
        each.body == home.path if is_ordered else paths.is_within(each.name, home.path)
        for each in history.changes.unreached.values()
        if each.sort != "note"
    )
