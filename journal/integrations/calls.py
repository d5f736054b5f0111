"""The durable calls that every agent makes: a tool beside other tools, and a question."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from journal import Intent, InvalidInput, Step, Suspended
from journal.engine import context, loops
from journal.engine.replay.execution import Scope

T = TypeVar("T")

_LONGEST_LABEL = 80


def label(*words: object) -> str:
    """A readable step name from any text, such as a call id that a model made up."""
    text = " ".join(map(str, words))
    tame = re.sub(r"[^\w .:-]", "_", text)[:_LONGEST_LABEL]
    return text if tame == text else f"{tame}~{digest(text)}"


def digest(data: object) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()[:12]


def step_options(options: object, whose: str) -> Mapping[str, Any]:
    """Return the keyword arguments for a `Step`, or refuse them before any call is made."""
    if not isinstance(options, Mapping) or options.keys() & {"name", "returns", "was"}:
        raise InvalidInput(
            f"{whose} must be a dict of at_most_once, timeout, retry or limit, not {options!r:.80}"
        )
    try:
        Step("check", **options)
    except (TypeError, InvalidInput) as error:
        raise InvalidInput(f"{whose}: {error}") from error
    return options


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
    kept: dict[Any, Any] = vars(root.open_body()).setdefault(name, {})
    return kept


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


_running: ContextVar[set[asyncio.Event]] = ContextVar("journal_running_tools")


def among(running: set[asyncio.Event]) -> AbstractContextManager[None]:
    """The calls inside the block are in one group, such as the tools of one run."""
    return setting(_running, running)


async def beside_others(call: Callable[[], Awaitable[Any]], at_once: Any = ()) -> Any:
    """Make a call, and hold its error back until those that it is `among` have ended.

    The frameworks cancel every tool or node when one fails, and the retry would pay for them again.
    """
    running, ended = _running.get(set()), asyncio.Event()
    running.add(ended)
    try:
        try:
            with among(set()):  # A tool that this one calls must not wait for it.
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
    intent: Intent, name: str, ask: Callable[[str], Awaitable[Any]], timeout: float | None
) -> Any:
    """Give `ask` a new address, and return its answer, or else the first message sent there."""
    with intent.scope(name):
        # A step of its own, so that an `ask` which a crash repeats gives out the same address.
        token = await intent.astep("token", _new_token)
        answer = await intent.astep(Step("ask", returns=Any), ask, token)
        return await intent.areceive(token, timeout=timeout) if answer is None else answer


async def _new_token() -> str:
    return f"answer-{secrets.token_hex(16)}"
