"""Follow the tutorial: save its files, type its commands, and kill what it says to kill."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from docs.pages import blocks

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
PROGRAMS = {"python": [sys.executable, "-u"], "journal": [sys.executable, "-u", "-m", "journal"]}
TOKEN = r"ask_[0-9a-f]{32}"
# What differs from one reader to the next.
_IDS = r"^\d+  |(?<=intent )\d+|  \d+  (?= *support)"
VARYING = rf"{TOKEN}|{_IDS}|(?<=kill -9 )\d+|pid \d+ on [^)]+|^.*/agent\.db|( \d+[smh]\b)+"


def comparable(output):
    return [re.sub(VARYING, " * ", line).split() for line in output.splitlines()]


def type_in(command, directory):
    program, *arguments = shlex.split(command)
    with subprocess.Popen(
        [*PROGRAMS[program], *arguments], cwd=directory, stdout=subprocess.PIPE, text=True
    ) as process:
        output = ""
        for line in process.stdout:
            output += line
            if line.endswith(f"kill -9 {process.pid}\n"):
                process.send_signal(signal.SIGKILL)
    if process.returncode == -signal.SIGKILL:
        return output + "Killed\n"
    assert process.returncode == ("1 stuck" in output), f"{command} failed:\n{output}"
    return output


@pytest.mark.slow
def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    token, kills = "", 0
    for block in blocks(TUTORIAL.read_text("utf-8")):
        if name := re.search(r'title="(.*?)"', block["options"]):
            (tmp_path / name[1]).write_text(block["body"])
        elif block["language"] == "console":
            for part in re.split(r"(?m)^\$ ", block["body"])[1:]:
                command, _, shown = part.partition("\n")
                output = type_in(re.sub(TOKEN, token, command), tmp_path)
                assert comparable(output) == comparable(shown), f"{command} printed\n{output}"
                token = [token, *re.findall(TOKEN, output)][-1]
                kills += output.endswith("Killed\n")
    assert kills == 2
    assert token
