"""What conversations take on disk, and large values in memory.

    python benchmarks/large_values.py [--turns 1000] [CASE ...]

A turn has 4 KB of text: a question of 1 KB and an answer of 3 KB, in made-up words with the
frequencies of a language. A size is that of the closed SQLite file. Times are CPU time.
LangGraph's `SqliteSaver`, from `langgraph-checkpoint-sqlite`, needs 7 GB for 1,000 turns.

The exit code is 1 if a ratio is above its target.
"""

import argparse
import itertools
import os
import random
import resource
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from journal import Defer, Intent, Journal

MIB = 2**20
TARGETS = {"JournalSaver": 10, "bytes": 3, "text": 3, "bytes in a dict": 3}
ASKED, ANSWERED = 1000, 3000

_random = random.Random(0)
WORDS = [
    "".join(_random.choices(string.ascii_lowercase, k=_random.randint(2, 9))) for _ in range(20_000)
]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(size):
    return " ".join(_random.choices(WORDS, cum_weights=WEIGHTS, k=size // 4))[:size].ljust(size)


def with_steps(path):
    """A step returns the whole history, so that every version of it is kept."""
    history = []
    with Journal(path) as journal:

        @journal.operation("turn")
        def turn(intent: Intent, said: str) -> None:
            history.append({"role": "user", "content": said})
            history.append({"role": "assistant", "content": prose(ANSWERED)})
            intent.step("history", lambda: history)

        while True:
            yield turn.run(prose(ASKED), subject="chat")


def chat(saver):
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda _: {"messages": [("ai", prose(ANSWERED))]})
    graph = builder.add_edge(START, "model").compile(checkpointer=saver)
    while True:
        said = {"messages": [("user", prose(ASKED))]}
        yield graph.invoke(said, {"configurable": {"thread_id": "chat"}})


def with_journal_saver(path):
    from journal.integrations.langgraph import JournalSaver

    with Journal(path) as journal:
        yield from chat(JournalSaver(journal))


def with_sqlite_saver(path):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield from chat(saver)


CONVERSATIONS = {
    "steps": with_steps,
    "JournalSaver": with_journal_saver,
    "SqliteSaver": with_sqlite_saver,
}
VALUES = {  # Each is made with no second copy.
    "bytes": os.urandom,
    "text": lambda size: "".join(pages(size)),
    "text in a dict": lambda size: {"text": "".join(pages(size))},
    "bytes in a dict": lambda size: {"file": os.urandom(size)},
}


def pages(size):
    return _random.choices([prose(1024) for _ in range(1000)], k=size // 1024)


def on_disk(case, turns, path):
    conversation, times = CONVERSATIONS[case](path), []
    for _ in range(turns):
        began = time.process_time()
        next(conversation)
        times.append(time.process_time() - began)
    conversation.close()
    ratio = (size := path.stat().st_size) / (turns * (ASKED + ANSWERED))
    early, late = (1000 * statistics.median(each) for each in (times[5:15], times[-10:]))
    print(
        f"{case}: {turns:,} turns take {size / 1e6:,.1f} MB, {ratio:,.1f} times their text; "
        f"turn 10 takes {early:.1f} ms and the last {late:.1f} ms"
    )
    return ratio


def in_memory(case, size, path):
    """The value itself counts. It is stored, dropped, and read again by a replay."""

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    with Journal(path, max_payload=2 * size) as journal:

        @journal.operation("big")
        def big(intent: Intent, size: int) -> None:
            intent.step("value", VALUES[case], size)
            if size not in seen:
                seen.add(size)
                raise Defer(0)

        seen = set()
        big.run(MIB)
        before, began = peak(), time.process_time()
        big.run(size)
    ratio = (peak() - before) / size
    print(
        f"{case}: storing and reading {size // MIB} MiB peaks at {ratio:.2f} times that, and takes "
        f"{time.process_time() - began:.1f} s and {path.stat().st_size / size:.2f} times it on disk"
    )
    return ratio


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--mib", type=int, default=200)
    parser.add_argument("cases", nargs="*", default=[*CONVERSATIONS, *VALUES])
    given = parser.parse_args()
    if len(given.cases) > 1:  # A process for each, so that each has a peak of its own.
        command = [sys.executable, __file__, f"--turns={given.turns}", f"--mib={given.mib}"]
        return max(subprocess.call([*command, case]) for case in given.cases)
    [case] = given.cases
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal.db")
        if case in VALUES:
            ratio = in_memory(case, given.mib * MIB, path)
        else:
            ratio = on_disk(case, given.turns, path)
    return int(ratio > TARGETS.get(case, ratio))


if __name__ == "__main__":
    sys.exit(main())
