"""A flush takes the jobs that wait. Those that are running still end, as they do on Celery."""

import redis

from tests.faults.site import WAIT, Site, side_by_side


def test_a_running_job_keeps_its_result_and_next_step(new_redis_url, tmp_path):
    def scenario(site):
        site.worker(1)
        if site.is_native:
            job = site.send("work", "first", 0, "gate")
        else:
            work = site.app.tasks[site.name("work")]
            job = (work.si("first", 0, "gate") | work.si("next")).delay()
        site.wait_for_starts(1)
        with redis.Redis.from_url(site.url) as client:
            client.flushdb()
            site.open("gate")
            assert site.result(job, WAIT)
            assert site.starts() == ({"first": 1} if site.is_native else {"first": 1, "next": 1})
            assert not client.exists(f"{site.core.store.prefix}recorded")

    in_two_steps = Site("late", new_redis_url(), backend=f"file://{tmp_path}")
    side_by_side(scenario, [Site("asyncio", new_redis_url()), Site("early", new_redis_url()), in_two_steps])
