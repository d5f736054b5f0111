"""The commands for maintenance: doctor, backup and prune."""

from pathlib import Path
from typing import Annotated

import typer

from journal import admin
from journal.admin.filters import parse_age
from journal.cli import common
from journal.cli.common import Db, Domain, Json, find_journal, progress, say, say_json


def doctor(db: Db, domain: Domain = None, as_json: Json = False) -> None:
    """Check integrity, settings, disk, owners and references. Exits with 1 on a problem."""
    with progress("checking"):
        found = admin.doctor(find_journal(db, domain))
    if as_json:
        say_json({"ok": found.ok, "checks": found.checks})
    else:
        rows = ((check.name, check.level, check.detail) for check in found.checks)
        common.say_table(("CHECK", "RESULT", "DETAIL"), rows)
    common.finish(found.ok)


def backup(
    db: Db,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A name that is not yet taken.")],
    as_json: Json = False,
) -> None:
    """Write a verified copy of the journal, while it stays in use."""
    with progress("backing up") as move:
        path = admin.backup(find_journal(db), file, progress=move)
    size = path.stat().st_size
    if as_json:
        return say_json({"backup": path, "bytes": size})
    say(f"wrote and verified {path} ({size:,} bytes)")


def prune(
    db: Db,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="How long ago they settled, such as 30d.")
    ],
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Delete old settled intents, in small batches. Their keys can then be used again."""
    age = parse_age(older_than)
    with common.open_journal(db, domain) as journal, progress("pruning") as move:
        pruned = admin.prune(journal, age, progress=move)
    if as_json:
        return say_json(pruned)
    kept = f"; kept {pruned.kept:,} that others still need" if pruned.kept else ""
    say(f"pruned {pruned.intents:,} intents{kept}")
