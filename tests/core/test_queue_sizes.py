"""Sizes follow Redis's clock, so an autoscaler that has no worker left still sees the work."""

import pytest

from shim.core.ops import queries
from shim.core.redis.requests import Command, Key
from tests.faults.machine import new_consumer


def backdate(app, index, members, seconds):
    def steps():
        moment = int(((yield from queries.now()) - seconds) * 1000)
        yield Command(("ZADD", Key(index), "XX", *(part for each in members for part in (moment, each))))

    app.store.run(steps())


def schedule(app, queue, count):
    return [app.ref("later", queue=queue, delay=3600).enqueue_sync().id for _ in range(count)]


@pytest.mark.parametrize(("many", "few"), [(1, 1), (1100, 1), (600, 0)])
def test_a_job_whose_time_has_come_is_ready_with_its_age(app, many, few):
    backdate(app, "scheduled", schedule(app, "many", many), 600)
    schedule(app, "many", 2)
    if few:
        backdate(app, "scheduled", schedule(app, "few", few), 60)
        schedule(app, "none", 1)
    sizes = app.queue_sizes_sync()
    expected = {"many": (many, 2, 10)} | ({"few": (few, 0, 1), "none": (0, 1, 0)} if few else {})
    assert {
        name: (size.ready, size.scheduled, size.oldest_wait // 60) for name, size in sizes.items()
    } == expected


def test_a_job_under_a_lapsed_lease_is_ready_and_one_under_a_live_lease_is_not(app):
    for worker in ("dead", "alive"):
        app.ref("held").enqueue_sync()
        assert app.store.run(new_consumer(app, worker, f"{worker} consumer", ["default"]).exchange(1))
    assert app.queue_sizes_sync() == {}
    backdate(app, "workers", ["dead"], 1)
    assert app.queue_sizes_sync()["default"].ready == 1


def test_a_quick_count_reads_one_page_of_overdue_jobs(app):
    backdate(app, "scheduled", [*schedule(app, "a", 300), *schedule(app, "b", 300)], 5)
    # While every scheduled job is overdue, the rest need no reading.
    assert [size.ready for size in app.store.run(queries.sizes(quick=True)).values()] == [300, 300]
    schedule(app, "a", 1)
    quick, whole = (app.store.run(queries.sizes(quick=choice)).values() for choice in (True, False))
    assert (sum(size.ready for size in quick), sum(size.scheduled for size in quick)) == (500, 101)
    assert sum(size.ready for size in whole) == 600
