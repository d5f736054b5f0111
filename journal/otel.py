"""OpenTelemetry spans and metrics. Needs the `otel` extra.

A span that is open when its process dies is never exported. So a short `record` span stands for
each intent: its context is stored in the row, the first attempt is its child, and every later
attempt, in whatever process, links to it.
"""

import contextlib
import functools
import re
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from journal.app import Journal
from journal.engine.core import Engine
from journal.engine.handler.calls import DurableCall
from journal.engine.progress.secrets import look_for_secrets
from journal.engine.replay.execution import Scope
from journal.model import paths
from journal.model.decision import Phase
from journal.model.endings import outcome_of
from journal.model.errors import InvalidInput, JournalError
from journal.model.records import OPEN_STATES, Row
from journal.model.text import describe, storable
from journal.model.transitions import Outcome
from journal.store.operator import report

try:
    from opentelemetry import metrics, trace
    from opentelemetry.trace import Span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise ImportError("journal.otel needs the 'otel' extra of intent-journal") from error

__all__ = ["instrument"]

T = TypeVar("T")

_SCOPE = "journal"
_SECONDS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60, 300, 3600)
_FAULTS = ("error", "uncertain", "unproven")
_NUMBERING = re.compile(r"(?:(?:@\w+)?#\d+)?(?:>\d+)?$")
"""What the journal adds to the name of a step that is called more than once."""

_TOKEN_UNITS = "input_tokens", "output_tokens"
_TOKEN_COUNTS = tuple(4**power for power in range(14))
# The conventions require both, and `spend` is told neither.
_INFERENCE = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "unknown"}

_spender: ContextVar[tuple[Span, dict[str, float]]] = ContextVar("journal_spender")
"""The innermost span of ours, and its totals. The current span may be another library's."""

# Not the global propagator: the stored form must not depend on a process's configuration.
_W3C = TraceContextTextMapPropagator()
_HEADERS = "traceparent", "tracestate"  # Stored in this order, with a space between.

# A provider keeps only the first callback of a gauge, so each callback serves all its journals.
_gauged: weakref.WeakKeyDictionary[Engine, metrics.MeterProvider | None]
_gauged = weakref.WeakKeyDictionary()


def instrument(
    journal: Journal,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
    gen_ai: bool = True,
) -> None:
    """Emit OpenTelemetry spans and metrics for a journal from now on.

    Args:
        journal: The journal.
        tracer_provider: Where spans go. By default, to the global provider.
        meter_provider: Where metrics go. By default, to the global provider.
        gen_ai: Whether tokens are also reported under the `gen_ai.*` names. Turn it off if your
            model's client is instrumented too, or they are counted twice.

    Raises:
        InvalidInput: `journal` is not a `Journal`.
    """
    if not isinstance(journal, Journal):
        raise InvalidInput(f"instrument takes a Journal, not a {type(journal).__name__}")
    meter = metrics.get_meter(_SCOPE, meter_provider=meter_provider)
    engine = journal._engine
    tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
    engine.observer = _Observer(tracer, meter, gen_ai)
    _gauged[engine] = meter_provider
    meter.create_observable_gauge(
        "journal.intents.open",
        [functools.partial(_open_intents, meter_provider)],
        unit="{intent}",
        description="Intents that are not settled",
    )
    meter.create_observable_gauge(
        "journal.intents.overdue",
        [functools.partial(_overdue, meter_provider)],
        unit="s",
        description="How long the longest due pending intent has been due",
    )


class _Observer:
    def __init__(self, tracer: trace.Tracer, meter: metrics.Meter, gen_ai: bool) -> None:
        self._tracer = tracer
        self._duration = meter.create_histogram(
            "journal.attempt.duration",
            unit="s",
            description="Time spent in handlers, probes and undos",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._replays = meter.create_counter(
            "journal.replays", unit="{attempt}", description="Attempts that follow a crash"
        )

        self._usage = meter.create_counter("journal.usage", description="What handlers have spent")
        self._adding = threading.Lock()
        self._tokens = {
            unit: (
                meter.create_counter(f"gen_ai.client.inference.usage.{unit}", unit="{token}"),
                meter.create_histogram(
                    f"gen_ai.client.inference.operation.{unit}",
                    unit="{token}",
                    explicit_bucket_boundaries_advisory=_TOKEN_COUNTS,
                ),
            )
            for unit in (_TOKEN_UNITS if gen_ai else ())
        }

    def trace(self, kind: str) -> str | None:
        span = self._tracer.start_span(f"record {kind}")
        span.end()
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(span))
        return " ".join(carrier[name] for name in _HEADERS if name in carrier) or None

    @contextlib.contextmanager
    def attempt(self, row: Row, phase: Phase) -> Iterator[Callable[[Outcome], None]]:
        labels = {"journal.domain": row.domain, "journal.kind": row.kind, "journal.phase": phase}
        if row.crashes:
            self._replays.add(1, labels)
        outcomes = [Outcome("stopped")]  # Stands if the attempt is interrupted.
        span, started = self._start_span(row, phase, labels), time.perf_counter()
        with _inside(span):
            try:
                yield outcomes.append
            finally:
                ended = {"journal.outcome": outcomes[-1].verdict}
                self._duration.record(time.perf_counter() - started, labels | ended)
                span.set_attributes(ended)
                _mark_fault(span, outcomes[-1])

    async def step(self, scope: Scope, running: Awaitable[T]) -> T:
        """An error's text may quote a secret, so only the attempt's span has it, redacted."""
        execution, call = scope.execution, cast(DurableCall, scope.call)
        try:
            may_be_secret = await look_for_secrets(execution, call.runner)
        except BaseException:
            cast(Coroutine[Any, Any, T], running).close()
            raise
        row, record = execution.row, call.record
        attributes: dict[str, str | int] = {"journal.kind": row.kind, "journal.id": row.id}
        attributes["journal.step.try"] = record.tries + 1
        if may_be_secret:  # A name may be made of a payload, but a function's is not.
            name = record.function or ""
        else:
            attributes["journal.step"] = record.name
            name = _NUMBERING.sub("", record.name.rpartition(paths.SEPARATOR)[2])
        span = self._tracer.start_span(f"step {name}".rstrip(), attributes=attributes)
        with _inside(span):
            try:
                return await running
            except Exception as error:
                if outcome_of(error).verdict != "deferred":
                    span.set_status(trace.StatusCode.ERROR)
                    span.set_attribute("error.type", type(error).__qualname__)
                raise

    def spent(self, row: Row, label: str | None, amounts: Mapping[str, float]) -> None:
        labels = {"journal.domain": row.domain, "journal.kind": row.kind}
        named = {} if label is None else {"journal.label": label}
        for unit, amount in amounts.items():
            self._usage.add(amount, labels | named | {"journal.unit": unit})
        tokens = {unit: amounts[unit] for unit in self._tokens if unit in amounts}
        model = {"gen_ai.request.model": label} if label and tokens else {}
        for unit, amount in tokens.items():
            in_all, by_call = self._tokens[unit]
            by_call.record(amount, _INFERENCE | model)
            if amount:
                in_all.add(amount, _INFERENCE | model | {"gen_ai.token.modality": "unknown"})
        span, totals = _spender.get((trace.INVALID_SPAN, {}))
        if span.is_recording():
            sums = {f"journal.usage.{unit}": amount for unit, amount in amounts.items()}
            sums |= {f"gen_ai.usage.{unit}": amount for unit, amount in tokens.items()}
            with self._adding:
                totals |= {name: totals.get(name, 0) + amount for name, amount in sums.items()}
                span.set_attributes({**totals, **model})

    def _start_span(self, row: Row, phase: Phase, labels: dict[str, str]) -> Span:
        stored = _W3C.extract(dict(zip(_HEADERS, (row.trace or "").split(" ", 1), strict=False)))
        origin = trace.get_current_span(stored).get_span_context()
        is_first = row.fence == 1 and phase == "effect"
        attributes: dict[str, str | int] = {
            **labels,
            "journal.id": row.id,
            "journal.attempt": row.undo_attempt if phase == "undo" else row.attempt,
            "journal.crashes": row.crashes,
        }
        if row.key is not None:
            attributes["journal.key"] = row.key
        return self._tracer.start_span(
            f"{'run' if phase == 'effect' else phase} {row.kind}",
            context=stored if origin.is_valid and is_first else None,
            links=[trace.Link(origin)] if origin.is_valid and not is_first else [],
            attributes=attributes,
        )


@contextlib.contextmanager
def _inside(span: Span) -> Iterator[None]:
    """Make a span current, then end it. It records no error itself, since that may be secret."""
    token = _spender.set((span, {}))
    try:
        with trace.use_span(
            span, end_on_exit=True, record_exception=False, set_status_on_exception=False
        ):
            yield
    finally:
        with contextlib.suppress(ValueError):  # A claimed message may end in another context.
            _spender.reset(token)


def _mark_fault(span: Span, outcome: Outcome) -> None:
    if outcome.verdict not in _FAULTS:
        return
    span.set_status(trace.StatusCode.ERROR, storable(outcome.text))
    if isinstance(outcome.value, BaseException):
        span.set_attribute("error.type", type(outcome.value).__qualname__)
        # An exception whose `__str__` raises must not cost the attempt its outcome.
        with contextlib.suppress(Exception):
            span.record_exception(outcome.value, {"exception.message": describe(outcome.value)})


def _backlogs(
    provider: metrics.MeterProvider | None,
) -> Iterator[tuple[dict[str, str], dict[str, int], float]]:
    for engine, its_provider in list(_gauged.items()):
        if its_provider is provider:
            read = functools.partial(report.backlog, domain=engine.domain)
            try:
                counts, overdue = engine.database.read(read)
            except JournalError:
                continue  # Closed, not set up yet, or out of reach: a gap is truer than a zero.
            labels = {"journal.database": engine.database.name, "journal.domain": engine.domain}
            yield labels, counts, overdue


def _open_intents(
    provider: metrics.MeterProvider | None, _: metrics.CallbackOptions
) -> Iterator[metrics.Observation]:
    for labels, counts, _overdue_s in _backlogs(provider):
        for state in OPEN_STATES:
            yield metrics.Observation(counts.get(state, 0), labels | {"journal.state": state})


def _overdue(
    provider: metrics.MeterProvider | None, _: metrics.CallbackOptions
) -> Iterator[metrics.Observation]:
    for labels, _counts, overdue in _backlogs(provider):
        yield metrics.Observation(overdue, labels)
