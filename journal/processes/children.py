"""This process's own children: spawning one that waits to be released, and reaping it."""

import contextlib
import threading
from collections.abc import Iterator

from journal import system
from journal.processes.launch import Launch


class Children:
    """A child is reaped only once its descendants are gone, so that its pid is not reused."""

    def __init__(self) -> None:
        self._children: dict[str, system.HeldChild] = {}
        self._reaping = threading.Lock()

    @contextlib.contextmanager
    def spawn(self, launch: Launch, token: str) -> Iterator[system.HeldChild]:
        """A child that is not released within the block is killed at the end of it."""
        env = launch.env | {system.MARK: token}
        with open(launch.log, "ab") if launch.log else contextlib.nullcontext() as log:
            child = system.HeldChild(launch.argv, env, launch.cwd, log)
        try:
            yield child
        except BaseException:
            if launch.entry is None:  # No record names it, so no one else could end it.
                child.kill()
            raise
        finally:
            child.detach()
            if not child.is_reaped:
                self._children[token] = child

    def exit_code(self, token: str) -> int | None:
        """Reap a child that has exited. Only the process that started it can learn the code."""
        with self._reaping:
            child = self._children.get(token)
            return None if child is None else child.exit_code()

    def tokens(self) -> set[str]:
        return set(self._children.copy())

    def drop(self, token: str) -> None:
        """Forget a child whose record was retired."""
        self.exit_code(token)
        if (child := self._children.get(token)) is not None and child.is_reaped:
            self._children.pop(token, None)
