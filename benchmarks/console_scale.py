"""What each page of the console costs on a million rows against a hundred thousand.

    python benchmarks/console_scale.py [--rows 1000000] [--only sqlite|postgresql]

`large_journal.py` says what the journals hold. A page is timed from its request to its last byte.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from large_journal import GROUP, fill
from postgres_server import PostgresServer, find_binaries
from starlette.testclient import TestClient

from journal import Journal, console
from journal.console.progress import MEDIA_TYPE

ROUNDS = 7
PAGES = [
    "/",
    "/?span=24h",
    "/failures",
    "/intents",
    "/intents?state=open",
    "/intents?state=failed",
    "/intents?since=1h",
    "/intents?state=done&since=5m",
    "/intents?kind=rare",
    "/intents?key_like=key77777*",
    "/intents?subject=account9",
    "/intents?parent=100",
    "/intents?before=5000",
    f"/intents?error={GROUP}&since=24h",
    "/find?q=key777",
    "/intents/100",
    "/intents/100/fork",
    f"/bulk/retry?error={GROUP}&since=24h&state=failed",
    "/workers",
    "/schedules",
    "/limits",
    "/tasks",
]


def seconds(client, path):
    # Otherwise a slow search would answer early, with a progress bar in place of its rows.
    may_scan = path.startswith(("/intents?", "/bulk"))
    began = time.perf_counter()
    answer = client.get(path, headers={"Accept": MEDIA_TYPE} if may_scan else {})
    took = time.perf_counter() - began
    assert '"status": 200' in answer.text if may_scan else answer.is_success, answer.text
    return took


def compare(*targets):
    apps = (console.app(Journal(target), authorize=lambda *_: True) for target in targets)
    clients = [TestClient(app, base_url="http://127.0.0.1") for app in apps]
    for path in PAGES:
        times = [[seconds(client, path) for client in clients] for _ in range(ROUNDS)]
        few, many = map(statistics.median, zip(*times, strict=True))
        print(f"  {path:<54}{few * 1000:8.1f} ms {many * 1000:8.1f} ms {many / few:6.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    sizes = options.rows // 10, options.rows
    for dialect in [options.only] if options.only else ["sqlite", "postgresql"]:
        print(f"{dialect:<56}{sizes[0]:>11,} {sizes[1]:>11,}")
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            targets = str(scratch / "small.db"), str(scratch / "large.db")
            if dialect == "postgresql":
                binaries = find_binaries() or sys.exit("needs the PostgreSQL server's binaries")
                server = stack.enter_context(PostgresServer(binaries))
                targets = server.new_database(), server.new_database()
            for target, rows in zip(targets, sizes, strict=True):
                fill(target, rows)
            compare(*targets)


if __name__ == "__main__":
    main()
