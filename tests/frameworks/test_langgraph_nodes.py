"""`durable` nodes, tools and graphs, under real LangGraph."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from frameworks.combinations import Combinations
from frameworks.helpers import Log
from frameworks.langgraph_agent import QUESTION, Scripted, looping
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support import eventually, in_child, sql
from worker.tools import in_background

import journal as library
from journal import (
    Defer,
    Failed,
    InvalidInput,
    Journal,
    StorageError,
    Uncertain,
    admin,
    current_intent,
)
from journal.integrations.langgraph import JournalSaver, durable

THREAD = {"configurable": {"thread_id": "1"}}
EMPTY = {"log": []}
ONCE = library.RetryPolicy(attempts=1)
AT_ONCE = library.RetryPolicy(attempts=3, delay=0)


@pytest.fixture
def saver(local):
    return JournalSaver(local)


@pytest.fixture(params=["blocking", "async"])
def invoke(request):
    def call(graph, input, config=THREAD, **options):
        if request.param == "blocking":
            return graph.invoke(input, config, **options)
        return asyncio.run(graph.ainvoke(input, config, **options))

    return call


def chain(checkpointer, *nodes, **options):
    builder, last = StateGraph(Log), START
    for number, node in enumerate(nodes):
        builder.add_node(f"node{number}", node, **options).add_edge(last, f"node{number}")
        last = f"node{number}"
    return builder.compile(checkpointer)


def checking_out(charges):
    def charge():
        charges.append("charged")
        return f"receipt {len(charges)}"

    def check_out(state):
        return {"log": [current_intent().step("charge", charge), interrupt("address?")]}

    return check_out


def test_a_node_that_runs_again_after_an_interrupt_repeats_no_step(target, invoke):
    charges = []
    for given in EMPTY, Command(resume="home"):
        with Journal(target) as journal:
            journal.work(until_idle=True)  # The node is its graph's to run, and no worker's.
            assert journal.recover().ok
            output = invoke(chain(JournalSaver(journal), durable(checking_out(charges))), given)
    assert (output, charges) == ({"log": ["receipt 1", "home"]}, ["charged"])
    assert sql(target, "SELECT kind, state FROM journal_intents") == [("langgraph.node", "done")]


def test_one_operation_may_resume_what_another_began(local, saver, invoke):
    charges = []
    graph = durable(chain(saver, checking_out(charges)))

    @local.operation("turn", retry=ONCE)
    def turn(intent, answer):
        return invoke(graph, Command(resume=answer) if answer else EMPTY)["log"]

    assert [turn.run(None), turn.run("home")] == [[], ["receipt 1", "home"]]


def test_a_replayed_operation_sees_each_turn_as_it_first_did(local, saver, invoke):
    seen = []
    graph = durable(chain(saver, lambda _: {"log": [interrupt("first?"), interrupt("second?")]}))

    @local.operation("talk", retry=AT_ONCE)
    def talk(intent, _):
        first = invoke(graph, {"log": ["hello"]})["__interrupt__"]
        second = invoke(graph, Command(resume="a"))["__interrupt__"]
        seen.append([first[0].value, second[0].value])
        if len(seen) == 1:
            raise ConnectionError
        return invoke(graph, Command(resume="b"))["log"]

    assert talk.run(None) == ["hello", "a", "b"]
    assert seen == [["first?", "second?"]] * 2


@pytest.mark.parametrize(
    ("is_checkpointed", "retried_by"), [(True, "graph"), (True, "operation"), (False, "operation")]
)
def test_a_retry_keeps_finished_nodes_and_steps(local, saver, invoke, is_checkpointed, retried_by):
    done = []

    def first(state):
        done.append("first")
        return {"log": ["first"]}

    def flaky():
        done.append("flaky")
        if done.count("flaky") == 1:
            raise ConnectionError
        return "flaky"

    def second(state):
        current_intent().step("pay", done.append, "pay")
        return {"log": [current_intent().step("flaky", flaky)]}

    policy = RetryPolicy(initial_interval=0, jitter=False) if retried_by == "graph" else None
    graph = durable(chain(saver if is_checkpointed else None, first, second, retry_policy=policy))
    retry = AT_ONCE if retried_by == "operation" else ONCE
    run = local.operation("run", retry=retry)(lambda intent, _: invoke(graph, {"log": ["input"]}))
    assert run.run(None) == {"log": ["input", "first", "flaky"]}
    assert done == ["first", "pay", "flaky", "flaky"]


@pytest.mark.parametrize("has", ["nothing", "a step", "a mark"])
def test_with_no_checkpointer_the_graph_retries_only_what_repeats_nothing(local, invoke, has):
    tries = []

    def flaky(state):
        if has == "a step":
            current_intent().step("pay", lambda: None)
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = chain(None, durable(flaky, at_most_once=has == "a mark"), retry_policy=policy)
    run = local.operation("run", retry=ONCE)(lambda intent, _: invoke(graph, EMPTY))
    if has == "nothing":
        assert (run.run(None), len(tries)) == (EMPTY, 2)
    else:
        complaint = "only once" if has == "a mark" else "give the graph a JournalSaver"
        with pytest.raises((Failed, Uncertain), match=complaint):
            run.run(None)
        assert len(tries) == 1


def test_a_retried_step_resumes_the_thread_that_it_invokes(local, saver):
    failures = [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()

    graph = durable(chain(saver, flaky))

    @local.operation("run", retry=ONCE)
    def run(intent, _):
        step = library.Step("graph", retry=AT_ONCE)
        return intent.step(step, graph.invoke, {"log": ["input"]}, THREAD)

    assert run.run(None) == {"log": ["input"]}


def test_plain_nodes_run_in_an_operation_with_no_checkpointer(local, invoke):
    done, outputs = [], []

    @durable
    def each(number):
        return {"log": [current_intent().step("work", lambda: done.append(number) or number)]}

    builder = StateGraph(Log).add_node("each", each)
    graph = builder.add_conditional_edges(START, lambda _: [Send("each", n) for n in range(4)])

    @local.operation("run", retry=AT_ONCE)
    def run(intent, _):
        outputs.append(invoke(graph.compile(), EMPTY)["log"])
        if len(outputs) == 1:
            raise ConnectionError

    run.run(None)
    assert (outputs, sorted(done)) == ([[0, 1, 2, 3]] * 2, [0, 1, 2, 3])


@pytest.mark.parametrize("is_checkpointed", [True, False])
def test_concurrent_runs_may_start_in_another_order_on_a_replay(local, saver, is_checkpointed):
    done, orders = [], ["abc", "cab"]

    async def shout(state):
        done.append(state["log"][0])
        return {"log": [state["log"][0].upper()]}

    graph = durable(chain(saver if is_checkpointed else None, shout))

    @local.operation("run", retry=AT_ONCE)
    async def run(intent, _):
        runs = (graph.ainvoke({"log": [n]}, {"configurable": {"thread_id": n}}) for n in orders[0])
        outputs = await asyncio.gather(*runs)
        if orders.pop(0) == "abc":
            raise ConnectionError
        return ["".join(each["log"]) for each in outputs]

    assert (run.run(None), sorted(done)) == (["cC", "aA", "bB"], ["a", "b", "c"])


def test_parallel_approvals_each_get_their_own_answer(saver, invoke):
    booked = []

    @tool
    def book(what: str) -> str:
        """Book."""
        answer = interrupt(what)
        booked.append(what)
        return f"{what} {answer}"

    rounds = [[("book", "car"), ("book", "room"), ("book", "table")]]
    graph = durable(looping(rounds, [book], lambda _: None, saver), at_most_once=["book"])
    output = invoke(graph, QUESTION)
    for what, answer in ("room", "yes"), ("table", "no"), ("car", "maybe"):
        ids = {each.value: each.id for each in output["__interrupt__"]}
        assert sorted([*ids, *booked]) == ["car", "room", "table"]
        output = invoke(graph, Command(resume={ids[what]: answer}))
    assert output["messages"][-1].content == "[car maybe, room yes, table no]"
    assert booked == ["room", "table", "car"]


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_a_prebuilt_agent_needs_one_line(saver, invoke):
    calls = []

    class Model(Scripted):
        def bind_tools(self, tools, **_):
            return self

    @tool
    def pay(what: str) -> str:
        """Pay."""
        current_intent().step("charge", calls.append, what)
        return interrupt("sure?") if what == "b" else "paid"

    model = Model(rounds=[[("pay", "a"), ("pay", "b")]], note=lambda _: None)
    agent = durable(create_react_agent(model, [pay], checkpointer=saver))
    invoke(agent, QUESTION)
    assert invoke(agent, Command(resume="sure"))["messages"][-1].content == "[paid, sure]"
    assert sorted(calls) == ["a", "b"]


def test_a_tool_marked_at_most_once_waits_for_a_person_after_a_crash(tmp_path):
    @tool
    def pay(what: str) -> str:
        """Pay."""
        import os

        with open(tmp_path / "bank", "a") as bank:
            bank.write(what)
        os.kill(os.getpid(), 9)

    def run(input):
        with Journal(tmp_path / "j.db") as journal:
            graph = looping([[("pay", "rent")]], [pay], lambda _: None, JournalSaver(journal))
            return durable(graph, at_most_once=["pay"]).invoke(input, THREAD)

    assert in_child(lambda: run(QUESTION)) == -9
    with pytest.raises(Uncertain) as raised:
        run(None)
    with Journal(tmp_path / "j.db") as journal:
        admin.resolve(journal, raised.value.intent_id, "done", reason="seen", result="paid by hand")
    assert run(None)["messages"][-1].content == "[paid by hand]"
    assert (tmp_path / "bank").read_text() == "rent"


def test_a_marked_node_that_raises_is_not_retried(saver, invoke):
    calls = []

    def pay(state):
        calls.append("paid")
        raise TimeoutError

    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    with pytest.raises(Uncertain, match="TimeoutError"):
        invoke(chain(saver, durable(pay, at_most_once=True), retry_policy=policy), EMPTY)
    assert calls == ["paid"]


def test_a_failing_node_lets_its_siblings_finish(saver):
    done, started, failed = [], asyncio.Event(), asyncio.Event()

    async def slow(state):
        done.append("started")
        started.set()
        await failed.wait()
        await asyncio.sleep(0.1)  # Work that the failure must not cut short.
        return {"log": ["slow"]}

    async def flaky(state):
        await started.wait()
        if "failed" not in done:
            done.append("failed")
            failed.set()
            raise ConnectionError

    builder = StateGraph(Log).add_node(slow).add_node(flaky)
    graph = durable(builder.add_edge(START, "slow").add_edge(START, "flaky").compile(saver))
    with pytest.raises(ConnectionError):
        asyncio.run(graph.ainvoke(EMPTY, THREAD))
    assert asyncio.run(graph.ainvoke(None, THREAD)) == {"log": ["slow"]}
    assert done == ["started", "failed"]


@pytest.mark.parametrize("is_checkpointed", [True, False])
def test_tokens_reach_the_operations_followers(local, saver, invoke, is_checkpointed):
    model = GenericFakeChatModel(messages=iter(["one two", "cut short", "three four"]))

    def speak(state):
        text = "".join(chunk.content for chunk in model.stream("speak"))
        if text == "cut short":
            raise ValueError(text)
        return {"log": [text]}

    graph = durable(chain(saver if is_checkpointed else None, speak, speak))
    run = local.operation("run", retry=AT_ONCE)(lambda intent, _: invoke(graph, EMPTY))
    run.run(None, key="1")
    by_step = {}
    for event in local.follow(local.get("run", "1").id):
        by_step[event.step] = "" if event.reset else by_step.get(event.step, "") + event.value
    assert [text for text in by_step.values() if text] == ["one two", "three four"]


def test_a_node_waits_until_its_checkpoint_is_saved(local, tmp_path):
    class Slow(JournalSaver):
        def put(self, *arguments):
            threading.Event().wait(0.05)
            return super().put(*arguments)

    def count(state):
        return {"log": [sql(tmp_path / "j.db", "SELECT count(*) FROM journal_checkpoints")[0][0]]}

    assert durable(chain(Slow(local), count, count)).invoke(EMPTY, THREAD) == {"log": [2, 3]}


def test_a_node_does_not_start_if_its_checkpoint_cannot_be_saved(saver, invoke):
    started = []
    graph = chain(saver, lambda _: {"log": [object()]}, durable(started.append))
    with pytest.raises((InvalidInput, StorageError), match="keep only data"):
        invoke(graph, EMPTY)
    assert started == []


def test_going_back_or_copying_a_thread_is_new_work(saver):
    graph = durable(chain(saver, lambda _: {"log": [interrupt("which?")]}))
    graph.invoke(EMPTY, THREAD)
    asked = graph.get_state(THREAD).config
    saver.copy_thread("1", "2")
    assert graph.invoke(Command(resume="a"), THREAD) == {"log": ["a"]}
    copy = {"configurable": {"thread_id": "2"}}
    assert graph.invoke(Command(resume="b"), copy) == {"log": ["b"]}
    assert graph.invoke(None, asked)["__interrupt__"][0].value == "which?"
    assert graph.invoke(Command(resume="c"), THREAD) == {"log": ["c"]}


@pytest.mark.parametrize("inner_checkpointer", [None, False])
def test_a_subgraph_that_is_entered_twice_keeps_its_runs_apart(saver, invoke, inner_checkpointer):
    done = []

    def work(state):
        return {"log": [current_intent().step("work", lambda: done.append(1) or len(done))]}

    inner = chain(inner_checkpointer, work, lambda _: interrupt("go on?") and None)
    graph = durable(chain(saver, inner, inner))
    output = invoke(graph, EMPTY)
    if inner_checkpointer is None:
        assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values == {"log": [1]}
    for _ in range(2):
        output = invoke(graph, Command(resume={output["__interrupt__"][0].id: "yes"}))
        if inner_checkpointer is False:
            break  # Its interrupts have new ids in each run, so none can be answered by id.
    assert done == ([1, 1] if inner_checkpointer is None else [1])


@pytest.mark.parametrize("is_checkpointed", [True, False])
def test_commands_and_injected_arguments_work_as_before(local, saver, is_checkpointed):
    leave = Command(graph=Command.PARENT, update={"log": ["left"]}, goto="last")
    inner, outputs = chain(None, lambda _: leave), []

    @durable
    def first(state, config: RunnableConfig) -> Command[Literal["second"]]:
        return Command(update={"log": [config["configurable"]["thread_id"]]}, goto="second")

    builder = StateGraph(Log).add_node(first).add_edge(START, "first")
    builder.add_node("second", durable(lambda _: inner.invoke(EMPTY)))
    builder.add_node("last", lambda _: {"log": ["last"]})
    graph = durable(builder.compile(saver if is_checkpointed else None))

    @local.operation("run", retry=AT_ONCE)
    def run(intent, _):
        outputs.append(graph.invoke(EMPTY, THREAD)["log"])
        if len(outputs) == 1:
            raise ConnectionError

    run.run(None)
    assert outputs == [["1", "left", "last"]] * 2
    assert ("first", "second") in [edge[:2] for edge in graph.get_graph().edges]


def test_the_functional_api_has_durable_tasks(local, saver):
    charges = []
    check_out = task(durable(checking_out(charges)))
    flow = durable(entrypoint(saver)(lambda _: check_out(None).result()))

    @local.operation("run", retry=ONCE)
    def run(intent, _):
        flow.invoke("go", THREAD)
        return flow.invoke(Command(resume="home"), THREAD)

    assert run.run(None) == {"log": ["receipt 1", "home"]}


def test_with_no_checkpointer_and_no_operation_a_graph_runs_as_usual(invoke):
    graph = durable(chain(None, lambda _: {"log": [current_intent()]}))
    assert invoke(graph, EMPTY) == {"log": [None]}


def test_many_threads_run_at_once(journal):
    graph = durable(chain(JournalSaver(journal), lambda state: {"log": [state["log"][0] * 2]}))

    def run(number):
        return graph.invoke({"log": [number]}, {"configurable": {"thread_id": number}})["log"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(8))) == [[n, 2 * n] for n in range(8)]


def test_what_cannot_be_made_durable_is_refused_before_it_runs(local, saver):
    started = []
    node, pay = durable(started.append), tool("pay", description="Pay.")(lambda what: what)
    in_memory, saved = chain(InMemorySaver(), node), chain(saver, node)
    for complaint, misuse in {
        "JournalSaver": lambda: in_memory.invoke(EMPTY, THREAD),
        "InMemorySaver": lambda: durable(in_memory),
        "'async' or 'sync'": lambda: saved.invoke(EMPTY, THREAD, durability="exit"),
        "only in a graph": lambda: node(EMPTY),
        "has no checkpointer": lambda: chain(saver, chain(False, node)).invoke(EMPTY, THREAD),
        "ToolNode": lambda: durable(pay),
        "generator": lambda: durable(lambda state: (yield)),
        "compiled graph": lambda: durable(StateGraph(Log)),
        r"only \['pay'\]": lambda: durable(ToolNode([pay]), at_most_once=["pya"]),
    }.items():
        with pytest.raises(InvalidInput, match=complaint):
            misuse()
    for complaint, misuse in {
        r"durable\(graph\)": lambda: saved.invoke(EMPTY, THREAD),
        "interrupt_before": lambda: durable(saved).invoke(EMPTY, THREAD, interrupt_before="*"),
    }.items():
        operation = local.operation(complaint, retry=ONCE)(lambda intent, _, run=misuse: run())
        with pytest.raises(Failed, match=complaint):
            operation.run(None)
    assert started == []


def test_calls_that_a_replay_would_confuse_are_refused(saver, invoke):
    inner, once = chain(None, lambda _: None), durable(lambda _: None)
    for complaint, node in {
        "between steps": durable(lambda _: current_intent().step("ask", interrupt, "ok?")),
        "from the node itself": durable(lambda s: current_intent().step("sub", inner.invoke, s)),
        "two durable calls": lambda state: once(state) or once(state),
    }.items():
        with pytest.raises(InvalidInput, match=complaint):
            invoke(chain(saver, node), EMPTY)


class TestCombinations(Combinations):
    has_saver = False

    @pytest.fixture
    def build(self):
        def build(journal, tools, note):
            saver = JournalSaver(journal) if self.has_saver else None
            rounds = [[(each.__name__, None) for each in tools]]
            graph = durable(looping(rounds, list(map(tool, tools)), note, saver))

            async def ask(prompt):
                thread = {"configurable": {"thread_id": prompt}}
                output = await graph.ainvoke({"messages": [("user", prompt)]}, thread)
                return f"{prompt} {output['messages'][-1].content}"

            return ask

        return build


class TestCombinationsWithACheckpointer(TestCombinations):
    """The thread keeps the graph's position, so a wait holds its caller and a fork shares it."""

    has_saver = True

    def test_a_tool_may_wait(self, local, agent_with, paid):
        async def wait() -> str:
            await current_intent().astep("before", paid.update, ["before"])
            return await current_intent().areceive("news")

        record = agent_with(wait).submit("go")
        recovery = in_background(local.recover)
        eventually(lambda: paid["before"])
        assert not recovery.done()
        local.messages.send("news", "rain")
        assert recovery.result(60).ok
        assert "rain" in local.result(record.id, timeout=0)
        assert paid == {"model": 2, "plain": 1, "before": 1}

    def test_a_tool_may_defer(self, agent_with, paid):
        times = []

        async def busy() -> str:
            times.append(time.time())
            if len(times) == 1:
                raise Defer(0.2)
            return "free"

        assert "free" in agent_with(busy).run("go")
        assert times[1] - times[0] > 0.19
        assert paid == {"model": 2, "plain": 1}

    def test_a_fork_pays_only_for_what_it_did_not_keep(self, local, agent_with, paid):
        async def other() -> str:
            return "other"

        answer = agent_with(other).run("go", key="k")
        original = local.get("agent", "k").id
        fork = local.fork(original, from_step=local.steps(original)[-1].name)
        local.recover()
        assert (local.result(fork.id, timeout=0), paid) == (answer, {"model": 2, "plain": 1})
