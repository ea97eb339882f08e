"""The app that these tests' workers run. Its Redis is SHOP_REDIS."""

import asyncio
import atexit
import contextlib
import math
import mmap
import os
import signal
import threading
import time

import redis

from shim import current_task
from shim.compat import Celery, signals
from shim.compat.exceptions import SoftTimeLimitExceeded
from shim.core.worker.attempt import Interrupted
from shim.core.worker.os.threads import INTERRUPT
from shim.core.worker.pool.shared_state import mark
from shim.core.worker.pool.slots import Slot


def make_app(url):
    app = Celery("shop", broker=url, backend=url, set_as_current=False)
    app.conf.update(worker_pool_restarts=True, worker_soft_shutdown_timeout=os.environ.get("SOFT", 0))
    if name := os.environ.get("CLIENT_NAME"):
        app.conf.update(broker_transport_options={"client_name": name}, redis_client_name=name)
    return app


if url := os.environ.get("SHOP_REDIS"):
    app = make_app(url)
    notes = redis.Redis.from_url(url)
    holding = memoryview(mmap.mmap(-1, 8)).cast("d")

    def enforce_once_holding(slot, enforce=Slot.enforce_limits):
        """On a busy machine, a short limit could strike before the job is where its test wants it."""
        state = slot.state
        if state.job == holding[0]:
            return enforce(slot)
        return time.monotonic() + 0.02 if state.soft_deadline or state.hard_deadline else math.inf

    Slot.enforce_limits = enforce_once_holding

    @app.task(name="miss a signal", bind=True)
    def miss_a_signal(self):
        """Python sleeps through one that arrives just before the system call."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPT])
        holding[0] = mark(self.request.delivery.key)
        signal.sigwait([INTERRUPT])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [INTERRUPT])
        time.sleep(600)

    @app.task(name="where")
    def where():
        return [os.getpid(), threading.current_thread() is threading.main_thread()]

    @app.task(name="hold", bind=True)
    def hold(self, how="sleep"):
        """Until it is released, in a way that is more or less easy to interrupt."""
        notes.rpush(f"began:{self.request.id}", os.getpid())
        try:
            while not notes.exists(f"release:{self.request.id}"):
                with contextlib.suppress(*([BaseException] if how == "stubborn" else [])):
                    holding[0] = mark(self.request.delivery.key)
                    if how == "spin":
                        while True:
                            pass
                    if how == "sleep long":
                        time.sleep(600)
                    while how == "doze" or not notes.exists(f"release:{self.request.id}"):
                        time.sleep(0.02)
        except SoftTimeLimitExceeded:
            return "soft"
        except Interrupted:
            notes.set(f"unwound:{self.request.id}", 1)
            raise
        notes.rpush(f"ended:{self.request.id}", os.getpid())
        return "released"

    app.task(name="hold late", bind=True, acks_late=True)(hold.run.__func__)

    @app.task(name="meet")
    async def meet(key, parties):
        notes.incr(key)
        while int(notes.get(key)) < parties:
            await asyncio.sleep(0.01)
        return "met"

    @app.task(name="end before a hog")
    def end_before_a_hog(key):
        """Other code takes the hub in the very pass in which this job ends."""
        import gevent

        gevent.get_hub().loop.run_callback(_spin_until, key)
        return "ended"

    def _spin_until(path):
        open(f"{path}.spinning", "w").close()
        while not os.path.exists(path):
            pass

    @app.task(name="spin")
    def spin(path):
        _spin_until(path)

    @app.task(name="use redis", bind=True)
    def use_redis(self):
        self.update_state(state="PROGRESS")
        return where.apply_async(queue="other").get(timeout=60, disable_sync_subtasks=False)

    @app.native.task(name="use redis natively")
    async def use_redis_natively():
        current_task().progress(50)
        await asyncio.gather(*(idle.options(delay=600).enqueue() for _ in range(3)))

    @app.native.task(name="idle")
    async def idle():
        pass

    @app.task(name="swell")
    def swell(megabytes):
        return len(b"x" * (megabytes * 2**20)) and os.getpid()

    @signals.worker_process_init.connect
    def add_exit_hook(**_):
        atexit.register(lambda: notes.rpush(f"exit hook:{os.getpid()}", 1))

    @signals.worker_ready.connect
    def connect_late(**_):
        if os.environ.get("NO_RECEIVER"):  # Under gevent, it would yield before each job's body.
            return
        signals.task_received.connect(
            lambda request, **_: notes.set(f"received:{request.id}", os.getpid()), weak=False
        )

    signals.heartbeat_sent.connect(lambda **_: notes.incr("heartbeats"), weak=False)
    app.conf.beat_schedule = {"often": {"task": "where", "schedule": 0.2}}

    if os.environ.get("QUIT_AGAIN"):
        from shim.interop.worker import stop_signals

        def quit_again(text):
            if "Soft shutdown" in text:
                stop_signals._say = print
                signal.raise_signal(signal.SIGQUIT)

        stop_signals._say = quit_again
