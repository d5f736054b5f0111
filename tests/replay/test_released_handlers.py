"""Handlers that worked on earlier releases still do, given the changelog's upgrade steps."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.tools import AT_ONCE, Flaky

from journal import Failed, Happened, Rejected, RetryPolicy


def collect_then_raise(intent, effects):
    done, failures = [], []
    for number in range(3):
        try:
            done.append(intent.step(f"upload {number}", effects.do, number, fails=number))
        except Flaky as error:
            failures.append(error)
    if failures:
        raise ExceptionGroup("some uploads failed", failures)
    return done


@pytest.mark.parametrize("where", ["handler", "step", "undo"])
def test_collecting_failures_and_then_raising_tries_them_again(journal, finish, effects, where):
    @journal.operation("uploads", retry=AT_ONCE)
    def uploads(intent, _):
        if where == "undo":
            raise Rejected("no")
        if where == "step":
            return intent.step("all", collect_then_raise, intent, effects)
        return collect_then_raise(intent, effects)

    uploads.undo(lambda intent, _: collect_then_raise(intent, effects))

    assert finish(uploads).state == ("rejected" if where == "undo" else "done")
    assert effects == {0: 1, 1: 2, 2: 3}


@pytest.mark.parametrize("raises", ["its own", "the first", "a group"])
def test_gathering_failures_and_then_raising_tries_them_again(journal, finish, effects, raises):
    @journal.operation("uploads", retry=AT_ONCE)
    async def uploads(intent, _):
        steps = [intent.astep(f"upload {n}", effects.do, n, fails=n) for n in range(3)]
        results = await asyncio.gather(*steps, return_exceptions=True)
        if failures := [each for each in results if isinstance(each, Exception)]:
            errors = {"the first": failures[0], "a group": ExceptionGroup("some", failures)}
            raise errors.get(raises, RuntimeError("some failed"))
        return results

    assert finish(uploads).result == [0, 1, 2]
    assert effects == {0: 1, 1: 2, 2: 3}


def test_collecting_failures_among_children_and_sends_tries_them_again(journal, finish, effects):
    @journal.operation("index")
    def index(intent, _):
        effects.do("index")

    @journal.operation("uploads", retry=AT_ONCE)
    def uploads(intent, _):
        failure = None
        try:
            intent.step("upload", effects.do, "upload", fails=1)
        except Flaky as error:
            failure = error
        journal.messages.send("log", "tried")
        index.run(None)
        if failure:
            raise RuntimeError("the upload failed") from failure

    assert finish(uploads).state == "done"
    assert effects == {"upload": 2, "index": 1}


def test_an_error_raised_while_handling_a_steps_error_tries_it_again(journal, finish, effects):
    @journal.operation("translates", retry=AT_ONCE)
    def translates(intent, _):
        try:
            return intent.step("fetch", effects.do, "fetch", fails=2)
        except Flaky:
            raise RuntimeError("the service is down") from None

    assert finish(translates).result == "fetch"


def test_steps_in_a_plain_thread_pool(journal, finish, effects):
    @journal.operation("pool", retry=AT_ONCE)
    def pool(intent, _):
        def upload(n):
            return intent.step(f"upload {n}", effects.do, n, fails=n == 1)

        with ThreadPoolExecutor(3) as threads:
            calls = [threads.submit(upload, n) for n in range(3)]
        return [call.result() for call in calls]

    assert finish(pool).result == [0, 1, 2]
    assert effects == {0: 1, 1: 2, 2: 1}


def test_a_handler_may_be_edited_while_its_row_is_open(journal, finish, effects):
    @journal.operation("edited", retry=AT_ONCE)
    def edited(intent, _):
        names = ["new", "second", "first"] if effects["end"] else ["first", "gone", "second"]
        functions = {"new": lambda name: effects.do(name)}  # With the same one, it would be held.
        results = [intent.step(name, functions.get(name, effects.do), name) for name in names]
        effects.do("end", fails=1)
        return results

    assert finish(edited).result == ["new", "second", "first"]
    assert effects.without("end") == {"first": 1, "gone": 1, "second": 1, "new": 1}


def test_a_failed_child_is_caught_again_on_a_replay(journal, finish, effects):
    @journal.operation("child", retry=RetryPolicy(attempts=2, delay=0))
    def child(intent, _):
        effects.do("child", fails=2)

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        with pytest.raises(Failed):
            child.run(None)
        effects.do("end", fails=1)

    assert (finish(parent).state, effects["child"]) == ("done", 2)


def test_a_probe_and_an_undo_may_use_steps(journal, finish, effects):
    @journal.operation("charge", at_most_once=True, retry=AT_ONCE)
    def charge(intent, paid):
        intent.step("charge", effects.do, "charge")
        raise Flaky if paid else Rejected("declined")

    charge.probe(lambda intent, _: Happened(intent.step("ask", effects.do, "receipt")))
    charge.undo(lambda intent, _: intent.step("charge", effects.do, "refund"))

    assert finish(charge, True, "paid").result == "receipt"
    assert finish(charge, False, "declined").state == "rejected"
    assert effects == {"charge": 2, "receipt": 1, "refund": 1}


def test_a_thread_that_outlives_its_handler_may_run_operations(journal, finish, effects):
    ended, results = threading.Event(), []

    @journal.operation("audit")
    def audit(intent, _):
        return effects.do("audit")

    def later():
        ended.wait()
        results.append(audit.run(None))

    thread = threading.Thread(target=later)

    @journal.operation("starts")
    def starts(intent, _):
        thread.start()

    assert finish(starts).state == "done"
    ended.set()
    thread.join()
    assert results == ["audit"]


def test_a_task_that_outlives_its_handler_may_run_operations(journal):
    async def main():
        ended, tasks = asyncio.Event(), []

        @journal.operation("audit")
        async def audit(intent, _):
            return "audited"

        async def later():
            await ended.wait()
            return await audit.arun(None)

        @journal.operation("starts")
        async def starts(intent, _):
            tasks.append(asyncio.create_task(later()))

        await starts.arun(None)
        ended.set()
        return await tasks[0]

    assert asyncio.run(main()) == "audited"


def test_a_handler_may_submit_work_and_not_wait_for_it(journal, finish, effects):
    @journal.operation("later")
    def later(intent, n):
        effects.do(n)

    @journal.operation("submits", retry=AT_ONCE)
    def submits(intent, _):
        later.submit(1)
        later.submit(2)
        effects.do("end", fails=1)

    assert finish(submits).state == "done"
    journal.work(until_idle=True)
    assert effects.without("end") == {1: 1, 2: 1}


def test_a_handler_may_run_many(journal, finish, effects):
    @journal.operation("child", retry=AT_ONCE)
    def child(intent, n):
        return effects.do(n, fails=n == 2)

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        results = child.run_many([1, 2, 3])
        effects.do("end", fails=1)
        return results

    assert finish(parent).result == [1, 2, 3]
    assert effects.without("end") == {1: 1, 2: 2, 3: 1}
