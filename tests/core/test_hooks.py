"""Hooks, middleware, the lifespan and the pytest fixture."""

import asyncio
import contextlib
import contextvars
import datetime
import threading
import time

import pytest

from shim import App, JobFailed, Middleware, current_task
from shim.testing import MemoryQueue
from tests.support.servers import free_port
from tests.support.waiting import eventually, wait_until


@pytest.mark.parametrize("timeout", [None, 60])
async def test_options_keep_all_four_hooks(app, timeout):
    events = []
    divide = app.task(name="divide", timeout=timeout)(lambda a, b: a / b)
    copy = divide.options(retries=1, backoff=0)
    divide.on_running(lambda task: events.append(("running", task.attempt)))
    divide.on_failure(lambda task: events.append(("failure", type(task.error))))
    divide.on_rollback(lambda task: events.append(("rollback", task.result)))

    @divide.on_completion
    async def completed(task):
        events.append(("completion", task.result, current_task() is task))

    await copy.call(6, 3).then(copy, 0).enqueue()
    await app.run(burst=True)
    assert events == [
        ("running", 1),
        ("completion", 2, True),
        ("running", 1),
        ("running", 2),
        ("failure", ZeroDivisionError),
        ("rollback", 2),
    ]


async def test_a_hook_that_raises_is_logged_and_changes_nothing(app, caplog):
    task = app.task(name="task")(lambda: "fine")
    task.on_running(task.on_completion(lambda _: 1 / 0))
    job = await task.enqueue()
    await app.run(burst=True)
    assert await job.result(0) == "fine"
    assert caplog.text.count("ZeroDivisionError: division") == 2


TENANT = contextvars.ContextVar("tenant", default=None)


class Tenancy(Middleware):
    def __init__(self):
        self.seen = []

    @contextlib.contextmanager
    def enqueue(self, jobs):
        for job in jobs:
            if job.args == ("forbidden",):
                raise PermissionError
            job.headers["tenant"] = "acme"
        yield
        self.seen.append([job.name for job in jobs])

    @contextlib.contextmanager
    def execute(self, task):
        token = TENANT.set(task.headers["tenant"])
        try:
            yield
        except KeyError as error:
            raise LookupError("translated") from error
        finally:
            TENANT.reset(token)


@pytest.mark.parametrize("timeout", [None, 60])
async def test_middleware_wraps_every_enqueue_and_attempt(app, timeout):
    app.use(tenancy := Tenancy())
    whose = app.task(name="whose", timeout=timeout)(lambda *_: TENANT.get())
    broken = await app.task(name="broken")(lambda: {}["key"]).enqueue()
    jobs = [
        whose.enqueue_sync(),
        await whose.call().then(whose).enqueue(),
        *await app.enqueue_many([whose.call()]),
    ]
    with pytest.raises(PermissionError):
        await whose.enqueue("forbidden")
    await app.run(burst=True)
    assert [await job.result(0) for job in jobs] == ["acme"] * 3
    assert tenancy.seen == [["broken"], ["whose"], ["whose", "whose"], ["whose"]]
    with pytest.raises(JobFailed, match="translated"):
        await broken.result(0)


async def test_a_sync_lifespan_wraps_the_worker(app):
    events = []

    @app.lifespan
    def lifespan():
        yield events
        events.append("closed")

    await app.task(name="task")(lambda: current_task().resources.append("used")).enqueue()
    await app.run(burst=True)
    assert events == ["used", "closed"]


def test_each_process_has_its_own_resources_on_its_own_loop(site, pool):
    job = site.tasks.resources.enqueue_sync()
    assert site.worker(pool, "-c1", "--burst", ready=0).wait() == 0
    given, own = job.result_sync(0)
    assert given == own
    assert site.notes("closed") == [str(own["pid"])]


def test_the_fixture_shows_what_was_enqueued_and_runs_it(shim_queue):
    app, sent = App(f"redis://127.0.0.1:{free_port()}"), []

    @app.task(name="mail", retries=1, backoff=3600)
    def mail(to):
        sent.append((to, 1 / (current_task().attempt - 1)))

    @app.task(name="sign_up")
    def sign_up(user):
        mail.options(queue="elsewhere").enqueue_sync(to=user)
        mail.options(delay=86400).enqueue_sync(to="tomorrow")

    queue = shim_queue(app)
    job = sign_up.enqueue_sync("user-1")
    assert [(each.name, each.args) for each in queue.enqueued] == [("sign_up", ("user-1",))]
    queue.run_sync()
    assert (job.status_sync(), sent) == ("succeeded", [("user-1", 1)])
    assert queue.enqueued[1].kwargs == {"to": "user-1"}
    queue.run_sync(scheduled=True)
    assert sent[1:] == [("tomorrow", 1)]


def test_the_fixture_runs_a_task_with_a_timeout_where_mocks_see_it(shim_queue):
    app, seen = App("memory://"), []
    follow_up = app.task(name="follow_up")(lambda: None)
    timed = app.task(name="timed", timeout=60)(lambda: seen.append(follow_up.enqueue_sync().id))

    @app.task(timeout=0.05)
    def hang():
        while True:
            time.sleep(0.01)

    queue = shim_queue(app)
    timed.enqueue_sync()
    hung = hang.enqueue_sync()
    queue.run_sync()
    assert [each.id for each in queue.enqueued if each.name == "follow_up"] == seen != []
    with pytest.raises(JobFailed, match="TimeoutError"):
        hung.result_sync(0)


class Unusual(BaseException):
    """Like pytest's `Failed` or gevent's `Timeout`."""


@pytest.mark.parametrize("error", [Unusual, SystemExit, asyncio.CancelledError])
async def test_whatever_a_task_or_hook_raises_the_job_runs_once_and_ends(app, error):
    runs = []

    async def misbehave(*_):
        raise error

    failing = app.task(misbehave)
    hooked = app.task(name="hooked")(lambda: runs.append(1))
    hooked.on_completion(misbehave)
    failed, succeeded = await failing.enqueue(), await hooked.enqueue()
    await app.run(burst=True)
    with pytest.raises(JobFailed, match=error.__name__):
        await failed.result(0)
    assert (await succeeded.status(), runs) == ("succeeded", [1])


@pytest.mark.parametrize("kind", ["async", "sync"])
@pytest.mark.parametrize("ending", ["cancel the worker", "leave the loop"])
def test_a_program_that_ends_hands_its_jobs_back_and_fails_none(app, kind, ending):
    started, release, failures = threading.Event(), threading.Event(), []

    async def sleep():
        started.set()
        await asyncio.sleep(600)

    task = app.task(sleep if kind == "async" else lambda: started.set() or release.wait())
    task.on_failure(failures.append)
    job = task.enqueue_sync()

    async def program():
        worker = asyncio.create_task(app.run())
        await eventually(started.is_set)
        if ending == "cancel the worker":
            worker.cancel()
            await asyncio.wait([worker])

    asyncio.run(program())
    release.set()
    assert (job.status_sync(), failures) == ("queued", [])


async def test_a_failure_hook_gets_declared_types_though_the_body_never_ran(app):
    seen = []

    @app.task
    def remind(day: datetime.date): ...

    remind.on_failure(lambda task: seen.extend(task.args))
    await remind.options(expires=0).enqueue("2026-01-02")
    await app.run(burst=True)
    assert seen == [datetime.date(2026, 1, 2)]


def test_the_fixture_waits_for_no_rate_and_leaves_no_threads():
    app, before = App("memory://"), set(threading.enumerate())
    limited = app.task(name="limited", rate="1/h")(lambda: 1)
    with MemoryQueue(app) as queue:
        jobs = [limited.enqueue_sync() for _ in range(2)]
        queue.run_sync()
        assert [job.result_sync(0) for job in jobs] == [1, 1]
    wait_until(lambda: set(threading.enumerate()) <= before)
