"""submit, fork, answer and follow."""

import asyncio
import codecs
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from incidents.outages import ONCE
from support import eventually, running_python, sql

from journal import InvalidInput, Journal, admin
from journal.model.codec import MAX_BYTES

WHY = "--reason=asked by support"


def piped(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def events(journal, intent_id):
    return {each.event: each.detail for each in admin.show(journal, intent_id).timeline}


def test_a_submitted_intent_is_run_by_whoever_has_its_handler(cli, journal, target):
    options = "--key=order-1", "--subject=account", "--attempts=2", "--deadline=1h"
    ran = cli("submit", target, "charge", '{"cents": 5}', *options)
    assert (ran.code, ran.out.split(";")[0]) == (0, "intent 1 is pending")
    later = cli("submit", target, "charge", '{"cents": 6}', "--delay=1h", "--json").json
    journal.operation("charge")(lambda intent, order: order["cents"])
    journal.recover()
    record = journal.get("charge", "order-1")
    assert (record.result, record.max_attempts, bool(record.deadline_at)) == (5, 2, True)
    assert admin.show(journal, later["id"]).intent.state == "pending"
    assert cli("submit", target, "charge", '{"cents": 5}', *options).out == "intent 1 is done\n"
    assert "another payload" in cli("submit", target, "charge", "7", *options).err


@pytest.fixture
def app():
    Path("shop_app.py").write_text(
        "import dataclasses, datetime, journal as package\n"
        "journal = package.Journal('j.db')\n"
        "Order = dataclasses.make_dataclass('Order', [('card', str), ('day', datetime.date)])\n"
        "@journal.operation('charge', version=3, at_most_once=True, redact=['card'])\n"
        "def charge(intent, order: Order): pass\n"
    )
    with Journal("j.db"):
        yield "--app=shop_app:journal"
    sys.modules.pop("shop_app", None)


def test_with_the_app_an_intent_gets_its_operations_rules(cli, app):
    ran = cli("submit", "j.db", "charge", '{"card": "4242", "day": "2030-01-31"}', app, "--json")
    assert ran.json["payload"] == {"card": "[redacted]", "day": "2030-01-31"}
    assert sql("j.db", "SELECT version, at_most_once FROM journal_intents") == [(3, 1)]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["charge", "{card: 1}"], "must be JSON"),
        (["charge", '{"card": "1", "day": "soon"}'], "does not fit"),
        (["charge", '{"card": "1", "day": "2030-01-31", "cvv": 1}'], "cvv"),
        (["chrage", "1"], "no operation 'chrage'"),
        (["charge", '{"card": "1", "day": "2030-01-31"}', "--delay=5"], "not an age"),
    ],
)
def test_a_bad_submit_records_nothing(cli, app, arguments, hint):
    ran = cli("submit", "j.db", *arguments, app)
    assert (ran.code, hint in ran.err) == (2, True), ran.err
    assert sql("j.db", "SELECT id FROM journal_intents") == []


@pytest.mark.slow
def test_a_payload_file_is_read_as_people_save_it(cli, monkeypatch):
    assert cli("submit", "j.db", "greet", "1").code == 2
    assert not Path("j.db").exists()
    text = '{\r\n  "name": "Zoë"\r\n}\r\n'
    monkeypatch.setenv("JOURNAL_DB", "j.db")
    with Journal("j.db"):
        for data in text.encode(), codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"):
            piped(monkeypatch, data)
            assert cli("submit", "greet", "-", "--json").json["payload"] == {"name": "Zoë"}
        for data, hint in (
            (text.encode("cp1252"), "UTF-8"),
            (b"", "JSON"),
            (b" " * (5 * MAX_BYTES), "limit"),
        ):
            piped(monkeypatch, data)
            ran = cli("submit", "greet", "-")
            assert (ran.code, hint in ran.err) == (2, True), ran.err


def test_a_fork_runs_from_a_step_and_both_timelines_say_why(cli, journal, target):
    ran_steps = []

    @journal.operation("write")
    def write(intent, _):
        for name in "plan", "draft", "publish":
            intent.step(name, ran_steps.append, name)

    write.run(None)
    ran = cli("fork", target, 1, "--from-step=draft", "--key=again", WHY)
    assert ran.out.startswith("intent 2 is a fork of intent 1")
    journal.recover()
    assert ran_steps[3:] == ["draft", "publish"]
    assert events(journal, 1)["operator fork"] == "as intent 2: asked by support"
    assert events(journal, 2)["operator fork"] == "asked by support"
    for arguments, hint in [
        ([1, "--key=again", WHY], "already has that key"),
        ([1, "--from-step=drfat", WHY], "it has 'draft'"),
        ([1], "give a reason"),
        ([9, WHY], "no intent 9"),
    ]:
        ran = cli("fork", target, *arguments)
        assert (ran.code, hint in ran.err) == (2, True), ran.err
    assert len(admin.list_intents(journal)) == 2


def test_a_fork_takes_a_steps_name_as_it_is_shown(cli, journal, target):
    pay = journal.operation("pay", redact=["card"])(
        lambda intent, order: intent.step(f"charge {order['card']}", str)
    )
    pay.run({"card": "4242-4242"})
    assert "it has 'charge [redacted]'" in cli("fork", target, 1, "--from-step=charge", WHY).err
    assert cli("fork", target, 1, "--from-step=charge [redacted]", WHY).code == 0


@dataclass
class Verdict:
    approved: bool


def approvals(journal):
    return journal.operation("publish")(
        lambda intent, name: intent.receive(name, returns=Verdict).approved
    )


def test_an_answer_reaches_the_intent_once(cli, journal, target):
    waiting = approvals(journal).submit("approval:1")
    assert "not waiting" in cli("answer", target, waiting.id, "true", WHY).err
    journal.recover()
    assert admin.show(journal, waiting.id).waits == ["message:approval:1"]
    assert cli("answer", target, waiting.id, '{"approved": true}', WHY).code == 0
    assert "answer already" in cli("answer", target, waiting.id, '{"approved": false}', WHY).err
    journal.recover()
    assert journal.result(waiting.id, timeout=0) is True
    assert events(journal, waiting.id)["operator answer"] == "with message 2: asked by support"
    assert journal.messages.undelivered("approval:1") == []


def test_an_answer_that_might_reach_another_intent_is_refused(journal):
    publish = approvals(journal)
    first, second = publish.submit("approvals"), publish.submit("approvals")
    journal.recover()
    with pytest.raises(admin.Refused, match=f"intent {first.id} also waits"):
        admin.answer(journal, second.id, Verdict(True), reason="fine")
    assert journal.messages.undelivered("approvals") == []


def test_one_of_several_names_must_be_chosen(cli, journal, target):

    @journal.operation("both")
    async def both(intent, _):
        return await asyncio.gather(intent.areceive("legal"), intent.areceive("finance"))

    waiting = both.submit(None)
    journal.work(until_idle=True)
    assert "message:finance, message:legal" in cli("show", target, waiting.id).out
    with pytest.raises(InvalidInput, match="'finance', 'legal'; name one"):
        admin.answer(journal, waiting.id, 1, reason="fine")
    with pytest.raises(admin.Refused, match="not waiting for a message to 'sales'"):
        admin.answer(journal, waiting.id, 1, reason="fine", name="sales")
    admin.answer(journal, waiting.id, 2, reason="fine", name="finance")
    admin.answer(journal, waiting.id, 1, reason="fine", name="legal")
    journal.recover()
    assert journal.result(waiting.id, timeout=0) == [1, 2]


def test_follow_prints_a_stream_in_three_ways_and_exits_by_its_end(cli, journal, target):
    tries = []

    def reply(intent):
        tries.append(None)
        for token in ["Hel", "\x1b[2J"] if len(tries) == 1 else ["Hello", ",\nyou"]:
            intent.emit(token)
        if len(tries) == 1:
            raise OSError("cut off")

    @journal.operation("chat", retry=ONCE, redact=["card"])
    def chat(intent, _):
        intent.step("reply", reply, intent)
        intent.emit({"card": "4242"})

    chatting = chat.submit(None).id
    journal.recover()
    ran = cli("follow", target, chatting)
    assert (ran.code, ran.out) == (1, '"Hel"\n"\\u001b[2J"\n')
    assert "is failed" in ran.err
    admin.retry(journal, chatting, reason="again")
    journal.recover()
    ran = cli("follow", target, chatting, "--text")
    assert (ran.code, ran.out.splitlines()) == (
        0,
        ["Hel\\x1b[2J", "-- step 'reply' starts again", "Hello,", "you", '{"card": "[redacted]"}'],
    )
    lines = cli("follow", target, chatting, "--json", "--after=2").out.splitlines()
    assert json.loads(lines[0]) == {"cursor": 3, "value": None, "step": "reply", "reset": True}
    assert len(lines) == 4
    assert cli("follow", target, 99).code == cli("follow", target, 1, "--after=-1").code == 2


@pytest.mark.slow
def test_follow_shows_each_value_as_it_comes(journal, target):
    @journal.operation("chat")
    def chat(intent, _):
        intent.emit("first")
        intent.emit(intent.receive("more"))

    chatting = chat.submit(None).id
    with running_python(
        "from journal.cli import main; main()", "follow", target, chatting
    ) as child:
        journal.recover()
        assert child.stdout.readline() == '"first"\n'
        admin.answer(journal, chatting, "second", reason="go on")
        journal.recover()
        assert child.stdout.read() == '"second"\n'
        assert eventually(lambda: child.poll() is not None) and child.returncode == 0
