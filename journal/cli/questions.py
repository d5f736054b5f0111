"""The command that lists open questions."""

import json
from typing import Annotated

import typer

from journal.admin.questions import inbox
from journal.cli.common import App, Db, Domain, Json, find_journal, say, say_json, say_table
from journal.cli.formatting import shortened
from journal.model import shapes
from journal.model.questions import Question


def questions(
    db: Db,
    intent: Annotated[int | None, typer.Option(metavar="ID", help="Only this intent's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most to list.")] = 100,
    domain: Domain = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """List the open questions, oldest first, with the tokens that `answer` takes."""
    shown, total = inbox(find_journal(db, domain, app), intent, most=limit)
    if as_json:
        return say_json({"questions": list(shown.values()), "total": total})
    if not shown:
        return say("no open questions")
    headings = "TOKEN", "INTENT", "KIND", "NAME", "ANSWER", "UNTIL (UTC)", "PROMPT"
    say_table(headings, map(_row, shown.values()))
    for each in shown.values():
        if each.problem:
            say(f"intent {each.intent_id} refused an answer to {each.name!r}: {each.problem}")
    if total > len(shown):
        say(f"and {total - len(shown):,} more; raise --limit")


def _row(question: Question) -> tuple[object, ...]:
    prompt, until = question.prompt, question.expires_at
    return (
        *(question.token, question.intent_id, question.kind, question.name),
        shortened(shapes.in_words(question.schema or {})),
        "-" if until is None else f"{until:%Y-%m-%d %H:%M:%S}",
        shortened(prompt if isinstance(prompt, str) else json.dumps(prompt, ensure_ascii=False)),
    )
