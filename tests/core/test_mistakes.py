"""Mistakes are refused where they are made, and untidy values work as tidy ones do."""

import contextlib
import functools

import pytest

from shim import App, ConfigError, JobFailed, Middleware, gather


@pytest.fixture
def add(app):
    return app.task(name="add")(lambda a, b=1: a + b)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda add: add.enqueue_sync(), "missing a required argument: 'a'"),
        (lambda add: add.options(delay=1).enqueue_sync(1, c=2), "unexpected keyword argument 'c'"),
        (lambda add: add.call(1).then(add, 2, 3), "too many positional"),
        (lambda add: add.call(1).then(add, a=2), "multiple values"),
    ],
    ids=range(4),
)
def test_arguments_that_the_function_cannot_take_are_refused_at_the_call(app, add, make, complaint):
    add.call(1), add.call(1, b=2)
    with pytest.raises(TypeError, match=f"add cannot be called so: .*{complaint}"):
        make(add)
    assert app.queue_sizes_sync() == {}


async def test_a_call_by_name_stays_unchecked_and_a_decorator_decides_for_itself(app, add):
    @app.task
    @functools.wraps(add.function)
    def supplied():
        return add(1)

    by_name, decorated = await app.send("add"), await supplied.enqueue()
    await app.run(burst=True)
    assert await decorated.result(0) == 2
    with pytest.raises(JobFailed, match="TypeError"):
        await by_name.result(0)


class Undecorated(Middleware):
    def execute(self, task):
        yield


class Asynchronous(Middleware):
    @contextlib.asynccontextmanager
    async def enqueue(self, jobs):
        yield


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda app, add: add.on_rollback(lambda: None), "one argument, the task's context"),
        (lambda app, add: app.on_error(lambda task, error: None), "one argument, the task's context"),
        (lambda app, add: app.lifespan(lambda app: None), "lifespan is called with no arguments"),
        (lambda app, add: app.task(retries=lambda task: 1), "retries is called with no arguments"),
        (lambda app, add: app.use(Middleware), "an instance"),
        (lambda app, add: app.use(Undecorated()), "Undecorated.execute must be .*contextmanager"),
        (lambda app, add: app.use(Asynchronous()), "Asynchronous.enqueue must be a plain def"),
        (lambda app, add: gather(add.call(1)), "a list of calls"),
        (lambda app, add: app.enqueue_many_sync(add.call(1)), "a list of calls"),
        (lambda app, add: app.purge_sync(["default"]), "queue name"),
        (lambda app, add: app.dead_letters_sync(name=add), "task.name"),
        (lambda app, add: app.dead_letters_sync(limit=-1), "limit must be"),
        (lambda app, add: app.replay_sync([]), r"replay\(\*letters\)"),
        (lambda app, add: app.discard_sync("an id"), "from dead_letters"),
        (lambda app, add: App("memory://", priorities={"low", "high"}), "must be a list"),
    ],
    ids=range(15),
)
def test_a_mistake_is_named_at_once(app, add, mistake, complaint):
    with pytest.raises(ConfigError, match=complaint):
        mistake(app, add)


async def test_a_lifespan_that_does_not_yield_is_explained(app):
    @app.lifespan
    async def lifespan():
        return {}

    with pytest.raises(ConfigError, match="must `yield`"):
        await app.run(burst=True)


async def test_values_from_the_environment_work_as_they_come(app, add):
    app.cron(every="3600", name="tick")(print)
    job = await add.options(queue="mail\n", priority=" high").enqueue(1)
    await app.run(burst=True, queues=[" mail"], concurrency="2", lease="30")
    assert (await job.result(0), app.schedules["tick"].every) == (2, 3600)
