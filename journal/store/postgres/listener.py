"""Waking a worker, by LISTEN and NOTIFY, when another process has committed work.

A lost notification costs only time, since polling finds the same work. So errors here are only
logged, and behind a pooler nothing listens at all.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

import psycopg

from journal.store.postgres.pool import Pool
from journal.store.postgres.tx import CHANNEL
from journal.store.postgres.writes import ANNOUNCE_GAP_S

log = logging.getLogger("journal")

_PATIENCE_S = 1.0


@contextlib.contextmanager
def listening(pool: Pool, wake: Callable[[], None]) -> Iterator[None]:
    """While the block runs, call `wake` after any commit that announced work."""
    stopped = threading.Event()

    def listen() -> None:
        with pool.connect() as connection:
            if pool.has_pooler:
                # Notifications would go to whichever client is given that session next.
                stopped.set()
                return
            connection.execute(f"LISTEN {CHANNEL}".encode())
            wake()  # For whatever was announced while no one listened.
            while not stopped.is_set():
                if list(connection.notifies(timeout=_PATIENCE_S, stop_after=1)):
                    wake()
                    # The sender announces no further commit for this long, so look again after it.
                    stopped.wait(ANNOUNCE_GAP_S)
                    wake()

    def keep_listening() -> None:
        while not stopped.is_set():
            try:
                listen()
            except psycopg.Error as error:
                log.debug("not listening for a moment: %s", pool.explain(error))
                stopped.wait(_PATIENCE_S)

    threading.Thread(target=keep_listening, name="journal-listener", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
