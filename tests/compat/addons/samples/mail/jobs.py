"""Not named `tasks`, and imported by nothing that a worker loads."""

import contextlib
import os
import signal

from django.contrib.contenttypes.models import ContentType

from shim import current_task
from tests.compat.addons.samples.mail.tasks import signals, task
from tests.compat.addons.samples.notes import hold, note
from tests.support.waiting import wait_until


class Bounced(Exception):
    pass


@task
def add(x: int, y: int):
    return x, y, x + y


@task(queue_name="bulk")
async def count_async(label):
    return {label: await ContentType.objects.acount()}


@task(takes_context=True)
def wait(context, gate):
    hold(gate)
    return context.task_result.id, context.attempt


@task
def wait_for_an_abort():
    with contextlib.suppress(BaseException):  # So it returns, whether it is interrupted or sees it first.
        note("waiting for an abort")
        wait_until(lambda: current_task().aborted)


@task
def bounce():
    raise Bounced("no such mailbox")


@task
async def bounce_async():
    raise Bounced("no such mailbox")


@task
def return_a_set():
    return {1}


@task
def mark(label):
    note("order", label)


@task(takes_context=True)
def crash(context, times):
    if context.attempt <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return context.attempt


def undecorated():
    note("undecorated ran")


renamed = task(undecorated)


def heard(signal, sender, task_result, **kwargs):
    readable = task_result.task.get_result(task_result.id).status
    note(f"signals {task_result.id}", [sender.__name__, task_result.status, readable])


signals.task_started.connect(heard)
signals.task_finished.connect(heard)
signals.task_enqueued.connect(heard)


@task
def succeed_and_linger():
    return "done"


def linger(task_result, **_):
    """It keeps a job that has succeeded on its worker, until that is aborted."""
    if task_result.task.name == "succeed_and_linger":
        note(f"lingering {task_result.id}")
        wait_until(lambda: current_task().aborted)


signals.task_finished.connect(linger)
