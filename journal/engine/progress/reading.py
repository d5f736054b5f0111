"""Progress as any process reads it."""

from journal.engine.core import Engine
from journal.model.records import Record, Row, snapshot
from journal.store.database import Tx
from journal.store.queries import progress


def record_of(tx: Tx, row: Row) -> Record:
    """The row's `Record`, with its status."""
    return snapshot(row, progress.status(tx, row)[0])


def steps_in_flight(engine: Engine, tx: Tx, row: Row) -> dict[str, float]:
    """When each of the row's running steps began. A dead owner runs none, whatever it left."""
    found = progress.in_flight(tx, row) if row.state == "running" else {}
    return {} if found and engine.owner.liveness(tx, row.owner_id) == "exited" else found
