"""Pointing an application's own `Journal` at a database that a test may spoil."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from journal.app import Journal
from journal.engine.core import Engine
from journal.model.errors import InvalidInput
from journal.model.flow import Limit
from journal.store.database import Target, Tx
from journal.store.opening import open_database
from journal.store.queries import limits


@contextlib.contextmanager
def temporary_journal(journal: Journal, target: Target | None = None) -> Iterator[Journal]:
    """Point your application's journal at a throwaway database, for a `with` block.

    Its own database is not changed, even if the application calls `open`. If that is in use
    already, as after a `journal.limit()` at import, its limits are defined in the temporary one
    too. After the block, `journal` is as it was before.

    Args:
        journal: The application's journal.
        target: The database to use. By default, a new SQLite file.

    Yields:
        The same journal.

    Raises:
        InvalidInput: `journal` is not a `Journal`.
    """
    if not isinstance(journal, Journal):
        raise InvalidInput(f"pass your application's Journal, not {journal!r:.80}")
    with contextlib.ExitStack() as stack:
        if target is None:
            target = Path(stack.enter_context(tempfile.TemporaryDirectory()), "journal.db")
        engine, defined = journal._engine, _limits_of(journal._engine)
        stack.callback(engine.become, engine.owner)
        for name in "_target", "_is_redirected":
            stack.callback(setattr, journal, name, getattr(journal, name))
        engine.become(engine.new_owner(open_database(target, keys=engine.settings.encryption_keys)))
        journal._target, journal._is_redirected = target, True
        stack.enter_context(journal)
        for limit in defined:
            define = functools.partial(limits.define, domain=engine.domain, limit=limit)
            engine.write(define, f"the limit {limit.name!r}")
        yield journal


def _limits_of(engine: Engine) -> list[Limit]:
    """Without them, whatever names a limit would never start."""

    def load_all(tx: Tx) -> list[Limit]:
        found = (limits.load(tx, engine.domain, name) for name in limits.names(tx, engine.domain))
        return list(filter(None, found))

    is_in_use = engine.owner.id and not engine.owner.closing
    return engine.read(load_all) if is_in_use else []
