"""What the tests of messages share."""

import multiprocessing
import os
import signal

from support import in_child
from worker.tools import running_fork

from journal import Journal

FORK = multiprocessing.get_context("fork") if os.name == "posix" else None


def drain(journal, to):
    """Claim and acknowledge every message to `to`, waiting out backoffs."""
    received = []
    while journal.messages.undelivered(to):
        with journal.messages.claim(to, timeout=0.05) as message:
            if message is not None:
                received.append(message)
    return received


def bodies(journal, to):
    return [message.body for message in drain(journal, to)]


def _opening(target, function, options):
    def main():
        with Journal(target, **options) as journal:
            function(journal)

    return main


def in_other_process(target, function, **options):
    """Call `function(journal)` in another process, which must succeed."""
    assert in_child(_opening(target, function, options)) == 0


def in_killed_process(target, function):
    """Call `function(journal)` in another process, which must end by calling `die`."""
    assert in_child(_opening(target, function, {})) == -signal.SIGKILL


def in_background(target, function, **options):
    """Run `function(journal)` in another process during the block."""
    return running_fork(_opening(target, function, options))


def succeeds(child):
    child.join(120)
    return child.exitcode == 0
