"""Reading values that are stored in chunks, for people to look at."""

import math

from journal.model.codec.large import REFERENCE, Reference
from journal.store.database import Tx
from journal.store.queries import chunks
from journal.store.sql import as_json

FOR_A_GLANCE = 2**20
"""The bytes to read where only the start of each value is shown."""


class LargeValues:
    """Reads them until it has no room left. A chat's 200 snapshots are small on disk, and would
    be hundreds of megabytes on a page that is made again each second."""

    def __init__(self, tx: Tx, most_bytes: int | None) -> None:
        self._tx, self._room = tx, math.inf if most_bytes is None else most_bytes

    def shown(self, text: str) -> str:
        """JSON for a column's text: the value, or words on why it is not there."""
        try:
            size = Reference.parse(text).size if text.startswith(REFERENCE) else 0
        except ValueError:
            size = 0  # `chunks.shown` says what is wrong with it.
        if size > self._room:
            return as_json(f"[a value of {size:,} bytes]")
        self._room -= size
        return chunks.shown(self._tx, text)
