"""The durable calls that every agent makes: a tool beside other tools, and a question."""

import asyncio
import hashlib
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from journal import Intent, InvalidInput, QuestionClosed, Step, Suspended, current_intent
from journal.engine import context, loops
from journal.engine.handler.state import State
from journal.engine.replay.execution import Scope
from journal.model import paths
from journal.model.errors import misuse

T = TypeVar("T")

_LONGEST_LABEL = 80
_RESPONSE = dict[str, Any] | list[dict[str, Any]]
_UNSAFE = re.compile(r"[^\w .:-]")


def label(*words: object) -> str:
    """A readable step name from any text, such as a call id that a model made up."""
    text = " ".join(map(str, words))
    safe = _UNSAFE.sub("_", text)[:_LONGEST_LABEL]
    return text if safe == text else f"{safe}~{digest(text)}"


def digest(data: object) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()[:12]


def step_options(options: object, whose: str) -> Mapping[str, Any]:
    """Return the keyword arguments for a `Step`, or refuse them before any call is made."""
    if not isinstance(options, Mapping) or options.keys() & {"name", "returns", "was"}:
        raise InvalidInput(
            f"{whose} must be a dict of at_most_once, timeout, retry or limit, not {options!r:.80}"
        )
    try:
        step_named("check", options)
    except (TypeError, InvalidInput) as error:
        raise InvalidInput(f"{whose}: {error}") from error
    return options


def for_model(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """If an operator resolves a request with text or with nothing, that must hold the intent."""
    return {**options, "returns": _RESPONSE} if options.get("at_most_once") else options


def step_named(name: str, options: Mapping[str, Any]) -> str | Step:
    return Step(name, **options) if options else name


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def spend(model: object, input_tokens: int | None, output_tokens: int | None) -> None:
    """Report a model's tokens. Call it in the request's own step, which a replay skips."""
    used = {"input_tokens": input_tokens or 0, "output_tokens": output_tokens or 0}
    if (intent := current_intent()) is not None and any(used.values()):
        intent.spend(str(model or "")[:_LONGEST_LABEL] or None, tokens=sum(used.values()), **used)


def block_on(call: Callable[[], Awaitable[T]]) -> T:
    """Make an async call from a plain handler, on the one loop that shared clients can live on."""
    outer: Scope = context.current.get()
    is_own_task = outer.task == context.this_task()

    async def in_place_of_the_thread() -> T:
        task = context.this_task() if is_own_task else outer.task
        scope = Scope(outer.execution, outer.path, outer, task, outer.call, outer.home or outer)
        with context.inside(scope):
            return await call()

    return loops.block_on(in_place_of_the_thread())


async def on_handlers_loop(call: Callable[[], Awaitable[T]]) -> T:
    """Make a request on the loop that shared clients live on, if a plain handler made its own."""
    *_, root = context.current.get().around()
    if not isinstance(root.task, int) or loops.is_lasting(asyncio.get_running_loop()):
        return await call()

    async def there() -> T:
        return await call()

    return await asyncio.wrap_future(
        asyncio.run_coroutine_threadsafe(there(), loops.lasting_loop())
    )


def kept_for_attempt(name: str) -> dict[Any, Any]:
    """A dict that lasts as long as this run of the handler, even if its values refer to that."""
    *_, root = context.current.get().around()
    kept: dict[Any, Any] = vars(root.body or root.open_body()).setdefault(name, {})
    return kept


class setting(Generic[T]):
    """Gives a context variable a value for the length of a `with` block."""

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


_running: ContextVar[set[asyncio.Event]] = ContextVar("journal_running_tools")


def siblings(running: set[asyncio.Event]) -> AbstractContextManager[None]:
    """The calls inside the block are in one group, such as the tools of one run."""
    return setting(_running, running)


async def with_siblings(call: Callable[[], Awaitable[Any]], at_once: Any = ()) -> Any:
    """Make a call, and hold its error back until its `siblings` have ended.

    The frameworks cancel every tool or node when one fails, and the retry would pay for them again.
    """
    running, ended = _running.get(set()), asyncio.Event()
    running.add(ended)
    try:
        try:
            with siblings(set()):  # A tool that this one calls must not wait for it.
                return await call()
        finally:
            running.remove(ended)
            ended.set()
    except at_once:
        raise
    except (Exception, Suspended):
        while running:
            await next(iter(running)).wait()
        raise


async def ask_and_wait(
    intent: Intent,
    name: str,
    ask: Callable[[str], Awaitable[Any]],
    timeout: float | None,
    prompt: Any,
    returns: Any,
) -> Any:
    """Put a question, whose token `ask` hands on or answers at once. None if it times out."""
    history, path = context.current.get().execution.history, paths.join(intent.path, name)
    if paths.join(path, "token") in history.entered:  # Before format 0010 a message answered it.
        with intent.scope(name):
            token = await intent.astep("token", str)
            answer = await intent.astep(Step("ask", returns=Any), ask, token)
            return await intent.areceive(token, timeout=timeout) if answer is None else answer

    async def notify(token: str) -> None:
        if (answer := await ask(token)) is not None:
            with suppress(QuestionClosed):  # A crash has made it run again.
                await intent.journal.aanswer(token, answer)

    try:
        return await intent.aask(name, prompt, returns=returns, timeout=timeout, notify=notify)
    except TimeoutError as error:
        if str(error).startswith("no answer to"):  # Any other is `ask`'s own.
            return None
        raise


def state_for_history(intent: Intent) -> State:
    """Refuses a run in a step before it has paid for anything, as `set` would afterwards."""
    if context.current.get().call is not None:
        raise misuse(
            InvalidInput(
                "an agent that keeps its history in intent.state cannot run in a step or a tool, "
                "which a replay skips; run it from the handler, or give it no history"
            )
        )
    return intent.state
