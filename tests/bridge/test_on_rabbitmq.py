"""Every test that needs RabbitMQ is in this module, so that it starts once."""

import signal

import pytest

from shim.interop import bindings
from tests.bridge.crossing import TestCalls
from tests.bridge.deployment import PURE, STANDALONE
from tests.bridge.guide import Shell
from tests.bridge.moving import TestMoving, TestRehearsal
from tests.bridge.stranding import TestStranding
from tests.bridge.test_lost_chords import CHORD
from tests.bridge.trial import Trial
from tests.interop.test_bindings import assert_routes_as
from tests.support.celery_versions import needs
from tests.support.rabbitmq import RabbitServer

__all__ = ["TestCalls", "TestMoving", "TestRehearsal", "TestStranding"]

QUORUM = """
from kombu import Exchange, Queue

app.conf.task_queues = [
    Queue(name, Exchange("tasks", "topic"), f"{name}.#", queue_arguments={"x-queue-type": "quorum"})
    for name in ("celery", "reports")
]
app.conf.broker_transport_options = {"confirm_publish": True}
"""


@pytest.fixture(scope="module")
def new_broker_url(tmp_path_factory):
    with RabbitServer(tmp_path_factory.mktemp("rabbitmq"), vhosts=19) as server:
        yield server.new_url


def test_topics_are_matched_as_the_broker_matches_them(new_broker_url):
    assert_routes_as(new_broker_url(), bindings.as_on_rabbitmq)


def test_high_priorities_still_run_first_once_broker_url_is_redis(new_site):
    site = new_site(task_queue_max_priority=9)
    site.swap_all()
    site.console(PURE)("charge.apply_async(['low'], priority=1, task_id='low').id")
    site.shim("drain", mode=STANDALONE)
    site.env |= {"SHOP_BROKER": site.redis_url, "SHIM_URL": ""}
    site.console(STANDALONE)("charge.apply_async(['high'], priority=8, task_id='high').id")
    output = site.shim("worker", "--burst", "-c", "1", "-l", "info", mode=STANDALONE)
    assert output.index("[high] succeeded") < output.index("[low] succeeded")


@needs("delay queues")
def test_drain_finds_etas_that_wait_in_the_delay_queues_of_quorum_queues(site):
    for release in ("before", "now"):
        with (site.folder / release / "shop" / "celery.py").open("a") as module:
            module.write(QUORUM)
    site.swap_all()
    send = site.console(PURE)
    send("""
        from kombu.transport import native_delayed_delivery as delays
        broker = app.connection()
        delays.declare_native_delayed_delivery_exchanges_and_queues(broker, "classic")
        charge.apply_async(['eta'], countdown=4000, queue='celery', routing_key='celery', task_id='eta').id
    """)
    assert "celery_delayed_11: moved 1" in site.shim("drain", mode=STANDALONE)
    assert site.core().queue_sizes_sync()["celery"].scheduled == 1


def test_the_guides_page_on_rabbitmq(site):
    send = site.console(PURE)
    send("charge.delay('backlog').id")
    shown = [output for _, output in Shell(site).follow("from-rabbitmq.md")]
    assert "Moved 1 message" in "".join(shown)
    assert site.sides("backlog") == [STANDALONE]
    assert send("charge.delay('later').get(60)") == STANDALONE


def test_a_standalone_job_goes_back_to_a_queue_that_does_not_exist_yet(site):
    site.swap_all()
    site.console(STANDALONE)("charge.apply_async(['back'], queue='new', priority='high', expires=3600).id")
    assert "1 waiting job went back" in site.shim("route", "*", "celery", mode=STANDALONE)
    site.worker("celery", mode=PURE, queues="new")
    assert site.sides("back") == ["celery"]


def test_a_rollout_judges_each_task_by_itself(site):
    Trial(site).judge_three()


def test_a_chords_last_member_that_died_on_celery_sends_the_body_from_shim(new_site):
    site = new_site(task_publish_retry=False, broker_connection_timeout=2)
    site.console(PURE)(CHORD)
    doomed = site.start_worker(
        "celery", "-c", "1", "-I", "tests.bridge.faults", mode=PURE, DIE="before_task_publish:1"
    )
    assert doomed.wait(120) == -signal.SIGKILL, doomed.output()
    site.swap_all()
    site.spawn("-m", "shim", "-A", "shop", "drain", "--follow", mode=STANDALONE)
    site.worker("shim", mode=STANDALONE)
    assert site.sides("body") == [STANDALONE]
