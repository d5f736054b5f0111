"""The heartbeat's part: publish the progress of attempts that have made no write for a while."""

import contextlib
import functools
import heapq
import logging
import time
from collections.abc import Sequence
from typing import Any

from journal.engine.core import Engine, log
from journal.engine.progress.secrets import note_redactions
from journal.engine.redactor import Redactor
from journal.engine.replay.execution import Execution
from journal.engine.replay.progress import Progress, Written
from journal.engine.runners import BLOCKING, Runner, run_sync
from journal.model import crash_points
from journal.model.errors import JournalError
from journal.model.redaction import HIDDEN, Scrub
from journal.store.database import Tx
from journal.store.queries import progress

SHOWN_AFTER_S = 0.5
MOST_IN_FLIGHT = 200
_ATTEMPTS_A_WRITE = 100
_LONGEST_S = 0.25
"""The heartbeat has leases to renew, so after this long the rest waits for its next beat."""

logger = logging.getLogger("journal.intent")

Published = tuple[Progress, Written, dict[str, float]]


def progress_of(execution: Execution) -> Progress:
    attempt = execution.attempt
    if attempt.progress is None:
        with execution.lock:
            attempt.progress = attempt.progress or Progress(attempt.row)
    found: Progress = attempt.progress
    return found


def publish(engine: Engine) -> bool:
    """One beat. Returns whether another is needed."""
    give_up_at = time.monotonic() + _LONGEST_S
    attempts = [each for each in list(engine.owner.attempts.values()) if not each.is_dropped]
    executions = [execution for each in attempts if (execution := each.execution) is not None]
    for execution in executions:
        if execution.attempt.progress and time.monotonic() < give_up_at:
            run_sync(release_lines(execution, BLOCKING))
    # A crash test needs the same commits in every run.
    news = [] if crash_points.watcher else list(filter(_has_news, executions))
    try:
        while news:
            batch, news = news[:_ATTEMPTS_A_WRITE], news[_ATTEMPTS_A_WRITE:]
            write = functools.partial(_write, batch)
            for unsaved, written, steps in engine.database.write(write, "progress", flush=False):
                unsaved.committed(written)
                unsaved.in_flight = steps
            if time.monotonic() > give_up_at:
                break
    except JournalError as error:  # The handlers' own writes will report it, if it lasts.
        log.debug("progress was not published: %s", error)
    return any(map(_needs_watching, executions))


def _needs_watching(execution: Execution) -> bool:
    unsaved = execution.attempt.progress
    if unsaved is not None and (unsaved.is_unsaved or unsaved.in_flight or unsaved.held_back):
        return True
    return any(call.running_since for call in list(execution.in_flight))


def _slow_steps(execution: Execution) -> dict[str, float]:
    latest = time.monotonic() - SHOWN_AFTER_S
    calls: list[Any] = list(execution.in_flight)
    slow = [
        (since, each.record.name) for each in calls if 0 < (since := each.running_since) < latest
    ]
    return {name: since for since, name in heapq.nsmallest(MOST_IN_FLIGHT, slow)}


def _has_news(execution: Execution) -> bool:
    unsaved, steps = execution.attempt.progress, _slow_steps(execution)
    if unsaved is None:
        return bool(steps)
    return bool(unsaved.is_unsaved or steps != (unsaved.in_flight or {}))


def _write(executions: Sequence[Execution], tx: Tx) -> list[Published]:
    held = progress.lock_running(tx, (each.row.id for each in executions))
    offset, published = tx.now - time.monotonic(), []
    for execution in executions:
        if (execution.row.id, execution.row.fence) in held:
            # In this order, so that an attempt which ends meanwhile either has no step in flight
            # any more, or finds a `Progress` whose rows its settlement removes.
            unsaved, steps = progress_of(execution), _slow_steps(execution)
            unsaved.in_flight = unsaved.in_flight or {}
            if steps != unsaved.in_flight:
                started_at = {name: since + offset for name, since in steps.items()}
                progress.set_in_flight(tx, execution.row, started_at)
            published.append((unsaved, unsaved.write(tx), steps))
    if published:
        note_redactions(executions[0].engine, tx)
    return published


async def release_lines(execution: Execution, runner: Runner) -> None:
    """Give the standard logger the lines that were held back, without their secrets."""
    held_back, records = execution.attempt.progress.held_back, []
    with contextlib.suppress(IndexError):
        while True:
            records.append(held_back.popleft())
    if not records:
        return
    engine, history = execution.engine, execution.loaded
    with execution.lock:
        unsaved = [each.result for each in history.unsaved.values()] if history else []

    def read_secrets(tx: Tx) -> Scrub:
        note_redactions(engine, tx)
        return Redactor(engine, tx).scrubs(execution.row, unsaved)[1]

    scrub: Scrub = lambda _: HIDDEN  # noqa: E731
    try:
        with contextlib.suppress(JournalError):
            scrub = await runner.read(execution.owner.database, read_secrets)
    finally:
        for record in records:
            fields = vars(record)
            for name in "msg", "exc_text", "intent_step":
                fields[name] = fields[name] and scrub(fields[name])
            record.msg = f"intent {execution.row.id}: {record.msg}"
            logger.handle(record)
