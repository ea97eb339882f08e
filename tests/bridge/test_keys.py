"""Keyed and throttled jobs on their way to and from Celery, and workers that serve a pattern."""

import json

import pytest

from shim.core.ops import fleet
from tests.bridge.deployment import BRIDGED, PURE, STANDALONE, stop
from tests.support.waiting import wait_until

ORDERED = {"shop.billing.charge": {"shim_options": {"key": "key", "ordered": True}}}
THROTTLED = {"shop.billing.refund": {"rate_limit": "1/h"}}


def in_celerys_queue(site):
    return [json.loads(each)["headers"]["id"] for each in reversed(site.redis.lrange("celery", 0, -1))]


def test_a_rollback_keeps_the_order_of_jobs_in_lines(new_site):
    site = new_site(task_annotations=ORDERED | THROTTLED)
    site.swap_all()
    worker, ask = site.worker("shim", "-P", "threads"), site.console()
    ask("charge.delay('first').get(timeout=60)")
    site.core().pause_sync("celery")
    sent = ask("[(charge if n % 4 else refund).delay(f'k{n % 3}').id for n in range(250)]")
    assert site.redis.hlen("shim:{default}:parked") == 250
    site.shim("route", "shop.billing.*", "celery")
    assert in_celerys_queue(site) == sent
    stop(worker)
    assert not site.redis.keys("*:line*") + site.redis.keys("*:busiest")


def test_drained_jobs_run_in_each_keys_order(new_site):
    site = new_site(task_annotations=ORDERED)
    site.swap_all()
    site.console(PURE)("[charge.apply_async([f'k{n % 3}', 0.005], task_id=str(n)).id for n in range(45)]")
    site.shim("drain")
    site.worker("shim", "-P", "threads", "-c", "6", mode=STANDALONE)
    wait_until(lambda: len(site.redis.keys("celery-task-meta-*")) == 45)
    ended = {n: json.loads(site.redis.get(f"celery-task-meta-{n}"))["date_done"] for n in range(45)}
    for key in range(3):
        assert sorted(range(key, 45, 3), key=ended.get) == list(range(key, 45, 3))


@pytest.mark.parametrize(("mode", "pool"), [(BRIDGED, "threads"), (STANDALONE, "prefork")])
def test_a_worker_serves_what_its_patterns_match(new_site, mode, pool):
    site = new_site(worker_direct=True)
    site.swap_all()
    worker = site.worker("shim", "-P", pool, "-X", "t-test*", mode=mode, queues="t-*")
    ask, core = site.console(mode), site.core()

    def runs(queue):
        return ask(f"charge.apply_async(['x'], queue={queue!r}).get(timeout=60) is not False")

    def serves(queue):
        return queue in core.store.run(fleet.roster())[0].served

    assert runs("t-1") and runs("t-2")
    assert not any(map(serves, ["celery", "t-test-1", "t-9@elsewhere.dq2", "u-1"]))
    ask("app.control.add_consumer('u-*', reply=True, limit=1, timeout=60)")
    ask("app.control.cancel_consumer('t-1', reply=True, limit=1, timeout=60)")
    ask("charge.apply_async(['left'], queue='t-1').id")
    wait_until(lambda: ask("charge.apply_async(['x'], queue='u-1').id") and site.books.llen("ran:x") > 2)
    assert runs("t-2") and not site.books.exists("ran:left")
    status = json.loads(site.shim("status", "--json", "-t", "30", mode=mode))
    assert {queue["name"]: queue["workers"] for queue in status["queues"]}["t-1"] == 0
    ask("app.control.add_consumer('t-1', reply=True, limit=1, timeout=60)")
    site.sides("left")
    assert "t-*" in worker.output()
