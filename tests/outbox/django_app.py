import os

import redis

from shim.compat import Celery

URL = os.environ["SHOP_URL"]
app = Celery("shop", broker=URL, backend=URL, include=["tests.outbox.django_scenes"])
notes = redis.Redis.from_url(URL, decode_responses=True)


@app.task(name="note")
def note(text):
    notes.rpush("notes", text)


@app.native.task(name="native_note")
def native_note(text: str) -> str:
    notes.rpush("notes", text)
    return text
