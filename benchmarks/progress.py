"""What a status, a log line and a step in flight cost.

    python benchmarks/progress.py [--directory DIR] [--in-flight 1000]

The times are this process's CPU time, from interleaved rounds on SQLite. With `strace` it also
counts flushes, and the exit code is 1 if progress adds any.
"""

import argparse
import asyncio
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from journal import Journal

CALLS, ROUNDS, WATCH_S = 200, 20, 3


def status(intent, n):
    intent.set_status({"done": n, "of": CALLS})


def line(intent, n):
    intent.log.info("read page %d", n)


def nothing(intent, n):
    pass


def operations(journal):
    """Each reports `CALLS` times: by itself, or before each of as many steps."""

    def define(report, has_steps):
        @journal.operation(f"{report.__name__}{' and step' * has_steps}")
        def job(intent, _):
            for n in range(CALLS):
                report(intent, n)
                if has_steps:
                    intent.step(str(n), int)

        return job

    return {
        "a step": define(nothing, True),
        "a status": define(status, False),
        "a log line": define(line, False),
        "a step with a status": define(status, True),
        "a step with a log line": define(line, True),
    }


def cpu(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def compare_calls(path):
    with Journal(path) as journal:
        jobs = operations(journal)
        rounds = [{name: cpu(job.run, None) for name, job in jobs.items()} for _ in range(ROUNDS)]
    for name in jobs:
        each = statistics.median(times[name] for times in rounds) / CALLS
        ratio = statistics.median(times[name] / times["a step"] for times in rounds)
        print(f"{name:26}{each * 1e6:6.0f} us, {ratio:.2f} of a step")


async def compare_in_flight(path, count):
    """Handlers that sleep in a step, beside as many that sleep outside one."""
    with Journal(path) as journal:
        entered = []

        @journal.operation("wait")
        async def wait(intent, is_step):
            entered.append(intent.id)
            await (intent.astep("call", finish.wait) if is_step else finish.wait())

        for is_step in False, True:
            finish = asyncio.Event()
            entered.clear()
            runs = asyncio.gather(*(wait.arun(is_step) for _ in range(count)))
            while len(entered) < count:
                await asyncio.sleep(0.01)
            began = time.process_time()
            while is_step and not await journal.asteps(entered[-1]):
                await asyncio.sleep(0.1)
            published = time.process_time()
            await asyncio.sleep(WATCH_S)
            share = (time.process_time() - published) / WATCH_S
            finish.set()
            await runs
            if is_step:
                print(f"{'publishing a step':26}{(published - began) / count * 1e6:6.0f} us")
            print(
                f"{count:,} handlers {'in' if is_step else 'outside'} a step: {share:.1%} of a core"
            )


def flushed_work(path, has_progress):
    """Twenty steps. With progress, five of them last long enough to be published."""
    with Journal(path) as journal:

        @journal.operation("job")
        def job(intent, _):
            for n in range(20):
                if has_progress:
                    status(intent, n)
                    line(intent, n)
                intent.step(str(n), time.sleep, 1.0 if has_progress and n < 5 else 0)

        job.run(None)


def count_flushes(directory, has_progress):
    log, path = directory / "calls", directory / f"flushes-{has_progress}.db"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", log]
    program = sys.executable, __file__, "--flushed", path, *["--with-progress"] * has_progress
    subprocess.run([*trace, *program], check=True)
    return log.read_text().count("sync(")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory")
    parser.add_argument("--in-flight", type=int, default=1000)
    parser.add_argument("--flushed", help=argparse.SUPPRESS)
    parser.add_argument("--with-progress", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.flushed:
        return flushed_work(options.flushed, options.with_progress)
    with tempfile.TemporaryDirectory(dir=options.directory) as name:
        directory = Path(name)
        compare_calls(directory / "calls.db")
        asyncio.run(compare_in_flight(directory / "in-flight.db", options.in_flight))
        if shutil.which("strace") is None:
            return print("flushes were not counted, since strace is missing")
        without, with_it = count_flushes(directory, False), count_flushes(directory, True)
    print(f"flushes: {without} without progress, and {with_it} with it")
    return int(with_it > without)


if __name__ == "__main__":
    sys.exit(main())
