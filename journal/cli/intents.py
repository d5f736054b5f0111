"""The commands that start work, answer it and watch it."""

import json
import sys
from typing import Annotated, Any

import msgspec
import typer

from journal import admin
from journal.admin import questions, streams
from journal.admin.filters import parse_age
from journal.app import Journal
from journal.cli.arguments import Id, Reason, parse_json
from journal.cli.common import App, Db, Domain, Json, finish, open_journal, say, say_json
from journal.engine.questions import check_token
from journal.model.errors import InvalidInput
from journal.model.records import Record
from journal.model.retry import RetryPolicy
from journal.model.text import printable

Key = Annotated[str | None, typer.Option(help="Its key.")]
_VALUE = "JSON, or - to read it from standard input."
# Indentation, escapes and UTF-16 make a file larger than what is stored of it.
_MOST_READ_FACTOR = 4


def submit(
    db: Db,
    kind: Annotated[str, typer.Argument(metavar="KIND", help="The operation's name.")],
    payload: Annotated[str, typer.Argument(metavar="PAYLOAD", help=_VALUE)],
    key: Key = None,
    subject: Annotated[str | None, typer.Option(help="The subject whose queue it joins.")] = None,
    delay: Annotated[str, typer.Option(metavar="AGE", help="Start no sooner.")] = "0s",
    deadline: Annotated[str | None, typer.Option(metavar="AGE", help="Give up then.")] = None,
    priority: Annotated[int | None, typer.Option(help="Higher starts first.")] = None,
    group: Annotated[str | None, typer.Option(help="Its tenant.")] = None,
    version: Annotated[int, typer.Option(help="Without --app: the payload's version.")] = 1,
    attempts: Annotated[int, typer.Option(help="Without --app: its attempts.")] = 5,
    at_most_once: Annotated[
        bool, typer.Option("--at-most-once", help="Without --app: never repeat its effect.")
    ] = False,
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Record an intent, for a worker or a recovery to run."""
    with open_journal(db, domain, app) as journal:
        value = _read_value(journal, payload, "the payload")
        record = journal.submit(
            kind,
            value if app is None else _as_declared(journal, kind, value),
            key=key,
            subject=subject,
            delay=parse_age(delay),
            deadline=None if deadline is None else parse_age(deadline),
            priority=priority,
            group=group,
            version=version,
            retry=RetryPolicy(attempts),
            at_most_once=at_most_once,
        )
        details = admin.show(journal, record.id, most_bytes=0)
    _say_intent(details.intent, f"is {details.intent.state}", as_json)
    if details.trouble == "unhandled":
        typer.echo(printable(details.reason), err=True)


def _read_value(journal: Journal, text: str, what: str) -> Any:
    if text != "-":
        return parse_json(text, what)
    limit = journal._engine.max_bytes
    data = sys.stdin.buffer.read(limit * _MOST_READ_FACTOR + 1)
    if len(data) > limit * _MOST_READ_FACTOR:
        raise InvalidInput(f"{what} is over the limit of {limit:,} bytes; pass a reference to it")
    try:
        return parse_json(data.decode(json.detect_encoding(data)), what)
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{what} is not UTF-8 or UTF-16; save it as UTF-8: {error}") from None


def _as_declared(journal: Journal, kind: str, value: Any) -> Any:
    if (known := journal._engine.kinds.get(kind)) is None:
        raise InvalidInput(f"the app has no operation {kind!r}; check it, or leave out --app")
    try:
        return known.payloads.decode(msgspec.json.encode(value).decode(), whole=True)
    except ValueError as error:
        raise InvalidInput(f"the payload does not fit {kind!r}: {error}") from None


def fork(
    db: Db,
    id: Id,
    from_step: Annotated[
        str | None, typer.Option(metavar="STEP", help="The first step to run again.")
    ] = None,
    key: Key = None,
    reason: Reason = "",
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Submit a copy of an intent, which keeps the steps before --from-step."""
    with open_journal(db, domain, app) as journal:
        record = admin.fork(journal, id, from_step=from_step, key=key, reason=reason)
    _say_intent(record, f"is a fork of intent {id}", as_json)


def answer(
    db: Db,
    to: Annotated[str, typer.Argument(metavar="TOKEN|ID", help="A question, or an intent.")],
    body: Annotated[str, typer.Argument(metavar="VALUE", help=_VALUE)],
    name: Annotated[str | None, typer.Option(help="With an id: which name, of several.")] = None,
    reason: Reason = "",
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Answer a question, or send the message that an intent waits for in `receive`."""
    is_id = to.isdecimal() and len(to) < 20
    if name is not None and not is_id:
        raise InvalidInput("a token names its question, so leave out --name")
    with open_journal(db, domain) as journal:
        value = _read_value(journal, body, "the value")
        if is_id:
            record = admin.answer(journal, int(to), value, name=name, reason=reason)
        else:
            intent_id = questions.answer(journal, check_token(to), value, reason=reason)
            record = admin.show(journal, intent_id, most_bytes=0).intent
    _say_intent(record, "has its answer", as_json)


def _say_intent(record: Record, news: str, as_json: bool) -> None:
    if as_json:
        return say_json(record)
    hint = "; a worker or `journal recover` takes it from here" if record.state == "pending" else ""
    say(f"intent {record.id} {news}{hint}")


def follow(
    db: Db,
    id: Id,
    after: Annotated[int, typer.Option(metavar="CURSOR", help="Resume after this event.")] = 0,
    text: Annotated[
        bool, typer.Option("--text", help="Join text values, such as tokens, as they are.")
    ] = False,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Print what an intent emits, until it settles. Exits with 1 unless it is then done."""
    if text and as_json:
        raise InvalidInput("give --text or --json, not both")
    with open_journal(db, domain) as journal:
        is_in_a_line = False
        try:
            for event in streams.follow(journal, id, after=after):
                if text and isinstance(event.value, str):
                    shown = "\n".join(map(printable, event.value.split("\n")))
                else:
                    shown = "\n" * is_in_a_line + printable(_line(event, as_json)) + "\n"
                is_in_a_line = not shown.endswith("\n") if shown else is_in_a_line
                print(shown, end="", flush=True)
        finally:
            if is_in_a_line:
                print()
        ended = admin.show(journal, id, most_bytes=0).intent
    if ended.state != "done":
        typer.echo(printable(f"intent {id} is {ended.state}: {ended.error}"), err=True)
    finish(ended.state == "done")


def _line(event: admin.Emitted, as_json: bool) -> str:
    if as_json:
        return json.dumps(msgspec.structs.asdict(event))
    if event.reset:
        return f"-- {'it' if event.step is None else f'step {event.step!r}'} starts again"
    return json.dumps(event.value, ensure_ascii=False)
