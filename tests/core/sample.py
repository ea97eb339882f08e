"""The app that worker processes run. Its tasks write notes to files, and wait for gate files."""

import asyncio
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from shim import App, current_task


def can_run(pid):
    """A dying process gives up its memory before it closes its sockets, and is a zombie only after both."""
    import psutil

    try:
        return psutil.Process(pid).memory_info().vms > 0
    except psutil.NoSuchProcess:
        return False


def build(url, namespace, folder):
    app, folder = App(url, namespace=namespace), Path(folder)

    def note(name, text):
        with (folder / name).open("a") as notes:
            notes.write(f"{text}\n")

    def wait_at(gate):
        while not (folder / gate).exists():
            time.sleep(0.01)

    @app.lifespan
    async def lifespan():
        if (folder / "broken lifespan").exists():
            raise RuntimeError("The database is down." + (folder / "broken lifespan").read_text())
        if (folder / "slow lifespan").exists():
            note("opening", os.getpid())
            wait_at("go")
        yield {"pid": os.getpid(), "loop": id(asyncio.get_running_loop())}
        note("closed", os.getpid())

    @app.task
    def add(a, b):
        return a + b

    @app.task
    async def resources():
        return current_task().resources, {"pid": os.getpid(), "loop": id(asyncio.get_running_loop())}

    @app.task
    def hold(gate):
        note("started", f"{os.getpid()} {current_task().attempt}")
        logging.getLogger("sample").warning("holding")
        wait_at(gate)
        return os.getpid()

    @app.task
    async def hold_async(gate):
        note("started", f"{os.getpid()} {current_task().attempt}")
        try:
            while not (folder / gate).exists():
                await asyncio.sleep(0.01)
        finally:
            note("unwound", gate)

    @app.task
    async def block_the_loop():
        note("started", os.getpid())
        while not any(task.cancelling() for task in asyncio.all_tasks()):
            time.sleep(0.01)
        note("cancelled", os.getpid())
        wait_at("go")

    @app.task
    def signal_this_thread():
        note("started", os.getpid())
        wait_at("signal")
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        wait_at("go")

    @app.task(timeout=1, retries=1, backoff=0)
    def hang():
        note("hung", os.getpid())
        return 10**10**10  # One C call that holds the GIL.

    @app.task(timeout=1, retries=1, backoff=0)
    async def hang_in_a_thread():
        note("hung", os.getpid())
        await asyncio.to_thread(time.sleep, 600)

    # In a hook, which the timeout does not cover.
    @hang.on_running
    @hang_in_a_thread.on_running
    def look_for_earlier_attempts(_):
        for earlier in (folder / "hung").read_text().split() if (folder / "hung").exists() else ():
            note("earlier attempt", "alive" if can_run(int(earlier)) else "gone")

    @app.task(timeout=2)
    def hang_with_a_subprocess():
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        note("subprocess", child.pid)
        try:
            child.wait()
        finally:
            note("unwound", "subprocess")

    @app.task(timeout=6)  # A stall is silence too, so this must outlast any.
    def plod(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            current_task().progress(50)
            time.sleep(0.05)
        current_task().progress(100, "done")
        return "finished"

    @app.task
    def crash(code):
        note("crashed", os.getpid())
        os._exit(code)

    @app.task
    def fork_and_terminate():
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        child.start()
        child.terminate()
        child.join()
        return child.exitcode

    @app.task
    def count_to(total):
        wait_at("go")
        for done in range(1, total + 1):
            current_task().progress(100 * done / total, f"row {done}")

    @app.task(retries=lambda: int((folder / "retries").read_text()), backoff=0)
    def fail():
        note("attempts", current_task().attempt)
        raise ValueError("no")

    @app.task
    def step(previous, name):
        return name

    @step.on_rollback
    def undo(context):
        note("undoing", context.result)
        wait_at(f"undo {context.result}")
        note("undone", context.result)

    @app.task
    def explode(previous):
        raise RuntimeError(f"after {previous}")

    @app.task(concurrency=2)
    def limited(number):
        note("limited", "+")
        wait_at("go")
        note("limited", "-")
        return number

    tasks = SimpleNamespace(**{name.rpartition(".")[2]: task for name, task in app.tasks.items()})
    return app, tasks


if "SAMPLE_URL" in os.environ:
    app, tasks = build(*(os.environ[f"SAMPLE_{name}"] for name in ("URL", "NAMESPACE", "FOLDER")))
