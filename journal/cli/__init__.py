"""The `journal` command."""

import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import typer
from typer.core import TyperCommand

from journal.cli import (
    actions,
    console,
    db,
    deploys,
    flow,
    intents,
    maintenance,
    questions,
    report,
    show,
    status,
    tasks,
    usage,
    worker,
)
from journal.cli.common import DB_VARIABLE, NOT_DONE
from journal.cli.formatting import with_command
from journal.model.errors import JournalError, Refused
from journal.model.text import printable


class _Command(TyperCommand):
    """Lets the variable stand for the first argument even when other arguments follow it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if target := os.environ.get(DB_VARIABLE):
            given = self.make_parser(ctx).parse_args(list(args))[0]
            required = [p for p in self.params if p.param_type_name == "argument" and p.required]
            is_short = any(not isinstance(given.get(p.name or ""), str) for p in required[1:])
            # Where the id may be left out, a lone number is still the id.
            lacks_id = any(p.name == "id" for p in self.params) and not isinstance(
                given.get("id"), str
            )
            if is_short or (lacks_id and str(given.get("db")).isdecimal()):
                args = [target, *args]
        return super().parse_args(ctx, args)


def build() -> typer.Typer:
    app = typer.Typer(
        help="Inspect, recover and maintain a journal.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.command()(status.status)
    app.command("list")(status.list_intents)
    for function in (
        *(status.errors, status.health, show.show, show.explain, report.report),
        *(actions.recover, actions.retry, actions.cancel, actions.resolve),
        *(actions.erase, console.console),
        *(intents.submit, intents.fork, questions.questions, intents.answer, intents.follow),
        *(deploys.check_deploy, deploys.match),
        *(flow.schedules, flow.limits, flow.pause, flow.resume, usage.usage, usage.budget),
        *(maintenance.doctor, maintenance.backup, maintenance.prune, worker.worker),
    ):
        app.command()(function)
    app.add_typer(db.app, name="db")
    app.add_typer(tasks.app, name="tasks")
    for group in app, *(each.typer_instance for each in app.registered_groups):
        for command in group.registered_commands if group else ():
            command.cls = _Command
    return app


@functools.cache
def _root() -> Callable[..., Any]:
    return typer.main.get_command(build())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. An error of the journal or the system is one line, and code 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _root()(arguments, prog_name="journal")
    except (JournalError, OSError) as error:
        why = str(error)
        if isinstance(error, Refused):
            why = with_command(why, error.instead, error.instead_id)
        print(f"error: {printable(why)}", file=sys.stderr)
        sys.exit(NOT_DONE)
