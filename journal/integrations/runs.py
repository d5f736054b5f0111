"""Which run of an agent is which. One rule serves every framework.

A run begins with a step that records a digest of its prompt, and its traits. On a replay it can be
only a recorded run of the same agent, in the same scope, with the same prompt, and it takes that
record only if each trait that differs is known to say nothing about whose run it is.

Whether an id is drawn afresh or names a tenant does not show in the id. So the handler is run once
more, or twice, before anything new has started. Where the same code reaches the same call, a
fresh id then differs again, and a tenant's does not.

A run that fits no record is new if other runs take all the records. Otherwise the row is held.
Time decides only when to hold, and never who gets a record.
"""

import contextvars
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn
from weakref import WeakKeyDictionary, WeakValueDictionary

import msgspec

from journal import Intent, Step, current_intent
from journal.engine.context import this_task
from journal.engine.handler.steps import run_step
from journal.engine.replay.changes import Question
from journal.engine.replay.execution import Body, Execution, Scope, current, last_outcome
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.integrations import calls, lineage, traits
from journal.integrations.traits import INCIDENTAL, NAME, STATE, Traits, digest_of
from journal.model import paths
from journal.model.codec import plain

_OldNames = Callable[[], str | list[str]]

_STEP = "run"
_BEFORE_HOLDING_S = 2.0
_MOST_RESTARTS = 50


class _Start(msgspec.Struct):
    """What is recorded of a run."""

    name: str
    prompt: str
    spawned: bool
    traits: Traits


@dataclass(eq=False)
class _Recorded:
    start: _Start
    began_s: float
    fence: int
    is_taken: bool = False


@dataclass
class _AgentRuns:
    """The runs of one agent in one scope."""

    by_prompt: dict[str, list[_Recorded]] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    number: int = 0


@dataclass
class _Evidence:
    """What an attempt has found out about one agent's traits, by running its handler again."""

    fresh: set[str] = field(default_factory=set)
    steady: set[str] = field(default_factory=set)
    earlier: dict[object, tuple[Execution, Traits]] = field(default_factory=dict)
    """By a run's position: the run of the handler that came to it first, and what it had there."""


@dataclass
class _Comparison(lineage.Numbering):
    by_agent: defaultdict[str, _Evidence] = field(default_factory=lambda: defaultdict(_Evidence))
    restarts: int = 0


_agent_runs: WeakKeyDictionary[Body, dict[str, _AgentRuns]] = WeakKeyDictionary()
_declared: defaultdict[object, WeakValueDictionary[int, object]] = defaultdict(WeakValueDictionary)


def declare(agent: object, name: object) -> None:
    """Note an agent that is made outside any operation, and so is part of the program."""
    if current_intent() is None:
        _declared[name][id(agent)] = agent


class Run:
    """Make it where the user's code starts the run, and in that task. Then `begin` it, in any."""

    def __init__(self, intent: Intent, agent: object, *, is_named: bool = False) -> None:
        """`is_named`: `agent` says whose run it is, as a thread's id does, so no trait matters."""
        scope: Scope | None = current.get()
        assert scope is not None
        self._intent, self._scope, self._label = intent, scope, calls.label(agent)
        self.is_spawned, self._is_named = this_task() != scope.task, is_named
        self.is_old = False
        """Whether it was begun before format 0010, which recorded less of a run."""
        self._prompt, self._execution = "", scope.execution
        self._traits = {"after": STATE + digest_of(last_outcome.get())}
        self._lineage: object = None
        """Where it is in the handler's tree of tasks, if those are being numbered."""
        if self.is_spawned and lineage.is_numbered(self._execution):
            self._lineage = scope.execution.comparison.next(
                scope.execution, scope.path, self._label
            )
        traits.forget_unused()
        for variable, value in contextvars.copy_context().items():
            is_handlers = self._execution.start_context.get(variable, ...) is not value
            if is_handlers and traits.is_users(variable, value):
                self._add(f"${variable.name}", value)

    def made_of(self, agent: object, name: object, /, **parts: object) -> None:
        """Give it the agent's own traits. A deploy may edit those of the only agent of its name."""
        is_only = list(_declared.get(name, ())) == [id(agent)]
        for path, part in parts.items():
            self._add(path, part, INCIDENTAL if is_only else None)

    def begin(self, prompt: object, was: _OldNames | None = None, **given: object) -> str:
        """The name of the scope for the run's steps, the same on every replay.

        `prompt` is what the run is asked, with no clock or fresh id in it. `given` is all else
        that may tell it from a look-alike. `was` gives its name in a row from before format 0010.
        """
        return run_sync(self._begin(BLOCKING, prompt, was, given))

    async def abegin(self, prompt: object, was: _OldNames | None = None, **given: object) -> str:
        return await self._begin(ASYNCIO, prompt, was, given)

    async def _begin(
        self, runner: Runner, prompt: object, was: _OldNames | None, given: dict[str, object]
    ) -> str:
        execution = self._execution
        if was is not None and execution.history.read_at:
            for name in [old] if isinstance(old := was(), str) else old:
                if self._has_no_start(name):
                    self.is_old = True
                    return name
        self._prompt, outer_runs = digest_of(prompt), calls.kept_for_attempt("runs around")
        around = [*paths.surrounding(self._scope.path), self._scope.path]
        passed_on = {id(value) for path in around for value in outer_runs.get(path, ())}
        for name, value in given.items():  # A sub-agent's run belongs to the run around it.
            is_outer = id(value) in passed_on and name in ("deps", "context") and value is not None
            self._add(name, value, STATE if is_outer else None)
        with execution.lock:
            agent_runs = self._agent_runs()
        name = await self._find(runner, agent_runs)
        outer_runs[paths.join(self._scope.path, name)] = list(given.values())
        start = _Start(name, self._prompt, self.is_spawned, self._traits)

        async def begin_run() -> _Start:
            return start

        with self._intent.scope(name):
            scope, step = current.get(), Step(_STEP, returns=_Start)
            assert scope is not None
            function = begin_run if runner.is_async else lambda: start
            stored: _Start = await run_step(scope, runner, step, function, (), {})
        return stored.name

    def _add(self, name: str, value: object, mark: str | None = None) -> None:
        for path, trait in traits.traits_of(name, value, self._execution.start_time).items():
            self._traits[path] = mark + trait[1:] if mark and trait[0] != STATE else trait

    def _has_no_start(self, name: str) -> bool:
        """Whether steps were recorded under this name before runs had a step of their own."""
        history, path = self._execution.history, paths.join(self._scope.path, name)
        return path in history.entered and paths.join(path, _STEP) not in history.records

    def _agent_runs(self) -> _AgentRuns:
        scope = self._scope
        if (body := scope.open_body()) not in _agent_runs:
            _agent_runs[body] = _recorded_in(scope)
        return _agent_runs[body].setdefault(paths.join(scope.path, self._label), _AgentRuns())

    def _new_name(self, agent_runs: _AgentRuns) -> str:
        has_past = self._execution.history.read_at
        while True:
            agent_runs.number += 1
            name = f"{self._label}#{agent_runs.number}"
            if name not in agent_runs.names and not (has_past and self._has_no_start(name)):
                return name

    async def _find(self, runner: Runner, agent_runs: _AgentRuns) -> str:
        execution, same_prompt = self._execution, agent_runs.by_prompt.get(self._prompt, [])
        for has_waited in False, True:
            with execution.lock:
                free = [each for each in same_prompt if not each.is_taken]
                # In this task, no run that is still to come could say that this one is new.
                in_order = [e for e in free if not (e.start.spawned or self.is_spawned)]
                if not free:
                    return self._new_name(agent_runs)
                if found := self._choose(free, in_order, len(same_prompt)):
                    found.is_taken = True
                    execution.changed()
                    return found.start.name
                if not (doubted := [each for each in free if not self._is_declared_other(each)]):
                    name = self._name_in_question(free[0])
                    if name in agent_runs.names:
                        return self._new_name(agent_runs)
                    agent_runs.names.add(name)
                    return name
                if has_waited or in_order:
                    break
            seconds = _BEFORE_HOLDING_S + max(each.began_s for each in same_prompt)
            await execution.until(
                runner, lambda: execution.is_halted or all(e.is_taken for e in same_prompt), seconds
            )
        self._hold(min(doubted, key=lambda each: len(self._mismatches(each))))

    def _choose(
        self, free: list[_Recorded], in_order: list[_Recorded], recorded: int
    ) -> _Recorded | None:
        if self._is_named:
            return free[0]
        if in_order and recorded == 1 and self._scope.home is not None:
            return free[0]  # The scope around it is its name.
        if found := self._best_match(free):
            return found
        for each in sorted(in_order or free, key=lambda each: len(self._mismatches(each))):
            if NAME not in self._mismatches(each).values():
                self._find_fresh_traits(each, len(in_order))
                if found := self._best_match(free):
                    return found
        for each in free:
            said = self._execution.history.alias(self._path(self._name_in_question(each)))
            if said == self._path(each.start.name):
                return each
        return None

    def _best_match(self, free: list[_Recorded]) -> _Recorded | None:
        """Of the records that nothing speaks against, the closest, or else the first."""
        best: tuple[set[str], _Recorded] | None = None
        for each in free:
            if not self._mismatches(each):
                differing = set(traits.differences(self._traits, each.start.traits))
                if best is None or differing < best[0]:
                    best = differing, each
                if differing <= self._evidence.fresh:
                    break
        return best[1] if best else None

    def _mismatches(self, recorded: _Recorded) -> dict[str, str]:
        fresh, found = self._evidence.fresh, traits.differences(self._traits, recorded.start.traits)
        return {p: m for p, m in found.items() if m != STATE and (m == NAME or p not in fresh)}

    @property
    def _evidence(self) -> _Evidence:
        comparison: _Comparison | None = self._execution.comparison
        return comparison.by_agent[self._label] if comparison else _Evidence()

    def _find_fresh_traits(self, recorded: _Recorded, position: int) -> None:
        """Find out which of these traits are new in each run. That restarts the handler once.

        `position` counts the runs in this task that are still to come. It is 0 in a spawned one.
        """
        execution, doubted = self._execution, self._mismatches(recorded).keys()
        execution.comparison = execution.comparison or _Comparison()
        comparison, evidence = execution.comparison, self._evidence
        if doubted & evidence.steady:
            return
        call_site = (self._scope.path, position) if position else self._lineage
        if position and recorded.fence == execution.row.fence:
            earlier = recorded.start.traits  # The step around it is being tried again.
        else:
            now = execution, self._traits
            seen_by, earlier = evidence.earlier.setdefault((call_site, self._prompt), now)
            if call_site is None and seen_by is not execution:
                return  # Its task is made in some way that gives it no number.
            if seen_by is execution:
                lineage.number_tasks()
                comparison.restarts += not execution.instead
                may_restart = (
                    comparison.restarts < _MOST_RESTARTS and not execution.row.at_most_once
                )
                execution.wants_restart |= may_restart and not execution.instead
                self._hold(recorded)
        for path in doubted:
            is_same = earlier.get(path, " ")[1:] == self._traits[path][1:]
            (evidence.steady if is_same else evidence.fresh).add(path)

    def _path(self, name: str) -> str:
        return paths.join(self._scope.path, name)

    def _name_in_question(self, recorded: _Recorded) -> str:
        """By which an operator's answer knows this run. It is the same on the next replay."""
        marked = self._traits.items()
        steady = {path: trait[1:] for path, trait in marked if trait[0] == NAME}
        ids = self._mismatches(recorded).keys() & self._evidence.steady
        return (
            f"{self._label}#{digest_of([self._prompt, steady, {self._traits[p][1:] for p in ids}])}"
        )

    def _question(self, recorded: _Recorded) -> Question:
        names = self._name_in_question(recorded), recorded.start.name
        new, old = (paths.join(self._path(name), _STEP) for name in names)
        return Question(new, old)

    def _is_declared_other(self, recorded: _Recorded) -> bool:
        changes, question = self._execution.history.changes, self._question(recorded)
        return changes is not None and changes.differ(question.call, question.recorded)

    def _hold(self, recorded: _Recorded) -> NoReturn:
        execution, question = self._execution, self._question(recorded)
        with execution.lock:
            if execution.instead is None:
                note = execution.history.note(question.path, question.as_json())
                note.fence = execution.row.fence
        differing = ", ".join(sorted(self._mismatches(recorded))[:3])
        self._intent.hold(
            f"the journal cannot tell whether a run of {self._label!r} is the recorded run "
            f"{self._path(recorded.start.name)!r} or a look-alike (they differ in {differing}), so "
            "nothing new was started. Give the run what it had the first time, or say which it "
            "is with `journal match`. For new intents, put each run in its own intent.scope(), or "
            "give what does not matter compare=False"
        )


def _recorded_in(scope: Scope) -> dict[str, _AgentRuns]:
    """The runs that earlier tries of a handler or a step began, by the path of their agent."""
    found: dict[str, _AgentRuns] = {}
    records = scope.execution.history.bodies.get((scope.home or scope).path, {})
    for record in sorted(records.values(), key=lambda record: record.seq):
        if record.state == "done" and record.name.endswith(paths.SEPARATOR + _STEP):
            try:
                start = msgspec.convert(plain(record.result), _Start)
            except msgspec.DecodeError:
                continue  # A step of the user's has the same name.
            agent_runs = found.setdefault(record.name.rpartition("#")[0], _AgentRuns())
            agent_runs.names.add(start.name)
            recorded = _Recorded(start, record.began_s, record.fence)
            agent_runs.by_prompt.setdefault(start.prompt, []).append(recorded)
    return found
