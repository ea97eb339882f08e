"""A Celery app with an outbox, standalone or bridged, and the scenes that a producer of it plays."""

import asyncio
import os
import signal
import sys
import time
from datetime import datetime
from unittest import mock

import pytest
import redis
import sqlalchemy as sa
from kombu import Exchange, Queue
from sqlalchemy import orm

from shim import JobFailed, gather
from shim.compat import Celery, chord, group, signals
from shim.contrib.outbox import registry, sweeper
from shim.contrib.outbox.rows import Rows
from shim.contrib.sqlalchemy import Outbox
from tests.support.waiting import wait_until

URL = os.environ["SHOP_URL"]
app = Celery("shop", broker=os.environ.get("SHOP_BROKER", URL), backend=URL)
app.conf.shim_url = URL
app.conf.task_queues = [Queue("celery"), Queue("news", Exchange("topics", "topic"), "news.#")]
app.conf.task_send_sent_event = True
engine = sa.create_engine(os.environ["SHOP_TABLE"])
outbox = Outbox(app, engine)
notes = redis.Redis.from_url(URL, decode_responses=True)


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="request", bind=True)
def request(self):
    return [self.request.tenant, self.request.delivery_info["routing_key"], self.request.eta]


@app.task(name="post", shim_options={"key": "account", "ordered": True})
def post(account, number):
    notes.rpush(f"posted:{account}", number)


@app.native.task(name="double")
def double(number: int) -> int:
    return 2 * number


class Trap:
    def __reduce__(self):
        return os.mkdir, (os.environ["SHOP_TRAP"],)


def commit(*calls):
    with orm.Session(engine) as session, session.begin():
        return [outbox.add(session, call) for call in calls]


def leave(*calls):
    with mock.patch("shim.contrib.outbox.commit._Courier.send", return_value=None):
        return commit(*calls)


def rows():
    with engine.connect() as connection:
        return connection.execute(outbox.table.select()).all()


def sweep():
    return sweeper.sweep_all(app.native, *registry.tables_of(app.native))


def every_kind():
    """Calls, each with its result."""
    return [
        (add.call(1, 2), 3),
        (add.options(job_id="chosen", priority="high").call(2, 2), 4),
        (add.s(2, 3).set(priority=3), 5),
        (double.call(3), 6),
        (add.call(1, 2).then(double).then(add, 1), 7),
        (gather([add.call(1, 1), double.call(3)]).then(total), 8),
        (add.s(1, 2) | add.s(6), 9),
        (chord([add.s(1, 1), add.s(4, 4)], total.s()), 10),
        (group(add.s(1, 1), add.s(2, 2)), [2, 4]),
    ]


def during_an_outage():
    """Redis is frozen from before this process's first send, until the calls are committed."""

    def add_tenant(headers, **_):
        headers["tenant"] = "acme"

    signals.before_task_publish.connect(add_tenant)
    os.kill(int(os.environ["SHOP_REDIS_PID"]), signal.SIGSTOP)
    try:
        calls, expected = zip(*every_kind(), strict=True)
        jobs = commit(*calls)
        news, timed = commit(
            request.s().set(queue="news", routing_key="news.eu"), request.s().set(countdown=0.1)
        )
        commit(*(post.call("a", number) for number in range(3)))
    finally:
        os.kill(int(os.environ["SHOP_REDIS_PID"]), signal.SIGCONT)
    commit(post.call("a", 3))
    assert [job.result_sync(60) for job in jobs] == list(expected)
    assert news.result_sync(60)[:2] == ["acme", "news.eu"]
    assert timed.result_sync(60)[2]
    wait_until(lambda: notes.llen("posted:a") == 4)
    assert notes.lrange("posted:a", 0, -1) == ["0", "1", "2", "3"]


def straight_after_the_commit():
    wait_until(lambda: not rows())
    calls, expected = zip(*every_kind(), strict=True)
    with orm.Session(engine) as session:
        outbox.add(session, post.call("never", 1))
        outbox.add(session, add.options(job_id="chosen").call(0, 0))
    assert app.AsyncResult("chosen").result == 4
    jobs = commit(*calls)
    assert rows() == []
    assert [job.result_sync(60) for job in jobs] == list(expected)
    assert not notes.exists("posted:never")


def times_count_from_the_commit():
    with orm.Session(engine) as session:
        job = outbox.add(session, request.s().set(countdown=0.05, expires=1000, headers={"tenant": ""}))
        added = time.time()
        wait_until(lambda: time.time() > added + 0.1)
        session.commit()
    assert datetime.fromisoformat(job.result_sync(60)[2]).timestamp() > added + 0.1


def a_pickle_is_left_to_the_worker():
    (job,) = leave(add.s(Trap(), 1).set(serializer="pickle"))
    sweep()
    wait_until(lambda: app.native.dead_letters_sync(name="add"))
    assert not os.path.exists(os.environ["SHOP_TRAP"]), job


def an_address_that_leads_nowhere_is_set_aside():
    lost, fine = leave(add.s(1, 1).set(exchange="topics", routing_key="sport"), add.s(1, 1))
    assert fine.result_sync(60) == 2
    with pytest.raises(JobFailed, match="No queue is bound"):
        lost.result_sync(60)


def a_repeat_follows_the_first_job():
    once = add.options(idempotency_key="once", job_id="first")
    (first,) = commit(once.call(1, 1))
    assert first.result_sync(60) == 2
    flow = add.options(idempotency_key="flow").call(1, 2).then(add, 1)
    signature = add.s(5, 5).set(headers={"shim_idempotency_key": "once"})
    jobs = commit(once.call(3, 3), signature, flow, flow)
    assert (jobs[1], jobs[3]) == (first, jobs[2])
    assert [job.result_sync(60) for job in jobs] == [2, 2, 4, 4]


def every_bound_queue_gets_a_copy():
    queues = [Queue(name, Exchange("everyone", "fanout")) for name in ("left", "right")]
    own = {"shim_once": {"idempotency_key": "copies", "debounce": 60}}
    commit(add.s(1, 1).set(exchange="everyone", routing_key="all", declare=queues, headers=own))
    assert [app.native.queue_size_sync(queue.name) for queue in queues] == [1, 1]


def on_celerys_broker():
    """No shim worker has ever run, so every call is routed to Celery."""
    with mock.patch.object(Rows, "delete_sent", side_effect=OSError):
        commit(post.call("a", 1))
    assert (sweep(), notes.llen("celery")) == (1, 1)

    from shim.contrib.outbox import celery_sender

    # This sender dies between the broker's answer and its note of that.
    leave(post.call("a", 2))
    with (
        mock.patch.object(celery_sender, "_TURN", 0.001),
        mock.patch("shim.core.ops.transitions.enqueue", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        sweep()
    wait_until(sweep)
    assert notes.llen("celery") == 3

    once = add.options(idempotency_key="once")
    flow = add.options(idempotency_key="flow").call(1, 2).then(add, 1)
    repeats = [*commit(once.call(1, 1), once.call(2, 2), flow, flow), once.enqueue_sync(3, 3)]
    assert notes.llen("celery") == 5

    with mock.patch.dict(app.conf, broker_write_url=os.environ["SHOP_DEAD_BROKER"]):
        job, native = commit(chord([add.s(1, 1), add.s(4, 4)], total.s()), double.call(1))
    assert ([row.reason for row in rows()], native.status_sync()) == ([None], "queued")
    wait_until(sweep)
    print("sent", flush=True)
    assert job.result_sync(60) == 10
    assert [each.result_sync(60) for each in repeats] == [2, 2, 4, 4, 2]
    assert notes.lrange("posted:a", 0, -1) == ["1", "2"]


def eagerly():
    app.conf.task_always_eager = True
    calls, expected = zip(*every_kind(), strict=True)
    with orm.Session(engine) as session:
        with session.begin_nested() as undone:
            outbox.add(session, post.call("eager", 1))
            undone.rollback()
        jobs = [outbox.add(session, call) for call in (*calls, post.call("eager", 2))]
        assert (jobs[0].status_sync(), notes.llen("posted:eager")) == ("unknown", 0)
        session.commit()
    assert [job.result_sync() for job in jobs] == [*expected, None]
    assert notes.lrange("posted:eager", 0, -1) == ["2"]

    async def add_async():
        from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

        from tests.support.databases import as_async

        async with (
            AsyncSession(other := create_async_engine(as_async(engine.url))) as session,
            session.begin(),
        ):
            job = outbox.add(session, double.call(4))
        await other.dispose()
        return await job.result()

    assert asyncio.run(add_async()) == 8
    assert not [row for row in rows() if not row.reason]


if __name__ == "__main__":
    from shim.contrib.outbox import commit as after_commit

    for scene in sys.argv[1:]:
        after_commit.PATIENCE = 0.2 if scene == "during_an_outage" else 60
        globals()[scene]()
        print(scene, "passed")
