"""Spans and metrics, read back through the OpenTelemetry SDK."""

import asyncio
import signal
import time

import pytest
from opentelemetry import propagate
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from support import eventually, run_python, sql

from journal import Failed, InvalidInput, Journal, Rejected, RetryPolicy, Uncertain, step
from journal.otel import instrument

AT_ONCE = RetryPolicy(attempts=2, delay=0)


class Telemetry:
    def __init__(self):
        self._spans, self._metrics = InMemorySpanExporter(), InMemoryMetricReader()
        self._tracers = TracerProvider(shutdown_on_exit=False)
        self._tracers.add_span_processor(SimpleSpanProcessor(self._spans))
        self._meters = MeterProvider([self._metrics], shutdown_on_exit=False)
        self.span = self._tracers.get_tracer("app").start_as_current_span

    def watch(self, journal, **options):
        instrument(journal, tracer_provider=self._tracers, meter_provider=self._meters, **options)
        return self

    def spans(self, prefix=""):
        return [span for span in self._spans.get_finished_spans() if span.name.startswith(prefix)]

    def points(self, name, by):
        return {point.attributes[f"journal.{by}"]: point for point in self.all_points(name)}

    def all_points(self, name):
        data = self._metrics.get_metrics_data()
        return [
            point
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.data.data_points
        ]


@pytest.fixture
def telemetry(journal):
    return Telemetry().watch(journal)


def test_an_incoming_tracestate_reaches_the_handler_and_later_attempts(journal, telemetry):
    incoming = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "one=a b,two=2"}
    outgoing = []

    @journal.operation("charge", retry=AT_ONCE)
    def charge(intent, _):
        outgoing.append({})
        propagate.inject(outgoing[-1])
        if intent.attempt == 1:
            raise TimeoutError

    with telemetry.span("request", context=propagate.extract(incoming)):
        charge.submit(None)
    journal.work(until_idle=True)
    assert outgoing[0]["tracestate"] == incoming["tracestate"]
    [link] = telemetry.spans("run")[1].links
    assert link.context.trace_state.to_header() == incoming["tracestate"]


def test_a_first_attempt_continues_the_callers_trace(journal, telemetry):
    @journal.operation("charge")
    def charge(intent, card):
        with telemetry.span("bank"):
            return "receipt 99"

    with telemetry.span("request"):
        charge.run("card 4242", key="order-7")
    record, bank, run, request = telemetry.spans()
    for child, parent in (bank, run), (run, record), (record, request):
        assert child.parent.span_id == parent.context.span_id
    assert record.name == "record charge"
    assert (run.name, run.links, run.status.status_code) == ("run charge", (), StatusCode.UNSET)
    assert dict(run.attributes) == {
        "journal.domain": "default",
        "journal.kind": "charge",
        "journal.phase": "effect",
        "journal.id": journal.get("charge", "order-7").id,
        "journal.key": "order-7",
        "journal.attempt": 1,
        "journal.crashes": 0,
        "journal.outcome": "done",
    }


def test_a_submitted_intent_runs_in_its_submitters_trace(journal, telemetry):
    with telemetry.span("request") as request:
        journal.operation("mail")(lambda intent, _: None).submit(None)
    journal.recover()
    [run] = telemetry.spans("run")
    assert run.context.trace_id == request.get_span_context().trace_id


@pytest.mark.slow
def test_a_replay_after_a_kill_links_to_the_first_attempts_trace(target, journal, telemetry):
    source = """
        import os, signal, sys
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from journal import Journal
        from journal.otel import instrument

        journal = Journal(sys.argv[1])
        instrument(journal)
        trace.set_tracer_provider(TracerProvider())

        @journal.operation("charge")
        def charge(intent, _):
            print(trace.get_current_span().get_span_context().trace_id, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

        charge.run(None)
    """
    child = run_python(source, target)
    assert child.returncode == -signal.SIGKILL, child.stderr
    journal.operation("charge")(lambda intent, _: None)
    journal.recover()
    [replay] = telemetry.spans()
    assert [link.context.trace_id for link in replay.links] == [int(child.stdout)]
    assert replay.context.trace_id != int(child.stdout)
    assert (replay.attributes["journal.attempt"], replay.attributes["journal.crashes"]) == (2, 1)
    assert telemetry.points("journal.replays", "kind")["charge"].value == 1


def test_errors_and_the_undo_are_spans_and_are_counted(journal, telemetry):
    charge = journal.operation("charge", retry=AT_ONCE)(lambda intent, _: 1 / 0)
    charge.undo(lambda intent, _: None)
    with pytest.raises(Failed):
        charge.run(None)
    record, first, second, undo = telemetry.spans()
    assert first.status.description == "ZeroDivisionError: division by zero"
    assert first.attributes["error.type"] == "ZeroDivisionError"
    assert "1 / 0" in first.events[0].attributes["exception.stacktrace"]
    assert (undo.name, undo.status.is_ok) == ("undo charge", True)
    for later in second, undo:
        assert [link.context.span_id for link in later.links] == [record.context.span_id]
    durations = telemetry.points("journal.attempt.duration", "outcome")
    assert {outcome: point.count for outcome, point in durations.items()} == {"error": 2, "done": 1}
    assert telemetry.points("journal.replays", "kind") == {}


def test_a_rejection_is_an_outcome_and_no_error(journal, telemetry):
    @journal.operation("charge")
    def charge(intent, _):
        raise Rejected("no funds")

    with pytest.raises(Rejected):
        charge.run(None)
    [run] = telemetry.spans("run")
    assert (run.attributes["journal.outcome"], run.status.is_ok) == ("rejected", True)


def test_an_exception_that_cannot_be_printed_is_still_an_ordinary_failure(journal, telemetry):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    @journal.operation("charge", retry=AT_ONCE)
    def charge(intent, _):
        raise Unprintable

    with pytest.raises(Failed, match="Unprintable"):
        charge.run(None)
    assert [span.status.description for span in telemetry.spans("run")] == ["Unprintable"] * 2


def test_concurrent_tasks_keep_their_own_traces_and_a_cancelled_one_ends(journal, telemetry):
    async def main():
        inside = asyncio.Barrier(3)

        @journal.operation("wait")
        async def wait(intent, _):
            await inside.wait()
            await asyncio.Event().wait()

        async def call(name):
            with telemetry.span(name):
                await wait.arun(None, key=name)

        calls = [asyncio.create_task(call(name)) for name in "ab"]
        await inside.wait()
        for each in calls:
            each.cancel()
        await asyncio.wait(calls)

    asyncio.run(main())
    assert {
        run.attributes["journal.key"]: (run.context.trace_id, run.attributes["journal.outcome"])
        for run in telemetry.spans("run")
    } == {name: (telemetry.spans(name)[0].context.trace_id, "stopped") for name in "ab"}


def test_a_damaged_trace_column_costs_only_the_link(target, journal, telemetry):
    journal.operation("mail")(lambda intent, _: None).submit(None)
    sql(target, "UPDATE journal_intents SET trace = 'not a traceparent'")
    assert [each.state for each in journal.recover().settled] == ["done"]
    assert [(run.parent, run.links) for run in telemetry.spans("run")] == [(None, ())]


def test_gauges_show_what_is_open_and_how_late_it_is(journal, telemetry):
    charge = journal.operation("charge", at_most_once=True)(lambda intent, _: 1 / 0)
    with pytest.raises(Uncertain):
        charge.run(None)
    charge.submit(None, delay=3600)
    assert telemetry.points("journal.intents.overdue", "domain")["default"].value == 0
    before = time.time()
    charge.submit(None)
    late = eventually(
        lambda: telemetry.points("journal.intents.overdue", "domain")["default"].value
    )
    assert late <= time.time() - before + 0.01
    open_rows = telemetry.points("journal.intents.open", "state")
    counts = {state: point.value for state, point in open_rows.items()}
    assert counts == {"pending": 2, "running": 0, "uncertain": 1}


def test_gauges_cover_each_open_journal_and_create_none(tmp_path):
    telemetry = Telemetry()
    journals = [Journal(tmp_path / name, name) for name in ("one", "two", "closed", "unused")]
    for journal in journals:
        telemetry.watch(journal)
    with journals[0], journals[1]:
        with journals[2]:
            pass
        assert set(telemetry.points("journal.intents.open", "domain")) == {"one", "two"}
    assert not (tmp_path / "unused").exists()


def test_without_an_sdk_nothing_is_stored(target, journal):
    instrument(journal)
    assert journal.operation("echo")(lambda intent, value: value).run(7) == 7
    assert sql(target, "SELECT trace FROM journal_intents") == [(None,)]


def test_only_a_journal_can_be_instrumented():
    with pytest.raises(InvalidInput, match="takes a Journal"):
        instrument("journal.db")


@pytest.mark.slow
def test_the_extra_is_needed_only_by_its_module():
    source = """
        import sys
        sys.modules["opentelemetry"] = None
        import journal
        print("imported")
        import journal.otel
    """
    child = run_python(source)
    assert child.stdout == "imported\n"
    assert "needs the 'otel' extra" in child.stderr


def test_a_worker_runs_each_intent_in_its_own_submitters_trace(journal, telemetry):
    mail = journal.operation("mail")(lambda intent, _: None)
    traces = {}
    for key in "abc":
        with telemetry.span("request") as request:
            traces[key] = request.get_span_context().trace_id
            mail.submit(None, key=key)
    journal.work(until_idle=True)
    runs = telemetry.spans("run")
    assert {run.attributes["journal.key"]: run.context.trace_id for run in runs} == traces


@pytest.mark.parametrize("is_async", [False, True])
def test_each_try_of_a_step_is_a_span_and_a_replayed_step_is_none(journal, is_async):
    seen, tries = Telemetry().watch(journal), []

    @step(name="fetch")
    def fetch() -> None:
        with seen.span("own"):
            tries.append(1)
        if len(tries) == 1:
            raise OSError("a secret")

    def plain(intent, _):
        intent.step("first", int)
        intent.step("outer", lambda: fetch())

    async def on_loop(intent, _):
        await intent.astep("first", int)
        await intent.astep("outer", lambda: fetch())

    journal.operation("job", retry=AT_ONCE)(on_loop if is_async else plain).run(None)
    names = {span.context.span_id: span.name for span in seen.spans()}
    steps = seen.spans("step")
    assert [(span.name, names[span.parent.span_id], span.status.is_ok) for span in steps] == [
        ("step first", "run job", True),
        *[("step fetch", "step outer", False), ("step outer", "run job", False)],
        *[("step fetch", "step outer", True), ("step outer", "run job", True)],
    ]
    assert {names[span.parent.span_id] for span in seen.spans("own")} == {"step fetch"}
    assert steps[1].attributes["journal.step"] == "outer > fetch#1"
    assert steps[1].attributes["error.type"] == "OSError"
    assert not any("a secret" in span.to_json() for span in steps)


def test_a_steps_name_is_left_out_where_it_may_be_redacted(journal):
    seen = Telemetry().watch(journal)
    pay = journal.operation("pay", redact=["card"])
    pay(lambda intent, order: intent.step(f"charge {order['card']}", int)).run(
        {"card": "card-4242"}
    )
    assert [span.name for span in seen.spans("step")] == ["step int"]
    assert not any("card-4242" in span.to_json() for span in seen.spans())


@pytest.mark.parametrize("gen_ai", [True, False])
def test_usage_is_counted_once_and_lies_on_its_steps_span(journal, gen_ai):
    seen = Telemetry().watch(journal, gen_ai=gen_ai)

    @journal.operation("agent", retry=AT_ONCE)
    def agent(intent, _):
        def ask():
            for _ in range(2):
                with seen.span("a client's own"):
                    intent.spend(label="small", input_tokens=100, output_tokens=7, usd=0.25)

        intent.step("llm", ask)
        if intent.attempt == 1:
            raise OSError("so that it is replayed")

    agent.run(None)
    [span] = seen.spans("step")
    assert span.attributes["journal.usage.usd"] == 0.5
    totals = {unit: point.value for unit, point in seen.points("journal.usage", "unit").items()}
    assert totals == {"input_tokens": 200, "output_tokens": 14, "usd": 0.5}
    conventional = {name: each for name, each in span.attributes.items() if "gen_ai" in name}
    counted = seen.all_points("gen_ai.client.inference.usage.input_tokens")
    if not gen_ai:
        assert (conventional, counted) == ({}, [])
        return
    assert conventional == {
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 200,
        "gen_ai.usage.output_tokens": 14,
    }
    assert [(each.value, each.attributes["gen_ai.request.model"]) for each in counted] == [
        (200, "small")
    ]
    [calls] = seen.all_points("gen_ai.client.inference.operation.output_tokens")
    assert (calls.count, calls.sum) == (2, 14)
