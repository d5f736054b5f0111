"""Fixtures that every test may use. A test that takes `target` runs on both databases."""

import gc
import importlib.util
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import heap
import pytest
import ready_made
from postgres_server import SharedServer, find_binaries

from journal import Journal
from journal.store.format import revisions
from journal.testing.warm import warm_up

pytest_plugins = ["windows.selection"]

QUICK = "not slow and not postgres"
MEMORY = "/dev/shm"
# What a file system does, or how long it takes, is part of their subject.
NEED_A_DISK = ("tests/soak/", "tests/storage/", "tests/core/test_file_access.py")
SYSTEM_TEMP = os.environ.setdefault("JOURNAL_TEST_DISK", tempfile.gettempdir())
# Their subject is the revisions themselves.
RUN_EVERY_REVISION = ("tests/operating/test_rolling.py", "tests/operating/test_upgrades.py")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out slow and PostgreSQL tests, unless a path, -k, -m or --lf picks the tests",
    )
    parser.addoption("--all", action="store_false", dest="quick", help="undo --quick")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    option = config.option
    has_paths = config.args_source is pytest.Config.ArgsSource.ARGS
    is_picked = has_paths or option.keyword or option.markexpr or getattr(option, "lf", False)
    if option.quick and not is_picked:
        option.markexpr = QUICK
    # Set TMPDIR to choose the place. A worker inherits it.
    if "TMPDIR" not in os.environ and not option.basetemp and _has_room_in_memory():
        _keep_files_in_memory(config)
    # A background job starts with SIGINT ignored, and `nohup` with SIGHUP. Children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name == "posix":
        for number in signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _has_room_in_memory():
    """Tests run programs that they have written, so the mount must allow that."""
    return (
        os.name == "posix"
        and os.access(MEMORY, os.W_OK)
        and shutil.disk_usage(MEMORY).free > 8 * 2**30
        and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC
    )


def _keep_files_in_memory(config):
    """A flush proves nothing against a kill, and tests/power_loss has a disk of its own."""
    directory = os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp("", "tests-", MEMORY)
    os.chmod(directory, 0o1777)  # Under root, servers run as another user.
    config.option.basetemp = os.path.join(directory, "pytest")

    def remove_unless_failed():
        if not getattr(config.pluginmanager.get_plugin("session"), "testsfailed", 0):
            shutil.rmtree(directory, ignore_errors=True)

    config.add_cleanup(remove_unless_failed)


def pytest_report_header(config):
    if config.option.quick and config.option.markexpr:
        return f"selection: {config.option.markexpr}; `./dev test --all` runs every test"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    # A log may hold a lone surrogate, which xdist cannot send.
    report.sections = [
        (name, text.encode(errors="replace").decode()) for name, text in report.sections
    ]
    if report.skipped and os.environ.get("JOURNAL_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which this run forbids: {report.longrepr}"
    return report


def _target_of(item):
    return item.callspec.params.get("target") if hasattr(item, "callspec") else None


def pytest_itemcollected(item):
    if "postgres_binaries" in item.fixturenames or _target_of(item) == "postgres":
        item.add_marker(pytest.mark.postgres)


def pytest_ignore_collect(collection_path, config):
    """The quick selection does not import a file of slow tests, nor the frameworks that it uses."""
    if config.option.markexpr == QUICK and collection_path.match("test_*.py"):
        all_slow = r"^pytestmark = (\[\s*)?pytest\.mark\.(slow|postgres)\b"
        if re.search(all_slow, collection_path.read_text("utf-8"), re.MULTILINE):
            return True
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # Imports leave little garbage.
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()  # Or every full collection would walk all the frameworks that tests import.
        gc.enable()


@pytest.fixture(autouse=True)
def ready_made_tables(request):
    ready_made.file()  # Before any fork, and before the test patches anything.
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.nodeid.startswith(RUN_EVERY_REVISION):
            patch.setattr(revisions, "run", ready_made.run)
        yield


@pytest.fixture(autouse=True)
def cheap_forks(request):
    """A slow test may fork hundreds of times."""
    if request.node.get_closest_marker("slow"):
        warm_up()
    with heap.filled_for_forks():
        yield


@pytest.fixture
def tmp_path(request, tmp_path):
    if request.node.nodeid.startswith(NEED_A_DISK) and tmp_path.is_relative_to(MEMORY):
        with tempfile.TemporaryDirectory(dir=SYSTEM_TEMP, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()
    else:
        yield tmp_path


@pytest.fixture(scope="session")
def postgres_binaries():
    binaries = find_binaries()
    if binaries is None or importlib.util.find_spec("psycopg") is None:
        pytest.skip("needs the PostgreSQL server's binaries (initdb) and psycopg")
    return binaries


@pytest.fixture(scope="session")
def postgres_server(postgres_binaries):
    """Shared by many tests. One that restarts a server starts its own."""
    with SharedServer(postgres_binaries) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    """The name of a database that holds a new journal. A copy costs a fifth of making one."""
    with Journal(url := postgres_server.new_database()):
        return url.rpartition("/")[2]


@pytest.fixture
def with_tables():
    """Asked for by a fixture that opens a journal at once, so `target` need not be empty."""


@pytest.fixture
def postgres_url(request, postgres_server):
    template = "template1"
    if "with_tables" in request.fixturenames and _target_of(request.node) == "postgres":
        template = request.getfixturevalue("postgres_template")
    yield (url := postgres_server.copy_database(template))
    postgres_server.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    """What to pass to `Journal`: a new database of each type."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    if "with_tables" in request.fixturenames:
        ready_made.copy_to(tmp_path / "journal.db")
    return str(tmp_path / "journal.db")


@pytest.fixture
def journal(target, with_tables):
    with Journal(target) as opened:
        yield opened


@pytest.fixture
def local(tmp_path):
    """For a test that one type of database is enough for."""
    with Journal(ready_made.copy_to(tmp_path / "j.db")) as journal:
        yield journal
