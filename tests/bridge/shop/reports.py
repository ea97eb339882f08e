from celery import shared_task
from shop.books import note


@shared_task(acks_late=True)
def summarize(results, key):
    return [results, note(key)]
