"""The stories of `crashes`, for processes that start afresh and so should import little."""

import functools
import shutil

from crashes.story import DATABASE

from journal import Journal
from journal.model import crash_points
from journal.testing import crash_test


def kill_everywhere(story, directory):
    """Returns the names of the cuts."""
    with Journal(directory / "empty" / DATABASE):
        pass
    return crash_test(
        functools.partial(_perform, story, directory / "empty"),
        functools.partial(_recover, story),
        lambda trial: story(trial).check(),
        directory=directory,
    )


def _perform(story, empty, directory):
    shutil.copytree(empty, directory, dirs_exist_ok=True)
    told = story(directory)
    watcher, crash_points.watcher = crash_points.watcher, None
    told.prepare()
    crash_points.watcher = watcher
    told.perform()


def _recover(story, directory):
    story(directory).recover()
