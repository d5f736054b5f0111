import subprocess

import pytest
from processes.tools import argv, running_in, told
from support import eventually


@pytest.fixture
def workdir(tmp_path):
    """The children's working directory. They are all told to quit when the test ends."""
    directory = tmp_path / "workdir"
    directory.mkdir()
    yield directory
    (directory / "quit").touch()
    eventually(lambda: not running_in(directory))


@pytest.fixture
def unrelated(tmp_path):
    """A process that the journal did not start, and the directory where it tells of signals."""
    directory = tmp_path / "unrelated"
    directory.mkdir()
    with subprocess.Popen(argv(), cwd=directory, start_new_session=True) as process:
        try:
            eventually(lambda: told(directory, "started"))
            process.directory = directory
            yield process
        finally:
            process.kill()
