"""The same tasks on a native, standalone or bridged app, as POD_MODE says. They talk through files."""

import ctypes
import logging
import os
import time
from pathlib import Path

MODE, URL, FOLDER = os.environ["POD_MODE"], os.environ["POD_QUEUE"], Path(os.environ["POD_FOLDER"])
logger = logging.getLogger("shop")


def wait_while(name):
    (FOLDER / f"{name}.reached").touch()
    while (FOLDER / name).exists():
        time.sleep(0.02)


wait_while("import")

if MODE == "native":
    from shim import App

    app = App(URL)

    def task(function):
        return app.task(function, name=function.__name__, retries=0)

else:
    if MODE == "bridged":
        from celery import Celery, signals
        from celery.utils.log import get_task_logger
    else:
        from shim.compat import Celery, signals
        from shim.compat.utils.log import get_task_logger

    app = Celery("pod", broker=URL, task_default_queue="default")
    logger = get_task_logger("shop")

    def task(function):
        return app.task(function, name=function.__name__)

    @signals.worker_init.connect
    def add_timer(sender, **_):
        @signals.worker_ready.connect(weak=False)
        def start(**_):
            sender.timer.call_repeatedly(0.1, wait_while, ("timer",))

    class Redacting(logging.Formatter):
        def format(self, record):
            return super().format(record).replace("charging", "[redacted]")

    if os.environ.get("POD_LOGGING") == "own":

        @signals.setup_logging.connect
        def set_up(**_):
            console, audit = logging.StreamHandler(), logging.FileHandler(FOLDER / "audit.log")
            console.setFormatter(Redacting())
            logging.basicConfig(level="INFO", handlers=[console, audit], format="%(message)s")


@task
def hold_gil(seconds):
    (FOLDER / "gil.reached").touch()
    ctypes.PyDLL(None).sleep(seconds)
    wait_while("work")  # A signal ends the sleep.


@task
def work():
    wait_while("work")


@task
async def block_loop():
    wait_while("loop")


@task
def fail(secret):
    extra = {"order": {"id": 7, "url": "redis://:hunter2@db"}, "ratio": float("nan"), "level": "mine"}
    logger.warning("charging\nthe card", extra=extra)
    print("printed", "words")
    raise ValueError(f"refused {secret} at postgres://shop:{'hunter' + '2'}@db/shop")
