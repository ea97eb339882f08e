"""Apps: their registries, base classes, settings and routes."""

import ssl
import threading
import uuid
import warnings

import pytest
from celery import Celery, Task, current_app, shared_task, signals
from celery.exceptions import NotRegistered, QueueNotFound
from celery.result import AsyncResult
from kombu import Exchange, Queue

from tests.parity.harness import ON_CORE, core_differs, differs
from tests.parity.harness import app as shared_app
from tests.support.celery_versions import celery_has, needs


class Base(Task):
    marker = "base"


def new_app(cls=Celery, **options):
    return cls("apps", **{"broker": "memory://", "set_as_current": False, **options})


def echo(*args):
    return args


def private(app, name="t", **options):
    return app.task(echo, name=name, shared=False, **options)


def test_a_base_class_arrives_in_five_ways():
    class Subclassed(Celery):
        task_cls = Base

    assigned = new_app()
    assigned.Task = Base
    apps = [new_app(task_cls=Base), new_app(task_cls=f"{__name__}:Base"), new_app(Subclassed), assigned]
    tasks = [*map(private, apps), private(new_app(), base=Base)]
    assert [task.marker for task in tasks] == ["base"] * 5
    assert [task.app for task in tasks[:4]] == apps


def test_a_task_looks_like_its_function():
    app = new_app()

    @app.task(shared=False, once={"graceful": True}, ignore_results=True)
    def documented(x: int):
        """Words."""

    assert (documented.__name__, documented.__doc__) == ("documented", "Words.")
    assert (documented.once, documented.ignore_results, documented.ignore_result) == (
        {"graceful": True},
        True,
        False,
    )
    assert repr(documented).startswith(f"<@task: {__name__}.documented of apps at 0x")
    assert isinstance(documented, Task)


def test_a_task_is_on_other_apps_too_unless_it_is_private():
    first, name = new_app(), f"apps.{uuid.uuid4()}"
    first.task(echo, name=name)
    private(first, "apps.private")
    second = new_app()
    assert second.tasks[name].app is second
    with pytest.raises(NotRegistered):
        second.tasks["apps.private"]


def test_a_shared_task_follows_the_current_app():
    task = shared_task(name=f"apps.{uuid.uuid4()}")(echo)
    other = new_app()
    assert task.app is shared_app
    other.set_current()
    try:
        assert task.app is other
    finally:
        shared_app.set_current()


def test_an_app_that_must_be_finalized_by_hand():
    app, finalized = new_app(autofinalize=False), []
    app.on_after_finalize.connect(lambda sender, **_: finalized.append("t" in sender.tasks), weak=False)
    task = private(app)
    with pytest.raises(RuntimeError, match="not finalized"):
        task.name  # noqa: B018
    app.finalize()
    assert (task.name, finalized) == ("t", [True])
    assert current_app._get_current_object() is shared_app


def test_names_come_from_gen_task_name():
    class Short(Celery):
        def gen_task_name(self, name, module):
            return super().gen_task_name(name, module.rpartition(".")[2])

    def job():
        pass

    assert new_app(Short).task(job, shared=False).name == "test_apps.job"
    assert new_app().gen_task_name("job", "__main__") == "apps.job"
    assert {"celery.map", "celery.backend_cleanup"} <= set(new_app().tasks)


def test_a_second_task_under_one_name():
    app = new_app()
    private(app, "twice", lazy=False)

    def second(*args):
        return "second"

    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = app.task(second, name="twice", shared=False)("first")
    except ValueError as error:
        outcome = type(error).__name__
    assert outcome == differs(celery=("first",), shim="DuplicateTaskError")


def test_an_unregistered_name_is_free_again():
    app = new_app()
    app.tasks.unregister(private(app).name)
    assert "t" not in app.tasks
    assert private(app)(1) == (1,)


def test_async_result_finds_the_default_app_from_another_thread():
    backends = []
    thread = threading.Thread(target=lambda: backends.append(AsyncResult("unknown").backend))
    thread.start()
    thread.join()
    assert backends[0].as_uri() == shared_app.backend.as_uri()


def test_tasks_take_their_defaults_from_settings_given_after_them():
    app = new_app()
    task = private(app, time_limit=9)
    app.conf.update(CELERY_ACKS_LATE=True, CELERYD_TASK_TIME_LIMIT=5, SECRET_KEY="unrelated")
    assert (task.acks_late, task.time_limit, app.conf.SECRET_KEY) == (True, 9, "unrelated")


def test_annotations():
    def around(method):
        return lambda *args: ["around", method(*args)]

    annotations = {"t": {"max_retries": 9, "@__call__": around}, "*": {"rate_limit": "1/m"}}
    task = private(new_app(task_annotations=annotations))
    assert (task.max_retries, task.rate_limit, task(1)) == (9, "1/m", ["around", (1,)])


@needs("a check of the soft limit")
def test_a_soft_limit_above_the_hard_one_is_refused():
    with pytest.raises(ValueError, match="soft_time_limit"):
        private(new_app(), time_limit=1, soft_time_limit=2).delay()


def address(app, name="t", **options):
    seen = []

    def record(exchange, routing_key, **_):
        seen.append((exchange, routing_key))

    signals.before_task_publish.connect(record)
    try:
        app.send_task(name, **options)
    finally:
        signals.before_task_publish.disconnect(record)
    return seen[0]


def test_routes_and_their_precedence():
    app = new_app(task_routes={"mail.*": {"queue": "mail"}, "own": "routed"}, task_default_queue="main")
    private(app, "own", queue="attribute", lazy=False)
    own = "attribute" if celery_has("a task's options in send_task") else "routed"
    assert [address(app, name)[1] for name in ("mail.send", "own", "rest")] == ["mail", own, "main"]
    assert address(app, "mail.send", queue="call") == ("", "call")
    app.conf.update(task_routes={"rest": "changed"})
    assert address(app, "rest") == ("", "changed")


@needs("a task's options in send_task")
def test_send_task_takes_a_tasks_options_only_once_the_task_is_made():
    app = new_app()
    task = private(app, queue="attribute")
    assert address(app) == ("", "celery")
    assert task.name == "t"
    assert address(app) == ("", "attribute")


def test_exchanges_and_routing_keys():
    queues = [Queue("a", Exchange("topic", "topic"), "a.#"), Queue("c", Exchange("direct"), "key")]
    app = new_app(task_queues=queues, task_default_queue="a", task_create_missing_queues=False)
    assert address(app) == ("topic", "a.#")
    assert address(app, routing_key="a.b") == ("topic", "a.b")
    assert address(app, queue="c", routing_key="other") == ("", "c")
    assert address(app, exchange="direct", routing_key="key") == ("direct", "key")
    with pytest.raises(QueueNotFound):
        address(app, queue="undeclared")


def test_task_protocols_holds_what_builds_a_message():
    own, built = new_app(), []
    plain = own.amqp.task_protocols[2]
    own.amqp.task_protocols[2] = lambda *args, **kwargs: built.append(args[1]) or plain(*args, **kwargs)
    own.send_task("t")
    assert built == ["t"]


def test_publish_signals_show_protocol_1_to_those_who_ask_for_it():
    bodies = []

    def record(body, **_):
        bodies.append(body)

    signals.before_task_publish.connect(record)
    try:
        new_app(task_protocol=1).send_task("t", (1,), {"k": 2}, task_id="id", time_limit=5)
    finally:
        signals.before_task_publish.disconnect(record)
    empty = dict.fromkeys(
        ["group", "group_index", "eta", "expires", "callbacks", "errbacks", "taskset", "chord"]
    )
    call = {"task": "t", "id": "id", "args": (1,), "kwargs": {"k": 2}}
    assert bodies == [{**empty, **call, "retries": 0, "utc": True, "timelimit": (5, None)}]


def test_selecting_queues():
    queues = new_app(task_queues={"a": {}, "b": {"exchange": "x", "routing_key": "k"}}).amqp.queues
    queues.select(["b", "new"])
    assert (sorted(queues), sorted(queues.consume_from)) == (["a", "b", "new"], ["b", "new"])
    queues.deselect(["new"])
    assert queues.format() == ".> b                exchange=x(direct) key=k"


def test_a_tls_broker_without_options():
    app = new_app(broker="rediss://127.0.0.1:1/0")
    options = app.native.store.address.locate() if ON_CORE else app.connection().ssl
    checked = options.get("ssl_cert_reqs", ssl.CERT_REQUIRED) == ssl.CERT_REQUIRED
    assert checked is core_differs(celery=False, shim=True)
