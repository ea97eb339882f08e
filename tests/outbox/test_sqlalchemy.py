import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import redis
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from shim import App, ConfigError, JobAborted, JobFailed, ResultTimeout, gather
from shim.contrib.outbox import registry, sweeper
from shim.contrib.outbox.rows import Rows
from shim.contrib.sqlalchemy import Outbox
from tests.outbox.shop import dying, jobs, native_app, numbers
from tests.support.databases import as_async
from tests.support.servers import RedisServer

KINDS = ("postgresql", "mysql", "sqlite")
everywhere = pytest.mark.parametrize("database", KINDS, indirect=True)


@pytest.fixture(scope="module")
def databases(new_database):
    urls = {}
    return lambda kind: urls.get(kind) or urls.setdefault(kind, new_database(kind))


@pytest.fixture
def database(request, databases):
    return databases(getattr(request, "param", "postgresql"))


class Shop:
    def __init__(self, url, database, **options):
        vars(self).update(vars(native_app(url, **options)))
        # With one connection, a send that wanted a second would hang.
        self.engine = sa.create_engine(database, poolclass=sa.pool.QueuePool, pool_size=1, max_overflow=0)
        self.outbox = Outbox(self.app, self.engine)
        self.outbox.create_table()

    def commit(self, *calls):
        with orm.Session(self.engine) as session, session.begin():
            return [self.outbox.add(session, call) for call in calls]

    def leave(self, *calls):
        with dying():
            return self.commit(*calls)

    def sweep(self):
        return sum(sweeper.sweep_all(self.app, table) for table in registry.tables_of(self.app))

    def execute(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else None

    def rows(self):
        return self.execute(self.outbox.table.select().order_by("id"))

    def age(self, seconds):
        table = self.outbox.table
        self.execute(table.update().values(created_ms=table.c.created_ms - 1000 * seconds))


@pytest.fixture
def open_shop(database):
    opened = []

    def open_(url, **options):
        opened.append(Shop(url, database, **options))
        return opened[-1]

    yield open_
    for each in opened:
        each.execute(each.outbox.table.delete())
        each.engine.dispose()


@pytest.fixture
def shop(open_shop, redis_url):
    return open_shop(redis_url)


@everywhere
@pytest.mark.parametrize("opener", [orm.Session, sa.Engine.connect], ids=["session", "connection"])
def test_a_call_is_sent_if_and_only_if_it_commits(shop, opener):
    def add(number):
        return shop.outbox.add(session, shop.double.call(number))

    with opener(shop.engine) as session:
        add(0)
        session.rollback()
        job = add(1)
        with session.begin_nested() as undone:
            add(2)
            with session.begin_nested():
                add(3)
            undone.rollback()
        with session.begin_nested():
            add(4)
        assert numbers(shop.app) == []
        session.commit()
        assert numbers(shop.app) == [1, 4]
        add(5)
        session.commit()
        add(6)
    assert numbers(shop.app) == [1, 4, 5]
    assert (job.id, job.status_sync()) == (jobs(shop.app)[0].id, "queued")
    assert shop.rows() == []


@everywhere
@pytest.mark.parametrize(
    "opener", [AsyncSession, lambda engine: engine.connect()], ids=["session", "connection"]
)
async def test_so_is_one_on_an_async_engine(shop, database, opener):
    engine = create_async_engine(as_async(database))
    outbox = Outbox(shop.app, engine)
    outbox.create_table()

    def add(number):
        return outbox.add(session, shop.double.call(number))

    async with opener(engine) as session:
        add(0)
        await session.rollback()
        job = add(1)
        async with session.begin_nested() as undone:
            add(2)
            async with session.begin_nested():
                add(3)
            add(3)
            await undone.rollback()
        async with session.begin_nested():
            add(4)
        assert numbers(shop.app) == []
        await session.commit()
        assert numbers(shop.app) == [1, 4]
        await add(5)
        with dying():
            await session.commit()
        add(6)
    assert await job.status() == "queued"
    assert await asyncio.to_thread(shop.sweep) == 1
    assert (numbers(shop.app), shop.rows()) == ([1, 4, 5], [])
    await engine.dispose()


def test_a_session_within_an_outer_transaction_waits_for_that(shop):
    for number, end in enumerate(["rollback", "commit"]):
        with shop.engine.connect() as connection:
            outer = connection.begin()
            with orm.Session(connection, join_transaction_mode="create_savepoint") as session:
                shop.outbox.add(session, shop.double.call(number))
                session.commit()
            assert numbers(shop.app) == []
            getattr(outer, end)()
    assert numbers(shop.app) == [1]


def test_a_commit_that_fails_sends_nothing(shop):
    session = orm.scoped_session(orm.sessionmaker(shop.engine))
    session.execute(sa.text("CREATE TEMP TABLE seats (seat int UNIQUE DEFERRABLE INITIALLY DEFERRED)"))
    session.execute(sa.text("INSERT INTO seats VALUES (1), (1)"))
    shop.outbox.add(session, shop.double.call(1))
    with pytest.raises(sa.exc.IntegrityError):
        session.commit()
    session.remove()
    assert (shop.sweep(), numbers(shop.app)) == (0, [])


@pytest.mark.parametrize("bound", ["the outbox's table", "another table"])
def test_a_session_with_several_databases_writes_to_the_outboxs(shop, bound):
    if bound == "another table" and not hasattr(orm.Session(), "binds"):
        pytest.skip("SQLAlchemy 2.0 does not show a session's binds.")
    table = sa.Table("orders", sa.MetaData()) if bound == "another table" else shop.outbox.table
    with orm.Session(sa.create_engine("sqlite://"), binds={table: shop.engine}) as session:
        shop.outbox.add(session, shop.double.call(1))
        session.commit()
    assert numbers(shop.app) == [1]


def test_a_connection_that_is_lost_after_the_commit_does_not_fail_it(shop):
    def cut(rows, _):
        rows._database.read("SELECT pg_terminate_backend(pg_backend_pid())", {})

    with mock.patch.object(Rows, "delete_sent", cut):
        shop.commit(shop.double.call(1))
    assert (numbers(shop.app), len(shop.rows())) == ([1], 1)


def test_a_row_that_outlives_its_send_is_never_sent_again(shop):
    with mock.patch.object(Rows, "delete_sent", side_effect=OSError):
        (job,) = shop.commit(shop.double.call(1))
    asyncio.run(shop.app.run(burst=True))
    assert job.result_sync() == 2
    assert (shop.sweep(), shop.rows(), shop.app.metrics_sync()["double"].succeeded) == (0, [], 1)


def test_a_mark_lasts_for_as_long_as_its_row(open_shop, new_redis_url):
    url = new_redis_url()
    shop, client = open_shop(url), redis.Redis.from_url(url)
    with mock.patch.object(Rows, "delete_sent", side_effect=OSError):
        shop.commit(shop.double.call(1))
    (mark,) = client.keys("*once:outbox:*")
    assert client.ttl(mark) > 300 * 86400
    shop.sweep()
    assert 0 < client.ttl(mark) <= 3600


@everywhere
def test_sweeps_side_by_side_send_each_row_once_and_in_order(shop):
    shop.leave(*map(shop.double.call, range(130)))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: shop.sweep(), range(3)))
    assert (numbers(shop.app), shop.rows()) == (list(range(130)), [])


@pytest.mark.parametrize("database", KINDS[:2], indirect=True)
def test_an_open_transaction_holds_up_no_send_or_sweep(shop, database):
    with sa.create_engine(database, poolclass=sa.pool.NullPool).connect() as slow:
        shop.outbox.add(slow, shop.double.call(0))
        shop.leave(shop.double.call(1), shop.double.call(2))
        shop.commit(shop.double.call(3), shop.double.call(4))
        assert shop.sweep() == 2
    assert numbers(shop.app) == [3, 4, 1, 2]


def run_posts(shop):
    seen = []

    @shop.app.task(name="post", key="account", ordered=True)
    def post(account: str, number: int) -> None:
        seen.append((account, number))

    asyncio.run(shop.app.run(burst=True))
    return [number for account, number in seen if account == "a"]


@everywhere
def test_a_commit_does_not_overtake_its_keys_leftovers(shop, open_shop, redis_url):
    worker = App(redis_url)
    shop.leave(shop.post.call("a", 1), shop.post.call("b", 1), shop.double.call(1))
    shop.commit(shop.post.call("a", 2))
    assert [row.task for row in shop.rows()] == ["post", "double"]
    by_name = Outbox(worker, shop.engine)
    with dying(), shop.engine.begin() as connection:
        by_name.add(connection, worker.ref("post").call("a", 3))
    shop.commit(shop.post.call("a", 4))
    shop.leave(*(shop.post.call("a", number) for number in range(5, 110)))
    shop.commit(shop.post.call("a", 110))
    assert shop.rows()[-1].task == "post"
    shop.sweep()
    shop.app = worker
    assert run_posts(shop) == list(range(1, 111))


def test_a_workflow_is_sent_whole(shop):
    (job,) = shop.leave(gather(map(shop.double.call, range(250))).then(shop.total))
    assert jobs(shop.app) == []
    asyncio.run(shop.app.run(burst=True))
    assert job.result_sync() == 2 * sum(range(250))


def test_a_leftovers_delay_and_expiry_count_from_when_it_was_added(shop):
    late, soon = shop.double.options(delay=1000), shop.double.options(delay=100)
    later, due, stale = shop.leave(late.call(1), soon.call(2), shop.double.options(expires=100).call(3))
    shop.age(400)
    shop.sweep()
    assert next(job.due for job in jobs(shop.app) if job.id == later.id) == pytest.approx(
        time.time() + 600, abs=60
    )
    asyncio.run(shop.app.run(burst=True))
    assert due.result_sync() == 4
    with pytest.raises(JobFailed, match="xpired"):
        stale.result_sync()


def test_a_delay_counts_from_the_commit_of_a_long_transaction(shop):
    with shop.engine.begin() as connection:
        shop.outbox.add(connection, shop.double.options(delay=1000).call(1))
        connection.execute(shop.outbox.table.update().values(created_ms=0))
    assert jobs(shop.app)[0].due == pytest.approx(time.time() + 1000, abs=60)


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_commits_do_not_wait_for_a_redis_that_is_away(open_shop, tmp_path, monkeypatch, how):
    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as server:
        shop = open_shop(server.url(), connection_options={"socket_timeout": 120})
        shop.commit(shop.post.call("a", 0))
        monkeypatch.setattr("shim.contrib.outbox.commit.PATIENCE", 0.2)
        server.kill() if how == "killed" else server.process.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        for number in range(1, 20):
            shop.commit(shop.post.call("a", number))
        assert time.monotonic() - began < 30  # One wait for Redis would take 120 s, and 19 usual ones 42 s.
        assert len(shop.rows()) == 19
        server.start() if how == "killed" else server.process.send_signal(signal.SIGCONT)
        shop.app = App(server.url())
        Outbox(shop.app, shop.engine)
        shop.sweep()
        assert run_posts(shop) == list(range(20))


def test_a_job_that_is_still_a_row_is_queued_and_can_be_awaited_or_aborted(shop, monkeypatch):
    with mock.patch("shim.contrib.outbox.commit._Courier.send", return_value=None):
        kept, dropped = shop.commit(shop.double.call(1), shop.double.call(2))
    assert kept.status_sync() == "queued"
    with pytest.raises(ResultTimeout, match="still in the outbox"):
        kept.result_sync(0.01)
    assert dropped.abort_sync()
    with pytest.raises(JobAborted):
        dropped.result_sync()

    async def wait():
        waiting = asyncio.create_task(kept.result())
        await asyncio.sleep(0)
        await shop.app.run(burst=True)
        return await waiting

    assert asyncio.run(wait()) == 2
    assert shop.app.metrics_sync()["double"].succeeded == 1


def test_a_job_that_was_rolled_back_is_unknown(shop):
    with orm.Session(shop.engine) as session:
        job = shop.outbox.add(session, shop.double.call(1))
    with pytest.raises(ResultTimeout, match="never sent"):
        job.result_sync()


@everywhere
def test_a_bad_row_is_set_aside_and_blocks_no_other(shop, command):
    table = shop.outbox.table
    mended, dropped, _ = shop.leave(*(shop.post.call("a", number) for number in range(3)))
    payload = shop.rows()[0].payload
    shop.execute(table.update().where(table.c.job_id == mended.id).values(payload=payload[:-4]))
    shop.execute(table.update().where(table.c.job_id == dropped.id).values(payload="nonsense"))
    assert (shop.sweep(), numbers(shop.app)) == (1, [2])

    listed = command(shop.app, "outbox", "list", "--json").json
    assert [(row["id"], row["state"]) for row in listed] == [
        (mended.id, "set aside"),
        (dropped.id, "set aside"),
    ]
    assert "payload is damaged" in command(shop.app, "outbox").out
    assert "has set aside 2 calls" in command(shop.app, "doctor").out

    shop.execute(table.update().where(table.c.job_id == mended.id).values(payload=payload))
    assert command(shop.app, "outbox", "retry").code == 2
    assert command(shop.app, "outbox", "retry", mended.id).out == "Retried 1 call.\n"
    assert command(shop.app, "outbox", "discard", "--all").out == "Discarded 1 call.\n"
    assert command(shop.app, "outbox", "discard", dropped.id).code == 1
    assert command(shop.app, "outbox", "sweep").out == "Sent 1 call.\n"
    assert (sorted(numbers(shop.app)), shop.rows()) == ([0, 2], [])


def test_a_row_that_redis_refuses_is_kept_and_can_be_retried(open_shop, tmp_path, command):
    with RedisServer(tmp_path) as server:
        shop = open_shop(server.url())
        shop.app.store.greet()
        server.client().execute_command("ACL SETUSER default -hsetnx")
        shop.commit(shop.double.call(1))
        assert "partly sent" in shop.rows()[0].reason
        server.client().execute_command("ACL SETUSER default +hsetnx")
        command(shop.app, "outbox", "retry", "--all")
        assert (shop.sweep(), numbers(shop.app)) == (1, [1])


def test_status_and_doctor_show_the_backlog_even_without_redis(open_shop, tmp_path, command, monkeypatch):
    with RedisServer(tmp_path) as server:
        shop = open_shop(server.url())
        shop.leave(shop.double.call(1), shop.double.call(2))
        shop.age(7200)
        report = command(shop.app, "status", "--json", "--max-wait", "1h").json
    assert (report["outbox"][0]["waiting"], report["outbox"][0]["oldest_wait"] // 3600) == (2, 2)
    assert any("in the outbox" in problem for problem in report["problems"])
    monkeypatch.setattr("shim.core.redis.outages.PATIENCE", 0)
    assert "holds 2 calls, and the oldest has waited 2" in command(shop.app, "status").out
    findings = command(shop.app, "doctor", "--json").json
    assert [(each["level"], each["check"]) for each in findings] == [
        ("error", "outbox"),
        ("error", "connection"),
    ]


def test_a_missing_table_is_named_and_the_arguments_are_not(redis_url, new_database, command):
    app, engine = App(redis_url), sa.create_engine(new_database("sqlite"))
    with pytest.raises(sa.exc.OperationalError, match="<payload>"), engine.begin() as connection:
        Outbox(app, engine).add(connection, app.ref("login").call("hunter2"))
    assert "no such table: shim_outbox" in command(app, "doctor").out


def test_apps_that_share_a_table_take_only_their_own_rows(open_shop, new_redis_url):
    url = new_redis_url()
    shops = [
        open_shop(url, namespace="a"),
        open_shop(url, namespace="b"),
        open_shop(new_redis_url(), namespace="a"),
    ]
    for number, each in enumerate(shops):
        each.leave(each.post.call("a", number))
    for number, each in reversed(list(enumerate(shops))):
        each.commit(each.post.call("a", 9))
        assert (each.sweep(), sorted(numbers(each.app))) == (0, [number, 9])
    with pytest.raises(ConfigError, match="another app"):
        shops[0].commit(shops[1].double.call(1))


def test_a_worker_takes_the_rows_of_another_address_of_its_redis(open_shop, new_redis_url, command):
    url = new_redis_url()
    worker, web = open_shop(url), open_shop(url.replace("127.0.0.1", "localhost"))
    web.commit(web.double.call(1))
    web.leave(web.double.call(2))
    assert (worker.sweep(), numbers(worker.app)) == (1, [1, 2])

    web.leave(web.double.call(3))
    web.age(100)
    moved = open_shop(new_redis_url())
    name = web.rows()[0].app
    assert f"shim outbox adopt '{name}'" in command(moved.app, "doctor").out
    assert command(moved.app, "outbox", "adopt", name).out == "Sent 1 call.\n"
    assert numbers(moved.app) == [3]


@pytest.mark.parametrize("url", ["sqlite://", "sqlite+aiosqlite://"])
async def test_a_test_may_keep_everything_in_memory(url):
    shop = native_app("memory://")
    engine = create_async_engine(url) if "aio" in url else sa.create_engine(url)
    outbox = Outbox(shop.app, engine)
    await outbox.create_table()
    if "aio" in url:
        async with engine.begin() as connection:
            job = outbox.add(connection, shop.double.call(2))
        await engine.dispose()
    else:
        with engine.begin() as connection:
            job = outbox.add(connection, shop.double.call(2))
    await shop.app.run(burst=True)
    assert await job.result() == 4


def test_the_table_can_join_an_applications_metadata(redis_url, database):
    shop, metadata, engine = native_app(redis_url), sa.MetaData(schema="Sales"), sa.create_engine(database)
    outbox = Outbox(shop.app, engine, metadata=metadata, name="order")
    with engine.begin() as connection:
        connection.execute(sa.schema.CreateSchema("Sales"))
        metadata.create_all(connection)
        outbox.add(connection, shop.double.call(1))
    engine.dispose()
    assert numbers(shop.app) == [1]


def test_wrong_arguments_are_refused_by_name(shop):
    with pytest.raises(ConfigError, match="Engine"):
        Outbox(shop.app, "postgresql://")
    with pytest.raises(ConfigError, match="a session or an open connection"):
        shop.outbox.add(shop.engine, shop.double.call(1))
    with pytest.raises(ConfigError, match=r"task\.call"):
        shop.commit(shop.double)


def test_native_workers_sweep_and_take_over_from_each_other(shop, database, redis_url, spawn):
    def start(url, *flags):
        env = {"SHOP_URL": redis_url, "SHOP_DATABASE": str(url)}
        return spawn("-m", "shim", "-A", "tests.outbox.shop:app", "worker", "-c", 1, *flags, env=env)

    first = start(as_async(database))
    assert shop.leave(shop.double.call(1))[0].result_sync(60) == 2
    second = start(database, "-P", "prefork")
    first.kill()
    assert shop.leave(shop.double.call(2))[0].result_sync(60) == 4
    second.signal(signal.SIGTERM)
    assert second.wait() == 0


@pytest.mark.parametrize(
    "options", [{"debounce": 60}, {"unique": True}, {"idempotency_key": "once"}], ids=str
)
def test_a_job_follows_the_one_that_its_call_has_joined(shop, options):
    call = shop.double.options(**options).call(1)
    first, sent_here = shop.commit(call, call)
    assert sent_here.id == first.id
    with mock.patch("shim.contrib.outbox.commit._Courier.send", return_value=None):
        (swept,) = shop.commit(call)
    assert shop.sweep() == 1
    assert swept.status_sync() == first.status_sync() != "unknown"
    assert swept.id == first.id
    assert swept.abort_sync() and first.status_sync() == "aborted"


def test_a_leftover_does_not_replace_a_later_debounced_call(shop):
    debounced = shop.double.options(debounce=60)
    shop.leave(debounced.call(1))
    shop.commit(debounced.call(2))
    shop.sweep()
    assert numbers(shop.app) == [2]
