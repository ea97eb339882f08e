"""Workers that serve a pattern or many queues, and what a claim costs beside other queues."""

from collections import Counter

import pytest

from shim.contrib.monitor.snapshot import snapshot
from shim.core.model import outcome, selection
from shim.core.model.delivery import Fate
from shim.core.ops import claims, leases
from shim.core.redis.requests import Key, command
from shim.core.worker.consumer import Consumer
from tests.core.test_lanes import Worker, send
from tests.support.waiting import eventually

MANY = [f"q{number}" for number in range(300)]
LANES = [{}, {"weights": {"high": 2}}]


def queues_of(attempts):
    return [attempt.delivery.queue for attempt in attempts]


def fill(app, queues, each=1):
    app.enqueue_many_sync(app.ref("job", queue=queue).call() for queue in queues for _ in range(each))


def commands(app, action):
    """How many commands Redis runs for the action, inside scripts too."""

    def total():
        info = app.store.run(command("INFO", "stats")).decode()
        return int(info.partition("total_commands_processed:")[2].split()[0])

    before = total()
    action()
    return total() - before


@pytest.mark.parametrize(
    ("entries", "served"),
    [
        (["t-*"], {"t-", "t-1", "t-1-eu", "t-*", "t-é"}),
        (["*-eu", "other"], {"t-1-eu", "other"}),
        (["t*1*u"], {"t-1-eu"}),
        ([r"t-\*"], {"t-*"}),
        (["t.[%*"], {"t.[%]"}),
        (["t-1*1"], set()),
        (["t-*", " not t-1*", "t-1"], {"t-", "t-1", "t-*", "t-é"}),
    ],
)
def test_redis_and_python_agree_on_what_matches(app, entries, served):
    names = ["t-", "t-1", "t-1-eu", "t-*", "t-é", "t.[%]", "xt-1", "other"]
    worker = Worker(app)
    worker.upkeep.info |= {"pool": "asyncio", "concurrency": 1, "started": 0}
    worker.upkeep.register(entries)
    fill(app, names[:4])
    early = worker.claim(20)
    fill(app, names[4:])
    assert set(queues_of(early + worker.claim(20))) == served
    assert {queue.name for queue in snapshot(app).queues if queue.workers} == served
    assert {name for name in names if name in selection.Selection(entries)} == served


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("queues", [["q*"], MANY])
def test_queues_take_turns_after_priority(new_app, lanes, queues):
    app = new_app(**lanes)
    worker = Worker(app, queues=queues)
    fill(app, ["q1", "q2", "q3"], 4)
    served = [queues_of(worker.claim())[0] for _ in range(6)]
    assert len(set(served)) == 3 and served[:3] == served[3:]
    app.pause_sync("q1")
    send(app, "q9", high=1)
    assert queues_of(worker.claim()) == ["q9"]
    assert Counter(queues_of(worker.claim(20))) == {"q2": 2, "q3": 2}
    app.pause_sync("q1", False)
    assert queues_of(worker.claim(20)) == ["q1"] * 2


def test_weights_and_limits_reach_every_matched_queue(new_app):
    app = new_app(weights={"high": 3})
    for queue in MANY[:10]:
        send(app, queue, high=6, low=2)
    worker = Worker(app, queues=["q*"])
    assert Counter(name for _ in range(40) for name in worker.names()) == {"high": 30, "low": 10}
    assert len(worker.claim(200)) == 40


@pytest.mark.parametrize("lanes", LANES)
def test_keyed_and_recovered_jobs_come_through_a_pattern(new_app, lanes):
    app = new_app(**lanes)
    job = app.task(name="job", key="tenant", concurrency=1)(lambda tenant: None)
    first, second = (Worker(app, queues=["q*"]) for _ in range(2))
    app.enqueue_many_sync(job.options(queue=f"q-{tenant}").call(tenant) for tenant in "abab")
    assert sorted(queues_of(first.claim(9))) == ["q-a", "q-b"]
    assert not second.claim(9)
    app.store.run(leases.recover(first.upkeep.id, None, Fate.LOST))
    attempts = second.claim(9)
    for fate in (Fate.LOST, Fate.FRESH):
        assert sorted(queues_of(attempts)) == ["q-a", "q-b"]
        assert {attempt.delivery.fate for attempt in attempts} == {fate}
        for attempt in attempts:
            second.slots[0].settle(attempt, outcome.finished([]))
        attempts = second.claim(9)
    assert not attempts
    app.store.run(leases.recover(second.upkeep.id, None, Fate.LOST))
    assert not app.store.run(command("KEYS", f"{app.store.prefix}[sr]e[la][ed][cy]*"))
    assert not app.store.run(command("EXISTS", Key("rules")))


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("queues", [["mine", "idle"], ["m*"], ["mine", *MANY], ["mine", "q*"]])
def test_a_claim_costs_the_same_beside_many_queues(new_app, lanes, queues):
    app = new_app(**lanes)
    worker = Worker(app, queues=queues)

    def cost():
        fill(app, ["mine"], 12)
        worker.claim()
        return commands(app, lambda: [worker.claim() for _ in range(10)])

    alone = cost()
    fill(app, MANY + [f"other{number}" for number in range(300)], 2)
    # A worker compares its heads with the namespace's every few seconds, which may fall in one of these.
    assert min(cost(), cost()) <= 1.25 * alone


def test_a_new_queues_first_job_wakes_a_sleeper(app):
    worker = Worker(app, queues=["q*"])
    [consumer] = worker.slots
    assert not worker.claim()
    fill(app, ["q-new"])
    app.store.run(consumer.sleep(30))
    assert claims.is_selection([consumer.woken_by])
    assert queues_of(worker.claim()) == ["q-new"]


async def test_a_worker_serves_queues_that_appear_later(any_app, work):
    job = any_app.task(name="job")(lambda: "ran")
    early = await job.options(queue="t-early").enqueue()
    await job.options(queue="other").enqueue()
    await any_app.run(burst=True, queues=["t-*"])
    assert await early.result(0) == "ran"
    await work(any_app, queues=["t-*"])
    await eventually(any_app.workers)
    assert await (await job.options(queue="t-late").enqueue()).result(60) == "ran"
    assert await any_app.queue_size() == 1


async def test_a_declared_queue_with_a_star_is_no_pattern(app):
    job = app.task(name="job", queue="a*")(lambda: "ran")
    jobs = [await job.enqueue(), await job.options(queue="ab").enqueue()]
    await app.run(burst=True)
    assert [await each.status() for each in jobs] == ["succeeded", "queued"]


def test_a_lanes_limit_does_not_hide_other_lanes_of_matched_queues(new_app):
    app = new_app(limits={"high": 1})
    for queue in MANY[:50]:
        send(app, queue, high=1)
    send(app, MANY[49], low=1)
    assert Worker(app, queues=["q*"]).names(10) == ["high", "low"]


def test_a_long_list_keeps_its_order_if_asked_to(app):
    host = Worker(app).slots[0]._host
    consumer = Consumer(host, "worker", "consumer", [*MANY, "z*"], 60, in_order=True)
    fill(app, ["z1", "z2", "q200", "q7"], 2)
    served = [queues_of(app.store.run(consumer.exchange(1)))[0] for _ in range(8)]
    assert served == ["q7", "q7", "q200", "q200", "z1", "z2", "z1", "z2"]
