"""What importing the package does, and the few imports that are left until their first use."""

import ast
import re
from pathlib import Path

import pytest
from support import run_python

import journal

IMPORT_THE_PACKAGE = """
    import gc, sys

    def note_callers(call):
        return lambda *args: callers.append(sys._getframe(1).f_globals["__name__"]) or call(*args)

    callers, setting = [], sys.argv[1]
    getattr(gc, setting)()
    for name in "disable", "enable", "freeze", "unfreeze", "collect", "set_threshold":
        setattr(gc, name, note_callers(getattr(gc, name)))
    import journal

    assert gc.isenabled() == (setting == "enable")
    assert not [name for name in callers if name.partition(".")[0] == "journal"], callers
    assert not {"alembic", "psycopg"} & sys.modules.keys()
"""


@pytest.mark.parametrize("setting", ["enable", pytest.param("disable", marks=pytest.mark.slow)])
def test_importing_the_package_leaves_the_collector_alone_and_loads_nothing_heavy(setting):
    ran = run_python(IMPORT_THE_PACKAGE, setting)
    assert (ran.returncode, ran.stderr) == (0, "")


FORK_DURING_AN_IMPORT = """
    import faulthandler, os, sys, threading, time, warnings
    from journal import Journal

    first, second, module = sys.argv[1:]
    assert module not in sys.modules
    importing = threading.Event()

    def slow_down(event, arguments):
        if event == "exec" and module in sys.modules and not importing.is_set():
            importing.set()
            time.sleep(0.3)

    def use(target):
        with Journal(target) as journal:
            assert journal.operation("note")(lambda intent, n: n).run(1) == 1

    sys.addaudithook(slow_down)
    user = threading.Thread(target=use, args=[first])
    user.start()
    assert importing.wait(30)
    warnings.simplefilter("ignore", DeprecationWarning)  # Newer Pythons warn of threads at a fork.
    if not (pid := os.fork()):
        faulthandler.dump_traceback_later(20, exit=True)
        use(second)
        os._exit(0)
    user.join()
    assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.mark.slow
def test_a_child_forked_while_alembic_loads_can_set_up_a_journal(tmp_path):
    forked = run_python(FORK_DURING_AN_IMPORT, tmp_path / "a.db", tmp_path / "b.db", "alembic")
    assert (forked.returncode, forked.stderr) == (0, "")


@pytest.mark.slow
def test_a_child_forked_while_psycopg_loads_can_use_postgresql(postgres_url):
    forked = run_python(FORK_DURING_AN_IMPORT, postgres_url, postgres_url, "psycopg")
    assert (forked.returncode, forked.stderr) == (0, "")


def unguarded_imports(node, in_function=False):
    if isinstance(node, ast.With) and ast.unparse(node.items[0]) == "system.no_fork":
        return
    is_by_name = isinstance(node, ast.Attribute) and node.attr == "import_module"
    if in_function and (is_by_name or isinstance(node, ast.Import | ast.ImportFrom)):
        yield ast.unparse(node)
    in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from unguarded_imports(child, in_function)


def test_a_fork_waits_for_every_late_import_of_the_library():
    package = Path(journal.__file__).parent
    never_beside_a_fork = {"cli", "migrations", "testing", "windows"}
    found = [
        (path.name, line)
        for path in package.rglob("*.py")
        if never_beside_a_fork.isdisjoint(path.relative_to(package).parts)
        if re.search(rb"(?m)^ +(from \S+ )?import |import_module", path.read_bytes())
        for line in unguarded_imports(ast.parse(path.read_bytes()))
    ]
    assert found == []
