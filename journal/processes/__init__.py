"""Child processes that stay accounted for across a crash."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence

from journal.engine import extension
from journal.engine.extension import Engine, in_thread
from journal.model.annotations import signature
from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.model.text import check_name
from journal.processes import family
from journal.processes.children import Children
from journal.processes.launch import Launch, PathLike, checked_argv, checked_env, checked_path
from journal.processes.records import Process, StartFailed, Survivor, checked_survivor, snapshot
from journal.processes.starter import Starter
from journal.processes.stopping import DEFAULT_TIMEOUT_S, Stopper
from journal.processes.sweeper import DEFAULT_BUDGET, Sweeper
from journal.store.database import Tx
from journal.store.queries import intents, processes
from journal.store.queries.processes import Entry

__all__ = ["Process", "Processes", "StartFailed"]


class Processes:
    """Child processes that recovery can find, as `journal.processes`. Each has a unique name."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._children = engine, Children()
        self._stopper = Stopper(engine, self._children)
        self._starter = Starter(engine, self._children, self._stopper)
        self._sweeper = Sweeper(engine, self._children, self._starter, self._stopper)
        engine.repairs.append(self._sweeper.repair)

    def start(
        self,
        name: str,
        argv: Sequence[PathLike],
        *,
        ready: Callable[[], object] | None = None,
        timeout: Duration = 30.0,
        steady: Duration = 0.1,
        survivor: Survivor = "adopt",
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        log: PathLike | None = None,
    ) -> Process:
        """Start a program under a name, unless it already runs under that name.

        Args:
            name: Identifies it within the domain.
            argv: The program and its arguments. No shell is used. They are stored.
            ready: A function that returns true once the program is up.
            timeout: How long `ready` may take to come true.
            steady: How long the program must then stay alive.
            survivor: What recovery does with it if this process is gone: "adopt" or "stop".
            cwd: Its working directory.
            env: Replaces its environment. It is not stored.
            log: A file to which its output and errors are appended.

        Returns:
            The running process.

        Raises:
            StartFailed: It could not be started, exited, or never became ready.
        """
        check_name(name, "a process's name")
        checked_survivor(survivor)
        launch = Launch(
            checked_argv(argv),
            checked_env(env),
            checked_path(cwd, "cwd"),
            checked_path(log, "log"),
            _checked_ready(ready),
            check_seconds(steady, "steady"),
        )
        entry = self._starter.run(name, launch, survivor, check_seconds(timeout, "timeout"))
        return self._snapshot(entry)

    def stop(self, name: str, *, timeout: Duration = DEFAULT_TIMEOUT_S) -> Process | None:
        """End a process and its descendants, with SIGTERM and then SIGKILL, and forget it.

        Args:
            name: The name that it was started under.
            timeout: How long all that may take.

        Returns:
            The exited process, or None if there is none of this name.

        Raises:
            Uncertain: Its exit could not be confirmed in time.
            InvalidInput: It is on another machine.
        """
        timeout = check_seconds(timeout, "timeout")
        if (entry := self._find(name)) is None:
            return None
        if entry.machine != self._engine.machine:
            raise InvalidInput(f"process {name!r} is on machine {entry.machine!r}; stop it there")
        return snapshot(entry, "exited", self._stopper.run(entry, timeout))

    def get(self, name: str) -> Process | None:
        """Look up a process. Nothing is written.

        Args:
            name: The name that it was started under.

        Returns:
            The process, with its status as of now, or None.
        """
        entry = self._find(name)
        return None if entry is None else self._snapshot(entry)

    def sweep(self, budget: int = DEFAULT_BUDGET) -> list[str]:
        """Remove the records of processes that have exited. Each recovery does this too.

        Args:
            budget: The most records to remove.

        Returns:
            Their names.

        Raises:
            InvalidInput: The budget is not a whole number from 1.
        """
        if type(budget) is not int or budget < 1:
            raise InvalidInput(f"budget must be a whole number from 1, not {budget!r:.80}")
        return self._sweeper.sweep(budget)

    def forget(self, name: str) -> None:
        """Remove the record of a process that cannot be verified, on your word that it is gone.

        Args:
            name: The name that it was started under.

        Raises:
            InvalidInput: It, or a descendant, is known to be alive.
        """
        engine = self._engine
        if (entry := self._find(name)) is None:
            return
        if entry.machine == engine.machine and family.find(entry).alive:
            raise InvalidInput(f"process {name!r}, or a descendant, is alive; stop it instead")

        def forget(tx: Tx) -> None:
            for intent_id in processes.open_stops(tx, entry.domain, entry.token):
                if (row := intents.load(tx, intent_id)) is not None and not row.is_settled:
                    extension.conclude(engine, tx, row, "cancelled", "its process was forgotten")
            processes.retire(tx, entry.domain, name, entry.token)

        engine.write(forget, f"the forgetting of {name!r}")

    async def astart(
        self,
        name: str,
        argv: Sequence[PathLike],
        *,
        ready: Callable[[], object] | None = None,
        timeout: Duration = 30.0,
        steady: Duration = 0.1,
        survivor: Survivor = "adopt",
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        log: PathLike | None = None,
    ) -> Process:
        """`start` for asyncio."""
        check = _checked_ready(ready)
        return await in_thread(
            self.start,
            name,
            argv,
            ready=check and _on_this_loop(check, check_seconds(timeout, "timeout")),
            timeout=timeout,
            steady=steady,
            survivor=survivor,
            cwd=cwd,
            env=env,
            log=log,
        )

    async def astop(self, name: str, *, timeout: Duration = DEFAULT_TIMEOUT_S) -> Process | None:
        """`stop` for asyncio."""
        return await in_thread(self.stop, name, timeout=timeout)

    async def aget(self, name: str) -> Process | None:
        """`get` for asyncio."""
        return await in_thread(self.get, name)

    async def asweep(self, budget: int = DEFAULT_BUDGET) -> list[str]:
        """`sweep` for asyncio."""
        return await in_thread(self.sweep, budget)

    async def aforget(self, name: str) -> None:
        """`forget` for asyncio."""
        await in_thread(self.forget, name)

    def _find(self, name: str) -> Entry | None:
        engine = self._engine
        check_name(name, "a process's name")
        return engine.read(lambda tx: processes.find(tx, engine.domain, name))

    def _snapshot(self, entry: Entry) -> Process:
        status = entry.liveness(self._engine.machine)
        if status == "exited" and family.find(entry).is_gone:
            return snapshot(entry, status, self._children.exit_code(entry.token))
        return snapshot(entry, status)


def _checked_ready(ready: Callable[[], object] | None) -> Callable[[], object] | None:
    if ready is not None:
        try:
            signature(ready).bind()
        except TypeError as error:
            raise InvalidInput(
                f"ready must be a function of no arguments, such as path.exists: {error}"
            ) from error
        except ValueError:
            pass  # Some built-in functions have no signature to check.
    return ready


def _on_this_loop(ready: Callable[[], object], timeout: float) -> Callable[[], object]:
    loop = asyncio.get_running_loop()

    async def ask() -> object:
        answer = ready() if extension.is_async(ready) else await in_thread(ready)
        return await answer if inspect.isawaitable(answer) else answer

    def check() -> object:
        answer = asyncio.run_coroutine_threadsafe(ask(), loop)
        try:
            return answer.result(max(timeout, 1))
        finally:
            answer.cancel()

    return check
