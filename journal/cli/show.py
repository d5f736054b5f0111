"""The commands that inspect one intent."""

import json
from typing import Annotated, Any

import msgspec
import typer

from journal import admin
from journal.admin.costs import in_words
from journal.admin.details import Details, Failure, StepEntry
from journal.admin.large_values import FOR_A_GLANCE
from journal.admin.progress import LogLine
from journal.cli.arguments import Id
from journal.cli.common import App, Db, Domain, Json, find_journal, say, say_json, say_table
from journal.cli.formatting import next_step, plain, say_columns, shortened
from journal.cli.status import say_entries
from journal.model.records import as_datetime
from journal.model.text import duration, quoted
from journal.model.usage import BUDGET_TOPIC

_LAST_LINES = 20


def show(
    db: Db,
    id: Id,
    full: Annotated[
        bool, typer.Option("--full", help="Whole values, the whole log, and earlier tracebacks.")
    ] = False,
    steps_before: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The steps up to the Nth, not the latest."),
    ] = None,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Show one intent, with its timeline, steps, log, children and latest traceback."""
    journal, most_bytes = find_journal(db, domain), None if full or as_json else FOR_A_GLANCE
    details = admin.show(journal, id, steps_before=steps_before, most_bytes=most_bytes)
    if as_json:
        return say_json(details)
    _say_intent(details)
    say("")
    events = ((plain(e.at), e.event, e.attempt, e.owner_id, e.detail) for e in details.timeline)
    say_table(("TIME (UTC)", "EVENT", "ATTEMPT", "OWNER", "DETAIL"), events)
    if earlier := details.event_count - len(details.timeline):
        say(f"and {earlier:,} earlier events, in the view journal_timeline")
    if details.steps or details.in_flight:
        say("")
        running = {step.name for step in details.in_flight}
        rows = [
            (*cells, in_words(step.usage, is_brief=not full), outcome)
            for step in details.steps
            if step.name not in running
            for *cells, outcome in [_step_cells(step, full)]
        ]
        rows += [
            (step.name, "step", "running", duration(round(step.running_s, 1)), None, None)
            for step in details.in_flight
        ]
        say_columns(("STEP", "TYPE", "STATE", "TOOK", "USAGE", "RESULT OR ERROR"), rows, ["USAGE"])
        if earlier := details.steps_skipped:
            say(f"and {earlier:,} earlier steps; see them with --steps-before {earlier}")
    _say_questions(details, full)
    _say_state(details, full)
    _say_log(details.log if full else details.log[-_LAST_LINES:], full)
    if details.log[_LAST_LINES:] and not full:
        say(f"and {len(details.log) - _LAST_LINES:,} earlier lines; --full shows them")
    elif details.log_is_cut:
        say(f"only the latest {len(details.log):,} lines are kept")
    if details.children:
        tally = ", ".join(f"{count:,} {state}" for state, count in details.child_counts.items())
        say("", f"children: {tally}")
        say_entries(details.children)
        if more := sum(details.child_counts.values()) - len(details.children):
            say(f"and {more:,} more; see `journal list --parent {id}`")
    traced = [failure for failure in details.failures if failure.traceback]
    for failure in traced if full else traced[-1:]:
        _say_failure(failure)
    if traced[1:] and not full:
        say("", "--full shows the earlier tracebacks")


def _say_intent(details: Details) -> None:
    fields = msgspec.structs.asdict(details.intent)
    for name in "payload", "result", "status":
        fields[name] = None if fields[name] is None else _as_json(fields[name])
    fields["subjects"] = _as_json(details.subjects) if details.subjects else None
    fields["status_at"], fields["group"] = details.status_at, details.group
    fields["forked_from"] = details.forked_from
    fields["forks"] = ", ".join(map(str, details.forks)) or None
    fields["waiting_on"] = details.waiting_on
    fields["wakes_on"] = ", ".join(details.waits) if details.waits[1:] else None
    fields["reason"] = None if details.intent.settled_at else details.reason
    fields["usage"] = in_words(details.usage) or None
    if details.own_usage != details.usage:
        fields["without children"] = in_words(details.own_usage) or "nothing"
    _say_fields(fields)
    for each in details.budgets:
        whose = "" if each.intent_id == details.intent.id else f", with intent {each.intent_id}"
        is_held = f"{BUDGET_TOPIC}{each.intent_id}" in details.waits and each.is_spent
        remedy = f"; raise it with `journal budget DB {each.intent_id} --set UNIT=AMOUNT`"
        _say_fields({"budget": f"{each}{whose}{remedy * is_held}"})
    _say_fields({"stuck": details.trouble, "next": next_step(details.remedy, details.intent.kind)})


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _step_cells(step: StepEntry, full: bool) -> tuple[object, ...]:
    took = None
    if step.started_at and step.finished_at:
        took = duration((step.finished_at - step.started_at).total_seconds())
    if step.timed_out:
        return step.name, step.sort, "timed out", took, "no message came"
    outcome = _as_json(step.result) if step.state == "done" else step.error or ""
    if step.sort in ("sleep", "alarm") and isinstance(step.result, float):
        outcome, took = f"until {plain(as_datetime(step.result))} UTC", None
    match step.sort, step.result:
        case "map", [_, [first, *_, last] as ids, *_]:
            return step.name, "map", "started", None, f"{len(ids):,} children, {first} to {last}"
    return step.name, step.sort, step.state, took, outcome if full else shortened(outcome)


def _say_questions(details: Details, full: bool) -> None:
    if details.questions:
        say("")
        rows = (
            (each.name, plain(each.asked_at), plain(each.expires_at), _value(each.prompt, full))
            for each in details.questions
        )
        say_table(("OPEN QUESTION", "ASKED (UTC)", "EXPIRES", "PROMPT"), rows)


def _say_state(details: Details, full: bool) -> None:
    if state := details.subject_state:
        say("")
        rows = ((name, _value(value, full)) for name, value in state.items())
        say_table(("SUBJECT'S STATE", "VALUE NOW"), rows)
        if more := details.subject_state_count - len(state):
            say(f"and {more:,} more values")


def _value(value: Any, full: bool) -> str:
    return _as_json(value) if full else shortened(_as_json(value))


def _say_log(lines: list[LogLine], full: bool) -> None:
    """A message's further lines go under it in its column, so none can pass for another entry."""
    rows: list[tuple[object, ...]] = []
    for line in lines:
        first, *rest = line.message.split("\n")
        if not full:  # The last line of a traceback names the error.
            first, rest = shortened(first), [f"... {shortened(each)}" for each in rest[-1:]]
        rows.append((plain(line.at), line.attempt, line.level, line.step, first))
        rows += [(None, None, None, None, each) for each in rest]
    if rows:
        say("")
        say_columns(("LOGGED (UTC)", "ATTEMPT", "LEVEL", "IN STEP", "MESSAGE"), rows, ["IN STEP"])


def _say_failure(failure: Failure) -> None:
    when = f"{plain(failure.at)} UTC"
    say("", f"attempt {failure.attempt} failed at {when} (group {failure.error_group}):")
    say(*(f"  {line}" for line in failure.traceback.split("\n")))


def explain(db: Db, id: Id, domain: Domain = None, app: App = None, as_json: Json = False) -> None:
    """Show what recovery would do with an intent, and on what evidence."""
    found = admin.explain(find_journal(db, domain, app), id)
    if as_json:
        return say_json(found)
    keyed = "" if found.key is None else f" {quoted(found.key)}"
    say(f"intent {found.id} ({found.kind}{keyed}) is {found.state}", "")
    _say_fields(
        {"decision": found.decision, "then": found.then, "with its handler": found.with_handler}
    )
    status = None if found.status is None else _as_json(found.status)
    _say_fields({"stuck": found.stuck, "status": status})
    for step in found.in_flight:
        _say_fields({"in flight": step})
    say("")
    _say_fields(found.evidence)
    _say_log(found.log, full=False)


def _say_fields(fields: dict[str, object]) -> None:
    say(*(f"{name:<18}{plain(value)}" for name, value in fields.items() if value is not None))
