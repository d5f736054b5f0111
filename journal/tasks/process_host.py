"""A host that runs each turn of a task as a supervised process."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from journal.model.errors import Defer, Duration, InvalidInput, Uncertain, check_seconds
from journal.processes.launch import PathLike, checked_argv, checked_env, checked_path
from journal.processes.records import Survivor, checked_survivor
from journal.processes.stopping import DEFAULT_TIMEOUT_S
from journal.store.queries import processes
from journal.store.queries.processes import Entry
from journal.tasks.api import Tasks
from journal.tasks.hosts import Host
from journal.tasks.records import Action, Completion, Task
from journal.tasks.thread_host import ThreadHost

Argv = Sequence[PathLike]

_TURN_VARIABLE = "JOURNAL_TASK"
_ASK_AGAIN_S = 1.0


class ProcessHost:
    """A host that runs each turn of a task as a process, which calls `ProcessHost.take_turn`.

    Args:
        argv: The command. It may be a pure function of the task, which returns a command or None.
        others: The host for the tasks for which `argv` returns None.
        survivor: As in `Processes.start`.
        stop_timeout: How long stopping a process may take, when its task is interrupted or deleted.
        cwd: The processes' working directory.
        env: Replaces their environment.
        log: A file to which their output is appended.

    Raises:
        InvalidInput: `others` is not a host, or the command is wrong.
    """

    def __init__(
        self,
        argv: Argv | Callable[[Task], Argv | None],
        *,
        others: Host | None = None,
        survivor: Survivor = "adopt",
        stop_timeout: Duration = DEFAULT_TIMEOUT_S,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        log: PathLike | None = None,
    ) -> None:
        if others is not None and not callable(getattr(others, "start", None)):
            raise InvalidInput(f"others must be a host, such as ThreadHost(run): {others!r:.80}")
        self._argv = argv if callable(argv) else checked_argv(argv)
        self._others, self._survivor = others, checked_survivor(survivor)
        self._stop_timeout = check_seconds(stop_timeout, "stop_timeout")
        self._cwd, self._log = checked_path(cwd, "cwd"), checked_path(log, "log")
        self._env = None if env is None else checked_env(env)

    @staticmethod
    def take_turn(tasks: Tasks, run: Callable[[Task, list[Completion]], Any]) -> None:
        """In the started program: run the turn that it was started for.

        Args:
            tasks: A `Tasks` on the same journal and directory.
            run: Called as `run(task, messages)`, by the rules of `ThreadHost`.

        Raises:
            InvalidInput: No `ProcessHost` started this program, or the turn was taken already.
        """
        in_this_process = ThreadHost(run)
        in_this_process.attach(tasks)
        try:
            task_id, generation, turn = json.loads(os.environ.pop(_TURN_VARIABLE))
        except (KeyError, TypeError, ValueError):
            raise InvalidInput(
                "take_turn is for a program that a ProcessHost has started, and only once"
            ) from None
        task = tasks.get(task_id)
        if task and (task.status, task.generation, task.turn) == ("active", generation, turn):
            in_this_process._run_to_its_end(task)

    def attach(self, tasks: Tasks) -> None:
        self._journal = tasks.journal
        if (attach := getattr(self._others, "attach", None)) is not None:
            attach(tasks)

    def process_name(self, task: Task) -> str | None:
        """The name under which `journal.processes` knows this turn, if it runs as a process."""
        return None if self._argv_for(task) is None else _name(task)

    def start(self, task: Task) -> object:
        if (argv := self._argv_for(task)) is None:
            return self._other_host(task).start(task)
        return self._launch(task, argv)

    def resume(self, task: Task, messages: list[Completion]) -> object:
        # The turn that delegated may still be exiting, and a crashed one may have left descendants.
        earlier = self._find(dataclasses.replace(task, turn=task.turn - 1))
        if earlier is not None and self._is_here(earlier):
            self._end(earlier)
        if (argv := self._argv_for(task)) is None:
            return self._other_host(task).resume(task, messages)
        return self._launch(task, argv)

    def replay(self, task: Task, action: Action) -> object:
        """A process needs no call: it finds the action in `task.pending_action`."""
        if self._argv_for(task) is None:
            return self._other_host(task).replay(task, action)
        return None

    def stop(self, task: Task) -> object:
        # Look for a process instead of calling `argv`: a deleted or detached task has changed since
        # its start, so `argv` might answer differently.
        if (entry := self._find(task)) is None:
            return None if self._others is None else self._others.stop(task)
        self._end(entry)
        return None

    def _launch(self, task: Task, argv: Argv) -> object:
        if (entry := self._find(task)) is not None:  # The hand-off is a repeat.
            status = entry.liveness(self._journal._engine.machine)
            if status == "unknown":
                raise Defer(_ASK_AGAIN_S)
            if status == "alive" and entry.ready:
                return None
        turn = {_TURN_VARIABLE: json.dumps([task.id, task.generation, task.turn])}
        return self._journal.processes.start(
            _name(task),
            argv,
            survivor=self._survivor,
            cwd=self._cwd,
            env=checked_env(self._env) | turn,
            log=self._log,
        )

    def _end(self, entry: Entry) -> None:
        """Until the exit is proven the hand-off stays open, and so holds back the next turn."""
        if not self._is_here(entry) or entry.unconfirmed is not None:
            raise Defer(_ASK_AGAIN_S)
        try:
            self._journal.processes.stop(entry.name, timeout=self._stop_timeout)
        except Uncertain:
            raise Defer(_ASK_AGAIN_S) from None  # That row is the one to report and resolve.

    def _find(self, task: Task) -> Entry | None:
        engine = self._journal._engine
        return engine.read(lambda tx: processes.find(tx, engine.domain, _name(task)))

    def _is_here(self, entry: Entry) -> bool:
        return entry.machine == self._journal._engine.machine

    def _argv_for(self, task: Task) -> Argv | None:
        return self._argv(task) if callable(self._argv) else self._argv

    def _other_host(self, task: Task) -> Host:
        if self._others is None:
            raise InvalidInput(f"argv gave None for task {task.id!r}; give ProcessHost others=")
        return self._others


def _name(task: Task) -> str:
    return f"task:{task.id}:{task.turn}"
