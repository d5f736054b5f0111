"""The pages. Each asks `journal.admin`, and hands the answer to its template."""

import itertools
from typing import Any

from msgspec.structs import replace
from starlette.responses import RedirectResponse, Response

from journal import admin
from journal.admin.filters import parse_age
from journal.admin.reporting import views
from journal.console import filters
from journal.console.progress import Stopped
from journal.console.visit import Visit, route
from journal.model.errors import InvalidInput

_PAGE_SIZE = 50
_MOST_EMITTED = 500


def _overview(visit: Visit) -> Response:
    journal, span = visit.journal, visit.query.get("span", "5m")
    seconds, status = parse_age(span), admin.status(journal)
    recent = admin.errors(journal, since=3600) if status.failed_last_hour else []
    return visit.render(
        "overview",
        status=status,
        failures=[group for group in recent if group.failed],
        tasks=[node for node in views.tasks(journal, limit=10).nodes if node.remedy],
        schedules=[each for each in admin.schedules(journal) if each.problem],
        pauses=admin.pauses(journal),
        activity=admin.activity(journal, span=seconds),
        workers=admin.workers(journal),
        span=span,
        seconds=seconds,
    )


def _failures(visit: Visit) -> Response:
    since = visit.query.get("since", "24h")
    groups = admin.errors(visit.journal, since=parse_age(since))
    return visit.render("failures", groups=groups, since=since)


def _intents(visit: Visit) -> Response:
    chosen, entries, problem = [], None, None
    try:
        chosen = filters.given(visit.query, "before")
        where = filters.parse(chosen)
        if before := visit.query.get("before"):
            where = replace(where, before_id=filters.as_id(before))
        entries = admin.list_intents(
            visit.journal, where, limit=_PAGE_SIZE + 1, progress=visit.scanning
        )
    except Stopped:
        pass  # The page asks again, and shows the progress.
    except InvalidInput as error:
        problem = str(error)  # Shown under the form, which keeps what was typed.
    return visit.render(
        "intents",
        400 if problem else 200,
        chosen=chosen,
        entries=entries and entries[:_PAGE_SIZE],
        has_more=len(entries or ()) > _PAGE_SIZE,
        problem=problem,
    )


def _find(visit: Visit) -> Response:
    """A pattern, an id that exists, or else a key."""
    text, found = visit.query.get("q", "").strip(), []
    if "*" in text or not text:
        return RedirectResponse(visit.url("/intents", key_like=text or None), 303)
    number = text.removeprefix("#")
    if number.isascii() and number.isdigit() and 0 < len(number.lstrip("0")) < 19:
        found = admin.list_intents(visit.journal, admin.Filter(ids=[filters.as_id(number)]))
    path = f"/intents/{found[0].id}" if found else None
    return RedirectResponse(visit.url(path) if path else visit.url("/intents", key=text), 303)


def _intent(visit: Visit) -> Response:
    journal, intent_id = visit.journal, visit.intent_id
    details = admin.show(journal, intent_id)
    family = views.family(journal, intent_id)
    skipped = max(family.last_cursor - _MOST_EMITTED, 0)
    emitted = admin.stream(journal, intent_id, after=skipped) if family.last_cursor else []
    return visit.render(
        "intent",
        details=details,
        family=family,
        passages=_passages(emitted),
        skipped=skipped,
    )


def _passages(emitted: list[admin.Emitted]) -> list[tuple[str | None, list[Any]]]:
    """The values that still stand, by step. Strings in a row are tokens, and are joined."""
    standing: list[admin.Emitted] = []
    for event in emitted:
        if event.reset:
            standing = [each for each in standing if each.step != event.step]
        else:
            standing.append(event)
    passages: list[tuple[str | None, list[Any]]] = []
    for step, events in itertools.groupby(standing, lambda each: each.step):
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
