"""A program that puts one secret wherever a user's data can go, and ways to look for it."""

import base64
import contextlib
import os
import sys
from pathlib import Path

from support import run_python, sql

from journal import Defer, Failed, Journal, Rejected, RetryPolicy, Uncertain, admin, step
from journal.tasks import Tasks

OLD, NEW, OTHER = (bytes([n]) * 32 for n in (1, 2, 3))
SECRET = "pLaNtEd-4417"
LARGE = "".join(f"{SECRET} {n}\n" for n in range(5000))


def as_text(*keys):
    return ",".join(base64.b64encode(key).decode() for key in keys)


def application(target, keys):
    journal = Journal(target, encryption_keys=keys)
    journal.limit("api", concurrency=4)

    @step
    def echo(text: str) -> str:
        return text

    @journal.operation("child")
    def child(intent, text):
        return text

    @journal.operation("turn")
    def turn(intent, text):
        intent.state.set("said", [*intent.state.get("said", []), echo(text)])
        intent.state.set("large", intent.step("large", lambda: LARGE))
        intent.step("bytes", lambda: text.encode())
        intent.emit(text)
        intent.set_status(text)
        intent.log.warning(text)
        with contextlib.suppress(ValueError):
            intent.step("caught", int, text)
        return [child.run(text), *child.run_many([text] * 3)][-1]

    @journal.operation("wait")
    def wait(intent, text):
        return [echo(text), intent.ask("sure", text, returns=str), intent.receive("mail")]

    @journal.operation("raise", retry=RetryPolicy(attempts=1))
    def fail(intent, how):
        raise {
            "error": ValueError(SECRET),
            "rejected": Rejected(SECRET),
            "uncertain": Uncertain(SECRET),
            "deferred": Defer(3600, limit="api", why=SECRET),
        }[how]

    return journal, turn, wait, fail


def plant(target, keys):
    journal, turn, wait, fail = application(target, keys)
    tasks = Tasks(journal, "tasks")
    with journal:
        assert turn.run(SECRET, key="turn", subject="chat") == SECRET
        for how in "error", "rejected", "uncertain":
            with contextlib.suppress(Failed, Rejected, Uncertain):
                fail.run(how, key=how)
        fail.submit("deferred", key="deferred")
        wait.submit(SECRET, key="wait")
        journal.recover()
        journal.answer(journal.questions()[0].token, SECRET)
        journal.schedule("nightly", turn, every=86_400, payload=SECRET)
        journal.files.write({"note.txt": SECRET})
        journal.messages.send("unread", SECRET)
        admin.pause(journal, "child", reason=SECRET)
        root = tasks.create("root", data={"text": SECRET})
        tasks.stage(root, "a", kind="act", data={"text": SECRET})
        tasks.reject("root", "a", SECRET)
        tasks.complete(tasks.delegate(tasks.get("root"), "one"), SECRET)
        tasks.fail(tasks.delegate(tasks.get("root"), "two"), SECRET)
        if os.name == "posix":
            journal.processes.start(
                "p", [sys.executable, "-c", "import time; time.sleep(60)", SECRET]
            )
            journal.processes.stop("p")


def check_all_is_there(target, keys):
    """Reads what `plant` stored, and finishes the intent that it left waiting."""
    journal, turn, wait, _ = application(target, keys)
    with journal:
        done = journal.get("turn", "turn")
        assert (done.payload, turn.run(SECRET, key="turn", subject="chat")) == (SECRET, SECRET)
        assert journal.state("chat") == {"said": [SECRET], "large": LARGE}
        assert [event.value for event in journal.follow(done.id)] == [SECRET]
        assert journal.get("raise", "rejected").error == SECRET
        assert [each.body for each in journal.messages.undelivered("unread")] == [SECRET]
        journal.messages.send("mail", SECRET, key="mail")
        assert wait.run(SECRET, key="wait") == [SECRET] * 3


def places_with(target, text):
    """The files of a SQLite journal and a new backup, or a dump and the pages of PostgreSQL's."""
    if not str(target).startswith("postgresql://"):
        admin.backup(Journal(target), backup := Path(f"{target}.backup"))
        # From another process: closing the file here would drop this one's locks on it.
        search = """
            import glob, pathlib, sys
            files = [*filter(pathlib.Path.is_file, map(pathlib.Path, glob.glob(sys.argv[1] + "*")))]
            assert len(files) > 1
            print(*(f.name for f in files if sys.argv[2].encode() in f.read_bytes()))
        """
        found = run_python(search, target, text, check=True).stdout.split()
        backup.unlink()
        return found
    admin.backup(Journal(target), dump := Path("dump.sql"))
    stored = {"dump": dump.read_bytes()}
    dump.unlink()
    sql(target, "CHECKPOINT")
    files = (
        "SELECT relname, pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class"
        " WHERE relkind IN ('r', 't', 'i') AND oid >= 16384"
    )
    stored |= sql(target, files)
    forms = text.encode(), text.encode().hex().encode()
    return [name for name, content in stored.items() if any(form in content for form in forms)]
