"""Which run of an agent is which. One rule serves every framework.

A run begins with a step that records a digest of its prompt, and its traits. On a replay it can be
only a recorded run of the same agent, in the same scope, with the same prompt. Among those:

- In the scope's own task, runs come in their recorded order, whatever has changed about them.
- Tasks and threads may come in any order, so there a run is the one with the same traits. If there
  is none, it first waits for the runs that are closer to claim theirs. Then it is the closest that
  is left, provided that only ids and state differ. Otherwise the row is held.

A run with no such record is new. If it stands where a recorded one has not come, as when a prompt
has changed, the engine holds the row, as it does for any step.
"""

import contextvars
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn
from weakref import WeakKeyDictionary

import msgspec

from journal import Intent, Step
from journal.engine.context import this_task
from journal.engine.handler.steps import run_step
from journal.engine.replay.execution import Body, Scope, current, last_outcome
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.integrations import calls
from journal.integrations.traits import DRAWN, FIXED, STATE, Traits, digest_of, is_users, traits_of
from journal.model import paths
from journal.model.codec import plain

_OldNames = Callable[[], str | list[str]]

_STEP = "run"
_RIVALS_S = 0.5
"""How long a run waits for a closer one. It is less than a replay waits for a recorded call."""
_BEFORE_HOLDING_S = 1.0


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
    taken_by: Traits | None = None


@dataclass
class _Namesakes:
    """The runs of one agent in one scope."""

    by_prompt: dict[str, list[_Recorded]] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    number: int = 0
    waiting: list["Run"] = field(default_factory=list)
    known_to_vary: set[str] = field(default_factory=set)


_namesakes: WeakKeyDictionary[Body, dict[str, _Namesakes]] = WeakKeyDictionary()


class Run:
    """Make it where the user's code starts the run, and in that task. Then `begin` it, in any."""

    def __init__(self, intent: Intent, agent: object) -> None:
        scope: Scope | None = current.get()
        assert scope is not None
        self._intent, self._scope, self._label = intent, scope, calls.label(agent)
        self.is_spawned = this_task() != scope.task
        self._prompt = ""
        self._traits = {"after": STATE + digest_of(last_outcome.get())}
        for variable, value in contextvars.copy_context().items():
            if is_users(value) and not variable.name.startswith("journal_"):
                self._traits |= traits_of({f"${variable.name}": value})

    def begin(self, prompt: object, was: _OldNames | None = None, **traits: object) -> str:
        """The name of the scope for the run's steps, the same on every replay.

        `prompt` is what the run is asked, with no clock or fresh id in it. `traits` is all else
        that may tell it from a look-alike. `was` gives its name in a row from before format 0010.
        """
        return run_sync(self._begin(BLOCKING, prompt, was, traits))

    async def abegin(self, prompt: object, was: _OldNames | None = None, **traits: object) -> str:
        return await self._begin(ASYNCIO, prompt, was, traits)

    async def _begin(
        self,
        runner: Runner,
        prompt: object,
        was: _OldNames | None,
        traits: dict[str, object],
    ) -> str:
        execution = self._scope.execution
        if was is not None and execution.history.read_at:
            for name in [old] if isinstance(old := was(), str) else old:
                if self._has_no_start(name):
                    return name
        self._prompt = digest_of(prompt)
        for name, value in traits.items():
            self._traits |= self._traits_of(name, value)
        with execution.lock:
            namesakes = self._namesakes()
        if recorded := await self._find(runner, namesakes):
            name = recorded.start.name
        else:
            with execution.lock:
                name = self._new_name(namesakes)
        start = _Start(name, self._prompt, self.is_spawned, self._traits)

        async def begin_run() -> _Start:
            return start

        with self._intent.scope(name):
            scope, step = current.get(), Step(_STEP, returns=_Start)
            assert scope is not None
            function = begin_run if runner.is_async else lambda: start
            stored: _Start = await run_step(scope, runner, step, function, (), {})
        return stored.name

    def _traits_of(self, name: str, value: object) -> Traits:
        """What has changed since the attempt first saw an object is state: tools change it."""
        traits, seen = traits_of({"": value}), calls.kept_for_attempt("first traits")
        _, first = seen.setdefault(id(value), (value, traits))  # The value keeps its id from reuse.
        return {
            name + path: trait if first.get(path) == trait else STATE + trait[1:]
            for path, trait in traits.items()
        }

    def _has_no_start(self, name: str) -> bool:
        """Whether steps were recorded under this name before runs had a step of their own."""
        history, path = self._scope.execution.history, paths.join(self._scope.path, name)
        return path in history.entered and paths.join(path, _STEP) not in history.records

    def _namesakes(self) -> _Namesakes:
        scope = self._scope
        if (body := scope.open_body()) not in _namesakes:
            _namesakes[body] = _recorded_in(scope)
        return _namesakes[body].setdefault(paths.join(scope.path, self._label), _Namesakes())

    def _new_name(self, namesakes: _Namesakes) -> str:
        has_past = self._scope.execution.history.read_at
        while True:
            namesakes.number += 1
            name = f"{self._label}#{namesakes.number}"
            if name not in namesakes.names and not (has_past and self._has_no_start(name)):
                return name

    async def _find(self, runner: Runner, namesakes: _Namesakes) -> _Recorded | None:
        execution, alike = self._scope.execution, namesakes.by_prompt.get(self._prompt, [])

        def are_all_taken() -> bool:
            return all(each.taken_by is not None for each in alike)

        with execution.lock:
            found = self._at_once(alike, namesakes.known_to_vary)
            if found or are_all_taken():
                return self._take(found, alike)
            namesakes.waiting.append(self)
        try:
            longest = _BEFORE_HOLDING_S + max(each.began_s for each in alike)
            for seconds in _RIVALS_S, longest:
                await execution.until(runner, are_all_taken, seconds)
                with execution.lock:
                    found = self._closest(alike, namesakes.waiting)
                    if found or are_all_taken():
                        namesakes.known_to_vary |= self._differences(found) if found else set()
                        return self._take(found, alike)
            self._hold(next((each for each in alike if each.taken_by is None), alike[0]))
        finally:
            namesakes.waiting.remove(self)

    def _at_once(self, alike: list[_Recorded], known_to_vary: set[str]) -> _Recorded | None:
        free = [each for each in alike if each.taken_by is None]
        in_order = [each for each in free if not each.start.spawned]
        if self.is_spawned or not in_order:
            found = self._closest(alike, [])
            return found if found and self._differences(found) <= known_to_vary else None
        # Its position yields only to a better match, as when a loop goes over a set.
        found, differences = in_order[0], self._differences(in_order[0], FIXED + DRAWN)
        for each in in_order[1:] if differences else ():
            if (others := self._differences(each, FIXED + DRAWN)) < differences:
                found, differences = each, others
        is_overtaken = any(e.taken_by and not e.start.spawned for e in alike[alike.index(found) :])
        if is_overtaken and self._differences(found, FIXED):
            self._hold(found)
        return found

    def _closest(self, alike: list[_Recorded], rivals: list["Run"]) -> _Recorded | None:
        """The free record that differs least, if any other differs in all the same ways or more."""
        fitting = {}
        for each in alike:
            if each.taken_by is None and not self._differences(each, FIXED):
                if not (differences := self._differences(each)):
                    return each
                fitting[each] = differences
        for each, differences in sorted(fitting.items(), key=lambda pair: len(pair[1])):
            others = (run for run in rivals if run._prompt == self._prompt)
            if not any(run._differences(each) < differences for run in others):
                return each if all(differences <= other for other in fitting.values()) else None
            del fitting[each]
        return None

    def _take(self, found: _Recorded | None, alike: list[_Recorded]) -> _Recorded | None:
        """Claim a record, or none, unless a look-alike turns out to have claimed this run's."""
        own = self._differences(found, FIXED + DRAWN) if found else None
        for each in alike if own or not found else ():
            if each.taken_by is not None:
                mine = self._differences(each, FIXED + DRAWN)
                theirs = _differences(each.taken_by, each.start.traits, FIXED + DRAWN)
                if mine < theirs and (own is None or mine < own):
                    self._hold(each)
        if found:
            found.taken_by = self._traits
            self._scope.execution.changed()
        return found

    def _differences(self, recorded: _Recorded, marks: str = FIXED + DRAWN + STATE) -> set[str]:
        return _differences(self._traits, recorded.start.traits, marks)

    def _hold(self, recorded: _Recorded) -> NoReturn:
        parts = self._differences(recorded, FIXED) or self._differences(recorded)
        differing = f" (they differ in {', '.join(sorted(parts)[:3])})" if parts else ""
        why = (
            f"the journal cannot tell whether a run of {self._label!r} is the recorded run "
            f"{paths.join(self._scope.path, recorded.start.name)!r} or a look-alike{differing}, so "
            "nothing new was started. Give each run what it had the first time and retry the "
            "intent, or cancel it. For new intents, give each such run its own intent.scope()"
        )
        self._intent.hold(why)


def _differences(ours: Traits, theirs: Traits, marks: str) -> set[str]:
    """The paths that differ, counting those whose weaker mark is among `marks`."""
    found = set()
    for path in ours.keys() | theirs.keys():
        one, other = ours.get(path, STATE), theirs.get(path, STATE)
        if one[1:] != other[1:] and max(one[0], other[0], key=_WEAKNESS) in marks:
            found.add(path)
    return found


_WEAKNESS = (FIXED + DRAWN + STATE).index


def _recorded_in(scope: Scope) -> dict[str, _Namesakes]:
    """The runs that earlier tries of a handler or a step began, by the path of their agent."""
    found: dict[str, _Namesakes] = {}
    records = scope.execution.history.bodies.get((scope.home or scope).path, {})
    for record in sorted(records.values(), key=lambda record: record.seq):
        if record.state == "done" and record.name.endswith(paths.SEPARATOR + _STEP):
            try:
                start = msgspec.convert(plain(record.result), _Start)
            except msgspec.DecodeError:
                continue  # A step of the user's has the same name.
            namesakes = found.setdefault(record.name.rpartition("#")[0], _Namesakes())
            namesakes.names.add(start.name)
            recorded = _Recorded(start, record.began_s)
            namesakes.by_prompt.setdefault(start.prompt, []).append(recorded)
    return found
