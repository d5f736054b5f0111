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

from journal import admin
from journal.admin.reporting.templates import TEMPLATES, sentence, visible
from journal.app import Journal
from journal.console import progress
from journal.model.errors import InvalidInput, JournalError, StorageError

_MOST_FORM_BYTES = 9 << 20  # The token of a preview of a million rows may take 8 MB.


class Visit:
    def __init__(self, request: Request, form: ImmutableMultiDict[str, str]) -> None:
        self.journal: Journal = request.app.state.journal
        self.request, self.query, self.form = request, request.query_params, form
        self.may_act: bool = request.state.may_act
        self.is_partial = "hx-request" in request.headers
        self.is_watched = request.headers.get("accept") == progress.MEDIA_TYPE
        """Whether the browser is showing `progress`."""
        self.progress = progress.Progress()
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
        return self.progress if self.is_watched else self.progress.if_quick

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

    @property
    def confirmation(self) -> dict[str, Any]:
        """The arguments that every action takes from its form."""
        if not (token := self.form.get("preview")):
            raise InvalidInput("this form has no preview, so nothing was changed; open it again")
        return {"reason": self.reason, "preview": token}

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
        return HTMLResponse(page, status, self._timing)

    def refuse(self, error: JournalError, is_dialog: bool) -> Response:
        """As a page, as a dialog, or as text that console.js puts in the form that was sent."""
        status = 503 if isinstance(error, StorageError | progress.Stopped) else 400
        see = error.instead_id if isinstance(error, admin.Refused) else None
        if is_dialog and self.is_partial:
            return self.render("refusal", why=str(error), see=see)
        if self.is_partial or self.request.method == "POST":
            link = {"Journal-See-Also": self.url(f"/intents/{see}")} if see else {}
            return PlainTextResponse(visible(sentence(str(error))), status, self._timing | link)
        return self.render("problem", status, why=str(error))

    @property
    def _timing(self) -> dict[str, str]:
        return {"Server-Timing": f"page;dur={(time.monotonic() - self._began) * 1000:.0f}"}

    def go_to(self, path: str) -> Response:
        """Ends an action, by loading the page that shows its effect."""
        return Response(status_code=204, headers={"HX-Redirect": self.url(path)})


Handler = Callable[[Visit], Response]


def route(path: str, handler: Handler, method: str = "GET", *, is_dialog: bool = False) -> Route:
    """`handler` runs in a thread. A `JournalError` from it is shown to the visitor."""

    def respond(visit: Visit) -> Response:
        try:
            return handler(visit)
        except JournalError as error:
            return visit.refuse(error, is_dialog)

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
