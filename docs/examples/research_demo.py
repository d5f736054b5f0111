"""Serves research_agent.py, reads its stream as its page does, and kills the server twice.

python research_demo.py
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path

from tenacity import retry, stop_after_delay, wait_fixed

with socket.create_server(("127.0.0.1", 0)) as unused:
    PORT = unused.getsockname()[1]

texts: dict[str, str] = {}
cursor = "0"


@retry(wait=wait_fixed(0.1), stop=stop_after_delay(60), reraise=True)  # The server is starting.
def request(method: str, path: str):
    connection = HTTPConnection("127.0.0.1", PORT, timeout=60)
    connection.request(method, path, headers={"Last-Event-ID": cursor, "Connection": "close"})
    return connection.getresponse()


@contextlib.contextmanager
def server_to_kill(directory: str):
    command = [sys.executable, "-m", "uvicorn", "research_agent:app", "--port", str(PORT)]
    command += ["--app-dir", str(Path(__file__).resolve().parent), "--log-level", "error"]
    with subprocess.Popen(command, cwd=directory) as server:
        try:
            yield
        finally:
            server.kill()


def read_stream(until: str | None = None) -> list[str]:
    """Go on from the last event, as far as the text `until`, or else to the bill."""
    global cursor
    with request("GET", "/1/events") as stream:
        for line in stream:
            field, _, value = line.decode().strip().partition(": ")
            if field == "id":
                cursor = value
            elif field == "data" and isinstance(data := json.loads(value), list):
                return data
            elif field == "data":
                step = data["step"]
                texts[step] = "" if data["reset"] else texts.get(step, "") + data["text"]
                if until and until in texts[step]:
                    return []
    return read_stream(until)  # The server ends a stream that is quiet.


with tempfile.TemporaryDirectory() as directory:
    with server_to_kill(directory):
        request("GET", "/").close()
        read_stream(until="?")
        print("plan:  ", texts["plan"].strip())
        print("agent: ", texts.popitem()[1])
    print("-- kill -9 while it waits; restart, and approve")
    with server_to_kill(directory):
        request("POST", "/1/approve").close()
        read_stream(until="Moon")
        print("report:", texts["write"] + "...")
    print("-- kill -9 while it writes; restart")
    with server_to_kill(directory):
        bill = Counter(read_stream())
        print("report:", texts["write"].strip())
    print("bill:  ", ", ".join(f"{call} x{times}" for call, times in sorted(bill.items())))
