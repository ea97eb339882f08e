import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.waiting import wait_until


@pytest.mark.parametrize("url", ["cache+memory://", "memory://", "rpc://"])
def test_in_process_results_wake_their_waiter(make_app, url):
    app, waiting = make_app(url), []
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(app.AsyncResult(url).get, interval=900, on_interval=lambda: waiting.append(1))
        wait_until(lambda: waiting)
        make_app(url).backend.mark_as_done(url, 42)
        assert waiter.result(60) == 42
    app.AsyncResult(url).forget()


def test_results_in_memory_expire(make_app):
    backend = make_app("cache+memory://", result_expires=1).backend
    backend.mark_as_done("brief", 1)
    wait_until(lambda: backend.get_state("brief") == "PENDING")


@pytest.mark.parametrize("servers", [1, 2])
def test_memcached(make_app, memcached, servers):
    app = make_app(
        f"cache+memcached://{';'.join([memcached] * servers)}/",
        result_expires=timedelta(days=60),
        cache_backend_options={"retry_attempts": 2, "no_delay": True},
    )
    results = app.GroupResult("group", [app.AsyncResult("a"), app.AsyncResult("b")])
    app.backend.mark_as_done("a", "é")
    assert results.get(timeout=60, interval=0.01, on_interval=lambda: app.backend.mark_as_done("b", 2)) == [
        "é",
        2,
    ]
    results.forget()
    assert results[0].state == "PENDING"


def tables(path):
    return {name for (name,) in sqlite3.connect(path).execute("SELECT tbl_name FROM sqlite_master")}


def test_database_settings(make_app, tmp_path):
    path, engines = tmp_path / "results.db", []
    app = make_app(
        "database",
        database_url=f"sqlite:///{path}",
        database_table_names={"task": "my tasks", "group": "my_groups"},
        database_create_tables_at_setup=False,
        database_short_lived_sessions=True,
        database_engine_options={"pool_size": 3, "hide_parameters": True},
        database_engine_callback=engines.append,
    )
    backend = app.backend
    assert not tables(path)
    backend.mark_as_done("id", 1)
    assert tables(path) == {"my tasks", "my_groups", "sqlite_sequence"}
    assert [engine.hide_parameters for engine in engines] == [True]
    with backend.ResultSession() as session:
        assert session.query(backend.task_cls).one().to_dict()["status"] == "SUCCESS"


def test_many_writers_create_the_tables_and_one_row(make_app, tmp_path):
    def write(number):
        make_app(f"db+sqlite:///{tmp_path}/results.db").backend.store_result("id", number, "PROGRESS")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(8)))
    assert sqlite3.connect(tmp_path / "results.db").execute(
        "SELECT count(*) FROM celery_taskmeta"
    ).fetchone() == (1,)


def test_remote_tracebacks(make_app):
    app = make_app("cache+memory://", task_remote_tracebacks=True)
    app.backend.mark_as_failure("remote", KeyError(), 'File "worker.py", line 7')
    with pytest.raises(KeyError) as raised:
        app.AsyncResult("remote").get()
    assert 'File "worker.py", line 7' in str(raised.value.__cause__)


def test_a_database_lets_all_but_a_revoke_replace_a_success(make_app, tmp_path):
    backend = make_app(f"db+sqlite:///{tmp_path}/results.db").backend
    for day in ("monday", "tuesday"):
        backend.mark_as_done("report", day)
    backend.mark_as_revoked("report")
    assert backend.get_task_meta("report", cache=False)["result"] == "tuesday"
