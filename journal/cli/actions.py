"""The commands for recovery and for an operator's actions."""

import contextlib
import functools
import sys
from typing import Annotated, cast

import typer

from journal import admin
from journal.admin import Resolution
from journal.admin.actions import act_with_relatives, open_below, resolution
from journal.admin.explanations import Explanation
from journal.admin.filters import Filter, parse_age
from journal.app import Journal
from journal.cli import bulk, common
from journal.cli.arguments import OptionalId, Reason, filtered, parse_json
from journal.cli.bulk import DryRun, Preview, Yes
from journal.cli.common import App, Db, Domain, Json, finish, open_journal, say, say_json
from journal.cli.formatting import counted
from journal.engine.actions import Action, Cancel, Retry
from journal.model.errors import InvalidInput
from journal.model.records import Record

_MOST_IDS = 20
_NOT_YET_CANCELLED = {
    "running": "it was asked to stop, and starts no new step",
    "pending": "it may have happened; a worker or `journal recover --app` asks its probe",
}


def recover(
    db: Db,
    app: App = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the decisions.")] = False,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Replay or settle what a crash left open. Exits with 1 if anything is left stuck."""
    if dry_run:
        return _preview(admin.dry_run(common.find_journal(db, domain, app)), as_json)
    # What handlers print must not end up inside the JSON.
    with (
        contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout),
        open_journal(db, domain, app) as journal,
        common.progress("recovering"),
    ):
        report = journal.recover()
    if as_json:
        say_json({"ok": report.ok, **vars(report)})
    else:
        say(*str(report).splitlines())
    finish(report.ok)


def _preview(plan: list[Explanation], as_json: bool) -> None:
    if as_json:
        say_json(plan)
    elif plan:
        common.say_table(
            ("ID", "STATE", "KIND", "KEY", "DECISION"),
            (
                (
                    e.id,
                    e.state,
                    e.kind,
                    e.key,
                    f"{e.decision}; then {e.then}" if e.then else e.decision,
                )
                for e in plan
            ),
        )
    else:
        say("no open intents")
    finish(not any(entry.needs_attention for entry in plan))


@filtered
def retry(
    db: Db,
    where: Filter,
    id: OptionalId = None,
    reason: Reason = "",
    spread: Annotated[
        str, typer.Option(metavar="AGE", help="Make them due evenly over this long.")
    ] = "0s",
    no_children: Annotated[
        bool, typer.Option("--no-children", help="Leave its children as they are.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    preview: Preview = None,
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Make one intent, or all that match, due now with all its attempts again."""
    seconds, where = parse_age(spread), _one_or_many(id, where)
    if id is not None and seconds:
        raise InvalidInput("--spread paces many intents; give filters in place of an ID")
    if id is None or dry_run or preview is not None:
        act = functools.partial(admin.retry_all, spread=seconds, children=not no_children)
        return bulk.run(act, (db, domain, app), where, reason, dry_run, yes, as_json, preview)
    with open_journal(db, domain, app) as journal:
        record, _ = _act_on_one(journal, Retry(not no_children), id, reason)
    _say_state(record, as_json)


@filtered
def cancel(
    db: Db,
    where: Filter,
    id: OptionalId = None,
    reason: Reason = "",
    children: Annotated[
        bool, typer.Option("--children", help="Also all that it submitted, at any depth.")
    ] = False,
    interrupt: Annotated[
        bool, typer.Option("--interrupt", help="Ask it to stop if it is running.")
    ] = False,
    no_undo: Annotated[
        bool, typer.Option("--no-undo", help="Do not run its undo, so that it can be retried.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    preview: Preview = None,
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Cancel one intent, or all that match. Exits with 1 if any stays open."""
    where = _one_or_many(id, where)
    if id is None or dry_run or preview is not None:
        act = functools.partial(
            admin.cancel_all, children=children, interrupt=interrupt, undo=not no_undo
        )
        return bulk.run(act, (db, domain, app), where, reason, dry_run, yes, as_json, preview)
    with open_journal(db, domain, app) as journal:
        record, along = _act_on_one(journal, Cancel(children, interrupt, not no_undo), id, reason)
        below = [each for each in open_below(journal, id) if children or each in along]
        is_undoing = record.state == "pending" and admin.explain(journal, id).evidence.get(
            "undoing"
        )
    if as_json or record.state not in _NOT_YET_CANCELLED:
        _say_state(record, as_json)
    elif is_undoing:
        say(f"intent {id} is not cancelled yet: a worker or `journal recover --app` runs its undo")
    else:
        say(f"intent {id} is not cancelled yet: {_NOT_YET_CANCELLED[record.state]}")
    if below:
        typer.echo(f"{counted(len(below))} below it still open, such as {below[0]}", err=True)
    finish(record.settled_at is not None and not below)


@filtered
def resolve(
    db: Db,
    where: Filter,
    outcome: Annotated[
        str,
        typer.Option(
            "--as",
            metavar="done|retry|failed",
            help="It happened; it did not, so run it; or give it up.",
        ),
    ],
    id: OptionalId = None,
    reason: Reason = "",
    result: Annotated[str, typer.Option(metavar="JSON", help="The result, if done.")] = "null",
    step: Annotated[
        str | None, typer.Option(metavar="PATH", help="Only this step is done; the rest runs.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    preview: Preview = None,
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Say what became of one uncertain intent, or of all that match."""
    value, where = parse_json(result, "--result"), _one_or_many(id, where)
    verdict = cast(Resolution, outcome)
    if id is None or dry_run or preview is not None:
        if step is not None:
            raise InvalidInput("--step takes one id, with no filter, --dry-run or --preview")
        act = functools.partial(admin.resolve_all, outcome=verdict, result=value)
        return bulk.run(act, (db, domain, app), where, reason, dry_run, yes, as_json, preview)
    with open_journal(db, domain, app) as journal:
        action = resolution(verdict, value, step, may_skip_steps=yes)
        record, _ = _act_on_one(journal, action, id, reason)
    _say_state(record, as_json)


@filtered
def erase(
    db: Db,
    where: Filter,
    id: OptionalId = None,
    reason: Reason = "",
    no_vacuum: Annotated[
        bool, typer.Option("--no-vacuum", help="Do not rewrite a SQLite file to remove the bytes.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    preview: Preview = None,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Erase settled intents, with their descendants and messages. Keys stay."""
    act = functools.partial(admin.erase, vacuum=not no_vacuum)
    bulk.run(
        act, (db, domain, None), _one_or_many(id, where), reason, dry_run, yes, as_json, preview
    )


def _act_on_one(
    journal: Journal, action: Action, intent_id: int, reason: str
) -> tuple[Record, set[int]]:
    """Returns the intent and the others that changed with it, which are also reported."""
    record, along = act_with_relatives(journal, intent_id, action, reason, None)
    if along:
        some = ", ".join(map(str, along[:_MOST_IDS])) + ", ..." * (len(along) > _MOST_IDS)
        typer.echo(f"{counted(len(along))} changed with it: {some}", err=True)
    return record, set(along)


def _one_or_many(intent_id: int | None, where: Filter) -> Filter:
    if intent_id is None:
        return where
    if not where.is_empty:
        raise InvalidInput("give an ID or filters, not both")
    return Filter(ids=[intent_id])


def _say_state(record: Record, as_json: bool) -> None:
    if as_json:
        return say_json(record)
    hints = {
        "pending": "; a worker or `journal recover` takes it from here",
        "uncertain": f": {record.error}",
    }
    say(f"intent {record.id} is now {record.state}{hints.get(record.state, '')}")
