"""What pages say, read from their HTML with no browser."""

import html
import re

import pytest
from starlette.testclient import TestClient
from support import sql

from console.serving import anyone, both_databases, fail, leave_uncertain
from journal import RetryPolicy, admin, console
from journal.console import progress
from journal.tasks import Tasks


@pytest.fixture
def get(journal):
    client = TestClient(console.app(journal, authorize=anyone), base_url="http://localhost")
    return lambda path, **query: client.get(path, params=query or None).text


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split(" ")).replace("\n", " ")


def listed(markup):
    return [int(each) for each in re.findall(r'<tr id="row-(\d+)"', markup)]


def link(markup, label):
    return html.unescape(re.search(rf'href="([^"]*)">{label}</a>', markup)[1])


def backdate(target, *columns):
    for column in columns:
        when = "'2020-01-01 00:00:00.000'"
        sql(target, f"UPDATE journal_intents SET {column} = {when} WHERE {column} IS NOT NULL")


def test_ordinary_writing_is_shown_as_written_and_overrides_are_not(journal, get):
    written = "注文\u3000一 می\u200cشود 👩\u200d💻 10\u00a0€"
    fail(journal, written, error=f"{written} \u202eevil")
    for page in get("/intents"), get("/intents/1"), admin.report(journal):
        assert f"<bdi>{written}</bdi>" in page
        assert f"{written} \\u202eevil" in page and "\u202e" not in page


def test_a_small_journal_is_listed_however_slow_the_machine_is(journal, get, monkeypatch):
    monkeypatch.setattr(progress, "_QUICK_S", -1)
    journal.submit("job", None)
    journal.submit("job", None)
    fail(journal, "k")
    assert listed(get("/intents", state="due")) == [2, 1]
    assert listed(get("/intents")) == [3, 2, 1]


@both_databases
def test_each_tile_opens_as_many_rows_as_it_counts(journal, target, get):
    job = journal.operation("job")(lambda intent, _: None)
    job.run(None)
    fail(journal, "long ago")
    backdate(target, "created_at", "settled_at")
    job.run(None)
    fail(journal, "a", "b", kind="sms")
    for delay in 0, 0, 0, 600, 600, 600:
        job.submit(None, delay=delay)
    journal.operation("held")(lambda intent, _: None).submit(None)
    admin.pause(journal, "held")
    journal.schedule("yearly", job, cron="0 6 1 1 *")
    tiles = re.findall(r'<a class="card" href="([^"]*)">.*?<b[^>]*>(\d+)', get("/"))
    assert [int(count) for _, count in tiles] == [0, 3, 4, 1, 2]
    assert [len(listed(get(html.unescape(path)))) for path, _ in tiles] == [0, 3, 4, 1, 2]


@pytest.mark.slow
@both_databases
def test_an_old_intent_that_has_just_succeeded_is_recently_active(journal, target, get):
    outage = [ConnectionError()]

    @journal.operation("mail", retry=RetryPolicy(attempts=1))
    def mail(intent, _):
        if outage:
            raise outage.pop()

    mail.submit(None)
    journal.recover()
    sql(
        target,
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12000)"
        " INSERT INTO journal_intents (domain, kind, state, created_at, settled_at, payload)"
        " SELECT domain, kind, 'done', created_at, settled_at, '1' FROM n, journal_intents",
    )
    backdate(target, "created_at", "settled_at")
    admin.retry(journal, 1, reason="it is back")
    journal.recover()
    assert [(e.id, e.state) for e in admin.list_intents(journal, since=300)] == [(1, "done")]


def test_an_older_than_list_has_pages(journal, target, get):
    for _ in range(52):
        journal.submit("job", None)
    backdate(target, "created_at")
    first = get("/intents?older_than=1d")
    assert listed(first) == list(range(1, 51))
    assert listed(get(link(first, "Newer"))) == [51, 52]


def test_spaces_around_a_filter_count_only_if_an_intent_has_them(journal, get):
    fail(journal, "a", "b", "b ")
    assert listed(get("/intents", kind=" mail ", key_like="a* ", since=" 1h")) == [1]
    assert 'value="mail"' in get("/intents", kind=" mail ")
    assert [listed(get("/intents", key=key)) for key in ("a ", "b", "b ")] == [[1], [2], [3]]


def test_a_number_that_is_a_key_finds_that_key_and_offers_the_id(journal, get):
    fail(journal, "2", "other")
    page = get("/find", q="2")
    assert (listed(page), link(page, "intent 2")) == ([1], "/intents/2")
    assert "<title>#2 mail" in get("/find", q="#2") and "<title>#1 mail" in get("/find", q="1")


@both_databases
def test_the_payload_filter_cannot_test_a_guess_of_a_redacted_value(journal, get):
    child = journal.operation("receipt")(lambda intent, _: None)

    @journal.operation("charge", redact=["card"])
    def charge(intent, order):
        child.submit({"copy": order["card"]})
        intent.receive("never")

    charge.submit({"card": "4242-4242", "amount": 5})
    journal.recover()
    assert listed(get("/intents", payload="amount=5")) == [1]
    for guess in "card=4242-4242", "copy=4242-4242":
        assert listed(get("/intents", payload=guess)) == []
        assert "Nothing can be cancelled" in get("/bulk/cancel", payload=guess)
    assert len(admin.list_intents(journal, payload={"card": "4242-4242"})) == 1  # For `erase`.


def test_a_stream_shows_its_end_and_no_redacted_value(journal, get):
    @journal.operation("agent", redact=["email"])
    def agent(intent, _):
        for token in "START", "x" * 60_000, " to ", "ada", "@exam", "ple", ".org", " END":
            intent.emit(token)

    agent.run({"email": "ada@example.org"})
    page = get("/intents/1")
    assert "xxx to [redacted] END" in page and "START" not in page and "@exam" not in page


def test_a_receive_that_timed_out_says_so(journal, get):
    journal.messages.send("some", None)
    journal.operation("ask")(
        lambda i, _: [i.receive(to, timeout=0) for to in ("some", "none")]
    ).run(0)
    rows = [
        words(each).split() for each in re.findall(r'<tr id="step.*?</tr>', get("/intents/2"), re.S)
    ]
    assert ["receive", "some#1", "received"] in rows and [
        "receive",
        "none#1",
        "timed",
        "out",
    ] in rows


def test_a_step_took_as_long_as_its_last_try(journal, target):
    outage = [ConnectionError()]

    def post():
        if outage:
            raise outage.pop()

    policy = RetryPolicy(attempts=1)
    journal.operation("mail", retry=policy)(lambda i, _: i.step("post", post)).submit(None)
    journal.recover()
    sql(target, "UPDATE journal_steps SET started_at = '2020-01-01 00:00:00.000'")
    retried_at = admin.retry(journal, 1, reason="it is back").next_attempt_at
    journal.recover()
    [step] = admin.show(journal, 1).steps
    assert step.state == "done" and (retried_at - step.started_at).total_seconds() < 60


@pytest.mark.slow
def test_any_of_many_steps_can_be_read_and_forked_from_with_links_both_ways(journal, get):
    journal.operation("essay")(lambda i, _: [i.step(f"s{n}.", int) for n in range(250)]).run(0)
    assert re.findall(r'<option value="(s.*?)"', get("/intents/1/fork"))[::249] == ["s0.", "s249."]
    latest = get("/intents/1")
    earlier = get(link(latest, "Earlier"))
    assert ">s0.<" in earlier and ">s0.<" not in latest and ">s249.<" in get(link(earlier, "Later"))
    admin.fork(journal, 1, from_step="s1.", reason="again")
    assert '<dt>Forks</dt><dd><a href="/intents/2">' in get("/intents/1")
    assert '<dt>Forked from</dt><dd><a href="/intents/1">' in get("/intents/2")


def test_limits_and_times_read_plainly(journal, get):
    journal.limit("tenants", per_group=2, rate=100, per=30 * 86_400)
    journal.submit("job", None, delay=30 * 86_400)
    page = words(get("/limits"))
    assert "at most 2 for each group" in page and "of 100 in 30 days" in page
    assert "no bound" not in page
    recorded = journal.get(1).created_at
    assert "due in 30 days" in get("/intents/1") and f"{recorded:%H:%M:%S})" in words(
        get("/intents/1")
    )


def test_a_failed_task_is_not_shown_as_completed(journal, get, tmp_path):
    tasks = Tasks(journal, tmp_path / "tasks")
    tasks.fail(tasks.create("build"), "no compiler")
    assert re.findall(r'class="badge" data-is="(\w+)"', get("/tasks")) == ["failed"]


def test_no_page_or_refusal_gives_advice_for_the_command_line(journal, target, get):
    leave_uncertain(journal, "k")
    fail(journal, "k")
    journal.submit("job", None)
    backdate(target, "next_attempt_at")
    pages = ["/", "/intents?error=x", "/bulk/retry?id=1", "/bulk/resolve?id=2"]
    for intent_id in 1, 2, 3, 9:
        actions = "", "/retry", "/cancel", "/resolve", "/fork", "/answer"
        pages += [f"/intents/{intent_id}{action}" for action in actions]
    assert "start a worker" in get("/")
    for path in pages:
        assert not re.search(r"`|journal (resolve|list|recover|explain)| --\w", words(get(path))), (
            path
        )
