"""What `show` says of text, times and long histories."""

import pytest
import ready_made
from incidents.outages import ONCE
from operating import scenes

from journal import Defer, Journal, RetryPolicy, Step, admin
from journal.testing import FakeClock

WRITTEN = "山田\u3000太郎 می\u200cبینم 👩\u200d💻 10\u00a0kg"


@pytest.fixture
def target(tmp_path):
    return str(ready_made.copy_to(tmp_path / "journal.db"))


def test_text_is_shown_as_written_and_cannot_drive_a_terminal(cli, journal, target):
    @journal.operation("note", retry=ONCE, at_most_once=True)
    def note(intent, text):
        raise OSError(text)

    for text in WRITTEN, "\x1b[2J\x9b\r\u202e\u2066\u2028 \\u3000":
        scenes.attempt(note, text, key=text)
    for command in ["status"], ["list"], ["show", 1], ["explain", 1], ["recover"]:
        out = cli(command[0], target, *command[1:]).out
        assert out.count(WRITTEN) >= 2 and "\\u200" not in out, command
    for command in ["status"], ["list"], ["show", 2], ["explain", 2], ["recover"]:
        out = cli(command[0], target, *command[1:]).out
        assert "\\x1b[2J\\x9b\\r\\u202e\\u2066\\u2028 \\u3000" in out
        assert not set(out) & set("\x1b\x9b\r\u202e\u2066\u2028")


def test_a_receive_that_timed_out_differs_from_a_message_of_none(cli, journal, target):
    @journal.operation("wait")
    def wait(intent, _):
        intent.receive("late", timeout=0)
        intent.receive("empty", timeout=3600)

    wait.submit(None)
    journal.recover()
    journal.messages.send("empty", None)
    journal.recover()
    receives = [each for each in admin.show(journal, 1).steps if each.sort == "receive"]
    assert [each.timed_out for each in receives] == [True, False]
    assert cli("show", target, 1).out.count("timed out") == 1


@pytest.mark.parametrize("retry", [None, RetryPolicy(delay=73)])
def test_a_step_that_is_tried_again_shows_the_time_of_its_last_try(target, retry):
    errors = [OSError("down")]

    def call():
        if errors:
            raise errors.pop()

    with FakeClock() as clock, Journal(target) as journal:
        job = journal.operation("job", retry=RetryPolicy(delay=73))(
            lambda intent, _: intent.step(Step("call", retry=retry) if retry else "call", call)
        )
        job.submit(None)
        journal.recover()
        clock.advance(3600)
        journal.recover()
        [step] = admin.show(journal, 1).steps
    assert step.state == "done" and (step.finished_at - step.started_at).total_seconds() < 30


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.25, "0.25 s"), (90, "90 s"), (600, "10 minutes"), (3600, "1 hour"), (2.592e6, "30 days")],
)
def test_a_duration_is_in_a_fitting_unit(journal, seconds, words):
    @journal.operation("later")
    def later(intent, _):
        raise Defer(seconds, why="not yet")

    later.submit(None)
    journal.recover()
    assert f"for {words}: not yet" in [each.detail for each in admin.show(journal, 1).timeline]


def test_every_step_can_be_paged_to_and_forks_link_both_ways(cli, journal, target):
    job = journal.operation("job")(lambda intent, _: [intent.step(str(n), int) for n in range(250)])
    job.run(None)
    latest = admin.show(journal, 1)
    earlier = admin.show(journal, 1, steps_before=latest.steps_skipped)
    assert [each.name for each in earlier.steps + latest.steps] == list(map(str, range(250)))
    assert "--steps-before 50" in cli("show", target, 1).out and earlier.steps_skipped == 0
    fork = journal.fork(1, from_step="3").id
    assert (admin.show(journal, 1).forks, admin.show(journal, fork).forked_from) == ([fork], 1)
