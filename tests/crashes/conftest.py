import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from crashes.story import DATABASE

from journal import Journal
from journal.testing import crash_test
from journal.testing.clock import SharedClock


@pytest.fixture
def cut(tmp_path, record_property):
    """Run a story under the harness, and return the names of the cuts that were made."""
    # Copying an empty journal into each trial is quicker than setting one up there.
    with Journal(tmp_path / "empty" / DATABASE):
        pass

    def run(story, target=None, **options):
        def scenario(directory):
            shutil.copytree(tmp_path / "empty", directory, dirs_exist_ok=True)
            told = story(directory, target)
            with mock.patch("journal.model.crash_points.watcher", None):
                told.prepare()
            told.perform()

        # Once in this process, so that no child has to import or compile what the story needs.
        with SharedClock().in_use():  # As in a trial, it skips each wait.
            scenario(rehearsal := Path(tempfile.mkdtemp(dir=tmp_path)))
            story(rehearsal, target).recover()
        cuts = crash_test(
            scenario,
            lambda directory: story(directory, target).recover(),
            lambda directory: story(directory, target).check(),
            directory=tmp_path,
            **options,
        )
        record_property("cuts", len(cuts))
        return cuts

    return run
