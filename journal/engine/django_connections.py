"""Under a worker, each job treats Django's database connections as a request does.

Django keeps a connection for each thread, and replaces one that is broken or too old only when a
request begins or ends. A worker's threads serve no requests, so after one restart of the database
every later job would fail. Django is only looked up among the loaded modules, never imported.
"""

import contextlib
import sys
from collections.abc import AsyncIterator

MODULE = "django.db"
"""Nothing here is needed unless this is in `sys.modules`."""


def recycle() -> None:
    """Close this thread's connections that are broken or too old."""
    with contextlib.suppress(Exception):  # Django may not be set up, or be only half imported.
        sys.modules[MODULE].close_old_connections()


@contextlib.asynccontextmanager
async def as_async_request() -> AsyncIterator[None]:
    """Give the block's ORM calls a thread of their own, and close its connections at the end."""
    asgiref = sys.modules["asgiref.sync"]
    async with asgiref.ThreadSensitiveContext():
        try:
            yield
        finally:
            with contextlib.suppress(Exception):
                await asgiref.sync_to_async(sys.modules[MODULE].connections.close_all)()
