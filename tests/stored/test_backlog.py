"""A throttled backlog that 0.1.0 stored opens whole, and in its order."""

import redis

from shim.compat.contrib.testing.worker import start_worker
from shim.core.model.delivery import Fate
from shim.core.ops import leases
from tests.stored import backlog, copies
from tests.stored.write import FAR_OFF
from tests.support.waiting import wait_until

PREFIX = "shim:{default}:"


def test_a_throttled_backlog_runs_in_order_under_the_new_limits(redis_url):
    seen = []
    app = backlog.build(redis_url, seen)
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        copies.load(client, copies.FOLDER / "backlog-of-format-1.json")
        timers = client.zrange(PREFIX + "scheduled", 0, -1)
        client.zadd(PREFIX + "scheduled", dict.fromkeys(timers, FAR_OFF.timestamp() * 1000))
        assert len(timers) == 3 and app.native.queue_sizes_sync()["celery"].throttled == 3 * (
            backlog.COUNT - 1
        )
        lines = [client.zrange(line, 0, -1) for line in client.keys(PREFIX + "line:*")]
        # A keeper would wait for a whole lease before it did this.
        app.native.store.run(leases.recover(client.zrange(PREFIX + "workers", 0, 0)[0], None, Fate.LOST))

        with start_worker(app, perform_ping_check=False):
            wait_until(lambda: not client.exists(PREFIX + "jobs"), message=app.native.queue_sizes_sync)
        ran = [f"{task}-{number}" for task, number in seen]
        assert [[job for job in ran if job in line] for line in lines] == lines
        # The job that held the permit was cut short, so it runs too.
        assert len(lines) == 3 and len(ran) == len(set(ran)) == sum(map(len, lines)) + 1
        assert not client.keys(PREFIX + "line*") and not client.exists(
            PREFIX + "scheduled", PREFIX + "waiting"
        )
