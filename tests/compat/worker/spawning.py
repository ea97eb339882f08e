"""Tasks for shop.py's app that start processes, or meddle with the event loop."""

import asyncio
import os
import signal
import subprocess
import time

from shim.core.worker.pool.shared_state import mark
from tests.compat.worker.shop import app, holding, notes

# The first loses its parent and its environment, and ignores SIGTERM.
ORPHAN = "trap '' TERM; env -i sleep 600 > /dev/null & echo $!"
loops = []


@app.task(name="spawn", bind=True)
def spawn(self, then):
    pids = [int(subprocess.check_output(["sh", "-c", ORPHAN]))]
    if not (forked := os.fork()):
        time.sleep(600)
    notes.rpush(f"spawned:{self.request.id}", *pids, forked)
    notes.set(f"began:{self.request.id}", 1)
    holding[0] = mark(self.request.delivery.key)
    if then == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if then == "hang":
        time.sleep(600)


@app.task(name="start")
def start(own_session):
    process = subprocess.Popen(["sleep", "600"], start_new_session=own_session)
    time.sleep(0.02)  # Linux tells a process's start only to the hundredth of a second.
    return process.pid


@app.task(name="wait for", bind=True)
def wait_for(self):
    process = subprocess.Popen(["sh", "-c", "sleep 600 & echo $!; wait"], stdout=subprocess.PIPE)
    try:
        notes.rpush(f"spawned:{self.request.id}", process.pid, int(process.stdout.readline()))
        holding[0] = mark(self.request.delivery.key)
        process.wait()
    finally:
        notes.set(f"finally:{self.request.id}", 1)


@app.task(name="swallow", bind=True)
def swallow(self):
    try:
        holding[0] = mark(self.request.delivery.key)
        time.sleep(600)
    except BaseException:
        return "swallowed"


@app.task(name="keep the loop")
async def keep_the_loop():
    loops.append(asyncio.get_running_loop())
    return "ran"


@app.task(name="close loops")
def close_loops():
    loops.pop().close()
