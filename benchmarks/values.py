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


def one_by_one(models):
    cls = type(models[0])
    return lambda: [cls.model_validate_json(each.model_dump_json()) for each in models]


def all_at_once(models):
    adapter = TypeAdapter(list[type(models[0])])
    return lambda: adapter.validate_json(adapter.dump_json(models))


def by_pydantic(models):
    return {"model by model": one_by_one(models), "one TypeAdapter": all_at_once(models)}


BY_MSGSPEC = {"msgspec": lambda: msgspec.json.decode(msgspec.json.encode(PLAIN))}
CASES = {  # The step's options, its result, and ways to do the same work directly.
    "nested models": ({"returns": list[Hit]}, HITS, by_pydantic(HITS)),
    "models of three fields": ({"returns": list[Flat]}, FLAT, by_pydantic(FLAT)),
    "nested models, no declared type": ({}, HITS, by_pydantic(HITS)),
    "plain JSON": ({}, PLAIN, BY_MSGSPEC),
}
TARGETS = {("nested models", "model by model"): 2, ("models of three fields", "model by model"): 2}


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
            options, value, _ = CASES[case]
            return timed(lambda n: intent.step(Step(f"step {n}", **options), lambda: value))

        for case, (_, _, ways) in CASES.items():
            times = [
                [steps.run(case), *(timed(lambda _, way=way: way()) for way in ways.values())]
                for _ in range(rounds)
            ]
            ours, *others = map(min, zip(*times, strict=True))
            print(f"{case}: {ours * 1e6:.0f} µs a step")
            for way, theirs in zip(ways, others, strict=True):
                target = TARGETS.get((case, way))
                has_missed |= target is not None and ours / theirs > target
                print(
                    f"  {ours / theirs:5.2f} times {way}"
                    + (f" (target {target})" if target else "")
                )
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
