"""An app with each kind of job that must wake a fleet of no workers."""

import os
import time

from shim import App

app = App(os.environ["SHOP_QUEUE"])


@app.task(name="wait_while")
def wait_while(path: str) -> None:
    while os.path.exists(path):
        time.sleep(0.02)


@app.task(name="keyed", key="customer", concurrency=1)
def keyed(customer: int) -> None: ...


@app.task(name="limited", rate="1/h")
def limited() -> None: ...


if every := os.environ.get("SHOP_CRON"):

    @app.cron(every=float(every), name="tick")
    def tick() -> None: ...
