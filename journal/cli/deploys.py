"""`journal check-deploy` and `journal match`."""

import contextlib
import sys
from typing import Annotated, cast

import msgspec
import typer

from journal.admin import deploys
from journal.cli.arguments import Reason
from journal.cli.common import (
    Db,
    Domain,
    Json,
    find_journal,
    finish,
    load_app,
    progress,
    say,
    say_json,
)
from journal.model.errors import InvalidInput

_HEADINGS = {
    "repeats": "may repeat a call",
    "fails": "would fail",
    "held": "would be held",
    "unchecked": "checked only in part",
}


def check_deploy(
    db: Db,
    app: Annotated[
        str, typer.Option("--app", metavar="MODULE:NAME", help="Your Journal, with the new code.")
    ],
    kind: Annotated[
        list[str] | None, typer.Option("--kind", help="Only this kind. Repeat it for more.")
    ] = None,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Say what new code would make of the open intents. Starts no call and writes nothing."""
    journal = load_app(app)
    if journal._target is None:
        journal.open(db, domain)
    elif domain not in (None, own := journal._engine.domain):
        raise InvalidInput(f"{app} uses the domain {own!r}; leave out --domain")
    # What handlers print must not end up among the findings.
    with contextlib.redirect_stdout(sys.stderr), progress("replaying", after=0.5) as move:
        check = deploys.check_deploy(journal, db, kinds=kind or (), progress=move)
    if as_json:
        say_json(msgspec.structs.asdict(check) | {"ok": check.ok})
    else:
        for each in check.findings:
            ids = ", ".join(map(str, each.ids[:5])) + (", ..." if each.count > 5 else "")
            say(f"{each.count:,} of {each.kind!r} {_HEADINGS[each.effect]} ({ids})")
            say(f"  {each.cause}")
        bad = sum(each.count for each in check.findings if each.effect != "unchecked")
        say(f"{check.open:,} open, {check.replayed:,} replayed, {bad:,} in trouble")
    finish(check.ok)


def match(
    db: Db,
    id: Annotated[int, typer.Argument(metavar="ID")],
    answer: Annotated[str, typer.Argument(metavar="same|new|removed")],
    reason: Reason,
    domain: Domain = None,
) -> None:
    """Release an intent whose new call looks like a recorded one, by saying which it is.

    same: it is that call, and gets its result. new: it is another, and runs. removed: the code no
    longer makes the recorded call.
    """
    with find_journal(db, domain) as journal:
        record = deploys.match(journal, id, cast(deploys.Answer, answer), reason=reason)
    say(f"intent {record.id} is {record.state}; a worker or `journal recover` runs it")
