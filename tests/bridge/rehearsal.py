"""A whole migration under steady load, from pure Celery to none.

    python -m tests.bridge.rehearsal [--broker rabbitmq] [--kills]

It starts its own servers, and leaves nothing running.
"""

import argparse
import contextlib
import io
import itertools
import shlex
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.bridge.deployment import BRIDGED, PURE, STANDALONE, Site, ready, stop
from tests.support.rabbitmq import RabbitServer
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

# Another team's service: it knows a task's name and the broker, and is never redeployed.
OUTSIDER = """
import os, signal, threading, uuid, celery, redis
app, books = celery.Celery(broker=os.environ["SHOP_BROKER"]), redis.Redis.from_url(os.environ["SHOP_BOOKS"])
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
while not stopping.wait(0.08):
    key = f"outsider-{uuid.uuid4()}"
    app.send_task("shop.billing.charge", [key])
    books.sadd("sent", key)
"""


class Rehearsal:
    def __init__(self, site, kills, say=print):
        self.site, self.kills, self.say = site, kills, say
        self.killed = 0
        if kills:
            site.env["SHIM_LEASE"] = "4"

    def runs(self):
        """For each call that was sent, the sides on which it has run."""
        keys = list(self.site.books.smembers("sent"))
        with self.site.books.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.lrange(f"ran:{key}", 0, -1)
            return dict(zip(keys, pipeline.execute(), strict=True))

    def watch(self, side, *kinds):
        """Wait until calls of each kind, sent from now on, have run on this side."""
        old = self.site.books.smembers("sent")

        def missing():
            new = {
                key.split("-")[0] for key, sides in self.runs().items() if key not in old and side in sides
            }
            return set(kinds) - new

        wait_until(lambda: not missing(), 120, lambda: f"no {missing()} ran on {side}")

    def shim(self, *args, **options):
        output = self.site.shim(*args, **options)
        self.say(
            f"  $ shim -A shop {shlex.join(args)}\n"
            + "".join(f"    {line}\n" for line in output.splitlines()),
            end="",
        )
        return output

    def kill(self, program, moment, **options):
        if self.kills:
            options["SPARE_CHORDS"] = "1" if program == "celery" else ""
            doomed = self.site.start_worker(program, "-I", "tests.bridge.faults", DIE=moment, **options)
            assert doomed.wait(120) == -signal.SIGKILL, doomed.output()
            self.killed += 1
            self.say(f"  SIGKILL: a {options.get('mode', program)} worker and its children, at {moment}")

    def redeploy_load(self, old, mode):
        new = self.site.spawn("-m", "shop.load", mode=mode).wait_for("sending")
        stop(old)
        return new

    def play(self):
        site, say = self.site, self.say
        say("1. Pure Celery, under load from the shop and from an outside service.")
        pure = site.start_worker("celery", mode=PURE)
        load, outsider = site.spawn("-m", "shop.load", mode=PURE), site.spawn("-c", OUTSIDER, mode=PURE)
        self.watch("celery", "gathered", "outsider")

        say("2. One line is swapped, and deployed with SHIM_BRIDGE=1. A shim worker starts beside Celery's.")
        site.swap("celery")
        celery, bridged = site.start_worker("celery"), site.start_worker("shim")
        load = self.redeploy_load(load, BRIDGED)
        ready(celery), ready(bridged), site.retire(pure)
        assert {side for sides in self.runs().values() for side in sides} == {"celery"}

        say("3. A tenth of billing moves.")
        self.shim("route", "shop.billing.*", "10%")
        wait_until(lambda: any("shim" in sides for sides in self.runs().values()), 120)
        self.kill("celery", "task_received:8")

        say("4. All of billing moves.")
        self.shim("route", "shop.billing.*", "shim")
        self.watch("shim", "plain", "retried", "chained", "gathered", "outsider")
        self.kill("celery", "forwarded:2")
        self.kill("shim", "task_prerun:5")

        say("5. Billing rolls back, with its waiting and scheduled jobs.")
        assert "went back to Celery" in self.shim("route", "shop.billing.*", "celery")
        self.watch("celery", "plain", "outsider")

        say("6. Everything moves. Celery's worker stops, and what it left is drained.")
        self.shim("route", "shop.billing.*", "--forget")
        self.shim("route", "*", "shim")
        self.watch("shim", "early", "gathered", "outsider")
        site.retire(celery)
        site.swap_all()
        self.shim("drain", mode=STANDALONE)

        say("7. SHIM_BRIDGE is unset, process by process. The new ones cannot import Celery.")
        if not site.on_redis:  # On Redis the standalone worker takes the outsider's messages itself.
            site.spawn("-m", "shim", "-A", "shop", "drain", "--follow", mode=STANDALONE)
        standalone = site.start_worker("shim", mode=STANDALONE)
        load = self.redeploy_load(load, STANDALONE)
        ready(standalone)
        wait_until(lambda: "last bridged worker may go" in site.shim("route", mode=STANDALONE), 120)
        stop(bridged)
        self.kill("shim", "task_prerun:5", mode=STANDALONE)
        self.watch(STANDALONE, "plain", "early", "gathered", "outsider")
        stop(load, outsider)
        return self.audit(standalone)

    def audit(self, last_worker):
        def missing():
            # A call that is acknowledged early may be lost with its worker, as on Celery.
            return [
                key for key, sides in self.runs().items() if not sides and not (self.kills and "early" in key)
            ]

        wait_until(lambda: not missing(), 120, lambda: f"these never ran: {missing()}")
        wait_until(
            lambda: (
                not any(row["shim"] or row["celery"] for row in self.site.overview(mode=STANDALONE)["queues"])
            )
        )
        stop(last_worker)
        runs = self.runs()
        repeated = {key: sides for key, sides in runs.items() if len(sides) > 1}
        by_side = Counter(side for sides in runs.values() for side in sides)
        self.say(
            f"{len(runs)} calls: {by_side['celery']} ran on Celery, {by_side['shim']} on bridged shim and "
            f"{by_side[STANDALONE]} on standalone shim. {self.killed} workers were killed. "
            f"{sum(not sides for sides in runs.values())} calls never ran, and {len(repeated)} ran again."
        )
        return repeated


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--broker", choices=("redis", "rabbitmq"), default="redis")
    parser.add_argument("--kills", action="store_true", help="SIGKILL workers of both sides along the way")
    options, screen = parser.parse_args(), sys.stdout
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # The processes' logs.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, databases = stack.enter_context(RedisServer(folder / "redis")), itertools.count()
        rabbit = (
            stack.enter_context(RabbitServer(folder / "rabbit", 1)) if options.broker == "rabbitmq" else None
        )
        site = stack.enter_context(
            Site(folder, lambda: redis.url(next(databases)), rabbit and rabbit.new_url())
        )
        repeated = Rehearsal(
            site, options.kills, lambda *text, **end: print(*text, **end, file=screen, flush=True)
        ).play()
    return 1 if repeated and not options.kills else 0


if __name__ == "__main__":
    sys.exit(main())
