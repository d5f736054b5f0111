"""Actions on one intent. A GET shows the form, and a POST to the same address does it."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from starlette.responses import Response
from starlette.routing import Route

from journal import admin
from journal.admin.interventions import Resolution
from journal.console.visit import Visit, route


def resolution(visit: Visit) -> tuple[Resolution, object]:
    outcome = cast(Resolution, visit.form.get("outcome"))
    return outcome, visit.json("result") if outcome == "done" else None


def _retry(visit: Visit) -> int:
    return admin.retry(visit.journal, visit.intent_id, reason=visit.reason).id


def _cancel(visit: Visit) -> int:
    reach: dict[str, Any] = {name: name in visit.form for name in ("children", "interrupt")}
    undo = "no_undo" not in visit.form
    return admin.cancel(visit.journal, visit.intent_id, reason=visit.reason, undo=undo, **reach).id


def _resolve(visit: Visit) -> int:
    outcome, result = resolution(visit)
    journal, reason = visit.journal, visit.reason
    return admin.resolve(journal, visit.intent_id, outcome, reason=reason, result=result).id


def _fork(visit: Visit) -> int:
    step, key = visit.form.get("from_step"), visit.form.get("key", "").strip()
    journal, reason = visit.journal, visit.reason
    return admin.fork(journal, visit.intent_id, from_step=step, key=key or None, reason=reason).id


def _answer(visit: Visit) -> int:
    name, body = visit.form.get("name"), visit.json("message")
    admin.answer(visit.journal, visit.intent_id, body, name=name, reason=visit.reason)
    return visit.intent_id


def _routes(name: str, act: Callable[[Visit], int]) -> Iterator[Route]:
    """`act` returns the id of the intent to show next."""

    def form(visit: Visit) -> Response:
        return visit.render(
            "action", action=name, details=admin.show(visit.journal, visit.intent_id)
        )

    path = f"/intents/{{id:int}}/{name}"
    yield route(path, form)
    yield route(path, lambda visit: visit.go_to(f"/intents/{act(visit)}"), "POST")


ROUTES = [
    *_routes("retry", _retry),
    *_routes("cancel", _cancel),
    *_routes("resolve", _resolve),
    *_routes("fork", _fork),
    *_routes("answer", _answer),
]
