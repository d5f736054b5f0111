"""The research agent, as its reader runs it: a real server, killed twice."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

DEMO = Path(__file__).parents[2] / "docs" / "examples" / "research_demo.py"
OUTPUT = """\
plan:   moon, sun, coasts, weather
agent:  Read 4 sources on tides. Write the report?
-- kill -9 while it waits; restart, and approve
report: The Moon ...
-- kill -9 while it writes; restart
report: The Moon pulls the sea. The Sun helps. Bays funnel the water. Storms add a surge.
bill:   plan x1, read coasts x1, read moon x1, read sun x1, read weather x1, write x1
"""


@pytest.mark.slow
def test_killed_while_it_waits_and_while_it_writes_it_pays_for_each_call_once(tmp_path):
    assert subprocess.check_output([sys.executable, DEMO], cwd=tmp_path, text=True) == OUTPUT
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_it_stops_on_sigterm_while_a_browser_follows_its_stream(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "research_agent:app", "--app-dir", DEMO.parent]
        command += ["--fd", str(listener.fileno())]
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                with httpx.Client(base_url=address, timeout=60, trust_env=False) as browser:
                    browser.get("/")
                    with browser.stream("GET", "/1/events"):
                        server.terminate()
                        assert server.wait(60) in (0, -signal.SIGTERM)
            finally:
                server.kill()
