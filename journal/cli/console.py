"""`journal console`: serve the web console on this machine."""

import contextlib
import secrets
import socket
from typing import Annotated

import typer

from journal.admin import access
from journal.cli.common import App, Db, Domain, find_journal
from journal.model.errors import InvalidInput
from journal.model.text import printable

_GRACE_S = 2


def console(
    db: Db,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")
    ] = 8642,
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer no actions.")] = False,
    domain: Domain = None,
    app: App = None,
) -> None:
    """Serve the web console on this machine, until Ctrl-C. It prints the address to open."""
    try:
        import uvicorn

        from journal.console import app as console_app
    except ImportError:
        raise InvalidInput(
            "the console needs its extra; run: pip install 'intent-journal[console]'"
        ) from None

    journal, token = find_journal(db, domain, app), secrets.token_urlsafe()
    access.read(journal, lambda tx: None)  # A mistyped name is refused before anything listens.
    served = console_app(journal, token=token, authorize=None if read_only else lambda *_: True)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from None
    # No access log: the first request's address holds the token.
    config = uvicorn.Config(
        served,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    with listener, contextlib.closing(journal), contextlib.suppress(KeyboardInterrupt):
        name = printable(journal._engine.database.name)
        print(f"The {'read-only ' * read_only}console of {name} is here, until Ctrl-C:")
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}", flush=True)
        uvicorn.Server(config).run([listener])
