"""The commands that inspect a whole journal."""

import shlex
from typing import Annotated

import msgspec
import typer

from journal import admin
from journal.admin.costs import in_words
from journal.admin.filters import Filter, parse_age
from journal.admin.monitoring import ErrorGroup
from journal.admin.overview import Entry
from journal.cli.arguments import filtered, spell_age
from journal.cli.common import (
    Db,
    Domain,
    Json,
    find_journal,
    finish,
    progress,
    say,
    say_json,
    say_table,
)
from journal.cli.formatting import as_text, counted, next_step, plain, say_columns, shortened
from journal.model.text import quoted


def status(db: Db, domain: Domain = None, as_json: Json = False) -> None:
    """Show what is open, what is stuck and why. Exits with 1 if anything is stuck."""
    found = admin.status(find_journal(db, domain))
    if as_json:
        say_json(found)
        return finish(found.ok)
    if found.takes_no_work:
        say(f"this journal takes no work: {found.takes_no_work}", "")
    if found.failed_last_hour:
        say(f"{counted(found.failed_last_hour)} failed in the last hour; see `journal errors`", "")
    counts = [
        f"{count:,}{'+' if state == 'done' and not found.done_is_exact else ''} {state}"
        for state, count in found.counts.items()
        if count
    ]
    say(f"{found.database} (domain {found.domain}): {', '.join(counts) or 'no intents'}")
    say(*found.owners)
    for other, count in found.open_in_other_domains.items():
        say(f"domain {other} has {count:,} open; see them with --domain")
    if found.open:
        say("")
        groups = ((g.kind, g.state, g.count, spell_age(g.oldest_age_s)) for g in found.open)
        say_table(("OPEN KIND", "STATE", "COUNT", "OLDEST"), groups)
    if found.held:
        say("")
        say_table(("HELD KIND", "DUE", "WHY"), ((h.kind, h.count, h.reason) for h in found.held))
    if any(each.is_budget for each in found.held):
        say("to raise a budget: journal budget DB ID --set UNIT=AMOUNT")
    say("", f"{found.stuck_count:,} stuck:" if found.stuck_count else "nothing is stuck")
    for entry in found.stuck:
        keyed = "" if entry.key is None else f" {quoted(entry.key)}"
        say(f"  intent {entry.id} ({entry.kind}{keyed}) {entry.state}: {entry.reason}")
        say(f"    next: {next_step(entry.remedy, entry.kind)}")
    if more := found.stuck_count - len(found.stuck):
        say(f"  and {more:,} more; see `journal list --state open`")
    finish(found.ok)


@filtered
def list_intents(
    db: Db,
    where: Filter,
    limit: Annotated[int, typer.Option(help="The most intents to list.")] = 50,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """List intents, newest first; with --older-than, oldest first."""
    with progress("searching", after=0.2) as move:
        entries = admin.list_intents(find_journal(db, domain), where, limit=limit, progress=move)
    if as_json:
        return say_json(entries)
    say_entries(entries)
    if len(entries) == limit:
        typer.echo(f"stopped at {limit}; --limit shows more", err=True)


def say_entries(entries: list[Entry]) -> None:
    """A column that few journals use is left out where it would be empty."""
    rows = [_cells(entry) for entry in entries]
    headings = (
        "ID",
        "STATE",
        "KIND",
        "KEY",
        "GROUP",
        "ATTEMPT",
        "AGE",
        "USAGE",
        "PROGRESS",
        "REASON",
    )
    say_columns(headings, rows, optional=("GROUP", "USAGE", "PROGRESS"))


def _doing(entry: Entry) -> str:
    """Its status, and the latest of its steps in flight."""
    status = [] if entry.status is None else [shortened(as_text(entry.status), 40)]
    return "; ".join([*status, *(shortened(str(step), 60) for step in entry.in_flight[-1:])])


def _cells(entry: Entry) -> tuple[object, ...]:
    attempts = f"{entry.attempt}/{entry.max_attempts or '-'}"
    return (
        entry.id,
        entry.state,
        entry.kind,
        entry.key,
        entry.group,
        attempts,
        spell_age(entry.age_s),
        in_words(entry.usage, is_brief=True),
        _doing(entry),
        entry.reason,
    )


def errors(
    db: Db,
    since: Annotated[str, typer.Option(metavar="AGE", help="How far back to look.")] = "24h",
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most groups to show.")] = 20,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Group failures by kind, error type and raise site."""
    groups = admin.errors(find_journal(db, domain), since=parse_age(since), kind=kind)
    if groups[limit:]:
        typer.echo(f"showing {limit} of {len(groups):,} groups; --limit shows more", err=True)
    if as_json:
        return say_json(groups[:limit])
    if not groups:
        return say(f"nothing has failed in the last {since}")
    for group in groups[:limit]:
        _say_group(group)
    if largest := next((group for group in groups if group.failed), None):
        words = ["--error", largest.id, "--since", since, *(["--domain", domain] if domain else [])]
        say(f"once the cause is fixed: journal retry DB {shlex.join(words)} --reason WHY")


def _say_group(group: ErrorGroup) -> None:
    states = {"failed": group.failed, "uncertain": group.uncertain, "retrying": group.retrying}
    tally = ", ".join(f"{count:,} {state}" for state, count in states.items() if count)
    cause = group.error_type or "no traceback was kept"
    say(
        f"{group.id}  {group.kind}: {tally}",
        f"  {cause}{f' at {group.site}' if group.site else ''}",
        f"  from {plain(group.first_at)} to {plain(group.last_at)} UTC",
        f"  such as intent {group.example_id}: {shortened(group.message)}",
        "",
    )


def health(
    db: Db,
    max_failed: Annotated[
        int | None, typer.Option(metavar="N", help="The most that may have failed lately.")
    ] = None,
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="The longest that one may have been due.")
    ] = None,
    max_stuck: Annotated[int, typer.Option(metavar="N", help="The most that may be stuck.")] = 0,
    since: Annotated[str, typer.Option(metavar="AGE", help="What 'lately' means.")] = "1h",
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """One line and an exit code for a monitor: 1 if a limit is passed."""
    found = admin.health(
        find_journal(db, domain),
        max_failed=max_failed,
        max_age=None if max_age is None else parse_age(max_age),
        max_stuck=max_stuck,
        since=parse_age(since),
    )
    if as_json:
        say_json({"ok": found.ok, **msgspec.structs.asdict(found)})
    elif found.ok:
        wait = f"the longest wait is {spell_age(found.longest_wait_s)}"
        say(f"ok: {found.failed:,} failed in the last {since}, {found.stuck:,} stuck, {wait}")
    else:
        say(f"not ok: {'; '.join(found.problems)}")
    finish(found.ok)
