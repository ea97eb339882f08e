"""The migration from Amazon SQS, on moto."""

import json
import signal

import boto3
import kombu
import pytest

from tests.bridge.deployment import PURE, STANDALONE, ready, stop
from tests.bridge.guide import Shell
from tests.bridge.moving import interrupted
from tests.bridge.stranding import TestStranding
from tests.support.celery_versions import needs
from tests.support.sqs import SqsServer
from tests.support.waiting import wait_until

__all__ = ["TestStranding"]

FIFO = "jobs.fifo"


@pytest.fixture(scope="module")
def server():
    with SqsServer() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def new_broker_url(server):
    return lambda: server.url


@pytest.fixture(autouse=True)
def sqs(server):
    server.reset()
    return boto3.Session().client("sqs", endpoint_url=server.endpoint)


def queues(sqs):
    return {url.rpartition("/")[2]: url for url in sqs.list_queues().get("QueueUrls", ())}


def create(sqs, name, **attributes):
    fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    return {"url": sqs.create_queue(QueueName=name, Attributes=fifo | attributes)["QueueUrl"]}


def on_celery(site):
    return {row["name"]: row["celery"] for row in site.overview(mode=STANDALONE)["queues"]}


def test_the_guides_page_creates_no_queue(new_site, sqs):
    site = new_site(broker_transport_options={"queue_name_prefix": "shop."})
    create(sqs, "shop-reports-of-another-team")
    send = site.console(PURE)
    send("[charge.delay('backlog').id, charge.apply_async(['eta'], countdown=3600, task_id='eta').id]")
    shown = [output for _, output in Shell(site).follow("from-sqs.md")]
    assert "Moved 2 messages" in "".join(shown)
    assert site.sides("backlog") == [STANDALONE]
    assert site.core().job("eta").status_sync() == "scheduled"
    assert set(queues(sqs)) == {"shop-celery", "shop-reports-of-another-team"}
    assert send("summarize.delay([], 'later').id") and site.sides("later") == [STANDALONE]


def test_a_predefined_fifo_queue_is_drained_in_order(new_site, sqs):
    options = {
        "predefined_queues": {f"shop-{FIFO}": create(sqs, f"shop-{FIFO}")},
        "queue_name_prefix": "shop-",
    }
    site = new_site(broker_transport_options=options, task_default_queue=FIFO)
    site.swap_all()
    send = site.console(PURE)
    send("charge.apply_async([0], task_id='job0', MessageGroupId='a').id")
    sqs.send_message(
        QueueUrl=queues(sqs)[f"shop-{FIFO}"], MessageBody="?", MessageGroupId="a", MessageDeduplicationId="x"
    )
    send("[charge.apply_async([n], task_id=f'job{n}', MessageGroupId='a').id for n in range(1, 25)]")

    assert on_celery(site) == {FIFO: 26, "reports": 0}
    assert "moved 25, could not read 1" in site.shim("drain", mode=STANDALONE)
    output = site.shim("worker", "--burst", "-c", "1", "-l", "info", mode=STANDALONE)
    ended = [line.split("[job")[1].split("]")[0] for line in output.splitlines() if "] succeeded" in line]
    assert ended == [str(n) for n in range(25)]
    assert list(queues(sqs)) == [f"shop-{FIFO}"]


def test_an_interrupted_drain_moves_each_message_once(site):
    site.swap_all()
    site.console(PURE)("[charge.delay(n).id for n in range(25)]")
    interrupted(site, "forwarded:3", "drain", mode=STANDALONE)
    follower = site.spawn("-m", "shim", "-A", "shop", "drain", "--follow", mode=STANDALONE)
    wait_until(lambda: site.waiting_on_shim() >= 25, 120, follower.output)
    # The batch that was cut short returns when SQS stops hiding it. Its marks then get a shorter life.
    marks = site.redis.keys("*:once:*")
    wait_until(lambda: max(map(site.redis.ttl, marks)) < 86400, 120, follower.output)
    stop(follower)
    assert "moved 15, dropped 10 that shim already had" in follower.output()
    assert site.waiting_on_shim() == 25


def test_what_sqs_hides_is_counted_and_purged(site, sqs):
    site.swap_all()
    site.console(PURE)("charge.apply_async(['delayed'], DelaySeconds=900).id")
    assert "SQS hides about 1 more" in site.shim("drain", mode=STANDALONE)
    ask = site.console(STANDALONE)
    ask("charge.apply_async(['delayed'], DelaySeconds=900).id")
    assert site.core().queue_sizes_sync()["celery"].scheduled == 1
    assert "Purged 2 messages" in site.shim("purge", "-f", "-Q", "celery,reports", mode=STANDALONE)
    assert on_celery(site) == {"celery": 0, "reports": 0}
    assert list(queues(sqs)) == ["celery"]

    ask(f"[charge.apply_async([1], queue='{FIFO}', MessageDeduplicationId=id).id for id in 'aab']")
    assert site.core().queue_sizes_sync()[FIFO].ready == 2


@needs("a worker that reads SQS through a current boto3")
@pytest.mark.skipif(kombu.VERSION[:3] < (5, 3, 7), reason="Celery itself gets no message on it from moto.")
def test_a_forwarder_that_dies_before_its_acknowledgement_doubles_nothing(new_site, key):
    site = new_site(broker_transport_options={"visibility_timeout": 3, "wait_time_seconds": 1})
    site.swap("celery", "billing")
    shim, send = site.start_worker("shim"), site.console(PURE)
    ready(shim)
    doomed = site.start_worker("celery", "-I", "tests.bridge.faults", DIE="forwarded:1")
    ready(doomed)  # shim's worker would take the call from a queue that no Celery worker serves.
    send(f"charge.delay('{key}').id")
    assert doomed.wait(120) == -signal.SIGKILL
    assert site.sides(key) == ["shim"]
    stop(shim)

    site.shim("route", "shop.billing.*", "celery")
    site.worker("celery").wait_for("Dropping a second copy of shop.billing.charge")
    assert send("charge.delay('stays').get(60)") == "celery"
    assert site.sides(key) == ["shim"]


def test_a_rollback_keeps_message_groups_and_leaves_what_sqs_would_refuse(new_site, sqs):
    queue = create(sqs, FIFO, MaximumMessageSize="8192")
    options = {"predefined_queues": {FIFO: queue}, "sqs_base64_encoding": False}
    site = new_site(broker_transport_options=options, task_default_queue=FIFO)
    site.swap("celery", "billing")
    site.shim("worker", "--burst", "-c", "1", "-Q", f"{FIFO},undefined")
    site.console(PURE)("charge.apply_async(['drained'], MessageGroupId='a', MessageDeduplicationId='1').id")
    site.shim("drain")
    ask = site.console()
    ask("[charge.apply_async(['sent'], MessageGroupId='b', MessageDeduplicationId='2').id for _ in 'ab']")
    ask("[charge.delay('large' * 2000).id, charge.apply_async(['nowhere'], queue='undefined').id]")

    output = site.shim("route", "shop.billing.*", "celery")
    assert "2 waiting jobs went back" in output
    assert "Jobs that stay on shim: 2" in output
    assert site.waiting_on_shim() == 2
    back = sqs.receive_message(QueueUrl=queue["url"], MaxNumberOfMessages=10, AttributeNames=["All"])
    assert {
        each["Attributes"]["MessageGroupId"]: json.loads(each["Body"])["headers"]["argsrepr"].strip("[(',)]")
        for each in back["Messages"]
    } == {"a": "drained", "b": "sent"}
    assert list(queues(sqs)) == [FIFO]


def test_a_queue_that_sqs_does_not_know_is_an_error_by_name(new_site, sqs):
    queue = create(sqs, "celery")
    sqs.delete_queue(QueueUrl=queue["url"])
    site = new_site(broker_transport_options={"predefined_queues": {"celery": queue}})
    site.swap_all()
    output = site.shim("drain", mode=STANDALONE, code=1)
    assert "Celery's broker, SQS, failed" in output
    assert "Traceback" not in output
