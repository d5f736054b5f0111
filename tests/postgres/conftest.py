import pytest
from postgres_server import PgBouncer, find_pgbouncer


@pytest.fixture(scope="session")
def needs_pgbouncer():
    if find_pgbouncer() is None:
        pytest.skip("needs the pgbouncer program")


@pytest.fixture
def journal_url(postgres_server, postgres_template):
    """A database that already holds a new journal."""
    yield (url := postgres_server.copy_database(postgres_template))
    postgres_server.drop_database(url)


@pytest.fixture
def pooled_url(needs_pgbouncer, postgres_server, postgres_url):
    """The database of `postgres_url`, through PgBouncer in transaction mode."""
    with PgBouncer(postgres_server) as pooler:
        yield pooler.url(postgres_url.rpartition("/")[2])
