"""One request as a page or an action sees it, and the routes that call them."""

import contextlib
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from journal.admin.reporting.templates import TEMPLATES, visible
from journal.app import Journal
from journal.console import progress
from journal.model.errors import InvalidInput, JournalError, StorageError

_MOST_FORM_BYTES = 1 << 20


class Visit:
    def __init__(self, request: Request, form: ImmutableMultiDict[str, str]) -> None:
        self.journal: Journal = request.app.state.journal
        self.request, self.query, self.form = request, request.query_params, form
        self.may_act: bool = request.state.may_act
        self.is_partial = "hx-request" in request.headers
        self.is_watched = request.headers.get("accept") == progress.MEDIA_TYPE
        """Whether the browser is showing `progress`."""
        self.progress = progress.Meter()
        self._began = time.monotonic()

    def url(self, path: str, *pairs: tuple[str, object], **named: object) -> str:
        """An address within the console, wherever it is mounted."""
        query = urlencode([pair for pair in (*pairs, *named.items()) if pair[1] is not None])
        return quote(self.request.scope.get("root_path", "") + path) + (query and f"?{query}")

    @property
    def here(self) -> str:
        """This request's own address. It is relative, so it holds behind any proxy."""
        return f"?{urlencode(self.query.multi_items())}"

    @property
    def scanning(self) -> Callable[[int, int], None]:
        """The `progress` for a call that only reads. It raises `Stopped` to end the call."""
        return self.progress if self.is_watched else self.progress.briefly

    @property
    def intent_id(self) -> int:
        found: int = self.request.path_params["id"]
        return found

    @property
    def reason(self) -> str:
        """What the timeline keeps of an action: the typed reason, and who gave it."""
        if not (typed := self.form.get("reason", "").strip()):
            raise InvalidInput("give a reason; it is kept in the timeline")
        operator = self.request.state.operator
        return f"{operator}: {typed}" if operator else typed

    def json(self, field: str) -> Any:
        try:
            return msgspec.json.decode(self.form.get(field, "").strip() or "null")
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f'the {field} must be JSON, with text in quotes as in "yes": {error}'
            ) from None

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        engine = self.journal._engine
        page = TEMPLATES.get_template(f"{template}.html").render(
            visit=self,
            url=self.url,
            database=engine.database.path.name if engine.database.path else engine.database.name,
            domain=engine.domain,
            **values,
        )
        took_ms = (time.monotonic() - self._began) * 1000
        return HTMLResponse(page, status, {"Server-Timing": f"page;dur={took_ms:.0f}"})

    def go_to(self, path: str) -> Response:
        """Ends an action, by loading the page that shows its effect."""
        return Response(status_code=204, headers={"HX-Redirect": self.url(path)})


Handler = Callable[[Visit], Response]


def route(path: str, handler: Handler, method: str = "GET") -> Route:
    """`handler` runs in a thread. A `JournalError` from it is shown to the visitor."""

    def respond(visit: Visit) -> Response:
        try:
            return handler(visit)
        except JournalError as error:
            status = 503 if isinstance(error, StorageError) else 400
            why = visible(str(error))
            if visit.is_partial or method != "GET":
                return PlainTextResponse(why, status)
            return visit.render("problem", status, why=why)

    async def endpoint(request: Request) -> Response:
        form = await _read_form(request) if method == "POST" else ImmutableMultiDict[str, str]()
        if form is None:
            why = f"the form must be UTF-8, and under {_MOST_FORM_BYTES:,} bytes"
            return PlainTextResponse(why, 400)
        visit = Visit(request, form)
        if visit.is_watched:
            return progress.streamed(request, visit.progress, lambda: respond(visit))
        return await run_in_threadpool(respond, visit)

    return Route(path, endpoint, methods=[method])


async def _read_form(request: Request) -> ImmutableMultiDict[str, str] | None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) >= _MOST_FORM_BYTES:
            return None
    with contextlib.suppress(UnicodeError):
        return ImmutableMultiDict(parse_qsl(body.decode(), errors="strict"))
    return None
