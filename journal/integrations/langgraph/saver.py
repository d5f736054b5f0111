"""A LangGraph checkpointer in the journal's own tables."""

import functools
import itertools
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from journal import InvalidInput, Journal
from journal.integrations.langgraph import pruning, values
from journal.integrations.langgraph.barrier import CheckpointBarrier
from journal.integrations.langgraph.storage import Storage
from journal.model.text import check_name
from journal.store.database import Tx
from journal.store.queries import checkpoints
from journal.store.queries.checkpoints import Address, Heading, Saved, Write

Change = tuple[Callable[[Tx], object], str]
"""A transaction's work, and its name for people."""


class JournalSaver(BaseCheckpointSaver[int]):
    """Keeps a graph's checkpoints in `journal`, apart from those of its other domains.

    One object serves blocking and async graphs. Each write is on disk when it returns. The
    checkpoints of a thread share what they have in common, so a thread grows with its text.

    Args:
        journal: The journal whose database holds the checkpoints.
        serde: LangGraph's serializer for the values. The default stores only data, and imports
            and calls nothing that stored data names.

    Raises:
        InvalidInput: If `journal` is not a `Journal`.
    """

    def __init__(self, journal: Journal, *, serde: SerializerProtocol | None = None) -> None:
        if not isinstance(journal, Journal):
            raise InvalidInput(f"JournalSaver takes a Journal, not {type(journal).__name__}")
        super().__init__(serde=serde or values.DataOnly())
        self.journal = journal
        self.storage = Storage(journal)
        self.barrier = CheckpointBarrier(self.storage)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self.storage.read(self._getting(config))
        return saved and self._decoded(saved)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await self.storage.aread(self._getting(config))
        return saved and self._decoded(saved)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        found = self.storage.read(self._listing(config, before, None if filter else limit))
        for load in self._loads(found, filter, limit):
            if saved := self.storage.read(load):
                yield self._decoded(saved)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = await self.storage.aread(self._listing(config, before, None if filter else limit))
        for load in self._loads(found, filter, limit):
            if saved := await self.storage.aread(load):
                yield self._decoded(saved)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        address = self._address_of(config, checkpoint["id"])
        with self.barrier.writing(address):
            self.storage.write(*self._checkpoint_transaction(address, config, checkpoint, metadata))
        return _config(address)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        address = self._address_of(config, checkpoint["id"])
        with self.barrier.writing(address):
            await self.storage.awrite(
                *self._checkpoint_transaction(address, config, checkpoint, metadata)
            )
        return _config(address)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        address = self._address_of(config, config["configurable"]["checkpoint_id"])
        with self.barrier.writing(address):
            self.storage.write_with_next(
                *self._writes_transaction(address, writes, task_id, task_path)
            )

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        address = self._address_of(config, config["configurable"]["checkpoint_id"])
        with self.barrier.writing(address):
            await self.storage.awrite(
                *self._writes_transaction(address, writes, task_id, task_path)
            )

    def delete_thread(self, thread_id: str) -> None:
        self.prune([thread_id], strategy="delete")

    async def adelete_thread(self, thread_id: str) -> None:
        await self.aprune([thread_id], strategy="delete")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        self.storage.write(*self._pruning(thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self.storage.awrite(*self._pruning(thread_ids, strategy))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self.storage.write(*self._deleting_runs(run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self.storage.awrite(*self._deleting_runs(run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self.storage.write(*self._copying(source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self.storage.awrite(*self._copying(source_thread_id, target_thread_id))

    def thread_of(self, config: RunnableConfig) -> str:
        return _name(config.get("configurable", {}).get("thread_id"), "thread_id")

    def _address_of(self, config: RunnableConfig, checkpoint_id: str) -> Address:
        given, thread_id = config.get("configurable", {}), self.thread_of(config)
        return Address(
            self.storage.domain, thread_id, given.get("checkpoint_ns", ""), checkpoint_id
        )

    def _getting(self, config: RunnableConfig) -> Callable[[Tx], Saved | None]:
        address = self._address_of(
            config, config.get("configurable", {}).get("checkpoint_id") or ""
        )
        self.barrier.expect(config)
        known = address._asdict()
        if not address.checkpoint_id:
            del known["checkpoint_id"]
        return functools.partial(checkpoints.newest, **known)

    def _listing(
        self, config: RunnableConfig | None, before: RunnableConfig | None, limit: int | None
    ) -> Callable[[Tx], Sequence[Heading]]:
        given = (config or {}).get("configurable", {})
        self.barrier.expect(config or {})
        wanted = {
            "domain": self.storage.domain,
            "thread_id": _name(given["thread_id"], "thread_id") if "thread_id" in given else None,
            "namespace": given.get("checkpoint_ns"),
            "checkpoint_id": given.get("checkpoint_id") or None,
            "before": (before or {}).get("configurable", {}).get("checkpoint_id") or None,
        }
        known = {name: value for name, value in wanted.items() if value is not None}
        return lambda tx: checkpoints.headings(tx, limit and max(limit, 0), **known)

    def _loads(
        self, found: Iterable[Heading], wanted: dict[str, Any] | None, limit: int | None
    ) -> Iterator[Callable[[Tx], Saved | None]]:
        """One read for each match, so that a long history is never in memory at once."""

        def matches(heading: Heading) -> bool:
            metadata = self._metadata(heading) if wanted else {}
            return all(metadata.get(name) == value for name, value in (wanted or {}).items())

        for heading in itertools.islice(filter(matches, found), limit and max(limit, 0)):
            yield functools.partial(checkpoints.newest, **heading.address._asdict())

    def _metadata(self, heading: Heading) -> Any:
        return values.decode(self.serde, heading.metadata)

    def _decoded(self, saved: Saved) -> CheckpointTuple:
        address, parent_id, _ = saved.heading
        return CheckpointTuple(
            _config(address),
            values.decode(self.serde, saved.value),
            self._metadata(saved.heading),
            _config(address._replace(checkpoint_id=parent_id)) if parent_id else None,
            [
                (each.task_id, each.channel, values.decode(self.serde, each[-2:]))
                for each in saved.writes
            ],
        )

    def _checkpoint_transaction(
        self,
        address: Address,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
    ) -> Change:
        metadata = get_checkpoint_metadata(config, metadata)
        run_id = _name(metadata["run_id"], "run_id") if metadata.get("run_id") else None
        parent_id = config["configurable"].get("checkpoint_id")
        heading = Heading(address, parent_id, values.encode(self.serde, metadata))
        value = self._stored(checkpoint)
        return lambda tx: checkpoints.put(tx, heading, run_id, *value), "a graph's checkpoint"

    def _stored(self, value: object) -> tuple[str, Any]:
        value_type, data = values.encode(self.serde, value)
        return value_type, checkpoints.prepared(data)

    def _writes_transaction(
        self, address: Address, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Change:
        rows = [
            Write(task_path, task_id, WRITES_IDX_MAP.get(channel, n), channel, *self._stored(value))
            for n, (channel, value) in enumerate(writes)
        ]
        return lambda tx: checkpoints.put_writes(tx, address, rows), "the writes of a graph's task"

    def _pruning(self, thread_ids: Sequence[str], strategy: str) -> Change:
        if strategy not in ("keep_latest", "delete"):
            raise InvalidInput(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        domain, threads = self.storage.domain, _names(thread_ids, "thread_id")

        def work(tx: Tx) -> None:
            for thread_id in threads:
                if strategy == "delete":
                    checkpoints.delete_thread(tx, domain, thread_id)
                else:
                    found = checkpoints.headings(tx, None, domain=domain, thread_id=thread_id)
                    checkpoints.delete(tx, pruning.superseded(found, self._metadata))

        return work, "the deletion of a graph's checkpoints"

    def _deleting_runs(self, run_ids: Sequence[str]) -> Change:
        domain, runs = self.storage.domain, _names(run_ids, "run_id")

        def work(tx: Tx) -> None:
            for run_id in runs:
                found = checkpoints.headings(tx, None, domain=domain, run_id=run_id)
                checkpoints.delete(tx, (heading.address for heading in found))

        return work, "the deletion of a graph's checkpoints"

    def _copying(self, source: str, target: str) -> Change:
        domain, threads = self.storage.domain, _names([source, target], "thread_id")
        return lambda tx: checkpoints.copy_thread(tx, domain, *threads), "a copy of a thread"


def _name(value: object, what: str) -> str:
    """LangGraph also allows a number or a UUID."""
    if value is None:
        raise InvalidInput(f"a checkpointer needs config={{'configurable': {{{what!r}: ...}}}}")
    return check_name(str(value), what)


def _names(several: Sequence[object], what: str) -> Sequence[str]:
    if isinstance(several, str):
        raise InvalidInput(f"pass a list of {what}s, not the string {several!r:.80}")
    return [_name(each, what) for each in several]


def _config(address: Address) -> RunnableConfig:
    return {
        "configurable": {
            "thread_id": address.thread_id,
            "checkpoint_ns": address.namespace,
            "checkpoint_id": address.checkpoint_id,
        }
    }
