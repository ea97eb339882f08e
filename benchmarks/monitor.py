"""How long the commands and the dashboard take with a deep queue.

python -m benchmarks.monitor [JOBS [waiting] [overdue] [keyed] [dead]]
"""

import os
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
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Upkeep
from shim.interop import gateway
from tests.contrib.web import BEARER, stranger
from tests.support.servers import RedisServer

SHAPES = ("waiting", "overdue", "keyed", "dead")
SLOTS, JOURNAL = 32, 200
"""So many slots each hold so many attempts: two seconds' worth at 3,200 jobs a second."""

BURY = """
for number = tonumber(ARGV[2]), tonumber(ARGV[3]) do
  local id = string.format('a%035d', number)
  redis.call('ZADD', KEYS[1], ARGV[4] + math.floor(number / 10), id .. '\\t1')
  redis.call('HSET', KEYS[2], id .. '\\t1', (string.gsub(ARGV[1], 'ITS_ID', id)))
end
"""


def fill(app, redis, shape, jobs):
    """Celery jobs in two queues, a tenth of them for tomorrow. Gives the id of a job to look up."""
    if shape == "dead":
        return fill_letters(app, redis, jobs)
    puts = []
    for queue, countdown in (("a", None), ("b", None), ("b", 86400)):
        with gateway.collecting() as sent:
            app.send_task("billing.charge", (1, "visa"), queue=queue, countdown=countdown)
        puts.append(sent[0])

    def encoded(number):
        """A few real messages are repeated under new ids."""
        put = puts[number % 2 if number % 10 else 2]
        put.envelope.id = f"a{number:035}"
        if shape == "overdue" and number % 10:
            put.envelope.delay = 0.001
        if shape == "keyed":
            put.envelope.line_key = f"tenant-{number % 10_007}"
        return put.encode()

    app.native.store.run(transitions.enqueue_each(map(encoded, range(jobs))))
    return app.send_task("billing.charge", (1, "needle"), queue="b", countdown=90_000).id


def fill_letters(app, redis, count):
    """They are written directly, as letters without a verdict, since only those are kept in such numbers."""
    app.send_task("billing.charge", (1, "visa"), queue="a", task_id="ITS_ID")
    keys = [f"{prefix(redis)}{name}" for name in ("dead", "letters", "jobs")]
    entry, first = b"WorkerLost: It was lost too often\n" + redis.hget(keys[2], "ITS_ID"), time.time() - 86400
    for start in range(0, count, 10_000):
        redis.eval(BURY, 2, *keys[:2], entry, start, min(start + 10_000, count) - 1, int(first * 1000))
    return "ITS_ID"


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


def fill_journals(app, redis):
    """A worker that has every task, with a full journal for each of its slots."""
    upkeep = Upkeep(app.native, WorkerSettings(("a", "b"), lease=86400), print)
    upkeep.info |= {"pool": "prefork", "concurrency": SLOTS, "started": time.time()}
    upkeep.register()
    now, call = time.time(), ("(4711,)", "{'to': 'someone@example.com'}")
    start = prefix(redis)
    for slot in range(SLOTS):
        consumer = f"{upkeep.id}/{slot}"
        ids = (f"{slot}-{number:032}" for number in range(JOURNAL))
        entries = (
            history.Entry(each, "email.send", "a", "succeeded", 1, now, now, 0.01, call) for each in ids
        )
        journal = history.pack_journal(history.Written(consumer, 86400, entry) for entry in entries)
        redis.sadd(f"{start}crew:{upkeep.id}", consumer)
        redis.set(f"{start}journal:{consumer}", journal)


def prefix(redis):
    return next(redis.scan_iter("*:table:pulse:*", 10_000)).decode().partition("table:")[0]


def cases_of(app, last):
    client = stranger(app)
    paths = (
        *("", "?range=24h", "jobs", "jobs?state=queued", "jobs?state=failed", "jobs?state=dead"),
        *("jobs?state=scheduled", "jobs?state=throttled", "jobs?state=blocked"),
        *("confirm?action=replay", "failures", "tasks", "workers", "schedules", "migration"),
        *(f"job?id={last}", "jobs?q=needle", "metrics"),
    )
    return {f"/{path}": partial(client.get, f"/{path}", headers=BEARER) for path in paths} | {
        "status": lambda: snapshot(app.native)
    }


def measure(cases, redis, repeats=3):
    """Processor time, ours and Redis's, tells what a quiet machine would take."""

    def clocks():
        used = redis.info("cpu")
        return time.perf_counter(), time.process_time() + used["used_cpu_user"] + used["used_cpu_sys"]

    redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    for name, case in cases.items():
        redis.slowlog_reset()
        times = []
        for _ in range(repeats):
            before = clocks()
            assert getattr(case(), "status_code", 200) == 200
            times.append([1000 * (end - start) for start, end in zip(before, clocks(), strict=True)])
        wall, processor = map(statistics.median, zip(*times, strict=True))
        stall = max((entry["duration"] for entry in redis.slowlog_get(-1)), default=1000) / 1000
        print(f"{name[:24]:<26}{wall:>7.0f} ms, processor {processor:>5.0f} ms, longest call {stall:.0f} ms")


def main(jobs, shapes):
    for shape in shapes:
        with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
            app, redis = Celery("deep", broker=server.url()), server.client()
            fill_history(app)
            fill_journals(app, redis)
            last = fill(app, redis, shape, jobs)
            app.native.store.run(routes.put("billing.*", 100))
            print(f"{jobs:,} jobs, {shape}, at a load of {os.getloadavg()[0]:.1f}")
            measure(cases_of(app, last), redis)
            if shape == "dead":
                ids = {"the newest letter": f"a{jobs - 1:035}", "the oldest letter": f"a{0:035}"}
                get = partial(stranger(app).get, headers=BEARER)
                measure({name: partial(get, f"/job?id={each}") for name, each in ids.items()}, redis)
            if shape == "waiting":
                whole = {
                    "jobs --match": partial(search, app.native, Filter(text="needle")),
                    "doctor": partial(list, checkup(Subject(app))),
                }
                measure(whole, redis, repeats=1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, sys.argv[2:] or SHAPES)
