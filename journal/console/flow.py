"""Schedules, limits and pauses: their pages, and pausing or resuming a kind."""

from starlette.responses import Response

from journal import admin
from journal.admin.flow import Pause
from journal.console.visit import Visit, route


def _schedules(visit: Visit) -> Response:
    return visit.render("schedules", schedules=admin.schedules(visit.journal))


def _limits(visit: Visit) -> Response:
    journal = visit.journal
    return visit.render("limits", limits=admin.limits(journal), pauses=admin.pauses(journal))


def _pause_form(visit: Visit) -> Response:
    kinds = {kind for worker in admin.workers(visit.journal) for kind in worker.kinds}
    return visit.render("pausing", action="pause", kinds=sorted(kinds))


def _pause(visit: Visit) -> Response:
    kind = visit.form.get("kind", "").strip()
    if not admin.pause(visit.journal, kind, reason=visit.reason):
        raise admin.Refused("that kind is paused already, and keeps its earlier reason")
    return visit.go_to("/limits")


def _shown_pause(visit: Visit) -> Pause:
    """Someone else may have resumed the kind meanwhile, and paused it again for a new reason."""
    kind, since = visit.query.get("kind", ""), visit.query.get("since")
    pause = next((each for each in admin.pauses(visit.journal) if each.kind == kind), None)
    if pause is None:
        raise admin.Refused("that kind is no longer paused")
    if since != pause.since.isoformat():
        raise admin.Refused("that kind has been paused again since; read the new reason first")
    return pause


def _resume_form(visit: Visit) -> Response:
    return visit.render("pausing", action="resume", pause=_shown_pause(visit))


def _resume(visit: Visit) -> Response:
    admin.resume(visit.journal, _shown_pause(visit).kind)
    return visit.go_to("/limits")


ROUTES = [
    route("/schedules", _schedules),
    route("/limits", _limits),
    route("/pause", _pause_form, is_dialog=True),
    route("/pause", _pause, "POST"),
    route("/resume", _resume_form, is_dialog=True),
    route("/resume", _resume, "POST"),
]
