"""Deploys the guide's rewrite and takes it back, under load."""

import contextlib
import shutil
import signal
from pathlib import Path

import redis

from tests.bridge.guide import blocks
from tests.support.processes import Process
from tests.support.waiting import wait_until

HERE = Path(__file__).parent


class Fleet:
    def __init__(self, folder, url, stack, is_bridged, has_celery, rounds):
        self.folder, self.stack, self.has_celery = folder, stack, has_celery
        self.notes = redis.Redis.from_url(url, decode_responses=True)
        self.env = {"SHOP_REDIS": url, "SHOP_ROUNDS": str(rounds), "SHIM_BRIDGE": "1" * is_bridged}
        for release, source in zip(("celery", "native"), blocks("native-tasks.md", "python"), strict=False):
            (shop := folder / f"release-{release}" / "shop").mkdir(parents=True)
            (shop / "__init__.py").touch()
            (shop / "pricing.py").write_text(source)
            shutil.copy(HERE / "celery_app.py", shop / "celery.py")

    def start(self, release, *args):
        env = {**self.env, "SHOP_RELEASE": release, "SHOP_PROGRAM": args[0]}
        return self.stack.enter_context(Process("-m", *args, cwd=self.folder / f"release-{release}", env=env))

    def workers(self, release):
        programs = ("shim", "celery") if self.has_celery else ("shim",)
        flags = ("-A", "shop.celery", "worker", "-c", "2", "-l", "info", "--without-mingle")
        started = [self.start(release, each, *flags, "-n", f"{each}@{release}") for each in programs]
        return [each.wait_for("ready.") for each in started]

    def caller(self, release):
        return self.start(release, "tests.rewrite.caller").wait_for("sent")

    def stop(self, *processes):
        for each in processes:
            each.signal(signal.SIGTERM)
        assert [each.wait(180) for each in processes] == [0] * len(processes)

    def serve(self, calls):
        target = self.notes.hlen("runs") + calls
        wait_until(lambda: self.notes.hlen("runs") >= target, 180)


def there_and_back(folder, url, *, is_bridged, has_celery=False, calls=20, rounds=2):
    """`calls` run in each phase. With `has_celery`, half of the Celery calls go to Celery's own workers."""
    with contextlib.ExitStack() as stack:
        fleet = Fleet(folder, url, stack, is_bridged, has_celery, rounds)
        workers = fleet.workers("celery")
        if is_bridged:
            share = "50%" if has_celery else "shim"
            assert fleet.start("celery", "shim", "-A", "shop.celery", "route", "*", share).wait() == 0
        callers = [fleet.caller("celery"), fleet.caller("native")]
        fleet.serve(calls)
        for release in ("native", "celery"):
            older, workers = workers, fleet.workers(release)
            fleet.serve(calls)
            fleet.stop(*older)
            fleet.serve(calls)
        fleet.stop(*callers)
        fleet.stop(*workers)

        notes = fleet.notes
        sent, runs = int(notes.get("sent")), notes.hgetall("runs")
        return {
            "calls": sent,
            "lost": sum(str(number) not in runs for number in range(1, sent + 1)),
            "repeated": [notes.lrange(f"ran:{number}", 0, -1) for number in runs if runs[number] != "1"],
            "wrong": notes.lrange("wrong", 0, -1),
            "runs by": notes.hgetall("runs by"),
            "answers to": notes.hgetall("answers to"),
        }
