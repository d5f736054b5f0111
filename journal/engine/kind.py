"""A kind of intent: its handlers and its rules. Built-in kinds and users' operations are alike."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from journal.model import redaction
from journal.model.annotations import annotation, signature
from journal.model.codec import MAX_BYTES, Codec, plain, same_value
from journal.model.errors import KeyConflict
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.store.database import Tx

BUILT_IN_PREFIXES = ("files.", "messages.", "processes.", "schedules.timer", "tasks.")

Handler = Callable[[Any, Any], Any]


@dataclass
class Kind:
    name: str
    handler: Handler
    """Called with the `Intent` and the payload. Its annotations give the stored types."""
    retry: RetryPolicy = field(default_factory=RetryPolicy)
    version: int = 1
    at_most_once: bool = False
    flush_result: bool = True
    probe: Handler | None = None
    undo: Handler | None = None
    upgrade: Callable[[Any, int], Any] | None = None
    max_bytes: int = MAX_BYTES
    attempt_timeout: float | None = None
    attended: bool = False
    redact: tuple[str, ...] = ()
    priority: int | None = None
    limit: str | None = None

    default_retry: bool = False
    """It stands in for code that this process lacks, and its caller has named no `retry`."""

    state_read: tuple[str, ...] = ()
    """The names in `intent.state` that its last run in this process used."""

    local: bool = False
    """About one machine's files or processes, and so never run on another."""
    protected: bool = False
    """Cannot be cancelled once it has started, because that would leave it half done."""
    passive: bool = False
    """Delivered to whoever asks for the head of its queue, so no worker or recovery runs it."""
    gate: Callable[[Tx, Row], str | None] | None = None
    """Says why this process must leave a pending row alone for now. It only reads."""
    on_claim: Callable[[Tx, Row], None] | None = None
    """Runs in the transaction that claims a row."""
    on_release: Callable[[Tx, Row], None] | None = None
    """Runs in the transaction that makes a row pending again after an attempt."""
    on_settle: Callable[[Tx, Row], None] | None = None
    """Runs in the transaction that gives a row any final state."""

    @functools.cached_property
    def is_built_in(self) -> bool:
        return self.name.startswith(BUILT_IN_PREFIXES)

    @functools.cached_property
    def intent_words(self) -> str:
        return f"the intent of {self.name!r}"

    @functools.cached_property
    def outcome_words(self) -> str:
        return f"the outcome of {self.name!r}"

    @functools.cached_property
    def is_async(self) -> bool:
        return is_async(self.handler)

    @functools.cached_property
    def payloads(self) -> Codec:
        names = list(signature(self.handler).parameters)
        return Codec(annotation(self.handler, names[1]) if names[1:] else Any, self.max_bytes)

    @functools.cached_property
    def results(self) -> Codec:
        return Codec(annotation(self.handler, "return"), self.max_bytes, "result")

    def set_max_bytes(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        for codec in "payloads", "results":
            vars(self).pop(codec, None)

    def stored_payload(self, row: Row) -> Any:
        """A row's payload, as this version of the handler expects it."""
        if row.version == self.version or self.upgrade is None:
            return self.payloads.decode(row.payload, whole=True)
        upgraded = self.upgrade(plain(row.payload), row.version)
        return self.payloads.encode(upgraded, "the upgraded payload")[1]

    def has_payload(self, row: Row, text: str, value: Any) -> bool:
        """Whether a row holds this payload. Its form may differ, as by a field added since."""
        if row.payload == text:
            return True
        if row.payload == redaction.ERASED:
            raise KeyConflict(f"{row.label} was erased; it will not run again")
        try:
            return same_value(self.stored_payload(row), value)
        except ValueError:
            if row.version != self.version and self.upgrade is not None:
                raise  # The upgrade's own error says more than a conflict would.
            return False


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def stand_in(name: str, version: int, attempts: int | None, at_most_once: bool) -> Kind:
    """Enough of a kind to record an intent of it, in a process that does not have its code."""
    return Kind(name, lambda _, __: None, RetryPolicy(attempts), version, at_most_once)
