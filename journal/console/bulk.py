"""Actions on all that a filter matches. A GET previews one, and a POST does what was previewed."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response
from starlette.routing import Route

from journal import admin
from journal.admin.filters import parse_age
from journal.console import filters, progress
from journal.console.actions import resolution
from journal.console.visit import Visit, route
from journal.model.errors import JournalError


def _retry(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    spread = visit.form.get("spread", "").strip()
    return admin.retry_all(
        visit.journal, where, spread=parse_age(spread) if spread else 0, **options
    )


def _cancel(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    interrupt, undo = "interrupt" in visit.query, "no_undo" not in visit.form
    return admin.cancel_all(visit.journal, where, interrupt=interrupt, undo=undo, **options)


def _resolve(visit: Visit, where: admin.Filter, **options: Any) -> admin.Bulk:
    outcome, result = (None, None) if options.get("dry_run") else resolution(visit)
    return admin.resolve_all(visit.journal, where, outcome, result=result, **options)


def _chosen(visit: Visit) -> admin.Filter:
    """The address holds the filters, and the ids of any rows that were ticked."""
    where = filters.parse(filters.given(visit, "id", "interrupt"))
    ticked = [filters.as_number(each) for each in visit.query.getlist("id")]
    return replace(where, ids=ticked) if ticked else where


def _preview(action: str, act: Callable[..., admin.Bulk], visit: Visit) -> Response:
    try:
        found = act(visit, _chosen(visit), dry_run=True, progress=visit.scanning)
    except progress.Stopped:
        found = None  # The dialog asks again, and shows the progress.
    target = visit.url(f"/bulk/{action}", *visit.query.multi_items())
    return visit.render("bulk", action=action, bulk=found, target=target)


def _apply(action: str, act: Callable[..., admin.Bulk], visit: Visit) -> Response:
    try:
        done = act(visit, _chosen(visit), progress=visit.progress, **visit.confirmation)
    except JournalError as error:
        partial = admin.so_far(error)
        if partial is None or not (partial.total or isinstance(error, progress.Stopped)):
            raise  # Nothing has changed, so the form stays for another try.
        return visit.render("outcome", action=action, bulk=partial, why=str(error))
    return visit.render("outcome", action=action, bulk=done, why=None)


def _stop(visit: Visit) -> Response:
    return Response(status_code=204 if progress.stop(visit.request) else 404)


def _routes(action: str, act: Callable[..., admin.Bulk]) -> Iterator[Route]:
    yield route(f"/bulk/{action}", functools.partial(_preview, action, act), is_dialog=True)
    yield route(f"/bulk/{action}", functools.partial(_apply, action, act), "POST")


ROUTES = [
    *_routes("retry", _retry),
    *_routes("cancel", _cancel),
    *_routes("resolve", _resolve),
    route("/bulk/stop", _stop, "POST"),
]
