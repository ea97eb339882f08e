"""What happens to Redis: flushes, timeouts, refusals, stalls and slow links."""

import socket
import time
from urllib.parse import quote

import pytest

from tests.incidents.harness import cases, echo, held, limit, naps, release, report
from tests.incidents.scenarios.payloads import MB, makes, measures
from tests.parity.harness import WAIT, app, note, notes
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

EVICTION = "A worker needs consent to use a Redis that may evict jobs.", "SHIM_ALLOW_EVICTION"
PATIENCE = "A send gives up within 5 s, unless socket_timeout allows more.", "is unavailable (Timeout"


def running(site):
    result = site.send(held)
    notes(result.id, 1)
    return result


@report("celery/kombu/issues/236")
@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_the_database_is_flushed_under_a_running_task(site, pool):
    """Django's `cache.clear()` does this where the cache shares the database."""
    site.worker("-P", pool)
    result = running(site)
    site.redis.flushdb()
    release(result)
    assert site.run(echo, 1) == 1
    assert result.get(timeout=5) == "released"


@report("binarymatt/pyres/pull/121")
def test_an_idle_worker_works_and_answers_after_a_flush(site):
    site.worker()
    site.run(echo, 0)
    site.redis.flushall()
    site.redis.script_flush()
    assert site.run(echo, 1) == 1
    wait_until(lambda: site.app.control.ping(timeout=1, limit=1), WAIT, "no answer to a ping")


@report("celery/celery/issues/2606")
def test_redis_closes_idle_connections(site):
    site.redis.config_set("timeout", 1)
    site.worker()
    assert site.run(echo, 1) == 1
    assert site.run(naps, 3.5) == "rested"
    assert site.run(echo, 2) == 2


@report("celery/celery/issues/7946")
def test_the_master_is_a_replica_for_a_moment(site):
    worker = site.worker()
    site.run(echo, 0)
    with RedisServer(site.folder / "other") as other:
        other.client().config_set("requirepass", "so that nothing is copied")
        site.redis.replicaof("127.0.0.1", other.port)
        time.sleep(1.5)
        site.redis.replicaof("NO", "ONE")
    assert site.run(echo, 1) == 1
    assert worker.popen.poll() is None


@report("CCA-Public/scope/issues/127")
def test_redis_cannot_save_for_a_moment(site):
    site.worker()
    result = running(site)
    (site.server.folder / "dump.rdb").mkdir()
    site.redis.config_set("save", "3600 1")
    site.redis.bgsave()
    wait_until(lambda: site.redis.info("persistence")["rdb_last_bgsave_status"] == "err")
    release(result)
    time.sleep(1.5)
    site.redis.config_set("stop-writes-on-bgsave-error", "no")
    assert result.get(timeout=WAIT / 2) == "released"
    assert site.run(echo, 1) == 1


@report("bytedeck/bytedeck/pull/2082")
def test_redis_is_full_for_a_moment(site):
    site.worker()
    result = running(site)
    site.redis.config_set("maxmemory", 1)
    release(result)
    time.sleep(1.5)
    site.redis.config_set("maxmemory", 0)
    assert result.get(timeout=WAIT / 2) == "released"
    assert site.run(echo, 1) == 1


@report("celery/kombu/issues/1063")
@cases("policy", volatile="volatile-lru", all_keys=limit("allkeys-lru", *EVICTION))
def test_a_cache_in_the_same_redis_causes_evictions(site, policy):
    site.redis.config_set("maxmemory-policy", policy)
    site.redis.config_set("maxmemory", 20 * MB)
    site.worker()
    result = running(site)
    for n in range(400):
        site.redis.set(f"cache:{n}", "x" * 100_000, ex=600)
    site.redis.delete(*(f"cache:{n}" for n in range(400)))
    release(result)
    assert result.get(timeout=WAIT) == "released"
    assert site.run(echo, 1) == 1


@report("celery/celery/issues/3046")
@cases("caller", send=limit("send", *PATIENCE), patient_send="patient send", wait="wait")
def test_redis_stalls_for_seven_seconds(site, caller):
    """A snapshot's fork, a `KEYS *` and a planned failover all do this."""
    if caller == "patient send":
        site.settings["broker_transport_options"] = {"socket_timeout": 30}
    site.worker()
    result = site.send(echo, 1)
    wait_until(site.app.AsyncResult(result.id).ready)
    site.redis.client_pause(7000)
    assert (site.send(echo, 1) if "send" in caller else site.app.AsyncResult(result.id)).get(
        timeout=WAIT
    ) == 1


@report("redis/redis-py/issues/850")
@pytest.mark.parametrize("what", ["argument", "result"])
def test_a_large_message_crosses_a_slow_link(site, what):
    proxy = site.stack.enter_context(Proxy(site.server))
    site.settings.update(broker_url=proxy.url(), result_backend=proxy.url())
    site.worker()
    proxy.bytes_per_second = 3 * MB
    if what == "argument":
        assert site.run(measures, ["x" * 18 * MB]) == 18 * MB
    else:
        assert len(site.run(makes, 12 * MB)) == 12 * MB


def shorten_the_default_timeout():
    socket.setdefaulttimeout(0.2)


@report("celery/kombu/pull/449")
@pytest.mark.parametrize("where", ["option", "default"])
def test_a_socket_timeout_is_shorter_than_an_idle_wait(site, where):
    if where == "option":
        site.settings.update(broker_transport_options={"socket_timeout": 1}, redis_socket_timeout=1)
    worker = site.worker(prepare=shorten_the_default_timeout if where == "default" else None)
    assert site.run(echo, 1, countdown=3) == 1
    assert "Traceback" not in worker.output()
    assert "Timeout" not in worker.output()


@report("celery/celery/issues/4735")
@cases(
    "suffix",
    timeouts="/0?socket_timeout=30&socket_connect_timeout=5",
    no_database="",
    slash="/",
    trailing_slash="/0/",
    two_slashes="//",
)
def test_a_url_with_options_or_stray_slashes(site, suffix):
    url = f"redis://127.0.0.1:{site.server.port}{suffix}"
    site.settings["result_backend" if "?" in suffix else "broker_url"] = url
    site.worker()
    assert site.run(echo, 1) == 1


@report("celery/celery/issues/3132")
@cases(
    "password_and_written", quoted=("a#b/c?d%e", quote("a#b/c?d%e", safe="")), bare=("p@s:s=+$!", "p@s:s=+$!")
)
def test_a_password_with_special_characters(site, password_and_written):
    password, written = password_and_written
    site.redis.config_set("requirepass", password)
    url = f"redis://:{written}@127.0.0.1:{site.server.port}/0"
    site.settings.update(broker_url=url, result_backend=url)
    worker = site.worker()
    assert site.run(echo, 1) == 1
    assert written not in worker.output()


@app.task(ignore_result=True)
def handles_a_document(key, text, succeed):
    note(key, "ran")
    assert succeed


@report("rq/rq/issues/834")
@cases("succeed", failures=False, successes=True)
def test_finished_calls_do_not_fill_a_small_redis(site, succeed):
    site.redis.config_set("maxmemory", 25 * MB)
    site.worker()
    key = str(site.folder)
    for batch in range(1, 9):
        for _ in range(20):
            site.send(handles_a_document, key, "x" * 250_000, succeed)
        notes(key, 20 * batch)
    assert site.run(echo, 1) == 1
