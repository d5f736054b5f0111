"""Finding the intents that a `Filter` means, through the index that narrows them down most.

A search is many short reads, not one snapshot, so it holds nothing up and can stop at any point.
"""

import functools
import heapq
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from journal.admin.filters import Filter
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model.errors import check_seconds
from journal.model.records import OPEN_STATES
from journal.store.database import Database, Tx
from journal.store.format.backup import Progress
from journal.store.operator import indexes, inspection, matching
from journal.store.operator.error_groups import UNTRACED
from journal.store.operator.matching import PAGE, Match, Wanted
from journal.store.queries import catalog, intents

T = TypeVar("T")

_IDS_A_READ = 10_000
_NOT_A_MATCH = ""
"""The state of a marker, with which a scan tells the merge how far it has got. Without those, the
other states' matches would wait for the scan's next one, which may be a million rows away."""


def search(
    database: Database,
    engine: Engine,
    where: Filter,
    *,
    oldest_first: bool,
    progress: Progress | None = None,
) -> Iterator[Match]:
    """The matches in the order of their ids, each once."""
    sources = _Search(database, engine, where, oldest_first, progress).sources()
    merged = heapq.merge(*sources, key=lambda match: match.id, reverse=not oldest_first)
    matches = (match for match in merged if match.state != _NOT_A_MATCH)
    return (next(same) for _, same in itertools.groupby(matches, lambda match: match.id))


class _Search:
    def __init__(
        self,
        database: Database,
        engine: Engine,
        where: Filter,
        oldest_first: bool,
        progress: Progress | None,
    ) -> None:
        self._database, self._engine, self._where = database, engine, where
        self._oldest_first, self._progress = oldest_first, progress
        now, (first, last) = database.read(lambda tx: (tx.now, inspection.id_range(tx)))
        ages = where.older_than, where.newer_than, where.since
        before, after, since = (
            None if age is None else max(now - check_seconds(age, "an age"), 0) for age in ages
        )
        self._wanted = Wanted(
            *(engine.domain, where.states(), where.kind, where.key, where.key_like, where.subject),
            parent=where.parent,
            error=where.error,
            payload=where.payload,
            created_before=before,
            created_since=after,
            settled_since=since,
            due=where.due,
            group=where.group,
        )
        stop = last + 1 if where.before_id is None else min(last + 1, where.before_id)
        self._ids = range(max(first, (where.after_id or 0) + 1), stop)

    def sources(self) -> list[Iterator[Match]]:
        wanted = self._wanted
        if self._where.ids is not None:
            return [self._among(self._where.ids)]
        if wanted.parent is not None:
            return [self._among(self._read(indexes.children, wanted.parent))]
        if start := wanted.key or re.split(r"[*?]", wanted.key_like or "")[0]:
            find = functools.partial(indexes.keyed, whole=wanted.key is not None)
            if (ids := self._read(find, wanted.domain, wanted.kind, start)) is not None:
                return [self._among(ids)]
        if wanted.subject is not None:
            return [self._walk("subject", subject=wanted.subject[: catalog.SUBJECT_CHARS])]
        if wanted.error is None:
            return [self._in_state(state, wanted.kind) for state in wanted.states]
        if wanted.settled_since is None and not wanted.error.startswith(UNTRACED):
            return [self._walk("error", error=wanted.error)]
        kind = wanted.error.removeprefix(UNTRACED) if wanted.error.startswith(UNTRACED) else None
        troubled = (state for state in wanted.states if state in (*OPEN_STATES, "failed"))
        return [self._in_state(state, kind) for state in troubled]

    def _in_state(self, state: str, kind: str | None) -> Iterator[Match]:
        wanted = self._wanted
        if state in OPEN_STATES:
            return self._among(self._read(indexes.open_in_state, wanted.domain, state))
        if state == "done":
            return self._done(kind)
        if (since := max(wanted.settled_since or 0, wanted.created_since or 0)) > 0:
            return self._among(self._read(indexes.unsuccessful_since, wanted.domain, state, since))
        index: indexes.Walk = "unsuccessful of a kind" if kind else "unsuccessful"
        return self._walk(index, self._by_age, state=state, kind=kind)

    def _done(self, kind: str | None) -> Iterator[Match]:
        ids, wanted = self._by_age, self._wanted
        if not wanted.settled_since:
            return self._done_among(ids, kind)
        ids, earlier = self._read(indexes.settled_since, wanted.domain, ids, wanted.settled_since)
        late = (match for match in self._among(earlier) if match.state == "done")
        both = self._done_among(ids, kind), late
        return heapq.merge(*both, key=lambda match: match.id, reverse=not self._oldest_first)

    def _done_among(self, ids: range, kind: str | None) -> Iterator[Match]:
        if kind is None:
            return self._scan([ids])
        if not self._database.is_local:
            return self._walk("settled of a kind", ids, state="done", kind=kind)
        unnoted = range(self._read(catalog.first_unnoted), ids.stop)
        noted = self._read(catalog.blocks_of, self._wanted.domain, kind)
        blocks = [*(each for each in noted if each.start < unnoted.start), unnoted]
        return self._scan([_overlap(each, ids) for each in blocks])

    @functools.cached_property
    def _by_age(self) -> range:
        """No index has the times at which rows were recorded, but ids follow the clock closely.

        They say nothing of when a row settled: the oldest may have been retried just now.
        """
        ends = self._wanted.created_since, self._wanted.created_before
        return self._read(indexes.recorded_between, self._ids, *ends)

    def _among(self, candidates: Iterable[int]) -> Iterator[Match]:
        ids = self._ordered(sorted({each for each in candidates if each in self._ids}))
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            found = self._read(matching.of_ids, self._wanted, page)
            yield from self._ordered(sorted(self._as_shown(found)))
            self._reached(page[-1])

    def _walk(
        self, index: indexes.Walk, ids: range | None = None, **values: Any
    ) -> Iterator[Match]:
        left, values["domain"] = self._ids if ids is None else ids, self._wanted.domain
        while left and (page := self._read(indexes.walk, index, left, self._oldest_first, values)):
            yield from self._among(page)
            left = matching.remainder(left, page, self._oldest_first)

    def _scan(self, ranges: list[range]) -> Iterator[Match]:
        wanted, up = self._wanted._replace(states=["done"]), self._oldest_first
        for left in self._ordered(ranges):
            # Asking for the next id that exists leaps over what was pruned.
            while (edge := self._read(inspection.edge_of, left, up)) is not None:
                yield Match(edge, None, _NOT_A_MATCH)
                near = (
                    range(edge, edge + _IDS_A_READ) if up else range(edge - _IDS_A_READ, edge + 1)
                )
                part = near = _overlap(near, left)
                while part:
                    found, part = self._read(matching.in_range, wanted, part, up)
                    yield from self._as_shown(found)
                left = range(near.stop, left.stop) if up else range(left.start, near.start)
                self._reached(near[-1] if up else near[0])

    def _as_shown(self, found: list[Match]) -> list[Match]:
        """If the filter asks for that, drop those that only a redacted value matched."""
        fields = self._where.payload
        if not (found and fields and self._where.redacted):
            return found

        def keep(tx: Tx) -> list[Match]:
            redactor = Redactor(self._engine, tx)
            return [
                match
                for match in found
                if (row := intents.peek(tx, match.id))
                and matching.has_fields(redactor.stored(row, row.payload), fields)
            ]

        return self._database.read(keep)

    def _ordered(self, ascending: Sequence[T]) -> Sequence[T]:
        return ascending if self._oldest_first else ascending[::-1]

    def _reached(self, intent_id: int) -> None:
        if self._progress is not None:
            ids = self._ids
            done = intent_id + 1 - ids.start if self._oldest_first else ids.stop - intent_id
            self._progress(done, len(ids))

    def _read(self, query: Callable[..., T], *arguments: Any) -> T:
        return self._database.read(lambda tx: query(tx, *arguments))


def _overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))
