"""What the tests of tasks share."""

import json
from collections import defaultdict
from pathlib import Path

from support import sql, throw

from journal import Journal, RetryPolicy
from journal.tasks import Tasks

AT_ONCE = RetryPolicy(attempts=3, delay=0)


class RecordingHost:
    """Notes each call. `on[name]` may be given a function to run in it."""

    def __init__(self, **on):
        self.calls, self.arguments, self.on = [], defaultdict(list), on

    def _call(self, name, task, *more):
        self.calls.append((name, task.id, task.generation))
        self.arguments[name].append((task, *more))
        if name in self.on:
            self.on[name](task, *more)

    def start(self, task):
        self._call("start", task)

    def resume(self, task, messages):
        self._call("resume", task, messages)

    def stop(self, task):
        self._call("stop", task)

    def replay(self, task, action):
        self._call("replay", task, action)


def raising(error):
    return lambda *_: throw(error)


class Site:
    """One database and one task directory, opened by any number of owners."""

    def __init__(self, target, directory):
        self.target, self.directory, self._opened = target, Path(directory), []

    def open(self, host=None, retry=AT_ONCE, **options):
        self._opened.append(journal := Journal(self.target, **options))
        return Tasks(journal, self.directory, host=host, retry=retry)

    def restart(self, host=None, **options):
        """End every owner, start a new one, and recover."""
        self.close()
        tasks = self.open(host, **options)
        return tasks, tasks.journal.recover()

    def close(self):
        while self._opened:
            self._opened.pop().close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def record(self, task_id):
        return json.loads((self.directory / task_id / "history_item.json").read_bytes())

    def lines(self, task_id):
        content = (self.directory / task_id / "messages.jsonl").read_bytes()
        return [json.loads(line) for line in content.splitlines()]

    def write(self, task_id, **fields):
        """Leave a record as an editor would."""
        (self.directory / task_id).mkdir(parents=True, exist_ok=True)
        path = self.directory / task_id / "history_item.json"
        path.write_text(json.dumps({"id": task_id, "ts": 1, "task": "work", **fields}))
        return path

    def files(self):
        paths = (path for path in self.directory.rglob("*") if path.is_file())
        return {path.relative_to(self.directory).as_posix(): path.read_bytes() for path in paths}

    def sql(self, statement):
        return sql(self.target, statement)

    def open_kinds(self):
        rows = self.sql("SELECT kind FROM journal_intents WHERE settled_at IS NULL ORDER BY id")
        return [kind for (kind,) in rows]

    def intent_count(self):
        return self.sql("SELECT count(*) FROM journal_intents")[0][0]


def statuses(tasks, *ids):
    return [task and task.status for task in map(tasks.get, ids)]


def assert_files_agree(site, tasks, ids):
    """The files say what the tables say, and nothing else lies about."""
    expected = set()
    for task in filter(None, map(tasks.get, ids)):
        record, action = site.record(task.id), task.pending_action
        assert record["status"] == task.status
        assert record.get("parentTaskId") == task.parent_id
        assert record.get("rootTaskId") == task.root_id
        assert tuple(record.get("childIds", ())) == task.child_ids
        assert record.get("awaitingChildId") == next(iter(task.awaiting), None)
        assert record.get("pendingAction", {}).get("actionId") == (action and action.id)
        assert task.data.items() <= record.items()
        assert None not in record.values()
        lines = [(line["childId"], line["outcome"]) for line in site.lines(task.id)]
        assert lines == [(each.child_id, each.outcome) for each in tasks.messages(task.id)]
        expected |= {f"{task.id}/history_item.json", f"{task.id}/messages.jsonl"}
    assert set(site.files()) == expected
    assert {path.name for path in site.directory.glob("*")} == {n.split("/")[0] for n in expected}
