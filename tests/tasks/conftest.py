import errno

import pytest
from tasks.helpers import RecordingHost, Site

from journal.model import crash_points


@pytest.fixture
def site(target, tmp_path, with_tables):
    with Site(target, tmp_path / "tasks") as opened:
        yield opened


@pytest.fixture
def tasks(site):
    """Without a host."""
    return site.open()


@pytest.fixture
def host():
    return RecordingHost()


@pytest.fixture
def hosted(site, host):
    return site.open(host)


@pytest.fixture
def failing(monkeypatch):
    """A set. Each crash point whose label has one of its phrases raises an I/O error."""
    labels = set()

    def watch(label):
        if any(words in label for words in labels):
            raise OSError(errno.EIO, "the disk failed")

    monkeypatch.setattr(crash_points, "watcher", watch)
    return labels
