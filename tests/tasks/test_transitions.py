"""Each row of the transition table, and the failures that orchestrators' users have met."""

import dataclasses

import pytest
from tasks.helpers import assert_files_agree, statuses

from journal import Failed, InvalidInput, Journal, Rejected, RetryPolicy
from journal.tasks import Action, Completion, Task, Tasks, TransitionRefused


def chain(tasks, *ids):
    made = [tasks.create(ids[0])]
    for task_id in ids[1:]:
        made.append(tasks.delegate(made[-1], task_id))
    return made


def test_a_delegation_and_its_completion_show_in_the_tables_and_the_files(site, tasks):
    root = tasks.create("root", data={"task": "ship it"})
    staged = tasks.stage(root, "a1", kind="create_subtask", data={"mode": "code"})
    assert staged.pending_action == Action("a1", "create_subtask", {"mode": "code"})
    child = tasks.delegate(root, "child", action="a1", data={"task": "test it"})
    assert child == Task("child", parent_id="root", root_id="root", data={"task": "test it"})
    links = {"id": "root", "childIds": ["child"], "delegatedToId": "child", "task": "ship it"}
    assert site.record("root") == links | {"status": "delegated", "awaitingChildId": "child"}

    assert tasks.complete(child, "all green").result == "all green"
    assert tasks.messages("root") == [Completion("child", "completed", "all green")]
    assert site.record("root") == links | {
        "status": "active",
        "completedByChildId": "child",
        "completionResultSummary": "all green",
    }
    assert site.lines("root") == [
        {"type": "completion", "childId": "child", "outcome": "completed", "result": "all green"}
    ]
    assert_files_agree(site, tasks, ["root", "child"])


def test_each_effect_has_an_intent_whose_kind_reads_well(site, tasks):
    root, child = chain(tasks, "root", "child")
    tasks.complete(child)
    tasks.stage(root, "a1", kind="finish_subtask")
    tasks.reject("root", "a1", "no")
    tasks.delete("root")
    calls = "create", "delegate", "complete", "stage", "reject", "delete"
    assert site.sql("SELECT kind, state FROM journal_intents ORDER BY id") == [
        (f"tasks.{call}", "done") for call in calls
    ]


def test_a_message_that_a_host_must_deliver_has_an_intent_of_its_own(site, hosted):
    _, child = chain(hosted, "root", "child")
    hosted.complete(child)
    assert site.sql("SELECT kind, state FROM journal_intents ORDER BY id")[-3:] == [
        (kind, "done") for kind in ("messages.deliver", "tasks.complete", "tasks.host.resume")
    ]


def test_the_same_call_again_changes_nothing(site, tasks):
    root = tasks.create("root")
    child = tasks.delegate(root, "child", data={"a": 1, "b": 2})
    assert tasks.delegate(root, "child", data={"b": 2, "a": 1}) == child
    ended = tasks.complete(child, {"x": 1})
    before = site.files(), site.intent_count()
    assert tasks.complete(child, {"x": 1}) == ended
    assert tasks.delegate(root, "child", data={"a": 1, "b": 2}) == ended
    assert (site.files(), site.intent_count()) == before
    with pytest.raises(TransitionRefused, match="another outcome"):
        tasks.complete(child, {"x": 2})
    with pytest.raises(TransitionRefused, match="is taken"):
        tasks.delegate(root, "child", data={"a": 3})


def test_a_child_that_fails_releases_its_parent_with_the_error(site, tasks):
    _, child = chain(tasks, "root", "child")
    assert tasks.fail(child, "no network").error == "no network"
    assert statuses(tasks, "root", "child") == ["active", "completed"]
    assert tasks.messages("root") == [Completion("child", "failed", error="no network")]
    assert site.record("root")["completionResultSummary"] == "failed: no network"


def test_a_chain_unwinds_one_level_at_a_time(site, tasks):
    made = chain(tasks, *(f"t{depth}" for depth in range(30)))
    assert made[-1].root_id == "t0"
    for task in reversed(made[1:]):
        assert statuses(tasks, task.parent_id, task.id) == ["delegated", "active"]
        tasks.complete(task, task.id)
    assert tasks.messages("t0") == [Completion("t1", "completed", "t1")]
    assert_files_agree(site, tasks, [task.id for task in made])


def test_a_parent_of_many_resumes_once_when_the_last_ends(site, hosted, host):
    a, b, c = hosted.delegate_many(hosted.create("root"), {"a": {"n": 1}, "b": None, "c": None})
    assert site.record("root")["awaitingChildIds"] == ["a", "b", "c"]
    hosted.complete(c, 3)
    hosted.fail(a, "no")
    assert hosted.get("root").awaiting == ("b",) and not host.arguments["resume"]
    hosted.complete(b, 2)
    [(task, messages)] = host.arguments["resume"]
    assert (task.id, task.status) == ("root", "active")
    assert [(it.child_id, it.result) for it in messages] == [("c", 3), ("a", None), ("b", 2)]


def test_interrupting_a_child_twice_changes_nothing_and_links_stay(site, tasks):
    chain(tasks, "root", "child")
    first = tasks.interrupt("child")
    assert (first.status, first.generation, first.parent_id) == ("interrupted", 2, "root")
    before = site.files(), site.intent_count()
    assert tasks.interrupt("child") == first
    assert tasks.interrupt("root").awaiting == ("child",)
    assert (site.files(), site.intent_count()) == before


def test_a_resumed_childs_result_reaches_the_parent_and_its_first_runs_is_stale(tasks):
    _, first_run = chain(tasks, "root", "child")
    tasks.interrupt("child")
    second_run = tasks.resume("child")
    for call in (
        lambda: tasks.complete(first_run, "old"),
        lambda: tasks.fail(first_run, "old"),
        lambda: tasks.save(first_run, {"old": True}),
        lambda: tasks.stage(first_run, "a1", kind="k"),
        lambda: tasks.delegate(first_run, "grandchild"),
    ):
        with pytest.raises(TransitionRefused, match="stale"):
            call()
    assert tasks.get("child") == second_run
    tasks.complete(second_run, "new")
    assert tasks.messages("root") == [Completion("child", "completed", "new")]


def test_a_stale_run_cannot_settle_the_action_of_its_successor(tasks):
    stale = tasks.create("root")
    tasks.interrupt("root")
    tasks.stage(tasks.resume("root"), "a1", kind="create_subtask")
    with pytest.raises(TransitionRefused, match="stale"):
        tasks.delegate(stale, "child", action="a1")
    assert tasks.get("root").pending_action.id == "a1"


def test_a_child_that_another_process_replaced_cannot_release_the_parent(site):
    one, two = site.open(), site.open()
    a, b = chain(one, "A", "B")
    with pytest.raises(TransitionRefused, match="'B' may still be running"):
        two.delegate(a, "C")
    two.interrupt("B")
    two.delegate(a, "C")
    with pytest.raises(TransitionRefused, match="stale"):
        one.complete(b, "late")
    one.complete(one.resume("B"), "later")
    assert (one.get("A").awaiting, one.messages("A")) == (("C",), [])
    assert_files_agree(site, one, "ABC")


def test_saving_what_was_read_before_an_abandon_leaves_the_child_detached(site, tasks):
    chain(tasks, "root", "child", "grandchild")
    tasks.interrupt("grandchild")
    read = tasks.get("child")
    tasks.abandon("child")
    saved = tasks.save(dataclasses.replace(read, status="completed", data={"tokens": 7}))
    assert (saved.parent_id, saved.status, saved.data) == (None, "delegated", {"tokens": 7})
    assert tasks.get("grandchild").root_id == "child"
    assert (tasks.get("root").status, tasks.get("root").child_ids) == ("active", ())
    assert_files_agree(site, tasks, ["root", "child", "grandchild"])


def test_a_subtree_that_may_be_running_is_not_abandoned(tasks):
    chain(tasks, "root", "child", "grandchild")
    with pytest.raises(TransitionRefused, match="'grandchild' may still be running"):
        tasks.abandon("child")
    assert statuses(tasks, "root", "child", "grandchild") == ["delegated", "delegated", "active"]


def test_a_detached_child_loses_its_finish_action(tasks):
    _, child = chain(tasks, "root", "child")
    tasks.stage(child, "a1", kind="finish_subtask")
    tasks.interrupt("child")
    assert tasks.abandon("child").pending_action is None


def test_a_deleted_subtree_never_returns_and_its_parent_is_told(site, tasks):
    root, child, grandchild = chain(tasks, "root", "child", "grandchild")
    kept = site.files()
    tasks.delete("child")
    tasks.delete("child")
    assert statuses(tasks, "root", "child", "grandchild") == ["active", None, None]
    assert tasks.messages("root") == [Completion("child", "deleted", error="it was deleted")]
    for call in (
        lambda: tasks.save(child),
        lambda: tasks.complete(grandchild),
        lambda: tasks.resume("child"),
        lambda: tasks.create("child"),
        lambda: tasks.delegate(root, "grandchild"),
    ):
        with pytest.raises(TransitionRefused, match="deleted"):
            call()
    assert_files_agree(site, tasks, ["root", "child", "grandchild"])

    (site.directory / "child").mkdir()
    (site.directory / "child/history_item.json").write_bytes(kept["child/history_item.json"])
    assert "never returns" in tasks.adopt().skipped["child"]
    assert tasks.get("child") is None


def test_deleting_a_task_whose_directory_is_a_link_spares_what_it_points_to(site, tasks, tmp_path):
    tasks.create("root")
    (site.directory / "root").rename(elsewhere := tmp_path / "elsewhere")
    (site.directory / "root").symlink_to(elsewhere)
    tasks.delete("root")
    assert list(site.directory.iterdir()) == []
    assert (elsewhere / "history_item.json").exists()


def test_a_completed_task_is_final(tasks):
    ended = tasks.complete(tasks.create("root"), 1)
    assert tasks.interrupt("root") == ended
    for call in (
        lambda: tasks.resume("root"),
        lambda: tasks.delegate(ended, "child"),
        lambda: tasks.stage(ended, "a1", kind="k"),
        lambda: tasks.fail(ended, "no"),
    ):
        with pytest.raises(TransitionRefused):
            call()
    assert tasks.get("root") == ended


def test_a_refusal_does_not_settle_the_operation_around_it(tasks):
    assert not issubclass(TransitionRefused, Rejected)
    attempts = []

    @tasks.journal.operation("resume", retry=RetryPolicy(attempts=2, delay=0))
    def resume(intent, task_id):
        attempts.append(intent.attempt)
        tasks.resume(task_id)

    with pytest.raises(Failed, match="no task 'ghost'"):
        resume.run("ghost")
    assert attempts == [1, 2]


def test_two_domains_keep_their_tasks_apart(site, tasks, tmp_path):
    other = Tasks(Journal(site.target, "other"), tmp_path / "other")
    with other.journal:
        tasks.create("root", data={"n": 1})
        other.create("root", data={"n": 2})
        other.delete("root")
        assert other.journal.recover().ok
    assert tasks.get("root").data == {"n": 1}


BAD_IDS = [
    *("../x", "a/b", "a\\b", "", ".", "..", ".hidden", "x.", "x ", "CON", "con.txt", "LPT1"),
    *("a\0b", "a\nb", "a:b", "\ud800", "x" * 201, None, 7),
]


def test_an_id_that_cannot_name_a_directory_is_refused_before_anything_is_written(site, tasks):
    root = tasks.create("root")
    before = site.files(), site.intent_count()
    for bad in BAD_IDS:
        for call in tasks.create, tasks.get, tasks.delete, lambda id: tasks.delegate(root, id):
            with pytest.raises(InvalidInput, match="id"):
                call(bad)
    assert (site.files(), site.intent_count()) == before


@pytest.mark.slow
@pytest.mark.parametrize(("one", "other"), [("Task", "task"), ("caf\xe9", "cafe\u0301")])
def test_two_ids_that_some_disks_take_for_one_are_refused(site, tasks, one, other):
    root = tasks.create("root")
    with pytest.raises(InvalidInput, match="differ only in case"):
        tasks.delegate_many(root, [one, other])
    tasks.create(one)
    with pytest.raises(InvalidInput, match="differ only in case"):
        tasks.create(other)
    assert_files_agree(site, tasks, ["root", one])


def test_an_unusual_id_stays_text(site, tasks):
    ids = "it's 100% #1; --", "задача-7", "$(true) `x`"
    tasks.complete(chain(tasks, *ids)[-1], "ok")
    assert_files_agree(site, tasks, ids)


def test_bad_arguments_are_refused_by_name_and_change_nothing(site, tasks):
    root = tasks.create("root")
    before = site.files(), site.intent_count()
    for complaint, call in {
        "keeps 'status' itself": lambda: tasks.save(root, {"status": "completed"}),
        "keeps 'kind' itself": lambda: tasks.stage(root, "a", kind="k", data={"kind": "x"}),
        "must be a dict": lambda: tasks.create("x", data=[1]),
        "the data": lambda: tasks.create("x", data={"n": float("nan")}),
        "the result": lambda: tasks.complete(root, object()),
        "takes the Task": lambda: tasks.complete("root"),
        "say why": lambda: tasks.fail(root, ""),
        "at least one child": lambda: tasks.delegate_many(root, []),
        "none twice": lambda: tasks.delegate_many(root, ["a", "a"]),
        "a list of ids": lambda: tasks.delegate_many(root, "abc"),
        "has none": lambda: tasks.create("x", start=True),
        r"no start\(\)": lambda: Tasks(tasks.journal, site.directory, host=object()),
        "keeps its tasks in": lambda: Tasks(tasks.journal, site.directory / "other"),
    }.items():
        with pytest.raises(InvalidInput, match=complaint):
            call()
    assert (site.files(), site.intent_count()) == before


def test_a_record_that_the_journal_does_not_know_is_never_overwritten(site, tasks):
    content = site.write("theirs").read_bytes()
    with pytest.raises(TransitionRefused, match=r"adopt\(\) it"):
        tasks.create("theirs")
    assert site.files() == {"theirs/history_item.json": content}
