import uuid

import pytest

pytest.register_assert_rewrite(
    "tests.bridge.crossing",
    "tests.bridge.moving",
    "tests.bridge.rehearsal",
    "tests.bridge.stranding",
    "tests.bridge.trial",
)

from tests.bridge.deployment import Site  # noqa: E402


@pytest.fixture(scope="module")
def new_broker_url():
    """None stands for the site's own Redis. The RabbitMQ tests override this."""
    return lambda: None


@pytest.fixture
def new_site(tmp_path, new_redis_url, new_broker_url):
    sites = []

    def new(**settings):
        sites.append(Site(tmp_path / str(len(sites)), new_redis_url, new_broker_url(), **settings))
        return sites[-1]

    yield new
    for site in sites:
        site.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def key():
    return str(uuid.uuid4())
