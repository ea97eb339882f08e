"""`app.control`, `inspect` and events, against one worker."""

import json
import os
import signal
import threading
import time
from datetime import datetime
from uuid import uuid4

import pytest
from celery import signals
from celery.exceptions import SoftTimeLimitExceeded, TaskRevokedError
from celery.worker.control import control_command, inspect_command
from kombu import Queue
from kombu.common import Broadcast

from tests.parity.harness import BRIDGED, WAIT, core_differs, make_app, note, notes, wait_for_control
from tests.support.celery_versions import celery_has, needs
from tests.support.waiting import wait_until

NODE = "steered@here"
ASK = {"reply": True, "timeout": WAIT, "limit": 1, "destination": [NODE]}

app = make_app(
    "control",
    worker_direct=True,
    shop_password="hunter2",
    task_queues=[Queue("celery"), Broadcast("everyone")],
)
inspect = app.control.inspect([NODE], timeout=WAIT, limit=1)


@app.task(shared=False, bind=True)
def mark(self, key):
    note(key, {"pid": os.getpid(), "at": time.time(), "node": self.request.hostname})
    return "marked"


@app.task(shared=False, bind=True)
def hold(self, *args, **kwargs):
    note(self.request.id, os.getpid())
    wait_until(lambda: notes(f"release {self.request.id}"), WAIT)


@app.task(shared=False, bind=True)
def sleep(self):
    """It does not poll, since an exception from a signal could be lost inside the Redis client."""
    try:
        note(self.request.id, os.getpid())
        time.sleep(WAIT)
    except SoftTimeLimitExceeded:
        note(f"interrupted {self.request.id}", 1)


@app.task(shared=False)
def counted():
    pass


@app.task(shared=False)
def fail():
    raise KeyError("lost")


@signals.task_revoked.connect(sender=hold)
def revoked(request, terminated, signum, **_):
    note(f"revoked {request.id}", [terminated, signum and int(signum)])


@signals.task_received.connect
def received(request, **_):
    if request.name == hold.name:
        note(f"received {request.id}", os.getpid())


@control_command(args=[("times", int)], signature="times")
def parity_echo(state, times, when=None):
    return {"ok": [state.consumer.hostname * times, when]}


@inspect_command()
def parity_broken(state):
    raise ValueError("no")


@pytest.fixture(scope="module", autouse=True)
def steered(start_module_worker):
    worker = start_module_worker("tests.parity.test_control:app", "-n", NODE, "-c", "2", "-E")
    wait_for_control(app, NODE)
    return worker


def held(signature=None):
    result = (signature or hold.s()).delay()
    notes(result.id, 1)
    wait_until(lambda: result.id in [job["id"] for job in inspect.active()[NODE]], WAIT)
    return result


def release(result):
    note(f"release {result.id}", 1)
    result.get(timeout=WAIT)


def answer(replies):
    [reply] = replies
    return reply[NODE]


def command(capsys, *argv):
    app.start([*argv, "-d", NODE, "-t", str(WAIT)])
    return capsys.readouterr().out


def test_ping():
    assert app.control.ping([NODE], timeout=WAIT) == [{NODE: {"ok": "pong"}}]
    assert inspect.ping() == {NODE: {"ok": "pong"}}
    assert (
        app.control.inspect(pattern="steer*", matcher="glob", timeout=WAIT, limit=1).ping() == inspect.ping()
    )


def test_nobody_answers_for_a_name_that_no_worker_has():
    assert app.control.ping(["absent@here"], timeout=0.05) == []
    assert app.control.inspect(["absent@here"], timeout=0.05).stats() is None
    with pytest.raises(ValueError, match="destination"):
        app.control.broadcast("ping", destination=NODE)


def test_active_and_query_task_describe_a_running_job():
    result = held(hold.s(1, to="x"))
    [job] = inspect.active()[NODE]
    assert inspect.query_task(result.id, "unknown") == {NODE: {result.id: ["active", job]}}
    assert inspect.active(safe=True)[NODE][0]["kwargs"] == "{'to': 'x'}"
    release(result)
    assert abs(job.pop("time_start") - time.time()) < WAIT
    assert job.pop("delivery_info")["routing_key"] == "celery"
    assert job == {
        "id": result.id,
        "name": hold.name,
        "type": hold.name,
        "args": [1],
        "kwargs": {"to": "x"},
        "hostname": NODE,
        "acknowledged": True,
        "worker_pid": notes(result.id)[0],
    }


def test_scheduled_lists_a_job_that_waits_for_its_time():
    result = mark.apply_async(("never",), countdown=3600)
    [entry] = wait_until(
        lambda: [e for e in inspect.scheduled()[NODE] if e["request"]["id"] == result.id], WAIT
    )
    assert abs(datetime.fromisoformat(entry["eta"]).timestamp() - time.time() - 3600) < WAIT
    assert (entry["request"]["args"], entry["request"]["hostname"]) == (["never"], NODE)
    if celery_has("scheduled jobs in query_task"):
        assert inspect.query_task(result.id)[NODE][result.id][0] == "scheduled"


def test_no_job_is_reserved_behind_busy_slots():
    busy = [held(), held()]
    waiting = mark.delay(str(uuid4()))
    expected = core_differs(celery=[waiting.id], shim=[])
    wait_until(lambda: [job["id"] for job in inspect.reserved()[NODE]] == expected, WAIT)
    for result in busy:
        release(result)
    waiting.get(timeout=WAIT)


def test_registered_stats_conf_and_queues():
    for total in (1, 2):
        counted.delay().get(timeout=WAIT)
        wait_until(lambda total=total: inspect.stats()[NODE]["total"].get(counted.name) == total, WAIT)
    stats = inspect.stats()[NODE]
    assert stats["pool"]["implementation"] == "celery.concurrency.prefork:TaskPool"
    assert len(stats["pool"]["processes"]) == 2
    assert stats["broker"]["transport"] == "redis"
    assert {"pid", "uptime", "clock", "rusage", "prefetch_count"} < set(stats)
    assert fail.name in inspect.registered()[NODE]
    assert f"{fail.name} [max_retries=3]" in inspect.registered("max_retries")[NODE]
    assert inspect.conf()[NODE]["shop_password"] == "********"
    served = {queue["name"] for queue in inspect.active_queues()[NODE]}
    direct = {"celery", f"{NODE}.dq2"}
    assert served == direct if BRIDGED else served > direct  # Broadcast queues stay with Celery's workers.


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_terminate_sends_the_chosen_signal(name):
    result = held()
    assert answer(app.control.revoke(result.id, terminate=True, signal=name, **ASK)) == {
        "ok": f"terminate: {result.id}"
    }
    assert notes(f"revoked {result.id}", 1)[0] == [True, signal.Signals[name]]
    with pytest.raises(TaskRevokedError):
        result.get(timeout=WAIT)
    assert result.id in inspect.revoked()[NODE]


@needs("a revoke that leaves a running job its state")
def test_a_plain_revoke_lets_a_running_job_finish():
    result = held()
    app.control.revoke(result.id, **ASK)
    release(result)
    assert result.state == "SUCCESS"


def test_a_revoke_holds_for_a_job_that_is_sent_later():
    task_id = str(uuid4())
    app.control.revoke([task_id], **ASK)
    if celery_has("REVOKED stored at once"):
        assert app.AsyncResult(task_id).state == "REVOKED"
    hold.apply_async(task_id=task_id)
    assert notes(f"revoked {task_id}", 1) == [[False, None]]
    assert notes(task_id) == []


def test_revoking_by_stamp_ends_running_and_later_jobs():
    def stamped(batch):
        signature = hold.s()
        signature.stamp(batch=batch)
        return signature

    batch = str(uuid4())
    running, other = held(stamped(batch)), held(stamped("other"))
    app.control.revoke_by_stamped_headers({"batch": [batch]}, terminate=True, **ASK)
    assert notes(f"revoked {running.id}", 1)[0][0] is True
    later = stamped(batch).delay()
    assert notes(f"revoked {later.id}", 1) == [[False, None]]
    release(other)


def test_consumers_are_added_and_cancelled():
    def serves():
        return "extra" in [queue["name"] for queue in inspect.active_queues()[NODE]]

    waiting = mark.apply_async(("extra",), queue="extra")
    assert answer(app.control.add_consumer("extra", **ASK)) == {"ok": "add consumer extra"}
    waiting.get(timeout=WAIT)
    assert serves()
    assert answer(app.control.cancel_consumer("extra", **ASK)) == {"ok": "no longer consuming from extra"}
    wait_until(lambda: not serves(), WAIT)


def test_a_rate_limit_is_set_and_lifted():
    key = str(uuid4())
    assert answer(app.control.rate_limit(mark.name, "5/s", **ASK)) == {
        "ok": "new rate limit set successfully"
    }
    sent = time.time()
    for _ in range(4):
        mark.delay(key)
    assert max(run["at"] for run in notes(key, 4)) - sent > 0.55
    assert answer(app.control.rate_limit(mark.name, 0, **ASK)) == {"ok": "rate limit disabled successfully"}
    assert answer(app.control.rate_limit("absent", "5/s", **ASK)) == {"error": "unknown task"}
    assert "error" in answer(app.control.rate_limit(mark.name, "often", **ASK))


def test_sigusr1_is_the_soft_limit():
    result = held(sleep.s())
    app.control.revoke(result.id, terminate=True, signal="SIGUSR1")
    wait_until(lambda: notes(f"interrupted {result.id}"), WAIT)


def test_what_commands_answer():
    assert answer(app.control.time_limit(fail.name, soft=30, **ASK)) == {"ok": "time limits set successfully"}
    assert answer(app.control.time_limit("absent", soft=30, **ASK)) == {"error": "unknown task"}
    assert answer(app.control.autoscale(3, 1, **ASK)) == {"error": "ValueError('Autoscale not enabled')"}
    assert answer(app.control.pool_restart(**ASK)) == {"error": "ValueError('Pool restarts not enabled')"}


def test_task_received_is_sent_in_the_main_process_before_the_task_runs(steered):
    result = hold.delay()
    assert notes(result.id, 1) != [steered.pid]
    assert notes(f"received {result.id}") == [steered.pid]
    release(result)


def test_custom_commands():
    when = datetime(2030, 1, 2)
    heard = []
    replies = app.control.broadcast("parity_echo", {"times": 2, "when": when}, callback=heard.append, **ASK)
    assert replies == heard == [{NODE: {"ok": [NODE * 2, when]}}]
    assert answer(app.control.broadcast("parity_broken", **ASK)) == {"error": "ValueError('no')"}
    assert answer(app.control.broadcast("absent", **ASK)) == {"error": "KeyError('absent')"}


def test_the_command_line(capsys):
    assert command(capsys, "inspect", "ping") == f"->  {NODE}: OK\n        pong\n\n1 node online.\n"
    assert command(capsys, "status") == f"->  {NODE}: OK\n\n1 node online.\n"
    assert fail.name in json.loads(command(capsys, "inspect", "registered", "--json"))[NODE]
    assert json.loads(command(capsys, "control", "parity_echo", "2", "-j")) == [
        {NODE: {"ok": [NODE * 2, None]}}
    ]


def test_call_and_result(capsys):
    key = str(uuid4())
    app.start(["call", mark.name, "--kwargs", json.dumps({"key": key}), "--countdown", "0.01"])
    task_id = capsys.readouterr().out.strip()
    app.start(["result", task_id])
    assert (capsys.readouterr().out, len(notes(key))) == ("marked\n", 1)


def test_purge_counts_what_it_discards(capsys):
    for _ in range(3):
        mark.apply_async(("purged",), queue="unread")
    app.start(["purge", "-f", "-Q", "unread"])
    app.start(["purge", "-f", "-Q", "unread"])
    some, none = "Purged 3 messages from 1 known task queue.", "No messages purged from 1 queue."
    # With the bridge, Celery's command empties only Celery's side.
    assert capsys.readouterr().out.splitlines() == [none if BRIDGED else some, none]


@pytest.mark.skipif(BRIDGED, reason="As docs/differences.md says, Celery's broker holds no job.")
def test_kombu_counts_and_purges_a_queue():
    queue = str(uuid4())
    for _ in range(3):
        mark.apply_async(("counted",), queue=queue)
    with app.connection_or_acquire() as connection:
        channel = connection.default_channel
        assert channel.queue_declare(queue, passive=True).message_count == 3
        with connection.SimpleQueue(queue) as simple:
            assert simple.qsize() == 3
        assert channel._size(queue) == 3  # It is private, and autoscalers call it all the same.
        assert channel.queue_purge(queue) == 3
        assert channel.queue_declare(queue).message_count == 0


@needs("REVOKED stored at once")
def test_a_result_revokes_its_own_job():
    key = str(uuid4())
    result = mark.apply_async((key,), countdown=3600)
    result.revoke()
    wait_until(lambda: result.state == "REVOKED")
    assert not notes(key)


def test_a_broadcast_reaches_every_worker_and_shutdown_only_the_one_named(start_worker):
    key = str(uuid4())
    second = start_worker("tests.parity.test_control:app", "-n", "second@here", "-P", "solo")
    wait_for_control(app, "second@here")
    assert len(app.control.ping(timeout=WAIT, limit=2)) == 2
    if not BRIDGED:  # Broadcast queues stay with Celery's workers.
        with app.producer_or_acquire() as producer:
            # Until it is declared here, Celery's Redis transport takes the exchange for a direct one.
            app.amqp.queues["everyone"].exchange.declare(channel=producer.channel)
            mark.apply_async((key,), queue="everyone", producer=producer)
        assert sorted(run["node"] for run in notes(key, 2)) == ["second@here", NODE]
    app.control.shutdown(["second@here"])
    assert second.wait() == core_differs(
        celery=int(not celery_has("status 0 after a remote shutdown")), shim=0
    )
    assert inspect.ping() == {NODE: {"ok": "pong"}}


def test_events_build_the_state_of_a_task():
    def heard_a_heartbeat():
        app.control.heartbeat([NODE])
        return getattr(state.workers.get(NODE), "sw_ident", None)  # A task's event would only name it.

    state = app.events.State()
    with app.connection() as connection:
        receiver = app.events.Receiver(connection, handlers={"*": state.event})
        ready = threading.Event()
        receiver.on_consume_ready = lambda connection, channel, consumers, **options: ready.set()
        listening = threading.Thread(target=receiver.capture, kwargs={"wakeup": False}, daemon=True)
        listening.start()
        assert ready.wait(WAIT)
        wait_until(heard_a_heartbeat, WAIT)
        good, bad = mark.delay("seen"), fail.delay()
        wait_until(
            lambda: all(each.id in state.tasks and state.tasks[each.id].ready for each in (good, bad)), WAIT
        )
        receiver.should_stop = True
        listening.join(WAIT)
    good, bad = state.tasks[good.id], state.tasks[bad.id]
    assert (good.name, good.args, good.state, good.result) == (mark.name, "('seen',)", "SUCCESS", "'marked'")
    assert good.received <= good.started <= good.succeeded
    assert (bad.state, bad.exception, bad.worker.hostname) == ("FAILURE", "KeyError('lost')", NODE)
    assert [uuid for uuid, _ in state.tasks_by_type(fail.name)] == [bad.id]
    assert state.workers[NODE].sw_ident == core_differs(celery="py-celery", shim="shim")
