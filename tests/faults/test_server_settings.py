"""Servers that are full, evict, forget their scripts or restrict their users."""

import pytest
import redis
from kombu.exceptions import OperationalError

from shim import App, BrokerError, ConfigError
from shim.core.errors import AccessDenied
from shim.core.model.effects import Add, Envelope, Put
from shim.core.ops import tables, transitions
from shim.core.redis.requests import Key, Script, command
from tests.faults.site import Site
from tests.support.proxy import Proxy


@pytest.mark.parametrize(("kind", "results_in"), [("asyncio", 0), ("early", 0), ("early", 1)])
def test_a_full_server_refuses_sends_loudly_and_still_drains(new_server, kind, results_in):
    server = new_server()
    client = server.client()
    with Site(kind, server.url(), backend=server.url(results_in)) as site:
        jobs = [site.send("collect", ["x" * 100_000], f"job{number}") for number in range(60)]
        client.config_set("maxmemory", client.info()["used_memory"] - 1_000_000)
        with pytest.raises(BrokerError if site.is_native else OperationalError, match="out of memory"):
            site.send("work", "refused")
        site.worker()
        assert [site.result(job) for job in jobs] == [1] * 60
        assert site.starts() == {f"job{number}": 1 for number in range(60)}
        assert site.result(site.send("work", "after"))


@pytest.mark.parametrize("kind", ["asyncio", "early"])
def test_a_worker_refuses_a_server_that_would_evict_jobs(new_server, kind):
    server = new_server("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    with Site(kind, server.url()) as site:
        refusing = site.worker(wait=False)
        assert refusing.wait() != 0
        assert "SHIM_ALLOW_EVICTION=1" in refusing.output()
        site.worker(env={"SHIM_ALLOW_EVICTION": "true"})
        assert site.result(site.send("work", "job"))


def test_a_volatile_policy_evicts_no_live_job(new_server):
    server = new_server("--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru")
    with Site("asyncio", server.url()) as site:
        site.send("work", "ready")
        site.send("work", "scheduled", delay=0.5)
        site.fan_in([("member",)], "callback")
        with pytest.raises(redis.OutOfMemoryError):
            for number in range(1000):
                server.client().set(f"filler{number}", bytes(100_000))
        assert server.client().info()["evicted_keys"]
        site.worker()
        site.wait_until_settled()
        assert site.starts() == {"ready": 1, "scheduled": 1, "member": 1, "callback": 1}


def test_a_workflow_whose_stage_was_evicted_is_not_sent_in_part(new_server, stack):
    server = new_server()
    proxy, client = stack.enter_context(Proxy(server)), server.client()

    def evict_before_the_commit(request):
        if b"commit\t" in request:
            for key in client.keys("*staged*"):
                client.delete(key)

    proxy.drops = evict_before_the_commit
    store = App(proxy.url()).store
    with pytest.raises(BrokerError, match="Send it again"):
        store.run(transitions.enqueue([Add("sums", "sum", 1, 60)] * 300))
    assert store.run(tables.read("sums")) == {}


def test_flushed_scripts_are_loaded_again(new_server):
    server = new_server()
    for db, kind in enumerate(("asyncio", "early")):
        with Site(kind, server.url(db)) as site:
            site.worker()
            for number in range(30):
                job = site.send("work", str(number))
                server.client().script_flush()
                assert site.result(job)
                server.client().script_flush()
            assert set(site.starts().values()) == {1}


def restricted(server, *rules):
    server.client().execute_command(
        "ACL", "SETUSER", "shop", "on", ">hunter2", "+@all", "-@dangerous", *rules
    )
    return server.url().replace("//", "//shop:hunter2@")


def test_a_user_with_only_the_namespaces_keys_and_channels_is_enough(new_server):
    with Site("prefork", restricted(new_server(), "~shim:*", "&shim:*")) as site:
        site.worker()
        assert site.result(site.fan_in([("a",), ("b",)], "callback")) == 2


def test_a_send_that_was_refused_is_refused_again_if_the_reply_was_lost(new_server):
    app = App(restricted(new_server(), "~shim:*", "&shim:*", "-zadd"))

    def same_call():
        yield Script(
            "enqueue", ("sender", 1, 2, *Put(Envelope("id", "task", "queue", b"", "native")).encode())
        )

    for _ in range(2):
        with pytest.raises(BrokerError):
            app.store.run(same_call())


async def test_a_worker_that_may_not_subscribe_says_so(new_server):
    with pytest.raises(AccessDenied, match=r"&shim:\{default\}:\*") as raised:
        await App(restricted(new_server(), "~shim:*")).run()
    assert "hunter2" not in str(raised.value)


def test_a_forbidden_result_channel_stops_no_workflow_and_is_reported(new_server):
    with Site("early", restricted(new_server(), "~*", "&shim:*")) as site:
        site.worker()
        assert site.result(site.fan_in([("a", 0.3), ("b",)], "callback")) == 2
        site.wait_until_settled()
        [letter] = site.letters()
        assert letter.reason.startswith("Refused: write") and "celery-task-meta" in letter.reason


def test_a_newer_format_is_refused(redis_url):
    store = App(redis_url).store
    store.run(command("HSET", Key("meta"), "format", 99))
    with pytest.raises(ConfigError, match="Upgrade shim"):
        App(redis_url).send_sync("task")
    assert not store.run(command("EXISTS", Key("jobs")))


async def test_dead_letters_leave_a_small_server_room_for_jobs(new_server):
    app = App(new_server("--maxmemory", "10mb").url())

    @app.task(name="fail", retries=0)
    async def fail(document: bytes) -> None:
        raise ValueError

    for _ in range(4):
        for _ in range(10):
            await fail.enqueue(bytes(300_000))
        await app.run(burst=True)
    assert len(await app.dead_letters()) == 3
