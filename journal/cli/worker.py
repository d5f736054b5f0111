"""`journal worker`: run due intents until told to stop."""

from typing import Annotated

import typer

from journal.cli import worker_process
from journal.cli.common import App, Db, Domain, finish
from journal.cli.shutdown import Inbox
from journal.model.errors import InvalidInput, check_seconds

_MOST_PROCESSES = 256


def worker(
    db: Db,
    app: App = None,
    domain: Domain = None,
    concurrency: Annotated[int, typer.Option(help="How many intents run at once.")] = 8,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND=N", help="How many of one kind run at once. Repeatable."),
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(help="Keep this many workers running, and end one that holds a hung attempt."),
    ] = None,
    poll: Annotated[float, typer.Option(help="Seconds between looks at an idle journal.")] = 0.5,
    grace: Annotated[
        float, typer.Option(help="Seconds that running intents get after SIGTERM or Ctrl-C.")
    ] = 25.0,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once nothing is left to run.")
    ] = False,
) -> None:
    """Run due intents, and take over from dead owners, until SIGTERM or Ctrl-C."""
    check_seconds(grace, "--grace")
    limits = dict(map(_parse_limit, limit or ()))
    settings = worker_process.Settings(
        db, app, domain, concurrency, limits, poll, grace, until_idle
    )
    if processes is not None:
        if not 1 <= processes <= _MOST_PROCESSES:
            raise InvalidInput(f"--processes must be from 1 to {_MOST_PROCESSES}, not {processes}")
        from journal.cli.supervisor.parent import supervise

        return finish(supervise(settings, processes))
    journal, inbox = worker_process.load(settings), Inbox()
    with inbox.of_signals():
        ending = worker_process.work(journal, settings, inbox)
    finish(not ending.left_work)


def _parse_limit(text: str) -> tuple[str, int]:
    kind, _, number = text.rpartition("=")
    if not kind or not number.isdecimal():
        raise InvalidInput(f"--limit takes KIND=N, as in email=2, not {text!r}")
    return kind, int(number)
