"""The native API and compat behind one small face, and the same tasks declared through each."""

import os
import time

from shim import App, JobFailed, ResultTimeout, current_task
from shim.compat import Celery, exceptions


class Native:
    Timeout = ResultTimeout

    def __init__(self, url):
        self.app = self.core = App(url)

    def task(self, function, name=None, retries=0, **options):
        return self.app.task(function, name=name, retries=retries, backoff=0.01, **options)

    def send(self, task, *args, **options):
        return task.options(**options).enqueue_sync(*args)

    def send_by_name(self, name, *args, **options):
        return self.send(self.app.ref(name), *args, **options)

    def result(self, job, timeout=60):
        return job.result_sync(timeout=timeout)

    def failure(self, job):
        try:
            self.result(job)
        except JobFailed as error:
            return error.type, error.message


class Compat:
    Timeout = exceptions.TimeoutError

    def __init__(self, url):
        self.app = Celery("both", broker=url, backend=url, set_as_current=False, task_default_queue="default")

    @property
    def core(self):
        return self.app.native

    def task(self, function, name=None, retries=0, **options):
        if retries:
            options.update(autoretry_for=(Exception,), max_retries=retries, default_retry_delay=0.01)
        return self.app.task(function, name=name, shared=False, lazy=False, **options)

    def send(self, task, *args, delay=None, **options):
        return task.apply_async(args, countdown=delay, **options)

    def send_by_name(self, name, *args, **options):
        return self.app.send_task(name, args, **options)

    def result(self, job, timeout=60):
        return job.get(timeout=timeout)

    def failure(self, job):
        error = job.get(timeout=60, propagate=False)
        return type(error).__name__, str(error)


def add(x, y):
    return x + y


def now():
    return time.time()


def _describe():
    return [current_task().id, current_task().name, current_task().attempt]


def who():
    return _describe()


async def who_async():
    return _describe()


def fails_until(attempt):
    if current_task().attempt < attempt:
        raise ValueError(f"attempt {current_task().attempt}")
    return current_task().attempt


def furnished(api):
    for function in (add, now, who, who_async):
        setattr(api, function.__name__, api.task(function, name=function.__name__))
    api.fails_until = api.task(fails_until, name="fails_until", retries=2)
    return api


if url := os.environ.get("BOTH_APIS_URL"):  # In a worker.
    app = furnished({"Native": Native, "Compat": Compat}[os.environ["BOTH_APIS"]](url)).app
