"""A graph's cache, as a replay must see it.

With no checkpointer a replay looks each node up again. It would find what its first run stored,
and skip the node's step, or miss what has expired since, and pay for the node.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace

from journal import Intent, current_intent
from journal.integrations.langgraph import context
from journal.integrations.langgraph.outcomes import Outcome

Entries = Mapping[FullKey, tuple[Any, int | None]]


class RecordedCache(BaseCache[Any]):
    def __init__(self, cache: BaseCache[Any]) -> None:
        super().__init__(serde=cache.serde)
        self._cache = cache

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        if (intent := _recording()) is None:
            return self._cache.get(keys)
        outcome = Outcome(None, {})

        def look_up() -> Any:
            return outcome.record(list(self._cache.get(keys).items()))

        hits = outcome.of(intent.step(intent.unique_name("cache"), look_up))
        return {key: value for key, value in hits if key in keys}

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        if (intent := _recording()) is None:
            return await self._cache.aget(keys)
        outcome = Outcome(None, {})

        async def look_up() -> Any:
            return outcome.record(list((await self._cache.aget(keys)).items()))

        hits = outcome.of(await intent.astep(intent.unique_name("cache"), look_up))
        return {key: value for key, value in hits if key in keys}

    def set(self, pairs: Entries) -> None:
        self._cache.set(pairs)

    async def aset(self, pairs: Entries) -> None:
        await self._cache.aset(pairs)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._cache.clear(namespaces)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self._cache.aclear(namespaces)


def _recording() -> Intent | None:
    return current_intent() if context.records_all.get() else None
