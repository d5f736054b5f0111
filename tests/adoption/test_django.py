"""Django's tasks on the journal, in a real project with its own `manage.py`."""

import json
import subprocess
import sys
import textwrap

import pytest
import sqlalchemy as sa

pytestmark = pytest.mark.slow

SETTINGS = """
SECRET_KEY, USE_TZ = "test", True
INSTALLED_APPS = ["shop", "journal.integrations.django"]
DATABASES = {{"default": {database!r}}}
TASKS = {{"default": {{
    "BACKEND": "journal.integrations.django.JournalBackend", "QUEUES": ["default", "mail"]
}}}}
"""
TASKS = """
import os, pathlib, signal
from asgiref.sync import sync_to_async
from django.db import connection
from journal import current_intent
try:
    from django.tasks import signals, task
except ImportError:
    from django_tasks import signals, task

def note(line):
    with open("log", "a") as log:
        print(line, file=log)

def ask(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]

signals.task_finished.connect(
    lambda task_result, **_: note(f"{task_result.task.name} {task_result.status}"), weak=False
)

@task
def add(a, b=0):
    return a + b, "sum"

@task(takes_context=True)
async def query(context, text):
    return context.attempt, await sync_to_async(ask)(text)

@task
def blocking_query(text):
    return ask(text)

@task
def broken():
    note("tried")
    raise LookupError("no such order")

@task
def dies_once():
    current_intent().step("charge", note, "charged")
    if current_intent().fence == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "shipped"
"""


class Project:
    def __init__(self, directory, target):
        self.directory = directory
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(target)}
        if "://" in str(target):
            url = sa.make_url(target)
            database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.database}
            database |= {"USER": url.username, "PASSWORD": url.password or ""}
            database |= {"HOST": url.host, "PORT": url.port, "CONN_HEALTH_CHECKS": True}
            database["CONN_MAX_AGE"] = None
        (directory / "shop").mkdir()
        (directory / "shop" / "tasks.py").write_text(TASKS)
        (directory / "shop" / "__init__.py").touch()
        (directory / "settings.py").write_text(SETTINGS.format(database=database))

    def manage(self, *arguments):
        command = sys.executable, "-m", "django", *arguments, "--settings", "settings"
        return subprocess.run(command, cwd=self.directory, capture_output=True, text=True)

    def shell(self, source):
        """What the source prints last, as JSON."""
        source = "import json\nfrom shop.tasks import *\n" + textwrap.dedent(source)
        ran = self.manage("shell", "--command", f"exec({source!r}, {{}})")
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout.splitlines()[-1])

    def log(self):
        return (self.directory / "log").read_text().splitlines()


@pytest.fixture
def project(tmp_path, target):
    return Project(tmp_path, target)


def test_tasks_commit_with_their_transaction_and_run_by_priority_queue_and_time(project):
    seen = project.shell("""
        import datetime
        from django.core.management import call_command
        from django.db import transaction
        from django.utils import timezone

        with transaction.atomic():
            lost = add.enqueue(0)
            lost.refresh()
            transaction.set_rollback(True)
        with transaction.atomic():
            results = [add.enqueue(1, b=2), broken.using(priority=9).enqueue()]
        tomorrow = timezone.now() + datetime.timedelta(days=1)
        results += [query.using(priority=-1).enqueue("SELECT 7")]
        results += [add.using(run_after=tomorrow).enqueue(5)]
        results += [add.using(queue_name="mail").enqueue(6)]
        call_command("journal_worker", "--until-idle", "--queue", "default", "--concurrency", "1")
        for result in results:
            result.refresh()

        def error_of(call, *arguments):
            try:
                call(*arguments)
            except Exception as error:
                return f"{type(error).__name__}: {error}"

        [error] = results[1].errors
        print(json.dumps({
            "statuses": [result.status for result in results],
            "values": [add.get_result(results[0].id).return_value, results[2].return_value],
            "error": [error.exception_class is LookupError, "no such order" in error.traceback],
            "options": [results[3].task.run_after == tomorrow, results[4].task.queue_name],
            "missing": [error_of(add.get_result, each) for each in (lost.id, "x", "9" * 30)],
            "refused": [error_of(add.enqueue, each) for each in (tomorrow, float("nan"))],
        }))
    """)
    assert seen["statuses"] == ["SUCCESSFUL", "FAILED", "SUCCESSFUL", "READY", "READY"]
    assert seen["values"] == [[3, "sum"], [1, 7]]
    assert (seen["error"], seen["options"]) == ([True, True], [True, "mail"])
    assert all(each.startswith("TaskResultDoesNotExist") for each in seen["missing"])
    assert all("cannot be stored" in each and "primary key" in each for each in seen["refused"])
    assert project.log() == ["tried", "broken FAILED", "add SUCCESSFUL", "query SUCCESSFUL"]


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
def test_a_task_whose_worker_is_killed_goes_on_from_its_last_step(project):
    result_id = project.shell("print(json.dumps(dies_once.enqueue().id))")
    assert project.manage("journal_worker", "--until-idle").returncode == -9
    assert project.manage("journal_worker", "--until-idle").returncode == 0
    assert project.log() == ["charged", "dies_once SUCCESSFUL"]
    assert result_id.startswith("1-")


@pytest.mark.parametrize("target", ["postgres"], indirect=True)
def test_a_connection_that_the_server_has_ended_fails_no_later_task(project):
    pids = project.shell("""
        import threading
        journal = query.get_backend().journal
        threading.Thread(target=journal.work, kwargs={"concurrency": 1}, daemon=True).start()

        def run(each):
            result = each.enqueue("SELECT pg_backend_pid()")
            value = journal.result(int(result.id.partition("-")[0]), timeout=30)
            return value[1] if each is query else value

        pids = []
        for each in blocking_query, blocking_query, query, query:
            pids.append(run(each))
            ask(f"SELECT pg_terminate_backend({pids[-1]})")
            while ask(f"SELECT count(*) FROM pg_stat_activity WHERE pid = {pids[-1]}"):
                pass
        journal.close()
        print(json.dumps(pids))
    """)
    assert len(set(pids)) == 4
