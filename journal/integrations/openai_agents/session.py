"""A session that a replay neither reads nor writes again."""

import functools
from typing import Any

from agents import RunContextWrapper, Session

from journal import Step, Uncertain, current_intent
from journal.integrations import calls
from journal.integrations.calls import awaited
from journal.integrations.openai_agents import effects, internals, old_rows
from journal.integrations.openai_agents.run import current_run
from journal.integrations.openai_agents.stand_in import StandIn
from journal.integrations.openai_agents.state import StateSession
from journal.integrations.traits import digest_of

_MORE, _MOST_SINCE = 8, 500
"""A write first records the session's last items: twice as many as it writes, plus `_MORE`.

A retry looks for those up to `_MOST_SINCE` items further back, to see what was added since.
"""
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

    Args:
        session: Any of the SDK's sessions, or one of your own.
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
    if (
        intent is None
        or isinstance(session, StateSession)
        or (run and run.is_old and "compact" in verb)
    ):
        return await awaited(method(*args, **kwargs))
    is_old = old_rows.is_old(intent)
    call = functools.partial(method, *args)
    if verb == "add" and not is_old:
        call = await _adding_once(session, call, args[0] if args else kwargs["items"], kwargs)
    options = {"at_most_once": True} if verb == "pop" and not is_old else {}
    return await _step(session, verb, method, call, kwargs, options)


async def _adding_once(session: Any, add: Any, items: list[Any], kwargs: dict[str, Any]) -> Any:
    """A kill may come between a write and its record. How the history ended before it tells."""
    size, is_first_try = 2 * len(items) + _MORE, False
    reading = {"wrapper": kwargs["wrapper"]} if "wrapper" in kwargs else {}

    async def end(limit: int, **given: Any) -> list[str]:
        return [digest_of(item) for item in await awaited(session.get_items(limit, **given))]

    async def mark(**given: Any) -> list[str]:
        nonlocal is_first_try
        is_first_try = True
        return await end(size, **given)

    before = await _step(session, "mark", session.get_items, mark, reading, {})

    async def add_unless_there(**given: Any) -> Any:
        if not is_first_try:
            now = await end(size + _MOST_SINCE, **{name: given[name] for name in reading})
            at = _last_index(before, now) if len(before) == size else 0
            since = (
                now if at is None or now[at:][: len(before)] != before else now[at + len(before) :]
            )
            if _last_index([digest_of(item) for item in items], since) is not None:
                return None
            if since:
                raise Uncertain(
                    f"a write to the session {id_of(session)!r} was cut off, and the session has "
                    "changed since, but does not hold these items as they were given"
                )
        return await awaited(add(**given))

    return add_unless_there


def _last_index(part: list[str], whole: list[str]) -> int | None:
    starts = range(len(whole) - len(part), -1, -1)
    return next((at for at in starts if whole[at : at + len(part)] == part), None)


async def _step(
    session: Any, verb: str, method: Any, call: Any, kwargs: dict[str, Any], options: Any
) -> Any:
    """Record `call(**kwargs)`, which uses `method`."""
    intent, run, wrapper = current_intent(), current_run(), kwargs.get("wrapper")
    assert intent is not None
    label = calls.label("session" if old_rows.is_old(intent) else "history", verb)
    if run is None or run.is_old:

        async def plainly() -> Any:
            return await awaited(call(**kwargs))

        name = intent.unique_name(label, about=id_of(session))
        return await intent.astep(Step(name, returns=Any, **options), plainly)

    beside, has_run = internals.SessionCall(session, method, wrapper), False

    async def in_run(own: Any) -> dict[str, Any]:
        nonlocal has_run
        has_run = True
        beside.start()
        before = own.usage.input_tokens, own.usage.output_tokens
        result = await awaited(call(**kwargs | ({"wrapper": own} if wrapper else {})))
        model = getattr(session, "model", None)  # Compaction is a paid request.
        calls.spend(model, own.usage.input_tokens - before[0], own.usage.output_tokens - before[1])
        return {"result": result, "session": beside.stop(own)}

    stored = await effects.step(run, label, wrapper or RunContextWrapper(None), in_run, options)
    if "resolved" in stored:
        return stored["resolved"]
    if not has_run:
        beside.restore(stored["session"])
    return stored["result"]
