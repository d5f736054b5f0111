"""What the standard logger `journal` is told."""

import logging

import pytest
from operating import scenes
from support import run_python

from journal import Failed, Journal, RetryPolicy


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "journal")
    return lambda: [(each.levelname, each.getMessage()) for each in caplog.records]


def test_a_success_logs_nothing(journal, logged):
    journal.operation("mail")(lambda intent, _: None).run(None)
    journal.recover()
    assert logged() == []


def test_each_failed_attempt_is_a_warning_and_giving_up_is_an_error(journal, logged, caplog):
    mail = journal.operation("mail", retry=RetryPolicy(attempts=2, delay=0))(lambda i, _: 1 / 0)
    with pytest.raises(Failed):
        mail.run("secret", key="a\nb")
    assert [level for level, _ in logged()] == ["WARNING", "WARNING", "ERROR"]
    assert caplog.records[0].exc_info[0] is ZeroDivisionError
    for _, message in logged():
        assert r"mail 'a\nb'" in message and "secret" not in message


@pytest.mark.parametrize(
    ("at_most_once", "expected"),
    [
        (False, [("WARNING", "is replayed"), ("INFO", "recovery")]),
        (True, [("WARNING", "uncertain")]),
    ],
)
def test_recovery_from_a_crash_is_logged(target, journal, logged, at_most_once, expected):
    mail = Journal(target).operation("mail", at_most_once=at_most_once)(scenes.die)
    scenes.killed_in(lambda: mail.run(None))
    journal.operation("mail", at_most_once=at_most_once)(lambda intent, _: None)
    journal.recover()
    for level, words in expected:
        assert any(said == level and words in message for said, message in logged()), logged()


@pytest.mark.slow
def test_nothing_is_printed_until_logging_is_configured(tmp_path):
    source = """
        import contextlib, sys
        from journal import Failed, Journal, RetryPolicy
        mail = Journal(sys.argv[1]).operation("mail", retry=RetryPolicy(attempts=1))
        with contextlib.suppress(Failed):
            mail(lambda intent, _: 1 / 0).run(None)
    """
    child = run_python(source, tmp_path / "journal.db")
    assert (child.returncode, child.stdout, child.stderr) == (0, "", "")
