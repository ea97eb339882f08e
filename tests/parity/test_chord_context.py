"""Context that travels in a header, by the signals that tracing and tenant libraries use."""

from contextvars import ContextVar

import pytest
from celery import chord, signals, uuid

from tests.parity.harness import WAIT, app, differs, note, notes

pytestmark = pytest.mark.usefixtures("worker")

TENANT = ContextVar("tenant", default=None)


@signals.before_task_publish.connect
def send_tenant(headers, **kwargs):
    if tenant := TENANT.get():
        headers["chord_tenant"] = tenant


@signals.task_prerun.connect
def restore_tenant(task, **kwargs):
    TENANT.set(task.request.get("chord_tenant"))
    if tenant := TENANT.get():
        note(tenant, task.name)


@app.task
def whose(*earlier):
    return TENANT.get()


def test_a_chords_body_gets_the_senders_context():
    tenant = uuid()
    token = TENANT.set(tenant)
    result = chord([whose.s(), whose.s()], whose.s()).delay()
    TENANT.reset(token)
    assert result.get(timeout=WAIT) == tenant
    between = differs(celery=[], shim=["celery.chord_unlock"])
    assert notes(tenant) == [whose.name, whose.name, *between, whose.name]
