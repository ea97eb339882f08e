"""What a Django project does with the outbox installed."""

import contextlib
import os
import signal
import sys
from unittest import mock

import django
from django.core.management import call_command
from django.db import connections, transaction
from django.test import TestCase

from shim.contrib.django_outbox import add, table
from shim.contrib.outbox import commit
from tests.outbox.django_app import app, native_note, note, notes
from tests.support.waiting import wait_until

django.setup()

from django_tasks import task  # noqa: E402

if django.VERSION >= (6, 0):
    from django.tasks import task

MIGRATED = [alias for alias in connections if alias != "legacy"]


@task()
def shout(text):
    notes.rpush("notes", text)
    return text.upper()


@contextlib.contextmanager
def undone(alias="default"):
    with transaction.atomic(alias):
        yield
        transaction.set_rollback(True, alias)


def rows(alias="default"):
    return table.model().objects.using(alias).count()


def expect(*texts):
    wait_until(lambda: notes.llen("notes") >= len(texts) and not any(map(rows, MIGRATED)))
    assert sorted(notes.lrange("notes", 0, -1)) == sorted(texts)
    notes.delete("notes")


def migrate():
    call_command("makemigrations", "shim_outbox", check=True, dry_run=True)
    for alias in MIGRATED:
        call_command("migrate", database=alias, verbosity=0)


def send_every_way(text):
    assert note.delay_on_commit(text) is None
    note.apply_async_on_commit([text], countdown=0.01)
    native_note.delay_on_commit(text)
    add(note.s(text))
    return shout.enqueue(text)


def commits_and_rollbacks():
    with undone():
        send_every_way("never")
    with transaction.atomic():
        with undone():
            send_every_way("never")
        result = send_every_way("kept")
        assert rows() == 5
        result.refresh()
        assert result.status == "READY"
    assert rows() == 0
    note.delay_on_commit("alone")
    expect(*["kept"] * 5, "alone")
    wait_until(lambda: result.refresh() or result.is_finished)
    assert result.return_value == "KEPT"


def each_database():
    for alias in MIGRATED:
        with transaction.atomic(alias):
            with undone(alias):
                add(native_note.call("never"), using=alias)
            job = add(native_note.call(alias), using=alias)
        assert (rows(alias), job.result_sync(60)) == (0, alias)
    expect(*MIGRATED)


def in_a_test_case():
    with undone():
        with TestCase.captureOnCommitCallbacks(execute=True) as callbacks:
            note.delay_on_commit("captured")
        assert len(callbacks) == 1
    with mock.patch.object(note, "delay") as delay, transaction.atomic():
        note.delay_on_commit("mocked")
    delay.assert_called_once_with("mocked")
    app.conf.task_always_eager = True
    with transaction.atomic():
        note.delay_on_commit("eager")
        job = add(native_note.call("eager"))
        assert rows() == 0 and "eager" not in notes.lrange("notes", 0, -1)
    app.conf.task_always_eager = False
    assert job.result_sync() == "eager"
    expect("captured", "eager", "eager")


def die_after_the_commit():
    with mock.patch.object(commit, "send"):
        for alias in MIGRATED[1:]:
            add(native_note.call("left"), using=alias)
            add(native_note.call("left"), using=alias)
    with transaction.atomic():
        transaction.on_commit(lambda: os.kill(os.getpid(), signal.SIGKILL))
        send_every_way("left")


def leftovers():
    expect(*["left"] * 9)


if __name__ == "__main__":
    from tests.outbox import django_scenes

    commit.PATIENCE = 60
    for scene in sys.argv[1:]:
        getattr(django_scenes, scene)()
        print(scene, "passed")
