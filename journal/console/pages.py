"""The pages. Each asks `journal.admin`, and hands the answer to its template."""

import itertools
import re
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace
from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from journal import admin
from journal.admin.costs import in_words
from journal.admin.filters import parse_age
from journal.admin.large_values import FOR_A_GLANCE
from journal.admin.reporting import views
from journal.console import filters
from journal.console.progress import Stopped
from journal.console.visit import Visit, route
from journal.model.errors import InvalidInput
from journal.model.usage import spelled
from journal.schedules import timer

_PAGE_SIZE = 50
_MOST_EMITTED = 500


def _overview(visit: Visit) -> Response:
    journal, span = visit.journal, visit.query.get("span", "5m")
    seconds, status = parse_age(span), admin.status(journal)
    recent = admin.errors(journal, since=3600) if status.failed_last_hour else []
    activity = admin.activity(journal, span=seconds)
    return visit.render(
        "overview",
        status=status,
        failures=[group for group in recent if group.failed],
        tasks=[node for node in views.tasks(journal, limit=10).nodes if node.remedy],
        schedules=[each for each in admin.schedules(journal) if each.problem],
        pauses=admin.pauses(journal),
        activity=activity,
        waiting=sum(each.waiting for each in activity.backlog if each.kind != timer.KIND),
        # The first bucket begins a little less than `span` ago, and so must the tiles' lists.
        counted=f"{(datetime.now(UTC) - activity.buckets[0].at).total_seconds():.0f}s",
        workers=admin.workers(journal),
        span=span,
        seconds=seconds,
    )


def _failures(visit: Visit) -> Response:
    since = visit.query.get("since", "24h")
    groups = admin.errors(visit.journal, since=parse_age(since))
    return visit.render("failures", groups=groups, since=since)


def _intents(visit: Visit) -> Response:
    chosen, entries, problem = None, None, None
    try:
        chosen = filters.given(visit, "before", "after", "or_id")
        edges: dict[str, Any] = {
            f"{name}_id": filters.as_number(text)
            for name in ("before", "after")
            if (text := visit.query.get(name))
        }
        where = replace(filters.parse(chosen), **edges)
        entries = admin.list_intents(
            visit.journal, where, limit=_PAGE_SIZE + 1, progress=visit.scanning
        )
    except Stopped:
        if visit.is_partial:
            raise  # A refresh. The rows stay, and the page says that they are not live.
    except InvalidInput as error:
        problem = str(error)  # Shown under the form, which keeps what was typed.
    return visit.render(
        "intents",
        400 if problem else 200,
        chosen=chosen,
        typed=visit.query if chosen is None else QueryParams(chosen),
        entries=entries and entries[:_PAGE_SIZE],
        has_more=len(entries or ()) > _PAGE_SIZE,
        problem=problem,
        in_words=in_words,
    )


def _find(visit: Visit) -> Response:
    """A pattern, a key, or an id. A number that is a key lists that key, and offers the id."""
    journal, text = visit.journal, filters.trimmed(visit, "key", visit.query.get("q", ""))
    if "*" in text or not text:
        return RedirectResponse(visit.url("/intents", key_like=text or None), 303)
    number = re.fullmatch(r"#?([1-9][0-9]{0,17})", text)
    with_id = number and admin.list_intents(journal, ids=[int(number[1])])
    if not with_id:
        return RedirectResponse(visit.url("/intents", key=text), 303)
    if admin.list_intents(journal, key=text, limit=1):
        return RedirectResponse(visit.url("/intents", key=text, or_id=with_id[0].id), 303)
    return RedirectResponse(visit.url(f"/intents/{with_id[0].id}"), 303)


def _intent(visit: Visit) -> Response:
    journal, intent_id = visit.journal, visit.intent_id
    before = visit.query.get("steps_before")
    steps_before = filters.as_number(before, "a number of steps") if before else None
    details = admin.show(journal, intent_id, steps_before=steps_before, most_bytes=FOR_A_GLANCE)
    family = views.family(journal, intent_id)
    emitted = admin.stream(journal, intent_id, last=_MOST_EMITTED) if family.last_cursor else []
    try:
        refusals = admin.possible(journal, intent_id) if visit.may_act else {}
    except (TypeError, ValueError):  # A damaged row is still worth showing.
        refusals = {}
    return visit.render(
        "intent",
        details=details,
        family=family,
        passages=_passages(emitted),
        is_stream_cut=family.last_cursor > _MOST_EMITTED,
        possible={action for action, refusal in refusals.items() if refusal is None},
        refusals=refusals,
        in_words=in_words,
        spelled=spelled,
    )


def _passages(emitted: list[admin.Emitted]) -> list[tuple[str | None, list[Any]]]:
    """The values that no retry took back, by step. Strings in a row are tokens, and are joined."""
    kept: list[admin.Emitted] = []
    for event in emitted:
        if event.reset:
            kept = [each for each in kept if each.step != event.step]
        else:
            kept.append(event)
    passages: list[tuple[str | None, list[Any]]] = []
    for step, events in itertools.groupby(kept, lambda each: each.step):
        values: list[Any] = []
        passages.append((step, values))
        for is_text, run in itertools.groupby((e.value for e in events), lambda v: type(v) is str):
            pieces = list(run)
            values += ["".join(pieces)] if is_text else pieces
    return passages


def _workers(visit: Visit) -> Response:
    workers = admin.workers(visit.journal)
    working = {worker.owner.id for worker in workers}
    others = [each for each in admin.status(visit.journal).owners if each.id not in working]
    return visit.render("workers", workers=workers, others=others)


def _tasks(visit: Visit) -> Response:
    return visit.render("tasks", tree=views.tasks(visit.journal, limit=200))


ROUTES = [
    route("/", _overview),
    route("/failures", _failures),
    route("/intents", _intents),
    route("/intents/{id:int}", _intent),
    route("/find", _find),
    route("/workers", _workers),
    route("/tasks", _tasks),
]
