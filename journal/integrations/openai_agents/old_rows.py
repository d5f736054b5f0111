"""Rows that were begun before format 0010 keep the names that their steps had then.

A run was named in its first turn, by its input and context. Only its model calls, its tool calls
and a `DurableSession` were recorded, and a replay must not look for more.
"""

import re
from typing import Any
from weakref import WeakKeyDictionary

from agents import RunContextWrapper

from journal import Intent
from journal.engine.replay.execution import current
from journal.integrations import calls
from journal.integrations.identity import outline, outline_as_first_seen

_OLD_STEP = re.compile(r"@\w+#\d+ > model \d+#\d+$|(^| > )session (get|add|pop|clear)(@\w+)?#1$")

_known: WeakKeyDictionary[Intent, bool] = WeakKeyDictionary()


def is_old(intent: Intent) -> bool:
    if intent not in _known:
        scope = current.get()
        assert scope is not None
        with scope.execution.lock:
            history = scope.execution.history
            names = [*history.records, *(record.name for record in history.old)]
        _known[intent] = any(map(_OLD_STEP.search, names))
    return _known[intent]


def about(intent: Intent, input: object, context: object) -> list[Any]:
    return [outline(input), outline_as_first_seen(intent, context)]


def run_name(intent: Intent, agent_name: str, context: RunContextWrapper[Any]) -> str:
    told_by = about(intent, context.turn_input, context.context)
    return intent.unique_name(calls.label(agent_name), about=told_by)
