"""Which failures are tried again when a handler or a step fails.

A failure is history: a replay hands it over again, and so takes the same branch. There are two
exceptions. One is the errors that the final error is, contains or was raised from. The other is
errors and interruptions after which no new call began, since nothing was built on them.
"""

from typing import NamedTuple

from journal.engine.replay.execution import Failure, Scope
from journal.model.endings import origins


class Forgotten(NamedTuple):
    causes: list[Failure]
    """Those behind the final error."""
    was_only_replayed: bool
    """That error is an earlier try's doing, so to end in it costs no new try."""


def causes_of(error: BaseException, scope: Scope) -> list[Failure]:
    if scope.body is None or not scope.body.failures:
        return []
    identities = origins(error)
    return [each for each in scope.body.failures if each.error and id(each.error) in identities]


def forget(scope: Scope, error: BaseException | None) -> Forgotten:
    """A body has ended in `error`, or with None, has been stopped from outside."""
    body, execution = scope.body, scope.execution
    if body is None:
        return Forgotten([], False)
    causes = [] if error is None else causes_of(error, scope)
    behind, forgotten = set(causes), []
    with execution.lock:
        for failure in body.failures:
            if failure.ending and failure in behind and scope.call is not None:
                scope.call.body.failures.append(failure)  # Only the row's own end undoes this.
            elif failure in behind or _is_loose(scope, failure, is_stopped=error is None):
                forgotten.append(failure)
            elif failure.error is not None and not causes:
                execution.kept_errors.append(failure.record.name)
        for failure in forgotten:
            try_again(scope, failure)
        if forgotten and body.order is not None:
            body.order.unorder_sequels({(each.part_of or each.record).name for each in forgotten})
    is_replayed = all(each.is_replayed for each in (*forgotten, *causes))
    return Forgotten(causes, bool(causes) and is_replayed and not body.has_failed_again)


def _is_loose(scope: Scope, failure: Failure, *, is_stopped: bool) -> bool:
    order = scope.body.order if scope.body else None
    if order is None or failure.ending or (is_stopped and failure.error):
        return False
    if failure.is_replayed and scope.execution.history.old:
        return False  # A record that is still to be converted may have been built on it.
    record = failure.part_of or failure.record
    return not (record.ended and order.is_built_on(record))


def try_again(scope: Scope, failure: Failure) -> None:
    """Have a failed call run again, unless it has finished after all."""
    record, unsaved = failure.record, scope.execution.history.unsaved
    if scope.body is not None and scope.body.order is not None:
        is_plain = failure.error is not None and failure.part_of is None
        scope.body.order.take_back(failure.part_of or record, record if is_plain else None)
    if (late := failure.late_result and failure.late_result()) is not None:
        record.state, record.result, record.error, record.tries = "done", late, None, 0
    elif failure.error is not None:
        record.state, record.result, record.tries = "retry", "null", 0
    for each in filter(None, (record, failure.part_of)):
        each.ended, each.interrupted = 0, False
        unsaved[each.name] = each
