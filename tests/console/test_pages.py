"""What each page shows, in a real browser."""

import contextlib
import queue
import re
import threading

import pytest
from playwright.sync_api import expect
from support import eventually, sql

from console.serving import HOSTILE, anyone, both_databases, fail, leave_uncertain, working
from journal import Journal, RetryPolicy, admin, console
from journal.tasks import Tasks

pytestmark = pytest.mark.slow

EMPTY = {
    "Overview": "Nothing needs a person",
    "Failures": "No failures",
    "Intents": "No intents yet",
    "Questions": "No open questions",
    "Workers": "No worker is running",
    "Schedules": "No schedules",
    "Limits": "Nothing is paused",
    "Usage": "Nothing was spent",
    "Tasks": "No tasks",
}


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def listed(page):
    return page.locator("#picked tbody a.name")


@both_databases
def test_each_page_of_an_empty_journal_says_what_will_be_there(page):
    page.goto("/")
    assert page.get_by_label("Pages").get_by_role("link").all_inner_texts() == list(EMPTY)
    for name, words in EMPTY.items():
        page.get_by_label("Pages").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_contain_text(name)
        expect(page.locator("main")).to_contain_text(words)


@both_databases
def test_the_overview_leads_with_what_needs_a_person(page, journal):
    fail(journal, "a", "b", "c")
    leave_uncertain(journal, "order-1")
    job = journal.operation("job")(lambda intent, _: None)
    job.run(None)
    job.submit(None)
    job.submit(None, delay=600)
    page.goto("/")
    first = page.locator("main section").first
    expect(first).to_contain_text("3 failed in the last hour · 1 stuck")
    expect(first.get_by_role("listitem")).to_contain_text(["provider is down", "charge order-1"])
    expect(page.locator("#tiles b")).to_have_text(["0", "1", "1", "1", "3"])
    expect(page.locator("#unattended")).to_contain_text("1 intent could start")
    expect(page.locator("#backlog tbody tr")).to_contain_text(["charge 1 uncertain", "job"])
    expect(page.get_by_role("img", name="1 done and 3 failed")).to_be_visible()
    journal.recover()
    expect(page.locator("#tiles b")).to_have_text(["0", "0", "1", "2", "3"])


def test_a_failure_group_leads_to_its_intents_and_its_traceback(page, journal):
    fail(journal, "a", "b")
    fail(journal, "c", kind="sms", error="no credit")
    page.goto("/failures")
    expect(page.locator("main li .amount")).to_have_text(["2", "1"])
    page.get_by_role("link", name="traceback").first.click()
    expect(page.locator("#attempts pre")).to_contain_text("raise ConnectionError(error)")
    page.get_by_role("link", name="others like it").click()
    expect(listed(page)).to_have_text(["#2 mail b", "#1 mail a"])


def test_the_filters_live_in_the_address(page, journal):
    fail(journal, "order-1", "order-2", "other", payload={"customer": {"id": 7}})
    leave_uncertain(journal, "order-3")
    page.goto("/intents")
    page.get_by_label("Key pattern").fill("order-*")
    page.get_by_label("State").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(f"{page.address}/intents?state=failed&key_like=order-*")
    expect(listed(page)).to_have_text(["#2 mail order-2", "#1 mail order-1"])

    page.goto("/intents?payload=customer.id%3D7&key=other")
    expect(listed(page)).to_have_text(["#3 mail other"])
    expect(page.get_by_label("Payload field")).to_have_value("customer.id=7")
    page.get_by_label("Active within").fill("10")
    page.keyboard.press("Enter")
    expect(page.locator("#filters")).to_contain_text("'10' is not an age")
    expect(page.get_by_label("Active within")).to_have_value("10")
    expect(listed(page)).to_have_count(0)


def test_a_long_list_has_pages_that_keep_the_filters(page, journal):
    fail(journal, "first")
    job = journal.operation("job")(lambda intent, _: None)
    for _ in range(52):
        job.submit(None)
    page.goto("/intents?kind=job")
    expect(listed(page)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(listed(page)).to_have_text(["#3 job", "#2 job"])


def test_the_keyboard_alone_finds_an_intent_by_id_key_or_pattern(page, journal):
    fail(journal, "order-1", "77")
    page.goto("/")
    for typed, found in ("#2", "#2 mail 77"), ("77", "#2 mail 77"), ("ord*", "#1 mail order-1"):
        with page.expect_navigation():
            page.keyboard.type(f"/{typed}\n")
        expect(page.locator("h1.name, #picked tbody a.name")).to_have_text([found])


@both_databases
def test_an_intent_shows_its_steps_and_its_descendants_on_a_timeline(page, journal):
    leaf = journal.operation("leaf")(lambda intent, number: number)
    branch = journal.operation("branch")(lambda intent, number: leaf.run(number))

    @journal.operation("trunk")
    def trunk(intent, numbers):
        intent.step("plan", lambda: "two branches")
        return [branch.run(number) for number in numbers]

    trunk.run([1, 2], subject="tree-1")
    page.goto("/intents/1")
    lanes = page.locator("#family summary a")
    expect(lanes).to_have_text(["#1 trunk", "#2 branch", "#3 leaf", "#4 branch", "#5 leaf"])
    indents = [lane.bounding_box()["x"] for lane in lanes.all()]
    assert indents[1] == indents[3] < indents[2] == indents[4]
    bars = [bar.bounding_box() for bar in page.locator("#family summary .bar").all()]
    assert bars[0]["x"] <= bars[1]["x"] < bars[3]["x"] and bars[0]["width"] > 100
    expect(page.locator("#steps")).to_contain_text('"two branches"')
    expect(page.locator("#result pre")).to_have_text("[ 1, 2 ]")
    expect(page.locator("#facts")).to_contain_text("tree-1")
    lanes.last.click()
    expect(page.locator("#facts").get_by_role("link", name="#4")).to_be_visible()


@both_databases
def test_a_stream_grows_while_its_step_runs_and_drops_what_a_retry_took_back(page, journal):
    turns = queue.Queue()

    @journal.operation("agent", retry=RetryPolicy(delay=0))
    def agent(intent, _):
        def write():
            while (word := turns.get(timeout=60)) != "crash":
                if word is None:
                    return
                intent.emit(word)
            raise ConnectionError("the model hung up")

        intent.emit({"stage": "writing"})
        intent.step("write", write)

    agent.submit(None)
    with working(journal):
        page.goto("/intents/1")
        passages = page.locator("#stream pre")
        for words, text in (["Once ", "upon"], "Once upon"), (["crash", HOSTILE, None], HOSTILE):
            for word in words:
                turns.put(word)
            expect(passages).to_have_text(['{"stage": "writing"}', text])
        expect(page.locator("#state")).to_have_text("done")
        expect(page.locator("#attempts")).to_contain_text("the model hung up")


def test_waits_and_maps_are_shown_as_what_they_are(page, journal):
    double = journal.operation("double")(lambda intent, number: number * 2)
    approval = journal.operation("approval")(lambda intent, _: intent.receive("boss", timeout=600))

    @journal.operation("plan")
    def plan(intent, _):
        with contextlib.suppress(ZeroDivisionError):
            intent.step("divide", lambda: 1 / 0)
        intent.sleep("nap", 0)
        intent.map("both", double, [1, 2])
        approval.run(None)

    plan.submit(None)
    with working(journal):
        page.goto("/intents/1")
        expect(page.locator("#why").get_by_role("link", name="intent 4")).to_be_visible()
        steps = page.locator("#steps tbody tr")
        expect(steps).to_contain_text(["ZeroDivisionError", "due", "2 children"])
        page.locator("#why").get_by_role("link").click()
        expect(page.locator("#why")).to_contain_text("a message to 'boss'")
        expect(steps).to_contain_text([re.compile(r"timeout\s+due in \d+ min")])


def test_workers_are_listed_with_their_kinds_and_their_load(page, target):
    release = threading.Event()
    with Journal(target, machine="box-1") as other:
        other.operation("slow", version=2)(lambda intent, _: release.wait(60)).submit(None)
        with working(other):
            page.goto("/workers")
            row = page.locator("#workers tbody tr")
            for words in "box-1", "slow v2", "1 of 3":
                expect(row).to_contain_text(words)
            release.set()


@both_databases
def test_a_schedule_shows_its_rule_and_leads_to_the_run_that_holds_it_up(page, journal):
    @journal.operation("invoice", at_most_once=True)
    def invoice(intent, _):
        raise TimeoutError("the bank did not answer")

    journal.schedule(HOSTILE, invoice, every=1)
    journal.schedule("yearly", invoice, cron="0 6 1 1 *", zone="Asia/Tokyo")
    with working(journal):
        page.goto("/")
        expect(page.locator("#attention")).to_contain_text("1 behind schedule")
        page.get_by_role("link", name="schedule <").click()
        rows = page.locator("#schedules tbody tr")
        expect(rows).to_contain_text([HOSTILE[:60], "Asia/Tokyo"])
        expect(rows.first).to_contain_text("no run starts while")
        rows.first.get_by_role("link", name="uncertain").click()
        expect(page.locator("#why")).to_contain_text("the bank did not answer")


@both_databases
def test_a_limit_shows_how_full_it_is_and_who_waits(page, journal):
    release = threading.Event()
    journal.limit(HOSTILE, concurrency=1, rate=5, per=600)
    job = journal.operation("job", limit=HOSTILE)(lambda intent, _: release.wait(60))
    journal.operation("other", limit="misspelt")(lambda intent, _: None)
    for _ in range(3):
        job.submit(None)
    with working(journal):
        page.goto("/limits")
        full, undefined = page.locator("#limits tbody tr").all()
        expect(full.locator("[data-label]")).to_have_text(["1 of 1", "1 of 5 in 10 minutes", "2"])
        expect(full).to_contain_text(HOSTILE[:60])
        expect(undefined).to_contain_text("misspelt Not defined")
        release.set()


def test_the_task_tree_says_who_waits_for_whom(page, journal, tmp_path):
    tasks = Tasks(journal, tmp_path / "tasks")
    tasks.delegate(tasks.delegate(tasks.create("root"), "child"), "grandchild")
    page.goto("/tasks")
    expect(page.locator("tbody b.name")).to_have_text(["root", "child", "grandchild"])
    expect(page.locator("tbody tr").first).to_contain_text("waits for child")


def test_markup_stays_text_and_long_text_fits_a_narrow_screen(browse, target):
    long = HOSTILE + "\u202e" + "w" * 300
    with Journal(target, long, machine=long) as journal:
        fail(journal, long, kind=long, error=long, payload={long: long})
        leave_uncertain(journal, long, kind=HOSTILE)
        admin.retry(journal, 1, reason=long)
        page = browse(console.app(journal, authorize=anyone))
        page.set_viewport_size({"width": 360, "height": 700})
        with working(journal):
            eventually(lambda: journal.get(long, long).state == "failed")
            for path in "/", "/failures", "/intents", "/workers", "/intents/1", "/intents/2":
                page.goto(path)
                expect(page.locator("main")).to_contain_text(HOSTILE[:60])
                assert page.locator("main :is(script, img)").count() == 0
                assert "\u202e" not in page.locator("body").inner_text()
                assert fits_the_window(page), path
            for part in page.locator("#state"), page.get_by_role("button", name="Resolve"):
                expect(part).to_be_in_viewport(ratio=1)
            page.get_by_role("button", name="Resolve").click()
            expect(page.locator("dialog h2")).to_contain_text(HOSTILE[:60])
            expect(page.locator("dialog [type=submit]")).to_be_in_viewport(ratio=1)
            page.goto("/intents")
            assert page.get_by_label("Select intent 1").bounding_box()["width"] >= 24
            page.get_by_label("Kind").fill(long)
            page.keyboard.press("Enter")
            expect(listed(page)).to_have_count(1)
            expect(page.get_by_label("Kind")).to_have_value(long)


def test_redacted_fields_are_on_no_page(page, journal):
    @journal.operation("charge", at_most_once=True, redact=["card"])
    def charge(intent, order):
        intent.step("look up", lambda: {"card": order["card"]})
        intent.emit({"card": order["card"], "note": f"trying {order['card']}"})
        raise OSError(f"the bank refused {order['card']}")

    charge.submit({"card": "4242-4242", "amount": 5})
    journal.recover()
    admin.resolve(journal, 1, "failed", reason="the bank refused 4242-4242 again")
    for path in "/", "/failures", "/intents", "/intents/1":
        page.goto(path)
        expect(page.locator("main")).to_contain_text("the bank refused")
        assert "4242-4242" not in page.content()
    expect(page.locator("#payload")).to_contain_text('"amount": 5')


def test_an_erased_intent_says_so(page, journal):
    fail(journal, "k", payload="personal")
    admin.erase(journal, admin.Filter(key="k"), reason="asked to")
    page.goto("/intents/1")
    expect(page.locator("#payload")).to_contain_text("Erased")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_a_missing_intent_or_journal_is_explained(page, browse, tmp_path):
    page.goto("/intents/9")
    expect(page.locator("main")).to_contain_text("There is no intent 9")
    absent = browse(console.app(Journal(tmp_path / "absent.db"), authorize=anyone))
    assert absent.goto("/").status == 503
    expect(absent.locator("main")).to_contain_text("no such file")
    assert not (tmp_path / "absent.db").exists()


def test_rows_that_were_edited_into_nonsense_still_show(page, journal, target):
    fail(journal, "k")
    leave_uncertain(journal, "k")
    sql(target, "UPDATE journal_intents SET created_at = 'soon', payload = '{', subjects = 'x'")
    sql(target, "UPDATE journal_history SET at = 'later'")
    for path in "/", "/failures", "/intents", "/intents/1", "/intents/2":
        assert page.goto(path).status == 200


def test_the_overview_says_when_the_journal_has_moved(page, journal, target, postgres_url):
    journal.submit("job", None)
    journal.close()
    admin.copy(Journal(target), Journal(postgres_url))
    page.goto("/")
    expect(page.locator("#attention")).to_contain_text("takes no work: it was moved to")
    expect(page.locator("#unattended")).to_have_count(0)
