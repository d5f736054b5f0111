"""A step's name, with its options."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.model.flow import Units, check_units
from journal.model.retry import RetryPolicy
from journal.model.text import check_name

UNDECLARED: Any = type("Undeclared", (), {"__repr__": lambda _: "..."})()


@dataclass(frozen=True)
class Step:
    """A step's name with its options. Pass it wherever a step's name goes."""

    name: str
    """Identifies the step within its scope, whatever its arguments."""
    _: KW_ONLY
    returns: Any = UNDECLARED
    """The result's type, for a function that does not declare one."""
    timeout: Duration | None = None
    """The seconds after which a try raises `TimeoutError`."""
    retry: RetryPolicy | None = None
    """Its own tries, counted on disk. Its last error is history."""
    was: str | None = None
    """The name that it had in earlier code."""
    limit: str | Mapping[str, int] | None = field(default=None, hash=False)
    """A shared limit of which each try takes one unit, or several, with the units of each.
    What the try reports to `intent.spend` under a limit's name corrects that estimate."""
    at_most_once: bool = False
    """Never started twice: a replay that finds it unfinished raises `Uncertain`."""
    resumes: bool = False
    """Its function goes on from checkpoints of its own, so a retry may leave out its earlier calls.
    They are found by name, and are not replayed in order."""

    def __post_init__(self) -> None:
        check_name(self.name, "a step's name")
        if self.was is not None:
            check_name(self.was, "was")
        if isinstance(self.limit, str):
            check_name(self.limit, "limit")
        elif self.limit is not None:
            object.__setattr__(self, "limit", check_units(self.limit))
        if self.timeout is not None and not self.seconds:
            raise InvalidInput("a step's timeout must be more than 0 seconds")
        if not isinstance(self.retry, RetryPolicy | None):
            raise InvalidInput(f"retry must be a RetryPolicy, not {self.retry!r}")
        if self.at_most_once and self.retry is not None:
            raise InvalidInput("retry runs a step again, and at_most_once forbids that")

    @property
    def units(self) -> Units:
        """What each try takes of each limit."""
        return {self.limit: 1} if isinstance(self.limit, str) else self.limit or {}

    @property
    def seconds(self) -> float:
        """Its timeout, or 0."""
        return 0.0 if self.timeout is None else check_seconds(self.timeout, "a step's timeout")


class Decorated(NamedTuple):
    """What `@step` keeps on the function that it returns."""

    wrapper: Callable[..., Any]
    """That function. Another decorator may have copied its attributes."""
    function: Callable[..., Any]
    step: Step

    def named(self, call: Step) -> Step:
        """Its options under the name that `intent.step` gives it, and the options given there."""
        given = {name: v for name, v in vars(call).items() if v is not getattr(Step, name, None)}
        return replace(replace(self.step, was=None), **given)


def as_step(name: "str | Step") -> Step:
    if type(name) is str:
        return _named(name)
    return name if isinstance(name, Step) else Step(name)


_named = functools.lru_cache(maxsize=1024)(Step)
