"""The points where a crash matters. `journal.testing` watches them; otherwise they do nothing."""

from collections.abc import Callable

watcher: Callable[[str], None] | None = None


def reached(template: str, *details: object) -> None:
    """Mark a crash point. The label is formatted only when someone is watching."""
    if watcher is not None:
        watcher(template.format(*details))
