"""Whether a running handler's text may hold a redacted value, without a read for each line.

Values that this code redacts may be anywhere. Those that other code redacts come only from a
parent or through a durable call, and whether any code does is looked up now and then.
"""

import contextlib
import functools
import math
import time
import weakref

from journal.engine.context import this_task
from journal.engine.core import Engine
from journal.engine.owner import Owner
from journal.engine.redactor import declared_fields
from journal.engine.replay.execution import Execution
from journal.engine.runners import Runner
from journal.model.errors import JournalError
from journal.store.database import Tx
from journal.store.queries import redactions

_FRESH_S = 1.0

_looks = weakref.WeakKeyDictionary[Owner, tuple[bool, float]]()
"""Whether any code redacts a field in an owner's journal, and when that was looked up."""


def note_redactions(engine: Engine, tx: Tx) -> bool:
    found = bool(redactions.by_kind(tx, engine.domain))
    _looks[engine.owner] = found, time.monotonic()
    return found


def _known(execution: Execution) -> bool | None:
    if declared_fields(execution.engine):
        return True
    if not (execution.row.parent_id or execution.loaded):
        return False
    found, at = _looks.get(execution.owner, (False, -math.inf))
    return found if found or time.monotonic() - at < _FRESH_S else None


def may_hold_secrets(execution: Execution) -> bool:
    """It never blocks an event loop: there it is True too if only a wait could tell."""
    if (known := _known(execution)) is None:
        with contextlib.suppress(JournalError):
            look = functools.partial(note_redactions, execution.engine)
            database = execution.owner.database
            if (known := database.glance(look)) is None and isinstance(this_task(), int):
                known = database.read(look)
    return known is not False


async def look_for_secrets(execution: Execution, runner: Runner) -> bool:
    """`may_hold_secrets`, with a read if it takes one."""
    if (known := _known(execution)) is None:
        with contextlib.suppress(JournalError):
            look = functools.partial(note_redactions, execution.engine)
            known = await runner.read(execution.owner.database, look)
    return known is not False
