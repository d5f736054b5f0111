"""`Tasks`: checks a caller's arguments, and hands each call to its transition."""

import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from journal.app import Journal
from journal.engine.extension import in_thread
from journal.files.names import PathLike
from journal.model.codec import Codec
from journal.model.errors import InvalidInput
from journal.model.retry import RetryPolicy
from journal.model.text import check_name, storable
from journal.store.queries import tasks as store
from journal.tasks import adoption, formats, repair, transitions
from journal.tasks.adoption import Adoption
from journal.tasks.handoffs import running_loop
from journal.tasks.hosts import Host
from journal.tasks.ids import check_id
from journal.tasks.lifecycle import Lifecycle
from journal.tasks.records import Completion, Node, Report, Run, Task, TransitionRefused
from journal.tasks.stored import StoredTree
from journal.tasks.tree import Tree

T = TypeVar("T")
P = ParamSpec("P")
Data = Mapping[str, Any] | None


def attach(journal: Journal) -> None:
    """Let a journal recover its tasks without a `Tasks`, in the directory that it has recorded."""
    _lifecycle(journal)


def _lifecycle(journal: Journal) -> Lifecycle:
    if not isinstance(journal, Journal):
        raise InvalidInput(f"tasks are kept in a Journal, not in a {type(journal).__name__}")
    engine = journal._engine
    with engine.owner.starting:
        for step in engine.repairs:
            if isinstance(step, repair.Repair):
                return step.lifecycle
        engine.repairs.append(repair.Repair(lifecycle := Lifecycle(engine)))
        return lifecycle


def _as_async(
    method: Callable[Concatenate["Tasks", P], T],
) -> Callable[Concatenate["Tasks", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method, assigned=("__module__", "__annotations__"))
    async def variant(self: "Tasks", /, *args: P.args, **kwargs: P.kwargs) -> T:
        self._lifecycle.hand_offs.loop = running_loop()
        return await in_thread(method, self, *args, **kwargs)

    variant.__name__ = variant.__qualname__ = f"a{method.__name__}"
    variant.__doc__ = f"`{method.__name__}` for asyncio. It runs to its end even if cancelled."
    return variant


class Tasks:
    """A tree of agents' tasks in a journal, mirrored as files. Make it before `recover`.

    A call that returns has committed its change and written its files. Any that changes a task
    raises `TransitionRefused` if the task's state does not allow it, and `Unsettled` if the change
    stands but its files are not yet written.

    Args:
        journal: Where the tasks are stored.
        directory: Where each task gets a directory of files.
        host: What runs the tasks. With none, the caller does.
        retry: Bounds the retries of each call to the host, and the replays of a pending action.

    Raises:
        InvalidInput: This journal already has another directory or host.
    """

    def __init__(
        self,
        journal: Journal,
        directory: PathLike,
        *,
        host: Host | None = None,
        retry: RetryPolicy | None = None,
    ) -> None:
        if not isinstance(directory, str | os.PathLike) or not os.fspath(directory):
            raise InvalidInput(f"the task directory must be a path, not {directory!r}")
        if not isinstance(retry, RetryPolicy | None):
            raise InvalidInput(f"retry must be a RetryPolicy, not {retry!r}")
        for name in ("start", "resume", "stop", "replay") if host is not None else ():
            if not callable(getattr(host, name, None)):
                raise InvalidInput(f"the host has no {name}() method; see journal.tasks.Host")
        self.journal, self.directory = journal, Path(directory).absolute()
        self._lifecycle = lifecycle = _lifecycle(journal)
        self._codec = Codec(Any, lifecycle.engine.max_bytes)
        writer, hand_offs = lifecycle.writer, lifecycle.hand_offs
        if writer.given is not None and Path(writer.given).resolve() != self.directory.resolve():
            raise InvalidInput(
                f"this journal keeps its tasks in {writer.given}; use another domain"
            )
        if host is not None and hand_offs.host not in (None, host):
            raise InvalidInput("this journal already has a host; share that Tasks")
        writer.given = str(self.directory)
        hand_offs.retry = retry or hand_offs.retry
        hand_offs.loop = running_loop() or hand_offs.loop
        if host is not None:
            if hasattr(host, "attach"):
                host.attach(self)
            hand_offs.host = host

    def create(
        self, id: str, *, data: Data = None, start: bool = False, external: bool = False
    ) -> Task:
        """Add a root task.

        Args:
            id: An id that was never used. It names a directory.
            data: Fields of your own, for its record.
            start: Hand it to the host. Otherwise the caller runs it.
            external: It is run by something that the journal cannot see, so recovery leaves it.

        Returns:
            The task, which is active.

        Raises:
            InvalidInput: `start` is set, and there is no host.
        """
        text, occupied = self._data(data), self._occupied([check_id(id)])
        if start and self._lifecycle.hand_offs.host is None:
            raise InvalidInput("start=True hands the task to the host, and this Tasks has none")

        def create(tree: Tree) -> Node:
            node = transitions.create(tree, id, text, start=start, external=external)
            _refuse_to_overwrite(tree, occupied)
            return node

        return self._lifecycle.apply("create", create, awaits_start=True).snapshot()

    def stage(self, task: Task, action: str, *, kind: str, data: Data = None) -> Task:
        """Record what a task is about to do, in place of any earlier pending action.

        Args:
            task: The calling run's own `Task`.
            action: An id for the action.
            kind: The type of action, such as "create_subtask".
            data: Fields of your own, for the action.

        Returns:
            The task as it is now.
        """
        run, text = _run_of(task), self._data(data, formats.ACTION_FIELDS)
        names = check_name(action, "an action's id"), check_name(kind, "an action's kind")
        return self._apply("stage", lambda tree: transitions.stage(tree, run, *names, text))

    def save(self, task: Task, data: Data = None) -> Task:
        """Replace a task's data, and nothing else.

        Args:
            task: The calling run's own `Task`.
            data: The new data. By default, `task.data`.

        Returns:
            The task as it is now.
        """
        run = _run_of(task)
        text = self._data(task.data if data is None else data)
        return self._apply("save", lambda tree: transitions.save(tree, run, text))

    def delegate(
        self,
        task: Task,
        id: str,
        *,
        action: str | None = None,
        data: Data = None,
        external: bool = False,
    ) -> Task:
        """Make a child task, for which the parent then waits.

        Args:
            task: The calling run's own `Task`.
            id: The child's id.
            action: The pending action that this carries out. It is settled even on a refusal.
            data: The child's data.
            external: As in `create`.

        Returns:
            The child.
        """
        return self.delegate_many(task, {check_id(id): data}, action=action, external=external)[0]

    def delegate_many(
        self,
        task: Task,
        children: Mapping[str, Data] | Iterable[str],
        *,
        action: str | None = None,
        external: bool = False,
    ) -> list[Task]:
        """Make several children. The parent resumes once, when the last has ended.

        Args:
            task: The calling run's own `Task`.
            children: Their ids, or their data by id.
            action: As in `delegate`.
            external: As in `create`.

        Returns:
            The children.
        """
        run = _run_of(task)
        texts = {child: self._data(data) for child, data in _by_id(children).items()}
        occupied = self._occupied(texts)

        def delegate(tree: Tree) -> list[Node]:
            created = transitions.delegate(tree, run, texts, action, external=external)
            _refuse_to_overwrite(tree, occupied)
            return created

        created = self._lifecycle.apply(
            "delegate",
            delegate,
            on_refusal=_reject_on_refusal(run, action),
            awaits_start=len(texts) == 1,
        )
        return [node.snapshot() for node in created]

    def complete(self, task: Task, result: Any = None, *, action: str | None = None) -> Task:
        """End a task with a result, which its parent gets as a message.

        Args:
            task: The calling run's own `Task`.
            result: A JSON value.
            action: The pending action that this carries out. It is settled even on a refusal.

        Returns:
            The completed task.
        """
        return self._finish(
            _run_of(task), self._codec.encode(result, "the result")[0], None, action
        )

    def fail(self, task: Task, why: str) -> Task:
        """End a task with an error, which its parent gets in place of a result.

        Args:
            task: The calling run's own `Task`.
            why: The error's text.

        Returns:
            The completed task.
        """
        return self._finish(_run_of(task), None, _reason(why), None)

    def get(self, id: str) -> Task | None:
        """Look up a task.

        Args:
            id: The task's id.

        Returns:
            The task as it is now, or None if there is none or it was deleted.
        """
        check_id(id)
        engine = self._lifecycle.engine
        node = engine.read(lambda tx: StoredTree(engine, tx).get(id))
        return node.snapshot() if node and node.exists else None

    def messages(self, id: str) -> list[Completion]:
        """Read how a task's children ended.

        Args:
            id: The parent's id.

        Returns:
            Every completion message that it has been sent, oldest first.
        """
        check_id(id)
        engine = self._lifecycle.engine
        rows = engine.read(lambda tx: store.results(tx, engine.domain, id))
        return [Report(*values).decoded() for values in rows]

    def interrupt(self, id: str) -> Task:
        """Have the host stop an active task, and refuse that run's calls. Its parent waits on.

        Args:
            id: The task's id.

        Returns:
            The task as it is now.
        """
        check_id(id)
        why = "it was asked to stop"
        return self._apply("interrupt", lambda t: transitions.interrupt(t, id, why, lost=False))

    def resume(self, id: str, *, external: bool = False) -> Task:
        """Make an interrupted task active again, in a new generation.

        Args:
            id: The task's id.
            external: As in `create`.

        Returns:
            The `Task` for the new run.
        """
        check_id(id)
        return self._apply("resume", lambda tree: transitions.resume(tree, id, external=external))

    def abandon(self, id: str) -> Task:
        """Detach a subtree in which nothing runs. Its parent stops waiting for it.

        Args:
            id: The id of the subtree's top task.

        Returns:
            That task as it is now.
        """
        check_id(id)
        return self._apply("abandon", lambda tree: transitions.abandon(tree, id))

    def reject(self, id: str, action: str, why: str) -> Task:
        """Settle a pending action, so that it is never replayed.

        Args:
            id: The task's id.
            action: The action's id. Another that was staged since is kept.
            why: The reason.

        Returns:
            The task as it is now.
        """
        names = check_id(id), check_name(action, "an action's id"), _reason(why)
        return self._apply("reject", lambda tree: transitions.reject(tree, *names))

    def delete(self, id: str) -> None:
        """Delete a task and its descendants, with their directories.

        Args:
            id: The task's id. None of the ids can be used again.
        """
        check_id(id)
        self._lifecycle.apply("delete", lambda tree: transitions.delete(tree, id))

    def adopt(self, *, dry_run: bool = False) -> Adoption:
        """Import the task records in the directory, and repair them. Close their editor first.

        Args:
            dry_run: Change nothing, and only report what would be done.

        Returns:
            What was imported, repaired and left out.
        """
        return adoption.adopt(self.journal, self._lifecycle, self.directory, dry_run=dry_run)

    acreate = _as_async(create)
    astage = _as_async(stage)
    asave = _as_async(save)
    adelegate = _as_async(delegate)
    adelegate_many = _as_async(delegate_many)
    acomplete = _as_async(complete)
    afail = _as_async(fail)
    aget = _as_async(get)
    amessages = _as_async(messages)
    ainterrupt = _as_async(interrupt)
    aresume = _as_async(resume)
    aabandon = _as_async(abandon)
    areject = _as_async(reject)
    adelete = _as_async(delete)
    aadopt = _as_async(adopt)

    def _apply(self, cause: str, transition: Callable[[Tree], Node]) -> Task:
        return self._lifecycle.apply(cause, transition).snapshot()

    def _finish(self, run: Run, result: str | None, error: str | None, action: str | None) -> Task:
        return self._lifecycle.apply(
            "complete",
            lambda tree: transitions.finish(tree, run, result, error, action),
            on_refusal=_reject_on_refusal(run, action),
        ).snapshot()

    def _data(self, data: Data, reserved: frozenset[str] = formats.RECORD_FIELDS) -> str:
        if not isinstance(data, Mapping | None):
            raise InvalidInput(f"data must be a dict, not a {type(data).__name__}")
        fields = dict(data or {})
        if taken := sorted(reserved.intersection(fields)):
            raise InvalidInput(f"the journal keeps {taken[0]!r} itself; take it out of the data")
        try:
            return self._codec.encode(fields, "the data")[0]
        except InvalidInput as error:
            if not isinstance(error.__cause__, UnicodeEncodeError):
                raise
        # An adopted record may hold a lone surrogate, and must still be saved as it was read.
        return self._codec.encode_with_surrogates(fields, "the data")

    def _occupied(self, ids: Iterable[str]) -> dict[str, Path]:
        """The new tasks whose directory already holds a record, or whose path is a file."""
        directories = {task_id: self.directory / task_id for task_id in ids}
        return {
            task_id: path
            for task_id, path in directories.items()
            if os.path.lexists(path / formats.RECORD_FILE) or os.path.isfile(path)
        }


def _refuse_to_overwrite(tree: Tree, occupied: dict[str, Path]) -> None:
    for task_id, path in occupied.items():
        if tree.before.get(task_id) is None:
            raise TransitionRefused(f"{path} is in use; adopt() it, or choose another id")


def _run_of(task: Task) -> Run:
    if not isinstance(task, Task) or type(task.generation) is not int:
        raise InvalidInput(f"this call takes the Task of the run that makes it, not {task!r:.80}")
    return Run(check_id(task.id), task.generation)


def _by_id(children: Mapping[str, Data] | Iterable[str]) -> dict[str, Data]:
    if isinstance(children, str) or not isinstance(children, Iterable):
        raise InvalidInput(f"children are a list of ids or a dict of data by id: {children!r:.80}")
    ids = [check_id(child) for child in children]
    if not ids or len(set(ids)) < len(ids):
        raise InvalidInput("name at least one child, and none twice")
    return dict(children) if isinstance(children, Mapping) else dict.fromkeys(ids)


def _reject_on_refusal(run: Run, action: str | None) -> Callable[[Tree, str], None] | None:
    if action is None:
        return None
    check_name(action, "an action's id")
    return lambda tree, why: transitions.reject_refused(tree, run, action, storable(why))


def _reason(why: str) -> str:
    if not isinstance(why, str) or not why:
        raise InvalidInput(f"say why in a non-empty string, not {why!r:.80}")
    return storable(why)
