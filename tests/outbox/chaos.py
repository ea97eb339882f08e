"""Kills producers, sweepers and Redis while transactions commit on PostgreSQL, and compares rows with jobs.

python -m tests.outbox.chaos [TRANSACTIONS]
"""

import contextlib
import logging
import multiprocessing
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter

import sqlalchemy as sa
from sqlalchemy import orm

from shim.contrib.sqlalchemy import Outbox
from tests.outbox.shop import native_app, numbers
from tests.support.databases import PostgresServer
from tests.support.processes import Process
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

PRODUCERS, SWEEPERS, SAMPLES = 3, 2, 1000
ORDER = sa.text("INSERT INTO orders DEFAULT VALUES RETURNING id")


class Site:
    def __init__(self, url, database):
        self.url, self.database = url, database
        self.tasks, self.engine = native_app(url), sa.create_engine(database)
        self.outbox = Outbox(self.tasks.app, self.engine)

    def create(self):
        self.outbox.create_table()
        with self.engine.begin() as connection:
            connection.execute(sa.text("CREATE TABLE orders (id serial PRIMARY KEY)"))
        return self

    def column(self, sql):
        with self.engine.connect() as connection:
            return connection.scalars(sa.text(sql)).all()

    def count(self, table):
        return self.column(f"SELECT count(*) FROM {table}")[0]

    def order(self, session):
        self.outbox.add(session, self.tasks.double.call(session.scalar(ORDER)))


def produce(url, database):
    """One transaction in ten rolls back, and one in ten rolls back a savepoint."""
    logging.disable()
    site = Site(url, database)
    while True:
        with orm.Session(site.engine) as session:
            site.order(session)
            if (chance := random.random()) < 0.1:
                continue
            if chance < 0.2:
                with session.begin_nested() as savepoint:
                    site.order(session)
                    savepoint.rollback()
            session.commit()


def start_producer(site):
    process = multiprocessing.get_context("fork").Process(target=produce, args=(site.url, site.database))
    process.start()
    return process


def start_sweeper(site):
    """It serves another queue, so that every job stays in Redis to be counted."""
    env = {"SHOP_URL": site.url, "SHOP_DATABASE": site.database}
    flags = ("-Q", "other", "-c", 1, "-l", "info", "-P", random.choice(["asyncio", "prefork"]))
    return Process("-m", "shim", "-A", "tests.outbox.shop:app", "worker", *flags, env=env)


def kill_everything_in_turn(site, redis, wanted):
    kills, most_waiting = Counter(), 0
    producers = [start_producer(site) for _ in range(PRODUCERS)]
    sweepers = [start_sweeper(site) for _ in range(SWEEPERS)]
    try:
        sweeper_at, down_at, up_at = time.monotonic() + 5, 0.4 * wanted, None
        while (done := site.count("orders")) < wanted:
            goal = done + random.randint(20, 180)
            while site.count("orders") < goal:
                time.sleep(0.1)
            producers[0].kill()
            producers.pop(0).join()
            producers.append(start_producer(site))
            kills["producers"] += 1
            most_waiting = max(most_waiting, site.count("shim_outbox"))
            if time.monotonic() > sweeper_at:
                print(f"{done:,} committed", file=sys.stderr)
                sweepers.pop(0).kill()
                sweepers.append(start_sweeper(site))
                kills["sweepers"] += 1
                sweeper_at = time.monotonic() + random.uniform(3, 7)
            if not kills["Redis"] and done > down_at:
                redis.kill()
                kills["Redis"], up_at = 1, done + 0.2 * wanted
            elif up_at and done > up_at:
                up_at = redis.start() and None
        for each in producers:
            each.kill()
            each.join()
        if up_at:
            redis.start()
        began = time.monotonic()
        wait_until(lambda: not site.count("shim_outbox"), 120)
        print("SIGKILLs:", ", ".join(f"{count} of {name}" for name, count in kills.items()))
        print(f"Most rows waiting: {most_waiting:,}. The last went {time.monotonic() - began:.1f} s later.")
    finally:
        for each in (*producers, *sweepers):
            each.kill()


def compare(site):
    orders, jobs = set(site.column("SELECT id FROM orders")), Counter(numbers(site.tasks.app))
    lost, stray, twice = orders - jobs.keys(), jobs.keys() - orders, jobs.total() - len(jobs)
    print(f"Committed: {len(orders):,}. Jobs: {jobs.total():,}.")
    print(f"Lost: {len(lost)}. Never committed: {len(stray)}. Twice: {twice}.")
    return not (lost or stray or twice)


def measure_latency(site):
    def transaction(how):
        with orm.Session(site.engine) as session, session.begin():
            number = site.order(session) if how == "outbox" else session.scalar(ORDER)
        if how == "enqueue after the commit":
            site.tasks.double.enqueue_sync(number)

    times = {how: [] for how in ("no job", "enqueue after the commit", "outbox")}
    for _ in range(SAMPLES):
        for how, taken in times.items():
            began = time.perf_counter()
            transaction(how)
            taken.append(1000 * (time.perf_counter() - began))
    print("A transaction that inserts one row, until its job is in Redis:")
    for how, taken in times.items():
        slow = statistics.quantiles(taken, n=100)[-1]
        print(f"  {how:<26}median {statistics.median(taken):.2f} ms, 99th percentile {slow:.2f} ms")


def main(wanted=10_000):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer(is_durable=True))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        redis = stack.enter_context(RedisServer(folder, "--appendonly", "yes"))
        site = Site(redis.url(), postgres.new_url()).create()
        kill_everything_in_turn(site, redis, wanted)
        matches = compare(site)
        measure_latency(Site(redis.url(1), postgres.new_url()).create())
    return int(not matches)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The servers and workers are then ended too.
    sys.exit(main(*map(int, sys.argv[1:])))
