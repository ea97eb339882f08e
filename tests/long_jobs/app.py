"""The same long tasks on a native, standalone or bridged app, as LONG_MODE says."""

import asyncio
import functools
import os
import time

import redis

from shim import App, PayloadError, current_task

MODE, URL = os.environ["LONG_MODE"], os.environ["LONG_QUEUE"]
notes = redis.Redis.from_url(os.environ["LONG_NOTES"])


def note(what):
    notes.rpush(current_task().id, what)


if MODE == "native":
    app = App(URL)
    app.on_error(lambda job: notes.rpush("errors", job.id))

    def task(function, retries=0, repeats=False, limits=None, **options):
        return app.task(
            function, name=function.__name__, retries=retries, backoff=0.01, **limits or {}, **options
        )

else:
    if MODE == "bridged":
        from celery import Celery, signals
    else:
        from shim.compat import Celery, signals

    app = Celery("long", broker=URL, backend=os.environ["LONG_NOTES"], task_default_queue="default")
    for signal in (signals.task_failure, signals.task_retry):
        signal.connect(lambda **_: notes.rpush("errors", current_task().id), weak=False)

    def task(function, retries=0, repeats=False, limits=None, timeout=None):
        options = {"autoretry_for": (Exception,), "max_retries": retries, "default_retry_delay": 0.01}
        options |= {"shim_options": limits} if limits else {}
        return app.task(function, name=function.__name__, acks_late=repeats, time_limit=timeout, **options)


def wait_for_gate():
    """Checkpoints until the test lets the job end."""
    job = current_task()
    note(f"from {job.saved}, attempt {job.attempt}")
    job.save((job.saved or 0) + 1)
    note("saved")
    while not notes.exists("gate"):
        try:
            job.checkpoint()
        except Exception:
            note("swallowed")
        time.sleep(0.01)
    return job.saved


@task
def gated():
    return wait_for_gate()


@functools.partial(task, timeout=600)
def timed():
    return wait_for_gate()


@functools.partial(task, limits={"key": "key", "ordered": True})
def ordered(key):
    notes.rpush("order", current_task().id)
    return wait_for_gate()


@task
async def awaits():
    async def work():
        job = current_task()
        note(f"from {job.saved}, attempt {job.attempt}")
        job.save(-1)
        await job.asave(len(notes.lrange(job.id, 0, -1)) // 2 + 1)
        note("saved")
        while not notes.exists("gate"):
            job.checkpoint()
            await asyncio.sleep(0.01)
        return job.saved

    async with asyncio.TaskGroup() as group:
        working = group.create_task(work())
    return working.result()


@task
def double(value):
    return 2 * value


@task
def watches():
    """It never saves, so `checkpoint` leaves it alone."""
    note("started")
    while not current_task().stopping:
        time.sleep(0.01)
    current_task().checkpoint()
    return "saw it"


def _deaf(saves):
    job = current_task()
    if saves:
        job.save((job.saved or 0) + 1)
    note("started")
    while not notes.exists("gate"):
        time.sleep(0.01)
    return job.saved


@task
def deaf(saves):
    return _deaf(saves)


@functools.partial(task, repeats=True)
def deaf_and_repeatable():
    return _deaf(False)


@functools.partial(task, retries=2)
def flaky(succeeds_at):
    job = current_task()
    note(f"from {job.saved}")
    if job.saved == succeeds_at:
        return job.saved
    job.save((job.saved or 0) + 1)
    raise ValueError("on purpose")


@task
def saves_too_much():
    current_task().save("small")
    try:
        current_task().save(bytes(2**20))
    except PayloadError as error:
        return [str(error), current_task().saved]


@task
def saves_late():
    note("started")
    notes.blpop(["go"])
    try:
        current_task().save("late")
        note("saved")
    finally:
        note("ended")


@task
def steps(count, seconds):
    job = current_task()
    for step in range(job.saved or 0, count):
        time.sleep(seconds)
        note(step)
        job.save(step + 1)
        job.checkpoint()
    return job.attempt
