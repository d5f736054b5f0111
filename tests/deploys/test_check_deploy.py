"""`journal check-deploy` and `journal match`."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from operating import scenes
from replay.stored import stories, stories_0009
from replay.test_released_journal import Upgraded, load

from journal import Defer, InvalidInput, Journal, admin

APP = """
from journal import Journal
journal = Journal({address})

@journal.operation("order")
def order(intent, n: int) -> None:
    intent.step(f"{name} {{n}}", print, "paid")
    intent.receive("packed")
"""


@pytest.fixture
def cli(cli):
    """Each command imports the application anew, as it would in a process of its own."""

    def run(*arguments):
        ran = cli(*arguments)
        for name in "old_shop", "new_shop":
            sys.modules.pop(name, None)
        return ran.code, ran.out + ran.err

    return run


@pytest.mark.parametrize("address", ["", "'elsewhere.db'"])
def test_the_command_groups_its_findings_and_reads_a_backup(cli, address):
    Path("old_shop.py").write_text(APP.format(address="", name="pay"))
    Path("new_shop.py").write_text(APP.format(address=address, name="charge"))
    exec(APP.format(address="'live.db'", name="pay"), old := {})
    with old["journal"] as journal:
        for n in range(7):
            old["order"].submit(n)
        journal.recover()
        old["order"].submit(7)
        admin.backup(journal, "backup.db")
    before = Path("backup.db").read_bytes()

    assert cli("check-deploy", "backup.db", "--app", "old_shop:journal") == (
        0,
        "8 open, 7 replayed, 0 in trouble\n",
    )
    code, said = cli("check-deploy", "backup.db", "--app", "new_shop:journal")
    heading, cause, total = said.splitlines()
    assert (code, heading) == (1, "7 of 'order' would be held (1, 2, 3, 4, 5, ...)")
    assert "'charge 0' looks like the recorded call 'pay 0'" in cause
    assert total == "8 open, 7 replayed, 7 in trouble"
    found = json.loads(cli("check-deploy", "live.db", "--app", "new_shop:journal", "--json")[1])
    assert (found["ok"], found["findings"][0]["ids"]) == (False, [1, 2, 3, 4, 5, 6, 7])
    assert cli("check-deploy", "live.db", "--app", "new_shop:journal", "--kind", "other")[0] == 0
    assert Path("backup.db").read_bytes() == before
    assert not Path("elsewhere.db").exists()

    code, said = cli("check-deploy", "typo.db", "--app", "new_shop:journal")
    assert (code, "no such file" in said, Path("typo.db").exists()) == (2, True, False)


def test_an_operator_releases_a_row_from_the_command_line(cli):
    for module, name in ("old_shop", "pay"), ("new_shop", "charge"):
        Path(f"{module}.py").write_text(APP.format(address="'live.db'", name=name))
    with Journal("live.db") as journal:
        journal.submit("order", 0)
        assert "paid" in cli("recover", "live.db", "--app", "old_shop:journal")[1]
        journal.messages.send("packed", True)
        assert cli("recover", "live.db", "--app", "new_shop:journal")[0] == 1
        assert "'charge 0' looks like the recorded call 'pay 0'" in cli("status", "live.db")[1]
        assert cli("match", "live.db", 1, "yes")[0] == 2
        assert cli("match", "live.db", 1, "same", "--reason", "renamed")[0] == 0
        assert "paid" not in cli("recover", "live.db", "--app", "new_shop:journal")[1]
        assert journal.get(1).state == "done"


@pytest.mark.usefixtures("with_tables")
def test_it_writes_nothing_and_runs_nothing_new_whatever_the_handlers_do(target):
    ran, is_new = [], False
    with Journal(target) as journal:
        child = journal.operation("child")(lambda intent, _: ran.append("child"))
        extras = {
            "nothing": lambda intent: None,
            "emit": lambda intent: intent.emit("token"),
            "child": lambda intent: child.run(None),
            "send": lambda intent: journal.messages.send("to", 1),
            "cancel": lambda intent: journal.cancel(1),
            "limit": lambda intent: journal.limit("llm", concurrency=1),
            "step": lambda intent: intent.step("new", lambda: ran.append("step")),
            "transact": lambda intent: intent.transact("new", ran.append),
            "file": lambda intent: journal.files.write({"out.txt": b"x"}),
            "cancelled": lambda intent: intent.cancelled and 1 / 0,
        }

        @journal.operation("order")
        def order(intent, extra):
            if is_new:
                extras[extra](intent)
            intent.step("pay", int)
            ran.append("past the last call")
            raise Defer(60)

        @journal.operation("agent")
        async def agent(intent, _):
            await asyncio.gather(intent.astep("a", int), intent.astep("b", int))
            ran.append("past the last call")
            raise Defer(60)

        for extra in extras:
            order.submit(extra)
        agent.submit(None)
        journal.recover()
        order.submit("nothing")
        is_new, before, seen = True, scenes.contents(target), []
        ran.clear()
        check = admin.check_deploy(journal, progress=lambda *each: seen.append(each))
        assert (ran, scenes.contents(target), Path("out.txt").exists()) == ([], before, False)
        assert check.ok, check.findings
        assert (check.open, check.replayed, seen) == (12, 11, [(12, 12)])
        assert sorted(id for each in check.findings for id in each.ids) == [3, 4, 5, 6, 7, 8, 9]
        assert child.run(None) is None  # The journal works as before.


def test_it_finds_what_new_code_cannot_run_or_read():
    def waits(intent, payload):
        intent.step("quote", lambda: "text")
        intent.receive("go")

    with Journal("journal.db") as journal:
        for kind in "gone", "payload", "result", "bug":
            journal.operation(kind)(waits).submit({"card": "4242-4242-4242"})
        journal.recover()
        journal.submit("payload", "never started")

    def quote() -> int:
        raise AssertionError

    journal = Journal("journal.db")
    journal.operation("result")(lambda intent, _: intent.step("quote", quote))
    journal.operation("bug", redact=["card"])(lambda intent, payload: int(payload["card"]))

    @journal.operation("payload")
    def payload(intent, n: int) -> None: ...

    found = admin.check_deploy(journal).findings
    assert sorted((id, each.effect) for each in found for id in each.ids) == [
        *((1, "held"), (2, "held"), (3, "held"), (4, "fails"), (5, "held"))
    ]
    assert "4242" not in repr(found)
    with pytest.raises(InvalidInput, match="takes a list"):
        admin.check_deploy(journal, kinds="bug")


def test_it_refuses_a_journal_that_is_at_work():
    with Journal("journal.db") as journal:
        started, may_end = threading.Event(), threading.Event()
        slow = journal.operation("slow")(lambda *_: started.set() or may_end.wait())
        (thread := threading.Thread(target=slow.run, args=[None])).start()
        started.wait()
        try:
            with pytest.raises(admin.Refused, match="is at work"):
                admin.check_deploy(journal)
        finally:
            may_end.set()
            thread.join()


@pytest.mark.slow
@pytest.mark.parametrize("written", ["0005", "0009"])
def test_rows_of_a_release_pass_with_their_own_code(written):
    load("journal.db", written)
    with Journal("journal.db") as journal:
        stories.register(journal, world := Upgraded())
        stories_0009.register(journal, world)
        check = admin.check_deploy(journal)
    assert check.ok, check.findings
    assert (check.replayed > 10, world.effects) == (True, {})


@pytest.mark.slow
def test_a_step_that_is_renamed_under_a_row_of_the_release_is_reported():
    load("journal.db", "0009")
    with Journal("journal.db") as journal:
        journal.operation("limited steps")(lambda intent, _: intent.step("renamed", print))
        [finding] = admin.check_deploy(journal, kinds=["limited steps"]).findings
    assert finding.effect == "repeats"
    assert "starts 'renamed' without having come to 'first" in finding.cause
