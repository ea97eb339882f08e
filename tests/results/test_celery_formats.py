"""What one library stores, the other reads."""

import pickle
import sqlite3
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import celery
import pytest
from kombu.exceptions import ContentDisallowed

import shim.compat.exceptions
from tests.support.waiting import wait_until

PICKLE = {"result_serializer": "pickle", "result_accept_content": ["pickle"]}
VALUE = {"text": "é", "list": [1, None, 2.5]}


def real_app(backend, **settings):
    app = celery.Celery(broker="memory://", backend=backend, set_as_current=False)
    app.conf.update(settings)
    return app


def request(app):
    return SimpleNamespace(
        task="t",
        args=[1],
        kwargs={"k": 2},
        hostname="w",
        retries=1,
        group="g",
        parent_id="p",
        delivery_info={"routing_key": "q"},
        chord=None,
        ignore_result=False,
        stamps={"tenant": 7},
        stamped_headers=["tenant"],
        children=[app.AsyncResult("child")],
    )


@pytest.mark.parametrize("writer_is_celery", [True, False])
@pytest.mark.parametrize(
    ("url", "settings"),
    [
        ("{redis}", {}),
        ("{redis}", PICKLE),
        ("{redis}", {"result_serializer": "msgpack", "result_accept_content": ["msgpack"]}),
        ("{redis}", {"result_compression": "bzip2"}),
        ("{redis}", {"result_backend_transport_options": {"global_keyprefix": "shop"}}),
        ("db+sqlite:///{folder}/results.db", {}),
        ("file://{folder}", {}),
    ],
)
def test_results_cross_over(make_app, redis_url, tmp_path, url, settings, writer_is_celery):
    url = url.format(redis=redis_url, folder=tmp_path)
    apps = [make(url, result_extended=True, **settings) for make in (make_app, real_app)]
    reader, writer = apps if writer_is_celery else apps[::-1]
    writer.backend.store_result("done", VALUE, "SUCCESS", request=request(writer))
    writer.backend.mark_as_failure("failed", KeyError("k"), "trace")
    writer.backend.mark_as_revoked("revoked", "why")
    writer.GroupResult("group", [writer.AsyncResult("done")]).save()

    read = reader.backend.get_task_meta
    assert read("done") == writer.backend.get_task_meta("done")
    assert (read("done")["result"], read("done")["tenant"], read("done")["worker"]) == (VALUE, 7, "w")
    assert [list(child[0]) for child in read("done")["children"]] == [["child", None]]
    assert (repr(read("failed")["result"]), read("failed")["traceback"]) == ("KeyError('k')", "trace")
    own_exceptions = shim.compat.exceptions if writer_is_celery else celery.exceptions
    assert type(read("revoked")["result"]) is own_exceptions.TaskRevokedError
    assert [member.id for member in reader.backend.restore_group("group")] == ["done"]


def test_the_stored_bytes_are_the_same(make_app, redis_url):
    records = []
    for make in (make_app, real_app):
        app = make(redis_url, result_extended=True)
        app.backend.store_result("id", KeyError(Decimal(1)), "RETRY", "trace", request=request(app))
        records.append(app.backend.client.getdel("celery-task-meta-id"))
    assert records[0] == records[1] is not None


@pytest.mark.parametrize("writer", ["celery", "shim.compat"])
def test_a_write_wakes_the_others_waiter(make_app, redis_url, spawn, writer):
    reader = "shim.compat" if writer == "celery" else "celery"
    app = f"Celery(broker='memory://', backend={redis_url!r})"
    waiter = spawn(
        "-c", f"from {reader} import Celery; print('got', {app}.AsyncResult('woken').get(interval=900))"
    )
    backend = (real_app if writer == "celery" else make_app)(redis_url).backend
    wait_until(lambda: backend.client.pubsub_numsub("celery-task-meta-woken")[0][1])
    backend.mark_as_done("woken", 42)
    waiter.wait_for("got 42")
    assert waiter.wait() == 0


def old_database(path, rows):
    """The table and the pickled values of Celery before 5.7."""
    with sqlite3.connect(path) as connection:
        connection.execute(
            "CREATE TABLE celery_taskmeta (id INTEGER PRIMARY KEY, task_id VARCHAR(155) UNIQUE, "
            "status VARCHAR(50), result BLOB, date_done DATETIME, traceback TEXT)"
        )
        for task_id, (status, value) in rows.items():
            row = task_id, status, pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            connection.execute("INSERT INTO celery_taskmeta (task_id, status, result) VALUES (?, ?, ?)", row)
    return f"db+sqlite:///{path}"


def test_rows_from_before_celery_5_7_are_readable(make_app, tmp_path):
    plain = {"when": datetime(2020, 1, 2), "price": Decimal("1.5")}
    error = {"exc_type": "KeyError", "exc_message": ("k",), "exc_module": "builtins"}
    rows = {
        "plain": ("SUCCESS", plain),
        "error": ("FAILURE", error),
        "object": ("SUCCESS", SimpleNamespace(a=1)),
    }
    url = old_database(tmp_path / "old.db", rows)

    backend = make_app(url, result_extended=True).backend
    assert backend.get_result("plain") == plain
    assert repr(backend.get_result("error")) == "KeyError('k')"
    with pytest.raises(ContentDisallowed, match=r"types\.SimpleNamespace.*result_accept_content"):
        backend.get_result("object")
    assert make_app(url, result_accept_content=["json", "pickle"]).backend.get_result("object").a == 1
    backend.mark_as_done("new", 1)
    assert real_app(url).backend.get_result("new") == 1


def test_celerys_pickles_load_without_celery(tmp_path):
    url = f"db+sqlite:///{tmp_path}/results.db"
    writer = real_app(url, **PICKLE)
    writer.backend.mark_as_revoked("revoked", "why")
    writer.GroupResult("group", [writer.AsyncResult("revoked")]).save()
    program = f"""
import sys
sys.modules["celery"] = None
from shim.compat import Celery
app = Celery(backend={url!r})
app.conf.update({PICKLE!r})
print(repr(app.GroupResult.restore("group").get(propagate=False)))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "[TaskRevokedError('why')]\n", run.stderr
