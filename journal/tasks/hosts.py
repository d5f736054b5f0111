"""The orchestrator's side of a task."""

from typing import Protocol

from journal.tasks.records import Action, Completion, Task


class Host(Protocol):
    """Each method, plain or async, launches the work and returns. It may be called twice.

    Two more are optional. `attach(tasks)` is called once, by `Tasks`. `process_name(task)` names
    the supervised process that will run a turn, or returns None; it must do nothing else.
    """

    def start(self, task: Task, /) -> object:
        """Launch a task's first turn.

        Args:
            task: The task.
        """

    def resume(self, task: Task, messages: list[Completion], /) -> object:
        """Launch a later turn.

        Args:
            task: The task.
            messages: The completions that no earlier call has brought.
        """

    def stop(self, task: Task, /) -> object:
        """Stop a run.

        Args:
            task: The task, with the generation and the turn of the run to stop.
        """

    def replay(self, task: Task, action: Action, /) -> object:
        """Receive the action that a task had staged but not done. Called before `resume`.

        Args:
            task: The task.
            action: What it had staged.
        """
