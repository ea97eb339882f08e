"""An ordinary Celery app. Only its two import lines have changed."""

import os

from shim.compat import Celery, chord
from shim.compat.utils.log import get_task_logger

app = Celery("tasks", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
logger = get_task_logger(__name__)


@app.task
def add(x, y):
    return x + y


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True, autoretry_for=(ConnectionError,), max_retries=3, default_retry_delay=0.2)
def fetch(self, page):
    if self.request.retries < 2:
        raise ConnectionError("try again")
    logger.info("Fetched %s", page)
    return f"{page}, after {self.request.retries} retries"


@app.task
def divide(x, y):
    return x / y


def main():
    print("add     ", add.delay(2, 3).get(timeout=30))
    print("later   ", add.apply_async((20, 22), countdown=0.5).get(timeout=30))
    print("retry   ", fetch.delay("index.html").get(timeout=30))
    print("chain   ", (add.s(1, 2) | add.s(10)).delay().get(timeout=30))
    print("chord   ", chord(add.s(n, n) for n in range(10))(total.s()).get(timeout=30))
    try:
        divide.delay(1, 0).get(timeout=30)
    except ZeroDivisionError as error:
        print("failure ", repr(error))
