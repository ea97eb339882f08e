"""The app of the asyncio pool's tests, in either mode. Its Redis is ASYNC_REDIS."""

import asyncio
import os
import threading
import time

import django
import redis
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection

from shim.compat import Celery, current_task, signals
from shim.compat.exceptions import SoftTimeLimitExceeded
from shim.core.api.context import CURRENT
from shim.core.worker.pool.slots import Slot

url = os.environ["ASYNC_REDIS"]
app = Celery("async", broker=url, backend=url)
notes = redis.Redis.from_url(url)
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}})
django.setup()
rooms, opened, lifespans, holding = {}, [], [], set()


def enforce_once_holding(slot, enforce=Slot.enforce_limits):
    """On a busy machine, a short limit could strike before the job is where its test wants it."""
    return enforce(slot) if any(map(slot.runs, list(holding))) else time.monotonic() + 0.05


Slot.enforce_limits = enforce_once_holding


async def meeting(room, parties):
    """A barrier belongs to one loop, and passes only tasks that run side by side."""
    await rooms.setdefault(room, asyncio.Barrier(parties)).wait()


@app.native.lifespan
async def resources():
    lifespans.append(asyncio.get_running_loop())
    yield
    notes.incr("lifespans ended")


@app.task(name="meet", bind=True)
async def meet(self, room, parties):
    async def ids():
        return [self.request.id, current_task.request.id]

    await meeting(room, parties)
    return [*await ids(), *await asyncio.create_task(ids()), await asyncio.to_thread(lambda: self.request.id)]


@app.native.task(name="meet natively")
async def meet_natively(room: str, parties: int) -> bool:
    await meeting(room, parties)
    return lifespans == [asyncio.get_running_loop()]


@app.task(name="block")
def block(key):
    notes.set(f"began:{key}", 1)
    notes.blpop([key], 60)
    return threading.current_thread().name


@app.task(name="again", bind=True, autoretry_for=[KeyError], default_retry_delay=0)
async def again(self):
    await asyncio.sleep(0)
    if self.request.retries == 0:
        raise KeyError
    if self.request.retries == 1:
        raise self.retry(countdown=0)
    return self.request.retries


@app.task(name="fail")
async def fail(kind):
    await asyncio.sleep(0)
    raise {"error": ValueError("no"), "exit": SystemExit(3)}[kind]


@app.task(name="hold", bind=True)
async def hold(self, how):
    try:
        notes.set(f"began:{self.request.id}", 1)
        holding.add(CURRENT.get().delivery.key)
        while how == "blocking":
            time.sleep(0.01)
        await asyncio.sleep(600)
    except SoftTimeLimitExceeded:
        await asyncio.sleep(0)
        return "soft"
    finally:
        notes.set(f"unwound:{self.request.id}", 1)


@app.task(name="query")
async def query(room, parties):
    def connect():
        connection.ensure_connection()
        opened.append(django.db.connections["default"])
        return id(opened[-1])

    own = await sync_to_async(connect)()
    await meeting(room, parties)
    return own


@app.task(name="open connections")
def open_connections():
    return sum(each.connection is not None for each in opened)


@signals.task_postrun.connect
def note_ending(task_id, task, retval, **_):
    notes.set(f"postrun:{task_id}", f"{task.request.id} {retval}")
