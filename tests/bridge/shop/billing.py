import time

from celery import shared_task
from shop.books import note


@shared_task(acks_late=True)
def charge(key, seconds=0):
    time.sleep(seconds)
    return note(key)


@shared_task(acks_late=True, bind=True)
def refund(self, key):
    note(f"{key}/{self.request.retries}")
    if not self.request.retries:
        raise self.retry(countdown=0.2)
