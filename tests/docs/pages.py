"""Reading a Markdown page: its examples, its links and its headings."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

_FENCED = re.compile(
    r"^(?P<indent> *)(?P<fence>`{3,})(?P<language>\w*)(?P<options>.*)\n"
    r"(?P<body>(?s:.*?))^ *(?P=fence) *$",
    re.M,
)
_LINK = re.compile(r"\]\(([^)\s]+)|(?:src|href)=\"([^\"]+)\"|^\[[^]]+\]: +(\S+)", re.M)

# Printed after each block, so that each is held to its own output.
_END_OF_BLOCK = "__name__ == '__main__' and __import__('os').write(1, b'\\0')\n"


# A crash test makes a journal in each trial, and Alembic would take most of that time. One run
# beforehand lets the forked trials inherit compiled statements.
_RUN_WITH_READY_MADE_TABLES = f"""
import runpy, sys, tempfile
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import ready_made
ready_made.revisions.run = ready_made.run
with tempfile.TemporaryDirectory() as directory:
    with ready_made.Journal(directory + "/journal.db") as journal:
        journal.operation("warm")(lambda intent, _: intent.step("up", int)).run(None, key="k")
        journal.recover()
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@dataclass
class Example:
    line: int
    code: str
    output: str | None = None


def blocks(text):
    """The fenced blocks, as matches with a `language`, `options` and a `body`."""
    return _FENCED.finditer(text)


def examples(text):
    """The `python` blocks, each with the `text` block that directly follows it, if any."""
    found, code_ended_at = [], None
    for block in blocks(text):
        body = re.sub(f"(?m)^{block['indent']}", "", block["body"])
        follows_code = code_ended_at and not text[code_ended_at : block.start()].strip()
        if block["language"] == "python":
            found.append(Example(text.count("\n", 0, block.start("body")) + 1, body))
        elif block["language"] == "text" and follows_code:
            found[-1].output = body
        code_ended_at = block.end() if block["language"] == "python" else None
    return found


def check_examples(page, scratch):
    """Run the page's examples as one script, whose line numbers are the page's."""
    found, source = examples(page.read_text("utf-8")), ""
    for example in found:
        source += "\n" * (example.line - 1 - source.count("\n")) + example.code + _END_OF_BLOCK
    script, directory = scratch / f"{page.stem}_page.py", scratch / "work"
    script.write_text(source)
    directory.mkdir()
    commands = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": commands, "PYTHONUNBUFFERED": "1"}
    environment.pop("JOURNAL_DB", None)
    launcher = ["-c", _RUN_WITH_READY_MADE_TABLES] if "crash_test(" in source else []
    ran = subprocess.run(
        [sys.executable, *launcher, script],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, f"{page.name} exited with {ran.returncode}:\n{ran.stderr}"
    outputs = ran.stdout.split("\0")[:-1]
    assert len(outputs) == len(found), f"{page.name} exited before its last example ended"
    for example, output in zip(found, outputs, strict=True):
        assert example.output in (None, output), (
            f"{page.name}:{example.line} printed\n{output}\nwhere the page says\n{example.output}"
        )


def _anchors(page):
    headings = re.findall(r"(?m)^#+ +(.*?) *$", _FENCED.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    """The relative links that lead to no file, or to no heading in it."""
    prose = re.sub(r"`[^`\n]*`", "", _FENCED.sub("", page.read_text("utf-8")))
    broken = []
    for link in map("".join, _LINK.findall(prose)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        names_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (names_heading and url.fragment not in _anchors(target)):
            broken.append(link)
    return broken
