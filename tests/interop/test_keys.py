"""`shim_options` and `rate_limit` on Celery tasks, in both modes."""

import pytest
import redis

from shim import ConfigError
from shim.compat import Celery
from tests.support.clusters import on_cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(on_cluster(), reason="Real Celery is the bridged app's other side.")


class Site:
    def __init__(self, url, spawn, env):
        self.notes = redis.Redis.from_url(url, decode_responses=True)
        self.stranger = Celery("keyed", broker=url, backend=url, set_as_current=False)
        self._spawn, self._env = spawn, {"KEYED_REDIS": url, **env}

    def worker(self, name, *flags, **env):
        command = (
            "-m",
            "shim",
            "-A",
            "tests.interop.keyed",
            "worker",
            "-l",
            "info",
            "-n",
            f"w@{name}",
            *flags,
        )
        return self._spawn(*command, env={**self._env, "KEYED_WORKER": name, **env}).wait_for("ready.")

    def run(self, code):
        assert self._spawn("-c", f"from tests.interop.keyed import *\n{code}", env=self._env).wait() == 0

    def noted(self, name, count):
        wait_until(lambda: self.notes.llen(name) >= count)
        return self.notes.lrange(name, 0, -1)

    def throttled(self):
        return sum(size.throttled for size in self.stranger.native.queue_sizes_sync().values())


@pytest.fixture(params=[{}, {"SHIM_BRIDGE": "1"}], ids=["standalone", "bridged"])
def site(request, redis_url, spawn):
    return Site(redis_url, spawn, request.param)


def test_keys_and_order_hold_through_celerys_retries(site):
    site.worker("one", "-c", "3")
    site.run("""
for number in range(6):
    apply.delay(number)
    app.send_task("apply", [number, "other"])
for account in "aab":
    sync.delay({"account": account})
sync.options(key="the caller's").enqueue_sync({"account": "a"})
""")
    for number in range(6):
        site.stranger.send_task("apply", [], {"account": "bare", "number": number})
    expected = "0|end of 0|1|end of 1|2|2|2|end of 2|3|end of 3|4|5|end of 5".split("|")  # noqa: SIM905
    for account in ("usual", "other", "bare"):
        assert site.noted(f"applied:{account}", len(expected)) == expected
    assert sorted(site.noted("synced", 3)) == ["a", "a", "b"]
    assert site.throttled() == 1


def test_a_rate_limits_backlog_belongs_to_no_worker(site):
    site.worker("first", "-c", "2", KEYED_RATE="1/h")
    for number in range(12):
        site.stranger.send_task("scarce", [number])
    assert site.noted("scarce", 1) == ["0 first"]
    site.worker("second", "-c", "1", KEYED_RATE="1/h")
    assert site.noted("scarce", 2) == ["0 first", "1 second"]
    assert site.throttled() == 10
    site.run("app.control.rate_limit('scarce', None, destination=['w@second'])")
    assert site.noted("scarce", 12)[2:] == [f"{number} second" for number in range(2, 12)]

    site.run("assert app.control.broadcast('slow_down', destination=['w@second'], reply=True, timeout=60)")
    for number in range(3):
        site.stranger.send_task("scarce", [number])
    assert site.throttled() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "self"}, "its parameters are: account"),
        ({"concurency": 1}, "Did you mean 'concurrency'"),
        ({"rate": "fast"}, "rate must be like"),
        ("key", "must be a dict"),
    ],
)
def test_wrong_shim_options_are_refused_where_they_are_written(options, message):
    with pytest.raises(ConfigError, match=message):
        Celery(set_as_current=False).task(bind=True, shim_options=options)(lambda self, account: None)
