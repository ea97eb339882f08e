"""Keys: limits for each, turns between them, and order within one."""

import asyncio
import collections
import dataclasses
import enum
import time
import types
import uuid

import pydantic
import pytest

import shim
from shim import App, ConfigError, JobFailed, current_task
from shim.core.api.keys import stored_key
from shim.core.model import line_key
from shim.core.model.delivery import Fate
from shim.core.ops import leases, queries, transfer
from shim.core.redis.requests import command
from shim.core.worker.consumer import Consumer
from tests.support.waiting import eventually


def recorder(app, **options):
    """A task that notes its calls."""
    seen = []

    @app.task(name="note", **options)
    async def note(tenant: str, number: int = 0) -> int:
        seen.append((tenant, number))
        return number

    return note, seen


def by_name(app):
    """A producer that has none of the app's tasks, and knows nothing that its workers publish."""
    other = App("memory://")
    other.store = app.store
    return other


async def stored_keys(app):
    keys = await app.store.arun(command("KEYS", f"{app.store.prefix}*"))
    return {key.decode().removeprefix(app.store.prefix).partition(":")[0] for key in keys}


async def test_keys_take_turns_and_leave_nothing_behind(any_app):
    note, seen = recorder(any_app, key="tenant", keep_result=False)
    await any_app.enqueue_many([note.call("big", number) for number in range(20)])
    await any_app.enqueue_many([note.call("small", number) for number in range(3)])
    assert await any_app.queue_size() == 23
    await any_app.run(burst=True, concurrency=1)
    assert [tenant for tenant, _ in seen[:7]] == ["big", "small"] * 3 + ["big"]
    assert [number for tenant, number in seen if tenant == "big"] == list(range(20))
    assert await stored_keys(any_app) <= {"meta", "sent", "wake", "table", "feed", "profiles"}


async def test_a_new_key_is_next_however_long_another_has_run(app, work):
    seen, gate = [], asyncio.Event()

    @app.task(key="tenant")
    async def job(tenant: str):
        seen.append(tenant)
        await gate.wait()

    await app.enqueue_many(job.call("big") for _ in range(50))
    await work(app, concurrency=1)
    await eventually(lambda: seen)
    small = await job.enqueue("small")
    gate.set()
    await small.result(60)
    assert seen[:2] == ["big", "small"]


@pytest.mark.parametrize("queues", [["default"], ["default", "other"]])
async def test_a_line_and_a_plain_backlog_starve_neither(app, queues):
    note, seen = recorder(app, key="tenant", concurrency=1)
    plain = app.task(name="plain")(lambda: seen.append("plain"))
    calls = [plain.call()] * 3 + [note.call("early", number) for number in range(5)] + [plain.call()] * 20
    for call in [*calls, note.call("late")]:
        await call.enqueue()
    await app.run(burst=True, concurrency=1, queues=queues)
    assert seen[:3] == ["plain"] * 3
    assert set(seen[3:9]) == {("late", 0), *(("early", number) for number in range(5))}


async def test_limits_hold_for_each_key_and_for_the_whole_task(any_app, work):
    running, most, gate = collections.Counter(), collections.Counter(), asyncio.Event()

    @any_app.task(key="tenant", concurrency=2, total_concurrency=5)
    async def job(tenant: str):
        for name in (tenant, "all"):
            running[name] += 1
            most[name] = max(most[name], running[name])
        await gate.wait()
        running.subtract((tenant, "all"))

    for _ in range(2):
        await work(any_app)
    jobs = await any_app.enqueue_many(job.call("a") for _ in range(6))
    await eventually(lambda: running["a"] == 2)
    size = (await any_app.queue_sizes())["default"]
    assert (size.ready, size.throttled) == (0, 4)
    jobs += await any_app.enqueue_many(job.call(tenant) for tenant in "bc" * 6)
    await eventually(lambda: running["all"] == 5)
    assert await any_app.queue_size() == 0
    gate.set()
    for each in jobs:
        await each.result(60)
    assert (most["all"], max(most[tenant] for tenant in "abc")) == (5, 2)


async def test_a_rate_holds_for_each_key(any_app, work):
    note, seen = recorder(any_app, key="tenant", rate="2/h")
    await work(any_app)
    await any_app.enqueue_many(note.call(tenant, number) for tenant in "ab" for number in range(5))
    await (await note.enqueue("c")).result(60)
    await eventually(lambda: len(seen) == 5)
    assert sorted(seen) == [("a", 0), ("a", 1), ("b", 0), ("b", 1), ("c", 0)]
    assert (await any_app.queue_sizes())["default"].throttled == 6


async def test_a_total_rate_spaces_the_starts_of_all_keys(app):
    starts = []
    job = app.task(name="job", key="tenant", total_rate=(2, 0.2))(lambda tenant: starts.append(time.time()))
    sent = time.time()
    await app.enqueue_many(job.call(tenant) for tenant in range(6))
    await app.run(burst=True)
    assert len(starts) == 6
    assert all(start >= sent + index // 2 * 0.2 - 0.002 for index, start in enumerate(sorted(starts)))


async def test_a_backlog_follows_the_newest_workers_limit_and_the_older_once_that_has_left(new_app, work):
    old = new_app()
    new = new_app(namespace=old.namespace)
    slow, seen = recorder(old, key="tenant", rate="1/h")
    _, seen_by_new = recorder(new, key="tenant")
    await work(old)
    jobs = await old.enqueue_many(slow.call(str(number % 250), number) for number in range(750))
    await eventually(lambda: len(seen) == 250)
    worker = await work(new)
    for job in jobs:
        await job.result(60)
    assert len(seen) + len(seen_by_new) == 750

    worker.cancel()
    await asyncio.gather(worker, return_exceptions=True)
    await slow.enqueue("0")
    await (await slow.enqueue("fresh")).result(60)
    assert (await old.queue_sizes())["default"].throttled == 1


async def test_a_task_that_is_declared_while_its_worker_runs_keeps_its_limit(app, work):
    await work(app)
    note, _ = recorder(app, rate="1/h")
    first, _ = await app.enqueue_many([note.call("a"), note.call("b")])
    await first.result(60)
    assert (await app.queue_sizes())["default"].throttled == 1


@pytest.mark.parametrize("sent", [2, 5])
async def test_jobs_that_were_claimed_as_their_task_was_declared_keep_their_order(app, sent):
    consumer = Consumer(types.SimpleNamespace(app=app, resources=None), "early", "early", ["default"], 3600)
    await app.store.arun(consumer.exchange(0))
    for number in range(sent):
        await by_name(app).ref("note").enqueue("a", number)

    steps = consumer.exchange(3)
    request = next(steps)
    _, seen = recorder(app, concurrency=1)

    def the_rest():
        with pytest.raises(StopIteration) as end:
            steps.send((yield request))
        return end.value.value

    assert await app.store.arun(the_rest()) == []
    await app.store.arun(consumer.exchange(0))
    await app.run(burst=True)
    assert seen == [("a", number) for number in range(sent)]


@pytest.mark.parametrize("producer", ["typed", "by name", "mixed"])
async def test_an_ordered_key_keeps_its_order_through_retries_and_failures(any_app, work, producer):
    seen, running = collections.defaultdict(list), set()

    @any_app.task(name="apply", key=lambda event: event["account"], ordered=True, retries=1, backoff=0.02)
    async def apply(event: dict, note: str = ""):
        account, number = event["account"], event["number"]
        seen[account].append("overlap" if account in running else number)
        running.add(account)
        await asyncio.sleep(0)
        running.remove(account)
        if number == 5 or (number, current_task().attempt) == (2, 1):
            raise ValueError

    stranger = by_name(any_app).ref("apply")
    senders = {"typed": [apply], "by name": [stranger], "mixed": [apply, stranger, stranger]}[producer]
    jobs = []
    for number in range(12):
        if number == 6:
            for _ in range(2):
                await work(any_app, concurrency=3)
        sender = senders[number % len(senders)].options(priority=("low", "high")[number % 2])
        jobs += [await sender.enqueue({"account": account, "number": number}) for account in "xyz"]
    for job in jobs[-3:]:
        await job.result(60)
    assert seen == {account: [0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10, 11] for account in "xyz"}


async def test_jobs_that_waited_before_a_task_became_ordered_go_first(app):
    note, seen = recorder(app, key="tenant", ordered=True)
    plain = app.task(name="plain")(lambda: None)
    await app.enqueue_many(plain.call() for _ in range(1200))
    await by_name(app).send("note", "a", 1)
    await note.options(priority="high").enqueue("a", 2)
    await app.run(burst=True)
    assert seen == [("a", 1), ("a", 2)]


async def test_a_delayed_call_keeps_its_place_in_the_order(app, work):
    note, seen = recorder(app, key="tenant", ordered=True)
    first = await note.options(delay=3600).enqueue("a", 1)
    second = await note.options(delay=0.05).enqueue("a", 2)
    third = await note.enqueue("a", 3)
    assert await first.status() == "scheduled"
    await app.run(burst=True)
    assert seen == []
    await work(app)
    assert await first.abort()
    assert (await second.result(60), await third.result(60)) == (2, 3)
    assert seen == [("a", 2), ("a", 3)]


async def test_abort_purge_pause_expiry_and_priority_work_on_keyed_jobs(any_app):
    note, seen = recorder(any_app, key="tenant", concurrency=1)
    paused = note.options(queue="paused")
    await any_app.pause("paused")
    await paused.enqueue("a", 0)
    await note.enqueue("a", 1)
    aborted, expired = await note.enqueue("a", 2), await note.options(expires=0).enqueue("a", 3)
    await note.options(priority="high").enqueue("a", 4)
    assert await aborted.abort()
    await any_app.run(burst=True, queues=["default", "paused"])
    assert seen == [("a", 4), ("a", 1)]
    assert (await aborted.status(), await expired.status()) == ("aborted", "failed")
    assert await any_app.purge("paused") == 1
    assert not await stored_keys(any_app) & {"jobs", "line", "keys", "offers", "turns", "busiest"}


async def test_lanes_with_weights_and_limits_take_keyed_jobs(new_app):
    app = new_app(weights={"high": 2, "low": 1}, limits={"low": 1})
    note, seen = recorder(app, key="tenant")
    await app.enqueue_many(
        note.options(priority=lane).call(lane) for lane in ("low", "high") for _ in range(6)
    )
    await app.run(burst=True, concurrency=1)
    assert collections.Counter(lane for lane, _ in seen[:6]) == {"high": 4, "low": 2}
    assert len(seen) == 12


async def test_a_workflows_step_takes_its_key_from_the_step_before(any_app, work):
    note, _ = recorder(any_app, key="tenant", rate="1/h")
    name = any_app.task(name="name")(lambda tenant: tenant)
    await work(any_app)
    both = shim.gather(name.call(tenant).then(note, 1) for tenant in "ab")
    assert await (await both.enqueue()).result(60) == [1, 1]
    again = await name.call("a").then(note, 2).enqueue()

    async def waits_under_its_key():
        [(state, job)] = await any_app.store.arun(queries.deliveries(again.id))
        return (state, job.line_key) == ("queued", "a")

    await eventually(waits_under_its_key)


async def test_a_callers_key_replaces_the_tasks_and_survives_a_replay(app):
    @app.task(key="tenant")
    async def job(tenant: str):
        raise ValueError

    await job.options(key="acme\tinc").enqueue("ignored")
    await app.run(burst=True)
    await app.replay(*await app.dead_letters())
    _, [scanned] = await app.store.arun(transfer.scan_jobs())
    assert line_key.decode(scanned.delivery.line_key) == "acme\tinc"


async def test_jobs_of_an_unknown_name_wait_in_line_for_a_worker_that_has_it(new_app, work):
    old = new_app()
    new = new_app(namespace=old.namespace)
    known = old.task(name="known")(lambda: "ran")
    await old.enqueue_many(old.ref("note").call("a", number) for number in range(1000))
    await work(old, concurrency=1)
    assert await (await known.enqueue()).result(60) == "ran"
    assert (await old.queue_sizes())["default"].ready + (await old.queue_sizes())["default"].throttled >= 999
    _, seen = recorder(new)
    await work(new, concurrency=1)
    await eventually(lambda: len(seen) == 1000)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Event:
    account: str


def test_a_key_is_text_and_stays_text():
    keys = ["", "%", "%25", "a\tb", "a\nb", "a b", "{x}", "*", "é", "\ud800", "x" * 500, "x" * 501, "None"]
    assert len(set(map(stored_key, keys))) == len(keys)
    assert [line_key.decode(stored_key(key)) for key in keys[:9]] == keys[:9]
    assert all(key.isprintable() and len(key) < 400 for key in map(stored_key, keys))
    same = uuid.uuid4()
    for first, second in [(7, "7"), (same, str(same)), (Colour.RED, "red"), ((1, "a"), [1, "a"])]:
        assert stored_key(first) == stored_key(second)
    assert "hunter2" not in stored_key(pydantic.SecretStr("hunter2")) + stored_key(
        [pydantic.SecretStr("hunter2")]
    )


def test_a_key_is_the_same_however_the_call_is_spelt(app):
    def function(event: Event, region: str = "eu", *, dry: bool = False): ...

    def key_of(key, *args, **kwargs):
        return app.task(name=uuid.uuid4().hex, key=key)(function).call(*args, **kwargs).line_key

    event = Event("acme")
    assert (
        key_of("region", event) == key_of("region", event, "eu") == key_of("region", region="eu", event=event)
    )
    for key in (lambda event: event.account, lambda e, r, dry: e.account, lambda e, *_, **__: e.account):
        assert key_of(key, event) == key_of(key, region="us", event=event) == "acme"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "tennant"}, "'tennant', but its parameters are: tenant, number"),
        ({"key": lambda who: who}, "does not fit the task"),
        ({"key": 3}, "a parameter's name or a function"),
        ({"key": "tenant", "ordered": True, "concurrency": 2}, "total_concurrency"),
    ],
)
def test_a_wrong_key_is_refused_at_registration(app, options, message):
    with pytest.raises(ConfigError, match=message):
        recorder(app, **options)
    recorder(app)


async def test_a_key_function_that_raises_fails_the_call_or_else_the_job(app):
    note, seen = recorder(app, key=lambda tenant: {"a": 1}[tenant], retries=3)
    with pytest.raises(ConfigError, match=r"note made its key function raise \(KeyError\)"):
        await note.enqueue("b")
    bad, good = [await by_name(app).send("note", tenant) for tenant in "ba"]
    await app.run(burst=True)
    with pytest.raises(JobFailed, match="key function"):
        await bad.result(1)
    assert (await good.status(), seen) == ("succeeded", [("a", 0)])


@pytest.mark.parametrize("fate", [Fate.LOST, Fate.STOPPED])
@pytest.mark.parametrize("has_key", [True, False], ids=["keyed", "bare"])
async def test_a_recovered_job_stays_ahead_of_those_that_waited_for_it(app, fate, has_key):
    note, seen = recorder(app, key=lambda tenant: tenant, concurrency=1)
    sender = note if has_key else by_name(app).ref("note")
    gone = Consumer(types.SimpleNamespace(app=app, resources=None), "gone", "gone", ["default"], 3600)
    await app.store.arun(gone.exchange(0))
    for number in range(3):
        await sender.enqueue("a", number)
    (attempt,) = await app.store.arun(gone.exchange(1))
    assert attempt.must_line_up is not has_key
    await app.store.arun(leases.recover("gone", None, fate))
    await app.run(burst=True, concurrency=4)
    assert seen == [("a", 0), ("a", 1), ("a", 2)]
