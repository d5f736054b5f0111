"""Long work within one request: it reports its progress, and can be stopped between two batches.

The browser first asks for a stop in a second request, so that the first can still tell how far it
got. If that reaches another process of the application, it closes the connection instead. Nothing
outlives a request.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from journal.model.errors import JournalError

MEDIA_TYPE = "application/x-ndjson"

_ID_HEADER = "Journal-Request-Id"
_REPORT_EVERY_S = 0.1
_QUICK_S = 0.25
_FEW_ROWS = 1000
"""With no more than these to go, a scan was slow because the machine stalled, and it finishes."""


class Stopped(JournalError):
    """Raised through a call of `journal.admin`, between two of its batches."""


class Progress:
    """The `progress` argument for `journal.admin`."""

    def __init__(self) -> None:
        self.done = self.total = 0
        self.is_stopped = False
        self._began = time.monotonic()

    def if_quick(self, done: int, total: int) -> None:
        """For a scan that no one watches: if it is long, the page asks for it again, with a bar."""
        if total - done > _FEW_ROWS and time.monotonic() - self._began > _QUICK_S:
            raise Stopped("this search takes too long to repeat by itself; reload to run it again")

    def __call__(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        if self.is_stopped and done < total:
            raise Stopped("you stopped it")


def streamed(request: Request, progress: Progress, respond: Callable[[], Response]) -> Response:
    """Lines of JSON for console.js: the progress so far, and at last the response itself."""
    running, request_id = request.app.state.running, request.headers.get(_ID_HEADER, "")

    async def lines() -> AsyncIterator[str]:
        running[request_id] = progress
        work = asyncio.ensure_future(run_in_threadpool(respond))
        try:
            while not (await asyncio.wait([work], timeout=_REPORT_EVERY_S))[0]:
                if await request.is_disconnected():
                    return
                yield json.dumps({"done": progress.done, "total": progress.total}) + "\n"
        finally:
            progress.is_stopped = True
            running.pop(request_id, None)
        response = work.result()
        body, headers = bytes(response.body).decode(), dict(response.headers)
        yield json.dumps({"status": response.status_code, "headers": headers, "body": body}) + "\n"

    return StreamingResponse(lines(), media_type=MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


def stop(request: Request) -> bool:
    """Stop the work of the request that this one names. False if this process is not doing it."""
    progress = request.app.state.running.get(request.headers.get(_ID_HEADER))
    if progress is not None:
        progress.is_stopped = True
    return progress is not None
