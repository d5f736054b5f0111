"""Before a deploy: what this code would make of the open rows. After one: which call is which."""

import asyncio
import contextlib
import contextvars
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NoReturn, cast

import msgspec
from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.actions import act
from journal.engine import invocation, loops
from journal.engine.actions import Retry
from journal.engine.attempt import Attempt, Claimant
from journal.engine.core import Engine
from journal.engine.eligibility import missing_code
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.engine.replay.changes import Question
from journal.engine.replay.execution import Execution, current
from journal.engine.replay.rehearsal import STOPPED, Rehearsal
from journal.engine.runners import ASYNCIO, BLOCKING, run_sync
from journal.model import paths
from journal.model.endings import Suspended
from journal.model.errors import InvalidInput, Refused
from journal.model.history import CallRecord
from journal.model.records import Record, Row
from journal.store.database import Database, Target, Tx
from journal.store.format import upgrade
from journal.store.opening import open_database
from journal.store.operator import deploys, retrying
from journal.store.queries import intents, steps

Effect = Literal["held", "fails", "repeats", "unchecked"]
Answer = Literal["same", "new", "removed"]

MOST_FINDINGS, MOST_IDS = 200, 20
_ROWS_A_READ = 64
_ORDER = "repeats", "fails", "held", "unchecked"
_VARYING = re.compile(r"[0-9a-f-]*\d[0-9a-f-]*")


class Finding(msgspec.Struct):
    """Open intents of one kind that the new code would affect in the same way.

    Attributes:
        effect: "held" if they would wait for an operator or for other code, "fails" if the handler
            would raise, and "repeats" if a recorded call could run again. "unchecked" is no fault:
            a step has to run before the rest of their history can be checked.
        kind: The operation's name.
        cause: The reason for the first of them. For the others, its numbers may differ.
        count: How many intents there are.
        ids: The ids of the first 20.
    """

    effect: Effect
    kind: str
    cause: str
    count: int
    ids: list[int]


class DeployCheck(msgspec.Struct, frozen=True):
    """What `check_deploy` found.

    Attributes:
        open: How many open intents it looked at.
        replayed: How many of those it replayed against this code.
        findings: The problems, the most harmful first.
    """

    open: int
    replayed: int
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        """No row would be held, would fail or would repeat a call."""
        return all(each.effect == "unchecked" for each in self.findings)


def check_deploy(
    journal: JournalLike,
    database: Target | None = None,
    *,
    kinds: Collection[str] = (),
    progress: Callable[[int, int], object] | None = None,
) -> DeployCheck:
    """Replay the open intents against this journal's handlers. It starts no step, writes nothing.

    Args:
        journal: The journal with the new code. Nothing else may use this object meanwhile.
        database: A database to read instead of its own, such as a backup.
        kinds: Check only these operations.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        The intents that would be held, would fail or would repeat a call, grouped by cause.

    Raises:
        Refused: This `Journal` object is running intents, as in a worker.
    """
    engine, found = journal._engine, dict[tuple[str, ...], Finding]()
    if isinstance(kinds, str):
        raise InvalidInput(f"kinds takes a list, as in kinds=[{kinds!r}]")
    done = seen = replayed = 0
    with _rehearsing(journal, database) as source:
        total = source.read(lambda tx: deploys.count_open(tx, engine.domain))
        for page, has_calls in _open_rows(source, engine.domain):
            rows = [row for row in page if _is_replayable(row) and (not kinds or row.kind in kinds)]
            attempts = []
            for row in rows:
                if why := missing_code(engine.kinds.get(row.kind), row):
                    _add(found, row, "held", why)
                elif has_calls[row.id] or _may_have_children(row) or not _is_readable(engine, row):
                    attempts.append(_attempt_at(engine, row))
            done, seen, replayed = done + len(page), seen + len(rows), replayed + len(attempts)
            for attempt in _rehearsed(engine, attempts):
                if trouble := _judge(attempt):
                    _add(found, attempt.row, trouble[0], attempt.scrub(trouble[1]))
                # Free its records now, before the garbage collector has to scan them again.
                attempt.execution = None
            if progress is not None:
                progress(done, max(total, done))
    findings = sorted(found.values(), key=lambda each: (_ORDER.index(each.effect), -each.count))
    return DeployCheck(seen, replayed, findings)


class _NoWrites:
    """A database at whose first write a rehearsal ends, whatever in the handler asks for it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __getattr__(self, name: str) -> Any:
        return getattr(self._database, name)

    def write(self, *_: object) -> NoReturn:
        if (scope := current.get()) is None:
            raise Refused("this Journal is checking a deploy; do other work through another one")
        scope.execution.stop_rehearsal()
        for each in scope.around():
            each.is_unwound = True
        raise Suspended

    start_write = join_transaction = write


@contextlib.contextmanager
def _rehearsing(journal: JournalLike, target: Target | None) -> Iterator[Database]:
    """Make the journal's own database refuse writes, since handlers reach it directly."""
    engine, owner = journal._engine, journal._engine.owner
    if owner.calls:
        raise Refused("this Journal is at work; check the deploy in a process that runs no worker")
    with contextlib.ExitStack() as stack:
        if target is None:
            database = stack.enter_context(access.reading(journal))
        else:
            database = open_database(target, read_only=True, keys=engine.settings.encryption_keys)
            stack.callback(database.close)
            upgrade.check_current(database, access.existing_format(database))
        stack.callback(engine.become, owner)
        engine.become(engine.new_owner(cast(Database, _NoWrites(database))))
        engine.owner.id, engine.owner.is_open = -1, True
        yield database


def _open_rows(database: Database, domain: str) -> Iterator[tuple[list[Row], dict[int, bool]]]:
    after = 0
    while has_calls := database.read(partial(deploys.open_after, domain=domain, after=after)):
        ids = list(has_calls)
        for start in range(0, len(ids), _ROWS_A_READ):
            some = ids[start : start + _ROWS_A_READ]
            yield database.read(partial(intents.load_all, ids=some)), has_calls
        after = ids[-1]


def _is_replayable(row: Row) -> bool:
    """Whether a worker with the new code may come to run it."""
    is_ending = row.cancel_requested and row.ending is None
    is_spent = row.at_most_once and (row.in_doubt or row.state == "running") and not row.ending
    is_own = not (row.kind.startswith(BUILT_IN_PREFIXES) or row.attended)
    return is_own and not (is_ending or is_spent or row.has_ended)


def _may_have_children(row: Row) -> bool:
    """Earlier formats kept no record of a call to one."""
    return bool(row.linked and row.started_at)


def _is_readable(engine: Engine, row: Row) -> bool:
    try:
        engine.kinds[row.kind].stored_payload(row)
    except Exception:
        return False  # Its rehearsal finds the same, before the handler starts.
    return True


class _NoScheduler:
    has_caller, has_left, worker = False, False, None

    def is_being_cancelled(self) -> bool:
        return False


def _attempt_at(engine: Engine, row: Row) -> Attempt:
    """As a claim would make it, except that no probe is asked."""
    is_undo = row.ending is not None
    row = replace(row, fence=max(row.fence + 1, 2), in_doubt=False, crashes=0)
    row.attempt, row.undo_attempt = row.attempt + 1 - is_undo, row.undo_attempt + is_undo
    scheduler = cast(Claimant, _NoScheduler())
    return Attempt(row, engine.kinds[row.kind], "undo" if is_undo else "effect", scheduler)


def _rehearsed(engine: Engine, attempts: list[Attempt]) -> Iterator[Attempt]:
    """Async handlers run side by side, since a replay may wait for a call that does not come."""
    run = partial(invocation.run, engine, is_observed=True)

    async def side_by_side(some: list[Attempt]) -> None:
        await asyncio.gather(*(run(each, ASYNCIO, rehearsal=Rehearsal()) for each in some))

    if on_loop := [each for each in attempts if each.kind.is_async]:
        loops.block_on(side_by_side(on_loop))
        yield from on_loop
    for each in (each for each in attempts if not each.kind.is_async):
        contextvars.copy_context().run(run_sync, run(each, BLOCKING, rehearsal=Rehearsal()))
        if isinstance(each.stops_caller, KeyboardInterrupt):
            raise each.stops_caller
        yield each


def _judge(attempt: Attempt) -> tuple[Effect, str] | None:
    outcome = attempt.outcome
    if outcome.verdict in ("diverged", "unreadable"):
        return "held", outcome.text
    if outcome.verdict in (STOPPED.verdict, "deferred"):
        return _beyond(attempt.execution, attempt.execution.rehearsal)
    return None if outcome.verdict == "done" else ("fails", outcome.text)


def _beyond(execution: Execution, rehearsal: Rehearsal) -> tuple[Effect, str] | None:
    """What may come of the recorded calls that the replay stopped short of."""
    history, calls = execution.history, rehearsal.next_calls
    left = rehearsal.unreached(history, execution.root_path)
    at = {each.name for each in calls}
    left = [each for each in left if at.isdisjoint(paths.surrounding(each.name))]
    left = [each for each in left if each.state in ("done", "caught", "started")]
    around = {outer for each in history.entered for outer in paths.surrounding(each)} if at else ()
    starting = [each for each in calls if each.sort == "step"]
    new = next((e for e in starting if not e.finished_at and e.name not in around), None)
    old = [each for each in left if each.began is None and each.seq and each.sort == "step"]
    if new and old and all(each.state != "retry" for each in history.bodies[None].values()):
        return "repeats", (
            f"it starts {_shown(new)} without having come to {_shown(old[0])}, whose record is of "
            "an earlier format and does not say what it called. If that step was renamed, use was="
        )
    if left:
        where = f"at {_shown(calls[0])}" if calls else "early"
        return "unchecked", f"the check stops {where}, and has not come to {_shown(left[0])}"
    if (step := next((each for each in starting if each.name in around), None)) is not None:
        return "unchecked", f"the check does not enter the unfinished step {_shown(step)}"
    return None


def _shown(record: CallRecord) -> str:
    return repr(record.name.removesuffix(paths.CHILD))


def _add(found: dict[tuple[str, ...], Finding], row: Row, effect: Effect, cause: str) -> None:
    key: tuple[str, ...] = effect, row.kind, _VARYING.sub("#", cause)
    if key not in found and len(found) >= MOST_FINDINGS:
        key, cause = key[:2], f"other causes, such as: {cause}"
    finding = found.setdefault(key, Finding(effect, row.kind, cause, 0, []))
    finding.count += 1
    if len(finding.ids) < MOST_IDS:
        finding.ids.append(row.id)


def match(journal: JournalLike, id: int, answer: Answer, *, reason: str) -> Record:
    """Release an intent that is held because a new call looks like a recorded one.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        answer: "same": it is that call, and gets its result. "new": it is another, and runs.
            "removed": the code no longer makes the recorded call, so no later call is taken for it.
        reason: Why, for the intent's timeline.

    Returns:
        The intent as it is now.

    Raises:
        Refused: It is not held for that reason.
    """
    if answer not in ("same", "new", "removed"):
        raise InvalidInput(f"the answer is 'same', 'new' or 'removed', not {answer!r:.80}")
    return act(journal, id, _Match(answer=answer), reason, None)


@dataclass
class _Match(Retry):
    name = "match"
    answer: Answer = "same"

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if _open_question(tx, row) is None:
            raise Refused(
                f"{row.label} is not held for a call that looks like a recorded one; "
                "`journal explain` says what it waits for"
            )
        super()._check(engine, tx, row)

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        note = _open_question(tx, row)
        assert note is not None
        question = replace(Question.of(note), answer=self.answer)
        steps.save(tx, [(row, replace(note, result=question.as_json()))])
        said = f"{question.call!r} and {question.recorded!r}: {self.answer}"
        return super()._apply(engine, tx, row, f"{reason} ({said})")


def _open_question(tx: Tx, row: Row) -> CallRecord | None:
    """The question that its latest hold raised, unless it is now held for another reason."""
    if not retrying.is_held(tx, row) or "`journal match`" not in (row.error or ""):
        return None
    notes = [each for each in steps.records(tx, row.id) if each.name.endswith(paths.HELD)]
    return max(notes, key=lambda note: note.fence, default=None)
