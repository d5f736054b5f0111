"""`manage.py journal_worker`: `journal worker`, with Django set up and its tasks imported."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.module_loading import autodiscover_modules

from journal import JournalError
from journal.cli import worker_process
from journal.cli.shutdown import Inbox
from journal.integrations.django import JournalBackend
from journal.integrations.django.framework import task_backends
from journal.model.errors import check_seconds


class Command(BaseCommand):
    help = "Run tasks, and take over from dead workers, until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--backend", default="default", help="An alias in the TASKS setting.")
        add("--queue", action="append", help="Run only the tasks of this queue. Repeatable.")
        add("--concurrency", type=int, default=8, help="How many tasks run at once.")
        add("--grace", type=float, default=25.0, help="Seconds that running tasks get to end.")
        add("--until-idle", action="store_true", help="Exit once nothing is left to run.")

    def handle(self, *_: str, **options: Any) -> None:
        autodiscover_modules("tasks")
        alias, queues = options["backend"], options["queue"] or []
        backend = task_backends[alias] if alias in task_backends.settings else None
        if not isinstance(backend, JournalBackend):
            raise CommandError(f"TASKS[{alias!r}] is no JournalBackend; name one with --backend")
        if backend.queues and (unknown := set(queues) - backend.queues):
            raise CommandError(f"there is no queue {min(unknown)!r}; add it to the QUEUES in TASKS")
        try:
            settings = worker_process.Settings(
                db="",
                app=None,
                domain=None,
                concurrency=options["concurrency"],
                limits=dict.fromkeys(backend.kinds_outside(queues), 0) if queues else {},
                poll=0.5,
                grace=check_seconds(options["grace"], "--grace"),
                until_idle=options["until_idle"],
            )
            with (inbox := Inbox()).of_signals():
                ending = worker_process.work(backend.journal, settings, inbox)
        except JournalError as error:
            raise CommandError(str(error)) from error
        if ending.left_work:
            raise CommandError("some tasks were still running; the next worker takes them over")
