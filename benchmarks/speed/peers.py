"""The floor and the peers. Each records, runs an empty effect and marks it done, durably."""

import contextlib
import json
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.speed.arena import in_process, one_by_one, spawn
from benchmarks.speed.callers import STYLES

Turns = Iterator[Callable[[], float]]

FLUSHED = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"


def payload(number: int) -> dict[str, int]:
    return {"number": number}


def effect(payload: object) -> None:
    """Empty, so that only the bookkeeping is timed."""


@contextlib.contextmanager
def floor(directory: Path, count: int, settles: bool = True) -> Turns:
    """A flushed insert, the effect and a flushed update; or the insert alone."""
    database = sqlite3.connect(directory / "floor.db", isolation_level=None)
    database.executescript(
        f"{FLUSHED}"
        "CREATE TABLE operations (id INTEGER PRIMARY KEY, state TEXT, payload TEXT, result TEXT)"
    )

    def operation(number: int) -> None:
        insert = "INSERT INTO operations (state, payload) VALUES ('running', ?)"
        row = database.execute(insert, (json.dumps(payload(number)),)).lastrowid
        effect(number)
        if settles:
            update = "UPDATE operations SET state = 'done', result = 'null' WHERE id = ?"
            database.execute(update, (row,))

    yield one_by_one(count, operation)


@contextlib.contextmanager
def plain_pair_write(directory: Path, count: int) -> Turns:
    def write(path: Path, content: bytes) -> None:
        with open(f"{path}.tmp", "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{path}.tmp", path)
        descriptor = os.open(directory, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

    yield one_by_one(count, lambda _: [write(directory / name, os.urandom(4096)) for name in "ab"])


@contextlib.contextmanager
def huey(directory: Path, count: int) -> Turns:
    from huey import SqliteHuey

    queue = SqliteHuey(filename=str(directory / "huey.db"), fsync=True)
    task = queue.task()(effect)

    def operation(number: int) -> None:
        task(payload(number))
        queue.execute(queue.dequeue())  # In this thread, so that no consumer's polling is timed.

    yield one_by_one(count, operation)


@contextlib.contextmanager
def persist_queue(directory: Path, count: int) -> Turns:
    from persistqueue import SQLiteAckQueue

    queue = SQLiteAckQueue(str(directory))

    def operation(number: int) -> None:
        queue.put(payload(number))
        effect(item := queue.get())
        queue.ack(item)

    def turn() -> float:
        queue.clear_acked_data(max_delete=0, keep_latest=0)  # Untimed; it slows as they pile up.
        return one_by_one(count, operation)()

    yield turn


def launch_dbos(
    target: Path | str, body: Callable[[Any], None] = effect, serves: bool = True, **config: Any
) -> Any:
    """Start DBOS with two workflows, plain and async, that call `body` with no step around it."""
    from dbos import DBOS

    url = target
    if isinstance(target, Path):
        with contextlib.closing(sqlite3.connect(target / "dbos.db")) as database:
            database.execute("PRAGMA journal_mode=WAL")  # Faster than its default, and as durable.
        url = f"sqlite:///{target / 'dbos.db'}"
    settings = {"name": "bench", "application_version": "1", "log_level": "ERROR"}
    DBOS(config={**settings, "system_database_url": url, **config})

    @DBOS.workflow(name="plain")
    def plain(value: Any) -> None:
        body(value)

    @DBOS.workflow(name="on_loop")
    async def on_loop(value: Any) -> None:
        body(value)

    if not serves:
        DBOS.listen_queues([])
    DBOS.launch()
    return plain, on_loop


@contextlib.contextmanager
def dbos(directory: Path, count: int, style: str = "one") -> Turns:
    from dbos import DBOS

    # Two connections queue in the process, which beats twenty polling for SQLite's lock.
    plain, on_loop = launch_dbos(directory, sys_db_pool_size=2)
    workflow = on_loop if style == "asyncio" else plain
    yield STYLES[style](count, lambda number: workflow(payload(number)))
    DBOS.destroy()


def _leave_dbos_workflows_open(directory: Path, count: int) -> None:
    from dbos import DBOS

    plain, _ = launch_dbos(directory, lambda _: threading.Event().wait(), max_executor_threads=1)
    for number in range(count):
        DBOS.start_workflow(plain, payload(number))
    os._exit(0)


def _recover_dbos(directory: Path, seconds: Any) -> None:
    from dbos import DBOS

    unfinished = "SELECT 1 FROM workflow_status WHERE status IN ('PENDING', 'ENQUEUED') LIMIT 1"
    with contextlib.closing(sqlite3.connect(directory / "dbos.db", timeout=60)) as database:
        assert database.execute(unfinished).fetchall()
        start = time.perf_counter()
        launch_dbos(directory, max_executor_threads=4, sys_db_pool_size=2)
        while database.execute(unfinished).fetchall():
            time.sleep(0.1)
        seconds.value = time.perf_counter() - start
    DBOS.destroy()


@contextlib.contextmanager
def dbos_recovery(directory: Path, count: int) -> Turns:
    def turn() -> float:
        seconds = spawn.Value("d")
        with tempfile.TemporaryDirectory(dir=directory) as own:
            in_process(_leave_dbos_workflows_open, Path(own), count)
            in_process(_recover_dbos, Path(own), seconds)
        return float(seconds.value / count)

    yield turn
