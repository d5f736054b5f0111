"""`RetryPolicy(retry_if=)` ends an operation or a step at an error that a retry cannot cure."""

import dataclasses
from datetime import timedelta

import pytest

from journal import Failed, InvalidInput, RetryPolicy, Step, Uncertain

ONLY_OUTAGES = RetryPolicy(delay=0, retry_if=lambda error: isinstance(error, ConnectionError))


def raising(*errors):
    """A function that raises each of these in turn, and then returns. It counts its calls."""

    def call(*_):
        call.count += 1
        if call.count <= len(errors):
            raise errors[call.count - 1]
        return "done"

    call.count = 0
    return call


@pytest.mark.parametrize("where", ["operation", "step"])
def test_only_the_errors_that_it_accepts_are_retried(journal, where):
    call = raising(ConnectionError("down"), ValueError("bad request"))
    if where == "operation":
        job = journal.operation("job", retry=ONLY_OUTAGES)(call)
    else:
        job = journal.operation("job")(lambda i, _: i.step(Step("call", retry=ONLY_OUTAGES), call))
    with pytest.raises(Failed, match="ValueError: bad request"):
        job.run(None)
    assert call.count == 2


def test_a_group_is_retried_if_any_member_is(journal):
    mixed = ExceptionGroup("some", [ValueError(), ExceptionGroup("inner", [ConnectionError()])])
    call = raising(mixed, ExceptionGroup("all", [ValueError(), KeyError()]))
    with pytest.raises(Failed):
        journal.operation("job", retry=ONLY_OUTAGES)(call).run(None)
    assert call.count == 2


def test_the_undo_runs_and_keeps_its_own_retries(journal):
    job = journal.operation("job", retry=ONLY_OUTAGES)(raising(ValueError()))
    undo = job.undo(raising(ValueError()))
    with pytest.raises(Failed):
        job.run(None)
    assert undo.count == 2


def test_what_may_have_happened_once_stays_uncertain(journal):
    job = journal.operation("job", retry=ONLY_OUTAGES, at_most_once=True)(raising(ValueError()))
    with pytest.raises(Uncertain):
        job.run(None)


def test_a_function_that_raises_counts_as_yes(journal, caplog):
    policy = RetryPolicy(delay=0, retry_if=lambda error: error.status == 503)
    assert journal.operation("job", retry=policy)(raising(OSError())).run(None) == "done"
    assert "retry_if raised AttributeError" in caplog.text


@pytest.mark.parametrize("wrong", [OSError, (OSError, KeyError), "OSError"])
def test_what_is_no_function_is_refused(wrong):
    with pytest.raises(InvalidInput, match="isinstance"):
        RetryPolicy(retry_if=wrong)


def test_a_policy_takes_timedeltas_and_can_be_copied():
    policy = RetryPolicy(delay=timedelta(minutes=1), max_delay=timedelta(hours=1), jitter=False)
    assert dataclasses.replace(policy, attempts=9).backoff(2) == 120
