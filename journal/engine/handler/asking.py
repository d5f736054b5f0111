"""The durable wait for the answer to a question."""

import asyncio
import hashlib
import inspect
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from journal.engine.handler.calls import DurableCall
from journal.engine.handler.codecs import codec_for
from journal.engine.handler.steps import run_step
from journal.engine.kind import is_async
from journal.engine.replay import failures, naming
from journal.engine.replay.execution import Body, Scope, current
from journal.engine.replay.recording import Write
from journal.engine.runners import Runner
from journal.engine.waits import Wait
from journal.model import paths, raised, redaction, shapes
from journal.model.codec import Codec
from journal.model.endings import outcome_of
from journal.model.errors import Duration, InvalidInput, check_seconds_or_none
from journal.model.questions import QuestionRow, id_of, new_token
from journal.model.text import check_name, describe, duration, storable
from journal.model.transitions import Blocked
from journal.store.database import Tx
from journal.store.queries import intents, questions, waits

Notify = Callable[[str], object]


async def ask(
    scope: Scope,
    runner: Runner,
    name: str,
    prompt: Any,
    returns: Any,
    timeout: Duration | None,
    notify: Notify | None,
) -> Any:
    check_name(name, "a question's name")
    seconds, max_bytes = check_seconds_or_none(timeout, "timeout"), scope.execution.engine.max_bytes
    if notify is not None and not callable(notify):
        raise InvalidInput(f"notify must be a function of the token, not {notify!r:.80}")
    codec = codec_for(returns, max_bytes)
    text, _ = Codec.by_example(prompt, max_bytes).encode(prompt, "the prompt")
    path, _ = naming.use_name(scope, name)
    try:
        async with DurableCall(scope, runner, path, "question") as call:
            if not call.has_outcome:
                asking = _Asking(call, name, codec)
                await asking.put(text, shapes.shape_of(returns, by_alias=False), seconds)
                _hold_if_changed(call, text)
                if notify is not None:
                    await asking.notify(notify)
                await asking.wait()
            elif call.record.state == "done":
                _hold_if_changed(call, text)
            return _outcome(call, codec)
    except (Exception, asyncio.CancelledError):
        naming.free_name(scope, name)
        raise


def _digest(prompt: str) -> str:
    return f'"{hashlib.sha256(prompt.encode()).hexdigest()[:32]}"'


def _hold_if_changed(call: DurableCall, prompt: str) -> None:
    """A step may compute what it likes, and runs again after the wait. If it then asks about
    another amount, it must not get the approval of the first."""
    note = call.execution.history.records.get(call.record.name + paths.PROMPT)
    if note is not None and note.result not in ("null", _digest(prompt)):
        call.execution.hold(
            f"the step around the question {call.record.name!r} ran again, and gave it another "
            "prompt. Compute what it asks about in a step of its own, and fork the intent"
        )
        raise call.suspended()


def _outcome(call: DurableCall, codec: Codec) -> Any:
    record = call.record
    if record.state == "caught":
        # An uncaught timeout fails the intent at once. Otherwise each attempt would ask again.
        raise call.replayed_error("failed" if record.tries else None)
    return call.decoded(codec, record.result, "answer to")


class _Asking:
    """A question that has no outcome on record yet."""

    _question: QuestionRow

    def __init__(self, call: DurableCall, name: str, codec: Codec) -> None:
        self._call, self._name, self._codec = call, name, codec

    async def put(self, prompt: str, shape: str, seconds: float | None) -> None:
        """Store the question, or find the one that an earlier attempt of this intent stored."""
        call = self._call
        intent_id, path = call.execution.row.id, call.record.name
        # A fork or a retry may put a new question, whose token must be handed over too.
        names = ("notify" if number == 1 else f"notify {number}" for number in itertools.count(1))
        recorded = call.execution.history.records
        notify_step = next(each for each in names if paths.join(path, each) not in recorded)
        note = call.find_part(path + paths.PROMPT, "note") if call.home.call else None

        def store(tx: Tx, write: Write) -> QuestionRow:
            if (question := questions.of_call(tx, intent_id, path)) is None:
                token, expires_at = new_token(), None if seconds is None else tx.now + seconds
                question = QuestionRow(
                    *(id_of(token), intent_id, self._name, path, notify_step, "asked", tx.now),
                    *(expires_at and round(expires_at, 3), shape, token, prompt),
                )
                questions.add(tx, question)
            elif question.shape != shape:  # A deploy has changed the type.
                questions.save(tx, question := replace(question, shape=shape))
            write.stage(tx, call.record, state="begun")
            if note is not None:
                write.stage(tx, note, result=_digest(question.prompt))
            return question

        await call.catch_up()
        self._question = await call.write(f"the question {self._name!r}", store, is_new_call=True)

    async def notify(self, notify: Notify) -> None:
        """Hand the token over, in a step inside this call. Its error becomes the call's."""
        call, question = self._call, self._question
        if question.state != "asked" or question.is_overdue(call.execution.history.read_at):
            return
        scope = Scope(call.execution, call.record.name, current.get(), call.task, call)
        scope.body = Body(scope, is_ordered=False)
        function = _without_result(notify, question.token)
        try:
            await run_step(scope, call.runner, question.notify_step, function, (), {})
        except BaseException as error:
            scope.close("raised", is_judged=False)
            own = error if isinstance(error, Exception) and not call.execution.broken else None
            forgotten = failures.forget(scope, own)
            if own is not None and outcome_of(own).verdict != "deferred":
                await call.keep_error(own, is_replayed=forgotten.was_only_replayed)
            raise
        scope.close("returned")

    async def wait(self) -> None:
        call, question = self._call, self._question
        blocked = Blocked(f"an answer to {self._name!r}", question.topic, question.expires_at)
        while not call.has_outcome:
            with Wait(call.execution.engine, call.runner, None, call) as wait:
                while (left := await wait.look(self._time_left)) is None or left > 0:
                    await wait.pause([question.topic], left, blocked)
                wait.act()
            await call.write(f"the answer to {self._name!r}", self._conclude, is_new_call=True)

    def _time_left(self, tx: Tx) -> float | None:
        question = self._question
        if not questions.is_unanswered(tx, question.id):
            return 0.0
        return None if question.expires_at is None else question.expires_at - tx.now

    def _conclude(self, tx: Tx, write: Write) -> None:
        """Record the answer or the timeout. An answer that came in time wins, even read late."""
        call, row = self._call, write.execution.row
        question = questions.load(tx, self._question.id)
        assert question is not None  # An open intent's questions are neither pruned nor erased.
        if write.is_linked:
            waits.drop(tx, row.id, question.topic)
        if (answer := question.answer) is not None:
            try:
                self._codec.decode(answer, whole=True)
            except ValueError as error:
                question = self._reopen(tx, question, str(error))
            else:
                return call.stage_result(tx, write, answer)
        if question.expires_at is not None and question.is_overdue(tx.now):
            waited = duration(round(question.expires_at - question.asked_at, 3))
            late = TimeoutError(f"no answer to {self._name!r} came in {waited}")
            questions.save(tx, replace(question, state="timed out"))
            frozen, words = raised.freeze(late), describe(late)
            write.stage(tx, call.record, state="caught", result=frozen, error=words, tries=1)
        return None

    def _reopen(self, tx: Tx, question: QuestionRow, why: str) -> QuestionRow:
        """The answer fits the schema, but the type itself refuses it."""
        execution = self._call.execution
        why = storable(redaction.scrubber(execution.kind.redact, question.answer)(why))
        question = replace(question, state="asked", answer=None, answered_at=None, problem=why)
        questions.save(tx, question)
        intents.add_event(tx, execution.row, "answer rejected", f"{self._name}: {why}")
        return question


def _without_result(notify: Notify, token: str) -> Callable[[], Any]:
    """What a mailer or an HTTP client returns may not be storable, and may quote the token."""

    async def finish(sent: Awaitable[object] | None = None) -> None:
        await (sent or notify(token))  # type: ignore[misc]

    def start() -> Any:
        return finish(sent) if inspect.isawaitable(sent := notify(token)) else None

    return finish if is_async(notify) else start
