"""`journal db`: the journal's format, and the database that holds it."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from journal import admin
from journal.admin import access
from journal.app import Journal
from journal.cli.common import (
    App,
    Db,
    Json,
    find_journal,
    finish,
    progress,
    say,
    say_json,
    say_table,
)
from journal.store.encryption import keys
from journal.store.encryption.keyring import STORED_KEYS
from journal.store.format import compatibility, drift
from journal.store.format.upgrade import HEAD
from journal.store.schema.encryption import PLAINTEXT

app = typer.Typer(
    help="Show and upgrade the journal's format, move it, or encrypt it.", no_args_is_help=True
)


def _format(db: str) -> str:
    with access.read_only(find_journal(db)) as database:
        return access.existing_format(database)


@app.command()
def current(db: Db, as_json: Json = False) -> None:
    """Show the journal's format, and the ids of its encryption keys."""
    with access.read_only(find_journal(db)) as database:
        found = access.existing_format(database)
        seen = database.read(lambda tx: compatibility.of(database, tx, found))
        has_keys = compatibility.is_current(found)
        stored = database.read(lambda tx: tx.all(STORED_KEYS)) if has_keys else []
    if as_json:
        return say_json({"current": found, "latest": HEAD})
    say(f"{found} ({_in_relation(found)})")
    if seen.oldest_code != found:
        say(f"releases from format {seen.oldest_code} on may use it")
    for name, _, state in stored:
        if state == "active":
            say(f"encrypted with key {name}")
        elif state == "retiring":
            older = "no key" if name == PLAINTEXT else f"key {name}"
            say(f"some values may still have {older}; run `journal db encrypt` to its end")
    if why := compatibility.absence(seen):
        say(why)


def _in_relation(found: str) -> str:
    if not compatibility.is_current(found):
        return f"this release needs {HEAD}"
    return "up to date" if found == HEAD else f"newer than this release's {HEAD}, and usable by it"


@app.command()
def tables(db: Db, as_json: Json = False) -> None:
    """Name the journal's tables, as a list for SQL."""
    with access.read_only(find_journal(db)) as database, drift.connect(database) as connection:
        access.existing_format(database)
        names = [name for name in drift.relations(connection) if name not in drift.VIEWS]
    return say_json(names) if as_json else say(", ".join(names))


@app.command()
def history(db: Db, as_json: Json = False) -> None:
    """List the formats, and which of them the journal has reached."""
    from journal.store.format import revisions

    found = _format(db)
    rolling = revisions.rolling()
    rows = [
        {"format": name, "applied": name <= found, "rolling": name in rolling, "summary": summary}
        for name, summary in revisions.summaries().items()
    ]
    if as_json:
        return say_json(rows)
    words: dict[object, str] = {True: "yes", False: "no"}
    cells = ([words.get(cell, cell) for cell in row.values()] for row in rows)
    say_table(("FORMAT", "APPLIED", "ROLLING", "BRINGS"), cells)


@app.command()
def check(db: Db, as_json: Json = False) -> None:
    """Exit with 1 if the journal needs an upgrade, or if its tables were altered."""
    with access.read_only(find_journal(db)) as database:
        found = access.existing_format(database)
        problems = drift.format_faults(database, found)
    if as_json:
        say_json({"current": found, "latest": HEAD, "problems": problems})
    else:
        say(*problems or [f"format {found} is up to date, and its tables are as expected"])
    finish(not problems)


@app.command()
def upgrade(
    db: Db,
    sql: Annotated[bool, typer.Option("--sql", help="Only print the statements.")] = False,
    backup: Annotated[Path | None, typer.Option(help="Where the backup goes.")] = None,
    create: Annotated[bool, typer.Option("--create", help="Set up a new journal too.")] = False,
    as_json: Json = False,
) -> None:
    """Bring the journal to this release's format, after a backup unless it only adds."""
    if sql:
        script = _statements(db, create)
        return say_json({"sql": script}) if as_json else print(script)
    with contextlib.closing(find_journal(db)) as journal, progress("backing up") as move:
        done = admin.upgrade(journal, backup_to=backup, create=create, progress=move)
    if as_json:
        say_json(done)
    elif done.before not in (None, done.after):
        say(f"upgraded from format {done.before} to {done.after}")
        say(f"backup: {done.backup}" if done.backup else "the previous release keeps working on it")
    else:
        say(
            f"format {done.after} is up to date" if done.before else f"created, format {done.after}"
        )


def _statements(db: str, create: bool) -> str:
    from journal.store.format import rebuilding, revisions

    with access.read_only(find_journal(db)) as database:
        found = access.format_or_none(database, create)
        start = HEAD if found and compatibility.is_current(found) else found
        with drift.connect(database) if found else contextlib.nullcontext() as connection:
            statements = revisions.as_sql(database.dialect, start, HEAD, connection)
    preamble = f"{rebuilding.NO_CASCADES};\n" if database.is_local else ""
    return f"{preamble}BEGIN;\n\n{statements}COMMIT;"


@app.command()
def copy(
    db: Db,
    target: Annotated[str, typer.Argument(help="A database of the other type, with no journal.")],
    keep_source: Annotated[
        bool, typer.Option("--keep-source", help="Leave DB usable too, for a rehearsal.")
    ] = False,
    machine: Annotated[
        str | None, typer.Option(help="This machine's name on PostgreSQL, if not the host name.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Move the journal from SQLite to PostgreSQL, or back. If interrupted, run it again."""
    given = keys.from_environment()
    old, new = (
        Journal(each, migrate=False, machine=machine, encryption_keys=given)
        for each in (db, target)
    )
    with progress("copying") as move:
        done = admin.copy(old, new, keep_source=keep_source, progress=move)
    if as_json:
        return say_json(done)
    say(
        f"{done.target} holds the journal, verified: {sum(done.rows.values()):,} rows",
        f"files, tasks and processes are those of the machine {done.machine!r}",
        f"{done.source} is usable too: open work would run in both"
        if keep_source
        else f"{done.source} now refuses writers",
    )


@app.command()
def encrypt(db: Db, app: App = None, as_json: Json = False) -> None:
    """Encrypt every stored value with the first key. If interrupted, run it again."""
    with contextlib.closing(find_journal(db, app=app)) as journal, progress("encrypting") as move:
        done = admin.encrypt(journal, progress=move)
    if as_json:
        return say_json(done)
    say(f"every value is encrypted with key {done.key}; {done.rewritten:,} were rewritten")
    if done.retired:
        say(f"the journal no longer needs key {', '.join(done.retired)}; earlier backups still do")
    if done.had_plaintext:
        say("earlier backups still hold plaintext; make a new one, and destroy those")


@app.command()
def reopen(db: Db, as_json: Json = False) -> None:
    """Let a journal that was moved take work again. Only if its copy is lost or never ran."""
    moved_to = admin.reopen(find_journal(db))
    if as_json:
        return say_json({"was_moved_to": moved_to})
    say(f"it takes work again; never use {moved_to}" if moved_to else "it had not been moved")
