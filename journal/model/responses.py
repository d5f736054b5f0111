"""The HTTP response in an error of httpx, httpx2, requests or urllib, as JSON and back.

The libraries are looked up and never imported. Of the request, only the method and URL are kept.
"""

import contextlib
import io
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec

from journal.model.credentials import HIDDEN, is_credential
from journal.model.lost import Lost, Stop

MOST_BODY_BYTES = 1024 * 1024
_CLIENTS = ("httpx", "httpx2", "requests")
_BESIDE_BODY = ("status_code", "headers", "url", "request", "reason", "reason_phrase", "ok")


class Exchange(msgspec.Struct, omit_defaults=True):
    """A request, and with a `status`, the response to it."""

    library: str
    method: str = ""
    url: str = ""
    status: int | None = None
    reason: str = ""
    headers: list[tuple[str, str]] = []
    body: str | None = None
    """Each byte as one character. None if it is lost."""
    encoding: str | None = None
    seconds: float | None = None
    was_redirected: bool = False


def is_urllib_error(error: object) -> bool:
    return issubclass(type(error), _loaded("urllib.error", "HTTPError"))


def capture(value: Any, scrub: Callable[[str], str]) -> Exchange | None:
    """None if the value is no request or response of these libraries."""
    if is_urllib_error(value):
        found = Exchange("urllib", url=value.filename or "", status=value.code)
        return _answered(found, (value.hdrs or {}).items(), _peek(value), scrub)
    for library in _CLIENTS:
        if isinstance(value, (_loaded(library, "Request"), _loaded(library, "PreparedRequest"))):
            return Exchange(library, value.method, scrub(str(value.url)))
        if isinstance(value, _loaded(library, "Response")):
            return _response(library, value, scrub)
    return None


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def _response(library: str, response: Any, scrub: Callable[[str], str]) -> Exchange:
    found, body = Exchange(library, status=response.status_code), None
    found.was_redirected = type(response.history) is Lost or bool(response.history)
    with contextlib.suppress(Exception):
        found.method, found.url = response.request.method, str(response.url)
    with contextlib.suppress(Exception):
        found.seconds = response.elapsed.total_seconds()
    if library == "requests":
        found.reason, headers = response.reason or "", response.headers.items()
        # It would download a body that is still to come, which may never end.
        is_short = int(response.headers.get("content-length", 2**62)) <= MOST_BODY_BYTES
        has_come = is_short or getattr(response.raw, "closed", True) or type(response.raw) is _Read
    else:
        found.reason, headers = response.reason_phrase, response.headers.multi_items()
        has_come = True
    with contextlib.suppress(Exception):
        if has_come:
            body, found.encoding = response.content, response.encoding
    return _answered(found, headers, body, scrub)


def _answered(
    found: Exchange, headers: Any, body: bytes | None, scrub: Callable[[str], str]
) -> Exchange:
    found.url = scrub(found.url)
    found.headers = [(k, HIDDEN if is_credential(k) else scrub(str(v))) for k, v in headers]
    if body is not None and len(body) <= MOST_BODY_BYTES:
        found.body = scrub(body.decode("latin-1"))
    return found


class _Read(io.BytesIO):
    """A body that has come in full."""


class _Resumed(io.RawIOBase):
    """What was read of a body, and then the rest of it, or the error that cut it short."""

    def __init__(self, start: bytes, rest: Any) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._start.readinto(buffer):
            return count
        if isinstance(self._rest, Exception):
            raise self._rest
        return int(self._rest.readinto(buffer))


def _peek(error: Any) -> bytes | None:
    """The unread body of urllib's error, which is left there for the handler to read."""
    if error.fp is None or type(getattr(error.fp, "raw", None)) is _Resumed:
        return None
    start, rest, replaced = b"", error.fp, dict(vars(error))
    try:
        while len(start) <= MOST_BODY_BYTES and (more := rest.read(65_536)):
            start += more
    except Exception as trouble:
        rest = trouble
    is_whole = len(start) <= MOST_BODY_BYTES and rest is error.fp
    body: Any = _Read(start) if is_whole else io.BufferedReader(_Resumed(start, rest))
    body.replaced = replaced  # The connection is closed when these are dropped.
    _give_body(error, body)
    return start if is_whole else None


def _give_body(error: Any, body: Any) -> None:
    for name in [name for name in vars(error) if hasattr(io.BufferedReader, name)]:
        if callable(vars(error)[name]):
            del vars(error)[name]  # It remembers the methods of the body that it had.
    error_type = _loaded("urllib.error", "HTTPError")
    error_type.__init__(error, error.filename, error.code, error.msg, error.hdrs, body)


def restore_urllib(error: Any, found: Exchange, name: str, stop: Stop) -> None:
    error.filename, error.hdrs = found.url, _loaded("http.client", "HTTPMessage")()
    for header, value in found.headers:
        error.hdrs.set_raw(header, value)
    if found.body is None:
        _give_body(error, io.BufferedReader(_Resumed(b"", Lost(f"the body of {name}", stop))))
    else:
        _give_body(error, _Read(found.body.encode("latin-1")))


def restore(found: Exchange, name: str, stop: Stop) -> Any:
    library: Any = sys.modules.get(found.library) if found.library in _CLIENTS else None
    if library is None:
        return Lost(name, stop)
    is_requests = found.library == "requests"
    known = {
        "__class__": library.PreparedRequest if is_requests else library.Request,
        "__repr__": f"<Request({found.method!r}, {found.url!r})>",
        "method": found.method,
        "url": found.url if is_requests else library.URL(found.url.replace(HIDDEN, "redacted")),
    }
    if found.status is None:
        return Lost(name, stop, known)
    body = (found.body or "").encode("latin-1")
    if is_requests:
        response = library.Response()
        response.status_code, response.reason, response.url = found.status, found.reason, found.url
        response.headers.update(found.headers)
        response.raw = _Read(body)
        if "set-cookie" in response.headers:
            response.cookies = Lost(f"{name}.cookies", stop)
    else:
        reason = {"reason_phrase": found.reason.encode("ascii", "ignore")}
        response = library.Response(found.status, content=body, extensions=reason)
        # Only now, or it would try to decompress the body again.
        response.headers = library.Headers(found.headers, encoding="utf-8")
    response.request = Lost(f"{name}.request", stop, known)
    if found.encoding is not None:
        response.encoding = found.encoding
    if found.seconds is not None:
        response.elapsed = timedelta(seconds=found.seconds)
    if found.was_redirected:
        response.history = Lost(f"{name}.history", stop)
    if found.body is not None:
        return response
    known = {each: getattr(response, each) for each in _BESIDE_BODY if hasattr(response, each)}
    return Lost(name, stop, known | {"__class__": type(response), "__repr__": repr(response)})
