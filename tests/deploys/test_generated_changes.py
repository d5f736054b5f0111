"""Generated handlers are changed under open rows. `JOURNAL_DEPLOYS` sets how many, and with `-s`
the test prints what came of them.

Each call stands for one effect, which keeps its number through every change.
"""

import asyncio
import contextlib
import gc
import os
import random
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, replace

import pytest

from journal import Journal, Step, admin, step

DEPLOYS = int(os.environ.get("JOURNAL_DEPLOYS", "25"))
GATES, FUNCTIONS = 3, 4
making = ContextVar("making")


@dataclass(frozen=True)
class Call:
    effect: int
    type: str
    function: str
    name: str
    argument: int
    scope: str | None = None
    once: bool = False


def new_call(rng, effect):
    type = rng.choice(["named", "named", "unnamed", "unnamed", "child"])
    function = f"{type}{effect if type == 'child' else rng.randrange(FUNCTIONS)}"
    scope, once = rng.choice([None, None, "a"]), rng.random() < 0.2
    return Call(effect, type, function, f"step {effect}", effect, scope, once)


def draw(rng):
    """Lists of calls, with a wait after each."""
    effects = iter(range(100))
    return [[new_call(rng, next(effects)) for _ in range(rng.randint(1, 3))] for _ in range(GATES)]


def changed(rng, handler, how_many):
    handler, touched = [list(part) for part in handler], set()
    for n in range(how_many):
        part = rng.choice(handler)
        how = rng.choice(["add", "remove", "reorder", "rename", "move", "arguments"])
        if how == "add" or not part:
            added = new_call(rng, 100 + n)
            if (name := f"{added.function}_renamed") in touched:  # The old name is gone.
                added = replace(added, function=name)
            part.insert(rng.randint(0, len(part)), added)
            continue
        call = part[at := rng.randrange(len(part))]
        if how == "remove":
            del part[at]
        elif how == "reorder":
            other = rng.choice(handler)
            other.insert(rng.randint(0, len(other) - (other is part)), part.pop(at))
        elif how == "move":
            part[at] = replace(call, scope=None if call.scope else "b")
        elif how == "rename" and call.type == "named":
            part[at] = replace(call, name=f"renamed {call.effect}")
        elif call.type == "child" or call.function in touched:
            pass  # With another function and other arguments, nothing would be left of the call.
        elif how == "arguments":
            part[at] = replace(call, argument=call.argument + 1000)
            touched.add(call.function)
        else:
            touched.add(name := f"{call.function}_renamed")
            for each in handler:
                each[:] = [
                    replace(c, function=name) if c.function == call.function else c for c in each
                ]
    return handler


@contextlib.contextmanager
def deployed(path, handler, is_parallel, made, results):
    functions = {}

    def function_of(call):
        async def function(argument):
            made[making.get()] += 1
            return [making.get()[1], argument]

        async def child(intent, payload):
            made[tuple(payload)] += 1
            return [payload[1], payload[1]]

        function.__qualname__ = call.function
        if call.type == "child":
            return journal.operation(call.function)(child)
        return step(function) if call.type == "unnamed" else function

    async def make(intent, call):
        making.set((intent.key, call.effect))
        function = functions[call.function]
        with intent.scope(call.scope) if call.scope else contextlib.nullcontext():
            if call.type == "child":
                result = await function.arun([intent.key, call.effect])
            elif call.type == "named":
                name = Step(call.name, at_most_once=call.once)
                result = await intent.astep(name, function, call.argument)
            else:
                result = await function(call.argument)
        results.append((intent.key, call, *result))

    with Journal(path) as journal:
        for call in {each.function: each for part in handler for each in part}.values():
            functions[call.function] = function_of(call)

        @journal.operation("order")
        async def order(intent, _):
            for gate, part in enumerate(handler):
                if is_parallel:
                    await asyncio.gather(*(make(intent, call) for call in part))
                for call in () if is_parallel else part:
                    await make(intent, call)
                await intent.areceive(f"{intent.key} {gate}")

        yield journal, order
    functions.clear()
    gc.collect()  # As in a new process, the old code's functions are gone.


def open_gates(journal, key, gates):
    for gate in gates:
        journal.messages.send(f"{key} {gate}", True)


def held(journal, rows):
    while any(journal.get(id).state == "pending" and not journal.get(id).error for id in rows):
        journal.recover()
    assert {journal.get(id).state for id in rows} <= {"pending", "done"}
    return {id for id in rows if journal.get(id).state == "pending"}


def try_one(seed, path, tally):
    rng, made, results = random.Random(seed), Counter(), []
    before, is_parallel = draw(rng), seed % 8 == 7
    after = changed(rng, before, how_many := rng.choice([0, 1, 1, 1, 2, 3]))
    with deployed(path, before, is_parallel, made, results) as (journal, order):
        rows = {order.submit(None, key=str(gate)).id: gate for gate in range(GATES)}
        for gate in rows.values():
            open_gates(journal, gate, range(gate))
        journal.recover()
    with deployed(path, after, is_parallel, made, results) as (journal, _):
        made_before, check = made.copy(), admin.check_deploy(journal)
        assert made == made_before
        found = {id: each.effect for each in check.findings for id in each.ids}
        for gate in rows.values():
            open_gates(journal, gate, range(gate, GATES))
        stuck = held(journal, rows)
        unchecked = {id for id in found if found[id] == "unchecked"}
        assert {id for id in found if found[id] == "held"} == stuck - unchecked
        assert set(found.values()) <= {"held", "unchecked"}
        assert how_many or not found
        tally.update(rows=len(rows), held=len(stuck), foretold=len(stuck - unchecked))
        tally.update(unchecked=len(unchecked))
        for _, call, effect, argument in results:
            assert effect == call.effect
            assert argument == call.argument or call.type == "named"
    assert set(made.values()) == {1}
    with deployed(path, before, is_parallel, made, results) as (journal, _):
        journal.recover()  # A rollback. What the new code has added may be in the way now.
        tally.update(rolled_back=sum(journal.get(id).state == "done" for id in stuck))
    assert set(made.values()) == {1}
    assert all(call.effect == effect for _, call, effect, _ in results)


@pytest.mark.slow
@pytest.mark.timeout(max(300, DEPLOYS))
def test_no_effect_is_repeated_no_result_is_mixed_up_and_the_check_foretells_the_holds(tmp_path):
    tally = Counter()
    for seed in range(DEPLOYS):
        try:
            try_one(seed, tmp_path / f"{seed}.db", tally)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(tally))
    assert 0 < tally["foretold"] < tally["rows"]
