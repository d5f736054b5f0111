"""Every exported name is in the API reference, with a docstring that says how to use it.

The source is parsed and not imported, so this needs none of the optional dependencies.
"""

import ast
import functools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = [
    "journal",
    *(f"journal.{name}" for name in ("admin", "console", "messages", "otel", "processes")),
    *(f"journal.{name}" for name in ("tasks", "testing")),
    *(
        f"journal.integrations.{path.parent.name}"
        for path in sorted(ROOT.glob("journal/integrations/*/__init__.py"))
    ),
]
# Users reach these through an attribute or a result, and never import them.
UNEXPORTED = [
    "journal.files.Files",
    "journal.model.errors.IntentError",
    "journal.model.report.Finding",
]
# Methods that only the journal calls. Those that a framework calls are left out too.
HOST_METHODS = {"attach", "process_name", "start", "resume", "stop", "replay"}
HOOKS = {
    "FakeClock": {"time", "skip"},
    "Filter": {"parse", "states", "is_empty"},
    "ProcessHost": HOST_METHODS,
    "Step": {"seconds"},
    "ThreadHost": HOST_METHODS,
}
MADE_BY_THE_JOURNAL = {"Files", "Messages", "Operation", "Processes", "State"}
# `Journal` says that any call may raise these.
COMMON_ERRORS = {"InvalidInput", "StorageError", "Closed"}

Function = ast.FunctionDef | ast.AsyncFunctionDef


@functools.cache
def statements(module):
    path = ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_text("utf-8")).body


def exported(module):
    for node in statements(module):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return [f"{module}.{name}" for name in ast.literal_eval(node.value)]
    return []


def origin(dotted):
    """Where a name of this package is defined, whichever modules it was imported through."""
    module, _, name = dotted.rpartition(".")
    for node in statements(module):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "journal":
            for each in node.names:
                if name == (each.asname or each.name):
                    return origin(f"{node.module}.{each.name}")
    return dotted


def definition(dotted):
    """The function or class, after any overloads. None for an alias of a type."""
    module, _, name = origin(dotted).rpartition(".")
    return {getattr(node, "name", None): node for node in statements(module)}.get(name)


def result_types(dotted, seen=()):
    """Our classes that a function returns or a class has in its fields, at any depth."""
    node, module = definition(dotted), origin(dotted).rpartition(".")[0]
    if isinstance(node, ast.ClassDef):
        annotations = [each.annotation for each in node.body if isinstance(each, ast.AnnAssign)]
    else:
        annotations = [node.returns] if node else []
    for word in re.findall(r"\w+", " ".join(map(ast.unparse, annotations))):
        found = origin(f"{module}.{word}")
        if isinstance(definition(found), ast.ClassDef) and found not in seen:
            yield found
            yield from result_types(found, (*seen, found))


def entries(docstring, *sections):
    """The names that are explained under these headings."""
    bodies = re.findall(rf"(?m)^(?:{'|'.join(sections)}):\n((?:    .*\n?)+)", docstring)
    return set(re.findall(r"(?m)^    \*{0,2}([\w.]+): \S", "".join(bodies)))


def gaps_in_call(function, docstring):
    given = function.args
    named = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    wanted = {each.arg for each in named if each} - {"self", "cls"}
    explained = entries(docstring, "Args")
    yield from (f"does not explain `{name}`" for name in sorted(wanted - explained))
    yield from (f"explains `{name}`, which it lacks" for name in sorted(explained - wanted))
    result = ast.unparse(function.returns) if function.returns else "None"
    has_result = result not in ("None", "NoReturn", "object", "Iterator[None]")
    if has_result and not re.search(r"(?m)^(Returns|Yields):$", docstring):
        yield "does not say what it returns"
    for node in ast.walk(function):
        if isinstance(node, ast.Raise) and node.exc:
            error = ast.unparse(node.exc).partition("(")[0]
            if error[0].isupper() and error not in COMMON_ERRORS | entries(docstring, "Raises"):
                yield f"does not say when it raises {error}"


def gaps(node, siblings=(), *, with_methods=True):
    """What a reader could not learn from the docstrings of a function or a class."""
    if not (docstring := ast.get_docstring(node)):
        yield f"{node.name} has no docstring"
    elif isinstance(node, ast.ClassDef):
        yield from gaps_in_class(node, docstring, with_methods)
    else:
        is_property = "property" in map(ast.unparse, node.decorator_list)
        plain = node.name.removeprefix("a")
        is_twin = plain != node.name and plain in siblings and f"`{plain}`" in docstring
        if not (is_property or is_twin):
            yield from (f"{node.name} {gap}" for gap in gaps_in_call(node, docstring))


def gaps_in_class(node, docstring, with_methods):
    methods = {each.name: each for each in node.body if isinstance(each, Function)}
    if (constructor := methods.get("__init__")) and node.name not in MADE_BY_THE_JOURNAL:
        yield from (f"{node.name} {gap}" for gap in gaps_in_call(constructor, docstring))
    explained = entries(docstring, "Args", "Attributes")
    for field, following in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(field, ast.AnnAssign) and not isinstance(following, ast.Expr):
            name = ast.unparse(field.target)
            if not name.startswith("_") and name not in explained:
                yield f"{node.name} does not explain `{name}`"
    for name, method in methods.items() if with_methods else ():
        if not name.startswith("_") and name not in HOOKS.get(node.name, ()):
            yield from (f"{node.name}.{gap}" for gap in gaps(method, methods))


EXPORTED = [name for module in MODULES for name in exported(module)]
ADMIN_RESULTS = sorted(
    {found for name in exported("journal.admin") for found in result_types(name)}
    - set(map(origin, EXPORTED))
)
NAMES = [*EXPORTED, *UNEXPORTED, *ADMIN_RESULTS]


def test_every_exported_name_explains_its_arguments_result_and_errors():
    assert {"journal.Journal", "journal.admin.retry", "journal.otel.instrument"} <= set(NAMES)
    assert {"Status", "Entry", "Check"} <= {name.rpartition(".")[2] for name in ADMIN_RESULTS}
    found = []
    for name in NAMES:
        if node := definition(name):
            module = name.rpartition(".")[0]
            beside = [each.rpartition(".")[2] for each in exported(module)]
            with_methods = ".integrations." not in name
            found += [f"{module}.{gap}" for gap in gaps(node, beside, with_methods=with_methods)]
    assert not found, "\n".join(found)


def test_options_that_a_signature_does_not_spell_out_are_explained():
    journal = definition("journal.Journal")
    [schedule] = [each for each in journal.body if getattr(each, "name", "") == "schedule"]
    for node, options in (journal, "Options"), (schedule, "ScheduleOptions"):
        body = definition(f"journal.app.{options}").body
        fields = {each.target.id for each in body if isinstance(each, ast.AnnAssign)}
        assert entries(ast.get_docstring(node), "Keyword Args") == fields


def test_every_exported_name_is_in_the_reference():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    shown = set(re.findall(r"(?m)^::: (\S+)$", pages))
    assert [name for name in NAMES if not {name, name.rpartition(".")[0]} & shown] == []
    assert [name for name in shown - set(MODULES) if not definition(name)] == []


@pytest.mark.parametrize(
    ("source", "gap"),
    [
        ("def f(): ...", "f has no docstring"),
        ("def f(x): 'Takes x.'", "f does not explain `x`"),
        ("def f(): 'Do.\\n\\nArgs:\\n    x: It.\\n.'", "f explains `x`, which it lacks"),
        ("def f() -> int: 'Count.'", "f does not say what it returns"),
        ("def f(): 'Do.'; raise Failed('no')", "f does not say when it raises Failed"),
        ("class C:\n 'A thing.'\n x: int", "C does not explain `x`"),
        ("class C:\n 'A thing.'\n async def aget(self): ...", "C.aget has no docstring"),
    ],
)
def test_a_gap_is_caught(source, gap):
    assert list(gaps(ast.parse(source).body[0])) == [gap]
