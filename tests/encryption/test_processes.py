"""Several processes of one encrypted journal."""

import contextlib

import pytest
from encryption.tools import NEW, OLD, as_text
from support import running_python, sql

from journal import Journal, admin

WRITER = """
    import sys, threading
    from journal import Journal

    with Journal(sys.argv[1], encryption_keys=sys.argv[2].split(",")) as journal:
        job = journal.operation("job")(lambda intent, text: intent.step("s", str, text))
        print("ready", flush=True)
        input()
        told = threading.Thread(target=input)
        told.start()
        job.run("text")
        print("writing", flush=True)
        while told.is_alive():
            job.run("text")
            told.join(0.02)
"""


@contextlib.contextmanager
def writers(target, *keys):
    """Three, whose first writes race. They go on writing until the block ends."""

    def hear(word):
        assert [each.stdout.readline().strip() for each in children] == [word] * 3

    def go_on():
        for each in children:
            print(file=each.stdin, flush=True)

    with contextlib.ExitStack() as stack:
        started = (running_python(WRITER, target, as_text(*keys)) for _ in range(3))
        children = [*map(stack.enter_context, started)]
        hear("ready")
        go_on()
        hear("writing")
        yield
        go_on()
        assert [each.wait(60) for each in children] == [0] * 3


@pytest.mark.slow
def test_they_agree_on_the_first_key_and_write_on_through_a_rotation(target):
    with writers(target, OLD):
        pass
    with writers(target, NEW, OLD):
        assert admin.encrypt(Journal(target, encryption_keys=[NEW, OLD])).retired
    with Journal(target, encryption_keys=[NEW]) as journal:
        for (each,) in sql(target, "SELECT id FROM journal_intents"):
            assert (journal.get(each).result, journal.steps(each)[0].result) == ("text", "text")
