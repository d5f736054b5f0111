"""A model whose calls are steps."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, nullcontext
from typing import Any

import openai
from agents import ModelResponse, ModelSettings
from openai.types.responses import ResponseOutputItem, ResponseStreamEvent

from journal import JournalError, Uncertain
from journal.integrations import calls, errors
from journal.integrations.openai_agents import effects, failures, internals
from journal.integrations.openai_agents.effects import USAGE
from journal.integrations.openai_agents.run import Run, current_run, within
from journal.integrations.openai_agents.stand_in import StandIn

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Items(openai.BaseModel):
    """Its `construct` rebuilds items as the client builds them: it takes what a provider sent."""

    output: list[ResponseOutputItem]
    events: list[ResponseStreamEvent]


class RecordedProvider(StandIn):
    def get_model(self, model_name: str | None) -> Any:
        run = current_run()
        provider = (run and run.settings.model_provider) or self.original
        return recorded_model(provider.get_model(model_name))


def recorded_provider(provider: Any) -> Any:
    """A sub-agent gets the configuration of the run around it, in which this has been done."""
    return provider if type(provider) is RecordedProvider else RecordedProvider(provider)


def recorded_model(model: Any) -> Any:
    """A model's name is left as it is, for a `RecordedProvider` to resolve."""
    is_plain = not isinstance(model, str | None) and type(model) is not RecordedModel
    return RecordedModel(model) if is_plain else model


class RecordedModel(StandIn):
    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, *args: Any, **kwargs: Any
    ) -> Any:
        args = system_instructions, input, model_settings, *args
        if (run := current_run()) is None:
            return await self.original.get_response(*args, **kwargs)

        async def call() -> Any:
            response = await self.original.get_response(*args, **kwargs)
            effects.report(self.original, response.usage)
            return _store(response)

        return _load(await _step(run, call, model_settings))

    def stream_response(
        self, system_instructions: Any, input: Any, model_settings: Any, *args: Any, **kwargs: Any
    ) -> Any:
        args = system_instructions, input, model_settings, *args
        if (run := current_run()) is None:
            return self.original.stream_response(*args, **kwargs)
        return self._stream(run, model_settings, args, kwargs)

    async def _stream(
        self, run: Run, model_settings: ModelSettings, args: Any, kwargs: Any
    ) -> AsyncIterator[ResponseStreamEvent]:
        live: asyncio.Queue[ResponseStreamEvent | None] = asyncio.Queue()

        async def call() -> Any:
            events: list[dict[str, Any]] = []
            async with aclosing(self.original.stream_response(*args, **kwargs)) as stream:
                async for event in stream:
                    _append(events, _dump(event))
                    live.put_nowait(event)
                    if event.type in _LAST_EVENTS:
                        effects.report(self.original, event.response.usage)
                    if event.type == "response.output_text.delta":
                        await run.intent.aemit(event.delta)
            if not any(event["type"] == "response.completed" for event in events):
                raise failures.StreamCut("the model's stream ended before its response did")
            return events

        # A step cannot yield, so it runs beside this generator.
        step = asyncio.create_task(_step(run, call, model_settings))
        step.add_done_callback(lambda _: live.put_nowait(None))
        was_live = False
        try:
            while (event := await live.get()) is not None:
                was_live = True
                yield event
        finally:
            step.cancel()
            await asyncio.gather(step, return_exceptions=True)
        stored = step.result()
        if not was_live:
            for event in _Items.construct(events=stored).events:
                yield event


async def _step(run: Run, call: Callable[[], Awaitable[Any]], settings: ModelSettings) -> Any:
    """Record one try. A replay goes straight past the tries that the SDK has repeated."""
    intent, options, ran, interrupted = run.intent, run.settings.model_step, False, None
    retries = (settings.retry.max_retries or 0) if settings.retry else 0
    label, is_once = calls.label("model", run.turn), options.get("at_most_once", False)
    if is_once and run.tries:
        raise Uncertain("a model call failed, and it may be made only once")

    async def perform() -> Any:
        nonlocal ran, interrupted
        ran = True
        try:
            with within(None), internals.without_client_retries() if is_once else nullcontext():
                return await call()
        except asyncio.CancelledError as error:
            if settings.timeout is None or is_once:
                raise
            interrupted = error  # Recorded as None, or a replay would make this try again.

    async with run.scope():
        while True:
            run.tries += 1
            try:
                stored = await errors.request(intent, label, calls.for_model(options), perform)
            except Exception as error:
                if ran or is_once or run.tries > retries or isinstance(error, JournalError):
                    failures.note_model_failure(error)
                    raise
                continue
            if interrupted is not None:
                task = asyncio.current_task()
                raise interrupted if task and task.cancelling() else TimeoutError(label)
            if stored is not None:
                return stored


def _store(response: ModelResponse) -> dict[str, Any]:
    fields = dataclasses.fields(response)
    stored = {each.name: getattr(response, each.name) for each in fields if each.init}
    stored["output"] = [_dump(item) for item in response.output]
    stored["usage"] = USAGE.dump_python(response.usage, mode="json", warnings=False)
    if notes := {k: v for k, v in vars(response).items() if v and k not in stored}:
        stored["notes"] = notes  # What the SDK keeps there for itself.
    return stored


def _load(stored: dict[str, Any]) -> ModelResponse:
    given = {name: value for name, value in stored.items() if name != "notes"}
    given["output"] = _Items.construct(output=stored["output"]).output
    given["usage"] = USAGE.validate_python(stored["usage"])
    response = ModelResponse(**given)
    vars(response).update(stored.get("notes", {}))
    return response


def _dump(item: openai.BaseModel) -> dict[str, Any]:
    return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)


def _append(events: list[dict[str, Any]], event: dict[str, Any]) -> None:
    """Join each run of deltas into one, or a long answer would outgrow a step."""
    last = events[-1] if events else {}
    varying = ("delta", "sequence_number", "obfuscation", "logprobs")
    is_same_part = all(last.get(key) == event[key] for key in event if key not in varying)
    if is_same_part and isinstance(event.get("delta"), str):
        last["delta"] += event["delta"]
    else:
        events.append(event)
