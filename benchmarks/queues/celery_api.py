"""One app for every queue that speaks Celery's API. BENCH_API names the package."""

import asyncio
import importlib
import os
import time
from typing import Any

from benchmarks.meter import URL, tick

api = importlib.import_module(os.environ["BENCH_API"])
app = api.Celery("bench", broker=URL, backend=URL)

if namespace := os.environ.get("BENCH_NAMESPACE"):
    app.conf.shim_namespace = namespace
if tag := os.environ.get("BENCH_TAG"):
    app.conf.broker_transport_options = {"global_keyprefix": f"{{{tag}}}"}
    app.conf.result_backend_transport_options = {"global_keyprefix": f"{{{tag}}}"}
if os.environ.get("BENCH_TUNED"):
    app.conf.update(
        task_serializer="msgpack",
        result_serializer="msgpack",
        accept_content=["msgpack"],
        worker_prefetch_multiplier=256,
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        broker_transport_options={"priority_steps": [0], "ack_emulation": False},
    )


@app.task(name="noop")
def noop(payload: Any = None) -> None:
    tick()


@app.task(name="pause")
def pause(seconds: float) -> float:
    started = time.time()
    time.sleep(seconds)
    tick()
    return started


@app.task(name="async_pause")
async def async_pause(seconds: float) -> None:
    await asyncio.sleep(seconds)
    tick()


def enqueue(payload: Any = None) -> Any:
    return noop.delay(payload)


def call(payload: Any = None) -> None:
    noop.delay(payload).get(timeout=60)


def enqueue_pause(seconds: float) -> Any:
    return pause.delay(seconds)


def enqueue_async_pause(seconds: float) -> Any:
    return async_pause.delay(seconds)


def result(job: Any) -> Any:
    return job.get(timeout=120)


def chain(length: int) -> None:
    result(api.chain(noop.s() for _ in range(length)).delay())


def chord(width: int) -> None:
    result(api.chord([noop.s() for _ in range(width)], noop.s()).delay())
