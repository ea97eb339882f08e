"""How long the commands and the dashboard take with a deep queue: `python -m benchmarks.monitor [JOBS]`."""

import statistics
import sys
import tempfile
import time
from functools import partial

from shim.bridge.ops import routes
from shim.compat import Celery
from shim.contrib.monitor.doctor import checkup
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.snapshot import snapshot
from shim.contrib.monitor.subject import Subject
from shim.core.model import outcome
from shim.core.model.delivery import decode
from shim.core.model.effects import Add
from shim.core.ops import history, transitions
from shim.core.worker.attempt import Attempt
from shim.core.worker.history_writer import effects_of, entries_of
from shim.interop import gateway
from tests.contrib.web import BEARER, stranger
from tests.support.servers import RedisServer


def fill_queues(app, jobs):
    """Celery jobs, a tenth of them scheduled. One real message is repeated under new ids."""
    for queue, countdown, count in (("a", None, jobs * 9 // 10), ("b", 86400, jobs // 10)):
        with gateway.collecting() as sent:
            app.send_task("billing.charge", (1, "visa"), queue=queue, countdown=countdown)
        put, encoded = sent[0], []
        for number in range(count):
            put.envelope.id = f"{queue}{number:035}"
            encoded.append(put.encode())
        app.native.store.run(transitions.enqueue_each(encoded))
    return app.send_task("billing.charge", (1, "needle"), queue="b", countdown=90_000).id


def fill_history(app):
    """Every feed to its limit, and a day of the pulse."""
    host, now, written = type("Host", (), {"resources": None, "app": app.native}), time.time(), []
    ends = [
        (4, outcome.finished()),
        (32, outcome.finished()),
        (200, outcome.finished()),
        (4, outcome.dead("No")),
    ]
    for feed, (size, ending) in zip(
        (history.SMALL, history.MEDIUM, history.LARGE, history.SETBACKS), ends, strict=True
    ):
        effects = []
        for number in range(feed.batches_kept * size):
            record = f"{int(now * 1000)}\t1\t0\t\t\t\t{size}-{number:032}\temail.send\ta\t300\tcelery\t\t\t\n"
            attempt = Attempt(host, decode(b"", record.encode()), "worker", 1, now)
            attempt.summary, attempt.trace = ("(4711,)", "{'to': 'someone@example.com'}"), "x" * 1700
            written += entries_of(attempt, ending)
            if (number + 1) % size == 0:
                effects += effects_of(written)
                written = []
        app.native.store.run(transitions.enqueue_each(effect.encode() for effect in effects))
    beats = range(int(now - 86400) // 10 * 10, int(now), history.BEAT)
    counts = (
        Add(history.pulse_table(at), f"{at}\t{field}", 5, 86400)
        for at in beats
        for field in ("succeeded", "failed", "wait_ms")
    )
    app.native.store.run(transitions.enqueue_each(count.encode() for count in counts))


def main(jobs):
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        app, redis = Celery("deep", broker=server.url()), server.client()
        fill_history(app)
        print(f"The full history takes {redis.info()['used_memory'] / 2**20:.0f} MB")
        last, client = fill_queues(app, jobs), stranger(app)
        app.native.store.run(routes.put("billing.*", 100))
        paths = (
            "",
            "?range=24h",
            "jobs",
            "jobs?state=queued",
            f"job?id={last}",
            "jobs?q=needle",
            "metrics",
            "migration",
        )
        cases = {f"/{path}": partial(client.get, f"/{path}", headers=BEARER) for path in paths} | {
            "status": lambda: snapshot(app.native),
            "jobs --match": lambda: search(app.native, Filter(text="needle")).rows[0],
            "doctor": lambda: list(checkup(Subject(app))),
        }
        redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
        for name, case in cases.items():
            redis.slowlog_reset()
            times = []
            for _ in range(3):
                started = time.perf_counter()
                assert getattr(case(), "status_code", 200) == 200
                times.append(time.perf_counter() - started)
            stall = max((entry["duration"] for entry in redis.slowlog_get(-1)), default=1000) / 1000
            print(f"{name[:24]:<26}{statistics.median(times) * 1000:>7.0f} ms, longest call {stall:.0f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
