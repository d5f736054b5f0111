"""A signal handler's `SystemExit` stops `recover()`, whatever type of callable the handler is."""

import pytest
from support import run_python

from journal import Journal

PROGRAM = """
    import functools, signal, sys
    from journal import Journal

    def leave(code, *_):
        raise SystemExit(code)

    class Leaver:
        def __call__(self, *_):
            leave(7)

    signal.signal(signal.SIGTERM, {
        "function": lambda *_: leave(7),
        "partial": functools.partial(leave, 7),
        "object": Leaver(),
    }[sys.argv[2]])

    with Journal(sys.argv[1]) as journal:
        @journal.operation("job")
        def job(intent, name):
            print(name)
            if name == "first":
                signal.raise_signal(signal.SIGTERM)

        for name in "first", "second":
            job.submit(name, key=name)
        journal.recover()
"""


@pytest.mark.slow
@pytest.mark.parametrize("handler", ["function", "partial", "object"])
def test_recover_stops_and_the_interrupted_row_spends_no_attempt(tmp_path, handler):
    ran = run_python(PROGRAM, path := tmp_path / "journal.db", handler)
    assert (ran.returncode, ran.stdout.split()) == (7, ["first"]), ran.stderr
    with Journal(path) as journal:
        left = [journal.get("job", name) for name in ("first", "second")]
    assert [(each.state, each.attempt) for each in left] == [("pending", 0)] * 2
