"""Saving and handing back, on real workers. SHIM_TEST_ALL_POOLS=1 tries each pool in each mode."""

import os
import signal

import pytest

from shim import JobFailed
from shim.compat.exceptions import WorkerLostError
from shim.core.model.effects import Envelope, Put
from shim.core.ops import transfer, transitions
from shim.core.payload import codec
from shim.core.redis.requests import Command, Key
from tests.long_jobs.__main__ import through_deploys
from tests.long_jobs.fleet import Fleet
from tests.support.waiting import wait_until

USUAL = [("native", "asyncio"), ("standalone", "prefork"), ("bridged", "asyncio")]
CELERY_POOLS = ("prefork", "threads", "gevent", "asyncio")
EVERY = [("native", "asyncio"), ("native", "prefork")]
EVERY += [(mode, pool) for mode in ("standalone", "bridged") for pool in CELERY_POOLS]
pools = pytest.mark.parametrize(("mode", "pool"), EVERY if os.environ.get("SHIM_TEST_ALL_POOLS") else USUAL)


@pytest.fixture
def fleet(mode, redis_url, new_redis_url):
    with Fleet(mode, redis_url, new_redis_url()) as made:
        yield made


def states(fleet):
    def count():
        return (yield Command(("HLEN", Key("saved"))))

    return fleet.core.store.run(count())


@pools
def test_a_deploy(fleet, mode, pool):
    old = fleet.worker("-c", "12", "--grace", "1", pool=pool)

    # These end on the old worker.
    assert fleet.result(fleet.send("flaky", 2)) == 2
    failing = fleet.send("flaky", 9)
    with pytest.raises((JobFailed, ValueError), match="on purpose"):
        fleet.result(failing)
    assert fleet.noted(failing) == ["from None", "from 1", "from 2"]
    message, kept = fleet.result(fleet.send("saves_too_much"))
    assert ("limit is 1,048,576" in message, kept) == (True, "small")
    wait_until(lambda: not states(fleet))
    fleet.notes.delete("errors")

    names = ["gated", "timed"] + ["awaits"] * (mode != "bridged" or pool == "asyncio")
    handed = [fleet.send(name) for name in names]
    first, second = fleet.send("ordered", "k"), fleet.send("ordered", "k")
    if mode == "native":
        flow = fleet.core.ref("gated").call().then(fleet.core.ref("double")).enqueue_sync()
    else:
        flow = (fleet.celery.signature("gated") | fleet.celery.signature("double")).delay()
    watches, repeatable = fleet.send("watches"), fleet.send("deaf_and_repeatable")
    saver, early = fleet.send("deaf", True), fleet.send("deaf", False)
    for job in (watches, repeatable, saver, early):
        fleet.noted(job, 1)
    wait_until(lambda: states(fleet) == len(handed) + 3)

    fleet.stop(old)
    assert fleet.result(watches) == "saw it"
    assert old.output().count("is handed back") == len(handed) + 2
    assert not fleet.notes.exists("errors")

    fleet.notes.set("gate", 1)
    fleet.worker("-c", "2", pool=pool)
    for job in (*handed, first):
        assert fleet.result(job) == 2
        assert fleet.noted(job) == ["from None, attempt 1", "saved", "from 1, attempt 1", "saved"]
    assert [fleet.result(job) for job in (second, flow, saver, repeatable)] == [1, 4, 2, None]
    assert fleet.notes.lrange("order", 0, -1) == [first.id, first.id, second.id]
    if mode == "native":
        assert fleet.result(early) is None
    else:
        with pytest.raises(WorkerLostError):
            fleet.result(early)
        assert fleet.noted(early) == ["started"]
    wait_until(lambda: not states(fleet))


@pytest.mark.parametrize(
    "mode", ["standalone", "bridged"][: 2 if os.environ.get("SHIM_TEST_ALL_POOLS") else 1]
)
def test_state_outlives_a_killed_worker_though_the_task_acknowledges_early(fleet):
    old, job = fleet.worker(pool="solo"), fleet.send("gated")
    fleet.noted(job, 2)
    fleet.stop(old)
    killed = fleet.worker(pool="solo")
    fleet.noted(job, 4)
    killed.signal(signal.SIGKILL)
    fleet.notes.set("gate", 1)
    fleet.worker(pool="solo")
    assert fleet.result(job) == 3


@pytest.mark.parametrize("mode", ["native"])
def test_a_job_that_was_taken_away_cannot_save(fleet):
    fleet.worker("-c", "1")
    job = fleet.send("saves_late")
    fleet.noted(job, 1)

    def take_claim_away():
        (worker,) = yield Command(("ZRANGE", Key("workers"), 0, -1))
        for consumer in (yield Command(("SMEMBERS", Key(f"crew:{worker.decode()}")))):
            yield Command(("HDEL", Key(f"held:{consumer.decode()}"), job.id))

    fleet.core.store.run(take_claim_away())
    fleet.notes.rpush("go", 1)
    assert fleet.noted(job, 2) == ["started", "ended"]
    assert not states(fleet)


@pytest.mark.parametrize("mode", ["native"])
def test_state_goes_with_a_job_that_is_aborted_or_purged_and_a_replay_starts_afresh(fleet):
    worker = fleet.worker(pool="asyncio")
    failing = fleet.send("flaky", 9)
    (letter,) = wait_until(fleet.core.dead_letters_sync)
    fleet.core.replay_sync(letter)
    assert fleet.noted(failing, 4)[3] == "from None"
    wait_until(fleet.core.dead_letters_sync)

    running, timed, waiting, _ = (fleet.send(name) for name in ("gated", "timed", "gated", "gated"))
    wait_until(lambda: states(fleet) == 4)
    running.abort_sync()
    timed.abort_sync()
    wait_until(lambda: states(fleet) == 2)
    fleet.stop(worker)
    waiting.abort_sync()
    assert states(fleet) == 1
    fleet.core.purge_sync("default")
    assert not states(fleet)


@pytest.mark.parametrize("mode", ["native"])
def test_state_goes_with_a_retry_that_leaves_for_celery(fleet):
    retry = Envelope("id", "gated", "default", b"call", delay=60, saved=codec.pack(1))
    fleet.core.store.run(transitions.enqueue([Put(retry)]))
    assert states(fleet) == 1
    fleet.core.store.run(transfer.export_jobs([b"id"]))
    (export,) = fleet.core.store.run(transfer.exports())
    assert (export.delivery.payload, states(fleet)) == (b"call", 0)


@pytest.mark.parametrize("mode", ["native"])
def test_a_job_repeats_no_step_through_deploys(fleet):
    figures = through_deploys(fleet, 30, 0.05, 2)
    assert (figures.repeated, figures.missing, figures.attempt) == (0, 0, 1)
    assert figures.handed_back
