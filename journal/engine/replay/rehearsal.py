"""A replay that only looks: it starts no call, and stops at the last one that is recorded."""

from journal.engine.replay.history import History
from journal.model import paths
from journal.model.history import CallRecord
from journal.model.transitions import Outcome

STOPPED = Outcome("unstarted")


class Rehearsal:
    """What one row's rehearsal has come to."""

    def __init__(self) -> None:
        self.next_calls: list[CallRecord] = []
        """Those that would have started or waited."""
        self._history: History | None = None
        self._left: list[CallRecord] = []

    def has_reached_all(self, history: History, root: str) -> bool:
        if history is not self._history:
            self._history, self._left = history, self.unreached(history, root)
        while self._left and _is_reached(history, self._left[-1]):
            self._left.pop()
        return not (self._left or history.has_old_children())

    @staticmethod
    def unreached(history: History, root: str) -> list[CallRecord]:
        """The handler's own recorded calls that this code has not made, though it should."""
        own = [each for each in history.bodies.get(root, {}).values() if each.function is not None]
        stored = {each.name for each in history.bodies.get(None, {}).values()}
        own += (
            each
            for each in history.old
            if each.sort not in ("alarm", "child")
            and each.name.startswith(paths.UNDO) == (root == paths.UNDO)
            and stored.isdisjoint(paths.surrounding(each.name))
        )
        return [each for each in own if each.given is None and not _is_reached(history, each)]


def _is_reached(history: History, record: CallRecord) -> bool:
    if record.began is None:
        return False  # It gets a number when it is converted.
    return history.changes is None or record.name not in history.changes.unreached
