"""An attempt that a caller's own `with` block makes, as on a message. No handler runs."""

import contextlib
from collections.abc import Callable, Iterator

from journal.engine import context, invocation, redactor
from journal.engine.attempt import DROPPED, Attempt
from journal.engine.caller import Caller
from journal.engine.scheduler import still_open
from journal.model.endings import Superseded
from journal.model.errors import JournalError, Unsettled
from journal.model.text import describe
from journal.model.transitions import Outcome


class Delivery:
    def __init__(self, caller: Caller, *, is_nested: bool = True) -> None:
        """Deliver the row that `caller` has claimed.

        With `is_nested`, the block's calls are that row's children, so that no later delivery
        doubles them. Otherwise they belong to the handler around the block.
        """
        self._caller, self._is_nested = caller, is_nested
        self._attempt: Attempt = caller.backlog[0]
        self._root = invocation.new_root(caller.engine, self._attempt, {})
        self._has_outcome, self.row = False, self._attempt.row

    async def begin(self) -> None:
        execution, runner = self._root.execution, self._caller.runner
        if self._is_nested and runner.is_async and execution.has_past:
            await runner.read(execution.owner.database, execution.load)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Surround the block."""
        attempt, root, observer = self._attempt, self._root, self._caller.engine.observer
        observe: Callable[[Outcome], None]
        unobserved = contextlib.nullcontext(lambda outcome: None)
        scope = context.inside(root if self._is_nested else context.current.get())
        self._caller.running.add(self._caller.backlog.popleft())
        attempt.outcome = DROPPED
        # Were the handler around it unwound to wait, another receiver would get the message.
        around = None if self._is_nested else self._caller.outer
        if around is not None:
            around.deliveries.add(self)
        with observer.attempt(attempt.row, "effect") if observer else unobserved as observe, scope:
            try:
                yield
                attempt.outcome, self._has_outcome = Outcome("done", "null"), True
            except (Exception, Superseded, BaseExceptionGroup) as error:
                outcome = invocation.outcome_of_error(root, error)
                # Any other ending would hold up its queue, or lose the message.
                if outcome.verdict not in ("rejected", "deferred") and outcome.value is not None:
                    outcome = Outcome("error", describe(error), error)
                attempt.outcome, self._has_outcome = outcome, True
                if outcome.verdict != "deferred" or outcome.value is None:
                    raise
            except BaseException as stop:
                attempt.outcome = Outcome("stopped", describe(stop))
                raise
            finally:
                if around is not None:
                    around.deliveries.discard(self)
                root.end = root.execution.end = "returned"
                root.execution.is_over = True
                if self._has_outcome:
                    observe(redactor.for_a_trace(attempt))

    async def settle(self) -> None:
        """Store how the block ended, unless it was stopped. Raises if that is not on disk."""
        attempt, caller, row = self._attempt, self._caller, self._attempt.row
        if not self._has_outcome:
            return
        outcome = await invocation.for_the_record(self._root, caller.runner, attempt.outcome)
        attempt.outcome = outcome
        caller.end(attempt)
        try:
            await caller.turn()
        except JournalError as error:
            raise still_open(row.id, error) from error
        was_taken = caller.results[row.id].outcome is None
        if was_taken and (outcome.verdict == "done" or outcome.value is None):
            why = f"message {row.id} was taken from this receiver, so it was not acknowledged"
            raise Unsettled(why, row.id) from None
