"""A shop with Celery tasks and native ones. As a module it reads SHOP_URL, and works in both modes."""

import json
import os
import time
from pathlib import Path

from pydantic import SecretStr

from shim import App, current_task
from shim.compat import Celery
from shim.compat.schedules import crontab


class CardDeclined(Exception):
    pass


def hold(gate):
    """Until the file exists."""
    while not Path(gate).exists():
        time.sleep(0.05)


def compat_app(url, **settings):
    app = Celery("shop", broker=url, backend=url, set_as_current=False)
    app.conf.task_default_queue = "default"
    app.conf.task_routes = {"email.*": {"queue": "email"}, "reports.*": {"queue": "reports"}}
    app.conf.beat_schedule = {
        "nightly report": {"task": "reports.build", "schedule": crontab(minute=30, hour=2)},
        "sync stock": {"task": "orders.total", "schedule": 300, "args": [[]]},
    }
    app.conf.update(settings)

    @app.task(name="billing.charge", bind=True, max_retries=1, shared=False)
    def charge(self, order, card="visa", seconds=0):
        time.sleep(seconds)
        if card == "busy" and not self.request.retries:
            raise self.retry(exc=TimeoutError("The bank did not answer"), countdown=0)
        if card.startswith("declined"):
            raise CardDeclined(f"The card was {card}")
        return order

    @app.task(name="orders.total", shared=False)
    def total(amounts):
        return sum(amounts)

    @app.task(name="email.receipt", shared=False)
    def receipt(order, to=None, seconds=0):
        time.sleep(seconds)
        return order

    @app.task(name="reports.build", bind=True, shared=False)
    def build(self, gate=None):
        self.update_state(state="RENDERING", meta={"current": 2, "total": 5})
        hold(gate or "/")
        return 0

    @app.task(name="reports.quote", bind=True, shared=False)
    def quote(self, gate, card):
        self.update_state(state="PROGRESS", meta={"card": card, "step": "charging"})
        hold(gate)

    return app


def native_app(url):
    app = App(url, namespace="stock")

    @app.task(name="stock.reserve", retries=1, backoff=0.01)
    def reserve(item: int, note: str = "") -> int:
        if note.startswith("missing"):
            raise LookupError(f"Item {item} is {note}")
        return item

    @app.task(name="stock.total")
    def total(counts: list[int]) -> int:
        return sum(counts)

    @app.task(name="stock.count")
    def count(gate: str) -> int:
        current_task().progress(40, "aisle 2")
        hold(gate)
        return 1

    @app.task(name="stock.reindex")
    def reindex(gate: str) -> None:
        current_task().save(1)
        while not Path(gate).exists():
            current_task().checkpoint()
            time.sleep(0.05)

    @app.task(name="stock.login")
    def login(user: str, password: SecretStr) -> SecretStr:
        return password

    @app.cron("0 3 * * *", name="stock.audit")
    def audit() -> None:
        pass

    return app


if url := os.environ.get("SHOP_URL"):
    app = compat_app(url, **json.loads(os.environ.get("SHOP_SETTINGS", "{}")))
    native = native_app(url)
