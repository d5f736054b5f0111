"""The intents that bring task files up to date. Each writes what the tables hold when it runs.

So a replay never writes something older over something newer, and never revives a deleted task.
"""

import os
from collections.abc import Sequence

import msgspec

from journal import system
from journal.engine.extension import Engine, Intent, Kind, Request, prepare, read_back
from journal.files.disk import replace_all
from journal.files.flushes import Flushes
from journal.files.names import names_of
from journal.model.errors import InvalidInput
from journal.model.retry import RetryPolicy
from journal.store.database import Tx
from journal.store.queries import tasks as store
from journal.tasks import disk, formats
from journal.tasks.formats import MESSAGE_FILE, RECORD_FILE
from journal.tasks.ids import check_id
from journal.tasks.records import Node, Report

_CAUSES = (
    *("create", "stage", "save", "delegate", "complete", "reject", "interrupt", "resume"),
    *("abandon", "release", "repair", "adopt"),
)
_RETRY_FOR_EVER = RetryPolicy(attempts=None, delay=0.01, max_delay=60)
_TASKS_PER_INTENT = 256


class Append(msgspec.Struct):
    task: str
    child: str
    start: int
    """The size of the message file when this was recorded."""


class Update(msgspec.Struct, omit_defaults=True):
    tasks: list[str]
    messages: list[Append] = []
    back_up: bool = False


class Writer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.given: str | None = None
        """The directory that the caller named. Without one, the journal's record of it is used."""
        handlers = dict.fromkeys(_CAUSES, self._write) | {"delete": self._remove}
        self._kinds = {
            cause: engine.register(
                Kind(
                    f"tasks.{cause}",
                    handler,
                    _RETRY_FOR_EVER,
                    flush_result=False,
                    local=True,
                    protected=True,
                )
            )
            for cause, handler in handlers.items()
        }

    def subject(self, task_id: str) -> str:
        machine = self._engine.machine
        return f"task:{task_id}" if machine is None else f"task:{machine}:{task_id}"

    def directory(self, tx: Tx) -> str | None:
        """Where the files are. A writing transaction records a first or a moved directory."""
        engine, names = self._engine, names_of(self._engine)
        stored = store.directory(tx, engine.domain, engine.machine)
        known = None if stored is None else names.path(stored)
        if self.given is None or self.given == known or (name := names.of(self.given)) == stored:
            return known
        if known and os.path.isdir(known) and names.of(known) != name:
            raise InvalidInput(
                f"the domain {engine.domain!r} keeps its tasks in {known}, not {self.given}; "
                "move that directory there, or use another domain"
            )
        if tx.writing:
            store.set_directory(tx, engine.domain, engine.machine, name)
        return names.path(name)

    def requests(
        self, cause: str, directory: str, ids: Sequence[str], sent: Sequence[tuple[str, str]] = ()
    ) -> list[Request]:
        """Intents that update these tasks in order. `sent` pairs a task with a reporting child."""
        requests = []
        for first in range(0, len(ids), _TASKS_PER_INTENT):
            update = Update(list(ids[first : first + _TASKS_PER_INTENT]), [], cause == "adopt")
            included = set(update.tasks)
            for task_id, child_id in sent:
                if task_id in included:
                    size = disk.size_of(os.path.join(directory, task_id, MESSAGE_FILE))
                    # An adopted directory may hold the line already, anywhere in the file.
                    start = 0 if update.back_up else size
                    update.messages.append(Append(task_id, child_id, start))
            subjects = sorted(map(self.subject, included))
            kind = self._kinds[cause]
            requests.append(prepare(self._engine, kind, update, subjects=subjects, nest=False))
        return requests

    def _write(self, intent: Intent, update: Update) -> None:
        domain, tag = self._engine.domain, str(intent.id)

        def read(tx: Tx) -> tuple[str, list[Node], list[tuple[Append, Report]]]:
            # The tasks first: deleting one drops its results, so each line found has its task.
            rows = filter(None, (store.load(tx, domain, task_id) for task_id in update.tasks))
            nodes = [node for values in rows if (node := Node(**values)).exists]
            found = ((it, store.result(tx, domain, it.task, it.child)) for it in update.messages)
            lines = [(append, Report(*values)) for append, values in found if values]
            return self._required_directory(tx), nodes, lines

        directory, nodes, lines = read_back(self._engine, read)
        with Flushes() as flushes:
            directories = {node.id: _task_directory(directory, node.id) for node in nodes}
            for task_directory in directories.values():
                flushes.make_directories(task_directory)
            for number, (append, report) in enumerate(lines):
                path = os.path.join(directories[append.task], MESSAGE_FILE)
                if update.back_up:
                    intent.step(f"back up {number}", disk.back_up, path, tag)
                disk.append_once(path, formats.line_of(report), append.start, flushes)
            records = {}
            for node in nodes:
                task_directory, content = directories[node.id], formats.record_of(node)
                records[disk.record_path(task_directory)] = content
                if not update.back_up:
                    disk.touch(os.path.join(task_directory, MESSAGE_FILE), flushes)
                elif disk.differs(path := os.path.join(task_directory, RECORD_FILE), content):
                    disk.back_up(path, tag)
            replace_all(records, tag, flushes)

    def _remove(self, intent: Intent, update: Update) -> None:
        """Try every directory before raising, so that one failure does not keep the others."""
        directory = self._engine.database.read(self._required_directory)
        errors = []
        for task_id in update.tasks:
            try:
                disk.remove_directory(_task_directory(directory, task_id))
            except OSError as error:
                errors.append(error)
        if os.path.isdir(directory):
            system.flush_directory(directory)
        if errors:
            raise errors[0]

    def _required_directory(self, tx: Tx) -> str:
        if (directory := self.directory(tx)) is None:
            raise InvalidInput("the journal does not know this machine's task directory")
        return directory


def _task_directory(directory: str, task_id: str) -> str:
    return os.path.join(directory, check_id(task_id))
