"""What a bridged worker shares with a standalone one: stop signals, remote control, bootsteps and events."""

import signal

from tests.bridge.deployment import PURE, ready, stop
from tests.support.servers import RedisServer

EXTRAS = """
import contextvars
from celery.worker import state
from celery.worker.control import inspect_command
from kombu import Consumer, Queue
from shim.compat import bootsteps, shared_task
from shop import app
from shop.books import books, note

tenant = contextvars.ContextVar("tenant", default=None)

@shared_task
def enter(name):
    before = tenant.get()
    tenant.set(name)
    return before

@shared_task
def fan(calls_back):
    import time
    result, heard = enter.delay("x"), []
    while calls_back and not result.backend.get(result.backend.get_key_for_task(result.id)):
        time.sleep(0.01)
    if calls_back:
        result.then(lambda _: heard.append("called back"))
    return heard[0] if heard else None

@shared_task
def waits():
    from celery import group
    one, two = enter.delay("x"), group(enter.s("x"), enter.s("x")).delay()
    return [each.get(60, disable_sync_subtasks=False) for each in (one, two)]

@shared_task
def gated():
    note("gated")
    while not books().blpop(["gate"], 1):
        pass
    note("passed")

@inspect_command()
def busy_with(_):
    return [request.name for request in state.active_requests]

class Probe(bootsteps.StartStopStep):
    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer):
        consumer.timer.call_repeatedly(0.1, lambda: consumer.connection.connected and note("probed"))

class Letters(bootsteps.ConsumerStep):
    def get_consumers(self, channel):
        return [Consumer(channel, [Queue("letters")], callbacks=[lambda body, _: note(body)], no_ack=True)]

class Prefetch(bootsteps.StartStopStep):
    def start(self, consumer):
        consumer.qos.increment_eventually()

app.steps["consumer"].update([Probe, Letters, Prefetch])
"""
SEND_A_LETTER = """
with app.producer_or_acquire() as producer:
    producer.publish("letter", routing_key="letters")
None
"""


def start(site, *flags, **env):
    site.swap("celery")
    (site.code / "extras.py").write_text(EXTRAS)
    worker, ask = site.start_worker("shim", "-I", "extras", "-c", "1", *flags, **env), site.console()
    ready(worker)
    ask("import extras\nNone")
    return worker, ask


def test_a_hangup_restarts_it_and_a_second_sigterm_lets_the_job_finish(site):
    worker, ask = start(site)
    worker.signal(signal.SIGHUP)
    worker.wait_for(" ready.", count=2)
    ask("extras.gated.delay().id")
    site.sides("gated")
    for count in (1, 2):
        worker.signal(signal.SIGTERM)
        worker.wait_for("Warm shutdown", count=count)
    site.books.rpush("gate", 1)
    assert (worker.wait(120), site.sides("passed")) == (0, ["shim"])


def test_on_gevent_a_context_variable_does_not_reach_the_next_job(site):
    _, ask = start(site, "-P", "gevent")
    assert ask("[extras.enter.delay(name).get(60) for name in 'abc']") == [None, None, None]


def test_both_sides_answer_commands_and_a_frozen_worker_does_not(site):
    celery = site.start_worker("celery", "-n", "old@test", mode=PURE)
    worker, ask = start(site, "-n", "new@test", "--lease", "120")
    ready(celery)
    assert ask("sorted(app.control.inspect(timeout=60, limit=2).ping())") == ["new@test", "old@test"]
    ask("extras.gated.delay().id")
    site.sides("gated")
    busy = ask("app.control.broadcast('busy_with', destination=['new@test'], reply=True, timeout=60)")
    assert busy == [{"new@test": ["extras.gated"]}]
    worker.signal(signal.SIGSTOP)
    try:
        assert ask("app.control.ping(['new@test'], timeout=0.2)") == []
    finally:
        worker.signal(signal.SIGCONT)


def test_consumer_steps_and_jobs_outlast_celerys_broker(new_site, tmp_path):
    with RedisServer(tmp_path / "broker") as broker:
        site = new_site()
        site.env.update(SHOP_BROKER=broker.url(), SHIM_URL=site.redis_url)
        worker, ask = start(site, "-E")
        assert "Only Celery's workers run the bootstep Prefetch" in worker.output()
        assert set(site.sides("probed", 2)) == {"shim"}
        assert ask("extras.enter.delay('a').get(60)") is None
        broker.kill()
        ask("extras.enter.delay('b').get(60)")
        worker.wait_for("Events are dropped")
        broker.start()
        ask(SEND_A_LETTER)
        assert site.sides("letter") == ["shim"]
        stop(worker)


BROKEN_HOST = """
from shim.compat import bootsteps
from shop import app

class Broken(bootsteps.StartStopStep):
    def start(self, worker):
        raise OSError(f"{worker.hostname} has no disk")

app.steps["worker"].add(Broken)
app.Worker(concurrency=1).start()
"""


def test_a_worker_made_in_code_needs_no_name_and_logs_its_failure_in_one_record(site):
    site.swap("celery")
    output = site.python(BROKEN_HOST, code=1, SHIM_WORKER="1")
    assert "Unrecoverable error: OSError('shim@" in output
    assert output.count("/MainProcess]") == 1


def test_on_gevent_jobs_that_send_store_and_wait_share_their_connections(new_site):
    site = new_site(redis_client_name="results")
    _, ask = start(site, "-P", "gevent", "-c", "40")
    assert ask("[each.get(60) for each in [extras.fan.delay(False) for _ in range(40)]]") == [None] * 40
    waited = ask("[each.get(60) for each in [extras.waits.delay() for _ in range(10)]]")
    assert waited == [[None, [None, None]]] * 10
    # One more is the console's own, and one its subscription.
    assert sum(each["name"] == "results" for each in site.redis.client_list()) <= 3 + 2
    assert ask("extras.fan.delay(True).get(60)") == "called back"
