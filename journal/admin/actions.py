"""An operator's actions on one intent. Each leaves its reason in the history.

With `preview`, a token from `admin.preview`, an action is refused unless the intent is still as it
was then, and unless all that would change with it was shown.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.previews import Shown
from journal.engine import forking
from journal.engine.actions import (
    Action,
    Cancel,
    Resolution,
    Resolve,
    ResolveStep,
    Retry,
    check_reason,
)
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.messages import mailbox
from journal.model import paths, shapes
from journal.model.codec import Codec
from journal.model.errors import InvalidInput, Refused
from journal.model.records import Record, Row
from journal.model.text import check_name
from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx
from journal.store.operator import contents
from journal.store.queries import intents, steps, waits

_Error = TypeVar("_Error", bound=InvalidInput)


def retry(
    journal: JournalLike,
    id: int,
    *,
    reason: str,
    children: bool = True,
    preview: str | None = None,
) -> Record:
    """Make an intent due now, with all its attempts again. A recovery or a worker runs it.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        reason: Why, for the intent's timeline.
        children: Also reopen the children that failed it, or were cancelled with it. If not, its
            replay gets their errors again.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.

    Returns:
        The intent as it is now.

    Raises:
        Refused: Running it again would not be safe, or would change nothing.
    """
    return act(journal, id, Retry(children), reason, preview)


def cancel(
    journal: JournalLike,
    id: int,
    *,
    reason: str,
    children: bool = False,
    interrupt: bool = False,
    undo: bool = True,
    preview: str | None = None,
) -> Record:
    """Cancel an intent, and the children that it waits for.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        reason: Why, for the intent's timeline.
        children: Also cancel what it submitted and does not wait for, at any depth.
        interrupt: Also cancel a running async handler where it waits.
        undo: Whether one that has started runs its undo. If not, it can be retried later.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.

    Returns:
        The intent as it is now. It stays open until its handler has stopped, and a worker or a
        recovery has run its undo.

    Raises:
        Refused: It cannot be cancelled; or a live process is running it, and neither `children` nor
            `interrupt` is given.
    """
    return act(journal, id, Cancel(children, interrupt, undo), reason, preview)


def resolve(
    journal: JournalLike,
    id: int,
    outcome: Resolution,
    *,
    reason: str,
    result: Any = None,
    step: str | None = None,
    preview: str | None = None,
) -> Record:
    """Say what became of an uncertain intent. Those that stopped at it then go on.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        outcome: "done": it happened. "retry": it did not, so run it. "failed": give it up.
        reason: Why, for the intent's timeline.
        result: With "done", the result to record.
        step: With "done", the path of an `at_most_once` step that happened. It gets the result, and
            the intent goes on. Without it the whole intent is done, and no later step runs.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.

    Returns:
        The intent as it is now.

    Raises:
        Refused: It is not uncertain, or cannot be resolved in that way.
    """
    return act(journal, id, resolution(outcome, result, step), reason, preview)


def resolution(
    outcome: Resolution, result: Any, step: str | None, *, may_skip_steps: bool = True
) -> Action:
    if step is None:
        return Resolve(require_outcome(outcome), result, may_skip_steps)
    if outcome != "done":
        raise InvalidInput("a step is resolved only as done; as retry or failed, name no step")
    return ResolveStep(step, result)


def fork(
    journal: JournalLike,
    id: int,
    *,
    reason: str,
    from_step: str | None = None,
    key: str | None = None,
    preview: str | None = None,
) -> Record:
    """Submit a copy of an intent, to redo it from one of its steps.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        reason: Why, for the intent's timeline.
        from_step: The first step to run again. By default, all do.
        key: A key for the copy.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.

    Returns:
        The copy.

    Raises:
        Refused: The copy would repeat an effect, or rely on one that may be undone.
    """
    forking.check_arguments(from_step, key)
    return act(journal, id, _Fork(from_step, key), reason, preview)


def answer(
    journal: JournalLike,
    id: int,
    body: Any,
    *,
    reason: str,
    name: str | None = None,
    preview: str | None = None,
) -> Record:
    """Send a message to an intent that waits in `receive`.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        body: What `receive` is to return.
        reason: Why, for the intent's timeline.
        name: The recipient, if it waits on several.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.

    Returns:
        The intent.

    Raises:
        Refused: It is not waiting, or the message might go to another intent.
    """
    require_reason(reason)
    if name is not None:
        check_name(name, "name")
    engine = access.for_writing(journal)
    _, value = Codec.by_example(body, engine.max_bytes).encode(body, "the body")
    to = name or engine.read(lambda tx: _only_name(tx, access.row_of(engine, tx, id)))
    return act(journal, id, _Answer(to, value), reason, preview)


def possible(journal: JournalLike, id: int) -> dict[str, Refused | None]:
    """Find out which actions an intent allows now.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.

    Returns:
        For each action's name, None if it would change something, or else its refusal.
    """
    engine = journal._engine

    def refusal(tx: Tx, row: Row, action: Action) -> Refused | None:
        try:
            action.check(engine, tx, row)
            action.reach(engine, tx, row)
        except Refused as error:
            return _redacted(engine, tx, row, error)
        return None

    def query(tx: Tx) -> dict[str, Refused | None]:
        row = access.row_of(engine, tx, id)
        actions = {name: by_name(name) for name in ("retry", "cancel", "resolve", "fork", "answer")}
        actions["interrupt"], actions["cancel children"] = Cancel(False, True), Cancel(True)
        actions["interrupt children"] = Cancel(True, True)
        return {name: refusal(tx, row, action) for name, action in actions.items()}

    return access.read(journal, query)


def by_name(name: str, children: bool = False, interrupt: bool = False) -> Action:
    """An action whose other options are still to be chosen."""
    for action in Retry(), Cancel(children, interrupt), Resolve(None), _Fork(), _Answer():
        if action.name == name:
            return action
    raise InvalidInput(
        f"there is no action {name!r:.80}; use retry, cancel, resolve, fork or answer"
    )


def open_below(journal: JournalLike, id: int) -> list[int]:
    """The ids of an intent's open descendants."""
    return access.read(journal, lambda tx: contents.open_below(tx, id))


def require_reason(reason: str | None) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise InvalidInput("give a reason; it is kept in the intent's history")
    return check_reason(reason)


def require_outcome(outcome: Resolution | None) -> Resolution:
    if outcome is None:
        raise InvalidInput("say whether it is resolved as done, retry or failed")
    return outcome


def act(
    journal: JournalLike, intent_id: int, action: Action, reason: str, preview: str | None
) -> Record:
    return act_with_relatives(journal, intent_id, action, reason, preview)[0]


def act_with_relatives(
    journal: JournalLike, intent_id: int, action: Action, reason: str, preview: str | None
) -> tuple[Record, list[int]]:
    """Returns the intent, and the ids of the others that changed with it."""
    require_reason(reason)
    if (shown := None if preview is None else Shown.parse(preview)) is not None:
        shown.require_action(action.name)
    engine = access.for_writing(journal)

    def work(tx: Tx) -> tuple[Record, list[int]]:
        if isinstance(action, _Answer) and action.to is not None:
            # Lock the mailbox before the row, as every sender does, so that they cannot deadlock.
            mailbox.lock(engine, tx, action.to)
        row = access.row_of(engine, tx, intent_id)
        try:
            if shown is not None:
                shown.require_unchanged(row)
            action.check(engine, tx, row)
            reach = action.reach(engine, tx, row)
            if shown is not None:
                shown.require_shown(row, reach)
            changed = action.apply(engine, tx, row, reason, reach)
        except InvalidInput as error:
            raise _redacted(engine, tx, row, error) from None
        return Redactor(engine, tx).record(changed), sorted(each.id for each in reach)

    return engine.write(work, f"an operator's {action.name}")


def _redacted(engine: Engine, tx: Tx, row: Row, error: _Error) -> _Error:
    error.args = (Redactor(engine, tx).text(row, str(error)),)
    return error


@dataclass
class _Fork(Action):
    name = "fork"
    from_step: str | None = None
    key: str | None = None

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        # A fork does not change the row, so it is allowed even while an owner holds it.
        self._check(engine, tx, row)

    def apply(self, engine: Engine, tx: Tx, row: Row, reason: str, reach: object) -> Row:
        return self._apply(engine, tx, row, reason)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        forking.require_forkable(row)
        if self.key is not None and (taken := intents.find(tx, row.domain, row.kind, self.key)):
            raise forking.key_is_taken(taken)

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        copy = forking.fork(engine, tx, row.id, self._stored_step(engine, tx, row), self.key)
        intents.add_event(tx, row, "operator fork", f"as intent {copy.id}: {reason}")
        intents.add_event(tx, copy, "operator fork", reason)
        return copy

    def _stored_step(self, engine: Engine, tx: Tx, row: Row) -> str | None:
        """The step that `show` calls by this name, in which a redacted value may be hidden."""
        if (shown := self.from_step) is None:
            return None
        redactor, entries = Redactor(engine, tx), steps.records(tx, row.id)
        alike = [entry.name for entry in entries if redactor.text(row, entry.name) == shown]
        if alike[1:]:
            raise InvalidInput(f"{len(alike)} steps are shown as {shown!r}; give the real name")
        return alike[0] if alike else shown


@dataclass
class _Answer(Action):
    name = "answer"
    to: str | None = None
    """None in a preview, which holds if any of the row's waits can be answered."""
    body: Any = None

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        self._check(engine, tx, row)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        names = _names(tx, row)
        if self.to is not None and self.to not in names:
            raise Refused(f"{row.label} is not waiting for a message to {self.to!r}")
        refusals = [_obstacle(engine, tx, row, each) for each in ([self.to] if self.to else names)]
        if all(refusals):
            raise Refused(refusals[0] if refusals else f"{row.label} is not waiting for a message")

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        assert self.to is not None
        _require_fit(tx, row, self.to, self.body)
        message = mailbox.post(engine, tx, self.to, self.body)
        intents.add_event(tx, row, "operator answer", f"with message {message.id}: {reason}")
        return access.row_of(engine, tx, row.id)


def _names(tx: Tx, row: Row) -> list[str]:
    topics = waits.topics(tx, row.id) if row.state == "pending" else ()
    listening = (each for each in topics if each.startswith(MESSAGE_TOPIC))
    return sorted(each.removeprefix(MESSAGE_TOPIC) for each in listening)


def _require_fit(tx: Tx, row: Row, to: str, body: Any) -> None:
    stem = paths.join("", f"receive {to}")
    reasons = [
        shapes.misfit(each.result, body)
        for each in steps.records(tx, row.id)
        if (each.sort, each.state, each.interrupted) == ("receive", "begun", False)
        and each.name.rpartition("#")[0].endswith(stem)
    ]
    if reasons and all(reasons):
        raise Refused(f"the answer is not of the type that {row.label} expects: {reasons[0]}")


def _only_name(tx: Tx, row: Row) -> str:
    if not (names := _names(tx, row)):
        raise Refused(f"{row.label} is not waiting for a message")
    if names[1:]:
        raise InvalidInput(f"{row.label} waits on {', '.join(map(repr, names))}; name one")
    return names[0]


def _obstacle(engine: Engine, tx: Tx, row: Row, to: str) -> str:
    """Why a message to this name might not be the answer that the row gets, if anything."""
    listeners = waits.waiters(tx, row.domain, [MESSAGE_TOPIC + to])
    if others := {waiter_id for _, waiter_id in listeners} - {row.id}:
        return (
            f"intent {min(others)} also waits on {to!r}, and might get this answer; to send it to "
            "whichever is first, use journal.messages.send"
        )
    if (ahead := mailbox.look(engine, tx, to)) is not None:
        return f"{row.label} has an answer already, message {ahead.row.id}"
    return ""
