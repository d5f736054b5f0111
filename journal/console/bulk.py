"""Actions on all that a filter matches. A GET previews one, and a POST does what was previewed."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response
from starlette.routing import Route

from journal import admin
from journal.admin.filters import parse_age
from journal.console import filters
from journal.console.actions import resolution
from journal.console.progress import Stopped
from journal.console.visit import Visit, route
from journal.model.errors import InvalidInput


def _retry(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    spread = visit.form.get("spread", "").strip()
    return admin.retry_all(
        visit.journal, where, spread=parse_age(spread) if spread else 0, **options
    )


def _cancel(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    interrupt, undo = visit.query.get("running") == "too", "no_undo" not in visit.form
    return admin.cancel_all(visit.journal, where, interrupt=interrupt, undo=undo, **options)


def _resolve(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    outcome, result = ("retry", None) if options.get("dry_run") else resolution(visit)
    return admin.resolve_all(visit.journal, where, outcome, result=result, **options)


def _chosen(visit: Visit) -> admin.Filter:
    """The address holds the filters, and the ids of any rows that were ticked."""
    where = filters.parse(filters.given(visit.query, "id", "running"))
    ticked = [filters.as_id(each) for each in visit.query.getlist("id")]
    return replace(where, ids=ticked) if ticked else where


def _preview(name: str, act: Callable[..., admin.Bulk], visit: Visit) -> Response:
    try:
        found = act(visit, _chosen(visit), dry_run=True, progress=visit.scanning)
    except Stopped:
        found = None  # The dialog asks again, and shows the progress.
    target = visit.url(f"/bulk/{name}", *visit.query.multi_items())
    return visit.render("bulk", action=name, bulk=found, target=target)


def _apply(name: str, act: Callable[..., admin.Bulk], visit: Visit) -> Response:
    where = _chosen(visit)
    if where.is_empty:
        raise InvalidInput("choose a filter, or tick some intents; nothing was changed")
    where = replace(where, before_id=filters.as_id(visit.form.get("last_id", "")) + 1)
    done = act(visit, where, reason=visit.reason, progress=visit.progress)
    return visit.render("bulk", action=name, bulk=done)


def _routes(name: str, act: Callable[..., admin.Bulk]) -> Iterator[Route]:
    yield route(f"/bulk/{name}", functools.partial(_preview, name, act))
    yield route(f"/bulk/{name}", functools.partial(_apply, name, act), "POST")


ROUTES = [*_routes("retry", _retry), *_routes("cancel", _cancel), *_routes("resolve", _resolve)]
