"""Corrupt and foreign data in a namespace, and the bounds on what is kept."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shim
from shim import App, JobFailed, PayloadError, ResultTimeout
from shim.core.model.effects import MAX_PAYLOAD, Append, Envelope, Put
from shim.core.ops import dead_letters, queries, tables, transitions
from shim.core.redis.requests import Key, command
from tests.faults.machine import new_consumer, recover
from tests.faults.site import Site
from tests.support.waiting import eventually, wait_until


@pytest.fixture
def app(redis_url):
    app = App(redis_url)

    @app.task(name="echo")
    async def echo(value: object) -> object:
        return value

    return app


def plant(app, verb, key, *args):
    return app.store.run(command(verb, Key(key), *args))


async def drain(app):
    await asyncio.wait_for(app.run(burst=True, queues=["default", "other"]), 60)


def reasons(app):
    return sorted(letter.reason for letter in app.dead_letters_sync())


RECORDS = [b"", b"junk", b"\xff" * 50, b"1\t1\t0\t\t\t\tid\t\xff\tdefault\t300\tnative\t\t\t\n"]


@pytest.mark.parametrize("record", [*RECORDS, None])
@pytest.mark.parametrize("place", ["ready", "scheduled", "blocked"])
async def test_a_corrupt_record_is_set_aside_and_its_batch_goes_on(app, place, record):
    echo = app.tasks["echo"]
    calls = {
        "ready": echo.call(0),
        "scheduled": echo.options(delay=60).call(0),
        "blocked": echo.call(0).then(echo),
    }
    before, broken, after = await app.enqueue_many([echo.call(1), calls[place], echo.call(2)])
    plant(app, *(("HDEL", "jobs", broken.id) if record is None else ("HSET", "jobs", broken.id, record)))
    app.store.run(transitions.make_due([broken.id.encode()]))
    await drain(app)
    assert (await before.result(0), await after.result(0)) == (1, 2)
    [letter] = await app.dead_letters()
    assert (letter.id, letter.reason) == (broken.id, "Corrupt: its record cannot be read")
    assert plant(app, "HLEN", "jobs") == 0


@pytest.mark.parametrize("end", ["purge", "corrupt"])
def test_whoever_waits_on_a_job_that_vanishes_is_told(app, end):
    job = app.send_sync("echo", 1)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(job.result_sync)
        wait_until(lambda: app.store.run(command("PUBSUB", "CHANNELS", f"*{job.id}")))
        if end == "purge":
            app.store.run(transitions.purge(["default"]))
        else:
            plant(app, "HSET", "jobs", job.id, "junk")
            asyncio.run(drain(app))
        with pytest.raises(ResultTimeout, match="unknown"):
            waiter.result(60)


@pytest.mark.parametrize("kind", ["asyncio", "early"])
def test_a_member_with_a_corrupt_payload_fails_its_chord(redis_url, kind):
    with Site(kind, redis_url) as site:
        job = site.fan_in([("broken",), ("sound",)], "callback")
        key = site.run(queries.ready(site.core.default_queue))[0].key
        head = plant(site.core, "HGET", "jobs", key).partition(b"\n")[0]
        plant(site.core, "HSET", "jobs", key, head + b"\n\xc1junk")
        site.worker()
        with pytest.raises(
            JobFailed if site.is_native else Exception,
            match=r"(?i)could not be read|not a Celery message|corrupt",
        ):
            site.result(job)
        site.wait_until_settled()
        assert site.starts() == {"sound": 1}
        assert [letter.id for letter in site.letters()] == [key.decode()]


@pytest.mark.parametrize("score", ["-inf", "-1", "0.5", "1e300", "+inf"])
async def test_a_foreign_member_with_any_score_is_set_aside(app, score):
    jobs = await app.enqueue_many(
        app.tasks["echo"].options(queue=queue).call(1) for queue in ("default", "other")
    )
    plant(app, "ZADD", "ready:default", score, "stranger")
    plant(app, "ZADD", "scheduled", 1, "\tlimit\tjunk", 1, "\tunknown\ttimer", "+inf", "never")
    assert (await app.queue_sizes())["other"].ready == 1
    await drain(app)
    assert [await job.result(0) for job in jobs] == [1, 1]
    assert len(reasons(app)) == 2


KEYS = "meta jobs ready:default heads wake:default scheduled parked waiting stops recorded revoked paused"
KEYS += " workers roster dead letters expiries feed:history:setbacks feed:progress table:totals"
KEYS += " slots:limited starts:limited rules timers offers:default keys:limited lines:limited"


@pytest.mark.parametrize("key", KEYS.split())
async def test_a_key_of_the_wrong_type_is_moved_aside_and_no_job_is_lost(app, key):
    @app.task(name="limited", concurrency=1, rate="100/s", retries=1, backoff=0.01)
    async def limited(fails: bool) -> int:
        shim.current_task().progress(1)
        await asyncio.sleep(0.01)
        if fails:
            raise ValueError
        return 1

    plant(app, "SET", key, "not ours")
    gathered = await shim.gather([limited.call(False)] * 3).enqueue()
    failing = await limited.enqueue(True)
    await drain(app)
    await drain(app)  # The first may end before it has turned its last note into a letter.
    assert await gathered.result(0) == [1, 1, 1]
    assert await failing.status() == "failed"
    assert plant(app, "GET", f"foreign:{key}") == b"not ours"
    foreign, failure = reasons(app)
    assert foreign.startswith(f"Foreign: {app.store.prefix}{key} ") and failure.startswith("ValueError")


async def test_a_count_that_is_no_number_starts_again(app):
    plant(app, "HSET", "meta", "sequence", "junk")
    job = await app.send("echo", 1)
    await drain(app)
    assert await job.result(0) == 1
    assert "sequence" in reasons(app)[0]


async def test_junk_on_the_control_channel_does_not_stop_a_worker(app, stack):
    stack.callback(asyncio.create_task(app.run()).cancel)
    assert await (await app.send("echo", 1)).result(60) == 1
    for junk in (
        b"\xff",
        b"[]",
        b"{}",
        b"[" * 100_000,
        b'{"id":1,"command":[],"arguments":1,"to":null,"reply":{}}',
    ):
        await app.store.arun(command("PUBLISH", f"{app.store.channels}control", junk))
    [worker] = await app.workers()
    before = time.monotonic()
    assert await (await app.send("echo", 2)).result(60) == 2
    assert await eventually(lambda: worker.idle(60)) <= time.monotonic() - before


def test_a_payload_past_the_limit_is_refused_before_it_is_sent(redis_url):
    for kind in ("asyncio", "early"):
        with Site(kind, redis_url) as site:
            with pytest.raises(PayloadError, match="limit is 67,108,864"):
                site.send("work", "x" * (MAX_PAYLOAD + 1))
            assert site.live_jobs() == 0


async def test_a_discarded_letter_takes_its_barrier_with_it(app):
    @app.task
    async def fail(_: object) -> None:
        raise ValueError

    await app.tasks["echo"].call(1).then(fail).enqueue()
    await drain(app)
    [letter] = await app.dead_letters()
    assert plant(app, "EXISTS", f"barrier:{letter.delivery.waits_on}")
    app.store.run(dead_letters.discard([letter]))
    assert not plant(app, "EXISTS", f"barrier:{letter.delivery.waits_on}")


def test_a_feed_is_bounded_and_its_trimming_is_counted(app):
    app.store.run(transitions.enqueue([Append("news", b"item", 100, 60)] * 1000))
    kept = plant(app, "XLEN", "feed:news")
    assert 100 <= kept <= 200
    assert app.store.run(tables.read("trimmed")) == {"news": str(1000 - kept)}


async def test_a_job_that_expired_does_not_run_when_its_finalizer_is_lost(app):
    app.store.run(transitions.enqueue([Put(Envelope("late", "echo", "default", b"", expires_at=1))]))
    consumer = new_consumer(app, "worker", "consumer", ["default"])
    app.store.run(consumer.exchange(1))
    app.store.run(recover("worker", ""))
    [(_, delivery)] = app.store.run(queries.deliveries("late"))
    assert delivery.fate == "expired"
