"""Seeing recorded rows to their end: retry them, wait for their owners, run what they wait for."""

import asyncio
import contextlib
import functools
import math
from collections.abc import Iterator

from journal.engine import attempt, family, outlook
from journal.engine.attempt import AttemptResult
from journal.engine.core import Engine
from journal.engine.crew import Crew
from journal.engine.flow import resting
from journal.engine.outlook import MOST_AT_ONCE, Outlook
from journal.engine.owner.calls import ActiveCall
from journal.engine.replay.execution import Execution, Setting
from journal.engine.runners import Runner
from journal.engine.waiting import Watch
from journal.model.endings import Suspended
from journal.model.errors import Cancelled, Closed
from journal.model.records import Row
from journal.model.transitions import Wait
from journal.store.database import Tx


def is_for_caller(result: AttemptResult) -> bool:
    """Whether an attempt's error ends the call, though the row may be tried again."""
    row, outcome = result
    if outcome is None or outcome.verdict != "error" or outcome.value is None:
        return False
    is_ordinary = isinstance(outcome.value, Exception | asyncio.CancelledError | BaseExceptionGroup)
    return row.attended or not is_ordinary


class Follower:
    def __init__(
        self,
        engine: Engine,
        runner: Runner,
        call: ActiveCall,
        setting: Setting,
        watch: Watch,
        wait: Wait,
        patient: bool = True,
        needs_handler: bool = True,
    ) -> None:
        """The topic of `wait` is the row or the map to see through.

        If not `patient`, it makes one attempt of its own at most, and waits out no backoff or gate.
        """
        self.engine, self.runner, self.call, self.setting = engine, runner, call, setting
        self.watch, self.wait = watch, wait
        self.patient, self.needs_handler = patient, needs_handler
        self.crew = Crew(engine, runner)
        scope = watch.call.scope if watch.call else engine.enclosing()
        self._outer = None if scope is None or scope.execution.is_over else scope.execution
        self._caller = self._outer.row if self._outer else None

    async def follow(self) -> AttemptResult | None:
        """None for a map. A row comes back open only to a caller that is not `patient`."""
        try:
            if self._outer is not None and self.setting.make_way is not None:
                await self.setting.make_way(self.runner)
            return await self._loop()
        except asyncio.CancelledError:
            await self.crew.cancel()
            raise
        except (Suspended, Cancelled):
            await self.crew.until(lambda: not self.crew.busy)  # Siblings finish.
            raise

    @functools.cached_property
    def _clings(self) -> bool:
        """Whether it stays while its children are at work, rather than give up its place."""
        call = self.watch.call
        is_in_step = call is not None and call.scope.call is not None
        return call is None or call.stays or is_in_step or self.setting.has_caller

    @functools.cached_property
    def _is_deep(self) -> bool:
        """Whether it runs what a parked row waits for. A worker's slots would do that instead."""
        return self._clings or self.setting.places is None

    async def _loop(self) -> AttemptResult | None:
        watch, crew = self.watch, self.crew
        while True:
            crew.check()
            view = await watch.look(self._survey)
            mine = view.mine.row if view.mine else None
            if mine is not None and view.has_ended:
                await crew.until(lambda: mine.id not in crew.busy)  # noqa: B023
            own = crew.results.pop(mine.id, None) if mine else None
            if own is not None and self._is_answer(own):
                return own
            crew.results.clear()
            if view.has_ended:
                return None if mine is None else AttemptResult(mine)
            if self.engine.calls.closing and self._outer is None:
                await crew.until(lambda: not crew.busy)
                if mine is None or mine.id not in crew.results:
                    raise Closed("the journal is closing")
                continue
            if watch.left <= 0 or view.now >= (self.wait.until or math.inf):
                raise outlook.stuck(view, "the timeout passed")
            if view.resting:
                await self._revive(view.resting)
            elif not await self._start(view):
                if not self.patient and view.front and view.front.row.state != "running":
                    return None if mine is None else AttemptResult(mine)
                await self._pause(view)
            elif mine and (own := crew.results.get(mine.id)) and self._is_answer(own):
                return own

    def _survey(self, tx: Tx) -> Outlook:
        engine, busy = self.engine, list(self.crew.busy)
        view = outlook.survey(engine, tx, self.wait.topic or "", busy, deep=self._is_deep)
        if not busy:
            outlook.refuse_endless_wait(
                engine, tx, view, self._caller, needs_handler=self.needs_handler
            )
        return view

    def _is_answer(self, result: AttemptResult) -> bool:
        is_last = result.row.has_ended or not self.patient or is_for_caller(result)
        return result.outcome is not None and is_last

    async def _revive(self, ids: list[int]) -> None:
        self.watch.act()
        engine = self.engine
        await self.runner.offload(engine.start)
        await self.runner.write(engine.database, lambda tx: family.revive(tx, ids), "a revival")
        engine.signal.fire()

    async def _start(self, view: Outlook) -> bool:
        """Make attempts at the rows that are ready. True if one was made here and now."""
        if view.mine is None and not self._is_deep:
            return False
        places, crew = self.setting.places, self.crew
        can_leave = self.runner.is_async and (self.watch.left < math.inf or self.wait.until)
        for row in view.ready[: MOST_AT_ONCE - len(crew.busy)]:
            self.watch.act()
            if places is not None:
                with self._lending():
                    if not places.take(row.kind, row.id, nested=True):
                        continue
            if self.watch.call is not None:
                await resting.rest(self.engine, self.runner, self.watch.call)
            job = functools.partial(self._turn, row, view.mine is not None and row is view.mine.row)
            if view.width == 1 and not crew.busy and not can_leave:
                crew.results[row.id] = await job(self.call)
                return True
            crew.start(row.id, job)
        return False

    async def _turn(self, row: Row, asked: bool, call: ActiveCall) -> AttemptResult:
        engine, setting = self.engine, self.setting
        try:
            return await attempt.take_turn(engine, self.runner, call, row.id, setting, asked=asked)
        finally:
            if setting.places is not None and row.kind in setting.places.limits:
                setting.places.give_back(row.kind, row.id)
                engine.signal.fire()

    async def _pause(self, view: Outlook) -> None:
        stays = bool(self.crew.busy) or (self._clings and view.is_moving)
        is_left_to_workers = view.mine is None and not self._is_deep
        soon = 0.0 if view.is_moving and not is_left_to_workers else math.inf
        if self.wait.until is not None:
            view.note_time(self.wait.until - view.now)
        if view.due_in is not None and not is_left_to_workers:
            soon = min(soon, view.due_in)
        wait, may_skip = None if stays else self.wait, not (self.crew.busy or view.ready)
        with self._lending():
            await self.watch.pause(view.due_in, wait, soon, may_skip=may_skip)

    def _lending(self) -> contextlib.AbstractContextManager[None]:
        places, call = self.setting.places, self.watch.call
        if places is None or call is None or not places.limits:
            return contextlib.nullcontext()
        return places.lent_by(list(_ids_out_from(call.scope.execution)))


def _ids_out_from(execution: Execution | None) -> Iterator[int]:
    while execution is not None:
        yield execution.row.id
        execution = execution.outer
