"""Limits hold across processes that are killed, by the log that the effects themselves keep."""

import contextlib
import os
import random
import time

import pytest
from flow.tools import Log
from support import eventually
from worker.tools import running_fork, states

from journal import Journal, RetryPolicy, Step, admin


def work(target, log_path):
    journal, log = Journal(target), os.open(log_path, os.O_WRONLY | os.O_APPEND)

    def effect():
        began = time.time()
        for _ in range(3):  # Each line proves that it was still at work.
            os.write(log, f"{os.getpid()} {began} {time.time()}\n".encode())
            time.sleep(0.005)

    retry = RetryPolicy(None, delay=0)
    journal.operation("whole", limit="llm", retry=retry)(lambda intent, _: effect())
    journal.operation("part", retry=retry)(lambda i, _: i.step(Step("s", limit="llm"), effect))
    journal.work(concurrency=4, poll=0.05)


def read_log(path):
    ends = {}
    for pid, began, seen in map(str.split, path.read_text().splitlines()):
        ends[pid, float(began)] = float(seen)
    return Log((began, end, pid) for (pid, began), end in ends.items())


@pytest.mark.slow
@pytest.mark.parametrize("bounds", [{"concurrency": 1}, {"concurrency": 3}, {"rate": 20}], ids=str)
def test_a_limit_holds_across_processes_and_kills(journal, target, tmp_path, bounds):
    (log_path := tmp_path / "effects").touch()
    journal.limit("llm", **bounds)
    chance = random.Random(7)
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(running_fork(work, target, log_path)) for _ in range(5)]
        eventually(lambda: len(admin.workers(journal)) == 5, 90)
        for kind in "whole", "part":
            journal.pause(kind)
        for n in range(100):
            journal.submit(chance.choice(["whole", "part"]), n, group=f"g{n % 3}")
        for kind in "whole", "part":
            journal.resume(kind)
        for count in 15, 35, 60:
            eventually(lambda: len(read_log(log_path).spans) >= count, 90)  # noqa: B023
            latest = int(max(read_log(log_path).spans)[2])
            victim = next((each for each in workers if each.pid == latest), workers[0])
            workers.remove(victim)
            victim.kill()
        eventually(lambda: states(target) == {"done": 100}, 120)
    log = read_log(log_path)
    assert 100 <= len(log.spans) <= 100 + 3 * 4
    assert log.most_at_once() <= bounds.get("concurrency", 20)
    assert log.most_starts_in(1.0) <= bounds.get("rate", 200)
