"""A process holds few connections, keeps to its limit, and waits for one without deadlock."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from shim import App, BrokerError
from shim.core.redis import permits
from shim.core.redis.permits import Permits, Ticket
from shim.core.redis.requests import command
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


def make_app(url, query=""):
    app = App(f"{url}?client_name=sender&{query}")
    return app, app.task(name="echo")(lambda text: text)


def connections(url):
    with redis.Redis.from_url(url) as client:
        db = url.rpartition("/")[2]
        return sum((each["name"], each["db"]) == ("sender", db) for each in client.client_list())


def test_hundreds_of_threads_send_over_two_connections(redis_url):
    app, echo = make_app(redis_url)
    with ThreadPoolExecutor(200) as threads:
        ids = {job.id for job in threads.map(echo.enqueue_sync, map(str, range(1000)))}
    assert len(ids) == app.queue_sizes_sync()["default"].ready == 1000
    assert connections(redis_url) <= 2


def test_commands_that_travel_together_each_get_their_own_reply_or_error(redis_url):
    store = make_app(redis_url)[0].store

    def ask(number):
        try:
            return int(store.run(command("ECHO" if number % 5 else f"NONE{number}", number)))
        except BrokerError as error:
            return f"NONE{number}" in str(error)

    with ThreadPoolExecutor(50) as threads:
        replies = list(threads.map(ask, range(1, 500)))
    assert replies == [number if number % 5 else True for number in range(1, 500)]


def test_large_sends_and_an_event_loop_keep_to_max_connections(redis_url):
    _, echo = make_app(redis_url, "max_connections=3")
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(echo.enqueue_sync, ["x" * 300_000] * 40))
    before = connections(redis_url)

    async def send():
        await asyncio.gather(*(echo.enqueue("x") for _ in range(50)))
        return connections(redis_url) - before

    assert before <= 3
    assert asyncio.run(send()) <= 3


def test_no_send_is_lost_or_doubled_when_a_shared_connection_breaks(tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client, ThreadPoolExecutor(50) as threads:
        app, echo = make_app(server.url())
        sends = [threads.submit(echo.enqueue_sync, "x") for _ in range(1000)]
        for send in sends[::50]:
            send.result()
            client.client_kill_filter(_type="normal")
        assert len({send.result().id for send in sends}) == app.queue_sizes_sync()["default"].ready == 1000


def test_all_who_wait_for_a_connection_hear_of_an_outage(tmp_path):
    with RedisServer(tmp_path) as server, ThreadPoolExecutor(40) as threads:
        _, echo = make_app(server.url(), "max_connections=1")
        echo.enqueue_sync("x")
        server.kill()
        for send in [threads.submit(echo.enqueue_sync, "x") for _ in range(40)]:
            with pytest.raises(BrokerError, match="unavailable"):
                send.result(60)


def test_a_signal_handler_gets_a_permit_while_its_thread_holds_the_last():
    gate = Permits(1)
    assert gate.take(Ticket(None, 600))
    assert gate.take(Ticket(None, 600))


def test_a_permit_that_is_never_given_back_lapses(monkeypatch):
    monkeypatch.setattr(permits, "_LOOK_EVERY", 0.01)
    gate = Permits(1)
    assert gate.take(Ticket(None, 0.05))
    waiter = threading.Thread(target=lambda: gate.wait(Ticket(None, 600)), daemon=True)
    waiter.start()
    wait_until(lambda: not waiter.is_alive())
