"""A Django project whose tasks are native. SERVICE_KIND=native makes it a pure native app."""

import asyncio
import os

import django
import redis
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection

import shim

URL = os.environ["SERVICE_REDIS"]
notes = redis.Redis.from_url(URL, decode_responses=True)
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SERVICE_DB"], "CONN_MAX_AGE": None}
settings.configure(DATABASES={"default": database})
django.setup()

if os.environ.get("SERVICE_KIND") == "native":
    app = native = shim.App(URL)
else:
    from shim.compat import Celery, current_task, signals
    from shim.compat.utils.log import get_task_logger

    app = Celery("service", broker=URL, backend=URL)
    native, logger = app.native, get_task_logger(__name__)

    def note(signal, sender, request=None, **_):
        notes.rpush(f"signals:{(request or sender.request).id}", signal.name)

    for name in ("prerun", "postrun", "success", "retry", "failure", "revoked"):
        getattr(signals, f"task_{name}").connect(note)

    @native.task(name="speak", retries=1, backoff=0, aliases=["say"])
    async def speak(word: str) -> list:
        await asyncio.sleep(0)
        logger.warning("said %s", word)
        request = current_task.request
        if not request.retries:
            raise ValueError
        return [request.id, request.headers.get("tenant")]

    @app.task(name="renamed", shim_options={"aliases": ["original"]})
    def renamed():
        return "found"


def query_and_drop():
    """It leaves the connection as a restart of the server would."""
    with connection.cursor() as cursor:
        cursor.execute("select 1")
        [[answer]] = cursor.fetchall()
    connection.connection.close()
    return answer


async def in_djangos_thread():
    return await sync_to_async(query_and_drop)()


async def in_any_thread():
    return await asyncio.to_thread(query_and_drop)


QUERIES = [native.task(body) for body in (query_and_drop, in_djangos_thread, in_any_thread)]
QUERIES.append(native.task(name="timed", timeout=60)(query_and_drop))
QUERIES.append(native.task(name="decorated")(lambda: in_djangos_thread()))
QUERIES[0].on_completion(lambda task: notes.rpush("hooks", query_and_drop()))
