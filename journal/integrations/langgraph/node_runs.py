"""One run of a durable node.

Under a checkpointer, a task may be interrupted in one operation or process and resumed in another,
so it is an intent of its own, keyed by the task. Without one, the graph starts over whenever its
operation does, and the task is a step of that operation.
"""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import itertools
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar, copy_context
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.runtime import get_runtime

from journal import Defer, Intent, InvalidInput, Journal, Operation, Step, Uncertain, current_intent
from journal.integrations import calls
from journal.integrations.calls import digest, label, setting
from journal.integrations.langgraph import (
    context,
    errors,
    models,
    node_callbacks,
    outcomes,
    private,
    storage,
    updates,
)
from journal.integrations.langgraph.outcomes import Outcome
from journal.integrations.langgraph.saver import JournalSaver
from journal.integrations.langgraph.storage import in_thread

MARK = "journal_is_durable"

_handler: ContextVar[Callable[[], Any]] = ContextVar("journal_node_handler")
_registering = threading.Lock()


@dataclasses.dataclass
class _Tries:
    """What a task's `retry_policy` has tried so far, in this run of the graph."""

    latest: int = 0
    results: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Of its finished steps. A retry after its conditional edge has failed starts at the node."""
    answers: context.Answers = dataclasses.field(default_factory=context.Answers)


_tries = WeakKeyDictionary[object, _Tries]()


def _operation(journal: Journal, at_most_once: bool) -> Operation[Any, Any]:
    kind = "langgraph.node_once" if at_most_once else "langgraph.node"
    with _registering:
        known: dict[str, Operation[Any, Any]] = vars(journal).setdefault("_langgraph_kinds", {})
        if kind not in known:
            register = journal.operation(kind, at_most_once=at_most_once, attended=True)
            known[kind] = register(lambda intent, payload: _handler.get()())
        return known[kind]


class NodeRun:
    def __init__(
        self,
        config: RunnableConfig,
        at_most_once: bool = False,
        name: str | None = None,
        *,
        edge: str | None = None,
        once: context.OnceTool | None = None,
    ) -> None:
        """With `edge`, it is the run of one of the node's conditional edges."""
        if not private.is_task(config):
            raise InvalidInput("a durable node runs only in a graph; pass it to add_node")
        self._config, self._given = config, config["configurable"]
        self._at_most_once, self._edge, self._once = at_most_once, edge, once
        self._name: str = name or config["metadata"]["langgraph_node"]
        self._intent, self._around = current_intent(), context.running.get()
        # Not `execution_info.task_id`: in an error handler, that is the failed task's.
        self._task: str = self._given["checkpoint_ns"].rpartition(":")[2]
        self._tries = _tries.setdefault(private.task_handle(config), _Tries())
        if edge is None:
            self._claim_task()
        saver, self._channels = context.saver_of(config), private.channels(config)
        self._saver = saver if saver and self._is_checkpointed(saver) else None
        serde, namespace = saver.serde if saver else None, self._given["checkpoint_ns"]
        self._outcome = Outcome(serde, self._channels, namespace)
        self._invocation = context.invocation.get() if self._saver else None
        self._emit = self._around.emit if self._around else None
        self._tokens: list[str] = []
        self._counters: private.Counters | None = None

    @property
    def is_resolved(self) -> bool:
        """Whether its result is one that an operator gave."""
        return self._outcome.is_resolved

    def _claim_task(self) -> None:
        task = get_runtime().execution_info
        attempt = task.node_attempt if task else 1
        if self._tries.latest == attempt:
            raise InvalidInput(
                f"the node {self._name!r} makes two durable calls, which would share one record; "
                "make only the node or the ToolNode durable, and use steps inside it"
            )
        self._tries.latest = attempt

    def _is_checkpointed(self, saver: JournalSaver) -> bool:
        if not saver.barrier.are_expected(context.checkpoints_of(self._config)):
            if self._around is None:
                raise InvalidInput(
                    f"the node {self._name!r} is under a graph that has no checkpointer; give that "
                    "one a checkpointer, or make durable the node that calls this one's graph"
                )
            return False
        if private.saves_only_at_exit(self._config):
            raise errors.refusal(
                "with durability='exit' a crash loses the graph's position, and a durable node "
                "would not find its steps; use 'async' or 'sync'"
            )
        if self._intent and not (self._around or context.invocation.get()):
            raise errors.refusal(
                "a replay of this operation would give the thread its input a second time; call "
                "durable(graph).invoke or .ainvoke, which resumes the thread instead"
            )
        return True

    def run(self, body: Callable[[], Any]) -> Any:
        def recorded() -> Any:
            try:
                with self._entered() as returned:
                    returned.append(body())
            except Exception as error:
                if self._invocation is None and errors.is_wait(error):
                    raise self._wait_for(error)  # noqa: B904  It is its cause, or itself.
                raise
            return self._record(returned[0])

        with errors.ending_retries():
            if self._saver is not None:
                return self._ending(self._run_as_intent(self._saver, recorded))
            if self._intent is None:
                return body()
            if (name := self._step_name()) not in self._tries.results:
                stored = self._intent.step(self._step(self._intent, name), recorded)
                self._tries.results[name] = self._outcome.of(stored)
            return self._tries.results[name]

    async def arun(self, body: Callable[[], Awaitable[Any]]) -> Any:
        async def recorded() -> Any:
            try:
                with self._entered() as returned:
                    returned.append(await body())
            except Exception as error:
                if self._invocation is None and errors.is_wait(error):
                    raise await in_thread(self._wait_for, error)  # noqa: B904
                raise
            return self._record(returned[0])

        with errors.ending_retries():
            if self._saver is not None:
                return self._ending(await self._arun_as_intent(self._saver, recorded))
            if self._intent is None:
                return await body()
            if (name := self._step_name()) not in self._tries.results:
                stored = await self._intent.astep(self._step(self._intent, name), recorded)
                self._tries.results[name] = self._outcome.of(stored)
            return self._tries.results[name]

    def _run_as_intent(self, saver: JournalSaver, recorded: Callable[[], Any]) -> Any:
        operation, payload, key = self._as_intent(saver)

        def own_intent(mirror: Any = None) -> Any:
            with setting(_handler, recorded), storage.inside(mirror), errors.passing_on():
                return operation.run(payload, key=key)

        if (invocation := self._invocation) is None:
            return own_intent()
        here, ended, intent = copy_context(), list[Any](), invocation.intent

        def mirrored() -> None:
            try:
                with self._mirroring(intent, ended):
                    ended.append(here.run(own_intent, storage.here()))
                    if text := self._unsent_text(ended[0]):
                        intent.emit(text)
            except Exception as error:
                raise self._wait_for(error) if errors.is_wait(error) else error  # noqa: B904

        while not ended:
            invocation.context.copy().run(intent.step, self._mirror(invocation), mirrored)
            invocation.runs[self._task] += 1
        return ended[0]

    async def _arun_as_intent(self, saver: JournalSaver, recorded: Callable[[], Any]) -> Any:
        operation, payload, key = await in_thread(self._as_intent, saver)

        async def own_intent(mirror: Any = None) -> Any:
            with setting(_handler, recorded), storage.inside(mirror), errors.passing_on():
                return await operation.arun(payload, key=key)

        if (invocation := self._invocation) is None:
            return await own_intent()
        here, ended, intent = copy_context(), list[Any](), invocation.intent

        async def mirrored() -> None:
            try:
                with self._mirroring(intent, ended):
                    running = own_intent(storage.here())
                    ended.append(await asyncio.create_task(running, context=here))
                    if text := self._unsent_text(ended[0]):
                        await intent.aemit(text)
            except Exception as error:
                if errors.is_wait(error):
                    raise await in_thread(self._wait_for, error)  # noqa: B904
                raise

        while not ended:
            step = intent.astep(self._mirror(invocation), mirrored)
            await asyncio.create_task(step, context=invocation.context.copy())
            invocation.runs[self._task] += 1
        return ended[0]

    def _wait_for(self, error: Exception) -> BaseException:
        intent = current_intent()
        assert intent is not None
        return errors.wait_for(error, intent, label(self._name, digest(intent.path)))

    def _step_name(self) -> str:
        name = context.position_in_graph(self._config)
        return name if self._edge is None else label(name, "edge", self._edge)

    def _step(self, intent: Intent, name: str) -> Step:
        if self._tries.latest > 1:  # As in any loop around a step, it would start afresh.
            with intent.scope(name):
                inside = f"{intent.path} > "
            steps = [s for s in intent.journal.steps(intent.id) if s.running_s is None]
            steps = [s for s in steps if models.STEP not in s.name]
            if self._at_most_once or any(s.name.startswith(inside) and not s.error for s in steps):
                raise errors.refusal(
                    f"with no checkpointer, the retry_policy of {self._name!r} would repeat what "
                    "it has done; give the graph a JournalSaver, or leave retries to the operation"
                )
        return Step(name, at_most_once=self._at_most_once)

    def _as_intent(self, saver: JournalSaver) -> tuple[Operation[Any, Any], Any, str]:
        """Its operation, payload and key. Blocks until a replay would arrive at the same key."""
        thread_id = str(self._given["thread_id"])
        # Going back to answer an old interrupt differently keeps the task's id, but is new work.
        branches = saver.barrier.wait(thread_id, context.checkpoints_of(self._config))
        operation = _operation(saver.journal, self._at_most_once)
        key = first = f"{self._task}/{digest([thread_id, branches])}"
        # So is running a checkpoint again that has no successor yet. The latest such run counts.
        for later in (f"{first}/{number}" for number in itertools.count(2)):
            if saver.journal.get(operation.kind, later) is None:
                break
            key = later
        if private.is_time_travel(self._config):
            last = saver.journal.get(operation.kind, key)
            is_ours = (
                last and self._call is not None and outcomes.call_of(last.result) == self._call
            )
            key = later if last and last.state == "done" and not is_ours else key
        return operation, {"thread_id": thread_id, "node": self._name}, key

    @property
    def _call(self) -> str | None:
        return self._invocation.call if self._invocation else None

    @contextlib.contextmanager
    def _entered(self) -> Iterator[list[Any]]:
        """Surrounds the node's own code, which puts its result in the list."""
        own_intent, returned = current_intent() if self._saver else None, list[Any]()
        namespace, step = self._given["checkpoint_ns"], storage.innermost_step()
        node = context.Running(
            namespace,
            current_intent(),
            step,
            own_intent,
            self._emit,
            self._once,
            self._tries.answers,
        )
        if self._counters is None:
            self._counters = private.Counters(self._config, node_callbacks.refuse_inside_step)
        else:  # The journal runs it again, as after a `Defer`, and LangGraph knows nothing of that.
            self._counters.rewind()
        try:
            with setting(context.running, node):
                node_callbacks.install(self._config)
                if self._saver is None and context.records_all.get():
                    private.wrap_tasks(self._config, durable_function)
                yield returned
        except ParentCommand as command:
            returned.append(command)
        except Exception as error:
            if isinstance(error, ValueError):
                models.reject_answers(node)
            if self._at_most_once and not node.doubt:
                node.doubt = errors.doubt(error)
            if not node.doubt:
                if own_intent and self._is_for_caller(error):
                    raise errors.PassedOn(str(error)) from error
                raise
        if node.doubt:
            raise node.doubt

    def _is_for_caller(self, error: Exception) -> bool:
        """An operation can be parked where a node cannot. Another row's doubt is not the node's."""
        if isinstance(error, Uncertain):
            return error.intent_id is not None and not self._at_most_once
        return isinstance(error, Defer) and self._invocation is not None

    def _record(self, value: object) -> Any:
        if self._saver is None and self._edge is None:
            value = updates.with_message_ids(value, self._channels)
        try:
            return self._outcome.record(value, "".join(self._tokens), self._call)
        except InvalidInput as error:
            raise Uncertain(f"the node {self._name!r} ran, but {error}") from error

    def _mirror(self, invocation: context.Invocation) -> str:
        """The operation's step that stands for this run, and holds its tokens for `follow`."""
        return label(self._name, self._task[:13], invocation.runs[self._task] + 1)

    @contextlib.contextmanager
    def _mirroring(self, intent: Intent, ended: list[Any]) -> Iterator[None]:
        self._emit = functools.partial(self._forward, intent, copy_context())
        try:
            yield
        except Defer:
            raise
        except (GraphBubbleUp, Uncertain) as pause:  # As a failure, every replay would raise it.
            ended.append(pause)

    def _forward(self, intent: Intent, in_mirror: Any, token: str) -> None:
        self._tokens.append(token)
        in_mirror.copy().run(intent.emit, token)

    def _unsent_text(self, stored: Any) -> str:
        """A crash between the node's record and the mirror's has made readers drop its tokens."""
        return "" if self._outcome.is_fresh else outcomes.text_of(stored)

    def _ending(self, ended: Any) -> Any:
        if isinstance(ended, Exception):
            raise ended
        return self._outcome.of(ended)


_siblings = WeakValueDictionary[object, set[asyncio.Event]]()


async def with_sibling_nodes(config: RunnableConfig, run: Callable[[], Awaitable[Any]]) -> Any:
    """Hold a node's error back until the durable nodes beside it have ended."""
    group = (*config["configurable"]["checkpoint_map"].values(), context.running.get())
    with calls.siblings(_siblings.setdefault(group, set())):
        return await calls.with_siblings(run, at_once=GraphBubbleUp)


def durable_function(node: Callable[..., Any], at_most_once: bool = False) -> Callable[..., Any]:
    """It keeps the signature, from which LangGraph learns what to pass and where it may go."""
    if hasattr(node, MARK) and not at_most_once:
        return node
    node = node.__wrapped__ if hasattr(node, MARK) else node  # type: ignore[attr-defined]

    def config() -> RunnableConfig:
        try:
            return get_config()
        except RuntimeError:
            return {}

    def plain(*args: Any, **kwargs: Any) -> Any:
        return NodeRun(config(), at_most_once).run(lambda: node(*args, **kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        run = NodeRun(config(), at_most_once)
        return await with_sibling_nodes(config(), lambda: run.arun(lambda: node(*args, **kwargs)))

    is_async = inspect.iscoroutinefunction(node) or inspect.iscoroutinefunction(type(node).__call__)
    wrapper = functools.update_wrapper(awaited if is_async else plain, node)
    setattr(wrapper, MARK, True)
    return wrapper
