import time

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
