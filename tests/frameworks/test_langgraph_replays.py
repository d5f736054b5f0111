"""What an operation's replay, or another operation, must not change about a graph."""

import asyncio
import dataclasses
import enum
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Generic, TypedDict, TypeVar

import pydantic
import pytest
from frameworks.helpers import RESOLVED, resolved_with
from frameworks.langgraph_agent import QUESTION, looping
from frameworks.test_langgraph_nodes import (  # noqa: F401
    AT_ONCE,
    EMPTY,
    ONCE,
    THREAD,
    Log,
    chain,
    invoke,
    saver,
)
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import ToolException, tool
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from support import sql

import journal as library
from journal import Failed, InvalidInput, Rejected, Uncertain, admin, current_intent
from journal.integrations.langgraph import JournalSaver, durable

# ruff: noqa: F811
T = TypeVar("T")
with_and_without = pytest.mark.parametrize("is_checkpointed", [True, False])


def twice(journal, call):
    """What `call` gives in an operation, and again in its replay."""
    seen = []

    @journal.operation(f"twice {uuid.uuid4()}", retry=AT_ONCE)
    def run(intent, _):
        seen.append(call())
        if len(seen) == 1:
            raise ConnectionError

    run.run(None)
    return seen


def chatting(journal, down):
    def reply(state):
        if down:
            raise down.pop()
        return {"log": [f"answer to {state['log'][-1]}"]}

    graph = durable(chain(JournalSaver(journal), reply))

    @journal.operation("chat", retry=library.RetryPolicy(delay=0.3, jitter=False))
    def chat(intent, text: str) -> list:
        return graph.invoke({"log": [text]}, THREAD)["log"]

    return graph, chat


def test_a_call_waits_for_the_one_that_left_its_thread_halfway(journal):
    _, chat = chatting(journal, [ConnectionError()])
    chat.submit("first", key="1")
    journal.recover()
    assert chat.run("second") == ["first", "answer to first", "second", "answer to second"]
    assert chat.run("first", key="1") == ["first", "answer to first"]


def test_calls_that_come_together_lose_no_turn(journal):
    graph, chat = chatting(journal, [])
    with ThreadPoolExecutor(4) as pool:
        answers = [log[-1] for log in pool.map(chat.run, "abcd")]
    assert answers == [f"answer to {each}" for each in "abcd"]
    log = graph.get_state(THREAD).values["log"]
    assert (sorted(log[::2]), log[1::2]) == (list("abcd"), [f"answer to {e}" for e in log[::2]])


def test_a_thread_is_free_once_a_call_is_over_though_its_operation_goes_on(local):
    graph, chat = chatting(local, [ConnectionError()])

    @local.operation("patient")
    def patient(intent, text: str):
        try:
            graph.invoke({"log": [text]}, THREAD)
        except ConnectionError:
            graph.invoke({"log": ["again"]}, THREAD)
        intent.receive("never")

    patient.submit("first")
    local.recover()
    assert chat.run("second", timeout=20)[:3] == ["first", "again", "answer to again"]


@pytest.mark.parametrize("by", ["invoke", "update_state"])
def test_a_call_whose_thread_was_moved_from_outside_is_held(local, by):
    graph, chat = chatting(local, [ConnectionError()])
    chat.submit("first", key="1")
    local.recover()
    if by == "invoke":
        graph.invoke({"log": ["other"]}, THREAD)
    else:
        graph.update_state(THREAD, {"log": ["other"]})
    with pytest.raises(Uncertain, match="something else has changed the thread"):
        chat.run("first", key="1")


def test_one_operation_may_not_make_two_calls_on_a_thread_at_once(local, saver):
    one_has_ended = asyncio.Event()

    async def slow(state):
        await asyncio.wait_for(one_has_ended.wait(), 30)

    graph = durable(chain(saver, slow))

    async def call(text):
        try:
            await graph.ainvoke({"log": [text]}, THREAD)
        finally:
            one_has_ended.set()

    @local.operation("both", retry=ONCE)
    async def both(intent, _):
        await asyncio.gather(call("a"), call("b"))

    with pytest.raises(Failed, match="another call on the thread"):
        both.run(None)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_replay_reads_the_same_state_and_updates_it_once(local, saver, is_async):
    graph = durable(chain(saver, lambda _: {"log": [interrupt("go on?")]}))
    config = {"configurable": {"thread_id": "1", "client": threading.Lock()}}

    def call(method, *args):
        if is_async:
            return asyncio.run(getattr(graph, f"a{method}")(*args))
        return getattr(graph, method)(*args)

    def story():
        call("invoke", EMPTY, config)
        asked = call("get_state", config)
        call("invoke", Command(resume="yes"), config)
        updated = call("update_state", config, {"log": ["noted"]})
        return asked.next, asked.interrupts, asked.tasks[0].name, updated

    first, replayed = twice(local, story)
    assert (first, first[0]) == (replayed, ("node0",))
    assert graph.get_state(THREAD).values == {"log": ["yes", "noted"]}


def test_an_update_that_was_saved_but_not_recorded_is_not_made_again(local):
    class Failing(JournalSaver):
        def put(self, config, checkpoint, metadata, versions):
            saved = super().put(config, checkpoint, metadata, versions)
            if metadata["source"] == "update" and failures:
                raise failures.pop()
            return saved

    failures, graph = [ConnectionError()], durable(chain(Failing(local), lambda _: None))
    graph.invoke(EMPTY, THREAD)
    note = local.operation("note", retry=AT_ONCE)
    note(lambda intent, _: graph.update_state(THREAD, {"log": ["noted"]}) and None).run(None)
    assert (failures, graph.get_state(THREAD).values) == ([], {"log": ["noted"]})


@pytest.mark.parametrize("told_by", ["context", "config", "closure"])
def test_look_alike_runs_keep_their_own_answers(local, told_by):
    orders, paid = [["ann", "bob"], ["bob", "ann"]], []

    def graph_of(owner):
        def answer(state, config, runtime: Runtime[Any]):
            tenant = owner or config["configurable"].get("tenant") or runtime.context["tenant"]
            paid.append(tenant)
            return {"log": [tenant]}

        return durable(chain(None, answer))

    async def ask(tenant):
        given = {"tenant": tenant, "request": str(uuid.uuid4())}
        config = {"configurable": given} if told_by == "config" else None
        graph = graph_of(tenant if told_by == "closure" else None)
        output = await graph.ainvoke(EMPTY, config, context=given if told_by == "context" else None)
        return output["log"][0]

    @local.operation("run", retry=AT_ONCE)
    async def run(intent, _):
        answers = await asyncio.gather(*map(ask, orders[intent.attempt - 1]))
        if intent.attempt == 1:
            raise ConnectionError
        return answers

    assert (run.run(None), sorted(paid)) == (["bob", "ann"], ["ann", "bob"])


@with_and_without
def test_a_fresh_id_in_the_input_makes_no_new_run(local, saver, is_checkpointed):
    paid = []
    graph = durable(chain(saver if is_checkpointed else None, lambda _: paid.append(1)))
    twice(local, lambda: graph.invoke({"log": [str(uuid.uuid4())]}, THREAD))
    assert paid == [1]


def test_streams_are_runs_of_their_own_and_leave_the_callers_steps_alone(local):
    paid = []
    graph = durable(chain(None, lambda state: paid.append(1) or {"log": [state["log"][0] * 2]}))

    def stream(word):
        for chunk in graph.stream({"log": [word]}):
            yield chunk["node0"]["log"], current_intent().path

    expected = [(["aa"], ""), (["bb"], "")]
    assert twice(local, lambda: [*stream("a"), *stream("b")]) == [expected] * 2
    assert paid == [1, 1]


@with_and_without
def test_an_edge_that_asks_a_model_is_asked_once_each_time(local, saver, invoke, is_checkpointed):
    choices = ["again", "again", END]

    def choose(state):
        return current_intent().step("ask", choices.pop, 0) if is_checkpointed else choices.pop(0)

    builder = StateGraph(Log).add_node("again", lambda _: {"log": [1]}).add_edge(START, "again")
    builder.add_conditional_edges("again", choose)
    graph = durable(builder.compile(saver if is_checkpointed else None))
    assert twice(local, lambda: invoke(graph, EMPTY)) == [{"log": [1, 1, 1]}] * 2


def test_a_retry_after_an_edge_has_failed_keeps_the_node(local, invoke):
    paid, failures = [], [ConnectionError()]

    def choose(state):
        if failures:
            raise failures.pop()
        return END

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(Log).add_node("pay", lambda _: paid.append(1), retry_policy=policy)
    graph = durable(builder.add_edge(START, "pay").add_conditional_edges("pay", choose).compile())
    assert (twice(local, lambda: invoke(graph, EMPTY)), paid) == ([EMPTY] * 2, [1])


def test_with_no_checkpointer_an_entrypoint_and_its_tasks_are_recorded(local, invoke):
    paid, failures = [], [ConnectionError()]
    pay = task(lambda what: paid.append(what) or what)

    @entrypoint()
    def flow(_):
        results = [each.result() for each in (pay("a"), pay("b"))]
        if failures:
            raise failures.pop()
        paid.append("itself")
        return results

    assert twice(local, lambda: invoke(durable(flow), "go")) == [["a", "b"]] * 2
    assert sorted(paid) == ["a", "b", "itself"]


def test_messages_keep_their_ids_on_a_replay_with_no_checkpointer(local, invoke):
    builder = StateGraph(MessagesState).add_sequence(
        [
            ("reply", lambda _: {"messages": ("ai", "hello")}),
            ("echo", lambda state: {"messages": [*state["messages"], AIMessage("again")]}),
            ("trim", lambda state: {"messages": [RemoveMessage(state["messages"][0].id)]}),
        ]
    )
    graph = durable(builder.add_edge(START, "reply").compile())
    first, replayed = twice(local, lambda: invoke(graph, {"messages": "hi"})["messages"])
    assert (first, [each.content for each in first]) == (replayed, ["hello", "again"])


class Ticket(pydantic.BaseModel):
    class Stage(enum.Enum):
        OPEN = "open"

    stage: Stage = Stage.OPEN
    title: Annotated[str, pydantic.AfterValidator(lambda text: f"Re: {text}")] = ""


class Urgent(Ticket):
    hours: int


class Page(pydantic.BaseModel, Generic[T]):
    item: T
    site: pydantic.AnyUrl | None = None


@with_and_without
def test_values_come_back_as_they_were(local, saver, is_checkpointed):
    @dataclasses.dataclass
    class Local:
        pair: tuple

    values = [
        Ticket(title="help"),
        Page[int](item=1),
        Page[Ticket](item=Urgent(hours=1)),
        Page[list[int]](item=[1], site="https://example.com"),
        AIMessage("", id="1", additional_kwargs={"parsed": Ticket()}),
        {"stages": {Ticket.Stage.OPEN}, (1, 2): "keyed by a pair"},
        Local((1, (2,))),
    ]
    graph = durable(chain(saver if is_checkpointed else None, lambda _: {"log": values}))
    _, replayed = twice(local, lambda: graph.invoke(EMPTY, THREAD)["log"])
    assert (replayed, repr(replayed)) == (values, repr(values))
    assert replayed[0] is not values[0] and replayed[0].model_fields_set == {"title"}


def test_a_result_that_cannot_be_stored_is_not_paid_for_again(local):
    paid = []
    graph = durable(chain(None, lambda _: paid.append(1) or {"log": [object()]}))
    with pytest.raises(Uncertain, match="keep only data"):
        twice(local, lambda: graph.invoke(EMPTY))
    assert paid == [1]


class Shell(TypedDict, total=False):
    session: Annotated[Any, UntrackedValue]
    said: str


@with_and_without
@pytest.mark.parametrize(
    "form",
    [
        lambda update: Command(update=update, goto="use"),
        lambda update: [Command(update=list(update.items()), goto=Send("use", update))],
    ],
)
def test_an_untracked_value_is_passed_on_and_never_stored(local, saver, is_checkpointed, form):
    lock = threading.Lock()
    builder = StateGraph(Shell).add_node("open", lambda _: form({"session": lock}))
    builder.add_node("use", lambda state: {"said": str(state["session"] is lock)})
    graph = durable(builder.add_edge(START, "open").compile(saver if is_checkpointed else None))
    assert twice(local, lambda: graph.invoke({}, THREAD)["said"]) == ["True"] * 2


@with_and_without
def test_an_error_handler_runs_once(local, saver, invoke, is_checkpointed):
    done = []

    def ship(state):
        done.append("ship")
        raise OSError("no carrier")

    def refund(state, error: NodeError):
        done.append(str(error.error))
        return {"log": ["refunded"]}

    graph = durable(chain(saver if is_checkpointed else None, ship, error_handler=refund))
    assert twice(local, lambda: invoke(graph, EMPTY)) == [{"log": ["refunded"]}] * 2
    assert done == ["ship", "no carrier"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_doubt_is_not_for_an_error_handler_and_ends_when_it_is_resolved(
    local, saver, invoke, tmp_path, is_nested
):
    def pay(state):
        raise TimeoutError

    def refund(state, error: NodeError):
        return {"log": ["refunded"]}

    inner = durable(chain(None, pay), at_most_once=True)
    node = (lambda state: inner.invoke(state)) if is_nested else durable(pay, at_most_once=True)
    graph = durable(chain(saver, node, error_handler=refund))
    run = local.operation("run", retry=AT_ONCE)(lambda intent, _: invoke(graph, EMPTY))
    with pytest.raises(Uncertain):
        run.run(None, key="1")
    [(id,)] = sql(tmp_path / "j.db", "SELECT id FROM journal_intents WHERE kind LIKE '%once'")
    admin.resolve(local, id, "done", reason="seen", result={"log": ["paid"]})
    assert run.run(None, key="1") == {"log": ["paid"]}


@pytest.mark.parametrize("is_in_operation", [False, True])
def test_a_node_that_defers_finds_its_subgraph_and_answers_again(local, saver, is_in_operation):
    paid, waits = [], [library.Defer(0)]
    inner = durable(chain(None, lambda _: paid.append("inner")))
    pay = task(lambda: paid.append("task"))

    def busy(state):
        answer = interrupt("go on?")
        inner.invoke(EMPTY), pay().result()
        if waits:
            raise waits.pop()
        return {"log": [answer]}

    graph = durable(chain(saver, busy))
    graph.invoke(EMPTY, THREAD)

    def resume(*_):
        return graph.invoke(Command(resume="yes"), THREAD)

    output = local.operation("run", retry=ONCE)(resume).run(None) if is_in_operation else resume()
    assert (output, paid) == ({"log": ["yes"]}, ["inner", "task"])


def with_tools(tools, calls, checkpointer, **options):
    asking = AIMessage("", tool_calls=[{"id": f"{n}", **call} for n, call in enumerate(calls)])
    builder = StateGraph(MessagesState).add_node("ask", lambda _: {"messages": [asking]})
    builder.add_node("tools", ToolNode(tools, **options))
    return builder.add_edge(START, "ask").add_edge("ask", "tools").compile(checkpointer)


def retrying(request, execute):
    try:
        return execute(request)
    except Exception:
        return execute(request)


@with_and_without
@pytest.mark.parametrize("options", [{"handle_tool_errors": True}, {"wrap_tool_call": retrying}])
def test_a_marked_tools_error_is_doubt_and_not_text(local, saver, invoke, is_checkpointed, options):
    paid = []

    @tool
    def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        raise TimeoutError

    calls = [{"name": "pay", "args": {"cents": 5}}]
    graph = with_tools([pay], calls, saver if is_checkpointed else None, **options)
    with pytest.raises(Uncertain, match="TimeoutError"):
        twice(local, lambda: invoke(durable(graph, at_most_once=["pay"]), QUESTION))
    assert paid == [5]


def test_a_marked_tool_that_is_known_not_to_have_acted_is_in_no_doubt(saver, invoke):
    @tool
    def pay(cents: int) -> str:
        """Pay."""
        raise ToolException("too much") if cents else Rejected("no account")

    def run(*amounts, **options):
        calls = [{"name": "pay", "args": {"cents": each}} for each in amounts]
        graph = durable(with_tools([pay], calls, saver, **options), at_most_once=["pay"])
        return invoke(graph, QUESTION, {"configurable": {"thread_id": str(amounts)}})

    replies = run("five", 900, handle_tool_errors=True)["messages"][2:]
    assert [each.status for each in replies] == ["error", "error"]
    with pytest.raises(Rejected, match="no account"):
        run(0)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("mode", ["updates", "messages"])
def test_parallel_tools_stream_the_same_and_need_no_second_slot(saver, is_async, mode):
    @tool
    def look_up(what: str) -> str:
        """Look up."""
        return what

    def chunks(wrap, checkpointer):
        calls = [("look_up", "a"), ("look_up", "b")]
        graph = wrap(looping([calls], [look_up], lambda _: None, checkpointer))
        arguments = QUESTION, THREAD | {"max_concurrency": 1}

        async def gather():
            return [each async for each in graph.astream(*arguments, stream_mode=mode)]

        found = asyncio.run(gather()) if is_async else graph.stream(*arguments, stream_mode=mode)
        if mode == "messages":
            return [(about["langgraph_node"], message.content) for message, about in found]
        return [(n, [m.content for m in u["messages"]]) for e in found for n, u in e.items()]

    assert sorted(chunks(durable, saver)) == sorted(chunks(lambda graph: graph, InMemorySaver()))


def test_running_a_checkpoint_again_asks_its_questions_again(saver):
    def story(wrap, checkpointer):
        inner = StateGraph(Log)
        for desk in "legal", "finance":
            inner.add_node(desk, lambda _, d=desk: {"log": [interrupt(d)]}).add_edge(START, desk)
        graph = wrap(chain(checkpointer, inner.compile(checkpointer=True)))

        def inside():
            return graph.get_state(THREAD, subgraphs=True).tasks[0].state.config

        def ask(*arguments):
            output = graph.invoke(*arguments)
            return {each.value: each.id for each in output.get("__interrupt__", ())}

        ask(EMPTY, THREAD)
        graph.update_state(inside(), {"log": ["amended"]}, as_node=START)
        ask(Command(resume={ask(None, THREAD)["legal"]: "approved"}), THREAD)
        ids = ask(None, inside())
        answers = Command(resume={id: f"{desk} again" for desk, id in ids.items()})
        return sorted(ids), graph.invoke(answers, THREAD)

    assert story(durable, saver) == story(lambda graph: graph, InMemorySaver())


@pytest.mark.parametrize("is_nested", [False, True])
def test_each_question_gets_its_own_answer_through_a_retry(local, saver, invoke, is_nested):
    failures = [ConnectionError()]

    def ask(state):
        first = interrupt("first?")
        if failures:
            raise failures.pop()
        return {"log": [first, interrupt("second?")]}

    graph = durable(chain(saver, chain(None, ask) if is_nested else ask))

    @local.operation("talk", retry=AT_ONCE)
    def talk(intent, _):
        invoke(graph, EMPTY)
        [question] = invoke(graph, Command(resume="a"))["__interrupt__"]
        return [question.value, *invoke(graph, Command(resume="b"))["log"]]

    assert talk.run(None) == ["second?", "a", "b"]


def test_an_interrupt_may_be_in_a_scope_but_not_in_a_step_that_hides_it(saver, invoke):
    def in_scope(state):
        with current_intent().scope("asking"):
            return {"log": [interrupt("ok?")]}

    def in_a_thread(state):
        async def ask():
            return await asyncio.to_thread(interrupt, "ok?")

        current_intent().step("ask", ask)

    graph = durable(chain(saver, in_scope, in_a_thread))
    assert invoke(graph, EMPTY)["__interrupt__"][0].value == "ok?"
    with pytest.raises(InvalidInput, match="between steps"):
        invoke(graph, Command(resume="yes"))


def test_a_threads_stream_is_refused_in_an_operation_before_it_is_written(local, saver):
    graph = durable(chain(saver, lambda _: None))
    with pytest.raises(Failed, match="call invoke"):
        twice(local, lambda: list(graph.stream(EMPTY, THREAD)))
    assert saver.get_tuple(THREAD) is None


def test_a_replay_finds_in_the_cache_what_the_first_run_found(local, invoke):
    paid, cache = [], InMemoryCache()

    def shout(state):
        paid.append(state["log"][0])
        return {"log": [state["log"][0].upper()]}

    builder = StateGraph(Log).add_node(shout, cache_policy=CachePolicy()).add_edge(START, "shout")
    graph = durable(builder.compile(cache=cache))

    def story():
        outputs = [invoke(graph, {"log": [each]})["log"] for each in "aab"]
        cache.clear()
        return outputs

    assert twice(local, story) == [[["a", "A"], ["a", "A"], ["b", "B"]]] * 2
    assert paid == ["a", "b"]


@with_and_without
def test_an_operation_that_a_node_calls_has_graphs_of_its_own(
    local, saver, invoke, is_checkpointed
):
    paid, failures = [], [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()

    inner = durable(chain(saver, lambda _: paid.append(1), flaky))

    @local.operation("child", retry=AT_ONCE)
    def child(intent, thread_id: str) -> list:
        return inner.invoke({"log": ["child"]}, {"configurable": {"thread_id": thread_id}})["log"]

    def delegate(state):
        return {"log": child.run(state["log"][0])}

    graph = durable(chain(saver if is_checkpointed else None, delegate))
    assert twice(local, lambda: invoke(graph, {"log": ["2"]})) == [{"log": ["2", "child"]}] * 2
    state = inner.get_state({"configurable": {"thread_id": "2"}})
    assert (paid, state.values) == ([1], {"log": ["child"]})
    if is_checkpointed:
        saver.delete_thread("1")
        with pytest.raises(Failed, match="another call on the thread"):
            twice(local, lambda: invoke(graph, {"log": ["1"]}))


@pytest.mark.parametrize("result", RESOLVED)
def test_an_operator_gives_what_a_tool_in_doubt_returned(local, result):
    @tool
    def pay() -> str:
        """Pay."""
        raise TimeoutError

    graph = durable(with_tools([pay], [{"name": "pay", "args": {}}], None), at_most_once=["pay"])

    @local.operation("agent")
    def agent(intent, _):
        return [each.content for each in graph.invoke(QUESTION)["messages"] if each.type == "tool"]

    text = json.dumps(result) if isinstance(result, dict | list) else result or "done"
    assert resolved_with(local, agent, result).result == [text]
