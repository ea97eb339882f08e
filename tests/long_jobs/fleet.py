"""Workers of `app.py`, and a way to call its tasks that is the same in each mode."""

import contextlib
import signal

import redis

from shim import App
from shim.bridge.ops import routes
from shim.compat import Celery
from tests.support.processes import ROOT, Process
from tests.support.waiting import wait_until


class Fleet(contextlib.ExitStack):
    def __init__(self, mode, queue_url, notes_url):
        super().__init__()
        self.mode, self.core = mode, App(queue_url)
        self.env = {"LONG_MODE": mode, "LONG_QUEUE": queue_url, "LONG_NOTES": notes_url}
        self.notes = self.enter_context(redis.Redis.from_url(notes_url, decode_responses=True))
        self.celery = Celery(
            "long", broker=queue_url, backend=notes_url, task_default_queue="default", set_as_current=False
        )
        if mode == "bridged":
            self.env["SHIM_BRIDGE"] = "1"
            self.core.store.run(routes.put("*", 100))

    def start(self, *flags, pool="prefork"):
        argv = ["-m", "shim", "-A", "tests.long_jobs.app:app", "worker", "-l", "info", "-P", pool, *flags]
        return self.enter_context(Process(*argv, cwd=ROOT, env=self.env))

    def worker(self, *flags, **options):
        return self.start(*flags, **options).wait_for("ready")

    def stop(self, worker):
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0, worker.output()

    def send(self, name, *args):
        if self.mode == "native":
            return self.core.ref(name).enqueue_sync(*args)
        return self.celery.send_task(name, args)

    def result(self, job, timeout=60):
        return job.result_sync(timeout=timeout) if self.mode == "native" else job.get(timeout=timeout)

    def noted(self, job, count=0, timeout=60):
        wait_until(lambda: self.notes.llen(job.id) >= count, timeout, lambda: f"only {self.noted(job)}")
        return self.notes.lrange(job.id, 0, -1)
