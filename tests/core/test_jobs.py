import asyncio
import itertools
import time
from datetime import UTC, datetime, timedelta

import pytest

from shim import ConfigError, JobAborted, JobFailed, ResultTimeout, Retry, Status, current_task
from shim.core.ops import dead_letters, queries
from shim.core.redis.requests import command
from shim.core.worker import attempt
from shim.core.worker.native.runner import backoff_after
from tests.support.waiting import eventually


async def has_status(job, status):
    async def check():
        return await job.status() == status

    await eventually(check)


async def test_sync_and_async_tasks_return_their_results(any_app, work):
    @any_app.task
    def add(a, b):
        return a + b

    @any_app.task()
    async def shout(text, *, times):
        return text.upper() * times

    jobs = [await add.enqueue(1, 2), await shout.enqueue("a", times=2)]
    assert await jobs[0].status() is Status.QUEUED
    await work(any_app)
    assert [await job.result(60) for job in jobs] == [3, "AA"]
    assert await any_app.job(jobs[0].id).status() == "succeeded"
    assert (add(1, 1), await shout("b", times=1)) == (2, "B")


async def test_the_sync_twins_need_no_event_loop(any_app, work):
    echo = any_app.task(name="echo")(lambda value: value)
    await work(any_app)

    def produce():
        job = echo.enqueue_sync(None)
        return job.result_sync(60), job.status_sync(), any_app.send_sync("echo", 1).result_sync(60)

    assert await asyncio.to_thread(produce) == (None, "succeeded", 1)


async def test_a_failure_carries_the_remote_type_message_and_traceback(any_app, work):
    @any_app.task
    def broken():
        raise LookupError("no such user")

    await work(any_app)
    job = await broken.enqueue()
    with pytest.raises(JobFailed) as caught:
        await job.result(60)
    assert (caught.value.type, caught.value.message) == ("LookupError", "no such user")
    assert "in broken" in caught.value.traceback
    assert await job.status() == "failed"


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration])
@pytest.mark.parametrize("is_async", [False, True])
async def test_no_exception_of_a_task_ends_the_worker(app, work, error, is_async):
    def sync_body():
        raise error

    async def async_body():
        raise error

    task, fine = app.task(async_body if is_async else sync_body), app.task(name="fine")(lambda: 1)
    await work(app)
    with pytest.raises(JobFailed, match=error.__name__):
        await (await task.enqueue()).result(60)
    assert await (await fine.enqueue()).result(60) == 1


async def test_waiting_times_out_and_says_where_the_job_is(app):
    job = await app.send("anything")
    with pytest.raises(ResultTimeout, match="still queued"):
        await job.result(timedelta(milliseconds=10))
    with pytest.raises(TimeoutError):
        job.result_sync(0)
    assert await app.job("missing").status() == "unknown"
    with pytest.raises(ResultTimeout, match="unknown"):
        await app.job("missing").result()


async def test_a_waiter_is_woken_and_does_not_poll(app, work, monkeypatch):
    task = app.task(name="quick")(lambda: "done")
    job = await task.options(delay=1).enqueue()
    await work(app)
    reads, request = [], app.store.link.arequest

    def counting(packet):
        reads.extend(
            [packet]
            * (job.id.encode() in packet.data and b"finish" not in packet.data and b"EVALSHA" in packet.data)
        )
        return request(packet)

    monkeypatch.setattr(app.store.link, "arequest", counting)
    assert await job.result(60) == "done"
    assert 1 <= len(reads) <= 2


async def test_a_delayed_job_does_not_start_early(any_app, work):
    clock = any_app.task(name="clock")(lambda: time.time())
    await work(any_app)
    sent = time.time()
    delayed = await clock.options(delay=timedelta(seconds=0.3)).enqueue()
    timed = await clock.options(at=datetime.fromtimestamp(sent + 0.4, UTC)).enqueue()
    far = await clock.options(delay=3600).enqueue()
    assert await delayed.result(60) >= sent + 0.299
    assert await timed.result(60) >= sent + 0.399
    assert await far.status() == "scheduled"
    assert (await any_app.queue_sizes())["default"].scheduled == 1


async def test_an_expired_job_fails_without_running(any_app, work):
    events = []
    task = any_app.task(name="late", retries=3)(lambda: events.append("ran"))
    task.on_failure(lambda context: events.append(context.error.type))
    past = datetime.now(UTC) - timedelta(seconds=1)
    jobs = [await task.options(expires=past).enqueue(), await task.options(delay=0.1, expires=0.01).enqueue()]
    await work(any_app)
    for job in jobs:
        with pytest.raises(JobFailed, match="Expired"):
            await job.result(60)
    await (await task.options(expires=3600).enqueue()).result(60)
    assert events == ["Expired", "Expired", "ran"]


async def test_retries_back_off_and_count_attempts(any_app, work):
    starts = []

    @any_app.task(retries=2, backoff=0.1)
    def flaky():
        starts.append(time.monotonic())
        if current_task().attempt < 3:
            raise ConnectionError
        return current_task().attempt

    await work(any_app)
    assert await (await flaky.enqueue()).result(60) == 3
    first, second = (later - earlier for earlier, later in itertools.pairwise(starts))
    assert first >= 0.099 and second >= 0.199
    with pytest.raises(JobFailed, match="ConnectionError"):
        await (await flaky.options(retries=1, backoff=0).enqueue()).result(60)
    assert len(starts) == 5


def test_backoff_doubles_up_to_ten_minutes():
    assert 8 <= backoff_after(4, 1) <= 8.8
    assert backoff_after(5000, 1) == 600
    assert backoff_after(3, 3600) == 3600


async def test_only_chosen_exceptions_are_retried(app, work):
    calls = []

    @app.task(retries=2, backoff=0, retry_on=OSError)
    def fail(kind):
        calls.append(kind)
        raise {"chosen": ConnectionError, "other": ValueError}[kind]

    await work(app)
    for kind in ("chosen", "other"):
        with pytest.raises(JobFailed):
            await (await fail.enqueue(kind)).result(60)
    assert calls == ["chosen"] * 3 + ["other"]


@pytest.mark.parametrize("timeout", [None, 60])
async def test_a_task_may_ask_for_its_retry_within_its_budget(app, timeout):
    @app.task(retries=2, backoff=3600, retry_on=OSError, timeout=timeout)
    def throttled():
        raise Retry(f"attempt {current_task().attempt}", delay=timedelta(0))

    job = await throttled.enqueue()
    await app.run(burst=True)
    with pytest.raises(JobFailed, match="Retry: attempt 3"):
        await job.result(0)


async def test_error_hooks_and_metrics_see_every_failed_attempt(any_app):
    seen = []
    any_app.on_error(lambda task: seen.append((task.name, type(task.error), task.will_retry)))

    @any_app.task(name="slow", retries=1, backoff=0, timeout=0.02)
    async def slow(seconds):
        await asyncio.sleep(seconds)

    await any_app.enqueue_many([slow.call(60), slow.options(timeout=None).call(0)])
    await any_app.run(burst=True)
    assert seen == [("slow", TimeoutError, True), ("slow", TimeoutError, False)]
    totals = (await any_app.metrics())["slow"]
    assert (totals.succeeded, totals.retrying, totals.failed) == (1, 1, 1) and totals.run_ms >= 38
    assert await any_app.discard(*await any_app.dead_letters()) == 1
    assert await any_app.dead_letters() == []


async def test_purge_discards_only_the_named_queues(any_app):
    for options in ({}, {"delay": 60}, {"queue": "other"}):
        await any_app.ref("task", **options).enqueue()
    assert await any_app.purge("default") == 2
    assert list(await any_app.queue_sizes()) == ["other"]


async def test_lanes_order_jobs_across_queues_and_each_is_first_in_first_out(any_app):
    order = []

    @any_app.task
    async def note(label):
        order.append(label)

    for label, lane, queue in [("low", "low", "a"), ("first", None, "a"), ("second", "default", "a")]:
        await note.options(priority=lane, queue=queue).enqueue(label)
    await note.options(priority="high", queue="b").enqueue("high")
    await any_app.run(burst=True, concurrency=1, queues=["a", "b"])
    assert order == ["high", "first", "second", "low"]


async def test_a_long_queue_does_not_starve_another(app):
    order = []

    @app.task
    async def note(label):
        order.append(label)
        await asyncio.sleep(0.002)

    await app.enqueue_many(note.options(queue="long").call("long") for _ in range(50))
    await note.options(queue="short").enqueue("short")
    await app.run(burst=True, concurrency=1, queues=["long", "short"])
    assert order.index("short") <= 2


async def test_a_worker_takes_only_its_queues_and_not_paused_ones(any_app):
    task = any_app.task(name="task", queue="mail")(lambda: 1)
    mail, other = await task.enqueue(), await task.options(queue="other").enqueue()
    await any_app.pause("mail")
    await any_app.run(burst=True)
    assert await any_app.queue_size() == 2
    await any_app.pause("mail", False)
    await any_app.run(burst=True)
    assert (await mail.status(), await other.status()) == ("succeeded", "queued")
    assert (await any_app.queue_size("other"), await any_app.queue_size("mail")) == (1, 0)


async def test_a_burst_finishes_its_retries_and_leaves_later_jobs(app):
    task = app.task(name="task", retries=1, backoff=0.2)(lambda: 1 / (current_task().attempt - 1))
    now, later = await task.enqueue(), await task.options(delay=3600).enqueue()
    await app.run(burst=True)
    assert (await now.status(), await later.status()) == ("succeeded", "scheduled")


async def test_results_are_kept_as_long_as_asked(app):
    task = app.task(name="task", keep_result=100)(lambda: 1)
    kept, dropped = await task.enqueue(), await task.options(keep_result=0).enqueue()
    await app.run(burst=True)
    assert 0 < app.store.run(command("TTL", f"{app.store.prefix}result:{kept.id}")) <= 100
    assert await dropped.status() == "unknown"


async def test_a_callers_id_may_be_used_twice_and_never_gives_the_old_result(app):
    runs = []
    task = app.task(name="task")(lambda value: runs.append(value) or value).options(job_id="order-7")
    await task.enqueue(1)
    job = await task.enqueue(2)
    await app.run(burst=True, concurrency=1)
    assert (job.id, runs) == ("order-7", [1, 2])
    assert await (await task.enqueue(3)).status() == "queued"


@pytest.mark.parametrize("options", [{}, {"delay": 3600}])
async def test_aborting_a_waiting_job_ends_it_at_once(any_app, options):
    events = []
    task = any_app.task(name="task")(lambda: events.append("ran"))
    task.on_failure(lambda context: events.append(type(context.error)))
    job = await task.options(**options).enqueue()
    assert await job.abort() is True
    assert (await job.status(), await any_app.queue_sizes()) == ("aborted", {})
    with pytest.raises(JobAborted):
        await job.result(0)
    assert await job.abort() is False
    await any_app.run(burst=True)
    assert events == [JobAborted]


@pytest.mark.parametrize("kind", ["async", "thread", "process"])
async def test_aborting_a_running_job_stops_it_and_it_is_not_retried(app, work, tmp_path, kind):
    started = tmp_path / "started"

    async def async_body():
        started.touch()
        await asyncio.Event().wait()

    def sync_body():
        started.touch()
        while True:
            time.sleep(0.01)

    timeout = 600 if kind == "process" else None
    task = app.task(retries=3, timeout=timeout)(async_body if kind == "async" else sync_body)
    await work(app, concurrency=1)
    job = await task.enqueue()
    await eventually(started.exists)
    assert await job.status() == "running"
    assert await job.abort() is True
    with pytest.raises(JobAborted):
        await job.result(60)
    assert (await app.queue_sizes(), await app.dead_letters()) == ({}, [])


async def test_dead_letters_are_listed_and_replayed(any_app):
    stock = []
    take = any_app.task(name="take")(lambda: stock.pop())
    job, other = await take.enqueue(), await any_app.task(name="other")(lambda: 1 / 0).enqueue()
    await any_app.run(burst=True)
    assert {letter.id for letter in await any_app.dead_letters()} == {job.id, other.id}
    (letter,) = await any_app.dead_letters(name="take")
    assert (letter.queue, letter.reason) == ("default", "IndexError: pop from empty list")
    stock.append("widget")
    assert [await any_app.replay(letter), await any_app.replay(letter)] == [1, 0]
    assert await job.status() == "queued"
    await any_app.run(burst=True)
    assert await job.result(0) == "widget"
    assert any_app.store.run(dead_letters.totals()) == (1, 0)


async def test_an_unknown_task_waits_for_a_worker_that_has_it(app, new_app, work):
    job = await app.send("new", 20)
    await work(app)

    async def was_put_off():
        [(state, delivery)] = await app.store.arun(queries.deliveries(job.id))
        return state == "queued" and delivery.deferred_since

    await eventually(was_put_off)
    newer = new_app(namespace=app.namespace)
    newer.task(name="new")(lambda value: (value + 1, current_task().attempt))
    await (await app.workers())[0].stop()
    await work(newer)
    assert await job.result(60) == (21, 1)


async def test_an_unknown_task_is_a_dead_letter_in_the_end(app, work, monkeypatch):
    monkeypatch.setattr(attempt, "UNKNOWN_TASK_PATIENCE", 0.1)
    await work(app)
    with pytest.raises(JobFailed, match="NotRegistered"):
        await (await app.send("never")).result(60)
    assert [letter.name for letter in await app.dead_letters()] == ["never"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"delay": -1}, "delay must be 0 or more"),
        ({"delay": "5 s"}, "delay must be a number of seconds"),
        ({"delay": float("nan")}, "delay must be a number of seconds"),
        ({"timeout": 0}, "timeout must be more than 0"),
        ({"retries": 1.5}, "retries must be a whole number"),
        ({"at": datetime(2030, 1, 1)}, "time zone"),
        ({"at": datetime.now(UTC), "delay": 1}, "not both"),
        ({"job_id": "a\tb"}, "control characters"),
        ({"queue": ""}, "queue must be"),
        ({"job_id": "a", "unique": True}, "unique job's id"),
        ({"retrys": 1}, "Did you mean 'retries'"),
    ],
)
def test_a_bad_option_is_refused_by_name(app, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        app.ref("task").options(**options)
