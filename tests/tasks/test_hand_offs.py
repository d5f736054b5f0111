"""Calls to the host: who takes them, in what order, and what their failure does to the task."""

import asyncio
import inspect
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually, throw
from tasks.helpers import RecordingHost, assert_files_agree, raising, statuses

from journal import Defer, Rejected, Unsettled
from journal.tasks import Completion, ThreadHost, TransitionRefused


def test_a_start_comes_after_both_files(site):
    def start(task):
        seen.append((site.record("root")["awaitingChildId"], site.record("child")["status"]))

    seen, tasks = [], site.open(RecordingHost(start=start))
    tasks.delegate(tasks.create("root"), "child")
    assert seen == [("child", "active")]


def test_a_start_whose_reply_is_lost_is_repeated_for_the_same_task_and_generation(site):
    host = RecordingHost(start=lambda task: len(host.calls) > 1 or throw(TimeoutError()))
    tasks = site.open(host)
    child = tasks.delegate(tasks.create("root"), "child")
    assert host.arguments["start"] == [(child,), (child,)]


@pytest.mark.parametrize(("error", "starts"), [(Rejected("no room"), 1), (OSError("no room"), 3)])
def test_a_start_that_is_rejected_or_out_of_attempts_is_undone(site, error, starts):
    tasks = site.open(host := RecordingHost(start=raising(error)))
    root = tasks.stage(tasks.create("root"), "a1", kind="create_subtask")
    with pytest.raises(TransitionRefused, match=r"'child' was not started: .*no room"):
        tasks.delegate(root, "child", action="a1")
    root = tasks.get("root")
    assert (root.status, root.child_ids, root.pending_action) == ("active", (), None)
    assert len(host.arguments["start"]) == starts and not host.arguments["resume"]
    assert site.open_kinds() == []
    assert_files_agree(site, tasks, ["root", "child"])


def test_a_parent_of_many_is_told_of_the_child_that_did_not_start(site):
    host = RecordingHost(start=lambda task: task.id == "a" or throw(Rejected("no room")))
    tasks = site.open(host)
    a, _ = tasks.delegate_many(tasks.create("root"), ["a", "b"])
    tasks.complete(a, 1)
    [(_, messages)] = host.arguments["resume"]
    assert messages == [
        Completion("b", "not_started", None, "no room"),
        Completion("a", "completed", 1),
    ]


def test_a_resume_that_is_out_of_attempts_interrupts_the_parent_and_keeps_its_message(site):
    tasks = site.open(host := RecordingHost(resume=raising(OSError("down"))))
    tasks.complete(tasks.delegate(tasks.create("root"), "child"), 1)
    assert statuses(tasks, "root", "child") == ["interrupted", "completed"]
    assert tasks.journal.recover().interrupted == ["root"]
    host.on.clear()
    tasks.resume("root")
    assert host.arguments["resume"][-1][1] == [Completion("child", "completed", 1)]


def test_a_message_is_handed_over_once(hosted, host):
    root = hosted.create("root")
    for name in "ab":
        hosted.complete(hosted.delegate(root, name))
    handed = [[it.child_id for it in messages] for _, messages in host.arguments["resume"]]
    assert handed == [["a"], ["b"]]


def test_a_hand_off_is_cancelled_with_no_undo_once_the_task_has_moved_on(site, host):
    launcher = site.open(host)
    child = launcher.delegate(launcher.create("root"), "child")
    launcher.journal.close()
    bare = site.open()
    bare.complete(child, 1)
    bare.journal.recover()
    assert "tasks.host.resume" in site.open_kinds(), "only a process with a host takes it"
    bare.interrupt("root")

    tasks, _ = site.restart(host)
    assert not host.arguments["resume"]
    assert site.sql("SELECT state FROM journal_intents WHERE kind = 'tasks.host.resume'") == [
        ("cancelled",)
    ]
    assert statuses(tasks, "root", "child") == ["interrupted", "completed"]


def test_the_live_owner_has_the_first_chance_and_a_claim_moves_ownership(site):
    first, second = site.open(mine := RecordingHost()), site.open(theirs := RecordingHost())
    root = first.create("root")
    second.complete(first.delegate(root, "a"))
    second.journal.recover()
    assert theirs.calls == []
    first.journal.recover()
    assert mine.calls[-1] == ("resume", "root", 1)

    second.complete(first.delegate(root, "b"))
    first.journal.close()
    assert second.journal.recover().interrupted == []
    assert theirs.calls == [("resume", "root", 1)]
    assert site.open().journal.recover().interrupted == []


@pytest.mark.parametrize("call", ["interrupt", "delete"])
def test_interrupting_or_deleting_a_task_has_the_host_stop_that_very_run(hosted, host, call):
    hosted.delegate(hosted.create("root"), "child")
    getattr(hosted, call)("child")
    assert [each for each in host.calls if each[0] == "stop"] == [("stop", "child", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["call", "recover", "work"])
def test_a_host_that_calls_back_is_never_entered_again_by_recursion(site, way):
    def depth():
        return len(list(traceback.walk_stack(inspect.currentframe())))

    def start(task):
        depths.add(depth())
        level = task.data["level"]
        if level < 60:
            tasks.delegate(task, f"t{level + 1}", data={"level": level + 1})
        else:
            tasks.complete(task, 0)

    def resume(task, messages):
        depths.add(depth())
        tasks.complete(task, messages[0].result + 1)

    depths, tasks = set(), site.open(host := RecordingHost(start=start, resume=resume))
    if way != "call":
        host.on["start"] = raising(Defer(0))
    tasks.create("t0", data={"level": 0}, start=True)
    host.on["start"] = start
    if way == "recover":
        assert tasks.journal.recover().ok
    elif way == "work":
        tasks.journal.work(until_idle=True, poll=0.01)
    assert tasks.get("t0").result == 60 and site.open_kinds() == []
    assert len(depths) == 1 if way == "call" else max(depths) < depth() + 60


def test_what_a_host_hands_off_before_it_fails_or_defers_is_still_carried_out(site):
    def start(task):
        if task.id == "root":
            tasks.create("other", start=True)
            assert host.calls == [("start", "root", 1)]
            raise Defer(3600)

    tasks = site.open(host := RecordingHost(start=start))
    tasks.create("root", start=True)
    assert host.calls == [("start", "root", 1), ("start", "other", 1)]


def test_a_start_that_fails_in_a_callback_is_told_to_the_parent(site):
    def start(task):
        if task.id == "child":
            raise Rejected("no room")
        tasks.delegate(task, "child")

    tasks = site.open(host := RecordingHost(start=start))
    tasks.create("root", start=True)
    [(_, messages)] = host.arguments["resume"]
    assert messages == [Completion("child", "not_started", None, "no room")]


def test_a_call_from_inside_an_operation_hands_off_before_it_returns(hosted, host):
    @hosted.journal.operation("plan")
    def plan(intent, name):
        hosted.create(name, start=True)
        return len(host.calls)

    assert plan.run("root") == 1


def test_a_child_is_not_started_until_its_files_can_be_written(site, hosted, host, failing):
    root = hosted.create("root")
    failing.add("history_item.json")
    with pytest.raises(Unsettled, match="delegate is recorded"):
        hosted.delegate(root, "child")
    assert not hosted.journal.recover().ok and host.calls == []
    failing.clear()
    eventually(lambda: hosted.journal.recover().ok and host.calls)
    assert host.calls == [("start", "child", 1)]


def test_the_thread_host_completes_with_the_return_value_and_fails_with_the_error(site):
    def run(task, messages):
        if task.id != "root":
            return 6 // task.data["n"]
        if not messages:
            return tasks.delegate_many(task, {f"c{n}": {"n": n} for n in range(4)})
        return sorted(str(it.result or it.error) for it in messages)

    tasks = site.open(host := ThreadHost(run))
    tasks.create("root", start=True)
    eventually(lambda: tasks.get("root").status == "completed")
    assert host.join(30)
    assert tasks.get("root").result[:3] == ["2", "3", "6"]
    assert "ZeroDivisionError" in tasks.get("root").result[3]


def test_the_thread_host_asks_an_interrupted_run_to_stop_and_drops_its_result(site):
    def run(task, messages):
        began.set()
        return "stale" if task.generation == 1 and host.stopping(task).wait(30) else "fresh"

    began, tasks = threading.Event(), site.open(host := ThreadHost(run))
    tasks.create("root", start=True)
    assert began.wait(30)
    tasks.interrupt("root")
    assert host.join(30) and tasks.get("root").result is None
    tasks.resume("root")
    assert host.join(30) and tasks.get("root").result == "fresh"


def test_the_thread_host_fails_a_task_whose_result_cannot_be_stored(site):
    tasks = site.open(host := ThreadHost(lambda task, messages: object()))
    tasks.create("root", start=True)
    assert host.join(30) and "the result" in tasks.get("root").error


@pytest.mark.parametrize("launch", ["thread", "pool"])
def test_work_that_a_host_launches_is_on_its_own_before_the_host_returns(site, launch):
    class Host(RecordingHost):
        def start(self, task):
            with ThreadPoolExecutor() as pool:
                if launch == "pool":
                    pool.submit(job.run, None, key="k")
                else:
                    (thread := threading.Thread(target=lambda: job.run(None, key="k"))).start()
                    thread.join()

    tasks = site.open(Host())
    job = tasks.journal.operation("job")(lambda intent, _: "ran")
    tasks.create("root", start=True)
    record = tasks.journal.get("job", "k")
    assert (record.result, record.parent_id) == ("ran", None)


def test_an_async_host_runs_on_the_callers_loop(site):
    class Host(RecordingHost):
        async def start(self, task):
            self.running = asyncio.create_task(tasks.acomplete(task, "done"))

        async def resume(self, task, messages):
            resumed.put_nowait(messages)

    async def main():
        await tasks.adelegate(await tasks.acreate("root"), "child")
        return await asyncio.wait_for(resumed.get(), 30), await tasks.amessages("root")

    resumed, tasks = asyncio.Queue(), site.open(Host())
    handed, stored = asyncio.run(main())
    assert handed == stored == [Completion("child", "completed", "done")]
