"""A chord that Celery counts in its Redis backend outlives the worker that was about to send its body."""

import signal

import pytest

from tests.bridge.deployment import BRIDGED, STANDALONE, stop

CHORD = """
from celery import chord
from shop.reports import summarize
chord([charge.s("gathered-0"), charge.s("gathered-1")])(summarize.s("body")).id
"""


@pytest.mark.parametrize("heir", [BRIDGED, STANDALONE])
def test_the_recovered_last_member_sends_the_body(new_site, heir):
    # These keep Celery 5.7's claim on the chord to its shortest, six seconds.
    site = new_site(task_publish_retry=False, broker_connection_timeout=2)
    site.swap_all()
    stop(site.worker("shim"))
    site.console()(CHORD)
    doomed = site.start_worker("shim", "-c", "1", "-I", "tests.bridge.faults", DIE="before_task_publish:1")
    assert doomed.wait(120) == -signal.SIGKILL, doomed.output()
    site.worker("shim", mode=heir)
    assert len(site.sides("body")) == 1
