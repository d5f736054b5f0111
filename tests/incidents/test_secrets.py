"""A secret is planted wherever a value can travel, and looked for wherever people can read."""

import asyncio
import contextlib
import json
import logging
import random
import re
from pathlib import Path

import pydantic
import pytest
from incidents.outages import ONCE
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from operating import scenes
from starlette.testclient import TestClient

from journal import Defer, Journal, Rejected, admin, console, otel
from journal.admin import Filter
from journal.engine import redactor

MARK = "QZXJ"


def card(place):
    """Each place has a value of its own, so that no other place's field accounts for it."""
    return f"{place}-{MARK}-4242"


def spread_secrets(journal):
    """Only `vault`, `charge` and `holder` redact. Their relatives get the values by other names."""

    def operation(**options):
        return lambda handler: journal.operation(handler.__name__, retry=ONCE, **options)(handler)

    def decline(number):
        raise ValueError(f"declined {number}")

    @operation(redact=["card"])
    def vault(intent, place):
        return {"card": card(place)}

    @operation(redact=["card"])
    def charge(intent, order):
        decline(order["card"])

    @operation()
    def echo(intent, number):
        intent.emit(number)
        return {number: f"said {number}"}

    @operation()
    async def fail(intent, number):
        try:
            decline(number)
        except ValueError as error:
            raise ExceptionGroup("several", [KeyError(number)]) from error

    @operation(at_most_once=True)
    def doubt(intent, number):
        decline(number)

    @operation(redact=["card"])
    def holder(intent, how):
        number = intent.step("fetch", lambda: {"card": card(how)})["card"]
        with contextlib.suppress(ValueError):
            intent.step(f"try {number}", decline, number)
        match how:
            case "down":
                echo.run(number)
                intent.map("each", echo, [number])
                fail.run(number)
            case "apart":
                fail.submit(number)
                doubt.submit(number)
            case "tokens":
                intent.step("model", lambda: [intent.emit(each) for each in f"to {number}."] and 0)
                for each in re.findall(".{1,3}", number):
                    intent.emit({"type": "delta", "text": each})
            case "send":
                journal.messages.send("clerk", f"charge {number}")
            case "reject":
                raise Rejected(number)
            case "defer":
                raise Defer(3600, why=number, limit="bank")
            case "step":
                intent.step("later", defer, number)
            case "sleep":
                intent.sleep(f"for {number}", 3600)

    def defer(number):
        raise Defer(3600, why=number, limit="mail")

    @operation()
    def up(intent, how):
        match how:
            case "error":
                charge.run({"card": card(how)})
            case "result":
                decline(vault.run(how)["card"])
            case "across":
                fail.run(vault.run(how)["card"])
            case "grand":
                decline(up.run("copy"))
            case "copy":
                return vault.run(how)["card"]
            case "tool":
                arguments = intent.step("call", json.dumps, {"card": card(how)})
                vault.run("unrelated")
                decline(json.loads(arguments)["card"])
            case "clerk":
                decline(intent.receive("clerk"))
            case int():
                decline(intent.result(how)["card"])
        return None

    @operation(redact=["card"])
    def waiter(intent, name):
        decline(intent.receive(name)["card"])

    class Order(pydantic.BaseModel):
        card: int

    journal.submit("typed", {"card": card("typed")})

    @operation(redact=["card"])
    def typed(intent, order: Order): ...

    journal.limit("bank", concurrency=1)
    journal.limit("mail", concurrency=1)
    journal.operation("behind", limit="bank")(lambda intent, _: None).submit(None, delay=0.001)
    for how in "down", "apart", "tokens", "send", "reject", "defer", "step", "sleep":
        holder.submit(how)
    for how in "error", "result", "across", "grand", "tool", "clerk", vault.submit("seen").id:
        up.submit(how)
    journal.messages.send("waiter", {"card": card("body")})
    journal.messages.send("nobody", {"card": card("unread")})
    journal.messages.send("claimer", {"card": card("claimed")}, attempts=1)
    waiter.submit("waiter")
    reports = [journal.recover(), journal.recover()]
    with contextlib.suppress(ValueError), journal.messages.claim("claimer") as message:
        decline(message.body["card"])
    for entry in admin.list_intents(journal, kind="echo"):
        journal.fork(entry.id)
    return [*reports, journal.recover()]


def every_page(journal, ids):
    """Follow every link, from the overview and from each intent."""
    app = console.app(journal, authorize=lambda request, access: True)
    unvisited, pages = ["/", *(f"/intents/{each}" for each in ids)], {}
    with TestClient(app, base_url="http://localhost") as client:
        while unvisited:
            if (url := unvisited.pop()) not in pages:
                response = client.get(url)
                assert response.status_code < 500, url
                pages[url] = response.text
                links = re.findall(r'(?:href|hx-get)="(/(?!static)[^"#]*)', response.text)
                # Filters combine without end, and list the same rows.
                unvisited += [each for each in links if not each.startswith("/intents?")]
    return pages


def places_in(texts):
    """The texts that have a secret, each with what comes before it."""
    return {name: text.partition(MARK)[0][-80:] for name, text in texts.items() if MARK in text}


@pytest.mark.slow
def test_no_one_reads_a_redacted_value(cli, journal, target, caplog):
    spans, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    otel.instrument(journal, tracer_provider=tracers)
    with caplog.at_level(logging.DEBUG, "journal"):
        reports = spread_secrets(journal)
    stored = repr(scenes.contents(target))
    planted = "down apart tokens send reject defer step sleep error result across copy tool seen"
    assert [each for each in planted.split() if card(each) not in stored] == []

    assert "TypeError" not in stored and "InvalidInput" not in stored  # The story went as written.

    stranger = Journal(target)  # It has none of the code.
    rows = admin.list_intents(stranger, limit=1000)
    ids = [each.id for each in rows]
    texts = {
        "log": caplog.text,
        "recovery": repr(reports),
        "spans": "".join(each.to_json() for each in spans.get_finished_spans()),
        "report": admin.report(stranger),
        "deploy": repr(admin.check_deploy(journal)),
    }
    commands = [[each] for each in ("status", "list", "errors", "health", "limits", "doctor")]
    commands += [["recover", "--dry-run"], ["recover"]]
    commands += [[each, "--older-than=0s", "--dry-run"] for each in ("retry", "cancel", "erase")]
    for each in rows:
        commands.append(["show", each.id, "--full"])
        events = admin.stream(stranger, each.id)
        if each.state in ("pending", "uncertain"):
            commands.append(["explain", each.id])
        elif events:
            commands.append(["follow", each.id])
        tokens = [e.value if isinstance(e.value, str) else e.value["text"] for e in events]
        texts[f"stream {each.id}"] = "".join(tokens)
    for name, *options in commands:
        for more in ([],) if scenes.is_postgres(target) else ([], ["--json"]):
            ran = cli(name, target, *options, *more)
            assert "Usage:" not in ran.err
            texts[f"{name} {options} {more}"] = ran.out + ran.err
    texts |= every_page(stranger, ids)
    for each in rows:
        if each.kind in ("holder", "doubt"):
            for name, *options in [
                ["fork", "--from-step=try", "--reason=x"],
                ["retry", "--reason=x"],
                ["resolve", "--as=failed", "--reason=x"],
                ["cancel", "--reason=x"],
            ]:
                ran = cli(name, target, each.id, *options)
                assert "Usage:" not in ran.err
                texts[f"{name} {each.id}"] = ran.out + ran.err

    leaks = places_in(texts)
    assert not leaks, str(leaks)
    assert "declined [redacted]" in texts["log"] and "declined [redacted]" in texts["spans"]
    assert "to [redacted].[redacted]" in texts.values()
    assert len([each for each in texts if each.startswith("/")]) > 2 * len(ids)


@pytest.mark.slow
def test_erase_leaves_nothing_in_any_table(journal, target):
    spread_secrets(journal)
    note = journal.operation("note")(lambda intent, _: None)
    note.submit(None, debounce=card("debounce"), delay=60)
    journal.messages.send("board", None, slot=card("slot"))
    admin.resolve_all(journal, Filter(state="uncertain"), "failed", reason="x")
    admin.cancel_all(journal, Filter(state="open"), reason="x")
    journal.recover()
    # Only the intents that nothing led to are named.
    rows = admin.list_intents(journal, limit=1000)
    taken = [each.id for each in rows if (each.kind, each.state) == ("messages.deliver", "done")]
    roots = [each.id for each in rows if each.parent_id is None and each.id not in taken]
    erased = admin.erase(journal, Filter(ids=roots), reason="asked")
    assert (erased.refused, erased.total) == ([], len(rows))
    assert places_in({name: repr(each) for name, each in scenes.contents(target).items()}) == {}
    if not scenes.is_postgres(target):
        journal.close()
        assert MARK.encode() not in Path(target).read_bytes()


def test_a_parent_is_not_erased_while_a_child_with_its_data_is_open(journal):
    mail = journal.operation("mail")(lambda intent, _: None)
    order = journal.operation("order")(lambda intent, to: mail.submit(to, delay=60).id)
    child = order.run("ann@example.org")
    [refusal] = admin.erase(journal, Filter(kind="order"), reason="asked").refused
    assert "would stay, since intent 2 (mail" in refusal.why and not admin.show(journal, 1).erased
    journal.cancel(child)
    preview = admin.erase(journal, Filter(kind="order"), dry_run=True)
    assert (preview.ids, preview.descendants) == ([1], [2])
    assert admin.erase(journal, Filter(), reason="asked", preview=preview.token).total == 2


def test_a_value_is_hidden_however_it_is_split_and_paged(tmp_path):
    secret, chance = "ann.o'neil@example.org", random.Random(1)
    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("chat", redact=["email"])
        async def chat(intent, payload):
            async def speak():
                text = f"Write to {secret}, or to {secret}"
                while text:
                    size = chance.randrange(6)
                    await intent.aemit(text[:size])
                    text = text[size:]
                    await asyncio.sleep(0)

            await asyncio.gather(intent.astep("a", speak), intent.astep("b", speak))

        chat.run({"email": secret})
        events = []
        while page := admin.stream(journal, 1, after=len(events), limit=chance.randrange(1, 4)):
            events += page
        for step in "ab":
            said = "".join(each.value for each in events if each.step == step)
            assert said == "Write to [redacted], or to [redacted]"
        assert admin.stream(journal, 1, last=2) == events[-2:]


def test_a_value_that_is_still_being_emitted_is_hidden(journal):
    @journal.operation("chat", redact=["email"])
    def chat(intent, payload):
        for token in "Write to ann", "@exa":
            intent.emit(token)
        intent.receive("more")

    chat.submit({"email": "ann@example.org"})
    journal.recover()
    assert [each.value for each in admin.stream(journal, 1)] == ["Write to [redacted]", ""]


def test_the_log_of_a_family_too_large_to_read_has_no_secret(journal, caplog, monkeypatch):
    monkeypatch.setattr(redactor, "_MOST_FOR_A_LOG", 3)
    vault = journal.operation("vault", redact=["card"])(lambda intent, n: {"card": card(n)})

    @journal.operation("charge", retry=ONCE)
    def charge(intent, number):
        raise ValueError(f"declined {number}")

    @journal.operation("batch", retry=ONCE)
    def batch(intent, _):
        charge.run([vault.run(n)["card"] for n in range(8)][-1])

    batch.submit(None)
    report = journal.recover()
    assert "declined [redacted]" in caplog.text
    assert (
        places_in({"log": caplog.text, "list": repr((report, admin.list_intents(journal)))}) == {}
    )


def test_an_unrelated_kind_keeps_its_values_and_its_exception(journal, caplog):
    journal.operation("vault", redact=["card"])(lambda intent, _: None).run({"card": card(1)})

    @journal.operation("other", retry=ONCE)
    def other(intent, payload):
        raise ValueError(payload["card"])

    other.submit({"card": card(1)})
    journal.recover()
    assert card(1) in admin.show(journal, 2).intent.error
    assert [type(each.exc_info[1]) for each in caplog.records if each.exc_info] == [ValueError]
