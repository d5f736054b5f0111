"""A fork may come while another thread makes the first use of a feature, and loads its modules."""

import ast
from pathlib import Path

import pytest
from support import run_python

import journal

FORK_DURING_AN_IMPORT = """
    import faulthandler, os, sys, threading, time, warnings
    from journal import Journal, RetryPolicy

    path, module, call = sys.argv[1:]
    journal = Journal(path)
    note = journal.operation("note")(lambda intent, n: n)
    first = note.submit(1)
    assert module not in sys.modules
    importing = threading.Event()

    def slow_down(event, arguments):
        if event == "exec" and module in sys.modules and not importing.is_set():
            importing.set()
            time.sleep(0.3)

    sys.addaudithook(slow_down)
    user = threading.Thread(target=exec, args=[call, globals()])
    user.start()
    assert importing.wait(30)
    warnings.simplefilter("ignore", DeprecationWarning)  # Newer Pythons warn of threads at a fork.
    if not (pid := os.fork()):
        faulthandler.dump_traceback_later(20, exit=True)
        exec(call)
        os._exit(0)
    user.join()
    assert os.waitpid(pid, 0)[1] == 0
    journal.close()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("journal.engine.worker.serving", "journal.work(until_idle=True)"),
        ("journal.engine.forking", "journal.fork(first.id)"),
        ("tenacity", "RetryPolicy().backoff(2)"),
        ("cronsim", "journal.schedule('nightly', note, payload=1, cron='0 3 * * *')"),
    ],
)
def test_a_child_forked_during_a_first_use_can_use_the_same(tmp_path, module, call):
    forked = run_python(FORK_DURING_AN_IMPORT, tmp_path / "journal.db", module, call)
    assert (forked.returncode, forked.stderr) == (0, "")


def unguarded_imports(node, in_function=False):
    if isinstance(node, ast.With) and ast.unparse(node.items[0]) == "late_import":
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
        for line in unguarded_imports(ast.parse(path.read_bytes()))
    ]
    assert found == []
