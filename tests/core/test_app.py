import asyncio
import importlib
import os
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import shim
from shim import AccessDenied, App, BrokerError, ConfigError, DuplicateTaskError, ShimError, current_task
from tests.support.servers import RedisServer, free_port


def test_importing_shim_loads_nothing_of_celery_or_pydantic():
    heavy = {"celery", "kombu", "billiard", "pydantic", "click"}
    code = f"import sys, shim.cli.worker; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_errors_form_the_documented_tree():
    names = "BrokerError ConfigError PayloadError JobFailed ResultTimeout DeadlineExceeded IdleUnavailable"
    assert all(getattr(shim, name).__bases__[0] is ShimError for name in names.split())
    assert ShimError.__bases__ == (RuntimeError,)
    assert issubclass(DuplicateTaskError, ConfigError) and issubclass(ConfigError, ValueError)
    assert issubclass(shim.ResultTimeout, TimeoutError)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "  ",
        None,
        "localhost:6379",
        "amqp://user:hunter2@host",
        "redis://",
        "redis://:hunter2@host:port/0",
        "redis://:hunter2@host/zero",
        "redis://:hunter2/more@host/0",
        "redis://:hunter2#more@host/0",
        "redis://:hunter2@host/0?no_such_option=1",
        "redis+sentinel://:hunter2@host:26379",
    ],
)
def test_a_bad_url_is_refused_at_once_without_its_password(url):
    with pytest.raises(ConfigError, match=r"^url ") as caught:
        App(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_url_as_people_paste_it_is_accepted():
    assert repr(App(" REDIS://:hunter2@host:6380/3/\n")) == "<App default at redis://host:6380/3>"


async def test_an_outage_is_a_broker_error_without_the_password():
    app = App(f"redis://user:hunter2@127.0.0.1:{free_port()}/0")
    calls = [app.send("task"), app.job("id").result(), app.run(burst=True)]
    errors = await asyncio.gather(*calls, asyncio.to_thread(app.send_sync, "task"), return_exceptions=True)
    for error in errors:
        assert isinstance(error, BrokerError)
        assert "hunter2" not in "".join(traceback.format_exception(error))


async def test_a_wrong_password_stops_a_worker_and_a_right_one_works(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "p@ss/word") as server:
        with pytest.raises(AccessDenied) as caught:
            await App(server.url().replace("//", "//:hunter2@")).run()
        assert "hunter2" not in str(caught.value)
        job = await App(server.url().replace("//", "//:p%40ss%2Fword@")).send("task")
        assert await job.status() == "queued"


def test_two_tasks_cannot_share_a_name(app):
    def factory():
        def made(): ...

        return made

    for first, second in [(lambda: 1, lambda: 2), (factory(), factory())]:
        app.task(first)
        with pytest.raises(DuplicateTaskError, match=__name__):
            app.task(second)
    app.task(name="nightly")(lambda: 1)
    with pytest.raises(DuplicateTaskError):
        app.cron(every=60, name="nightly")(lambda: 1)


def test_a_repeated_def_clashes_and_a_repeated_import_does_not(tmp_path, monkeypatch, request):
    definition = "@app.task(name='job')\ndef job(): return {}\n"
    (tmp_path / "guarded_app.py").write_text("from shim import App\napp = App('memory://')\n")
    (tmp_path / "guarded.py").write_text("from guarded_app import app\n" + definition.format(1))
    (tmp_path / "guarded_rival.py").write_text("from guarded_app import app\n" + definition.format(2))
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: [sys.modules.pop(name, None) for name in ("guarded", "guarded_app")])
    module = importlib.import_module("guarded")
    (tmp_path / "guarded.py").write_text("from guarded_app import app\n\n" + definition.format(33))
    assert importlib.reload(module).app.tasks["job"]() == 33
    with pytest.raises(DuplicateTaskError, match=r"belongs to a task in guarded\."):
        importlib.import_module("guarded_rival")
    (tmp_path / "guarded.py").write_text("from guarded_app import app\n" + definition.format(4) * 2)
    with pytest.raises(DuplicateTaskError):
        importlib.reload(module)


def test_an_app_factory_may_be_called_twice(new_app):
    def create():
        app = new_app()
        return app.task(lambda: 1)

    assert create().name == create().name


def test_a_script_names_its_tasks_as_its_worker_will(tmp_path):
    script = tmp_path / "jobs.py"
    script.write_text("import shim\n@shim.App('memory://').task\ndef go(): ...\nprint(go.name)")
    assert subprocess.check_output([sys.executable, script], text=True) == "jobs.go\n"


@pytest.mark.parametrize(("lanes", "middle"), [(["a"], "a"), (["a", "b"], "b"), (list("abcde"), "c")])
def test_no_priority_means_the_middle_lane(new_app, lanes, middle):
    app = new_app(priorities=lanes)
    assert app.ref("task").priority == app.ref("task", priority=middle).priority == 0
    assert new_app(priorities=lanes, default_priority="a").ref("task").priority == -lanes.index(middle)


def test_an_unknown_lane_is_refused_everywhere(app, new_app):
    for misuse in [
        lambda: app.task(priority="urgent"),
        lambda: app.cron(every=1, priority="urgent"),
        lambda: app.task(name="task")(print).options(priority="urgent"),
        lambda: app.ref("other", priority="urgent"),
        lambda: new_app(default_priority="urgent"),
    ]:
        with pytest.raises(ConfigError, match=r"'urgent'.*low, default, high"):
            misuse()


async def test_current_task_reaches_whatever_a_task_calls(app, work):
    def describe():
        task = current_task()
        return [task.id, task.name, task.attempt]

    async def nested():
        await asyncio.sleep(0)
        return describe()

    @app.task(name="async")
    async def in_async():
        return [await asyncio.create_task(nested()), await asyncio.to_thread(describe)]

    in_thread = app.task(name="thread")(lambda: [describe(), asyncio.run(nested())])
    in_process = app.task(name="process", timeout=60)(lambda: [describe(), asyncio.run(nested())])
    await work(app)
    sent = [(task, await task.enqueue()) for task in (in_async, in_thread, in_process) * 5]
    for task, job in sent:
        assert await job.result(60) == [[job.id, task.name, 1]] * 2
    assert current_task() is None


async def test_thousands_of_concurrent_enqueues_and_waits(app, work):
    @app.task
    async def double(number):
        return 2 * number

    async def round_trip(number):
        return await (await double.enqueue(number)).result(120)

    waiting = asyncio.gather(*map(round_trip, range(3000)))
    await work(app)
    assert await waiting == list(range(0, 6000, 2))


async def test_a_cancelled_enqueue_does_not_take_others_with_it(app):
    first, *others = [asyncio.create_task(app.send("task", number)) for number in range(20)]
    await asyncio.sleep(0)
    first.cancel()
    assert [await job.status() for job in await asyncio.gather(*others)] == ["queued"] * 19


def test_one_app_serves_threads_forks_and_successive_loops(site):
    site.worker()
    add = site.tasks.add

    async def round_trip(number):
        return await (await add.enqueue(number, 0)).result(60)

    def both_ways(number):
        return asyncio.run(round_trip(number)) + add.enqueue_sync(number, 0).result_sync(60)

    async def fork_inside_a_loop():
        await round_trip(0)
        if (pid := os.fork()) == 0:
            try:
                os._exit(ThreadPoolExecutor().submit(both_ways, 21).result())
            finally:
                os._exit(1)
        assert [await round_trip(number) for number in range(20)] == list(range(20))
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    assert [both_ways(number) for number in range(3)] == [0, 2, 4]
    with ThreadPoolExecutor(50) as threads:
        assert list(threads.map(both_ways, range(200))) == list(range(0, 400, 2))
    assert asyncio.run(fork_inside_a_loop()) == 42


async def test_namespaces_and_anonymous_engines_are_separate(new_app):
    for first, second in [(new_app(), new_app()), (App("memory://"), App("memory://"))]:
        await first.send("task")
        assert (await first.queue_size(), await second.queue_size()) == (1, 0)
    await App("memory://separate").send("task")
    assert await App("memory://separate").queue_size() == 1


async def test_a_number_may_come_as_the_text_of_a_variable_or_file(app):
    attempts = []

    @app.task(retries=lambda: "2\n", deadline=" 0 ", backoff="0.0")
    def late():
        attempts.append(current_task().attempt)
        current_task().checkpoint()

    await late.enqueue()
    await app.run(burst=True)
    assert attempts == [1, 2, 3]
