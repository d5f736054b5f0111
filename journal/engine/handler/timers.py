"""Durable waits for a time."""

from journal.engine.handler.calls import DurableCall
from journal.engine.replay import naming
from journal.engine.replay.execution import Scope
from journal.engine.replay.recording import Write
from journal.engine.runners import Runner
from journal.engine.waits import Wait
from journal.model.errors import Duration, check_seconds
from journal.model.history import CallRecord
from journal.model.step import Step
from journal.model.transitions import Blocked
from journal.store.database import Tx


async def until(call: DurableCall, blocked: Blocked) -> None:
    """Return once `blocked.until` has passed."""
    when, execution = blocked.until or 0.0, call.execution
    if when <= execution.history.read_at:
        return
    await call.catch_up()
    with Wait(execution.engine, call.runner, None, call) as wait:
        while (left := when - await wait.look(lambda tx: tx.now)) > 0:
            await wait.pause((), left, blocked, soon=left)
        wait.act()


def set_alarm(tx: Tx, write: Write, record: CallRecord, seconds: float) -> float:
    """The time at which a wait ends. It is fixed when the wait is first reached."""
    if record.state == "done":
        return float(record.result)
    write.stage(tx, record, state="done", result=repr(when := round(tx.now + seconds, 3)))
    return when


async def sleep(scope: Scope, runner: Runner, step: Step, duration: Duration) -> None:
    seconds = check_seconds(duration, "seconds")
    path, flat_name = naming.use_name(scope, step.name, step.was)
    async with DurableCall(scope, runner, path, "sleep", flat_name) as call:
        record = call.record
        if record.state != "done":
            await call.catch_up()
            call.note_progress()
            await call.write(
                f"sleep {step.name!r}",
                lambda tx, write: set_alarm(tx, write, record, seconds),
                is_new_call=True,
            )
        if not record.ended:
            await until(call, Blocked(f"the end of sleep {path!r}", None, float(record.result)))
