"""The same tasks through both APIs. They write what they do to a file, which no fault of Redis can touch."""

import contextlib
import ctypes
import functools
import os
import signal
import time
from pathlib import Path

KEYED = {"in_order": {"key": "key", "ordered": True}, "limited": {"key": "key", "concurrency": 2}}
"""Only a worker with SHOP_KEYS has these tasks, so that other tests run in a namespace without rules."""


def build_tasks(folder, send):
    def note(event, tag):
        with open(Path(folder, "ledger"), "a") as ledger:
            ledger.write(f"{event} {tag} {os.getsid(0)} {time.monotonic()}\n")

    def work(tag, seconds=0, gate=None):
        """Returns the worker that ran it."""
        note("start", tag)
        time.sleep(seconds)
        while gate and not Path(folder, gate).exists():
            time.sleep(0.02)
        note("end", tag)
        return os.getpgid(0)

    def solve(tag, seconds):
        """Holds the GIL in one C call, which no signal cuts short."""
        note("start", tag)
        ctypes.PyDLL(None).system(f"sleep {seconds}".encode())
        note("end", tag)
        return os.getpgid(0)

    def solve_until(tag, gate):
        note("start", tag)
        ctypes.PyDLL(None).system(f"until [ -e {Path(folder, gate)} ]; do sleep 0.05; done".encode())
        return os.getpgid(0)

    def hold(tag):
        note("start", tag)
        try:
            while not Path(folder, "gate").exists():
                time.sleep(0.02)
        finally:
            note("unwound", tag)

    def tidy_up(tag):
        """Waits for all its children."""
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        return work(tag)

    def die(tag):
        note("start", tag)
        os.kill(os.getpid(), signal.SIGKILL)

    def collect(results, tag):
        work(tag)
        return len(results)

    def send_later(name, tag, delay):
        send(name, tag, delay, delay + 600)

    def new(tag):
        return work(tag)

    def in_order(tag, seconds, key):
        return work(tag, seconds)

    def limited(tag, seconds, key):
        return work(tag, seconds)

    tasks = [work, solve, solve_until, hold, tidy_up, die, collect, send_later]
    tasks += [in_order, limited] if os.environ.get("SHOP_KEYS") else []
    return [*tasks, *([new] if os.environ.get("SHOP_NEW_RELEASE") else [])]


def build_native(url, folder):
    from shim import App

    def send(name, tag, delay, expires):
        app.ref(name, delay=delay, expires=expires).enqueue_sync(tag)

    app = App(url)
    for function in build_tasks(folder, send):
        app.task(name=f"native.{function.__name__}", **KEYED.get(function.__name__, {}))(function)
    return app


def build_compat(url, backend, folder):
    from shim.compat import Celery

    def send(name, tag, delay, expires):
        app.send_task(name, [tag], countdown=delay, expires=expires)

    app = Celery("shop", broker=url, backend=backend, set_as_current=False)
    for function in build_tasks(folder, send):
        name, declare = function.__name__, functools.partial(app.task, shared=False, lazy=False)
        if name in KEYED:
            declare = functools.partial(declare, shim_options=KEYED[name])
        declare(name=f"early.{name}")(function)
        declare(name=f"late.{name}", acks_late=True, reject_on_worker_lost=True)(function)
    return app


@functools.cache
def __getattr__(name):
    """For `shim -A`. A native worker does not import compat."""
    if name == "native":
        return build_native(os.environ["SHOP_URL"], os.environ["SHOP_FOLDER"])
    if name == "compat":
        return build_compat(os.environ["SHOP_URL"], os.environ["SHOP_BACKEND"], os.environ["SHOP_FOLDER"])
    raise AttributeError(name)
