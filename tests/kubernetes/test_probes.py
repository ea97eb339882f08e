import contextlib
import signal
import socket
import time

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import keepers_of
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

SOON = ("--stuck-after", "1")


def gauges(pod):
    families = text_string_to_metric_families(pod.get("/metrics")[1])
    return {each.name.removeprefix("shim_worker_"): each.samples[0].value for each in families}


def servers_of(worker):
    return [each for each in keepers_of(worker.pid) if "probes" in each.info["cmdline"]]


def stays_live(pod, seconds):
    """It is the passing of the limit that is under test, so this takes its time."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert pod.get("/live") == (200, "ok\n")
        time.sleep(0.05)


@pytest.mark.parametrize(
    "mode, flags",
    [("native", ("--workers", "2")), ("standalone", ("-P", "gevent")), ("bridged", ("-P", "prefork"))],
)
def test_a_worker_from_before_its_import_to_its_end(new_pod, mode, flags):
    pod = new_pod(mode)
    with pod.gate("import") as reached:
        worker = pod.start("-c", "1", *flags)
        reached()
        assert (pod.get("/live"), pod.get("/ready")) == ((200, "ok\n"), (503, "starting\n"))
    pod.wait_for("/ready", 200)
    assert gauges(pod)["concurrency"] == (2 if mode == "native" else 1)
    assert pod.get("/jobs")[0] == 404

    family = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(recursive=True)]
    assert not [each for member in family for each in member.net_connections() if each.laddr.port == pod.port]
    for keeper in keepers_of(worker.pid):
        keeper.kill()
    worker.wait_for("health port has ended")
    pod.wait_for("/ready", 200)
    [server] = servers_of(worker)

    with pod.gate("work") as reached:
        pod.send("work")
        reached()
        wait_until(lambda: gauges(pod)["running_jobs"] == 1)
        worker.signal(signal.SIGTERM)
        pod.wait_for("/ready", 503, "draining")
        assert pod.get("/live")[0] == 200
    assert worker.wait() == 0
    wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    "mode, pool, gate, what",
    [
        ("native", "asyncio", "loop", "event loop"),
        ("bridged", "asyncio", "loop", "event loop"),
        ("standalone", "threads", "timer", "supervisor"),
    ],
)
def test_live_fails_while_it_is_stuck(new_pod, mode, pool, gate, what):
    pod = new_pod(mode)
    pod.start("-P", pool, "--lease", "1")
    pod.wait_for("/ready", 200)
    with pod.gate(gate):
        if gate == "loop":
            pod.send("block_loop")
        pod.wait_for("/live", 503, what)
        assert gauges(pod)["silent_seconds"] > 1
    pod.wait_for("/live", 200)


def test_a_job_that_holds_the_gil_is_busy_and_a_frozen_worker_is_stuck(new_pod):
    pod = new_pod("standalone")
    worker = pod.start("-P", "solo", *SOON)
    pod.wait_for("/ready", 200)
    worker.signal(signal.SIGSTOP)
    pod.wait_for("/live", 503)
    worker.signal(signal.SIGCONT)
    pod.wait_for("/live", 200)

    pod.send("hold_gil", 600)
    wait_until((pod.folder / "gil.reached").exists)
    stays_live(pod, 1.5)
    with pod.gate("work"):
        worker.signal(signal.SIGTERM)
        pod.wait_for("/ready", 503, "draining")


def test_redis_being_away_or_silent_never_fails_live(new_pod, tmp_path):
    with RedisServer(tmp_path) as server:
        pod = new_pod("standalone", server.url())
        server.kill()
        worker = pod.start("-c", "1", "-E", "--heartbeat-interval", "0.1", "--stuck-after", "1.5")
        worker.wait_for("Trying again")
        assert (pod.get("/live")[0], pod.get("/ready")) == (200, (503, "starting\n"))
        server.start()
        pod.wait_for("/ready", 200)
        frozen = psutil.Process(server.client().info()["process_id"])
        frozen.suspend()
        stays_live(pod, 2.5)
        assert gauges(pod)["redis_up"] == 0
        frozen.resume()
        wait_until(lambda: pod.get("/live")[0] != 200 or gauges(pod)["redis_up"])
        assert pod.get("/live")[0] == 200


def test_bad_clients_and_a_second_worker_do_not_disturb_the_port(new_pod):
    pod = new_pod("native")
    worker = pod.start("-P", "prefork", "-c", "1")
    pod.wait_for("/ready", 200)
    second = pod.start()
    with contextlib.ExitStack() as stack:
        for sent in [b"\x16\x03\xff\x00\r\n\r\n", b"GET /live HTTP/9\r\n\r\n", b"GET /li", b""] * 40:
            stack.enter_context(socket.create_connection(("127.0.0.1", pod.port))).sendall(sent)
        assert pod.get("/live?from=kubelet")[0] == 200
    assert second.wait() == 1
    assert f"port {pod.port}: Address already in use" in second.output()
    assert "Traceback" not in worker.output() + second.output()
    assert pod.run("status", "-d", f"celery@{socket.gethostname()}", "-t", "30").wait() == 0
