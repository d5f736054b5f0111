"""Deleting settled intents, beside whoever is working."""

import functools
import json
import time
import weakref

import msgspec

from journal.admin import access
from journal.admin.access import Age, JournalLike
from journal.engine.core import Engine
from journal.model.errors import check_seconds
from journal.store.database import Tx
from journal.store.format.backup import Progress
from journal.store.operator import indexes, inspection, pruning
from journal.store.operator.pruning import Candidate


class Pruned(msgspec.Struct):
    """How many rows `prune` deleted.

    Attributes:
        intents: Intents, each with its steps and its history.
        kept: Intents that are old enough and were kept, because they are still needed.
        owners: Records of processes that have ended.
        senders: Records of message senders.
        receipts: Receipts of commits, which only PostgreSQL keeps.
    """

    intents: int = 0
    kept: int = 0
    owners: int = 0
    senders: int = 0
    receipts: int = 0


def prune(journal: JournalLike, older_than: Age, *, progress: Progress | None = None) -> Pruned:
    """Delete the domain's intents that settled long ago. Their keys can then run again.

    Args:
        journal: The journal, which need not be open.
        older_than: How long ago an intent must have settled.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        How much was deleted.
    """
    age = check_seconds(older_than, "older_than")
    engine = access.for_writing(journal)
    sweep = engine.read(lambda tx: _Sweep(tx, age, whole=True))
    while not sweep.is_over:
        began, before = time.monotonic(), sweep.pruned.intents
        sweep.advance(engine)
        if sweep.pruned.intents > before and engine.database.is_local:
            time.sleep(time.monotonic() - began)  # Its one write lock is not handed on fairly.
        if progress is not None:
            progress(len(sweep.ids) - len(sweep.left), len(sweep.ids))
    return sweep.pruned


def prune_expired(engine: Engine, keep_seconds: float) -> bool:
    """Prune one batch, for `Journal(keep=)`. True if the pass that it is part of has more to do."""
    sweep = _under_way.pop(engine, None) or engine.read(lambda tx: _Sweep(tx, keep_seconds))
    sweep.advance(engine)
    if not sweep.is_over:
        _under_way[engine] = sweep
    return not sweep.is_over


class _Sweep:
    """One pass over the intents in the order of their ids, and then over what they leave behind.

    Unless it is `whole`, it ends where the intents that are too young to have expired begin.
    """

    def __init__(self, tx: Tx, age: float, *, whole: bool = False) -> None:
        first, last = inspection.id_range(tx)
        self._before, self.ids = max(tx.now - age, 0), range(max(first, 1), last + 1)
        if not whole:
            self.ids = indexes.recorded_between(tx, self.ids, None, self._before)
        self.left, self.pruned = self.ids, Pruned()
        self._guarded: set[str] = set()
        self._used_by_forks: set[int] | None = None
        self._leftovers = list(pruning.LEFTOVERS)
        self.is_over = False

    def advance(self, engine: Engine) -> None:
        """At most one transaction that writes."""
        if self.left:
            self._some_intents(engine)
        elif self._leftovers:
            self._some_leftovers(engine, self._leftovers[0])
        else:
            engine.write(lambda tx: pruning.forget_empty_blocks(tx, engine.domain), "pruned blocks")
            self.is_over = True

    def _some_intents(self, engine: Engine) -> None:
        domain, after = engine.domain, self.left.start - 1
        old, until = engine.read(lambda tx: pruning.old_rows(tx, domain, self._before, after))
        old = [
            row._replace(is_wanted=True) if self._is_used_by_fork(engine, row) else row
            for row in old
        ]
        if going := _unneeded(old, self._guarded):
            delete = functools.partial(
                pruning.delete, domain=domain, rows=going, before=self._before
            )
            if not engine.write(delete, "a pruned batch"):
                return
        self.pruned.intents += len(going)
        self.pruned.kept += len(old) - len(going)
        self.left = range(until + 1, self.left.stop)

    def _is_used_by_fork(self, engine: Engine, row: Candidate) -> bool:
        """Whether the retry of a fork would need it. That reads every failure, so once a pass."""
        if row.parent_id is None:
            return False
        if self._used_by_forks is None:
            self._used_by_forks = engine.read(
                lambda tx: pruning.used_by_failed_forks(tx, engine.domain, self._before)
            )
        return row.id in self._used_by_forks

    def _some_leftovers(self, engine: Engine, name: str) -> None:
        count = engine.write(
            lambda tx: pruning.delete_leftovers(tx, name, engine.domain, self._before),
            f"pruned {name}",
        )
        setattr(self.pruned, name, getattr(self.pruned, name) + count)
        if count < pruning.BATCH:
            self._leftovers.remove(name)


_under_way = weakref.WeakKeyDictionary[Engine, _Sweep]()


def _unneeded(rows: list[Candidate], guarded: set[str]) -> list[Candidate]:
    """Rows come in the order of their ids, so a parent is judged before its children.

    A child stays while its parent does, or a replay of the parent would run it again. A kept row
    that could be retried adds its subjects to `guarded`: what came after it on them must stay,
    for that retry to be refused.
    """
    going: dict[int, Candidate] = {}
    for row in rows:
        subjects = json.loads(row.subjects or "[]")
        has_parent = row.living_parent is not None and row.living_parent not in going
        if not has_parent and not row.is_wanted and guarded.isdisjoint(subjects):
            going[row.id] = row
        elif has_parent and row.state != "done":
            guarded.update(subjects)
    return list(going.values())
