"""The name under which a replay finds each call again.

A step brings its name. Other calls get one. In the task that entered a scope, such a call is known
by its position, so a changed payload is caught. Tasks and threads spawned from it may start in any
order, so there a call is known by its payload, and by how often that payload has occurred.
A `@step` call is numbered in the same way, but a replay always finds it by its arguments.
"""

import itertools
import json
import operator
from collections.abc import Iterable
from contextvars import ContextVar
from typing import NamedTuple

from journal.engine.context import this_task
from journal.engine.kind import Kind
from journal.engine.replay import changes, legacy
from journal.engine.replay.execution import Scope
from journal.model import paths
from journal.model.codec import plain
from journal.model.errors import InvalidInput, misuse
from journal.model.records import Row
from journal.model.step import Step

_LONGEST_STEM_BYTES = 1200

last_named: ContextVar[str | None] = ContextVar("journal_last_named", default=None)
"""The path of the latest named call of this task, or of the one that spawned it."""


class Child(NamedTuple):
    """How a parent knows a nested operation."""

    path: str
    key: str
    known: Row | None
    """Its row, if an earlier attempt called it."""
    function: str = ""
    """What it looks like under another path. One with a key of its own is found by that."""


def use_name(scope: Scope, name: str, was: str | None = None) -> tuple[str, str | None]:
    """Take a name in its scope. Returns the call's path, and the name that format 0005 gave it."""
    execution, path = scope.execution, paths.join(scope.path, name)
    body = (scope.home or scope).body or scope.open_body()
    history = execution.loaded or execution.history
    with execution.lock:
        if path in body.used:
            advice = "number them, or put each in a step or an intent.scope() of its own"
            raise misuse(InvalidInput(f"the name {path!r} is used twice in one run; {advice}"))
        body.used.add(path)
        body.counts[counter] = use = body.counts.get(counter := f"use {path}", 0) + 1
        if not history.read_at and use == 1:
            last_named.set(path)
            return path, None
        root = execution.root_path
        if was is not None and path not in history.entered:
            old = paths.join(scope.path, was)
            if old in history.entered or any(e.name == root + was for e in history.old):
                name, path = was, old
        last_named.set(path)
        return history.alias(history.path_of_use(path, use)), root + name if use == 1 else None


def free_name(scope: Scope, name: str) -> None:
    """A name whose call has failed may be used again, as by a loop that retries it."""
    scope.open_body().used.discard(paths.join(scope.path, name))


def unique_name(scope: Scope, label: str, about: str | None) -> str:
    """`about` is JSON."""
    history, digest = scope.execution.history, about and _digest(about)
    with scope.execution.lock:
        name = _name_given(scope, label, digest) if digest else None
        if name is None:
            name = _new_name(scope, label, digest)
            if digest:
                history.note(paths.join(scope.path, name) + paths.ABOUT, about=digest)
    return name


def name_step(
    scope: Scope, step: Step, function: str, module: str, digest: str, nameless: list[object]
) -> tuple[str, str]:
    """The name of a `@step` call, and what its record is to say that it was made for."""
    execution, about = scope.execution, f"{digest} {module}"
    history = execution.loaded or execution.history
    is_spawned = this_task() != scope.task
    with execution.lock:
        if nameless and is_spawned:
            _refuse_if_ambiguous(scope, step.name, digest, nameless)
        if history.changes is None and scope.call is None and not is_spawned:
            # Nothing is recorded, and only a step's body can run again with these records.
            return f"{step.name}#{scope.count(paths.join(scope.path, step.name))}", about
        for label in (step.name, step.was) if history.changes and step.was else (step.name,):
            known = about
            if history.changes:  # Its function may have moved, or have been run as `__main__`.
                modules = history.modules.get(paths.join(scope.path, label), ())
                others = (m for m in modules if (function, m) not in changes.declared or _main(m))
                known = about if module in modules else f"{digest} {min(others, default=module)}"
            if (name := _name_given(scope, label, known)) is not None:
                return name, known
            about = known if label == step.name else about
        if step.was and history.changes and _takes_over_named(scope, step.was, about):
            return step.was, about
        return _new_name(scope, step.name, about), about


def _main(module: str) -> bool:
    return module in ("__main__", "__mp_main__")


def _refuse_if_ambiguous(scope: Scope, label: str, digest: str, nameless: list[object]) -> None:
    first = scope.open_body().nameless.setdefault((paths.join(scope.path, label), digest), nameless)
    if any(map(operator.is_not, first, nameless)):
        other = next(b for a, b in zip(first, nameless, strict=True) if a is not b)
        raise misuse(
            InvalidInput(
                f"calls of {label} that run side by side differ only in which "
                f"{type(other).__name__} they get, so a replay could mix up their results; "
                "give that an id or a name attribute, or name each call with intent.step"
            )
        )


def _takes_over_named(scope: Scope, name: str, about: str) -> bool:
    """A step that had a name is the first call that the handler's own task makes in its place."""
    history, path = scope.execution.history, paths.join(scope.path, name)
    record = history.changes.unreached.get(path) if history.changes else None
    if record is None or record.about not in (None, about) or this_task() != scope.task:
        return False
    return path not in scope.open_body().used


def _name_given(scope: Scope, label: str, about: str) -> str | None:
    """The next of the names that earlier runs or tries gave for the same."""
    stem, counts = paths.join(scope.path, label), scope.open_body().counts
    counts[counter] = use = counts.get(counter := f"for {about} {stem}", 0) + 1
    earlier = scope.execution.history.names_for.get((stem, about), ())
    return label + earlier[use - 1] if use <= len(earlier) else None


def _new_name(scope: Scope, label: str, about: str | None) -> str:
    """It does not depend on the order of tasks, as a crash may come before it is recorded."""
    if about is not None and this_task() != scope.task:
        label = f"{label}@{about.partition(' ')[0]}"
    stem, history = paths.join(scope.path, label), scope.execution.history
    while (path := f"{stem}#{(number := scope.count(stem))}") in history.names:
        pass
    if about is not None:
        history.note_name(path, about)
    return f"{label}#{number}"


def name_receive(scope: Scope, label: str) -> tuple[str, str, str | None]:
    """Which of a scope's receives on one name this is. Among tasks, each gets back its own.

    Returns its path, its name in format 0005, and if it is spawned, the call that it follows.
    """
    execution, stem, used = scope.execution, paths.join(scope.path, label), scope.open_body().used
    follows = last_named.get() if this_task() != scope.task else None
    with execution.lock:
        own = execution.history.receives.get((stem, follows), ()) if follows else ()
        number = next((each for each in own if f"{stem}#{each}" not in used), None)
        while number is None or f"{stem}#{number}" in used:
            number = scope.count(stem)
        used.add(f"{stem}#{number}")
    path = execution.history.alias(f"{stem}#{number}")
    return path, f"{_flat_scope(scope)}{label}#{number}", follows


def name_child(scope: Scope, kind: Kind, label: str, payload: str, key: str | None) -> Child:
    row, children = scope.execution.row, scope.execution.history.children
    stem = _stem(scope.path, label if key is None else f"{label} {key}")
    if key is not None:
        return Child(
            f"{stem}#{scope.count(stem)}{paths.CHILD}", key, children.get((kind.name, key))
        )
    # A row from format 0005 keeps its new keys apart from its old ones.
    prefix = f"intent:{row.id}/" if row.nonce is not None else f"intent:{row.id}//"
    is_in_order = this_task() == scope.task
    if is_in_order:
        name = f"{stem}#{scope.count(stem)}"
        known = children.get((kind.name, prefix + name))
    else:
        name, known = _by_payload(scope, kind, prefix, stem, _digest(payload))
    if (same := scope.execution.history.alias(name + paths.CHILD)) != name + paths.CHILD:
        known = children.get((kind.name, prefix + (name := same.removesuffix(paths.CHILD))))
    if row.nonce is None:
        known = _of_format_0005(scope, kind, label, _digest(payload), is_in_order) or known
    key = known.key if known and known.key else prefix + name
    return Child(name + paths.CHILD, key, known, f"operation {label}")


def _stem(path: str, label: str) -> str:
    stem = paths.join(path, label)
    if len(stem.encode()) > _LONGEST_STEM_BYTES:
        stem = paths.join(paths.digest(path), label)
    return stem if len(stem.encode()) <= _LONGEST_STEM_BYTES else paths.digest(stem)


def _by_payload(
    scope: Scope, kind: Kind, prefix: str, stem: str, digest: str
) -> tuple[str, Row | None]:
    history, where = scope.execution.history, (kind.name, prefix + stem)
    with scope.execution.lock:
        if where not in history.lookalikes:
            history.lookalikes[where] = _by_digest(kind, history.spawned_children.get(where, ()))
    earlier = history.lookalikes[where].get(digest, [])
    occurrence = scope.count(f"{stem}@{digest}") - 1
    if occurrence < len(earlier):
        key, row = earlier[occurrence]
        return key.removeprefix(prefix), row
    names = (f"{stem}@{digest}#{number}" for number in itertools.count(occurrence + 1))
    return next(each for each in names if (kind.name, prefix + each) not in history.children), None


def _flat_scope(scope: Scope) -> str:
    """Format 0005 knew only the innermost step around a call."""
    if scope.call is None or scope.home is not None:
        return scope.path
    own_name = (paths.first_use(scope.path) or scope.path).rpartition(paths.SEPARATOR)[2]
    root = scope.execution.root_path
    return f"{root}{own_name.removeprefix(root).replace('>>', '>')}/"


def _of_format_0005(
    scope: Scope, kind: Kind, label: str, digest: str, is_in_order: bool
) -> Row | None:
    """That format numbered all calls as they came, under the name of the innermost step."""
    parent, history = scope.execution.row, scope.execution.history
    stem = _flat_scope(scope) + label
    if (kind.name, stem) not in history.lookalikes:
        numbered = legacy.numbered_children(history.children, parent, kind.name, stem)
        history.lookalikes[kind.name, stem] = _by_digest(kind, (("", row) for row in numbered))
    position = scope.count(f"flat {stem}")
    is_in_order &= scope.count(f"flat {is_in_order} {stem}") == position
    occurrence = scope.count(f"flat {stem}@{digest}") - 1
    if occurrence < len(alike := history.lookalikes[kind.name, stem].get(digest, [])):
        return alike[occurrence][1]
    if is_in_order:  # Its payload has changed, which the caller will be told.
        return legacy.child_at(history.children, parent, kind.name, stem, position)
    return None


def _by_digest(kind: Kind, keyed: Iterable[tuple[str, Row]]) -> dict[str, list[tuple[str, Row]]]:
    """By each payload as today's code would write it, which may have gained a field."""
    found: dict[str, list[tuple[str, Row]]] = {}
    for key, row in keyed:
        try:
            text, _ = kind.payloads.encode(kind.stored_payload(row), "it")
        except Exception:
            text = row.payload
        found.setdefault(_digest(text), []).append((key, row))
    return found


def _digest(text: str) -> str:
    try:
        return paths.digest(json.dumps(plain(text), sort_keys=True))
    except ValueError:
        return paths.digest(text)
