"""The task tree on the page."""

import pytest
from report.page import Page, text
from support import sql

from journal import Journal
from journal.tasks import Tasks


@pytest.fixture
def tasks(journal, tmp_path):
    return Tasks(journal, tmp_path / "tasks")


def outline(page):
    cells = page.section("tasks").iterfind(".//td[1]")
    return [(int(cell[0].get("style").partition(":")[2]), text(cell)) for cell in cells]


def test_the_tree_shows_who_waits_for_whom(journal, tasks):
    build, test, _ = tasks.delegate_many(tasks.create("release"), ["build", "test", "scrap"])
    tasks.fail(build, "<b>no</b> compiler")
    tasks.stage(tasks.delegate(test, "unit"), "<i>ask</i>", kind="question")
    tasks.delete("scrap")
    page = Page(journal)
    assert outline(page) == [(0, "release"), (1, "build"), (1, "test"), (2, "unit")]
    assert [row[1:3] for row in page.rows("tasks")[:3]] == [
        ["delegated", "waits for test"],
        ["failed", "<b>no</b> compiler"],
        ["delegated", "waits for unit"],
    ]
    assert page.rows("tasks")[3][2].endswith("pending action <i>ask</i>")
    assert text(page.section("stuck")) == "Nothing is stuck"
    assert "Only" not in text(page.section("tasks"))


def test_a_finished_tree_is_shown_when_nothing_is_open(journal, tasks):
    assert Page(journal).section("tasks") is None
    tasks.complete(tasks.delegate(tasks.create("root"), "child"))
    tasks.complete(tasks.get("root"))
    assert outline(Page(journal)) == [(0, "root"), (1, "child")]


@pytest.mark.usefixtures("with_tables")
def test_a_task_whose_owner_has_gone_is_stuck_before_any_recovery(target, tmp_path):
    with Journal(target) as journal:
        tasks = Tasks(journal, tmp_path / "tasks")
        tasks.create("mine")
        tasks.create("theirs", external=True)
    [[name, _, why, _]] = Page(journal).rows("stuck")
    assert name == "task mine" and "is gone" in why


def test_a_large_tree_is_cut_and_says_so(journal, tasks):
    task = tasks.create("t00")
    for depth in range(1, 20):
        task = tasks.delegate(task, f"t{depth:02}")
    assert outline(Page(journal))[-1] == (8, "t19 under t18")
    page = Page(journal, limit=3)
    assert len(outline(page)) == 6
    assert "Only 6 are shown" in text(page.section("tasks"))


def test_a_cycle_of_parents_is_shown_once(target, journal, tasks):
    tasks.delegate(tasks.create("a"), "b")
    sql(target, "UPDATE journal_tasks SET parent_id = 'b' WHERE id = 'a'")
    assert outline(Page(journal)) == [(0, "a under b"), (1, "b")]
