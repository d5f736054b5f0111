"""Closing: drain the calls in progress, write what is known, then fall silent."""

import atexit
import time

from journal.engine import scheduler
from journal.engine.core import Engine, engines
from journal.model import transitions
from journal.model.errors import InvalidInput, JournalError
from journal.model.report import RecoveryReport, finding
from journal.store.database import Tx
from journal.store.queries import intents, owners

_WAITS_IN_PLACE_S = 1.0
"""How long a handler that cannot be parked may go on waiting for a message, a time or a child."""


def close(engine: Engine, timeout: float | None) -> RecoveryReport:
    owner, report = engine.owner, RecoveryReport()
    if owner.is_inside_handler():
        raise InvalidInput("a handler cannot close its own journal: close() would wait for it")
    patience = _WAITS_IN_PLACE_S if timeout is None else min(_WAITS_IN_PLACE_S, timeout / 2)
    owner.waits_end_at, owner.closing = time.monotonic() + patience, True
    owner.notifier.wake_all()
    drained = owner.drain(timeout)
    with owner.starting:
        if owner.when_idle is not None:
            return report
        ended = False

        def sign_off(tx: Tx) -> None:
            report.waiting.clear()
            for intent_id, _, owner_id in intents.running(tx, engine.domain):
                if owner_id == owner.id and (row := intents.load(tx, intent_id)) is not None:
                    # A stop that was asked for is no fault of the row's.
                    intents.save(tx, transitions.refunded(row))
                    report.waiting.append(finding(row, "still running when the journal closed"))
            (owners.end if drained else owners.close)(tx, owner.id)

        try:
            if owner.id:
                scheduler.release_dropped(engine)
                engine.database.write(sign_off, "the end of this owner")
                ended = drained
        except JournalError as error:
            report.problems.append(
                f"the last write failed; the next recovery makes up for it: {error}"
            )
        finally:
            owner.heartbeat.dismiss()
            engine.database.close()
            # Others may take over only when the last effect has really returned.
            owner.when_idle = lambda: owner.unlock(remove=ended)
            owner.dismiss(None)
            owner.notifier.wake_all()
    return report


@atexit.register
def _close_at_exit() -> None:
    """A handler that `recover()` left waiting, or that was stopped just now, has not crashed."""
    for engine in list(engines):
        if any(each.is_resting or each.is_dropped for each in list(engine.owner.attempts.values())):
            close(engine, _WAITS_IN_PLACE_S)
