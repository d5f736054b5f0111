from datetime import UTC, datetime

import pytest
from operating.conftest import cli  # noqa: F401
from support import sql

from journal import Journal
from journal.testing import FakeClock

_STOPPED_CLOCK = """
    CREATE SCHEMA clock;
    CREATE TABLE clock.shown AS SELECT now() AS at;
    CREATE FUNCTION clock.clock_timestamp() RETURNS timestamptz
        LANGUAGE sql AS 'SELECT at FROM clock.shown'
"""


def use_stopped_clock(url):
    """Every later connection to this database finds that function before the server's own."""
    [(name,)] = sql(url, "SELECT current_database()")
    sql(url, f"ALTER DATABASE {name} SET search_path = public, clock, pg_catalog")


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    """The clock comes before the journal, whose views and defaults bind to it as they are made."""
    sql(url := postgres_server.new_database(), _STOPPED_CLOCK)
    use_stopped_clock(url)
    with Journal(url):
        return url.rpartition("/")[2]


class Clock(FakeClock):
    """A `FakeClock` that a PostgreSQL database follows too."""

    def __init__(self, target):
        self._url = target if target.startswith("postgresql") else None
        if self._url:
            use_stopped_clock(target)
        super().__init__(datetime(2031, 1, 6, 0, 30, tzinfo=UTC))

    def set(self, when):
        super().set(when)
        self.advance(0)

    def advance(self, seconds):
        super().advance(seconds)
        if self._url:
            sql(self._url, f"UPDATE clock.shown SET at = '{self.now.isoformat()}'")


@pytest.fixture
def clock(target, with_tables):
    with Clock(target) as clock:
        yield clock


@pytest.fixture
def journal(target, clock):
    with Journal(target, lease=10**9) as opened:  # No jump of the clock may end its lease.
        yield opened
