"""Who may reach the console. Every request passes here before any page or action sees it."""

import hmac
import inspect
from collections.abc import Awaitable, Callable, Collection
from typing import Literal
from urllib.parse import quote, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

Access = Literal["look", "act"]
Authorize = Callable[[Request, Access], bool | str | Awaitable[bool | str | None] | None]

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_SAFE_METHODS = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With "no-referrer", browsers post with `Origin: null`.
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware. It leaves `may_act` and `operator` in the request's state."""

    def __init__(
        self, app: ASGIApp, hosts: Collection[str], token: str | None, authorize: Authorize | None
    ) -> None:
        self._app, self._token, self._authorize = app, token, authorize
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        scope = dict(scope)  # The application around this one must not see it change.
        request = Request(scope)
        stopped = (
            self._check_host(request)
            or _check_origin(request)
            or self._check_token(request)
            or await self._check_access(request)
        )
        await (stopped or self._app)(scope, receive, send_protected)

    def _check_host(self, request: Request) -> Response | None:
        """A stranger's page can point its own name at this address, but cannot change `Host`."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname
        except ValueError:
            name = None
        if name in self._hosts:
            return None
        return _refuse(400, "The console does not answer to this host name; see its `hosts`.")

    def _check_token(self, request: Request) -> Response | None:
        """Exchange the token for a cookie, and require that cookie afterwards.

        A browser sends a cookie to every port of its host, so any local server could collect it.
        It does respect the cookie's path. Over plain HTTP the console therefore moves below a path
        that cannot be guessed. Over HTTPS, only servers with the host's certificate get a cookie.
        """
        if self._token is None:
            return None
        scope, is_secure = request.scope, request.scope["scheme"] == "https"
        mount = scope.get("root_path", "")
        prefix = "" if is_secure else "/" + self._derive("path")[:24]
        path = scope["path"].removeprefix(mount)
        is_inside = _same(path[: len(prefix) + 1], f"{prefix}/")
        name, secret = f"journal-console-{self._derive('name')[:8]}", self._derive("cookie")

        query = request.query_params
        if request.method == "GET" and _same(query.get("token", ""), self._token):
            page = path.removeprefix(prefix).lstrip("/")
            rest = urlencode([pair for pair in query.multi_items() if pair[0] != "token"])
            home = quote(f"{mount}{prefix}/")
            response = RedirectResponse(home + quote(page) + (rest and f"?{rest}"), 303)
            response.set_cookie(name, secret, path=home, httponly=True, secure=is_secure)
            return response
        if not (is_inside and _same(request.cookies.get(name, ""), secret)):
            return _refuse(401, "Open the console's address with its token, as in /?token=...")
        scope["root_path"] = mount + prefix
        return None

    def _derive(self, purpose: str) -> str:
        """A value that every process with the token agrees on, and that does not reveal it."""
        return hmac.new((self._token or "").encode(), purpose.encode(), "sha256").hexdigest()

    async def _check_access(self, request: Request) -> Response | None:
        if self._authorize is not None and not await self._ask(request, "look"):
            return _refuse(403, "You are not allowed to see this console.")
        answer = await self._ask(request, "act")
        request.state.may_act = bool(answer)
        request.state.operator = answer if isinstance(answer, str) else None
        if answer or request.method in _SAFE_METHODS:
            return None
        return _refuse(403, "This console is read-only. Nothing was changed.")

    async def _ask(self, request: Request, access: Access) -> bool | str:
        if self._authorize is None:
            return False
        answer = await run_in_threadpool(self._authorize, request, access)
        given = await answer if inspect.isawaitable(answer) else answer
        # An anonymous user's object is truthy too, so only these two mean yes.
        return given if isinstance(given, str) else given is True


def _check_origin(request: Request) -> Response | None:
    """Another site may link to a page. It may not fetch one, frame one, or post."""
    headers, is_safe = request.headers, request.method in _SAFE_METHODS
    origin = headers.get("origin")
    own_origins = (f"{scheme}://{headers['host']}" for scheme in ("http", "https"))
    is_link = is_safe and headers.get("sec-fetch-dest") == "document"
    if (is_safe if origin is None else origin in own_origins) and (
        is_link or headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    ):
        return None
    return _refuse(403, "This request did not come from the console's pages. Nothing was changed.")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _refuse(status: int, why: str) -> Response:
    return PlainTextResponse(why, status)
