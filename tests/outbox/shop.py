"""A native app with an outbox. A worker or a producer finds its servers in the environment."""

import contextlib
import os
from types import SimpleNamespace
from unittest import mock

import sqlalchemy as sa

from shim import App
from shim.contrib.sqlalchemy import Outbox
from shim.core.interface.queue import codec, transfer


def native_app(url, **options):
    app = App(url, **options)

    @app.task(name="double")
    def double(number: int) -> int:
        return 2 * number

    @app.task(name="total")
    def total(numbers: list[int]) -> int:
        return sum(numbers)

    @app.task(name="post", key="account", ordered=True)
    def post(account: str, number: int) -> None:
        pass

    return SimpleNamespace(app=app, double=double, total=total, post=post)


def engine_for(url):
    if "+a" in str(url):
        from sqlalchemy.ext.asyncio import create_async_engine

        return create_async_engine(url)
    return sa.create_engine(url)


def jobs(app):
    """The jobs in Redis. Those that are ready come in their order."""
    cursor, found = b"0", {}
    while cursor is not None:
        cursor, page = app.store.run(transfer.scan_jobs(cursor, payloads=True))
        found |= {each.delivery.key: each for each in page}
    return [each.delivery for each in sorted(found.values(), key=lambda each: each.place)]


def numbers(app):
    return [codec.unpack(job.payload)[0][0][-1] for job in jobs(app)]


@contextlib.contextmanager
def dying():
    """Commits in this block end as those of a process that dies straight after them."""
    with mock.patch("shim.contrib.outbox.commit.send"):
        yield


if "SHOP_DATABASE" in os.environ:
    tasks = native_app(os.environ["SHOP_URL"])
    app, engine = tasks.app, engine_for(os.environ["SHOP_DATABASE"])
    outbox = Outbox(app, engine)
