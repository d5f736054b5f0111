"""Starting `child.py`, and looking at processes without the library's help."""

import contextlib
import sys
from pathlib import Path

import psutil

# On Windows, that of a virtual environment would stay as a process of its own.
PYTHON = sys._base_executable if sys.platform == "win32" else sys.executable


def argv(*traits):
    return [PYTHON, "-S", str(Path(__file__).with_name("child.py")), *traits]


def told(directory, file):
    """The pids that have written themselves into one of the child's files."""
    path = directory / file
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def start(journal, directory, *traits, name="worker", **options):
    """Start a child, and wait until it and its descendants have set their signal handlers."""
    started = len(told(directory, "started"))
    descendants = sum(trait.startswith("with-") for trait in traits)

    def ready():
        has_started = len(told(directory, "started")) > started
        return has_started and len(told(directory, "descendants")) >= descendants

    options = {"ready": ready, "steady": 0, "cwd": directory} | options
    return journal.processes.start(name, argv(*traits), **options)


def running_in(directory):
    """The live processes whose working directory this is, launchers included."""
    pids = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.cwd() == str(directory.resolve()):
                pids.append(process.pid)
    return sorted(pids)
