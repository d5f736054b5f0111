"""The journal's address for one of Django's `DATABASES`."""

import os
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from journal import system

_LIBPQ_NAMES = {"NAME": "dbname", "USER": "user", "PASSWORD": "password"}
_LIBPQ_NAMES |= {"HOST": "host", "PORT": "port"}


def address_of(connection: Any) -> str:
    settings = connection.settings_dict
    if connection.vendor == "sqlite":
        if connection.is_in_memory_db():
            raise ImproperlyConfigured(
                "tasks need a database that outlives a crash, and this one is in memory. For "
                "tests, give it a file with DATABASES[...]['TEST']['NAME']"
            )
        return os.fspath(settings["NAME"])  # type: ignore[no-any-return]
    if connection.vendor != "postgresql":
        raise ImproperlyConfigured(
            f"JournalBackend needs SQLite or PostgreSQL, not {connection.vendor}; name such a "
            "database in its OPTIONS['DATABASE']"
        )
    with system.no_fork:
        from psycopg import conninfo, pq
    # The other OPTIONS are Django's and psycopg's own.
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    pairs = {name: value for name, value in settings["OPTIONS"].items() if name in known}
    pairs |= {name: settings[key] for key, name in _LIBPQ_NAMES.items() if settings[key]}
    return conninfo.make_conninfo(**pairs)
