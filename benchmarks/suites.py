"""The measurements. Each suite gives one round's figures for one queue."""

import time
from collections.abc import Iterator

from benchmarks.contestants import COMPAT, NATIVE, Contestant
from benchmarks.rig import Rig, memory, memory_of_imports
from tests.support.processes import Process
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until

Figures = Iterator[tuple[str, float]]

JOBS = 10_000
BULK = 20_000
IO_JOBS = 3000
IDLE_SECONDS = 20
REDIS_CPU = "Redis CPU µs for a job's life"


def headline(server: RedisServer, contestant: Contestant) -> Figures:
    rig = Rig(server, contestant)
    if contestant.has_bulk:
        yield "bulk enqueue/s", rig.produce("bulk", BULK)
        rig.redis.flushall()
    if not contestant.is_floor:
        with rig.worker() as worker:
            if "SHIM_BRIDGE" in contestant.env:
                # Calls stay with Celery until a shim worker has offered to take them.
                wait_until(lambda: rig.redis.keys("*:table:routes"))
            yield "round trip ms", rig.produce("round_trip", 1000)
            worker.signal(15)
            worker.wait()
    yield "enqueue/s", rig.produce("enqueue", JOBS)
    with rig.worker(jobs=JOBS) as worker:
        yield "drain/s", rig.rate(worker)
        if not contestant.is_floor:
            yield "PSS MB", memory(worker.pid, "pss")
            yield "RSS MB", memory(worker.pid, "rss")


def io(server: RedisServer, contestant: Contestant) -> Figures:
    """Jobs that wait for 10 ms, 100 at once. No queue could pass 10,000 a second."""
    pools = {NATIVE.name: ["asyncio"], COMPAT.name: ["threads", "gevent", "asyncio"]}
    for pool in pools.get(contestant.name, ["threads", "gevent"]):
        rig = Rig(server, contestant)
        rig.produce("async_pauses" if pool == "asyncio" else "pauses", IO_JOBS, 10)
        yield f"{pool}, jobs/s", rig.drain(IO_JOBS, "-P", pool, "-c", "100")


def redis(server: RedisServer, contestant: Contestant) -> Figures:
    """All of the server's CPU time, from each job's send to its stored result."""
    prefork = ("-P", "prefork", "-c", "1") if contestant is NATIVE else ()
    cases = [("singly", "enqueue", prefork)]
    if contestant is NATIVE:
        cases += [("singly, serving two queues", "enqueue", (*prefork, "-Q", "default,other"))]
        cases += [("in batches", "bulk", ())]
    for label, send, flags in cases:
        rig = Rig(server, contestant)
        before = rig.info("used_cpu_sys", "used_cpu_user")
        rig.produce(send, JOBS)
        rig.drain(JOBS, *flags)
        yield f"{REDIS_CPU}, {label}", (rig.info("used_cpu_sys", "used_cpu_user") - before) / JOBS * 1e6


def work(server: RedisServer, contestant: Contestant) -> Figures:
    rig = Rig(server, contestant)
    with rig.worker("-c", "4"):
        yield "Short jobs among long ones, 4 at once, p99 wait ms", rig.produce("short_wait", 300)
    rig = Rig(server, contestant)
    with rig.worker():
        for label, size in (("1 KB", 1000), ("100 KB", 100_000), ("1 MB", 1_000_000)):
            yield f"{label} payload, round trip ms", rig.produce("round_trip", 100, size)
        yield "Chain of 100, ms", rig.produce("chain", 100)
        yield "Chord of 1,000, ms", rig.produce("chord", 1000)
        # Past the end of the last job's bookkeeping.
        time.sleep(2)
        sent, scripted = rig.commands_during(IDLE_SECONDS)
        yield "Idle worker, commands sent/s", sent / IDLE_SECONDS
        yield "Idle worker, commands/s with those inside scripts", (sent + scripted) / IDLE_SECONDS

    yield "Start-up to first jobs, ms", Rig(server, contestant).start_up()
    rig = Rig(server, contestant)
    before = rig.info("used_memory")
    rig.produce("enqueue", 5000)
    yield "Redis bytes for each waiting job", (rig.info("used_memory") - before) / 5000
    yield from _with_network_delay(server, contestant)


def _with_network_delay(server: RedisServer, contestant: Contestant) -> Figures:
    port = free_port()
    proxy = Process("-m", "benchmarks.delay", port, server.port).wait_for("ready")
    try:
        rig = Rig(server, contestant, f"redis://127.0.0.1:{port}/0")
        yield "1 ms of network delay, enqueue/s", rig.produce("enqueue", 500)
        with rig.worker(jobs=500) as worker:
            yield "1 ms of network delay, drain/s", rig.rate(worker)
            yield "1 ms of network delay, round trip ms", rig.produce("round_trip", 100)
    finally:
        proxy.kill()


def scale(server: RedisServer, contestant: Contestant) -> Figures:
    """The core's costs as the backlog, the queues and the fleet grow, on its asyncio and prefork workers."""
    prefork = ("-P", "prefork", "-c", "1")
    for waiting, queues in ((100_000, 1), (1_000_000, 1), (100_000, 200)):
        rig = Rig(server, contestant)
        served = ("-Q", ",".join(f"q{number}" for number in range(queues))) if queues > 1 else ()
        rig.produce("bulk", waiting, queues)
        case = f"{waiting:,} waiting in {queues} queue{'s' * (queues > 1)}"
        yield f"{case}: asyncio drain/s", rig.drain(20_000, *served)
        yield f"{case}: prefork drain/s", rig.drain(JOBS, *served, *prefork)

    rig = Rig(server, contestant)
    with rig.worker("-P", "prefork", "-c", "20"):
        rig.produce("round_trip", 1)
        rig.redis.config_resetstat()
        rig.produce("round_trip", 495)
        woken = rig.redis.info("commandstats")["cmdstat_bzpopmin"]["calls"]
        yield "Sleepers woken by each enqueue, of 20", woken / 500
    yield "RSS MB of importing asyncio, redis-py and msgpack", memory_of_imports()
