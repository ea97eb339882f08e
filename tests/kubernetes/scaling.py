"""Runs the example scaler's query on a real Prometheus, which scrapes the example's dashboard.

It needs `prometheus` on the PATH, from Debian or conda-forge: python -m tests.kubernetes.scaling
"""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from tests.kubernetes import manifests
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until

HERE = Path(__file__).parent


@contextlib.contextmanager
def prometheus(folder, targets):
    """Gives a function that returns the query's value, or None if it has none."""
    port = free_port()
    job = {
        "job_name": manifests.manifest("metrics.yaml", "Service")["metadata"]["name"],
        "scrape_interval": "1s",
        "authorization": {"credentials": manifests.TOKEN},
        "static_configs": [{"targets": [f"127.0.0.1:{each}" for each in targets]}],
    }
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = ["prometheus", "--config.file=config.yml", f"--web.listen-address=127.0.0.1:{port}"]
    url, query = f"http://127.0.0.1:{port}/api/v1/query", {"query": manifests.trigger()["query"]}

    def value():
        with contextlib.suppress(httpx.TransportError, json.JSONDecodeError):  # It is starting.
            found = httpx.get(url, params=query, trust_env=False).json()["data"]["result"]
            assert len(found) <= 1, "KEDA takes only one value"
            return float(found[0]["value"][1]) if found else None
        return "no answer"

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            yield value
        finally:
            server.terminate()


def main(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    redis = stack.enter_context(RedisServer(folder))
    os.environ["SHOP_QUEUE"] = redis.url()
    shop, gate = importlib.import_module("tests.kubernetes.shop"), folder / "gate"
    ports = [free_port(), free_port()]
    value = stack.enter_context(prometheus(folder, ports))

    def start(file, port, *flags, **env):
        return stack.enter_context(manifests.run(file, port, HERE, env, *flags))

    def worker(**env):
        flags = ("--health-host", "127.0.0.1", "--lease", "3")
        return start("worker.yaml", free_port(), *flags, **env).wait_for("is ready")

    def stop(*processes):
        for each in processes:
            each.signal(signal.SIGTERM)
            each.wait()

    def expect(wanted, when):
        """The value must hold for two more scrapes, or it may be one from before."""
        wait_until(lambda: value() == wanted, message=lambda: f"{when}: {value()}, not {wanted}")
        time.sleep(2)
        assert value() == wanted, f"{when}: {value()}, not {wanted}"
        print(f"{'empty' if wanted is None else wanted:>5}  {when}", flush=True)

    # There are two, as during a rollout, and nothing may count twice.
    dashboards = [start("metrics.yaml", port) for port in ports]
    expect(0, "nothing has been sent")
    gate.touch()
    shop.wait_while.options(delay=6).enqueue_sync(str(gate))
    expect(0, "a delayed job is not due")
    expect(1, "it has come due, with no worker")
    shop.app.pause_sync("default")
    expect(0, "its queue is paused")
    shop.app.pause_sync("default", False)
    busy = worker()
    expect(1, "a worker runs it")
    shop.app.pause_sync("default")
    expect(1, "its queue is paused while it runs")
    shop.app.pause_sync("default", False)
    busy.kill()
    time.sleep(4)
    expect(1, "the worker's machine was lost, and its lease has run out")
    gate.unlink()
    idle = worker()
    expect(0, "a new worker has finished it")
    stop(idle)
    for number in range(100):
        shop.keyed.enqueue_sync(number % 5)
    expect(100, "100 keyed jobs were sent with no worker to publish their limit")
    idle = worker()
    for _ in range(100):
        shop.limited.enqueue_sync()
    expect(1, "99 jobs wait for a rate")
    stop(idle)
    expect(1, "they wait with no worker")
    redis.client().flushall()
    stop(*dashboards)
    expect(None, "no dashboard runs")
    start("metrics.yaml", ports[0], SHOP_CRON="30")
    expect(1, "no worker has seen a cron task yet")
    time.sleep(30 - time.time() % 30)
    idle = worker(SHOP_CRON="30")
    expect(0, "its next tick is to come")
    stop(idle)
    expect(1, "the tick is due, with no worker")
    stop(worker(SHOP_CRON="30").wait_for("succeeded"))
    expect(0, "a worker has run it")
    redis.kill()
    expect(None, "Redis is away")


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        main(stack)
