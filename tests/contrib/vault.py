"""Celery tasks that are sent secrets. It reads VAULT_URL, and works in both modes."""

import os
import time
from pathlib import Path

from shim.compat import Celery, chord
from shim.compat.exceptions import Reject


def build(url):
    app = Celery("vault", broker=url, backend=url, set_as_current=False)
    app.conf.update(result_expires=600, shim_keep_letters=3600)

    def task(**options):
        return lambda function: app.task(name=function.__name__, shared=False, **options)(function)

    @task(bind=True, max_retries=1)
    def log_in(self, user, password):
        raise self.retry(countdown=0)

    @task()
    def quote(login):
        raise ValueError(f"{login.pop('password')!r} is wrong")

    @task()
    def report(request, error, traceback):
        raise RuntimeError(f"Cannot report {error}")

    def on_failure(self, error, *details):
        raise RuntimeError(f"The hook met {error}")

    @task(on_failure=on_failure)
    def hooked(password):
        raise ValueError(password)

    @task(ignore_result=True)
    def ignored(password):
        raise ValueError("no")

    @task(shim_options={"keep_letters": 0, "keep_history": 0})
    def traceless(value):
        raise ValueError("no")

    @task()
    def put_back(password):
        raise Reject(requeue=True)

    @task()
    def crash(password):
        os._exit(1)

    @task()
    def hold(gate, password):
        while not Path(gate).exists():
            time.sleep(0.05)

    return app


def send_workflows(app):
    """A sender in the worker's own mode decides whose chord it is."""
    tasks, hidden = app.tasks, {"argsrepr": "(hidden)"}
    for order in (1, -1):
        members = [tasks["quote"].s({"password": "open-sesame"}).set(**hidden), tasks["hold"].s("/", "")]
        body = tasks["hold"].si("/", "").on_error(tasks["report"].s())
        chord(members[::order], body).delay().get(60, propagate=False)
    tasks["hooked"].apply_async(["open-sesame"], **hidden)


if url := os.environ.get("VAULT_URL"):
    app = build(url)
