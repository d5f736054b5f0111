"""`journal tasks`: take over a directory of tasks, and show the tree."""

from pathlib import Path
from typing import Annotated

import typer

from journal.admin import access
from journal.cli.common import Db, Domain, Json, find_journal, finish, say, say_json

app = typer.Typer(help="Adopt and look at tasks.", no_args_is_help=True, rich_markup_mode=None)

_DEEPEST_INDENT = 20


@app.command()
def adopt(
    db: Db,
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The directory with one folder for each task.")
    ],
    apply: Annotated[bool, typer.Option("--apply", help="Make the changes.")] = False,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Take over a Zoo Code or Roo Code tasks directory, and repair it. Close the editor first.

    Without --apply, it only prints what it would change.
    """
    from journal.tasks import Tasks

    journal = find_journal(db, domain)
    try:
        report = Tasks(journal, directory).adopt(dry_run=not apply)
    finally:
        journal.close()
    if as_json:
        say_json({"applied": apply, **vars(report)})
    else:
        say(*str(report).splitlines())
        if report.changed:
            verb = "Changed" if apply else "Would change"
            say(f"{verb}, with a .bak copy beside each file: {', '.join(report.changed)}")
        if not apply:
            say("Nothing was changed. Close the editor, then run this again with --apply.")
    finish(report.ok)


@app.command()
def tree(
    db: Db,
    open_only: Annotated[bool, typer.Option("--open", help="Only tasks still open.")] = False,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Show the tasks: who waits for whom, and why."""
    from journal.tasks.outline import outline

    journal = find_journal(db, domain)
    entries = access.read(journal, lambda tx: outline(journal._engine, tx, open_only=open_only))
    if as_json:
        say_json(entries)
        return
    for entry in entries:
        indent = "  " * min(entry.depth, _DEEPEST_INDENT)
        level = f"[{entry.depth}] " if entry.depth > _DEEPEST_INDENT else ""
        action = f" [pending action {entry.pending_action}]" if entry.pending_action else ""
        why = f": {entry.why}" if entry.why else ""
        say(f"{indent}{level}{entry.id}  {entry.status}{action}{why}")
    if not entries:
        say("no open tasks" if open_only else "no tasks")
