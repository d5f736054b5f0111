"""Runs a drawn handler through the public interface, and logs all that it does and sees.

It is written once, as coroutines. In blocking code they never suspend, and `block` drives them.

Each task carries its *basis*: the outcomes, timeouts, winners and orders that it has seen. A new
task starts with a copy, and a task that waits for another takes over what that one saw. Each call
logs its basis, as if a real handler had computed the call's arguments from all that it knew.
"""

import asyncio
import contextlib
import contextvars
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa
from replay import shapes
from replay.outside import Postman, fulfil, in_outside_thread

import journal as api
from journal import Defer, Failed, InvalidInput, Rejected, RetryPolicy
from journal.testing import cut_point

OUTBOX = "outbox"
_MOST_VISITS = 100
_ENTER_IN_BOOKS = sa.text("INSERT INTO books VALUES (:domain, :number, :run)")


class StepError(Exception):
    """Like many a client's error, it cannot be made again from its `args`."""

    def __init__(self, number, *, run):
        super().__init__(f"of {number}")
        self.run = run


class OwnError(Exception):
    """No handler catches it, because whether it is raised differs from visit to visit."""


@dataclass
class Here:
    """One task or thread, in one run of a handler or of a step's body."""

    intent: Any
    visit: int
    is_async: bool
    basis: dict = field(default_factory=dict)
    # All tasks of that run share the next two.
    interrupted: list = field(default_factory=list)
    """The number, key and time of each call that was cancelled."""
    uncaught: set = field(default_factory=set)
    """The numbers of the calls whose errors no `except` block has had yet."""

    def branch(self, **changes):
        return replace(self, basis=dict(self.basis), **changes)

    def join(self, *branches):
        for branch in branches:
            self.basis |= branch.basis


def block(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("blocking code awaited something")


def leaves(error):
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]


def described(error):
    """One line for each error inside, which begins with its type. A wait's is `Suspended`."""

    def line(leaf):
        if isinstance(leaf, asyncio.CancelledError | api.Cancelled | Failed | TimeoutError):
            return type(leaf).__name__
        if not isinstance(leaf, Exception):
            return "Suspended"
        return f"{type(leaf).__name__} {leaf} {getattr(leaf, 'run', '')}".strip()

    return sorted(map(line, leaves(error)))


def is_catchable(error):
    catchable = StepError | Rejected | Failed | TimeoutError
    return all(isinstance(leaf, catchable) for leaf in leaves(error))


def kind_of(shape):
    traits = shape.undo is not None and "with undo", shape.at_most_once and "once", shape.limit
    return " ".join(filter(None, ["async" if shape.is_async else "plain", *traits]))


class Interpreter:
    def __init__(self, journal, domain, plan, log):
        self._journal, self._domain, self._plan, self._log = journal, domain, plan, log
        self._sources = {}  # By an error's id: the error, and the keys of what it came out of.
        self._spawned = set()
        self.postman, self.operations = Postman(journal, plan, log), {}
        for node in plan.nodes:
            if isinstance(node.shape, shapes.Operation):
                self._register(node.shape)
        for name in {getattr(node.shape, "limit", None) for node in plan.nodes} - {None}:
            journal.limit(name, concurrency=1)

    def _register(self, shape):
        if (kind := kind_of(shape)) in self.operations:
            return

        def handler_for(part):
            async def awaited(intent, number):
                return await self._visit(intent, number, part, True)

            def plain(intent, number):
                return block(self._visit(intent, number, part, False))

            return awaited if shape.is_async else plain

        options = {"limit": shape.limit, "at_most_once": shape.at_most_once}
        if not shape.at_most_once:
            options["retry"] = RetryPolicy(shapes.ATTEMPTS, delay=0)
        self.operations[kind] = self._journal.operation(kind, **options)(handler_for("body"))
        if shape.undo is not None:
            self.operations[kind].undo(handler_for("undo"))

    async def _visit(self, intent, number, part, is_async):
        with self._log.lock:
            visit = self._log.count("enter", number) + 1
            self._log.write("enter", number, visit, [part, intent.id])
        if visit > _MOST_VISITS:
            os._exit(0)  # It goes round for ever. The trial reports that it did not finish.
        here = Here(intent, visit, is_async)
        try:
            with self._logging_the_end("leave", number, here, [number, visit]):
                await self._sequence(getattr(self._plan.nodes[number].shape, part), here)
        finally:
            self.postman.hurry(number)
        return [number, visit]

    @contextlib.contextmanager
    def _logging_the_end(self, what, number, here, result):
        try:
            yield
        except BaseException as error:
            errors, behind = described(error), self._behind(error)
            self._log.write(what, number, here.visit, None, errors, behind=behind)
            raise
        self._log.write(what, number, here.visit, result, basis=here.basis)

    def _note_source(self, error, key):
        for leaf in leaves(error):
            self._sources.setdefault(id(leaf), (leaf, []))[1].append(key)

    def _behind(self, error):
        found = []
        for leaf in leaves(error):
            found += self._sources.get(id(leaf), (leaf, []))[1]
            cause = leaf.__cause__ or (leaf.__context__ if isinstance(leaf, Defer) else None)
            found += self._behind(cause) if cause else []
        return found

    async def _sequence(self, body, here):
        for shape in body:
            needs_loop = isinstance(shape, shapes.Timeout | shapes.Tasks | shapes.Race)
            run = getattr(self, f"_{type(shape).__name__.lower()}")
            if here.is_async or not (needs_loop or getattr(shape, "where", "") == "task"):
                await run(shape, self._plan.of(shape), here)
            else:
                asyncio.run(run(shape, self._plan.of(shape), replace(here, is_async=True)))

    def _saw(self, node, here, value, turn=""):
        here.basis[key := f"{node.number}{turn}"] = value
        self._log.write("saw", node.number, here.visit, value, key=key)

    # Durable calls

    async def _watch(self, node, here, call, turn=""):
        """Make a durable call, and log its outcome as the handler sees it."""
        number, key = node.number, f"{node.number}{turn}"
        self._log.write("call", number, here.visit, key=key, basis=here.basis)
        try:
            value = await call()
        except BaseException as error:
            self._log.write("raised", number, here.visit, None, described(error), key)
            self._note_source(error, key)
            if isinstance(error, asyncio.CancelledError):
                here.interrupted.append((number, key, time.monotonic()))
            else:
                here.basis[key] = {"errors": described(error)}
                here.uncaught.add(number)
            raise
        self._log.write("got", number, here.visit, value, key=key)
        here.basis[key] = value

    async def _twin(self, here, owner, method, *arguments, **options):
        if here.is_async:
            return await getattr(owner, f"a{method}")(*arguments, **options)
        return getattr(owner, method)(*arguments, **options)

    async def _step(self, shape, node, here):
        for turn in range(1, shape.by_hand):
            with contextlib.suppress(StepError):
                return await self._call_step(shape, node, here, f".{turn}")
        await self._call_step(shape, node, here, "")

    async def _call_step(self, shape, node, here, turn):
        number, basis = node.number, dict(here.basis)

        async def awaited():
            inside = Here(here.intent, here.visit, shape.is_async, dict(basis))
            run = self._log.write("start", number, here.visit, key=f"{number}{turn}")
            with self._logging_the_end("end", number, inside, [number, run]):
                await self._sequence(shape.body, inside)
                cut_point("inside a step")
                if seconds := (shape.ms if run == 1 else shape.ms_again) / 1000:
                    await asyncio.sleep(seconds) if shape.is_async else time.sleep(seconds)
                if run <= shape.fails and shape.rejects:
                    raise Rejected(f"no from {number} on run {run}")
                if run <= shape.fails:
                    raise StepError(number, run=run)
            return [number, run]

        function = awaited if shape.is_async else lambda: block(awaited())
        is_renamed = shape.renamed and here.visit > 1
        name = api.Step(
            f"new {node.name}" if is_renamed else node.name,
            was=node.name if is_renamed else None,
            retry=RetryPolicy(shape.retry, delay=0) if shape.retry else None,
            timeout=shape.timeout and shape.timeout / 1000,
            at_most_once=shape.at_most_once,
            limit=shape.limit,
        )
        await self._watch(
            node, here, lambda: self._twin(here, here.intent, "step", name, function), turn
        )

    async def _transact(self, shape, node, here):
        number = node.number

        def function(connection):
            run = self._log.write("start", number, here.visit, key=str(number))
            with self._logging_the_end("end", number, replace(here, basis={}), [number, run]):
                entry = {"domain": self._domain, "number": number, "run": run}
                connection.execute(_ENTER_IN_BOOKS, entry)
                cut_point("inside a transaction")
                if run <= shape.fails:
                    raise StepError(number, run=run)
            return [number, run]

        await self._watch(
            node, here, lambda: self._twin(here, here.intent, "transact", node.name, function)
        )

    def _key(self, node):
        """A call needs none if its position is steady, or, in a spawned task, by its payload."""
        return None if node.steady or node.spawned else f"call {node.number}"

    async def _operation(self, shape, node, here):
        operation = self.operations[kind_of(shape)]
        options = {"key": self._key(node), "priority": shape.priority}

        async def call():
            if not shape.submitted:
                return await self._twin(here, operation, "run", node.number, **options)
            record = await self._twin(here, operation, "submit", node.number, **options)
            return await self._twin(here, here.intent, "result", record.id)

        await self._watch(node, here, call)

    async def _map(self, shape, node, here):
        operation = self.operations[kind_of(shape.members[0])]
        numbers = [self._plan.of(member).number for member in shape.members]
        options = {"concurrency": shape.concurrency, "return_exceptions": shape.return_exceptions}

        async def call():
            arguments = node.name, operation, numbers
            results = await self._twin(here, here.intent, "map", *arguments, **options)
            return [described(each)[0] if isinstance(each, Exception) else each for each in results]

        await self._watch(node, here, call)

    async def _send(self, shape, node, here):
        async def call():
            messages, key = self._journal.messages, self._key(node)
            return (await self._twin(here, messages, "send", OUTBOX, node.number, key=key)).id

        await self._watch(node, here, call)

    async def _sleep(self, shape, node, here):
        await self._watch(
            node, here, lambda: self._twin(here, here.intent, "sleep", node.name, shape.ms / 1000)
        )

    async def _receive(self, shape, node, here):
        def call():
            if not shape.too_late:
                self.postman.post(node, shape.ms or 0)
            inbox, timeout = self.postman.inbox(node), 0.02 if shape.too_late else None
            return self._twin(here, here.intent, "receive", inbox, timeout=timeout)

        await self._watch(node, here, call)
        self.postman.post(node, 0)

    # The handler's own code

    async def _emit(self, shape, node, here):
        if node.steady and not node.spawned:
            await self._twin(here, here.intent, "emit", node.number)
            self._log.write("emitted", node.number, here.visit)

    async def _cancel(self, shape, node, here):
        def cancel():
            root = self._journal.get(kind_of(self._plan.root), "root")
            with contextlib.suppress(InvalidInput):  # It is being undone.
                self._journal.cancel(root.id, children=shape.children, interrupt=shape.interrupt)

        if self._log.write("cancel", node.number, here.visit) == 1:
            asked = in_outside_thread(cancel)
            await asyncio.shield(asyncio.wrap_future(asked)) if here.is_async else asked.result()

    async def _raise(self, shape, node, here):
        turn = self._log.write("reach", node.number, here.visit)
        if shape.what == "reject":
            raise Rejected(f"no from {node.number}")
        if turn <= shape.times:
            raise Defer(0) if shape.what == "defer" else OwnError(f"of {node.number}")

    async def _try(self, shape, node, here):
        try:
            await self._sequence(shape.body, here)
        except Exception as error:
            if not is_catchable(error):
                raise
            caught = error
            here.uncaught -= self._plan.inside(node.number)
            self._saw(node, here, described(error))
            if shape.where == "except":
                await self._sequence(shape.fallback, here)
        else:
            return self._saw(node, here, "no error")
        if shape.where == "after":
            await self._sequence(shape.fallback, here)
        if shape.where == "task":
            await self._spawn(self._sequence(shape.fallback, here))
        if shape.then == "reraise":
            raise caught
        if shape.then == "wrap":
            raise OwnError(f"around {node.number}") from caught

    # Timers and tasks

    def _spawn(self, coroutine):
        def forget(task):
            self._spawned.remove(task)
            task.cancelled() or task.exception()

        self._spawned.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(forget)
        return task

    def _give_up_on(self, node, here, since):
        """The handler has replaced the calls inside this shape that it cancelled."""
        inside = self._plan.inside(node.number)
        keys = [key for number, key, at in here.interrupted if number in inside and at >= since]
        here.basis |= {key: {"errors": ["CancelledError"]} for key in keys}
        return keys

    async def _timeout(self, shape, node, here):
        seconds = shape.ms / 1000
        due = time.monotonic() + seconds - 0.002  # uvloop rounds its timers.
        try:
            if shape.by == "wait_for":
                await asyncio.wait_for(self._sequence(shape.body, here), seconds)
            else:
                async with asyncio.timeout(seconds):
                    await self._sequence(shape.body, here)
        except TimeoutError as error:
            if id(error) in self._sources:  # It came from further in.
                raise
            self._note_source(error, str(node.number))
            self._saw(node, here, "timed out")
            overtook_an_error = here.uncaught & self._plan.inside(node.number)
            if not self._give_up_on(node, here, due) or overtook_an_error:
                self._log.write("unrecordable", node.number, here.visit)
            raise
        self._saw(node, here, "in time")

    async def _race(self, shape, node, here):
        branches, tasks = [], []

        def start(body):
            branches.append(here.branch())
            tasks.append(self._spawn(self._sequence(body, branches[-1])))

        try:
            start(shape.branches[0])
            if shape.hedge_ms is not None:
                await asyncio.wait(tasks, timeout=shape.hedge_ms / 1000)
            if not tasks[0].done():
                for body in shape.branches[1:]:
                    start(body)
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            raise
        winners = [turn for turn, task in enumerate(tasks) if task.done()]
        losers, now = [task for task in tasks if not task.done()], time.monotonic()
        here.join(*(branches[turn] for turn in winners))
        self._saw(node, here, winners)
        for task in losers if shape.losers != "leave" else ():
            task.cancel()
            task.add_done_callback(lambda _: self._give_up_on(node, here, now))
        if losers and shape.losers == "cancel and wait":
            await asyncio.wait(losers)
        _raise_first([tasks[turn].exception() for turn in winners])

    async def _tasks(self, shape, node, here):
        branches = [here.branch() for _ in shape.branches]
        if shape.by in ("as_completed", "queue"):
            return await self._as_they_end(shape, node, here, branches)
        appended, failed, began = [], [], time.monotonic()

        async def run(turn):
            try:
                for each in shape.branches[turn]:
                    await self._sequence([each], branches[turn])
                    appended.append(turn)
            except Exception:
                failed.append(branches[turn])
                raise

        turns, errors = self._starting_order(shape, node, here), []
        try:
            if shape.by == "group":
                async with asyncio.TaskGroup() as group:
                    for turn in turns:
                        group.create_task(run(turn))
            else:
                tasks = {turn: self._spawn(run(turn)) for turn in turns}
                in_order = [tasks[turn] for turn in sorted(tasks)]
                errors = await asyncio.gather(*in_order, return_exceptions="collect" in shape.by)
        except Exception:
            here.join(*(failed if shape.by == "group" else failed[:1]))
            if shape.by == "group":
                self._give_up_on(node, here, began)
            raise
        here.join(*branches)
        errors = list(filter(None, errors))
        _raise_first([error for error in errors if not is_catchable(error)])
        if shape.by == "list":
            self._saw(node, here, appended)
        await self._sequence(shape.after, here)
        if errors and shape.by == "collect and raise":
            raise ExceptionGroup("collected", errors)
        here.uncaught -= self._plan.inside(node.number)

    def _starting_order(self, shape, node, here):
        """Another on each visit, as when tasks first await something else, if it cannot matter."""
        inside = [self._plan.nodes[number].shape for number in self._plan.inside(node.number)]
        matters = shape.by == "list" or any(isinstance(each, shapes.Raise) for each in inside)
        turns = list(range(len(shape.branches)))
        first = 0 if matters else here.visit % len(turns)
        return turns[first:] + turns[:first]

    async def _as_they_end(self, shape, node, here, branches):
        queue = asyncio.Queue()

        async def run(turn):
            try:
                await self._sequence(shape.branches[turn], branches[turn])
            except BaseException as error:
                queue.put_nowait(ending := (turn, error))
            else:
                queue.put_nowait(ending := (turn, None))
            return ending

        tasks = [self._spawn(run(turn)) for turn in range(len(branches))]
        arrivals = (queue.get() for _ in tasks)
        if shape.by == "as_completed":
            arrivals = asyncio.as_completed(tasks)
        try:
            for count, arrival in enumerate(arrivals):
                turn, error = await arrival
                here.join(branches[turn])
                self._saw(node, here, turn, f".{count}")
                _raise_first([error])
                await self._sequence(shape.after[count : count + 1], here)
        except asyncio.CancelledError:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            raise

    async def _threads(self, shape, node, here):
        branches = [here.branch(is_async=False) for _ in shape.branches]

        def start(pool, *arguments):
            def run():
                block(self._sequence(*arguments))

            if shape.by == "thread":
                threading.Thread(target=fulfil, args=(future := Future(), run)).start()
                return future
            if shape.by == "copied":
                return pool.submit(contextvars.copy_context().run, run)
            return pool.submit(run)

        pool = ThreadPoolExecutor(len(branches))
        futures = [start(pool, *pair) for pair in zip(shape.branches, branches, strict=True)]
        pool.shutdown(wait=False)
        if here.is_async:
            await asyncio.wait([asyncio.wrap_future(future) for future in futures])
        errors = [future.exception() for future in futures]
        here.join(*branches)
        _raise_first(errors)


def _raise_first(errors):
    """An error that nothing catches goes first, so that it is never dropped for one that is."""
    for error in sorted(filter(None, errors), key=is_catchable):
        raise error
