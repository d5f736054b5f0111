import json
import sys
from typing import NamedTuple

import pytest
from operating import scenes

from journal.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delenv("JOURNAL_DB", raising=False)


@pytest.fixture
def cli(capsys):
    """Runs the `journal` command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(each) for each in arguments])
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def ids(target, with_tables):
    """Fills `target` with an intent in every state, and gives their ids by key."""
    return scenes.every_state(target)
