"""A step for the user's code, which keeps what that code adds to the run's context and usage."""

import copy
import functools
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any

from agents import Model, RunContextWrapper, Usage
from pydantic import TypeAdapter

from journal.integrations import calls
from journal.integrations.changes import Watch
from journal.integrations.openai_agents.run import Run, within

USAGE = TypeAdapter(Usage)
_MARK = "journal_call"

sub_agents_caller: ContextVar[Run | None] = ContextVar("journal_caller", default=None)
is_in_step = ContextVar("journal_is_in_agents_step", default=False)


def report(model: object, usage: Any) -> None:
    """`model` is a model or its name."""
    name = getattr(model, "model", type(model).__name__) if isinstance(model, Model) else model
    if usage is not None:
        calls.spend(name, usage.input_tokens, usage.output_tokens)


async def step(
    run: Run,
    label: str,
    context: RunContextWrapper[Any],
    call: Callable[[Any], Awaitable[dict[str, Any]]],
    options: Mapping[str, Any] | None = None,
    *,
    is_hook: bool = False,
) -> dict[str, Any]:
    """Record `call(context)`, whose result must be a dict of JSON.

    If an operator has resolved the step, what they gave comes back as "resolved".
    """
    intent = run.intent
    stored: dict[str, Any] = {}
    async with run.scope():
        name = intent.unique_name(label)
        watch = Watch(intent, context.context, f"{intent.path} > {name}")

        async def perform() -> Any:
            own = _for_one_call(context, watch.start)
            requests = len(own.usage.request_usage_entries)
            before, notes = _counts(own.usage, requests), dict(vars(own))
            with within(None), calls.setting(is_in_step, True):
                result = await call(own)
            added = _subtract(_counts(own.usage, requests), before)
            for key, note in vars(own).items():  # The SDK leaves notes for itself there.
                if key != "usage" and note is not notes.get(key, ...):
                    vars(context)[key] = note
            return (
                {_MARK: True} | result | watch.stop() | ({"usage": added} if _is_any(added) else {})
            )

        if is_hook:  # A deploy may add or remove one, so it must look like no other call.
            perform.__qualname__ = ""
        try:
            found = await intent.astep(calls.step_named(name, options or {}), perform)
            is_ours = isinstance(found, dict) and (run.is_old or _MARK in found)
            stored = found if is_ours else {"resolved": found}
        finally:
            watch.restore(stored)
    if "usage" in stored:
        context.usage.add(USAGE.validate_python(stored["usage"]))
    return stored


def _for_one_call(context: RunContextWrapper[Any], on_use: Callable[[], None]) -> Any:
    """A copy with a usage of its own, since calls beside this one add to the run's."""
    kind: type = type(context)
    own: Any = object.__new__(_watched(kind))
    usage = copy.copy(context.usage)
    for name, part in vars(usage).items():  # Not each request's entry: those never change.
        setattr(usage, name, copy.copy(part))
    vars(own).update(vars(context), usage=usage, journal_on_use=on_use)
    return own


@functools.cache
def _watched(base: type) -> type:
    """Most calls never look at the context, and those need not compare it before and after."""

    def read(self: Any) -> Any:
        vars(self).get("journal_on_use", tuple)()
        return vars(self)["context"]

    def write(self: Any, value: object) -> None:
        vars(self)["context"] = value

    return type(base.__name__, (base,), {"context": property(read, write)})


def _counts(usage: Usage, requests: int) -> Any:
    """As JSON, without the entries of the first so many requests."""
    recent = copy.copy(usage)
    recent.request_usage_entries = usage.request_usage_entries[requests:]
    return USAGE.dump_python(recent, mode="json", warnings=False)


def _subtract(after: Any, before: Any) -> Any:
    if isinstance(after, dict):
        return {name: _subtract(value, (before or {}).get(name)) for name, value in after.items()}
    return after - (before or 0) if isinstance(after, int | float) else after


def _is_any(counts: Any) -> bool:
    return any(map(_is_any, counts.values())) if isinstance(counts, dict) else bool(counts)
