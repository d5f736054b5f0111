"""A session that a replay neither reads nor writes again."""

import functools
from typing import Any

from agents import RunContextWrapper, Session

from journal import Step, current_intent
from journal.integrations import calls
from journal.integrations.openai_agents import effects, internals, old_rows
from journal.integrations.openai_agents.effects import awaited
from journal.integrations.openai_agents.run import current_run
from journal.integrations.openai_agents.stand_in import StandIn

_VERBS = {
    "get_items": "get",
    "add_items": "add",
    "pop_item": "pop",
    "clear_session": "clear",
    "run_compaction": "compact",
    internals.DEFER_COMPACTION: "plan compaction",
}


class DurableSession(StandIn):
    """Makes each use of `session` a step, so a replay sees the history that the first run saw.

    A durable run does this for its own session. Use it where your handler calls a session itself.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session.original if type(session) is DurableSession else session)

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name not in _VERBS or not callable(found):
            return found

        # With the method's own signature: the SDK passes `wrapper=` only to those that name it.
        @functools.wraps(found)
        async def method(*args: Any, **kwargs: Any) -> Any:
            return await _use(self.original, _VERBS[name], found, args, kwargs)

        return method


def id_of(session: Any) -> str | None:
    try:
        return str(session.session_id)
    except (AttributeError, ValueError):  # A conversation has none until its first use.
        return None


async def _use(session: Any, verb: str, method: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    intent, run = current_intent(), current_run()
    if intent is None or (run and run.is_old and "compact" in verb):
        return await awaited(method(*args, **kwargs))
    label = calls.label("session" if old_rows.is_old(intent) else "history", verb)
    wrapper = kwargs.get("wrapper")
    if run is None or run.is_old:

        async def plainly() -> Any:
            return await awaited(method(*args, **kwargs))

        name = intent.unique_name(label, about=id_of(session))
        return await intent.astep(Step(name, returns=Any), plainly)

    beside, has_run = internals.SessionCall(session, method, wrapper), False

    async def call(own: Any) -> dict[str, Any]:
        nonlocal has_run
        has_run = True
        beside.start()
        result = await awaited(method(*args, **kwargs | ({"wrapper": own} if wrapper else {})))
        return {"result": result, "session": beside.stop(own)}

    stored = await effects.step(run, label, wrapper or RunContextWrapper(None), call)
    if not has_run:
        beside.restore(stored["session"])
    return stored["result"]
