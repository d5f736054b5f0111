"""Fixtures that every test may use. A test that takes `target` runs on both databases."""

import gc
import importlib.util
import os
import shutil
import signal

import pytest
import ready_made
from postgres_server import PostgresServer, find_binaries

from journal import Journal
from journal.store.format import revisions

pytest_plugins = ["windows.selection"]

MEMORY = "/dev/shm"
# Their subject is the revisions themselves.
RUN_EVERY_REVISION = ("tests/operating/test_rolling.py", "tests/operating/test_upgrades.py")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out slow and PostgreSQL tests, unless a path, -k, -m or --lf picks the tests",
    )
    parser.addoption("--all", action="store_false", dest="quick", help="undo --quick")


def pytest_configure(config):
    option = config.option
    has_paths = config.args_source is pytest.Config.ArgsSource.ARGS
    is_picked = has_paths or option.keyword or option.markexpr or getattr(option, "lf", False)
    if option.quick and not is_picked:
        option.markexpr = "not slow and not postgres"
    # A background job starts with SIGINT ignored, and `nohup` with SIGHUP. Children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name == "posix":
        for number in signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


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


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # Or every full collection would walk all the frameworks that tests import.


@pytest.fixture(autouse=True)
def ready_made_tables(request):
    ready_made.statements()  # Before any fork, and before the test patches anything.
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.nodeid.startswith(RUN_EVERY_REVISION):
            patch.setattr(revisions, "run", ready_made.run)
        yield


@pytest.fixture(scope="session")
def postgres_binaries():
    binaries = find_binaries()
    if binaries is None or importlib.util.find_spec("psycopg") is None:
        pytest.skip("needs the PostgreSQL server's binaries (initdb) and psycopg")
    return binaries


@pytest.fixture(scope="session")
def postgres_server(postgres_binaries):
    """Shared by many tests. One that restarts a server starts its own, on a disk."""
    has_room = os.path.isdir(MEMORY) and shutil.disk_usage(MEMORY).free > 8 * 2**30
    with PostgresServer(postgres_binaries, within=MEMORY if has_room else None) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    """The name of a database that holds a new journal. A copy costs a third of making one."""
    with Journal(url := postgres_server.new_database()):
        return url.rpartition("/")[2]


@pytest.fixture
def with_tables():
    """Asked for by a fixture that opens a journal at once, so `target` need not be empty."""


@pytest.fixture
def postgres_url(request, postgres_server):
    options = ""
    if "with_tables" in request.fixturenames and _target_of(request.node) == "postgres":
        options = f"TEMPLATE {request.getfixturevalue('postgres_template')}"
    yield (url := postgres_server.new_database(options))
    postgres_server.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    """What to pass to `Journal`: a new database of each sort."""
    if request.param == "sqlite":
        return str(tmp_path / "journal.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def journal(target, with_tables):
    with Journal(target) as opened:
        yield opened


@pytest.fixture
def local(tmp_path):
    """For a test that one sort of database is enough for."""
    with Journal(tmp_path / "j.db") as journal:
        yield journal
