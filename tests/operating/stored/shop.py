"""A program that uses every part of the release of format 0005, and is killed with work open.

`python shop.py`, with that release installed, wrote `shop.json`: its database as SQL, and its other
files. Never remake it with a later release. The tests run `open_shop` on today's code.
"""

import contextlib
import json
import os
import re
import signal
import sqlite3
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from journal import Journal, JournalError, Rejected, RetryPolicy
from journal.model import crash_points
from journal.tasks import Tasks


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def effect(what):
    with open("effects", "a") as log:
        print(what, file=log)
    return what


def open_shop(target, *, mended=True, **options):
    journal = Journal(target, **options)

    def handler(intent, name):
        intent.step("prepare", effect, f"prepare {name}")
        if name == "rejected":
            raise Rejected("no such customer")
        if not mended and name in ("failed", "uncertain"):
            raise OSError("the line is down")
        if not mended and name == "running":
            die()
        return effect(f"finish {name}")

    @journal.operation("publish")
    def publish(intent, name):
        journal.files.write({"site/page": "draft"})
        job.run("child")
        return effect(f"publish {intent.receive('approval')}")

    job = journal.operation("job", retry=RetryPolicy(attempts=2, delay=0))(handler)
    charge = journal.operation("charge", at_most_once=True)(handler)
    tasks = Tasks(journal, "state/tasks")
    return SimpleNamespace(journal=journal, job=job, charge=charge, publish=publish, tasks=tasks)


def _settled_and_waiting_work(shop):
    journal, job, tasks = shop.journal, shop.job, shop.tasks
    shop.publish.submit("page", key="waiting")
    journal.recover()
    journal.files.write({"site/page": "edited since"}, key="edit")
    for name in "done", "rejected", "failed":
        with contextlib.suppress(JournalError):
            job.run(name, key=name)
    journal.cancel(job.submit("cancelled", key="cancelled").id)
    with contextlib.suppress(JournalError):
        shop.charge.run("uncertain", key="uncertain", subject="account")
    job.submit("blocked", key="blocked", subject="account")
    job.submit("pending", key="pending")
    journal.messages.send("inbox", {"hello": "w\u00f6rld\t\\N"}, key="message", slot="greeting")
    root = tasks.create("root")
    tasks.complete(tasks.delegate(root, "finished"), "all green")
    tasks.delegate(tasks.get("root"), "working")
    tasks.delete(tasks.create("deleted").id)
    os.kill(journal.processes.start("server", ["sleep", "600"]).pid, signal.SIGKILL)
    job.run("running", key="running")


def _half_a_write(shop):
    crash_points.watcher = lambda _: Path("site/a").exists() and die()
    shop.journal.files.write({"site/a": "new", "site/b": b"\x00\xff"})


def _a_task_without_its_files(shop):
    crash_points.watcher = lambda _: Path("state/tasks/late").exists() and die()
    shop.tasks.create("late")


def _store(path):
    for part in _settled_and_waiting_work, _half_a_write, _a_task_without_its_files:
        if not (pid := os.fork()):
            part(open_shop("state/journal.db", mended=False, machine="host"))
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    with contextlib.closing(sqlite3.connect("state/journal.db")) as database:
        for table in "journal_owners", "journal_processes":  # As after a reboot.
            database.execute(f"UPDATE {table} SET boot = 'boot', namespace = 'namespace'")
        # Long ago on any machine's clock, so that every retry is due.
        dump = [re.sub(f"{datetime.now(UTC):%F} ", "2020-01-01 ", it) for it in database.iterdump()]
    files = [it for it in sorted(Path().rglob("*")) if it.is_file() and "journal.db" not in str(it)]
    stored = {"files": {str(it): it.read_text("latin-1") for it in files}, "database": dump}
    path.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    here = Path(__file__).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _store(here.with_suffix(".json"))
