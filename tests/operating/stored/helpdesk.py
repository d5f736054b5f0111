"""Like `agency`, for what came after format 0009: state, chunks, questions, budgets and hooks."""

import contextlib
from types import SimpleNamespace

from journal import Journal, JournalError, RetryPolicy, Step, admin, step

DOMAIN = "helpdesk"
LONG = " ".join(f"line {number}" for number in range(10_000))


@contextlib.contextmanager
def _helpdesk(target):
    journal, effects = Journal(target, DOMAIN), []

    def draft(intent, text):
        effects.append("draft")
        intent.spend("model", tokens=100)
        return text

    @step(name="summarise")
    def summarise(history: list[str]) -> int:
        effects.append("summarise")
        return len(history)

    @journal.operation("turn")
    def turn(intent, said):
        history = [*intent.state.get("history", []), said]
        reply = intent.step(Step("draft", limit={"tokens": 100}), draft, intent, LONG)
        count = summarise(history)
        intent.set_status("drafted")
        intent.log.info("drafted a reply to %s", said)
        is_sent = said == "hello" or intent.ask("send", "Send it?", returns=bool)
        intent.state.set("history", [*history, reply])
        return [count, is_sent]

    @journal.operation("report")
    def report(intent, pages):
        return [intent.step(f"page {n}", draft, intent, n) for n in range(pages)]

    @journal.operation("login", retry=RetryPolicy(attempts=1))
    def login(intent, _):
        raise PermissionError("locked out")

    journal.on_failure(lambda intent, record: effects.append(f"page for {record.key}"))
    with journal:
        yield SimpleNamespace(
            journal=journal, effects=effects, turn=turn, report=report, login=login
        )


def begin(target):
    with _helpdesk(target) as it:
        it.journal.limit("tokens", rate=10_000, per=3600, rate_per_group=5000)
        it.turn.run("hello", subject="chat")
        it.turn.submit("refund", key="asks", subject="chat", group="tenant")
        it.report.submit(3, key="report", budget={"tokens": 150})
        it.journal.work(until_idle=True, poll=0.02)
        with contextlib.suppress(JournalError):
            it.login.run(None, key="ada")
        assert sorted(it.effects) == ["draft"] * 4 + ["summarise"] * 2


def finish(target):
    """Checks that all of it goes on from where it was, and that nothing is done again."""
    with _helpdesk(target) as it:
        journal = it.journal
        asks, report = journal.get("turn", "asks"), journal.get("report", "report")
        assert (asks.status, journal.usage(report.id)) == ("drafted", {"tokens": 200})
        [question] = journal.questions()
        journal.answer(question.token, True)
        journal.set_budget(report.id, {"tokens": 1000})
        journal.work(until_idle=True, poll=0.02)

        assert sorted(it.effects) == ["draft", "page for ada"]
        assert [journal.get(each.id).result for each in (asks, report)] == [[3, True], [0, 1, 2]]
        assert journal.state("chat") == {"history": ["hello", LONG, "refund", LONG]}
        assert journal.usage(report.id) == {"tokens": 300}
        assert "drafted a reply to refund" in repr(admin.show(journal, asks.id))
