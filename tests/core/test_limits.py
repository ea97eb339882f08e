import itertools
import time

from shim import current_task
from tests.support.waiting import wait_until


def throttled(site):
    return sum(size.throttled for size in site.app.queue_sizes_sync().values())


def test_a_concurrency_limit_holds_across_workers_and_holds_up_no_other_task(site):
    site.worker()
    site.worker("--pool=prefork", "-c3")
    jobs = site.app.enqueue_many_sync(site.tasks.limited.call(number) for number in range(11))
    wait_until(lambda: throttled(site) == 9 and len(site.notes("limited")) == 2)
    # Any two of those may have started, so the one to abort is sent only now.
    unwanted = site.tasks.limited.enqueue_sync(11)
    wait_until(lambda: throttled(site) == 10)
    assert site.tasks.add.enqueue_sync(1, 1).result_sync(60) == 2
    assert unwanted.abort_sync()
    site.open("go")
    assert [job.result_sync(60) for job in jobs] == list(range(11))
    assert max(itertools.accumulate(1 if note == "+" else -1 for note in site.notes("limited"))) == 2


def test_a_dead_worker_gives_its_slots_back(site):
    doomed = site.worker("--lease=2")
    jobs = site.app.enqueue_many_sync(site.tasks.limited.call(number) for number in range(4))
    wait_until(lambda: len(site.notes("limited")) == 2)
    doomed.kill()
    site.open("go")
    site.worker("--lease=3")
    assert [job.result_sync(60) for job in jobs] == [0, 1, 2, 3]


async def test_a_rate_limit_holds_across_workers_and_spends_no_attempt(any_app, work):
    @any_app.task(rate=(3, 0.3))
    async def call_the_api():
        return time.time(), current_task().attempt

    for _ in range(2):
        await work(any_app)
    sent = time.time()
    jobs = await any_app.enqueue_many(call_the_api.call() for _ in range(10))
    starts, attempts = zip(*sorted([await job.result(60) for job in jobs]), strict=True)
    assert set(attempts) == {1}
    assert all(start >= sent + index // 3 * 0.3 - 0.002 for index, start in enumerate(starts))


async def test_a_burst_waits_for_throttled_jobs(app):
    task = app.task(name="task", rate="5/s", concurrency=1)(lambda: None)
    jobs = await app.enqueue_many(task.call() for _ in range(7))
    await app.run(burst=True)
    assert {await job.status() for job in jobs} == {"succeeded"}
