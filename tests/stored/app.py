"""The tasks that the fixture's jobs call. Their names and parameters must stay as they are."""

import os
import time
from datetime import datetime
from decimal import Decimal

from shim import current_task
from shim.compat import Celery


def _hang_while_writing():
    while os.environ.get("STORED_WRITING"):
        time.sleep(1)


def _fail_while_writing():
    if os.environ.get("STORED_WRITING"):
        raise ValueError("not yet")


def build(url):
    app = Celery("stored", broker=url, backend=url, set_as_current=False)
    app.conf.beat_schedule = {"often": {"task": "c.add", "schedule": 3600, "args": [0, 0]}}
    native = app.native

    @app.task(name="c.add", shared=False)
    def add(a, b):
        return a + b

    @app.task(name="c.total", shared=False)
    def total(values):
        return sum(values)

    @app.task(name="c.flaky", bind=True, shared=False)
    def flaky(self, retry):
        if retry and not self.request.retries:
            raise self.retry(countdown=3600)
        _fail_while_writing()
        return self.request.retries

    for name, acks_late in (("c.early", False), ("c.late", True)):
        app.task(name=name, acks_late=acks_late, shared=False)(lambda: _hang_while_writing() or "again")

    @app.task(name="c.watched", shared=False, on_success=lambda *_: _hang_while_writing())
    def watched():
        return 1 if os.environ.get("STORED_WRITING") else 100

    @app.task(name="c.errback", shared=False)
    def errback(request, error, traceback):
        _hang_while_writing()
        add.apply_async((f"{request.id}: ", repr(error)), task_id="c-errback")

    @app.task(name="c.invite", bind=True, shared=False)
    def invite(self, queue):
        self.add_to_chord(add.s(3, 4).set(task_id="c-invited", queue=queue), lazy=True).delay()
        return 1

    @native.task(name="n.echo")
    def echo(value: tuple[int, Decimal, datetime] | int) -> tuple[int, Decimal, datetime] | int:
        return value

    @native.task(name="n.total")
    def native_total(values: list[int]) -> int:
        return sum(values)

    @native.task(name="n.flaky", backoff=3600)
    def native_flaky(_: int = 0) -> int:
        _fail_while_writing()
        return current_task().attempt

    @native.task(name="n.alone", concurrency=1)
    def alone() -> str:
        current_task().progress(50, "half")
        current_task().save("half")
        _hang_while_writing()
        return "alone"

    @native.task(name="n.book")
    def book(seat: int) -> int:
        return seat

    @book.on_rollback
    def unbook(context):
        echo.options(job_id="unbooked").enqueue_sync(context.args[0])

    @native.task(name="n.reserve", rate="5/h")
    def reserve(seat: int) -> int:
        return seat

    @reserve.on_rollback
    def release(context):
        _hang_while_writing()
        echo.options(job_id="released").enqueue_sync(context.args[0])

    @native.task(name="n.refuse")
    def refuse(_: int) -> int:
        raise ValueError("no")

    @native.cron(every=3600, name="n.hourly")
    def hourly() -> None:
        pass

    return app


if url := os.environ.get("STORED_URL"):
    app = build(url)
