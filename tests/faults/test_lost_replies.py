"""Redis runs a script, and its reply never arrives."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shim
from shim import App, BrokerError, JobFailed
from shim.core.model.effects import Add, Once
from shim.core.ops import claims, dead_letters, lines, queries, tables, transfer, transitions
from shim.core.redis import outages, scripts
from shim.core.redis.requests import Key, Script, command
from tests.faults.site import KINDS, Site, side_by_side
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, wait_until

SCRIPTS = {name: scripts.load(name) for name in scripts.paths()}
WRITERS = {name for name, (_, source) in SCRIPTS.items() if "no-writes" not in source.partition("\n")[0]}


def script_of(request):
    return next((name for name, (sha, _) in SCRIPTS.items() if sha.encode() in request[:100]), None)


@pytest.fixture
def server(new_server):
    server = new_server()
    for _, source in SCRIPTS.values():
        server.client().script_load(source)
    return server


def drop_each_reply_once(proxy):
    seen = set()

    def drops(request):
        is_new = script_of(request) in WRITERS and request not in seen
        seen.add(request)
        return is_new

    proxy.drops = drops


async def test_every_call_of_every_script_that_writes_may_lose_its_reply(server, stack):
    proxy = stack.enter_context(Proxy(server))
    drop_each_reply_once(proxy)
    app, runs, gate = App(proxy.url()), [], asyncio.Event()

    @app.task(concurrency=1, retries=1, backoff=0.01)
    async def step(tag: str) -> str:
        task = shim.current_task()
        runs.append((tag, task.attempt))
        task.progress(50)
        await asyncio.sleep(0.1)
        if tag == "held":
            await gate.wait()
        if tag == "fails" or (tag, task.attempt) == ("flaky", 1):
            raise ValueError(tag)
        return tag

    await step.enqueue("purged")
    assert await app.store.arun(transitions.purge(["default"])) == 1
    assert await (await step.enqueue("aborted")).abort()
    await app.pause("default", False)
    await app.store.arun(transfer.export_jobs([(await step.enqueue("handed over")).id.encode()]))
    assert await app.store.arun(command("HLEN", Key("leaving"))) == 1
    pairs = [(Once("digest", 60), Add("imported", "jobs", 1, 60))] * 2
    assert await app.store.arun(transfer.import_jobs(pairs)) == [True, False]
    assert await app.store.arun(tables.read("imported")) == {"jobs": "1"}
    await app.store.arun(transfer.expire_marks(["digest"], 1))
    assert await app.store.arun(tables.update({("imported", "jobs"): "1"}, {("imported", "jobs"): "2"}))
    assert await app.store.arun(transitions.enqueue([Add("sums", "staged", 1, 60)] * 1000))
    assert await app.store.arun(tables.read("sums")) == {"staged": "1000"}

    worker = asyncio.create_task(app.run())
    stack.callback(worker.cancel)
    gathered = await shim.gather(step.call(tag) for tag in ("a", "b", "flaky")).enqueue()
    assert await gathered.result(60) == ["a", "b", "flaky"]
    failing = await step.enqueue("fails")
    with pytest.raises(JobFailed):
        await failing.result(60)
    await app.store.arun(dead_letters.trim())
    await app.store.arun(command("DEL", Key("expiries")))  # As the first release left its letters.
    await app.store.arun(dead_letters.classify(dead_letters.Mark(), 3600))
    assert await app.replay(*await app.dead_letters()) == 1
    assert await app.discard(*await eventually(app.dead_letters)) == 1

    held = await step.enqueue("held")
    await eventually(lambda: ("held", 1) in runs)
    await eventually(lambda: "report" in map(script_of, proxy.dropped))
    [handle] = await app.workers()
    await app.store.arun(claims.wake(handle.id))
    # As if a failover had lost this consumer's turns.
    await app.store.arun(command("HSET", Key(f"held:{handle.id}"), "\tturn", 1))
    gate.set()
    assert await held.result(60) == "held"
    await handle.stop()
    await worker

    once = [("a", 1), ("b", 1), ("flaky", 1), ("flaky", 2), ("held", 1)]
    assert sorted(runs) == sorted(once + [("fails", attempt) for attempt in (1, 2, 3, 4)])
    assert await app.store.arun(command("HLEN", Key("jobs"))) == 0
    assert await app.store.arun(dead_letters.totals()) == (0, 0)
    assert set(map(script_of, proxy.dropped)) == WRITERS


def test_worker_processes_run_each_job_once(server, stack):
    proxy = stack.enter_context(Proxy(server))
    drop_each_reply_once(proxy)
    tags = [f"job{number}" for number in range(20)]

    def scenario(site):
        site.worker(3)
        jobs = [site.send("work", tag, delay=0.1 * (number % 2)) for number, tag in enumerate(tags[:10])]
        assert site.result(site.fan_in([(tag,) for tag in tags[10:]], "callback")) == 10
        assert all(site.result(job) for job in jobs)
        site.wait_until_settled()
        assert site.starts() == dict.fromkeys([*tags, "callback"], 1)

    side_by_side(scenario, [Site(kind, proxy.url(db)) for db, kind in enumerate(KINDS)])


@pytest.mark.parametrize("first", [b"", bytes(3 * 2**20)], ids=["small first", "large first"])
def test_large_jobs_are_read_outside_the_script_so_that_a_repeat_is_cheap(server, first):
    app, payloads = App(server.url()), [first, bytes(3 * 2**20), bytes(3 * 2**20)]
    jobs = [app.send_sync("task", payload) for payload in payloads]
    run, rule = app.store.run, claims.ClaimRule(False, "")
    run(claims.join("worker", "consumer", 0, 60, ["default"]))
    request = run(claims.prepare_exchange("worker", "consumer", 1, 3, None, rule, b"", []))

    def script_alone():
        return claims.Exchanged._make((yield Script("exchange", request)))

    assert len(run(script_alone()).records) == (0 if first else 3)
    assert run(script_alone()).records == []
    repeat = run(claims.exchange(request))
    assert repeat.keys == [job.id.encode() for job in jobs]
    assert [len(record) > 2**20 for record in repeat.records] == list(map(bool, payloads))


def test_where_rules_need_the_records_each_claim_reads_one_large_job(server):
    app = App(server.url())
    app.task(name="limited", concurrency=1)(lambda: None)
    run, rule = app.store.run, claims.ClaimRule(False, "")
    run(lines.publish("worker", 60, app.rules()))
    jobs = [app.send_sync("task", bytes(3 * 2**20)) for _ in range(3)]
    run(claims.join("worker", "consumer", 0, 60, ["default"]))
    for turn, job in enumerate(jobs, 1):
        request = run(claims.prepare_exchange("worker", "consumer", turn, 3, None, rule, b"", []))
        claimed = run(claims.exchange(request))
        assert claimed.keys == [job.id.encode()] and len(claimed.records[0]) > 2**20
        assert claimed.due_in_ms == 0 or job is jobs[-1]


def test_a_job_whose_claim_was_unanswered_at_shutdown_is_handed_back_unharmed(server, stack):
    proxy = stack.enter_context(Proxy(server))
    with Site("early", server.url()) as site:
        worker = site.worker(1, url=proxy.url())
        wait_until(lambda: server.client().info()["blocked_clients"])
        proxy.drops = lambda request: script_of(request) == "exchange"
        job = site.send("work", "job")
        worker.wait_for("Trying again")
        assert site.run(queries.status(job.id))[1] == ["running"]
        worker.popen.terminate()
        worker.wait_for("shutdown")
        proxy.drops = lambda request: False
        assert worker.wait() == 0
        site.worker(1)
        assert site.result(job)
        assert site.starts() == {"job": 1}


@pytest.mark.parametrize("how", ["sync", "async"])
def test_a_waiter_outlasts_reads_that_fail_after_its_first(server, stack, monkeypatch, how):
    monkeypatch.setattr(outages, "PATIENCE", 0)
    proxy, reads = stack.enter_context(Proxy(server)), itertools.count()
    job = App(server.url()).send_sync("task")

    def wait(timeout):
        handle = App(proxy.url()).job(job.id)
        return handle.result_sync(timeout) if how == "sync" else asyncio.run(handle.result(timeout))

    proxy.drops = lambda request: script_of(request) == "status" and next(reads) > 0
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait, 60)
        wait_until(lambda: len(proxy.dropped) >= 2 or waiter.done())
        job.abort_sync()
        assert isinstance(waiter.exception(), JobFailed)

    # One that finds Redis away from the start does not wait.
    with pytest.raises(BrokerError, match="is unavailable"):
        wait(None)


async def test_a_lost_wake_up_does_not_delay_a_job(server, stack):
    proxy = stack.enter_context(Proxy(server))
    proxy.drops = lambda request: b"BZPOPMIN" in request
    app = App(proxy.url())
    task = app.task(name="now")(time.monotonic)
    stack.callback(asyncio.create_task(app.run()).cancel)
    await eventually(lambda: server.client().info()["blocked_clients"])
    # Far sooner than a sleeper looks again by itself.
    await (await task.enqueue()).result(8)
    assert proxy.dropped
