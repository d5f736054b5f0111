"""Actions on one intent. A GET shows its preview in a form, and a POST to the same address does it.

The form carries the preview's token, so `journal.admin` refuses it if the intent has changed since.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

from starlette.responses import Response
from starlette.routing import Route

from journal import admin
from journal.admin.large_values import FOR_A_GLANCE
from journal.admin.reporting import views
from journal.console.visit import Visit, route


def resolution(visit: Visit) -> tuple[admin.Resolution, object]:
    outcome = cast(admin.Resolution, visit.form.get("outcome"))
    return outcome, visit.json("result") if outcome == "done" else None


def _form(action: str, visit: Visit) -> Response:
    journal, intent_id = visit.journal, visit.intent_id
    scope = {name: name in visit.query for name in ("children", "interrupt")}
    # The preview comes first. If the intent changes between the two, the older token is refused.
    preview = admin.preview(journal, intent_id, action, **scope)
    details = admin.show(journal, intent_id, most_bytes=FOR_A_GLANCE)
    if visit.query.get("steps", str(details.step_count)) != str(details.step_count):
        raise admin.Refused(
            "it has moved on since this page was drawn; read its new question first"
        )
    list_steps = {"fork": views.step_names, "resolve": views.steps_in_doubt}.get(action)
    steps = list_steps(journal, intent_id) if list_steps else []
    return visit.render(
        "action", action=action, preview=preview, details=details, steps=steps, **scope
    )


def _retry(visit: Visit) -> Response:
    admin.retry(visit.journal, visit.intent_id, **visit.confirmation)
    return visit.go_to(f"/intents/{visit.intent_id}")


def _cancel(visit: Visit) -> Response:
    """Cancel through the bulk call, whose result names the rows that have not stopped yet."""
    options: dict[str, Any] = {name: name in visit.form for name in ("children", "interrupt")}
    options |= {"undo": "no_undo" not in visit.form, **visit.confirmation}
    done = admin.cancel_all(visit.journal, admin.Filter(ids=[visit.intent_id]), **options)
    if not done.total and (refusals := done.skipped + done.refused):
        raise admin.Refused(refusals[0].why)
    if done.left_open:
        return visit.render("outcome", action="cancel", bulk=done, why=None)
    return visit.go_to(f"/intents/{visit.intent_id}")


def _resolve(visit: Visit) -> Response:
    outcome, result = resolution(visit)
    step = (visit.form.get("step") or None) if outcome == "done" else None
    admin.resolve(
        visit.journal, visit.intent_id, outcome, result=result, step=step, **visit.confirmation
    )
    return visit.go_to(f"/intents/{visit.intent_id}")


def _fork(visit: Visit) -> Response:
    step, key = visit.form.get("from_step"), visit.form.get("key", "").strip() or None
    copy = admin.fork(visit.journal, visit.intent_id, from_step=step, key=key, **visit.confirmation)
    return visit.go_to(f"/intents/{copy.id}")


def _answer(visit: Visit) -> Response:
    name, body = visit.form.get("name"), visit.json("message")
    admin.answer(visit.journal, visit.intent_id, body, name=name, **visit.confirmation)
    return visit.go_to(f"/intents/{visit.intent_id}")


def _routes(action: str, apply: Callable[[Visit], Response]) -> Iterator[Route]:
    path = f"/intents/{{id:int}}/{action}"
    yield route(path, functools.partial(_form, action), is_dialog=True)
    yield route(path, apply, "POST")


ROUTES = [
    *_routes("retry", _retry),
    *_routes("cancel", _cancel),
    *_routes("resolve", _resolve),
    *_routes("fork", _fork),
    *_routes("answer", _answer),
]
