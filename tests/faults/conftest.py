import contextlib
import itertools

import pytest

from tests.faults.site import KINDS, Site, side_by_side
from tests.support.servers import RedisServer


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_server(stack, tmp_path):
    """Start a server that the test may break, with these command-line options."""
    serials = itertools.count()
    return lambda *options: stack.enter_context(RedisServer(tmp_path / str(next(serials)), *options))


@pytest.fixture
def for_each(new_redis_url):
    """Run a scenario for each kind of job, on the shared server."""

    def run(scenario, kinds=KINDS, **options):
        side_by_side(scenario, [Site(kind, new_redis_url(), **options) for kind in kinds])

    return run
