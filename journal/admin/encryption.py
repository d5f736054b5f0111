"""Encrypting a journal that holds data, and rotating its key."""

import contextlib
from collections.abc import Callable

from journal.admin import access
from journal.admin.access import JournalLike
from journal.store.opening import open_database
from journal.store.operator import encrypting
from journal.store.operator.encrypting import Encrypted


def encrypt(
    journal: JournalLike, *, progress: Callable[[int, int], None] | None = None
) -> Encrypted:
    """Encrypt the values of every domain with the first of the journal's `encryption_keys`.

    If this is interrupted, call it again. Processes that write with that key may go on working.

    Args:
        journal: It must also have every key that the values have now.
        progress: Called with how many columns are done, and how many there are.

    Returns:
        What was done, and which keys are no longer needed.

    Raises:
        Refused: A key is missing, or a live process writes with another.
        SchemaError: A live process writes with no key.
        Unreadable: Some values are damaged. All the others have been encrypted.
    """
    engine = access.for_writing(journal)
    own = engine.database
    target = own.path or own.url  # type: ignore[attr-defined]
    apart = open_database(target, busy_timeout=engine.settings.busy_timeout, keys=own.keys)
    with contextlib.closing(apart):
        return encrypting.rewrite(apart, engine.settings.machine, progress or (lambda *_: None))
