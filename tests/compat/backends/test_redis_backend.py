import os
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from shim import BrokerError, ConfigError
from shim.compat.backends.redis import RedisBackend
from shim.compat.exceptions import ImproperlyConfigured, TimeoutError
from shim.compat.result import ResultSet
from shim.core.ops import transitions
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until

NEVER = 900  # As an interval, so that only a message can end the wait in time.


def is_woken(app, task_id="woken", meanwhile=lambda: None):
    backend = app.backend
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(app.AsyncResult(task_id).get, timeout=60, interval=NEVER)
        wait_until(
            lambda: waiter.done() or backend.client.pubsub_numsub(backend.get_key_for_task(task_id))[0][1]
        )
        meanwhile()
        backend.mark_as_done(task_id, 42)
        return waiter.result() == 42


def test_a_wait_does_not_poll_and_leaves_no_subscription(make_app, tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client:
        app = make_app(server.url())
        with pytest.raises(TimeoutError):
            app.AsyncResult("never").get(timeout=0.5, interval=0.01)
        assert client.info("commandstats")["cmdstat_get"]["calls"] <= 2
        assert is_woken(app)
        wait_until(lambda: not client.pubsub_channels())


def test_a_wait_survives_a_restart(make_app, tmp_path):
    with RedisServer(tmp_path) as server:
        assert is_woken(make_app(server.url()), meanwhile=lambda: (server.kill(), server.start()))


def test_a_result_stored_while_the_waiter_was_cut_off_is_found(make_app, tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client, ThreadPoolExecutor() as threads:
        waiter = threads.submit(make_app(server.url()).AsyncResult("id").get, timeout=60, interval=NEVER)
        wait_until(client.pubsub_channels)
        client.set("celery-task-meta-id", '{"status": "SUCCESS", "result": 42}')
        client.client_kill_filter(_type="pubsub")
        assert waiter.result() == 42


def test_a_wait_may_start_during_an_outage(make_app, tmp_path):
    server, tries = RedisServer(tmp_path), []
    app = make_app(server.url())
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(app.AsyncResult("id").get, timeout=60, on_interval=lambda: tries.append(1))
        wait_until(lambda: tries)
        with server:
            app.backend.mark_as_done("id", 42)
            assert waiter.result() == 42


def test_a_backend_that_is_never_reached_raises(make_app):
    options = {"retry_policy": {"max_retries": 2}}
    app = make_app(f"redis://127.0.0.1:{free_port()}", result_backend_transport_options=options)
    with pytest.raises(redis.ConnectionError):
        app.AsyncResult("id").get(interval=0.01)


def test_a_read_outlasts_a_lost_reply(make_app, redis_server):
    with Proxy(redis_server) as proxy:
        app = make_app(proxy.url())
        for task_id in "ab":
            app.backend.mark_as_done(task_id, 42)
        reads = (
            lambda: app.AsyncResult("a").state == "SUCCESS",
            lambda: app.AsyncResult("a").exists(),
            lambda: app.ResultSet([*map(app.AsyncResult, "ab")]).completed_count() == 2,
            lambda: app.GroupResult.restore("none") is None,
            lambda: app.AsyncResult("b").forget() is None,
        )
        proxy.drops = lambda request: b"celery-task" in request and not proxy.dropped
        for read in reads:
            assert read()
            assert proxy.dropped.pop()


def test_a_read_in_an_outage_raises_the_typed_error(make_app, redis_server):
    with Proxy(redis_server) as proxy:
        result = make_app(proxy.url()).AsyncResult("never sent")
        with proxy.cut_off(), pytest.raises(BrokerError, match="result_backend") as raised:
            result.ready()
        assert isinstance(raised.value, redis.ConnectionError)
        assert result.state == "PENDING"


def test_a_subclass_reads_through_its_own_client(make_app, new_redis_url):
    class Elsewhere(RedisBackend):
        client = redis.Redis.from_url(new_redis_url())

    backend = Elsewhere(app=make_app("disabled"), url=f"redis://127.0.0.1:{free_port()}")
    backend.mark_as_done("id", 42)
    assert backend.get_result("id") == 42


def test_a_wrong_password_raises_at_once(make_app, tmp_path):
    with RedisServer(tmp_path, "--requirepass", "right/@") as server:
        with pytest.raises(redis.AuthenticationError):
            make_app(f"redis://:wrong@127.0.0.1:{server.port}").AsyncResult("id").get(interval=NEVER)
        assert is_woken(make_app(f" redis://:right%2F%40@127.0.0.1:{server.port}/3\n"))
        assert is_woken(
            make_app("redis", redis_host="127.0.0.1", redis_port=str(server.port), redis_password="right/@")
        )


def test_hundreds_of_threads_share_one_backend(make_app, redis_url):
    app = make_app(redis_url)
    with ThreadPoolExecutor(200) as threads:
        waiters = [
            threads.submit(app.AsyncResult(f"id{n}").get, timeout=60, interval=NEVER) for n in range(200)
        ]
        for n in range(200):
            app.backend.mark_as_done(f"id{n}", n)
        assert [waiter.result() for waiter in waiters] == list(range(200))


def test_a_forked_child_waits_by_itself(make_app, redis_url):
    app = make_app(redis_url)
    assert is_woken(app, "parent")
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if is_woken(app, "child") else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert is_woken(app, "parent again")


def test_a_large_set_is_read_in_bulk(make_app, tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client:
        app, size = make_app(server.url()), 20_000
        records = {f"celery-task-meta-{n}": f'{{"status": "SUCCESS", "result": {n}}}' for n in range(size)}
        results = ResultSet([], app=app)
        results.update(app.AsyncResult(str(n)) for n in range(size))

        def store_once_subscribed():
            if records and client.info("stats")["pubsub_channels"] == size:
                with client.pipeline() as pipe:
                    while records:
                        key, record = records.popitem()
                        pipe.set(key, record).publish(key, record)
                    pipe.execute()

        assert results.get(timeout=120, interval=0.05, on_interval=store_once_subscribed) == list(range(size))
        assert ResultSet([app.AsyncResult(result.id) for result in results]).completed_count() == size
        calls = client.info("commandstats")
        assert (
            sum(calls.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in ("get", "mget")) < size / 10
        )


@pytest.mark.parametrize(
    "url", ["redis+socket://{}?virtual_host=2", "socket://{}?virtual_host=2", "unix://{}?db=2"]
)
def test_unix_sockets(make_app, tmp_path_factory, url):
    socket = tmp_path_factory.mktemp("unix") / "s"
    with RedisServer(socket.parent, "--unixsocket", socket) as server:
        assert is_woken(make_app(url.format(socket), redis_socket_keepalive=True))
        assert server.client(2).exists("celery-task-meta-woken")


def test_tls(make_app, tmp_path):
    certificate, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = (
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    )
    url, trusted = (
        f"rediss://127.0.0.1:{port}",
        {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_ca_certs": str(certificate)},
    )
    with RedisServer(tmp_path, *tls):
        assert is_woken(make_app(f"{url}/1?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={certificate}"), "a")
        assert is_woken(make_app(f"{url}/2", redis_backend_use_ssl=trusted), "b")
        assert is_woken(make_app(f"{url}/3?ssl_cert_reqs=none"), "c")
        with pytest.raises(redis.ConnectionError, match="certificate verify failed"):
            make_app(url).backend.get_state("id")


def test_sentinel(make_app, tmp_path):
    with RedisServer(tmp_path, "--requirepass", "secret") as server:
        port, config = free_port(), tmp_path / "sentinel.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\nlogfile {tmp_path}/sentinel.log\n"
            f"sentinel monitor main 127.0.0.1 {server.port} 1\nsentinel auth-pass main secret\n"
        )
        with subprocess.Popen([server.process.args[0], config, "--sentinel"]) as sentinel:
            try:
                log = tmp_path / "sentinel.log"
                wait_until(lambda: log.exists() and "+monitor" in log.read_text())
                url = ";".join(f"sentinel://:secret@127.0.0.1:{each}/2" for each in (free_port(), port))
                app = make_app(url, result_backend_transport_options={"master_name": "main"})
                assert is_woken(app)
                assert server.client(2, password="secret").exists("celery-task-meta-woken")
                assert "secret" not in app.backend.as_uri()
            finally:
                sentinel.kill()


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("redis://:se/cret@127.0.0.1:1", "percent-encoded"),
        ("redis://127.0.0.1:1/first", "database"),
        ("redis://127.0.0.1:1?ssl_cert_reqs=required", "rediss://"),
        ("sentinel://127.0.0.1:1", "master_name"),
        ("reddis://:secret@127.0.0.1:1", "redis, rediss"),
        ("mongodb://:secret@127.0.0.1:1", "KeyValueStoreBackend"),
        ("celery_typo.backends:Mine", "cannot be loaded"),
        ("redis:/:secret@127.0.0.1:1", "not a valid URL"),
        ("os:path", "not a class"),
        ("file://relative", "folder"),
        ("cache+nope://", "cache\\+memory"),
        ("db", "db\\+sqlite"),
    ],
)
def test_a_bad_setting_names_the_fix(make_app, url, advice):
    with pytest.raises((ConfigError, ImproperlyConfigured), match=advice) as raised:
        make_app(url).backend.as_uri()
    assert "cret" not in str(raised.value)


class Logging(RedisBackend):
    def set(self, key, value, **options):
        print(key)
        super().set(key, value, **options)


class Reading(RedisBackend):
    def get(self, key):
        print(key)
        return super().get(key)


def test_the_queue_writes_results_only_where_that_is_the_same(make_app, new_redis_url):
    queue = new_redis_url()

    def effect(backend, **settings):
        return make_app(backend, broker=queue, **settings).backend.result_effect("id", 1, "SUCCESS")

    assert (effect(queue).key, effect(queue).ttl) == ("celery-task-meta-id", 86400)
    assert effect(queue, result_expires=0).ttl is None
    assert effect("rpc://")
    assert effect(queue, override_backends={"redis": Reading})
    assert effect(queue, override_backends={"redis": Logging}) is None
    other = new_redis_url()
    assert (effect(queue).db, effect(other).db) == (None, int(other.rpartition("/")[2]))
    assert effect(other.replace("//", "//another-user:password@")) is None
    assert effect("cache+memory://") is None


def test_a_success_is_final_however_its_json_is_laid_out(make_app, new_redis_url):
    url = new_redis_url()
    app = make_app(url, broker=url)
    backend = app.backend

    def late_writes(task_id):
        backend.mark_as_revoked(task_id)
        yield backend.get_task_meta(task_id, cache=False)["status"]
        app.native.store.run(transitions.enqueue([backend.result_effect(task_id, None, "STARTED")]))
        yield backend.get_task_meta(task_id, cache=False)["status"]

    backend.client.set("celery-task-meta-done", r'{"result":["\ud83d",NaN],"status":"SUCCESS"}')
    assert list(late_writes("done")) == ["SUCCESS", "SUCCESS"]
    backend.client.set("celery-task-meta-busy", '{"result": {"status": "SUCCESS"}, "status": "RETRY"}')
    assert list(late_writes("busy")) == ["REVOKED", "STARTED"]


def test_then_fires_by_itself_under_gevent(make_app, redis_url, spawn):
    program = f"""
from gevent import event, monkey
monkey.patch_all()
from shim.compat import Celery

app, done = Celery(backend={redis_url!r}), event.AsyncResult()
app.ResultSet([app.AsyncResult("a"), app.AsyncResult("b")]).then(done.set)
print("watching")
print(done.get().get())
"""
    watcher = spawn("-c", program).wait_for("watching")
    for task_id in "ab":
        make_app(redis_url).backend.mark_as_done(task_id, task_id)
    watcher.wait_for("['a', 'b']")


def test_threads_that_make_the_backend_together_share_one(make_app, redis_url, monkeypatch):
    app, together = make_app(redis_url), threading.Barrier(2)
    make = app._get_backend
    monkeypatch.setattr(app, "_get_backend", lambda: (together.wait(60), make())[1])
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: app.backend, range(2))
    assert first is second is app.backend


def test_celerys_connection_limits_make_callers_wait(make_app, redis_url):
    app = make_app(redis_url)
    app.conf.update(broker_url=redis_url, broker_pool_limit=5, redis_max_connections=1)
    app.conf.update(
        broker_transport_options={"max_connections": 1, "client_name": "one"}, redis_client_name="two"
    )

    def use(number):
        app.backend.store_result(app.send_task("any", ["x" * 300_000]).id, number, "SUCCESS")
        return app.backend.client.incr("uses")

    with ThreadPoolExecutor(30) as threads:
        assert sorted(threads.map(use, range(60))) == list(range(1, 61))
    names = [each["name"] for each in app.backend.client.client_list()]
    # The backend's own commands and those of `backend.client` are bounded apart.
    assert (names.count("one"), names.count("two")) == (1, 2)
