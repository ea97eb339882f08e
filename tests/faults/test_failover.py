"""Replicas, Sentinel and Cluster."""

import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from shim import App, BrokerError
from tests.faults.site import KINDS, Site, side_by_side
from tests.support.clusters import Sentinel, replicate
from tests.support.keepers import keepers_client
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until


@pytest.fixture
def pair(new_server):
    master, replica = (new_server("--repl-diskless-sync-delay", 0) for _ in range(2))
    replicate(replica, master)
    return master, replica


def test_a_read_only_replica_refuses_sends_and_its_workers_wait_for_its_promotion(pair):
    master, replica = pair
    kinds = ("asyncio", "early")

    def promote():
        master.client().wait(1, 0)
        replica.client().replicaof("NO", "ONE")

    refused = threading.Barrier(len(kinds), promote)

    def scenario(site):
        with Site(site.kind, f"{master.url(kinds.index(site.kind))}?replicas=1") as sender:
            sent = sender.send("work", "job")
        worker = site.worker(wait=False)
        with pytest.raises(BrokerError, match=r"(?i)read.?only"):
            site.send("work", "refused")
        worker.wait_for("Trying again")
        refused.wait(60)
        assert site.result(site.app.job(sent.id) if site.is_native else site.app.AsyncResult(sent.id))
        site.wait_until_settled()
        assert site.starts() == {"job": 1}

    side_by_side(scenario, [Site(kind, replica.url(db)) for db, kind in enumerate(kinds)])


def test_with_the_replicas_option_a_send_that_no_replica_has_is_an_error(new_server, stack):
    master, replica = (new_server("--repl-diskless-sync-delay", 0) for _ in range(2))
    replicate(replica, link := stack.enter_context(Proxy(master)))
    app = App(f"{master.url()}?replicas=1")
    app.send_sync("task")
    assert replica.client().hlen(f"{app.store.prefix}jobs") == 1
    with link.cut_off(), pytest.raises(BrokerError, match="only 0 of 1 replicas"):
        app.send_sync("task")


def test_jobs_workers_and_waiters_follow_a_sentinel_failover(pair, stack, tmp_path):
    master, replica = pair
    sentinel = stack.enter_context(Sentinel(tmp_path / "sentinel", master))

    def fail():
        client = master.client()
        client.set("last", "write")
        client.wait(1, 0)
        master.kill()
        sentinel.lose_patience()
        sentinel.wait_until_it_names(replica)

    all_busy = threading.Barrier(len(KINDS), fail)

    def scenario(site):
        site.worker(1)
        jobs = [site.send("work", "running", 0, "gate"), site.send("work", "waiting")]
        site.wait_for_starts(1)
        all_busy.wait(60)
        site.open("gate")
        jobs.append(site.send("work", "after"))
        assert all(site.result(job) for job in jobs)
        assert site.starts() == {"running": 1, "waiting": 1, "after": 1}

    def url(db):
        return f"redis+sentinel://127.0.0.1:{sentinel.port}/main/{db}"

    side_by_side(scenario, [Site(kind, url(db), backend="rpc://") for db, kind in enumerate(KINDS)])


def test_senders_and_keepers_leave_a_replaced_master_that_still_takes_writes(pair, stack, tmp_path):
    master, replica = pair
    sentinel = stack.enter_context(Sentinel(tmp_path / "sentinel", master))
    app = App(f"redis+sentinel://127.0.0.1:{sentinel.port}/main/0")
    app.send_sync("task")
    count = stack.enter_context(keepers_client(app))
    count()
    wait_until(lambda: replica.client().get("count"))

    def fails_over():
        try:
            return sentinel.client().execute_command("SENTINEL", "FAILOVER", "main")
        except redis.ResponseError:  # It has yet to hear from the replica.
            return False

    wait_until(fails_over)
    sentinel.wait_until_it_names(replica)
    wait_until(lambda: replica.client().hexists(f"{app.store.prefix}jobs", app.send_sync("task").id))
    assert count() == int(replica.client().get("count")) != int(master.client().get("count"))
    assert master.client().info()["role"] == "master"


def test_a_namespace_follows_its_slot_to_another_cluster_node(cluster_nodes):
    clients = [node.client() for node in cluster_nodes]
    names = [client.execute_command("CLUSTER", "MYID") for client in clients]
    # One site at a time, since a Cluster has one database.
    for kind in ("asyncio", "early"):
        with Site(kind, cluster_nodes[0].url()) as site:
            site.worker(1)
            jobs = [site.send("work", "running", 0, "gate"), site.send("work", "waiting")]
            site.wait_for_starts(1)

            slot = clients[0].execute_command("CLUSTER", "KEYSLOT", site.core.store.prefix)
            source = next(at for at, client in enumerate(clients) if client.dbsize())
            target = (source + 1) % 3
            clients[target].execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", names[source])
            clients[source].execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", names[target])
            while keys := clients[source].execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
                clients[source].migrate("127.0.0.1", cluster_nodes[target].port, keys, 0, 5000)
            for at in (target, source, 3 - target - source):
                clients[at].execute_command("CLUSTER", "SETSLOT", slot, "NODE", names[target])

            site.open("gate")
            assert all(site.result(job) for job in [*jobs, site.send("work", "after")])
            assert site.starts() == {"running": 1, "waiting": 1, "after": 1}


@pytest.fixture
def shard(new_server):
    """A Cluster of one master and its replica."""
    buses = free_port(), free_port()
    options = ("--cluster-enabled", "yes", "--databases", 1, "--repl-diskless-sync-delay", 0)
    master, replica = (new_server(*options, "--cluster-port", bus) for bus in buses)
    ask_master, ask_replica = (node.client().execute_command for node in (master, replica))
    ask_master("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    ask_replica("CLUSTER", "MEET", "127.0.0.1", master.port, buses[0])
    name = ask_master("CLUSTER", "MYID")
    wait_until(lambda: name in ask_replica("CLUSTER", "NODES"))
    ask_replica("CLUSTER", "REPLICATE", name)
    wait_until(lambda: replica.client().info().get("master_link_status") == "up")
    wait_until(lambda: b"slave" in ask_master("CLUSTER", "NODES"))
    for ask in (ask_master, ask_replica):
        wait_until(lambda ask=ask: b"cluster_state:ok" in ask("CLUSTER", "INFO"))
    return master, replica


def take_over(master, replica, fail):
    client = master.client()
    client.set("last", "write")
    client.wait(1, 0)
    fail()
    replica.client().execute_command("CLUSTER", "FAILOVER", "TAKEOVER")


@pytest.mark.parametrize("kind", ["asyncio", "early"])
def test_jobs_workers_and_waiters_follow_a_failover_of_the_node_in_the_url(shard, kind):
    master, replica = shard
    with Site(kind, master.url()) as site, ThreadPoolExecutor() as pool:
        site.worker(1)
        running, waiting = site.send("work", "running", 0, "gate"), site.send("work", "waiting")
        site.wait_for_starts(1)
        waiter = site.start_waiting(pool, running)
        if site.is_native:
            wait_until(lambda: master.client().pubsub_channels(f"*{running.id}"))
        take_over(master, replica, master.kill)
        site.open("gate")
        assert waiter.result() and site.result(waiting) and site.result(site.send("work", "after"))
        assert site.starts() == {"running": 1, "waiting": 1, "after": 1}
        wait_until(lambda: replica.client().pubsub_channels("*control"))


def test_a_keeper_follows_a_cluster_without_its_worker(shard):
    master, replica = shard
    app = App(replica.url())
    app.send_sync("task")
    app.store.address.follow(("127.0.0.1", replica.port))
    with keepers_client(app) as count:
        assert count() == 1
        take_over(master, replica, master.kill)
        assert count() == int(replica.client().get("count"))


async def test_senders_leave_a_node_in_the_url_that_has_gone_silent(shard):
    master, replica = shard
    blocking, awaiting = (App(f"{master.url()}?socket_timeout=0.5") for _ in range(2))
    blocking.send_sync("task")
    await awaiting.send("task")
    take_over(master, replica, lambda: master.process.send_signal(signal.SIGSTOP))
    wait_until(lambda: b"cluster_state:ok" in replica.client().execute_command("CLUSTER", "INFO"))
    blocking.send_sync("task")
    await awaiting.send("task")
    assert replica.client().hlen(f"{blocking.store.prefix}jobs") == 4


def test_no_job_goes_to_another_redis_that_has_taken_a_nodes_address(shard, stack, tmp_path):
    master, replica = shard
    app = App(master.url())
    app.send_sync("task")
    replica.kill()
    stranger = RedisServer(tmp_path / "stranger")
    stranger.port = replica.port
    stack.enter_context(stranger)
    master.kill()
    with pytest.raises(BrokerError, match="unavailable"):
        app.send_sync("task")
    assert not stranger.client().dbsize()


def test_namespaces_spread_over_a_cluster(cluster_nodes):
    before = [node.client().dbsize() for node in cluster_nodes]
    for _ in range(60):
        App(cluster_nodes[0].url(), uuid.uuid4().hex).send_sync("task")
    assert all(node.client().dbsize() > size for node, size in zip(cluster_nodes, before, strict=True))
    for node in cluster_nodes:
        node.client().flushall()
