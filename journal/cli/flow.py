"""The commands for schedules, limits and pauses."""

from datetime import datetime
from typing import Annotated

import typer

from journal.admin import flow
from journal.cli.common import (
    App,
    Db,
    Domain,
    Json,
    find_journal,
    finish,
    open_journal,
    say,
    say_json,
    say_table,
)
from journal.cli.formatting import shortened
from journal.model.text import duration

Kind = Annotated[str, typer.Argument(metavar="KIND", help="The name of an operation.")]


def schedules(db: Db, domain: Domain = None, as_json: Json = False) -> None:
    """List schedules, with their next and last runs. Exits with 1 if one is held up."""
    found = flow.schedules(find_journal(db, domain))
    if as_json:
        say_json(found)
    elif not found:
        say("no schedules")
    else:
        headings = "NAME", "KIND", "RUNS", "NEXT (UTC)", "LAST (UTC)", "SKIPPED"
        say_table(headings, map(_schedule_row, found))
        say(*(f"{each.name}: {each.problem}" for each in found if each.problem))
    finish(not any(each.problem for each in found))


def _schedule_row(schedule: flow.Schedule) -> tuple[object, ...]:
    last = f"{_time(schedule.last_run_for)} {schedule.last_run_state}"
    return (
        *(schedule.name, schedule.kind, schedule.runs),
        "paused" if schedule.paused else _time(schedule.next_tick),
        f"{last} (intent {schedule.last_run_id})" if schedule.last_run_id else "-",
        f"{schedule.skipped:,}",
    )


def limits(db: Db, domain: Domain = None, app: App = None, as_json: Json = False) -> None:
    """List limits and pauses, and what waits. Exits with 1 if a limit is named but not defined."""
    journal = find_journal(db, domain, app)
    found, paused = flow.limits(journal), flow.pauses(journal)
    if as_json:
        say_json({"limits": found, "pauses": paused})
        return finish(all(each.defined for each in found))
    if found:
        headings = "LIMIT", "IN USE", "PER GROUP", "RATE", "WAITING", "NOTE"
        say_table(headings, map(_limit_row, found))
    else:
        say("no limits")
    if paused:
        say("")
        rows = (
            (each.kind, _time(each.since), f"{each.waiting:,}", each.running, shortened(each.why))
            for each in paused
        )
        say_table(("PAUSED KIND", "SINCE (UTC)", "WAITING", "RUNNING", "WHY"), rows)
        say(*(f"{each.kind}: {each.warning}" for each in paused if each.warning))
    finish(all(each.defined for each in found))


def _limit_row(limit: flow.Limit) -> tuple[object, ...]:
    note = "" if limit.defined else "not defined; define it with journal.limit(), or correct it"
    if limit.deferred_until is not None:
        why = f": {shortened(limit.deferred_why)}" if limit.deferred_why else ""
        note = f"deferred until {_time(limit.deferred_until)} UTC{why}"
    elif limit.reserved:
        note = f"{limit.reserved:,} reserved for intent {limit.reserved_for}"
    per = duration(limit.per or 0)
    shares = (
        f"{limit.per_group:,}" if limit.per_group else "",
        f"{limit.rate_per_group:,} in {per}" if limit.rate_per_group else "",
    )
    return (
        limit.name,
        f"{limit.in_use:,}" + (f" of {limit.concurrency:,}" if limit.concurrency else ""),
        " at once, ".join(filter(None, shares)) or "-",
        f"{limit.recent_starts:,} of {limit.rate:,} in {per}" if limit.rate else "-",
        f"{limit.waiting:,}",
        note,
    )


def pause(
    db: Db,
    kind: Kind,
    reason: Annotated[str, typer.Option(help="Why. It is shown with what waits.")] = "",
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Start nothing of a kind, in any process, until it is resumed. What is running ends."""
    with open_journal(db, domain) as journal:
        is_new = flow.pause(journal, kind, reason=reason)
        paused = {each.kind: each for each in flow.pauses(journal)}
    now = paused.get(kind := kind if kind in paused else kind.strip())
    waiting, running = (now.waiting, now.running) if now else (0, 0)
    if as_json:
        counts = {"kind": kind, "changed": is_new, "waiting": waiting, "running": running}
        return say_json(counts | {"warning": now.warning} if now and now.warning else counts)
    done = "is paused" if is_new else "was paused already"
    say(f"{kind} {done}: {waiting:,} waiting, {running:,} still running")
    if now and now.warning:
        say(now.warning)


def resume(db: Db, kind: Kind, domain: Domain = None, as_json: Json = False) -> None:
    """Let a paused kind start again."""
    with open_journal(db, domain) as journal:
        was_paused = flow.resume(journal, kind)
        others = [each.kind for each in flow.pauses(journal)]
    if as_json:
        return say_json({"kind": kind, "changed": was_paused, "still_paused": others})
    say(f"{kind} is resumed" if was_paused else f"{kind} was not paused")
    if others:
        say(f"still paused: {', '.join(others)}")


def _time(when: datetime | None) -> str:
    return "-" if when is None else f"{when:%Y-%m-%d %H:%M:%S}"
