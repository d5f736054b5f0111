"""The options of a journal, apart from its database."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, TypedDict

from journal import system
from journal.model.codec import MAX_BYTES
from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.model.text import check_name
from journal.store.encryption import keys


class Options(TypedDict, total=False):
    """`Settings` as a user gives them."""

    migrate: bool
    max_payload: int
    busy_timeout: Duration
    lease: Duration
    machine: str | None
    keep: timedelta | None
    encryption_keys: Sequence[bytes | str] | None


@dataclass(frozen=True)
class Settings:
    domain: str = "default"
    migrate: bool = True
    max_payload: int = MAX_BYTES
    busy_timeout: float = 30.0
    lease: float = 30.0
    machine: str = field(default_factory=system.machine_name)
    keep: timedelta | None = None
    encryption_keys: tuple[keys.Key, ...] = ()

    def changed(self, domain: str | None, options: Options) -> "Settings":
        """These settings with a user's options, or an error that names the one that is wrong."""
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"a journal has no option {min(unknown)!r}; it has domain, {known}")
        given: dict[str, Any] = {**options, "domain": self.domain if domain is None else domain}
        given["machine"] = self.machine if given.get("machine") is None else given["machine"]
        for name in "domain", "machine":
            check_name(given[name], name)
        for name in given.keys() & {"busy_timeout", "lease"}:
            given[name] = check_seconds(given[name], name)
        if "encryption_keys" in given:
            given["encryption_keys"] = keys.parse(given["encryption_keys"])
        new = replace(self, **given)
        if type(new.max_payload) is not int or new.max_payload < 1:
            raise InvalidInput(f"max_payload must be a number of bytes, not {new.max_payload!r}")
        if not new.lease:
            raise InvalidInput("lease must be more than 0 seconds")
        if not (new.keep is None or (isinstance(new.keep, timedelta) and new.keep > timedelta(0))):
            raise InvalidInput(
                f"keep must be a positive timedelta, such as timedelta(days=30): {new.keep!r}"
            )
        return new
