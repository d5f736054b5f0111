"""A host that runs each turn of a task as a plain function, in a thread."""

import threading
from collections.abc import Callable
from typing import Any

from journal.engine.extension import is_async, log
from journal.model.errors import Duration, InvalidInput, JournalError, check_seconds_or_none
from journal.model.text import describe
from journal.tasks.api import Tasks
from journal.tasks.records import Action, Completion, Task, TransitionRefused


class ThreadHost:
    """A host that runs each turn of a task in a new thread.

    Args:
        run: Called as `run(task, messages)`, with all the messages that the task has had. Unless it
            delegates or ends the task, its return value completes that, and an error fails it.

    Raises:
        InvalidInput: `run` is not a plain function.
    """

    def __init__(self, run: Callable[[Task, list[Completion]], Any]) -> None:
        if not callable(run) or is_async(run):
            raise InvalidInput(f"ThreadHost takes a plain function of (task, messages): {run!r}")
        self._run = run
        self._tasks: Tasks | None = None
        self._changed = threading.Condition()
        self._stops: dict[tuple[str, int], threading.Event] = {}
        """One for each turn that is running."""

    def attach(self, tasks: Tasks) -> None:
        self._tasks = tasks

    def start(self, task: Task) -> None:
        turn = task.id, task.turn
        with self._changed:
            if turn not in self._stops:
                name = f"journal-task-{task.id}"
                threading.Thread(
                    target=self._take_turn, args=[task], name=name, daemon=True
                ).start()
                self._stops[turn] = threading.Event()

    def resume(self, task: Task, messages: list[Completion]) -> None:
        self.start(task)

    def replay(self, task: Task, action: Action) -> None:
        """Nothing to launch: the resumed run finds the action in `task.pending_action`."""

    def stop(self, task: Task) -> None:
        self.stopping(task).set()

    def stopping(self, task: Task) -> threading.Event:
        """Find out when a run should stop. A thread cannot be killed, so a long run must look.

        Args:
            task: The calling run's own `Task`.

        Returns:
            An event that is set once the task is interrupted or deleted.
        """
        with self._changed:
            if (stop := self._stops.get((task.id, task.turn))) is None:
                (stop := threading.Event()).set()
            return stop

    def join(self, timeout: Duration | None = None) -> bool:
        """Wait until no run is left.

        Args:
            timeout: How long to wait. By default, for ever.

        Returns:
            False if the timeout passed first.
        """
        with self._changed:
            return self._changed.wait_for(
                lambda: not self._stops, check_seconds_or_none(timeout, "timeout")
            )

    def _take_turn(self, task: Task) -> None:
        try:
            self._run_to_its_end(task)
        except TransitionRefused as refusal:
            log.info("the outcome of a run was dropped: %s", refusal)
        except JournalError as error:
            log.error("the outcome of task %r may not be recorded: %s", task.id, error)
        finally:
            with self._changed:
                del self._stops[task.id, task.turn]
                self._changed.notify_all()

    def _run_to_its_end(self, task: Task) -> None:
        tasks = self._tasks
        assert tasks is not None

        def is_still_its_turn() -> bool:
            now = tasks.get(task.id)
            return now is not None and (now.status, now.turn) == ("active", task.turn)

        messages = tasks.messages(task.id)
        try:
            result = self._run(task, messages)
        except BaseException as error:
            log.warning("a run of task %r raised", task.id, exc_info=error)
            if is_still_its_turn():
                tasks.fail(task, describe(error))
        else:
            try:
                if is_still_its_turn():
                    tasks.complete(task, result)
            except InvalidInput as error:
                tasks.fail(task, str(error))
