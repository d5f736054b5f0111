"""What it costs to store a step's result, as a ratio to the library's own work in the same run.

    python benchmarks/values.py [--rounds 15]

A whole step is timed, with its commit, on a memory file system if there is one. The clock is this
process's CPU time. Contenders take turns, and each one's best round counts.

The exit code is 1 if a ratio is above its target.
"""

import argparse
import gc
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from pydantic import BaseModel, TypeAdapter

from journal import Journal, Step

MODELS, STEPS = 200, 20


class Author(BaseModel):
    name: str
    email: str | None = None


class Hit(BaseModel):
    id: int
    title: str
    score: float
    tags: list[str]
    author: Author
    seen: datetime
    language: str = "en"


class Flat(BaseModel):
    id: int
    title: str
    score: float


HITS = [
    Hit(
        id=n,
        title=f"The title of result {n}",
        score=n / 7,
        tags=["tides", "moons"],
        author=Author(name="A. Writer", **({"email": "a@example.com"} if n % 2 else {})),
        seen=datetime(2027, 1, 1, n % 24, tzinfo=UTC),
    )
    for n in range(MODELS)
]
FLAT = [Flat(id=hit.id, title=hit.title, score=hit.score) for hit in HITS]
PLAIN = [hit.model_dump(mode="json") for hit in HITS]


def by_pydantic(declared, value):
    adapter = TypeAdapter(declared)
    return lambda: adapter.validate_json(adapter.dump_json(value))


def by_msgspec():
    return msgspec.json.decode(msgspec.json.encode(PLAIN))


CASES = {  # The step's options, its result, the same work done directly, and the target.
    "nested models": ({"returns": list[Hit]}, HITS, by_pydantic(list[Hit], HITS), 2.0),
    "models of three fields": ({"returns": list[Flat]}, FLAT, by_pydantic(list[Flat], FLAT), None),
    "nested models, no declared type": ({}, HITS, by_pydantic(list[Hit], HITS), None),
    "plain JSON": ({}, PLAIN, by_msgspec, None),
}


def timed(function):
    gc.collect()
    began = time.process_time()
    for number in range(STEPS):
        function(number)
    return (time.process_time() - began) / STEPS


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=15)
    rounds, has_missed = parser.parse_args().rounds, False
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(dir=memory) as folder, Journal(f"{folder}/j.db") as journal:

        @journal.operation("steps")
        def steps(intent, case: str) -> float:
            options, value, _, _ = CASES[case]
            return timed(lambda n: intent.step(Step(f"step {n}", **options), lambda: value))

        for case, (_, _, directly, target) in CASES.items():
            times = [(steps.run(case), timed(lambda _, f=directly: f())) for _ in range(rounds)]
            ours, theirs = map(min, zip(*times, strict=True))
            has_missed |= target is not None and ours / theirs > target
            print(
                f"{case:32} {ours * 1e6:6.0f} µs a step, {theirs * 1e6:5.0f} µs directly: "
                f"{ours / theirs:.2f} times" + (f" (target {target})" if target else "")
            )
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
