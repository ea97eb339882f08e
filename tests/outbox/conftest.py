import contextlib

import pytest

from tests.contrib.conftest import command  # noqa: F401
from tests.support.databases import MariaServer, PostgresServer


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """`new_database("postgresql")` is the URL of an empty one. A server starts when it is first asked for."""
    servers = {}
    with contextlib.ExitStack() as stack:

        def new(kind):
            if kind == "sqlite":
                return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/shop.db"
            if kind not in servers:
                servers[kind] = stack.enter_context(
                    {"postgresql": PostgresServer, "mysql": MariaServer}[kind]()
                )
            return servers[kind].new_url()

        yield new


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """A busy machine must not leave a row to the sweep. No test's outbox is left to another's worker."""
    monkeypatch.setattr("shim.contrib.outbox.commit.PATIENCE", 60)
    monkeypatch.setattr("shim.contrib.outbox.registry._sources", [])
