"""Handlers that the release of format 0009 left open, besides those in `stories.py`.

They use what that format brought: maps, recorded errors, waits for other intents, and limits.
`world.fail(name)` is an outside effect that raises.
"""

import asyncio

from journal import Failed, RetryPolicy, Step

PARKED = (
    *("parked map", "receive in time", "receive too late", "receives in gather"),
    *("result", "result in time", "limited steps", "caught before a wait"),
)
"""These reach a wait under `recover`. The others are run until their process is killed."""

DECADES = 40 * 365 * 86_400


def register(journal, world):
    stories, policy = {}, RetryPolicy(delay=0)

    def story(handler):
        name = handler.__name__.replace("_", " ")
        stories[name] = journal.operation(name, retry=policy)(handler)
        return stories[name]

    def step(intent, name):
        return intent.step(name, world.do, name)

    def astep(intent, name):
        return intent.astep(name, world.do, name)

    @journal.operation("member", retry=RetryPolicy(attempts=2, delay=0))
    def member(intent, name):
        first = intent.step("first", world.do, f"{name}.1")
        if name.endswith("!"):
            world.stop()
        if name.endswith("?"):
            return [first, intent.receive(name)]
        return [first, intent.step("second", world.do, f"{name}.2")]

    @journal.operation("doomed", retry=RetryPolicy(attempts=1))
    def doomed(intent, name):
        return world.fail(name) if name.startswith("bad") else world.do(name)

    @story
    def half_of_a_map(intent, _):
        return world.end(intent, intent.map("all", member, ["A", "B!", "C"], concurrency=1))

    @story
    def parked_map(intent, _):
        return world.end(intent, intent.map("all", member, ["D", "E?", "F?", "G"], concurrency=2))

    @story
    def map_with_a_failure(intent, _):
        def check():
            found = intent.map("all", doomed, ["good H", "bad I"], return_exceptions=True)
            notes = [type(each).__name__ if isinstance(each, Failed) else each for each in found]
            noted = step(intent, "note the failure")
            world.stop()
            return [*notes, noted, step(intent, "after the map")]

        return world.end(intent, intent.step("check", check))

    @story
    def fallback(intent, _):
        try:
            paid = intent.step("card", world.fail, "card")
        except ConnectionError as error:
            paid = [str(error), step(intent, "invoice")]
        world.stop()
        return world.end(intent, [paid, step(intent, "ship")])

    @story
    def fallback_after_the_except_block(intent, _):
        def ask():
            for model in "bad large", "small":
                try:
                    effect = world.fail if model.startswith("bad") else world.do
                    answer = intent.step(model, effect, model)
                except ConnectionError:
                    continue
            world.stop()
            return [answer, step(intent, "cite")]

        return world.end(intent, intent.step("ask", ask))

    @story
    def caught_child(intent, _):
        try:
            doomed.run("bad J")
        except Failed:
            instead = member.run("K!")
        return world.end(intent, instead)

    @story
    def caught_before_a_wait(intent, _):
        try:
            intent.step("robot", world.fail, "robot")
        except ConnectionError:
            return world.end(intent, [step(intent, "page"), intent.receive("human")])

    @story
    def error_to_try_again(intent, _):
        before = step(intent, "before the error")
        if intent.attempt > 1:
            world.stop()
        effect = world.do if world.is_upgraded else world.fail
        return world.end(intent, [before, intent.step("flaky", effect, "flaky")])

    @story
    async def parallel_steps(intent, _):
        finished = asyncio.gather(astep(intent, "left"), astep(intent, "right"))

        async def slow():
            inner = await astep(intent, "inside")
            await finished
            world.stop()
            return [inner, world.do("slow")]

        results = await asyncio.gather(intent.astep("slow", slow), finished)
        return world.end(intent, [*results, await astep(intent, "joined")])

    @story
    def receive_in_time(intent, _):
        return world.end(intent, [step(intent, "offer"), intent.receive("bid", timeout=DECADES)])

    @story
    def receive_too_late(intent, _):
        return world.end(intent, [intent.receive("silence", timeout=60), step(intent, "remind")])

    @story
    async def receives_in_gather(intent, _):
        async def sign(name):
            return [await astep(intent, f"ask {name}"), await intent.areceive(name)]

        return world.end(intent, await asyncio.gather(sign("buyer"), sign("seller")))

    def result_of(intent, name, timeout):
        other = intent.step("find", lambda: journal.get("member", name).id)
        return world.end(intent, intent.result(other, timeout=timeout))

    @story
    def result(intent, _):
        return result_of(intent, "L?", None)

    @story
    def result_in_time(intent, _):
        return result_of(intent, "M?", DECADES)

    @story
    def limited_steps(intent, _):
        calls = [Step(name, limit="hourly") for name in ("first call", "second call")]
        return world.end(intent, [intent.step(each, world.do, each.name) for each in calls])

    return stories


def prepare(journal):
    """What the stories find when they begin."""
    journal.limit("hourly", rate=1, per=3600)
    journal.messages.send("buyer", "signed early")
    for name in "L?", "M?":
        journal.submit("member", name, key=name)
