"""Calls that share a job: by an idempotency key, by debounce, or by their arguments."""

import asyncio
import datetime
import uuid

import pydantic
import pytest

import shim
from shim import App, ConfigError, JobAborted, JobFailed
from shim.core.ops import queries, transfer, transitions
from shim.core.redis.requests import command
from tests.core.test_keys import recorder, stored_keys
from tests.support.waiting import eventually

HOUR = 3600


def stranger(app):
    """A producer that has none of the app's tasks."""
    other = App("memory://")
    other.store = app.store
    return other


async def delivery_of(app, job):
    ((_, delivery),) = await app.store.arun(queries.deliveries(job.id))
    return delivery


async def run_now(app, *jobs):
    await app.store.arun(transitions.make_due([(await delivery_of(app, job)).key for job in jobs]))
    await app.run(burst=True, concurrency=1)


async def life_of(app, pattern):
    (key,) = await app.store.arun(command("KEYS", f"{app.store.prefix}{pattern}"))
    return await app.store.arun(command("PTTL", key)) / 1000


async def test_an_idempotency_key_gives_the_first_job_even_after_its_end(any_app):
    note, seen = recorder(any_app, keep_result=5)
    other = any_app.task(name="other")(lambda: "other")
    once = note.options(idempotency_key="order\t7")
    first, *repeats = await asyncio.gather(*(once.enqueue("a", number) for number in range(5)))
    repeats += await any_app.enqueue_many([once.call("b"), once.call("c")])
    apart = await other.options(idempotency_key="order\t7").enqueue()
    await any_app.run(burst=True)
    repeats += [
        once.enqueue_sync("d"),
        await stranger(any_app).ref("note", idempotency_key="order\t7").enqueue(),
    ]
    assert set(repeats) == {first} and await repeats[-1].result(0) == 0 and await apart.result(0) == "other"
    assert (seen, await any_app.queue_size()) == ([("a", 0)], 0)
    assert await life_of(any_app, f"result:{first.id}") > 23 * HOUR


async def test_a_repeat_gets_a_failure_or_an_abort_too_until_the_window_ends(app):
    fail = app.task(name="fail")(lambda: 1 / 0)
    failed = fail.options(idempotency_key=1, job_id="chosen")
    aborted = fail.options(idempotency_key=uuid.uuid4())
    await failed.enqueue()
    await (await aborted.enqueue()).abort()
    await app.run(burst=True)
    with pytest.raises(JobFailed, match="ZeroDivision"):
        await (await failed.enqueue()).result(0)
    with pytest.raises(JobAborted):
        await (await aborted.enqueue()).result(0)
    brief = fail.options(idempotency_key=2, idempotency_window=datetime.timedelta(milliseconds=50))
    first = await brief.enqueue()

    async def is_new():
        return await brief.enqueue() != first

    await eventually(is_new)


@pytest.mark.parametrize("size", [2, 250])
async def test_a_workflow_with_an_idempotency_key_is_sent_once(any_app, size):
    note, seen = recorder(any_app)
    total = any_app.task(name="total")(lambda numbers: sum(numbers))
    flow = shim.gather(note.call("a", 1) for _ in range(size)).then(total.options(idempotency_key="k"))
    first = await flow.enqueue()
    repeat, plain = await any_app.enqueue_many([flow, note.call("plain")])
    assert repeat == first != plain and await any_app.queue_size() == size + 1
    await any_app.run(burst=True)
    assert await (await flow.enqueue()).result(0) == size == len(seen) - 1
    assert not await stored_keys(any_app) & {"once", "jobs", "barrier", "staged"}


async def test_debounced_calls_become_one_run_for_each_key(any_app):
    note, seen = recorder(any_app, key="tenant", debounce=HOUR)
    jobs = await asyncio.gather(*(note.enqueue("ab"[number % 2], number) for number in range(6)))
    due = (await delivery_of(any_app, jobs[0])).due
    await asyncio.sleep(0.01)
    jobs += await any_app.enqueue_many(note.call("ab"[number % 2], number) for number in range(6, 500))
    assert len(set(jobs)) == 2 and await jobs[0].status() == "scheduled"
    assert (await delivery_of(any_app, jobs[0])).due > due
    await run_now(any_app, *jobs[:2])
    assert sorted(seen) == [("a", 498), ("b", 499)]
    assert [await job.result(0) for job in jobs[:4]] == [498, 499] * 2
    assert not await stored_keys(any_app) & {"shared", "twins", "jobs", "places", "waiting"}


async def test_max_wait_bounds_steady_calls_and_a_calls_delay_still_holds(app):
    note, _ = recorder(app, debounce=HOUR, max_wait=60)
    job = await note.enqueue("a")
    due = (await delivery_of(app, job)).due
    assert due <= await app.store.arun(queries.now()) + 60.002  # A delay is rounded up.
    assert await note.options(queue="other").enqueue("b") == job
    moved = await delivery_of(app, job)
    assert (moved.due, moved.queue, list(await app.queue_sizes())) == (due, "other", ["other"])
    assert await note.options(delay=2 * HOUR).enqueue("c") == job
    assert (await delivery_of(app, job)).due > due + HOUR


@pytest.mark.parametrize("options", [{}, {"key": "tenant", "ordered": True}, {"concurrency": 1}])
async def test_a_due_job_takes_the_last_call_and_a_call_during_a_run_leads_to_another(app, work, options):
    seen, gate = [], asyncio.Event()

    @app.task(debounce=0.001, **options)
    async def save(tenant: str, number: int):
        seen.append(number)
        await gate.wait()
        return number

    await work(app, concurrency=1)
    first = await save.enqueue("a", 1)
    await eventually(lambda: seen)
    second = await save.enqueue("a", 2)

    async def is_due():
        return await second.status() == "queued"

    await eventually(is_due)
    assert await save.options(debounce=HOUR).enqueue("a", 3) == second != first
    gate.set()
    assert (await first.result(60), await second.result(60), seen) == (1, 3, [1, 3])


async def test_no_call_is_lost_in_a_race_with_the_claim(app, work):
    note, seen = recorder(app, debounce=0.002, max_wait=0.004, concurrency=1)
    await work(app)
    jobs = [await note.enqueue("a", number) for number in range(300)]
    last = {job: number for number, job in enumerate(jobs)}
    assert {job: await job.result(60) for job in last} == last and len(seen) == len(last)


async def test_a_retry_keeps_its_arguments(app, work):
    fail = app.task(name="fail", debounce=0.001, retries=1, backoff=HOUR)(lambda number: 1 / 0)
    await work(app)
    first = await fail.enqueue(1)

    async def has_failed():
        return (await delivery_of(app, first)).attempt == 2

    await eventually(has_failed)
    assert await fail.enqueue(2) != first


@pytest.mark.parametrize("how", ["abort", "purge", "export", "expire"])
async def test_after_a_debounced_job_is_gone_a_call_starts_afresh(any_app, how):
    note, seen = recorder(any_app, debounce=HOUR)
    job = await note.options(expires=0.001 if how == "expire" else None).enqueue("a")
    if how == "abort":
        await job.abort()
    elif how == "purge":
        await any_app.purge("default")
    elif how == "export":
        await any_app.store.arun(transfer.export_jobs([(await delivery_of(any_app, job)).key]))
    else:
        await asyncio.sleep(0.01)
        await run_now(any_app, job)
    assert "shared" not in await stored_keys(any_app)
    assert await note.enqueue("a") != job and not seen


async def test_an_idempotency_key_stands_for_the_job_that_its_call_joined(app):
    note, _ = recorder(app, debounce=HOUR)
    job, once = await note.enqueue("a"), note.options(idempotency_key="k")
    assert await once.enqueue("b") == await once.enqueue("c") == job


async def test_mistakes_are_refused_by_name(app):
    note, _ = recorder(app, debounce=1)
    alone = note.options(debounce=None)
    two_keys = shim.gather(alone.options(idempotency_key=key).call("a") for key in "xy")
    for mistake, message in [
        (lambda: note.options(job_id="a"), "debounce=None"),
        (lambda: note.options(unique=True), "unique=False"),
        (lambda: note.options(debounce=-1), "debounce"),
        (lambda: note.options(idempotency_key=""), "not empty"),
        (lambda: note.options(idempotency_window=0), "idempotency_window"),
        (lambda: app.task(max_wait=1), "debounce="),
        (lambda: app.task(idempotency_key="a"), "Unknown option"),
        (shim.gather([note.call("a")]).enqueue_sync, "debounce=None"),
        (two_keys.enqueue_sync, "one idempotency_key"),
    ]:
        with pytest.raises(ConfigError, match=message):
            mistake()
    assert not await app.queue_sizes()


async def test_a_unique_call_ignores_its_spelling_and_a_producer_by_name_agrees(any_app):
    task = any_app.task(name="task", unique=True)(lambda x, y=0, z="z", *, full=False: None)
    await any_app.run(burst=True)
    by_name = stranger(any_app).ref("task")
    jobs = set()
    for sender in (task, by_name):
        same = [sender.call(1), sender.call(x=1), sender.call(1, 0), sender.call(1, z="z", y=0, full=False)]
        jobs |= {await call.enqueue() for call in same}
    assert len(jobs) == 1
    assert await task.enqueue(1, 0, "other") == await by_name.enqueue(z="other", x=1)
    different = [(1, False), (1, 0.0), (1, "z"), (2,)]
    jobs |= {await task.enqueue(*args) for args in different} | {
        await by_name.options(unique=False).enqueue(1)
    }
    assert len(jobs) == 6


async def test_a_producer_by_name_sends_keys_and_debounces(app):
    note, seen = recorder(app, key="tenant", debounce=HOUR)
    app.task(name="computed", key=lambda tenant: tenant, debounce=HOUR)(lambda tenant: None)
    await app.run(burst=True)
    other, job = stranger(app), await note.enqueue("a", 1)
    assert set(await asyncio.gather(*(other.send("note", "a", number) for number in range(9)))) == {job}
    assert other.send_sync("note", number=9, tenant="a") == job != await other.send("note", "b")
    await run_now(app, job)
    assert seen == [("a", 9)]
    jobs = await other.enqueue_many(other.ref("computed").call(tenant) for tenant in "aba")
    assert jobs[0] == jobs[2] != jobs[1]


async def test_secret_defaults_are_not_published(app):
    @app.task(name="task", key="account")
    def task(
        account=pydantic.SecretStr("a"),  # noqa: B008
        code: pydantic.SecretStr = "b",
        api_token="c",
        url="redis://:d@host",
        mode="plain",
    ): ...

    await app.run(burst=True)
    other = stranger(app)
    await other.send("task")
    profile = other.published.get("task")
    assert (list(profile.defaults), profile.default_key) == (["mode"], "")
    assert "plain" not in profile.encode()
