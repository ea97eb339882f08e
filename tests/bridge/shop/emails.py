"""It has no Celery import to swap, so it moves only by route."""

from shop.books import note
from shop.celery import app


@app.task
def welcome(key):
    return note(key)


@app.task(acks_late=True)
def receipt(previous, key):
    return [previous, note(key)]
