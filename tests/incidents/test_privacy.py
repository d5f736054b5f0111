"""`redact=` and `erase`."""

import json
import logging
import sqlite3
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

import pytest
from incidents.outages import ONCE, fail, shop
from operating import scenes
from support import sql

from journal import InvalidInput, Journal, KeyConflict, admin
from journal.admin import Filter
from journal.store.operator import erasing

CARD, EMAIL, TOKEN = "4242-4242-4242-4242", "zoë o'neil@example.org", "tok_live_" + "9z" * 40
PAYLOAD = {"card": CARD, "cvc": 737, "items": [{"user": {"email": EMAIL}}], "email": "shop@x.org"}
FIELDS = ["card", "cvc", "user.email", "token"]
ERASED = {"erased": True}


def test_redacted_fields_reach_no_command_report_or_log(cli, journal, target, caplog):
    @journal.operation("charge", at_most_once=True, redact=FIELDS)
    def charge(intent, payload):
        intent.step("sign in", lambda: {"token": TOKEN, "echo": f"for {payload['card']}"})
        if intent.key == "done":
            return {"card": payload["card"], "paid": True}
        try:
            raise KeyError(payload["items"][0]["user"]["email"])
        except KeyError as error:
            told = f"{payload!r} {json.dumps(payload)} /u/{quote(EMAIL)} order 17370"
            raise ConnectionError(told) from error

    with caplog.at_level(logging.DEBUG):
        charge.run(PAYLOAD, key="done")
        charge.submit(PAYLOAD)
        report = journal.recover()
    commands = [["status"], ["list"], ["errors"], ["recover"], ["recover", "--dry-run"]]
    commands += [["show", 1], ["show", 2, "--full"], ["explain", 2]]
    commands += [["resolve", 2, "--as=failed", "--reason=x"]]
    seen = [caplog.text, str(report), admin.report(Journal(target))]
    seen += [cli(c[0], target, *c[1:], *o).out for c in commands for o in (["--json"], [])]
    for secret in CARD, "neil", TOKEN[:12], " 737", ": 737":
        assert [text for text in seen if secret in text] == []
    assert "ConnectionError" in caplog.text
    details = admin.show(Journal(target), 2)
    assert details.intent.payload == {
        "card": "[redacted]",
        "cvc": "[redacted]",
        "items": [{"user": {"email": "[redacted]"}}],
        "email": "shop@x.org",
    }
    assert details.steps[0].result == {"token": "[redacted]", "echo": "for [redacted]"}
    assert "order 17370" in details.failures[0].traceback
    assert journal.get("charge", "done").result == {"card": CARD, "paid": True}


@pytest.mark.usefixtures("with_tables")
def test_a_field_is_hidden_in_older_rows_and_after_a_rollback_and_for_its_kind_alone(cli, target):
    def run(kind, **options):
        with Journal(target) as journal:

            @journal.operation(kind, retry=ONCE, **options)
            def handler(intent, payload):
                raise OSError(payload["card"])

            scenes.attempt(handler, {"card": CARD})

    run("charge")
    run("charge", redact=["card"])
    run("charge")
    run("other")
    assert [CARD in cli("show", target, each).out for each in (1, 2, 3, 4)] == [False] * 3 + [True]
    assert CARD not in cli("errors", target, "--kind=charge").out
    assert CARD not in cli("list", target, "--kind=charge").out


@pytest.mark.parametrize("fields", ["card", [""], [3], 3])
def test_redact_takes_a_list_of_names(fields):
    with pytest.raises(InvalidInput, match="redact"):
        Journal("journal.db").operation("charge", redact=fields)(lambda intent, _: None)


def secret_keeper(journal, runs):
    @journal.operation("order", retry=ONCE)
    def order(intent, payload):
        runs.append(intent.key)
        intent.step("look up", lambda: payload["name"] * 3)
        if payload["fails"]:
            raise OSError(payload["name"])
        return payload["name"]

    return order


def test_erase_removes_the_data_and_keeps_the_key(cli, journal, target):
    runs = []
    order = secret_keeper(journal, runs)
    for key, name, fails in ("a", "Zelda", False), ("b", "Zelda", True), ("c", "Link", False):
        scenes.attempt(order, {"name": name, "fails": fails}, key=key)
    order.submit({"name": "Zelda", "fails": False}, key="open")
    ran = cli("erase", target, "--payload=name=Zelda", "--reason=asked", "--yes")
    assert (ran.code, "intent 4 (order 'open') is pending; cancel" in ran.out) == (1, True)
    journal.cancel(4)
    assert cli("erase", target, "--payload=name=Zelda", "--reason=asked", "--yes").code == 0
    assert "Zelda" not in repr(scenes.contents(target))
    assert journal.get("order", "c").result == "Link"
    details = admin.show(journal, 1)
    assert (details.erased, details.intent.state, details.intent.result) == (True, "done", ERASED)
    assert (details.timeline[-1].event, details.timeline[-1].detail) == ("operator erase", "asked")
    for payload in {"name": "Zelda", "fails": False}, ERASED:
        with pytest.raises(KeyConflict, match="was erased"):
            order.run(payload, key="a")
    with pytest.raises(admin.Refused, match="was erased"):
        admin.retry(journal, 2, reason="x")
    assert admin.erase(journal, Filter(ids=[1, 2]), reason="again").ids == []
    assert runs == ["a", "b", "c"]


def test_erase_and_prune_leave_a_child_that_its_open_parent_would_read(journal):
    provider = shop(journal)
    provider.down = False

    @journal.operation("parent")
    def parent(intent, _):
        provider.charge.run(1)
        intent.receive("go")

    parent.submit(None)
    journal.recover()
    [refusal] = admin.erase(journal, Filter(kind="charge"), reason="x").refused
    assert "still needed by its open parent" in refusal.why
    assert admin.prune(journal, 0).intents == 0


def bytes_on_disk():
    # Another process reads them: closing the database's file here would drop SQLite's locks on it.
    return subprocess.check_output(["cat", "journal.db", "journal.db-wal"])


@pytest.mark.slow
def test_the_bytes_leave_the_file_and_its_wal_beside_a_writer(monkeypatch):
    connect = sqlite3.connect

    def as_most_builds_are(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA secure_delete=OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", as_most_builds_are)
    with Journal("journal.db") as journal, Journal("journal.db") as other:
        order, stop, written = secret_keeper(journal, []), threading.Event(), []
        for n in range(200):
            name = ("Zelda" if n % 2 else "Link") * (1 + n % 7 * 90)
            scenes.attempt(order, {"name": name, "fails": n % 3 == 0, "asked": n % 2})
        busy = other.operation("busy")(lambda intent, _: None)

        def write():
            while not stop.is_set():
                written.append(busy.run(None))

        where = Filter(payload={"asked": 1})
        assert len(admin.erase(journal, where, reason="asked", vacuum=False).ids) == 100
        assert b"Zelda" in bytes_on_disk()
        writer = threading.Thread(target=write)
        writer.start()
        try:
            admin.erase(journal, where, reason="asked")
            left = bytes_on_disk()
        finally:
            stop.set()
            writer.join()
        assert (b"Zelda" in left, b"Link" in left) == (False, True)
        assert admin.doctor(journal).ok
    assert sql("journal.db", "SELECT count(*) FROM journal_intents") == [(200 + len(written),)]


@pytest.mark.slow
def test_erase_says_so_when_a_reader_keeps_the_bytes_in_the_wal(cli, monkeypatch):
    monkeypatch.setattr(erasing, "_PATIENCE_S", 0.2)
    with Journal("journal.db") as journal:
        fail(journal, shop(journal).charge, 1)
        reader = sqlite3.connect("journal.db", isolation_level=None)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM journal_intents").fetchall()
        ran = cli("erase", "journal.db", 1, "--reason=asked", "--yes")
        assert (ran.code, "bytes remain" in ran.err) == (2, True)
        reader.close()
        assert cli("erase", "journal.db", 1, "--reason=asked", "--yes").code == 0
        assert b"provider is down" not in bytes_on_disk()
        assert Path("journal.db-wal").stat().st_size < 8192
