"""What a replayed error keeps, and what happens when a handler reads what it could not keep."""

import contextlib
import gzip
import threading
import urllib.error
import urllib.request
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from support import sql, throw

from journal import RetryPolicy

KEY = "a-key-to-keep"


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"x" * 2**21 if "large" in self.path else b"\xff slow down"
        self.send_response(429, "Not So Fast")
        if "zipped" in self.path:
            body = gzip.compress(self.headers["X-Api-Key"].encode() + b" is wrong")
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Retry-After", "2")
        self.send_header("Set-Cookie", f"session={KEY}")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def by_urllib(url):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)


def by_httpx(url):
    httpx.get(url, headers={"X-Api-Key": KEY}, trust_env=False, verify=False).raise_for_status()


def read_twice(journal, read, function, *args):
    """What `read` makes of a step's error, in a first run and, if it gets so far, a replay."""
    seen = []

    @journal.operation("op", retry=RetryPolicy(delay=0))
    def op(intent, _):
        try:
            intent.step("call", function, *args)
        except Exception as error:
            seen.append(read(error))
        intent.step("after", int)
        if intent.attempt == 1:
            raise ConnectionError

    op.submit(None, key="k")
    journal.recover()
    return seen


def test_urllibs_error_keeps_its_body_for_both_runs(journal, url):
    def read(error):
        with error:
            head = error.code, error.status, error.reason, error.headers["retry-after"], error.url
            return type(error), str(error), head, error.read()

    first, second = read_twice(journal, read, by_urllib, url)
    assert first == second
    assert first[2:] == ((429, 429, "Not So Fast", "2", url), b"\xff slow down")


def test_no_credential_is_stored(journal, target, url):
    def read(error):
        return error.response.status_code, error.response.reason_phrase, error.response.text

    address = url.replace("//", f"//me:{KEY}-1@") + f"/zipped?api_key={KEY}-2&page=2"
    first, second = read_twice(journal, read, by_httpx, address)
    assert first == (429, "Not So Fast", f"{KEY} is wrong")
    assert second == (429, "Not So Fast", "[redacted] is wrong")
    stored = repr(sql(target, "SELECT * FROM journal_steps"))
    assert KEY not in stored and "page=2" in stored


def test_other_attributes_come_back_equal(journal):
    error = ValueError(("a", b"b"), KeyError("inner"))
    error.due, error.__context__ = {date.max}, OSError(2, "gone")
    first, second = read_twice(
        journal, lambda e: (repr(e), e.due, e.__context__.errno, hasattr(e, "x")), throw, error
    )
    assert first == second


def test_of_two_classes_with_one_name_the_bases_decide(journal):
    renamed = type("KeyError", (OSError,), {"__module__": "builtins"})
    assert read_twice(journal, type, throw, renamed()) == [renamed] * 2


def holding_a_lock():
    error = OSError("busy")
    error.lock = threading.Lock()
    raise error


def swallowing(error):
    with contextlib.suppress(BaseException):
        return error.lock.locked()


@pytest.mark.parametrize(
    ("read", "function", "path"),
    [
        (lambda error: getattr(error.lock, "locked", None), holding_a_lock, None),
        (lambda error: bool(getattr(error, "lock", None)), holding_a_lock, None),
        (lambda error: isinstance(error.lock, int), holding_a_lock, None),
        (swallowing, holding_a_lock, None),
        (lambda error: error.request.headers["x-api-key"], by_httpx, "/"),
        (lambda error: error.response.status_code and error.response.text, by_httpx, "/large"),
        (lambda error: 1 / (len(error.read()) == 2**21), by_urllib, "/large"),
    ],
    ids=["getattr", "truth", "isinstance", "swallowed", "a credential", "httpx", "urllib"],
)
def test_reading_what_was_lost_holds_the_row(journal, url, read, function, path):
    seen = read_twice(journal, read, function, *([url + path] if path else []))
    assert len(seen) == 1 + (read is swallowing)
    row = journal.get("op", "k")
    assert row.state == "pending" and "was not stored with the error" in row.error


def test_what_was_lost_does_no_harm_until_it_is_read(journal):
    seen = read_twice(journal, lambda e: (repr(e), e.lock is None), holding_a_lock)
    assert seen == [("OSError('busy')", False)] * 2
    assert journal.get("op", "k").state == "done"
