"""A web console for a journal, as an ASGI application. It needs the `console` extra."""

from collections.abc import Collection

try:
    from starlette.applications import Starlette
except ImportError as error:
    raise ModuleNotFoundError(
        f"the console needs {error.name}; run: pip install 'intent-journal[console]'"
    ) from None
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from journal.app import Journal
from journal.console import actions, bulk, flow, pages, questions, usage
from journal.console.guard import LOOPBACK, Authorize, Guard
from journal.model.errors import InvalidInput

__all__ = ["app"]

_SHORTEST_TOKEN = 16


def app(
    journal: Journal,
    *,
    authorize: Authorize | None = None,
    hosts: Collection[str] = LOOPBACK,
    token: str | None = None,
) -> Starlette:
    """Make the web console of a journal. It needs `authorize`, `token` or both.

    Args:
        journal: The journal to show.
        authorize: Called on every request as `authorize(request, access)`, for "look" and then
            "act". It may be async, and allows a request by returning True, or the name to record
            beside each action. Without it, the console is read-only.
        hosts: The host names that it answers to.
        token: A secret that a browser must first present as `?token=`.

    Returns:
        An ASGI application, to serve or to mount.

    Raises:
        InvalidInput: It would be open to anyone, or an argument is wrong.
    """
    if not isinstance(journal, Journal):
        raise InvalidInput(f"the console shows a Journal, not a {type(journal).__name__}")
    if authorize is not None and not callable(authorize):
        raise InvalidInput(f"authorize must be a function of (request, access), not {authorize!r}")
    if isinstance(hosts, str) or not hosts or not all(isinstance(each, str) for each in hosts):
        raise InvalidInput(
            f"hosts must be a list of names, like ['ops.example.com'], not {hosts!r}"
        )
    if token is not None and not (isinstance(token, str) and len(token) >= _SHORTEST_TOKEN):
        raise InvalidInput(
            f"token needs {_SHORTEST_TOKEN} characters or more; use secrets.token_urlsafe()"
        )
    if authorize is None and token is None:
        raise InvalidInput(
            "the console shows payloads, so it needs authorize= or token=. If your application "
            'already checks who reaches it, pass authorize=lambda request, access: access == "look"'
        )
    console = Starlette(
        routes=[
            *pages.ROUTES,
            *actions.ROUTES,
            *bulk.ROUTES,
            *flow.ROUTES,
            *questions.ROUTES,
            *usage.ROUTES,
            Mount("/static", StaticFiles(packages=[(__name__, "static")])),
        ],
        middleware=[Middleware(Guard, hosts=hosts, token=token, authorize=authorize)],
    )
    console.state.journal, console.state.running = journal, {}
    return console
