"""Where the two APIs meet. Celery alone has neither half, so these run on the other two sides."""

import asyncio
import dataclasses
import threading
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from celery import Task, chord, group, shared_task, signals
from celery.beat import ScheduleEntry, Scheduler
from celery.exceptions import Ignore
from kombu.exceptions import EncodeError

from shim import App, ConfigError, JobAborted, JobFailed, ResultTimeout, current_task, gather
from tests.parity.harness import ON_CORE, WAIT, app, make_app, note, notes
from tests.support.waiting import wait_until

if not ON_CORE:
    pytest.skip("Celery has no typed calls", allow_module_level=True)

pytestmark = pytest.mark.usefixtures("worker")


@dataclasses.dataclass
class Order:
    cents: int


@dataclasses.dataclass
class Login:
    password: str = dataclasses.field(repr=False)


class Tagged(Task):
    def apply_async(self, args=None, kwargs=None, **options):
        headers = {"thread": threading.current_thread().name}
        return super().apply_async(args, kwargs, **{**options, "headers": headers})


class Triple(Task):
    name = "typed.triple"

    def run(self, x):
        return 3 * x


triple = app.register_task(Triple())


@app.task(shared=False)
def add(x, y):
    return x + y


@shared_task
def total(numbers):
    return sum(numbers)


@app.task(shared=False)
def echo(value):
    return value


@app.task(shared=False)
def fail(*_):
    raise KeyError("gone")


@app.task(shared=False, ignore_result=True)
def quiet():
    pass


@app.task(shared=False, bind=True, base=Tagged)
def describe(self):
    return [self.request.get("thread"), self.request.delivery_info["routing_key"], self.request.timelimit[0]]


@app.task(shared=False, bind=True)
def report_until(self, key):
    self.update_state(state="PROGRESS", meta={"current": 1, "total": 4})
    notes(key, 1)


@app.task(shared=False, bind=True)
def end_by(self, how):
    if how == "retry" and not self.request.retries:
        raise self.retry(countdown=0)
    if how == "replace":
        return self.replace(add.s(1, 2) | add.s(3))
    if how == "group":
        return self.replace(group(add.s(1, 2), add.s(3, 4)))
    if how == "ignore":
        raise Ignore
    return how


@app.native.task(name="typed.double")
async def double(x: int) -> int:
    return 2 * x


@app.native.task(name="typed.price", queue="other")
def price(order: Order) -> Order:
    note(f"price:{order.cents}", current_task().queue)
    return Order(order.cents + 1)


@app.native.task(name="typed.flaky", retries=1, backoff=0.01)
def flaky(failures: int) -> int:
    if current_task().attempt <= failures:
        raise LookupError("not yet")
    return current_task().attempt


@app.native.task(name="typed.log_in")
def log_in(login: Login) -> int:
    return len(login.password)


@app.native.task(name="typed.tally")
def tally(counts: list[dict[int, str]] | None) -> dict[int, int]:
    return {key + 1: 0 for each in counts for key in each}


@app.native.task(name="typed.spread")
def spread(start: int, waits: set[timedelta], anything=None) -> set[timedelta]:
    return {wait * start for wait in waits}


@app.native.task(name="typed.on_error")
async def on_error(request, error, traceback, key):
    note(key, [request.id, repr(error)])


@app.native.task(name="typed.on_id")
def on_id(task_id, key):
    note(key, task_id)


@app.native.task(name="typed.reserve")
def reserve(key: str) -> str:
    return key


reserve.on_rollback(lambda context: note(context.args[0], "undone"))


@pytest.fixture
def eager():
    app.conf.task_always_eager = True
    yield
    app.conf.task_always_eager = False


@pytest.fixture(params=["sent", "eager"])
def either(request):
    if request.param == "eager":
        request.getfixturevalue("eager")


def run(call):
    return call.enqueue_sync().result_sync(WAIT)


def failure(job):
    with pytest.raises(JobFailed) as caught:
        job.result_sync(WAIT)
    return caught.value.type


async def test_every_kind_of_celery_task_gives_a_job(either):
    jobs = [await add.enqueue(1, y=2), await total.enqueue([1, 2]), triple.enqueue_sync(1)]
    assert [await job.result(WAIT) for job in jobs] == [3, 3, 3]
    assert (await jobs[0].status(), await jobs[0].abort()) == ("succeeded", False)
    assert [report async for report in jobs[0].progress()] == []
    failed = await fail.enqueue()
    assert (failure(failed), failed.status_sync()) == ("KeyError", "failed")
    with pytest.raises(TypeError):
        await add.enqueue(1)


async def test_it_is_still_a_celery_call_sent_off_the_loop():
    published = []

    def receiver(sender, **_):
        published.append(sender)

    signals.before_task_publish.connect(receiver)
    try:
        job = await describe.options(queue="other").options(timeout=timedelta(minutes=1)).enqueue()
    finally:
        signals.before_task_publish.disconnect(receiver)
    thread, queue, limit = await job.result(WAIT)
    assert thread not in (None, threading.current_thread().name)
    assert (queue, limit, published) == ("other", 60, [describe.name])
    assert app.native.job(job.id) == job
    assert app.AsyncResult(job.id).get(WAIT)[1] == "other"
    assert (await app.native.job(job.id).result(WAIT))[1] == "other"


async def test_waiting_holds_no_thread_and_a_waiting_job_can_be_aborted():
    job = await add.options(at=datetime.now(UTC) + timedelta(hours=1)).enqueue(1, 2)
    waits = [asyncio.create_task(job.result()) for _ in range(50)]
    with pytest.raises(ResultTimeout):
        await job.result(0.01)
    assert await job.status() == await app.native.job(job.id).status() == "scheduled"
    assert await job.abort()
    assert all(isinstance(end, JobAborted) for end in await asyncio.gather(*waits, return_exceptions=True))
    assert await job.status() == await app.native.job(job.id, add).status() == "aborted"


def test_a_running_job_reports_progress_and_can_be_aborted():
    job = report_until.enqueue_sync("never")
    feed = job.progress_sync()
    report = next(feed)
    assert (report.percent, report.message, job.status_sync()) == (25, "PROGRESS", "running")
    assert job.abort_sync()
    assert (list(feed), failure(job)) == ([], "JobAborted")


def test_options_work_or_are_refused_by_name():
    job_id = str(uuid.uuid4())
    for x in (1, 2):  # An id that is used again does not give its old result.
        job = add.options(job_id=job_id, priority="high", unique=False).enqueue_sync(x, 0)
        assert (job.id, job.result_sync(WAIT)) == (job_id, x)
    assert failure(add.options(delay=0.05, expires=0.01).enqueue_sync(1, 2)) == "Expired"
    refused = {"retries": 1, "backoff": 1, "deadline": 1, "unique": True, "keep_result": 5, "dealy": 1}
    for name, value in {**refused, "priority": "urgent", "delay": "soon"}.items():
        with pytest.raises(ConfigError, match=name):
            add.options(**{name: value})
    for job in (quiet.enqueue_sync(), add.options(keep_result=False).enqueue_sync(1, 2)):
        with pytest.raises(ConfigError, match="ignore_result"):
            job.result_sync(WAIT)
        wait_until(lambda job=job: job.status_sync() == "unknown")


def test_an_applications_own_attribute_wins():
    class Mixin:
        call = "mixin's"

    class Base(Task, Mixin):
        def enqueue(self):
            return "base's"

    other = make_app("typed-own")
    task = other.task(name="own", shared=False, base=Base, options="keyword")(run)
    assert (task.call, task.enqueue(), task.options) == ("mixin's", "base's", "keyword")
    assert not hasattr(Base, "options")
    assert task.enqueue_sync(1).status_sync() == "queued"
    task.enqueue_sync = "later"
    assert task.enqueue_sync == "later"


def test_a_native_task_takes_celerys_calls(either):
    assert double.delay(2).get(WAIT) == double.apply_async(kwargs={"x": 2}, countdown=0).get(WAIT) == 4
    assert double.apply((2,)).get() == double.signature((2,)).delay().get(WAIT) == 4
    assert price.delay(Order(1)).get(WAIT) == Order(2)
    assert price.s(Order(1)).delay().get(WAIT) == {"cents": 2}
    assert flaky.delay(1).get(WAIT) == 2
    assert flaky.options(retries=2).delay(2).get(WAIT) == 3
    with pytest.raises(LookupError, match="not yet"):
        flaky.delay(2).get(WAIT)
    with pytest.raises(TypeError):
        double.delay()
    with pytest.raises(ConfigError, match="unique"):
        double.options(unique=True).delay(1)


def test_a_native_task_is_reached_by_its_name_and_its_result_by_its_id():
    assert app.AsyncResult(double.delay(2).id).get(WAIT) == app.send_task("typed.double", [2]).get(WAIT) == 4
    entry = ScheduleEntry("price", "typed.price", schedule=timedelta(hours=1), args=[{"cents": 7}], app=app)
    assert Scheduler(app, lazy=True).apply_async(entry, advance=False).get(WAIT) == {"cents": 8}
    assert notes("price:7", 1) == ["other"]


def test_a_native_tasks_secret_is_not_shown_in_its_celery_call():
    shown = []

    def receiver(headers, **_):
        shown.append(headers["argsrepr"])

    signals.before_task_publish.connect(receiver)
    try:
        assert log_in.delay(Login("hunter2")).get(WAIT) == 7
    finally:
        signals.before_task_publish.disconnect(receiver)
    assert shown == ["(not kept)"]


def test_only_a_type_that_must_be_rebuilt_is_converted():
    assert app.send_task("typed.double", ["1"]).get(WAIT) == "11"
    assert app.send_task("typed.price", [{"cents": "1"}]).get(WAIT) == {"cents": 2}


def test_a_native_tasks_declared_types_survive_json():
    day = timedelta(days=1)
    assert tally.delay([{1: "a"}]).get(WAIT) == {2: 0}
    assert spread.delay(2, {day}).get(WAIT) == run(add.call(1, 1).then(spread, {day})) == {2 * day}
    with pytest.raises(EncodeError, match="set"):  # No annotation would make a set of it again.
        spread.delay(2, {day}, {1})


def test_a_native_error_callback_gets_what_its_parameters_ask_for():
    key, other = str(uuid.uuid4()), str(uuid.uuid4())
    failed = fail.apply_async(link_error=on_error.s(key=key))
    assert notes(key, 1) == [[failed.id, "KeyError('gone')"]]
    failed = fail.apply_async(link_error=on_id.si("given", other))
    assert notes(other, 1) == ["given"]


def test_both_kinds_mix_in_celerys_workflows(either):
    assert (add.s(1, 2) | double.s() | app.signature("typed.double") | add.s(1)).delay().get(WAIT) == 13
    assert group(double.s(1), add.s(1, 2), double.si(2)).delay().get(WAIT) == [2, 3, 4]
    assert chord([double.s(1), add.s(1, 2)], total.s() | double.s()).delay().get(WAIT) == 10


def test_both_kinds_mix_in_typed_workflows(either):
    assert run(add.call(1, 2).then(double).then(add.options(queue="other"), y=1)) == 7
    assert run(gather([double.call(1), add.call(1, 2).then(triple)]).then(total).then(double)) == 22
    nested = gather([gather([add.call(1, 2), double.call(2)]), gather([]), echo.call([5])])
    assert run(nested) == run(nested.then(echo)) == [[3, 4], [], [5]]
    assert run(gather([add.call(1, 2)]).then(echo)) == [3]
    assert run(gather([]).then(total)) == 0
    assert run(echo.call({"cents": 1}).then(price)) == Order(2)
    jobs = app.native.enqueue_many_sync([add.call(1, 2), double.call(2), double.call(1).then(triple)])
    assert [job.result_sync(WAIT) for job in jobs] == [3, 4, 6]


def test_a_typed_workflow_fails_with_the_cause(either):
    assert failure(double.call(1).then(fail).then(double).enqueue_sync()) == "KeyError"
    assert failure(gather([add.call(1, 2), flaky.call(2)]).then(total).enqueue_sync()) == "LookupError"
    with pytest.raises(ConfigError, match="on_rollback"):
        reserve.call("key").then(fail).enqueue_sync()
    with pytest.raises(ConfigError, match="another app"):
        App("memory://").task(name="far")(lambda: 1).call().then(echo).enqueue_sync()


def test_a_typed_workflow_is_blocked_and_aborted_as_a_whole():
    job = add.options(delay=3600).call(1, 2).then(double).enqueue_sync()
    assert (job.status_sync(), job.abort_sync(), failure(job)) == ("blocked", True, "JobAborted")


async def test_native_calls_are_eager_too(eager):
    assert await (await gather([double.call(1), flaky.call(1)]).enqueue()).result() == [2, 2]
    assert price.enqueue_sync(Order(1)).result_sync() == Order(2)
    key = str(uuid.uuid4())
    assert failure(reserve.call(key).then(flaky.options(retries=0)).enqueue_sync()) == "TypeError"
    assert notes(key) == ["undone"]


async def test_an_eager_native_task_has_its_lifespan_even_under_a_running_loop():
    other, events = make_app("typed-lifespan", task_always_eager=True), []

    @other.native.lifespan
    async def lifespan():
        yield "pool"
        events.append("closed")

    @other.native.task(name="uses", concurrency=1)
    async def uses() -> str:
        return current_task().resources

    assert (uses.delay().get(), uses.enqueue_sync().result_sync()) == ("pool", "pool")
    assert events == ["closed", "closed"]


def test_a_native_job_runs_the_celery_task_that_took_its_name():
    def went_back(task):
        return app.native.ref(task.name)

    assert run(double.call(1).then(went_back(add), 1).then(double)) == 6
    endings = gather(went_back(end_by).call(how) for how in ("retry", "replace", "group"))
    assert run(endings) == ["retry", 6, [3, 7]]
    assert failure(went_back(end_by).enqueue_sync("ignore")) == "Ignore"
    assert failure(went_back(echo).enqueue_sync({1})) == "PayloadError"
    key = str(uuid.uuid4())
    assert failure(reserve.call(key).then(went_back(fail)).enqueue_sync()) == "KeyError"
    assert notes(key) == ["undone"]
    waiting = went_back(add).options(delay=3600).enqueue_sync(1, 2)
    assert (waiting.abort_sync(), failure(waiting)) == (True, "JobAborted")
