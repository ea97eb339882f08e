import contextlib
import os
import pickle
import sqlite3
import ssl
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from celery.app.task import Context
from celery.backends.base import KeyValueStoreBackend
from celery.backends.redis import RedisBackend
from celery.exceptions import BackendStoreError, ImproperlyConfigured, TimeoutError
from kombu.exceptions import ContentDisallowed

from tests.parity.harness import SERVER, WAIT, differs, make_app, note, notes, url_for, wait_for_control
from tests.support.celery_versions import celery_has, create_tables, needs

# The worker imports this module too, and must arrive at the same file.
DATABASE = Path(tempfile.gettempdir(), f"shim-parity-{SERVER.rpartition(':')[2]}.db")


class Auditing(RedisBackend):
    def _store_result(self, task_id, result, state, *args, **kwargs):
        note(task_id, state)
        return super()._store_result(task_id, result, state, *args, **kwargs)

    def mark_as_failure(self, task_id, exc, *args, **kwargs):
        note(f"failed {task_id}", type(exc).__name__)
        return super().mark_as_failure(task_id, exc, *args, **kwargs)

    def mark_as_revoked(self, task_id, reason="", *args, **kwargs):
        note(f"revoked {task_id}", reason)
        return super().mark_as_revoked(task_id, reason, *args, **kwargs)


class Flaky(KeyValueStoreBackend):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.values, self.failures = {}, 0

    def get(self, key):
        return self.values.get(key)

    def set(self, key, value):
        self.failures -= 1
        if self.failures >= 0:
            raise ConnectionResetError
        self.values[key] = value

    def delete(self, key):
        del self.values[key]

    def exception_safe_to_retry(self, exc):
        return isinstance(exc, ConnectionResetError)


def app_with(backend=None, **settings):
    made = make_app("backends", **settings)
    if backend:
        made.conf.result_backend = backend
        create_tables(made)
    return made


def with_tasks(name, backend, **settings):
    made = make_app(name, result_backend=backend, **settings)

    @made.task(name="divide", shared=False)
    def divide(a, b):
        return a / b

    @made.task(name="hold", shared=False, bind=True, track_started=True)
    def hold(self):
        note(f"began {self.request.id}", 1)
        notes(f"release {self.request.id}", 1)

    return made


on_database = with_tasks("on-database", f"db+sqlite:///{DATABASE}", result_extended=True)
on_second_database = with_tasks("on-second-database", f"db+sqlite:///{DATABASE}2")
on_redis = with_tasks("on-redis", url_for("on-redis"))
on_rpc = with_tasks("on-rpc", "rpc://")
on_subclass = with_tasks("on-subclass", f"{__name__}:Auditing+{url_for('on-subclass')}")


def divides(made):
    divide = made.tasks["divide"]
    with pytest.raises(ZeroDivisionError):
        divide.delay(1, 0).get(timeout=WAIT, interval=0.02)
    result = divide.delay(6, b=3)
    assert result.get(timeout=WAIT, interval=0.02) == 2
    return result


@needs("a revoke that leaves a running job its state")
@pytest.mark.parametrize("name", ["on_redis", "on_second_database"])
def test_a_revoke_leaves_started_calls_their_state(name, start_worker, request):
    """One runs here, and a twin with its id waits. The other runs where no worker here can see it."""
    request.addfinalizer(lambda: Path(f"{DATABASE}2").unlink(missing_ok=True))
    made = globals()[name]
    create_tables(made)
    start_worker(f"{__name__}:{name}", "-c", "2")
    wait_for_control(made)
    hold, elsewhere = made.tasks["hold"], made.AsyncResult(str(uuid4()))
    made.backend.mark_as_started(elsewhere.id)
    running = hold.delay()
    notes(f"began {running.id}", 1)
    hold.apply_async(task_id=running.id, countdown=WAIT)
    made.control.revoke([running.id, elsewhere.id], reply=True, limit=1, timeout=WAIT)
    divides(made)  # The free slot has met the twin by now.
    assert (running.state, elsewhere.state) == ("STARTED", "STARTED")
    note(f"release {running.id}", 1)
    assert running.get(timeout=WAIT, interval=0.02) is None


def test_a_worker_stores_extended_results_in_a_database(start_worker, request):
    request.addfinalizer(DATABASE.unlink)
    start_worker(f"{__name__}:on_database", "-c", "1", "-n", "clerk@here")
    result = divides(on_database)
    assert (result.name, result.args, result.kwargs) == ("divide", [6], {"b": 3})
    assert (result.worker, result.retries, result.queue) == ("clerk@here", 0, "celery")


def test_rpc_results(start_worker):
    start_worker(f"{__name__}:on_rpc", "-c", "1")
    result = divides(on_rpc)
    another_client = with_tasks("on-rpc", "rpc://")
    assert another_client.AsyncResult(result.id).state == differs(celery="PENDING", shim="SUCCESS")


def test_a_subclass_sees_every_write(start_worker):
    start_worker(f"{__name__}:on_subclass", "-c", "1")
    assert notes(divides(on_subclass).id) == ["SUCCESS"]
    divide = on_subclass.tasks["divide"]
    assert notes(f"failed {divide.delay(1, 0).id}", 1) == ["ZeroDivisionError"]
    assert notes(f"revoked {divide.apply_async((1, 1), expires=-1).id}", 1) == ["expired"]


@pytest.fixture(params=["redis", "cache+memory://", "db+sqlite:///{}/r.db", "file://{}", f"{__name__}:Flaky"])
def each_app(request, tmp_path):
    return app_with(None if request.param == "redis" else request.param.format(tmp_path))


def test_every_backend_keeps_states_and_groups(each_app):
    backend, (a, b) = each_app.backend, (each_app.AsyncResult(str(uuid4())) for _ in range(2))
    assert a.state == "PENDING"
    assert not celery_has("AsyncResult.exists") or not a.exists()
    backend.mark_as_started(a.id, pid=1)
    assert (a.state, a.info) == ("STARTED", {"pid": 1})
    assert a.date_done is None
    assert not celery_has("AsyncResult.exists") or a.exists()
    with pytest.raises(TimeoutError):
        a.get(timeout=0.05, interval=0.01)
    backend.mark_as_retry(a.id, KeyError("again"), "trace")
    assert (a.state, repr(a.result), a.traceback) == ("RETRY", "KeyError('again')", "trace")
    value = {"when": datetime(2030, 1, 2), "text": "é"}
    backend.mark_as_done(a.id, value)
    backend.mark_as_failure(b.id, KeyError("k"))
    assert a.get(timeout=WAIT) == value
    assert isinstance(a.date_done, datetime)

    group = each_app.GroupResult(str(uuid4()), [a, b]).save()
    restored = each_app.GroupResult.restore(group.id, app=each_app)
    get = restored.get if celery_has("get() of a restored group") else restored.join
    assert repr(get(timeout=WAIT, propagate=False)) == repr([value, KeyError("k")])
    group.delete()
    group.forget()
    assert (backend.restore_group(group.id), a.state, b.state) == (None, "PENDING", "PENDING")


def test_no_backend():
    made = app_with(result_backend=None)
    made.backend.mark_as_done("id", 1)
    assert made.backend.as_uri() == "disabled://"
    with pytest.raises(NotImplementedError, match="No result backend is configured"):
        made.AsyncResult("id").get()
    with pytest.raises(differs(celery=AttributeError, shim=NotImplementedError)):
        made.AsyncResult("id").ready()


@pytest.mark.parametrize(
    ("settings", "success", "failure"),
    [
        ({}, 86400, 86400),
        ({"result_expires": timedelta(hours=1)}, 3600, 3600),
        pytest.param(
            {"result_expires": "3600", "result_failure_expires": 7200},
            3600,
            7200,
            marks=needs("result_failure_expires"),
        ),
        ({"result_expires": None}, -1, -1),
        pytest.param({"result_failure_expires": 0}, 86400, -1, marks=needs("result_failure_expires")),
    ],
)
def test_redis_expiry(settings, success, failure):
    backend, a, b = app_with(**settings).backend, str(uuid4()), str(uuid4())
    backend.mark_as_done(a, 1)
    backend.mark_as_failure(b, KeyError())
    lives = [backend.client.ttl(f"celery-task-meta-{task_id}") for task_id in (a, b)]
    assert lives == pytest.approx([success, failure], rel=0.02)


def test_cleanup_removes_only_what_has_expired(tmp_path):
    database, files = (
        app_with(url).backend for url in (f"db+sqlite:///{tmp_path}/r.db", f"file://{tmp_path}")
    )
    for backend in (database, files):
        backend.mark_as_done("old", 1)
        backend.mark_as_done("new", 1)
    with sqlite3.connect(tmp_path / "r.db") as connection:
        connection.execute(
            "UPDATE celery_taskmeta SET date_done = '2001-01-01 00:00:00' WHERE task_id = 'old'"
        )
    for name in ("celery-task-meta-old", "r.db"):
        os.utime(tmp_path / name, (0, 0))
    for backend in (files, database):
        backend.cleanup()
        assert (backend.get_state("old"), backend.get_state("new")) == ("PENDING", "SUCCESS")


@pytest.mark.parametrize(
    ("prefix", "key"),
    [
        ("shop", "shop_celery-task-meta-p"),
        pytest.param("shop:", "shop:celery-task-meta-p", marks=needs("a key prefix with its own separator")),
    ],
)
def test_global_keyprefix(prefix, key):
    app_with(result_backend_transport_options={"global_keyprefix": prefix}).backend.mark_as_done("p", 1)
    assert app_with(None).backend.client.exists(key)


def test_extended_results_hold_stamps():
    made, task_id = app_with(result_extended=True), str(uuid4())
    request = Context(task="t", group="g", parent_id="p", stamped_headers=["tenant"], stamps={"tenant": 7})
    made.backend.mark_as_done(task_id, 1, request=request)
    meta = made.backend.get_task_meta(task_id)
    assert [meta[name] for name in ("name", "group_id", "parent_id", "tenant")] == ["t", "g", "p", 7]


@needs("result_compression")
def test_compressed_results_are_small_and_anyone_reads_them():
    def compressing(method, *url):
        options = {"compress": True}  # Only shim asks for it.
        return app_with(*url, result_compression=method, result_backend_transport_options=options).backend

    backend, task_id = compressing("gzip"), str(uuid4())
    backend.mark_as_done(task_id, "x" * 10_000)
    assert backend.client.strlen(backend.get_key_for_task(task_id)) < 500
    assert app_with().AsyncResult(task_id).get(timeout=WAIT) == "x" * 10_000
    with pytest.raises(ImproperlyConfigured, match="zap"):
        compressing("zap").as_uri()
    with pytest.warns(UserWarning, match="uncompressed"):
        compressing("gzip", "cache+memory://").as_uri()


def test_a_pickle_loads_only_where_it_is_accepted():
    task_id = str(uuid4())
    accepting = app_with(result_serializer="pickle", result_accept_content=["pickle"])
    accepting.backend.mark_as_done(task_id, {1, 2})
    assert accepting.backend.get_result(task_id) == {1, 2}
    with pytest.raises(ContentDisallowed):
        app_with(result_serializer="pickle").backend.get_result(task_id)


def test_retry_settings():
    backend = app_with(f"{__name__}:Flaky").backend
    backend.failures = 1
    with pytest.raises(ConnectionResetError):
        backend.mark_as_done("a", 1)

    backend = app_with(
        f"{__name__}:Flaky", result_backend_always_retry=True, result_backend_max_retries=2
    ).backend
    backend.failures = 2
    backend.mark_as_done("a", 1)
    assert backend.get_result("a") == 1
    backend.failures = 3
    with pytest.raises(BackendStoreError):
        backend.mark_as_done("b", 1)


def test_the_client_cache():
    backend, task_id = app_with(result_cache_max=10).backend, str(uuid4())
    backend.mark_as_done(task_id, 1)
    assert backend.get_result(task_id) == 1
    backend.client.delete(backend.get_key_for_task(task_id))
    assert backend.get_result(task_id) == 1
    assert backend.get_task_meta(task_id, cache=False)["status"] == "PENDING"


def test_a_password_stays_out_of_as_uri():
    assert app_with("redis://me:secret@127.0.0.1:1/2").backend.as_uri() == "redis://me:**@127.0.0.1:1/2"


def test_rediss_without_ssl_cert_reqs():
    try:
        required = app_with("rediss://127.0.0.1:1").backend.client.connection_pool.make_connection().cert_reqs
    except ValueError:
        required = "refused"
    assert required == differs(celery="refused", shim=ssl.CERT_REQUIRED)


def test_on_message_with_a_backend_that_polls(tmp_path):
    made, seen = app_with(f"file://{tmp_path}"), []
    made.backend.mark_as_done("id", 1)
    with contextlib.suppress(ImproperlyConfigured):
        made.AsyncResult("id").get(timeout=WAIT, on_message=lambda meta: seen.append(meta["status"]))
    assert seen == differs(celery=[], shim=["SUCCESS"])


def test_an_old_pickled_row_under_json(tmp_path):
    backend = app_with(f"db+sqlite:///{tmp_path}/r.db").backend
    backend.mark_as_done("id", 1)
    with sqlite3.connect(tmp_path / "r.db") as connection:
        connection.execute("UPDATE celery_taskmeta SET result = ?", [pickle.dumps(Path("any/object"))])
    try:
        value = backend.get_result("id")
    except ContentDisallowed:
        value = "refused"
    assert value == differs(celery=Path("any/object"), shim="refused")
