"""The `processes.start` intent: spawn a child, record its pid, release it, wait until it is ready.

The child does not run the caller's program until it is released, so no program runs without a
record. Only the caller can spawn, because the environment and the `ready` check are not stored. A
replay in any other process adopts or stops what the caller left.
"""

import contextlib
import inspect
import os

import msgspec

from journal import system
from journal.engine import extension
from journal.engine.extension import Engine, Intent, Kind, block_on, looks, prepare
from journal.model import crash_points
from journal.model.errors import Cancelled, IntentError, JournalError, Rejected
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.model.text import describe
from journal.processes import family
from journal.processes.children import Children
from journal.processes.launch import Launch
from journal.processes.records import Reason, StartFailed, Survivor
from journal.processes.stopping import DEFAULT_TIMEOUT_S, Stopper
from journal.store.database import Tx
from journal.store.queries import intents, processes
from journal.store.queries.processes import Entry

# The launcher answers in milliseconds. This only bounds a wait on one that is stuck.
_LAUNCHER_TIMEOUT_S = 30.0
_ROLLBACK_TIMEOUT_S = 3.0


class Start(msgspec.Struct):
    """The payload. The intent's key is the token of the record that it makes."""

    name: str
    command: str
    survivor: Survivor
    timeout: float
    has_check: bool
    caller: int


class Started(msgspec.Struct):
    pid: int
    token: str


class _Failure(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason} ({detail})" if detail else reason)
        self.reason = reason


class Starter:
    def __init__(self, engine: Engine, children: Children, stopper: Stopper) -> None:
        self._engine, self._children, self._stopper = engine, children, stopper
        self.launches: dict[str | None, Launch] = {}
        """The starts whose callers are waiting in this process, by token."""
        self._kind = engine.register(
            Kind(
                "processes.start",
                self._start,
                retry=RetryPolicy(attempts=5, delay=0.01, max_delay=1),
                local=True,
                protected=True,
                gate=self._leave_to_caller,
                on_settle=self._mark_ready,
            )
        )

    def run(self, name: str, launch: Launch, survivor: Survivor, timeout: float) -> Entry:
        engine, token = self._engine, os.urandom(16).hex()
        with engine.admit():
            engine.start()
            has_check = launch.ready is not None
            start = Start(name, launch.command, survivor, timeout, has_check, engine.owner.id)
            # Not nested: a replay of an enclosing operation needs the process, not a stored pid.
            request = prepare(
                engine, self._kind, start, key=token, subjects=[subject(name)], nest=False
            )
            self.launches[token] = launch
            try:
                extension.run(request, timeout + 2 * DEFAULT_TIMEOUT_S)
            except BaseException as error:
                if isinstance(error, Rejected) and launch.failure is not None:
                    raise launch.failure from launch.failure.__cause__
                self._cancel_unstarted(token)
                raise
            finally:
                del self.launches[token]
        assert launch.entry is not None
        return launch.entry._replace(ready=True)

    def _cancel_unstarted(self, token: str) -> None:
        """Cancel a start that is still queued. Only its caller could run it, so it would otherwise
        block every later start of that name.
        """
        engine = self._engine

        def cancel(tx: Tx) -> None:
            row = intents.find(tx, engine.domain, self._kind.name, token)
            if row is not None and row.started_at is None:
                extension.cancel(engine, tx, row.id, "its caller stopped waiting")

        with contextlib.suppress(JournalError):
            engine.write(cancel, "the withdrawal of a start")

    def _leave_to_caller(self, tx: Tx, row: Row) -> str | None:
        if row.started_at is None:
            caller = self._kind.stored_payload(row).caller
            if caller != self._engine.owner.id and not is_gone(self._engine, tx, caller):
                return f"only its caller, owner {caller}, can spawn it"
        return None

    def _start(self, intent: Intent, start: Start) -> Started:
        launch = self.launches.get(intent.key)
        if launch is None or start.caller != self._engine.owner.id:
            return self._recover_without_caller(intent, start)
        if launch.failure is None:
            try:
                if launch.entry is None:
                    launch.entry = self._claim_name(start, launch)
                entry = launch.entry or self._spawn(intent, start, launch)
                self._await_ready(entry, launch, start.timeout)
                return Started(entry.pid, entry.token)
            except _Failure as failure:
                launch.failure = self._roll_back(intent, start, launch.entry, failure)
        raise Rejected(launch.failure.why)

    def _claim_name(self, start: Start, launch: Launch) -> Entry | None:
        """Return the process that already runs as asked, or else make the name free."""
        engine = self._engine
        if (entry := self._find(start.name)) is None:
            return None
        status = entry.liveness(engine.machine)
        if status == "unknown":
            where = "here" if entry.machine == engine.machine else f"on {entry.machine!r}"
            raise _Failure(
                "could not spawn",
                f"pid {entry.pid} {where} has this name and may be alive; stop it, or once you "
                f"know that it is gone, call processes.forget({entry.name!r})",
            )
        if status == "alive" and entry.terminated_at is None and self._runs_its_program(entry):
            is_survivor = engine.read(lambda tx: is_gone(engine, tx, entry.owner_id))
            if not (is_survivor and start.survivor == "stop"):
                if entry.digest != launch.digest:
                    taken = f"pid {entry.pid} has this name and other arguments; stop it first"
                    raise _Failure("could not spawn", taken)
                return self._adopt(entry, start) if is_survivor else entry
        try:
            self._stopper.run(entry)  # With nothing left of it, this only retires the record.
        except IntentError as error:
            raise _Failure("could not spawn", f"the name is not free: {error}") from error
        return None

    def _adopt(self, entry: Entry, start: Start) -> Entry | None:
        def adopt(tx: Tx) -> Entry | None:
            if (fresh := processes.reload(tx, entry)) is None:
                return None
            return processes.save(tx, fresh._replace(owner_id=start.caller, survivor="adopt"))

        return self._engine.write(adopt, f"the adoption of {entry.name!r}")

    def _spawn(self, intent: Intent, start: Start, launch: Launch) -> Entry:
        engine, token = self._engine, intent.key or ""

        def record_pid(tx: Tx) -> Entry:
            row = intents.load(tx, intent.id)
            if row is None or (row.state, row.fence) != ("running", intent.fence):
                raise Cancelled("it was taken over before its program could run")
            entry = Entry(
                domain=engine.domain,
                name=start.name,
                pid=held.identity.pid,
                command=start.command,
                ready=False,
                survivor=start.survivor,
                owner_id=start.caller,
                machine=engine.machine,
                started_at=tx.now,
                token=token,
                digest=launch.digest,
                boot=held.identity.boot,
                namespace=held.identity.namespace,
                start_ticks=held.identity.started,
            )
            processes.add(tx, entry)
            return entry

        try:
            with self._children.spawn(launch, token) as held:
                crash_points.reached("after {!r} was spawned, before its pid was noted", start.name)
                launch.entry = engine.write(record_pid, f"the pid of {start.name!r}")
                held.release(_LAUNCHER_TIMEOUT_S)
        except OSError as error:
            raise _Failure("could not spawn", str(error)) from error
        crash_points.reached("after {!r} began its program, before it was ready", start.name)
        return launch.entry

    def _await_ready(self, entry: Entry, launch: Launch, timeout: float) -> None:
        if launch.ready is None:
            return
        for _ in looks(timeout):
            # Asked first, so that a process which got ready and then exited is seen as ready.
            had_exited, last_error = self._has_exited(entry), None
            try:
                answer = launch.ready()
                if block_on(answer) if inspect.isawaitable(answer) else answer:
                    break
            except Exception as error:
                last_error = error
            if had_exited:
                raise _Failure("exited before ready") from last_error
        else:
            raised = f"; its check raised {describe(last_error)}" if last_error else ""
            raise _Failure("never ready", f"waited {timeout:g} s{raised}") from last_error
        for _ in looks(0 if entry.ready else launch.steady):
            if self._has_exited(entry):
                raise _Failure("ready then exited")

    def _roll_back(
        self, intent: Intent, start: Start, entry: Entry | None, failure: _Failure
    ) -> StartFailed:
        code, undone, unproven = None, [], []
        if entry is not None and entry.ready and not self._has_exited(entry):
            unproven = [f"pid {entry.pid}, which an earlier start saw ready, was left running"]
        elif entry is not None:
            pids = sorted(each.pid for each in family.find(entry).alive)
            try:
                code = self._stopper.run(entry, _ROLLBACK_TIMEOUT_S)
            except JournalError as error:
                unproven = [str(error)]
            else:
                if failure.reason == "could not spawn":
                    code, pids = None, []  # Those are the launcher's, not the program's.
                undone = [*(f"stopped pid {pid}" for pid in pids), "retired its record"]
        parts = [f"process {start.name!r}: {failure}"]
        parts += [] if code is None else [f"exit code {code}"]
        parts += [f"rolled back: {', '.join(undone) or 'nothing'}"]
        parts += [f"not proven: {each}" for each in unproven]
        failed = StartFailed(
            "; ".join(parts),
            intent.id,
            reason=failure.reason,
            exit_code=code,
            rolled_back=undone,
            unproven=unproven,
        )
        failed.__cause__ = failure.__cause__
        return failed

    def _recover_without_caller(self, intent: Intent, start: Start) -> Started:
        entry = self._find(start.name)
        if entry is None or entry.token != intent.key:
            raise Cancelled("its caller is gone, and left no process of its own")
        if start.survivor == "adopt" and self._runs_its_program(entry):
            if not start.has_check:
                return Started(entry.pid, entry.token)
            raise Cancelled(f"its caller is gone; pid {entry.pid} runs on, not yet seen ready")
        try:
            self._stopper.run(entry)
        except IntentError as error:
            raise Cancelled(f"its caller is gone; not proven: {error}") from error
        raise Cancelled(f"its caller is gone; pid {entry.pid} has exited or was stopped")

    def _runs_its_program(self, entry: Entry) -> bool:
        """A launcher whose parent died is about to exit or to exec: wait to see which."""
        for _ in looks(_LAUNCHER_TIMEOUT_S):
            is_held = not entry.ready and system.is_held(entry.identity)
            if entry.liveness(self._engine.machine) != "alive":
                break
            if not is_held:
                return True
        return False

    def _has_exited(self, entry: Entry) -> bool:
        return entry.liveness(self._engine.machine) == "exited"

    def _find(self, name: str) -> Entry | None:
        return self._engine.read(lambda tx: processes.find(tx, self._engine.domain, name))

    def _mark_ready(self, tx: Tx, row: Row) -> None:
        if row.state == "done":
            entry = processes.find(tx, row.domain, self._kind.stored_payload(row).name)
            if entry and entry.token in (row.result or "") and (it := processes.reload(tx, entry)):
                processes.save(tx, it._replace(ready=True))


def subject(name: str) -> str:
    return f"process:{name}"


def is_gone(engine: Engine, tx: Tx, owner_id: int | None) -> bool:
    return owner_id is None or engine.owner.liveness(tx, owner_id) == "exited"
