"""The bridged shim worker as a process, and Celery's side when the core is away."""

import os
import shutil
import signal

import pytest

from shim.core.ops import fleet
from tests.bridge.deployment import PURE, ready, stop
from tests.support.processes import ROOT
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

EXTRAS = """
from shim.compat import bootsteps, shared_task, signals
from shop import app
from shop.books import books, note

class Liveness(bootsteps.StartStopStep):
    requires = {"celery.worker.components:Timer"}

    def start(self, worker):
        worker.timer.call_repeatedly(0.1, note, ("alive",))

    def stop(self, worker):
        note("stopped")

app.steps["worker"].add(Liveness)
for name in "init process_init ready shutting_down process_shutdown shutdown".split():
    signal = getattr(signals, f"worker_{name}")
    signal.connect(lambda name=name, **_: books().rpush("life", name), weak=False)

@app.native.task(name="typed")
async def typed(number: int) -> int:
    return 12 // number

@shared_task(rate_limit="1/h")
def scarce(key):
    note(key)
"""


def test_bootsteps_signals_native_tasks_and_rate_limits(site):
    site.swap("celery")
    (site.code / "extras.py").write_text(EXTRAS)
    workers = site.start_worker("shim", "-I", "extras", "-c", "1"), site.start_worker("celery")
    ask, outsider = site.console(), site.console(PURE)
    worker, _ = map(ready, workers)
    site.sides("alive", 2)
    assert ask("import extras\nextras.typed.enqueue_sync(3).result_sync(60)") == 4
    wait_until(
        lambda: outsider("app.send_task('extras.scarce', ['scarce']).get(60, propagate=False) is None")
    )
    # Celery's worker has never heard of this name.
    assert outsider("(app.signature('typed', [4]) | receipt.s('next')).delay().get(60)") == [3, "celery"]
    assert outsider("raised(app.send_task('typed', [0]))") == "ZeroDivisionError"
    ask("extras.scarce.delay('scarce').id")
    wait_until(
        lambda: (
            site.core().queue_sizes_sync().get("celery")
            and site.core().queue_sizes_sync()["celery"].throttled
        )
    )
    stop(worker)
    life = site.books.lrange("life", 0, -1)
    assert (life[0], sorted(life[1:3]), life[3:]) == (
        "init",
        ["process_init", "ready"],
        ["shutting_down", "process_shutdown", "shutdown"],
    )
    assert site.sides("stopped") == site.sides("scarce") == ["shim"]


def test_a_detached_thread_pool_is_still_shims_and_sends_events(site):
    site.swap("celery", "billing")
    pidfile, log = site.code / "worker.pid", site.code / "worker.log"
    ask = site.console()
    site.shim(
        "worker",
        "-P",
        "threads",
        "-E",
        "--detach",
        "-l",
        "info",
        "--pidfile",
        pidfile,
        "--logfile",
        log,
        SHOP_SIDE="shim",
    )
    wait_until(lambda: log.exists() and " ready." in log.read_text())
    pid = int(pidfile.read_text())  # No sooner: as Celery detaches, it makes one and removes it again.
    try:
        assert site.core().workers_sync()[0].name.startswith("shim@")
        with site.redis.pubsub() as events:
            events.psubscribe("*celeryev*task.*")
            events.get_message(timeout=60)
            assert ask("charge.delay('key').get(60)") == "shim"
            heard = [events.get_message(timeout=60)["channel"].rpartition(b"/")[2] for _ in range(3)]
        assert heard == [b"task.received", b"task.started", b"task.succeeded"]
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not pidfile.exists())


GATED = """
from celery.worker.autoscale import Autoscaler
from shim.compat import shared_task
from shop.books import books, note

@shared_task
def gated():
    note("gated")
    while not books().blpop(["gate"], 1):
        pass

class TwoSpare(Autoscaler):
    @property
    def qty(self):
        return super().qty + 2
"""


@pytest.mark.parametrize(
    ("pool", "least", "settings", "idle_size"),
    [("prefork", 0, {}, 0), ("threads", 1, {"worker_autoscaler": "gated:TwoSpare"}, 2)],
)
def test_autoscale_follows_the_work_within_its_limits(new_site, pool, least, settings, idle_size):
    site = new_site(**settings)
    site.swap("celery")
    (site.code / "gated.py").write_text(GATED)
    worker = site.worker(
        "shim", "-I", "gated", "-P", pool, f"--autoscale=3,{least}", AUTOSCALE_KEEPALIVE="0.1"
    )

    def size():
        return site.core().store.run(fleet.roster())[0].info["concurrency"]

    wait_until(lambda: size() == idle_size)
    site.python("import shop, gated\nfor _ in range(5): gated.gated.delay()")
    assert site.sides("gated", 3) == ["shim"] * 3
    wait_until(lambda: size() >= 3)  # The roster is written apart from the pool's growth.
    assert (size(), site.waiting_on_shim()) == (3, 2)
    site.books.rpush("gate", *range(5))
    site.sides("gated", 5)
    wait_until(lambda: size() == idle_size)
    stop(worker)


def test_the_solo_pool_cannot_autoscale(site):
    site.swap("celery")
    assert "cannot autoscale" in site.shim("worker", "-P", "solo", "--autoscale=2,1", code=1)


def test_multi_starts_and_stops_shims_workers(site):
    site.swap("celery", "billing")
    nodes = ("a", "b", "--pidfile=run/%n.pid", "--logfile=run/%n.log")
    pidfiles = [site.code / "run" / f"{name}.pid" for name in "ab"]
    try:
        site.shim("multi", "start", *nodes, "-c", "1", "-l", "info", "-Q:b", "reports", SHOP_SIDE="shim")
        for log in (pidfile.with_suffix(".log") for pidfile in pidfiles):
            wait_until(lambda log=log: log.exists() and " ready." in log.read_text())
        served = {each.name.partition("@")[0]: list(each.queues) for each in site.core().workers_sync()}
        assert served == {"a": ["celery"], "b": ["reports"]}
        assert site.console()("charge.delay('key').get(60)") == "shim"
    finally:
        site.shim("multi", "stop", *nodes)
    wait_until(lambda: not any(pidfile.exists() for pidfile in pidfiles))
    assert site.core().workers_sync() == []


def test_while_the_core_is_down_celerys_side_goes_on_and_nothing_falls_back(site, tmp_path):
    site.swap("celery", "billing")
    with RedisServer(tmp_path / "core", "--appendonly", "yes", "--appendfsync", "always") as core:
        site.env["SHIM_URL"] = core.url()
        workers = site.start_worker("shim"), site.start_worker("celery")
        ask, outsider = site.console(), site.console(PURE)
        _, celery = map(ready, workers)
        for send in (ask, outsider):
            wait_until(lambda send=send: send("charge.delay('warm').get(60)") == "shim")
        core.kill()

        assert ask("welcome.delay('unswapped').get(60)") == "celery"
        with pytest.raises(AssertionError, match=r"OperationalError|BrokerError"):
            ask("charge.delay('refused').id")
        outsider("charge.delay('held').id")
        celery.wait_for("Holding 1 messages")
        core.start()
        assert site.sides("held") == ["shim"]
        assert not site.books.exists("ran:refused")


@pytest.mark.parametrize("pool", ["solo", "gevent"])
def test_other_pools_run_tasks_and_hold_them_to_their_limits(site, pool):
    site.swap("celery", "errands")
    worker, ask = site.start_worker("shim", "-P", pool), site.console()
    ready(worker)
    assert ask("is_woken(nap)")
    stop(worker)


def test_a_django_project_with_an_embedded_beat(site):
    shutil.rmtree(site.code)
    shutil.copytree(
        ROOT / "examples" / "django_project", site.code, ignore=shutil.ignore_patterns("*.sqlite3")
    )
    with (site.code / "shop" / "settings.py").open("a") as settings:
        settings.write("CELERY_BEAT_SCHEDULE['nightly']['schedule'] = 0.3\n")
    site.env["REDIS_URL"] = site.redis_url
    site.run("manage.py", "migrate")
    worker = site.worker("shim", "-B", "--max-tasks-per-child", "1", "-I", "tests.support.spawn_by_default")
    stop(worker.wait_for("succeeded in", count=3))
    assert "ERROR" not in worker.output()
