"""Each call of a LangChain chat model in a durable node is a step, and reports its tokens.

A callback can watch such a call but cannot answer it, so the model's four entry points are wrapped,
once. Outside a durable graph a wrapper only passes the call on.
"""

import asyncio
import contextlib
import functools
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextvars import ContextVar, copy_context
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from pydantic import BaseModel, SecretStr

from journal import Defer, Intent, InvalidInput, Uncertain, current_intent
from journal.engine import budgets
from journal.engine.context import scopes
from journal.engine.replay.execution import Execution
from journal.integrations import calls
from journal.integrations.calls import setting
from journal.integrations.langgraph import context, storage
from journal.integrations.langgraph.outcomes import Outcome, text_of
from journal.integrations.traits import digest_of

STEP = "chat model"
_NOT_ASKED = ("callbacks", "tags", "metadata", "run_name", "run_id", "config")
_REJECTED = ">rejected"
_END: Any = object()

in_progress: ContextVar["_Call | None"] = ContextVar("journal_model_call", default=None)
"""Calls that a model makes itself are part of its own."""


class _Call:
    def __init__(self, intent: Intent, model: BaseChatModel, asked: Any, options: Any) -> None:
        self._intent, self._outcome, self._streamed = intent, Outcome(None, {}), list[str]()
        self._label = getattr(model, "model_name", None) or getattr(model, "model", None)
        self._label = self._label or type(model).__name__
        node = context.running.get()
        self._outside, self._emit = copy_context(), (node and node.emit) or intent.emit
        is_direct = node and node.intent is intent and storage.innermost_step() is node.step
        self._node = node if is_direct else None  # Otherwise a step or a checkpoint keeps it.
        self._operation = _operation() if self._node and self._node.own_intent else None
        if self._node is not None:
            settings = {n: v for n, v in model if isinstance(v, str | float | SecretStr)}
            options = {name: each for name, each in options.items() if name not in _NOT_ASKED}
            about = digest_of([settings, _said(asked), options, _rejections(self._node)])
            self._name = intent.unique_name(STEP, about=about)
            self._key = about, self._name

    def run(self, call: Callable[[], Any]) -> Any:
        def perform() -> Any:
            if (kept := self._kept()) is not None:
                return kept
            if self._operation is not None:
                _leave_if_over_budget(self._operation)
            with setting(in_progress, self):
                return self._record(call())

        if self._node is None:
            return perform()
        perform.__qualname__ = ""  # A node that is resumed with other state may ask otherwise.
        return self._result(self._intent.step(self._name, perform))

    async def arun(self, call: Callable[[], Any]) -> Any:
        async def perform() -> Any:
            if (kept := self._kept()) is not None:
                return kept
            if self._operation is not None:
                await storage.in_thread(_leave_if_over_budget, self._operation)
            with setting(in_progress, self):
                return self._record(await call())

        if self._node is None:
            return await perform()
        perform.__qualname__ = ""
        return self._result(await self._intent.astep(self._name, perform))

    @property
    def is_live(self) -> bool:
        return self._node is None or self._outcome.is_fresh

    def emit(self, text: str) -> None:
        """Its text is the node's, which readers are told to drop if the node starts again."""
        self._streamed.append(text)
        self._outside.copy().run(self._emit, text)

    def _kept(self) -> Any:
        return self._node and self._node.answers.kept.get(self._key)

    def _record(self, result: LLMResult | list[BaseMessage]) -> Any:
        if isinstance(result, LLMResult):  # Each choice of one request has the usage of them all.
            messages = [getattr(each[0], "message", None) for each in result.generations if each]
        else:
            messages = list(result)
        for usage in filter(None, (getattr(each, "usage_metadata", None) for each in messages)):
            calls.spend(self._label, usage["input_tokens"], usage["output_tokens"])
        if self._node is None:
            return result
        try:
            with _parsed_as_data(messages):
                return self._outcome.record(result, "".join(self._streamed))
        except InvalidInput as error:
            raise Uncertain(f"the model {self._label!r} answered, but {error}") from error

    def _result(self, stored: Any) -> Any:
        assert self._node is not None
        self._node.answers.kept[self._key] = stored
        if not self._outcome.is_fresh and text_of(stored):
            self.emit(text_of(stored))
        return self._outcome.of(stored)


def reject_answers(node: context.Running) -> None:
    """The node has raised `ValueError`, as a parser does. Its next try asks its models anew."""
    step: Any = node.step
    if node.answers.kept and step is not None:
        node.answers.rejected = _rejections(node) + 1
        with step.execution.lock:
            step.execution.history.note(step.path + _REJECTED, str(node.answers.rejected))


def _rejections(node: context.Running) -> int:
    step: Any = node.step
    note = step.execution.history.records.get(step.path + _REJECTED)
    return max(node.answers.rejected, int(note.result) if note else 0)


def _operation() -> Execution | None:
    """The one with a budget around a node that is an intent of its own, if it may start again."""
    call, around = context.invocation.get(), list(scopes())
    if call is None or any(
        s.execution.row.at_most_once or (s.call and s.call.stays) for s in around
    ):
        return None
    found = (s.execution for s in around if s.execution.intent is call.intent)
    return next((each for each in found if each.row.budgets and each.may_be_stopped), None)


def _leave_if_over_budget(operation: Execution) -> None:
    """Such a node cannot be parked. The operation's replay is, when it comes to the node."""
    if operation.engine.read(lambda tx: budgets.spent(tx, operation.row)):
        raise Defer(0, why="its budget is spent")


@contextlib.contextmanager
def _parsed_as_data(messages: Iterable[Any]) -> Iterator[None]:
    """A structured answer's class may be local to the node. Its parser takes a dict as well."""
    extras = [getattr(each, "additional_kwargs", {}) for each in messages]
    parsed = [(e, e["parsed"]) for e in extras if isinstance(e.get("parsed"), BaseModel)]
    for extra, value in parsed:
        extra["parsed"] = value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    try:
        yield
    finally:
        for extra, value in parsed:
            extra["parsed"] = value


def _said(asked: Any) -> Any:
    """Without the ids that LangGraph draws for messages."""
    if isinstance(asked, BaseMessage):
        return asked.type, asked.content, asked.name, getattr(asked, "tool_calls", None)
    if hasattr(asked, "to_messages"):
        return _said(asked.to_messages())
    return list(map(_said, asked)) if isinstance(asked, list | tuple) else asked


def _begin(model: BaseChatModel, asked: Any, options: dict[str, Any]) -> _Call | None:
    intent, node = current_intent(), context.running.get()
    is_durable = (node is not None and node.intent is intent) or context.is_in_call_of(intent)
    if intent is None or not is_durable or in_progress.get() is not None:
        return None
    return _Call(intent, model, asked, options)


def _stream(call: _Call, start: Callable[[], Any]) -> Iterator[Any]:
    """A step cannot yield, so it runs beside this generator. It keeps what was read of it."""
    live, is_left, ended = queue.SimpleQueue[Any](), threading.Event(), list[Any]()

    def read() -> list[Any]:
        chunks = []
        with contextlib.closing(start()) as stream:
            for chunk in stream:
                chunks.append(chunk)
                live.put(chunk.model_copy(deep=True))
                if is_left.is_set():
                    break
        return chunks

    def step() -> None:
        try:
            ended.append(call.run(read))
        except BaseException as error:
            ended.append(error)
        live.put(_END)

    (thread := threading.Thread(target=copy_context().run, args=(step,))).start()
    try:
        yield from iter(live.get, _END)
    finally:
        is_left.set()
        thread.join()
    if isinstance(ended[0], BaseException):
        raise ended[0]
    yield from () if call.is_live else ended[0]


async def _astream(call: _Call, start: Callable[[], Any]) -> AsyncIterator[Any]:
    live, is_left = asyncio.Queue[Any](), False

    async def read() -> list[Any]:
        chunks = []
        async with contextlib.aclosing(start()) as stream:
            async for chunk in stream:
                chunks.append(chunk)
                live.put_nowait(chunk.model_copy(deep=True))
                if is_left:
                    break
        return chunks

    step = asyncio.create_task(call.arun(read))
    step.add_done_callback(lambda _: live.put_nowait(_END))
    try:
        while (chunk := await live.get()) is not _END:
            yield chunk
    except asyncio.CancelledError:
        step.cancel()
        raise
    finally:
        is_left = True
        await asyncio.gather(step, return_exceptions=True)
    stored = step.result()
    for chunk in () if call.is_live else stored:
        yield chunk


@functools.cache
def install() -> None:
    def wrap(name: str, first: str, how: Callable[[_Call, Callable[[], Any]], Any]) -> None:
        original = getattr(BaseChatModel, name)

        @functools.wraps(original)
        def method(model: BaseChatModel, *args: Any, **options: Any) -> Any:
            asked = args[0] if args else options.get(first)
            if (call := _begin(model, asked, options | {first: None})) is None:
                return original(model, *args, **options)
            return how(call, lambda: original(model, *args, **options))

        @functools.wraps(original)
        async def awaited(model: BaseChatModel, *args: Any, **options: Any) -> Any:
            return await method(model, *args, **options)

        setattr(BaseChatModel, name, awaited if name == "agenerate" else method)

    wrap("generate", "messages", _Call.run)
    wrap("agenerate", "messages", _Call.arun)
    wrap("stream", "input", _stream)
    wrap("astream", "input", _astream)
