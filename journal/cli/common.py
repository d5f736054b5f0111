"""What every command shares: its arguments, opening the journal, printing, and exit codes."""

import contextlib
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

import msgspec
import typer

from journal.admin import access
from journal.app import Journal
from journal.engine.settings import Options
from journal.model.errors import InvalidInput
from journal.model.text import describe, printable
from journal.store.database import Database
from journal.store.encryption import keys
from journal.store.opening import open_database
from journal.tasks.api import attach

NEEDS_ATTENTION = 1
"""The command ran, and found something that needs a person."""
NOT_DONE = 2
"""The command could not run, or was refused. Any `JournalError` ends this way, in one line."""

DB_VARIABLE = "JOURNAL_DB"

Db = Annotated[
    str,
    typer.Argument(envvar=DB_VARIABLE, metavar="DB", help="A SQLite path or a PostgreSQL URL."),
]
Domain = Annotated[
    str | None, typer.Option("--domain", help="The domain, if not the app's or 'default'.")
]
App = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:NAME", help="Your Journal, with its handlers."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def find_journal(db: str, domain: str | None = None, app: str | None = None) -> Journal:
    """The journal that the arguments name, untouched. Enough for the calls in `journal.admin`."""
    if app is None:
        journal = Journal(domain="default" if domain is None else domain, migrate=False)
    else:
        journal = load_app(app)
    if journal._target is None:
        own_keys = journal._engine.settings.encryption_keys
        journal.open(db, domain, **({} if own_keys else key_options()))
    if app is not None:
        _check_same(journal, db, domain, app)
    attach(journal)
    return journal


def key_options() -> Options:
    """The keys that the environment gives to a command."""
    return {"encryption_keys": keys.from_environment()}


def _check_same(journal: Journal, db: str, domain: str | None, app: str) -> None:
    engine, named = journal._engine, open_database(db)
    if _location(named) != _location(engine.database):
        raise InvalidInput(
            f"{app} uses {engine.database.name}, not {named.name}; name the same database"
        )
    if domain not in (None, engine.domain):
        raise InvalidInput(f"{app} uses the domain {engine.domain!r}; leave out --domain")


@contextlib.contextmanager
def open_journal(
    db: str, domain: str | None = None, app: str | None = None, *, create: bool = False
) -> Iterator[Journal]:
    """The journal, for writing. Unless `create`, it must exist and have this release's format."""
    journal = find_journal(db, domain, app)
    if not create:
        access.for_writing(journal)
    with journal:
        yield journal


def _location(database: Database) -> object:
    return database.name if database.path is None else database.path.resolve()


def load_app(app: str) -> Journal:
    module, _, name = app.partition(":")
    if not module or not name:
        raise InvalidInput(f"--app takes module:name, as in shop.jobs:journal, not {app!r}")
    sys.path.insert(0, os.getcwd())  # As `python -m` does; an installed script does not.
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InvalidInput(f"cannot load --app {app}: {describe(error)}") from error
    if not isinstance(found, Journal):
        raise InvalidInput(f"--app {app} is a {type(found).__name__}; name a Journal")
    return found


def say(*lines: object) -> None:
    """Print each argument as one line, in which stored text cannot drive the terminal."""
    for line in lines:
        print(printable(str(line)))


def say_json(value: Any) -> None:
    """Print records, dataclasses, times and paths as JSON, with every control code escaped."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2))


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line a row whatever the terminal's width."""
    from rich.cells import cell_len

    table = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(headings, *table, strict=True)]
    for row in headings, *table:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        line = "  ".join(cells).rstrip()
        typer.echo(typer.style(line, bold=True) if row is headings and _styled() else line)


def _styled() -> bool:
    return not os.environ.get("NO_COLOR")


@contextlib.contextmanager
def progress(label: str, *, after: float = 0) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total) that moves a bar, if standard error is a terminal.

    For work that is mostly quick, the bar appears only `after` so many seconds.
    """
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, show_at = bar.add_task(label, total=None), time.monotonic() + after

    def move(done: int, total: int | None) -> None:
        bar.update(task, completed=done, total=total)
        if time.monotonic() >= show_at and sys.stderr.isatty():
            bar.start()

    try:
        move(0, None)
        yield move
    finally:
        if bar.live.is_started:
            bar.stop()


def finish(ok: bool) -> None:
    """End the command with the exit code that says whether anything needs a person."""
    if not ok:
        raise typer.Exit(NEEDS_ATTENTION)
