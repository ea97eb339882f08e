import time

import pytest

from shim.bridge.ops import routes
from tests.bridge.deployment import STANDALONE
from tests.support.waiting import wait_until

PERIOD = 0.5


def test_beats_of_every_kind_fire_an_entry_once_and_take_over_from_each_other(new_site):
    site = new_site(
        beat_schedule={"tick": {"task": "shop.billing.charge", "schedule": PERIOD, "args": ["tick"]}}
    )
    site.swap_all()

    def start(program, number, **options):
        return site.spawn("-m", program, "-A", "shop", "beat", "-l", "info", "-s", f"beat{number}", **options)

    beats = [start("celery", 1), start("shim", 2), start("shim", 3, mode=STANDALONE)]
    for beat in beats:
        beat.wait_for("beat: Starting")
    client = site.redis

    def sent():
        return client.llen("celery") + site.waiting_on_shim()

    started, before = time.monotonic(), sent()
    for beat in beats:
        goal = sent() + 4
        wait_until(lambda goal=goal: sent() >= goal)
        beat.kill()
    # One for the ends of the interval, and one that was claimed before it and sent within it.
    assert sent() - before <= (time.monotonic() - started) / PERIOD + 2


TWO_BEATS = """
import os
from datetime import timedelta
from celery import beat, signals
from shim.interop import beat_claim
from shop.celery import app

beat_claim.LAPSE = 0.1
app.conf.beat_schedule = {"daily": {"task": "shop.billing.charge", "schedule": 86400, "args": ["daily"]}}


class ForEachTenant(beat.Scheduler):
    def apply_entry(self, entry, producer=None):
        for tenant in range(2):
            self.apply_async(entry, producer, advance=False)


def tick(cls, days):
    # It is a new beat, with no history of its own, in a process that a receiver may end.
    if pid := os.fork():
        return os.waitpid(pid, 0)
    now = app.now
    app.now = lambda: now() + timedelta(days=days)
    cls(app).tick()
    os._exit(0)


def dying(signal):
    class Dying(beat.Scheduler):
        def tick(self):
            signal.connect(lambda **_: os._exit(1), weak=False)
            super().tick()

    return Dying


def count():
    from shim.core.ops import queries
    with app.connection_for_write() as connection:
        on_celery = connection.default_channel.client.llen("celery")
    return on_celery + len(app.native.store.run(queries.ready("celery")))


class CutOff(beat.Scheduler):
    @property
    def producer(self):
        return app.amqp.Producer(app.connection_for_write("redis+socket:///" + os.getcwd() + "/absent"))


tick(beat.Scheduler, 0)
counts = []
failing = dying(signals.before_task_publish), dying(signals.after_task_publish), CutOff
for days, first in enumerate(failing, 1):
    tick(first, 1.1 * days)
    counts.append(count())
    tick(beat.Scheduler, 1.1 * days)
    counts.append(count())
tick(ForEachTenant, 5)
tick(ForEachTenant, 5)
print("counts", counts, count())
"""


@pytest.mark.parametrize("side", ["celery", "shim"])
def test_a_run_is_sent_once_wherever_its_first_beat_fails(new_site, side):
    site = new_site()
    site.swap_all()
    if side == "shim":
        site.core().store.run(routes.offer({"shop.billing.charge": "swapped"}, ["celery"]))
        site.core().store.run(routes.put("shop.billing.charge", 100))
    when_cut_off = 2 if side == "celery" else 3
    assert f"counts [0, 1, 2, 2, {when_cut_off}, 3] 5" in site.python(TWO_BEATS)
