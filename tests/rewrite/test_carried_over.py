"""What an application set up around its Celery tasks, on native ones."""

import contextvars
import os
import textwrap

import celery
import pytest

from shim import App, ConfigError, DuplicateTaskError, JobFailed
from shim.compat import Celery, signals
from tests.support.clusters import on_cluster

CONNECTIONS = """
for task in QUERIES:
    assert [task.enqueue_sync().result_sync(60) for _ in range(3)] == [1, 1, 1], task
assert notes.lrange("hooks", 0, -1) == ["1"] * 3
"""
AROUND = """
import time
seen, calls = [], []
def on_event(event):
    if not calls:  # The worker's heartbeat shows that the receiver is listening.
        calls.append(speak.apply_async(["one"], headers={"tenant": "acme"}, task_id="called"))
    seen.extend([event["type"].removeprefix("task-")] * (event.get("uuid") == "called"))
    receiver.should_stop = "succeeded" in seen
with app.connection_for_read() as broker:
    receiver = app.events.Receiver(broker, handlers={"*": on_event})
    receiver.capture(timeout=60)
assert seen == ["received", "started", "retried", "received", "started", "succeeded"], seen

called, job = calls[0], speak.enqueue_sync("two")
assert called.get(60) == ["called", "acme"]
assert job.result_sync(60) == [job.id, None]
for id in ("called", job.id):
    heard = [name.removeprefix("task_") for name in notes.lrange(f"signals:{id}", 0, -1)]
    assert heard == ["prerun", "retry", "postrun", "prerun", "success", "postrun"], heard

misfit = app.send_task("speak", ["too", "many"])
assert "speak cannot be called so" in str(misfit.get(60, propagate=False))
assert notes.lrange(f"signals:{misfit.id}", 0, -1) == ["task_failure"]

revoked = speak.apply_async(["never"], countdown=3600)
revoked.revoke()
while not notes.llen(f"signals:{revoked.id}") or revoked.state != "REVOKED":
    time.sleep(0.02)

assert app.send_task("say", ["three"], task_id="old name").get(60) == ["old name", None]
assert app.send_task("original").get(60) == native.send_sync("original").result_sync(60) == "found"
assert notes.lrange(f"signals:{revoked.id}", 0, -1) == ["task_revoked"]
"""
MODES = {"standalone": {}, "bridged": {"SHIM_BRIDGE": "1"}, "native": {"SERVICE_KIND": "native"}}
SITES = [("standalone", "prefork"), ("bridged", "threads"), ("native", None)]
if os.environ.get("SHIM_TEST_EVERY_POOL"):
    pools = os.environ["SHIM_TEST_EVERY_POOL"].split()
    SITES = [(mode, pool) for mode in ("standalone", "bridged") for pool in pools]


@pytest.mark.skipif(on_cluster(), reason="Real Celery is the bridged app's other side.")
@pytest.mark.parametrize(("mode", "pool"), SITES)
def test_a_worker_treats_a_native_task_as_it_did_the_celery_one(redis_url, spawn, tmp_path, mode, pool):
    env = {"SERVICE_REDIS": redis_url, "SERVICE_DB": str(tmp_path / "db"), **MODES[mode]}
    command = ("-m", "shim", "-A", "tests.rewrite.service:app")
    flags = ("-P", pool, "-l", "info", "-E") if pool else ()
    worker = spawn(*command, "worker", "-c", "1", *flags, env=env)
    if mode == "bridged":
        worker.wait_for("ready.")
        assert spawn(*command, "route", "*", "shim", env=env).wait() == 0
    code = "from tests.rewrite.service import *" + textwrap.dedent(CONNECTIONS + AROUND * bool(pool))
    assert spawn("-c", code, env=env).wait() == 0
    if pool:
        worker.wait_for("speak[called]: said one", count=2)
        assert "???" not in worker.output() and "raised:" not in worker.output()


@pytest.mark.skipif(on_cluster(), reason="Celery has no Cluster transport.")
def test_celerys_own_worker_runs_a_call_under_an_alias(redis_url, spawn, tmp_path):
    env = {"SERVICE_REDIS": redis_url, "SERVICE_DB": str(tmp_path / "db"), **MODES["bridged"]}
    with celery.Celery(broker=redis_url, backend=redis_url, set_as_current=False) as sender:
        waiting = sender.send_task("original")
        spawn(
            "-m",
            "celery",
            "-A",
            "tests.rewrite.service:app",
            "worker",
            "-P",
            "solo",
            "--without-mingle",
            env=env,
        )
        assert waiting.get(60) == "found"


def test_a_body_sees_what_a_receiver_set_and_eager_calls_signal_once(shim_queue):
    app, tenant, heard = Celery(set_as_current=False), contextvars.ContextVar("tenant"), []

    def prerun(sender, args, **_):
        heard.append(sender.name)
        tenant.set(args[0])

    async def later(name):
        return tenant.get()

    tasks = [app.native.task(later, name="later"), app.native.task(lambda name: tenant.get(), name="now")]
    queue = shim_queue(app)
    signals.task_prerun.connect(prerun)
    try:
        jobs = [task.enqueue_sync(task.name) for task in tasks]
        queue.run_sync()
        assert [job.result_sync(0) for job in jobs] == sorted(heard) == ["later", "now"]
        heard.clear()
        app.conf.task_always_eager = True
        assert [tasks[0].delay("a").get(), tasks[0].enqueue_sync("b").result_sync()] == ["a", "b"]
        assert heard == ["later", "later"]
    finally:
        signals.task_prerun.disconnect(prerun)


async def test_an_alias_serves_lines_workflows_and_dead_letters(redis_url):
    old, new, ended = App(redis_url), App(redis_url), []
    before = old.task(name="before", key="n", concurrency=1)(lambda n: 1 / 0)
    await before.enqueue(1)
    await old.run(burst=True)
    jobs = [await before.enqueue(2), await before.call(3).then(before).enqueue()]

    after = new.task(name="after", aliases=["before"], key="n", concurrency=1)(lambda n: 10 * n)
    after.on_completion(lambda task: ended.append(task.result))
    assert await new.replay(*await new.dead_letters()) == 1
    await new.run(burst=True)
    assert [await job.result(0) for job in jobs] == [20, 300]
    assert sorted(ended) == [10, 20, 30, 300]


def test_a_wrong_alias_is_refused():
    app = App("memory://")
    app.task(name="taken")(lambda: None)
    with pytest.raises(DuplicateTaskError):
        app.task(name="new", aliases=["taken"])(lambda: None)
    with pytest.raises(ConfigError, match="must be a list"):
        app.task(aliases="old")


def test_a_call_that_no_longer_fits_spends_no_retry(shim_queue):
    app, attempts = App("memory://"), []
    app.task(name="changed", retries=5)(lambda account, region: None)
    app.on_error(lambda task: attempts.append(task.attempt))
    queue = shim_queue(app)
    job = app.send_sync("changed", 7)
    queue.run_sync()
    with pytest.raises(JobFailed, match="changed cannot be called so: missing a required argument: 'region'"):
        job.result_sync(0)
    assert attempts == [1] and len(app.dead_letters_sync()) == 1
