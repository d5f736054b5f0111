"""What runs under strace: `python -m power_loss.program STORY DIRECTORY [SABOTAGE]`."""

import functools
import os
import sys
from pathlib import Path

from power_loss.stories import STORIES

from journal.store.sqlite import file


def without_file_flushes():
    os.fsync = lambda descriptor: None


def without_commit_flushes():
    class Careless(file.Connection):
        def execute(self, statement, *parameters):
            if statement.startswith(("BEGIN", "INSERT", "UPDATE")) and not self.in_transaction:
                super().execute("PRAGMA synchronous=NORMAL")
            return super().execute(statement, *parameters)

    file.connect = functools.partial(file.connect, factory=Careless)


def main(name, directory, sabotage=None):
    if sabotage:
        globals()[sabotage]()
    STORIES[name](Path(directory))
    os._exit(0)  # Not even the connections are closed: that would flush.


if __name__ == "__main__":
    main(*sys.argv[1:])
